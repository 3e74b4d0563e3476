/* Acknowledgments of every status. */
#include <inttypes.h>

#include "conform/capture/checker.h"

/* Acknowledgments can be lost with their counts, but not the first for each of so many marks. */
#define MARKS_FOR_CERTAINTY 32
#define FLOWS_SEARCHED 256
#define RECENT_TIME (100 * MILLISECOND)

static bool has_status(const struct sighting *seen, enum codec_status kind)
{
	return (get8(seen, FIELD_STATUS) & ~CODEC_BACKOFF_MASK) == kind;
}

static struct history *answered(const struct sighting *seen)
{
	return &seen->direction->reverse->history;
}

static struct seen_packet *packet_at(const struct sighting *seen, uint32_t fsn)
{
	return history_packet(answered(seen), get32(seen, FIELD_FLOW), (uint16_t)fsn);
}

static const struct seen_stamp *find_stamp(const struct sighting *seen,
					   const struct history *history)
{
	const struct seen_stamp *stamp =
		cache_find(&history->stamps, sizeof(*stamp),
			   history_key(get32(seen, FIELD_FLOW), get32(seen, FIELD_ECHO)));

	return stamp && are_comparable(seen->time, stamp->time) ? stamp : NULL;
}

static bool echoes(const struct sighting *seen, const struct seen_packet *packet)
{
	uint32_t echo = get32(seen, FIELD_ECHO);

	return packet &&
	       (packet->stamp == echo || (packet->has_original && packet->original_stamp == echo));
}

static void check_qps(const struct sighting *seen, const struct seen_stamp *stamp)
{
	struct direction *other =
		seen->direction->reverse->totals.packets ? NULL : find_unswapped(seen);

	if (stamp)
		rule_holds(seen, RULE_QP_SWAPPED);
	else if (other && echoes(seen, history_packet(&other->history, get32(seen, FIELD_FLOW),
						      get16(seen, FIELD_MAX))))
		rule_broken(seen, RULE_QP_SWAPPED,
			    "the QP numbers are those of the data, unexchanged");
	else
		rule_unknown(seen, RULE_QP_SWAPPED, WHY_NO_REQUEST);
}

/* Which packet arrived last is known only at the receiver, but some values fit none. */
static void check_echoed_time(const struct sighting *seen, const struct seen_flow *flow,
			      const struct seen_stamp *stamp)
{
	const struct seen_packet *packet = packet_at(seen, get16(seen, FIELD_MAX));
	uint32_t echo = get32(seen, FIELD_ECHO);
	bool is_recent = packet && packet->has_original && seen->time >= packet->time &&
			 seen->time - packet->time < RECENT_TIME &&
			 !seen->direction->was_forgotten && !answered(seen)->has_hrnr;

	if (stamp)
		rule_holds(seen, RULE_ECHO_TIMESTAMP);
	else if (is_recent && MIN(echo - packet->stamp, packet->stamp - echo) > COMPARABLE_TIME)
		rule_broken(seen, RULE_ECHO_TIMESTAMP,
			    "the echo %u is over a second from the timestamp %u of frame %" PRIu64,
			    echo, packet->stamp, packet->frame);
	else if (is_recent && flow->is_from_start && are_comparable(seen->time, flow->first_time) &&
		 distance32(flow->first_stamp, echo) < 0)
		rule_broken(seen, RULE_ECHO_TIMESTAMP,
			    "the echo %u is before the flow's first timestamp, %u", echo,
			    flow->first_stamp);
	else
		rule_unknown(seen, RULE_ECHO_TIMESTAMP, WHY_NO_REQUEST);
}

static void check_marks(const struct sighting *seen)
{
	struct seen_packet *packet = packet_at(seen, get16(seen, FIELD_MAX));

	if (!packet || !packet->is_marked || packet->is_echoed ||
	    packet->stamp != get32(seen, FIELD_ECHO)) {
		rule_unknown(seen, RULE_ACK_CE, "marks can be made after the capture point");
		return;
	}
	packet->is_echoed = true;
	if (get8(seen, FIELD_CE))
		rule_holds(seen, RULE_ACK_CE);
	else if (++answered(seen)->marks_echoed == MARKS_FOR_CERTAINTY &&
		 !seen->direction->reverse->totals.marks_reported)
		rule_broken(seen, RULE_ACK_CE,
			    "%u marked packets were acknowledged, and none counted",
			    MARKS_FOR_CERTAINTY);
	else
		rule_unknown(seen, RULE_ACK_CE, "a lost acknowledgment may have had the count");
}

static void check_bits(const struct sighting *seen, uint32_t span)
{
	const struct codec_packet *packet = &seen->packet;
	uint32_t first = get32(seen, FIELD_CUMULATIVE) + 1;
	int32_t beyond = -1, both = -1;

	for (uint32_t bit = 0; bit < CODEC_VECTOR_BITS; bit++) {
		if (!codec_vector_bit(&packet->fsn_vector, bit))
			continue;
		if (bit >= span)
			beyond = (uint16_t)(first + bit);
		if (codec_vector_bit(&packet->rnr_vector, bit))
			both = (uint16_t)(first + bit);
	}
	rule_require(seen, RULE_VECTOR_BIT_ORDER, beyond < 0,
		     "the FSN vector has FSN %d, past the max FSN %u", beyond,
		     get16(seen, FIELD_MAX));
	if (has_status(seen, CODEC_STATUS_BRNR))
		rule_require(seen, RULE_VECTORS_DISJOINT, both < 0, "FSN %d is in both vectors",
			     both);
}

static void check_vectors(const struct sighting *seen, uint32_t span)
{
	uint32_t length = seen->packet.fsn_vector.length;

	if (has_status(seen, CODEC_STATUS_BRNR))
		rule_require(seen, RULE_BRNR_VECTOR, length == CODEC_VECTOR_BYTES,
			     "the FSN vector has %u bytes", length);
	else
		rule_require(seen, RULE_SACK_VECTOR, length, "status 1 comes with no FSN vector");
	if (seen->packet.is_cut) {
		rule_unknown(seen, RULE_VECTOR_BIT_ORDER, WHY_CUT);
		rule_unknown(seen, RULE_VECTORS_DISJOINT, WHY_CUT);
	} else {
		check_bits(seen, span);
	}
}

static bool takes_receive(uint8_t opcode)
{
	return opcode <= CODEC_SEND_LAST || opcode == CODEC_WRITE_IMMEDIATE ||
	       opcode == CODEC_READ_IMMEDIATE;
}

/*
 * The tag's next message cannot lack a receive that a cancel announced before it was sent. The
 * announced CSN itself can, on a shared receive queue (§4.10.1).
 */
static void check_refusal(const struct sighting *seen, const struct seen_packet *packet)
{
	struct seen_tag *tag = history_tag(answered(seen), packet->tag);

	if (!tag->cancel_frame || packet->frame < tag->cancel_frame ||
	    packet->time < tag->cancel_time || !are_comparable(packet->time, tag->cancel_time) ||
	    !packet->has_original || !takes_receive(packet->opcode) ||
	    packet->tag != get8(seen, FIELD_TAG) ||
	    distance16(get16(seen, FIELD_CDMSN), packet->msn) != 1)
		return;

	enum rule rule = tag->cancel_follows_hrnr ? RULE_CANCEL_HRNR : RULE_CANCEL_CSN;

	if (distance16(packet->csn, tag->posted_csn) > 0)
		rule_broken_at(seen, tag->cancel_frame, rule,
			       "the posted CSN is %u, but frame %" PRIu64 " refuses CSN %u",
			       tag->posted_csn, seen->frame, packet->csn);
	else
		rule_holds(seen, rule);
	tag->cancel_frame = 0;
}

static void follow_vectors(const struct sighting *seen, uint32_t span)
{
	struct totals *totals = &seen->direction->reverse->totals;

	for (uint32_t bit = 0; bit < CODEC_VECTOR_BITS && !seen->packet.is_cut; bit++) {
		bool is_refused = has_status(seen, CODEC_STATUS_BRNR) &&
				  codec_vector_bit(&seen->packet.rnr_vector, bit);

		if (!is_refused && (bit >= span || codec_vector_bit(&seen->packet.fsn_vector, bit)))
			continue;

		struct seen_packet *packet =
			packet_at(seen, get32(seen, FIELD_CUMULATIVE) + 1 + bit);

		if (!packet || packet->is_refused)
			continue;
		packet->is_hole = !is_refused;
		packet->is_refused = is_refused;
		if (is_refused) {
			totals->bytes -= packet->payload_length;
			check_refusal(seen, packet);
		}
	}
}

static struct claim claim_of(const struct sighting *seen, uint32_t number)
{
	return (struct claim){seen->frame,
			      seen->time,
			      number,
			      get32(seen, FIELD_ECHO),
			      get16(seen, FIELD_FLOW),
			      get16(seen, FIELD_MAX)};
}

static bool fits_another_flow(const struct sighting *seen)
{
	struct history *history = answered(seen);

	for (uint32_t flow = 0; flow < MIN(history->flows_used, FLOWS_SEARCHED); flow++) {
		if (flow != get32(seen, FIELD_FLOW) &&
		    echoes(seen, history_packet(history, flow, get16(seen, FIELD_MAX))))
			return true;
	}
	return false;
}

/*
 * Acknowledgments can overtake each other. But one that echoes a packet was sent after all those
 * that had passed the capture point before that packet did.
 */
static void check_progress(const struct sighting *seen, struct seen_flow *flow,
			   const struct seen_stamp *stamp)
{
	uint32_t cumulative = unwrap(flow->top, get16(seen, FIELD_CUMULATIVE));
	uint32_t max = unwrap(flow->top, get16(seen, FIELD_MAX));

	if (stamp && stamp->cumulative)
		rule_require(seen, RULE_CUMULATIVE_ORDER, cumulative >= stamp->cumulative,
			     "the cumulative FSN went back from %u to %u",
			     (uint16_t)stamp->cumulative, (uint16_t)cumulative);
	else
		rule_unknown(seen, RULE_CUMULATIVE_ORDER,
			     "no data shows the order in which the acknowledgments were sent");
	if (stamp && max <= flow->top) {
		flow->cumulative = MAX(flow->cumulative, cumulative);
		rule_holds(seen, RULE_ACK_FLOW);
		return;
	}
	rule_unknown(seen, RULE_ACK_FLOW, WHY_NO_REQUEST);
	if (!stamp && flow->top && max > flow->top && !seen->direction->was_forgotten &&
	    fits_another_flow(seen))
		flow->claim = claim_of(seen, max);
}

static void check_cdmsn(const struct sighting *seen, const struct seen_stamp *stamp)
{
	struct seen_tag *tag = history_tag(answered(seen), get8(seen, FIELD_TAG));
	uint32_t cdmsn = unwrap(tag->top, get16(seen, FIELD_CDMSN));
	bool is_own = stamp && stamp->tag == get8(seen, FIELD_TAG);

	if (is_own && stamp->cdmsn && tag->has_top)
		rule_require(seen, RULE_CDMSN_CUMULATIVE, cdmsn >= stamp->cdmsn,
			     "the CDMSN went back from %u to %u", (uint16_t)stamp->cdmsn,
			     (uint16_t)cdmsn);
	else
		rule_unknown(seen, RULE_CDMSN_CUMULATIVE,
			     "no data shows the order in which the acknowledgments were sent");
	if (stamp && tag->has_top && cdmsn <= tag->top) {
		if (cdmsn > tag->cdmsn) {
			tag->cdmsn = cdmsn;
			tag->cdmsn_time = seen->time;
		}
		rule_holds(seen, RULE_ACK_TAG);
		return;
	}
	rule_unknown(seen, RULE_ACK_TAG, "the tag's messages are not in the capture");
	if (stamp && tag->has_top) {
		tag->claim = claim_of(seen, cdmsn);
		tag->claim_is_foreign = !is_own && (uint16_t)(stamp->msn - cdmsn) <= 1;
	}
}

static void check_positive(const struct sighting *seen, struct seen_flow *flow,
			   const struct seen_stamp *stamp)
{
	uint16_t cumulative = get16(seen, FIELD_CUMULATIVE), max = get16(seen, FIELD_MAX);
	int32_t span = distance16(cumulative, max);

	check_rate(seen, RULE_ACK_RATE);
	if (!rule_require(seen, RULE_MAX_FSN, span >= 0,
			  "the max FSN %u is before the cumulative FSN %u", max, cumulative))
		return;
	if (get8(seen, FIELD_STATUS) != CODEC_STATUS_ACK) {
		check_vectors(seen, (uint32_t)span);
		follow_vectors(seen, (uint32_t)span);
	}
	check_marks(seen);
	check_progress(seen, flow, stamp);
	check_cdmsn(seen, stamp);
	answered(seen)->flows_accepted =
		MAX(answered(seen)->flows_accepted, get32(seen, FIELD_FLOW) + 1);
}

static void check_offender(const struct sighting *seen)
{
	uint16_t cumulative = get16(seen, FIELD_CUMULATIVE), max = get16(seen, FIELD_MAX);
	const struct seen_packet *packet = packet_at(seen, max);

	if (!rule_require(seen, RULE_MAX_FSN, distance16(cumulative, max) >= 0,
			  "the max FSN %u is before the cumulative FSN %u", max, cumulative))
		return;
	if (!packet || packet->stamp != get32(seen, FIELD_ECHO)) {
		rule_unknown(seen, RULE_NAK_PACKET, WHY_NO_REQUEST);
		rule_unknown(seen, RULE_NAK_MSN, WHY_NO_REQUEST);
		return;
	}
	/* §8.5.3 lets a receiver that has no state give UNA - 1. */
	rule_require(seen, RULE_NAK_PACKET,
		     (cumulative == max || distance16(cumulative, packet->una) == 1) &&
			     packet->tag == get8(seen, FIELD_TAG),
		     "it gives FSN %u and tag %u for FSN %u and tag %u of frame %" PRIu64,
		     cumulative, get8(seen, FIELD_TAG), max, packet->tag, packet->frame);
	rule_require(seen, RULE_NAK_MSN, packet->msn == get16(seen, FIELD_CDMSN),
		     "it gives MSN %u for MSN %u of frame %" PRIu64, get16(seen, FIELD_CDMSN),
		     packet->msn, packet->frame);
}

static void check_negative(const struct sighting *seen)
{
	uint32_t rate = get32(seen, FIELD_RATE), flow = get32(seen, FIELD_FLOW);
	uint32_t vector = seen->packet.fsn_vector.length;

	check_offender(seen);
	if (get8(seen, FIELD_STATUS) == CODEC_STATUS_NAK_FLOW) {
		rule_require(seen, RULE_NAK_FLOW_COUNT, rate && rate <= flow,
			     "it refuses flow %u, and gives %u as the number of flows", flow, rate);
		return;
	}
	rule_require(seen, RULE_NAK_RATE, !rate, "the rate field is %u", rate);
	if (!has_status(seen, CODEC_STATUS_HRNR))
		history_forget_tag(history_tag(answered(seen), get8(seen, FIELD_TAG)));
	else if (vector && seen->packet.is_cut)
		rule_unknown(seen, RULE_HRNR_NO_VECTOR, WHY_CUT);
	else
		rule_require(seen, RULE_HRNR_NO_VECTOR, !vector, "a bit vector follows the header");
}

static void count_ack(const struct sighting *seen, bool is_rnr)
{
	struct totals *totals = &seen->direction->reverse->totals;

	totals->acks++;
	totals->marks_reported += get8(seen, FIELD_CE);
	totals->rnrs += is_rnr;
	totals->naks += get8(seen, FIELD_STATUS) >= CODEC_STATUS_NAK_FLOW;
	totals->last_time = MAX(totals->last_time, seen->time);
}

void check_ack(const struct sighting *seen)
{
	struct history *history = answered(seen);
	struct seen_flow *flow = history_flow(history, get32(seen, FIELD_FLOW));
	const struct seen_stamp *stamp = find_stamp(seen, history);
	bool is_hrnr = has_status(seen, CODEC_STATUS_HRNR);
	bool is_brnr = has_status(seen, CODEC_STATUS_BRNR);
	uint8_t status = get8(seen, FIELD_STATUS);

	if (seen->before.was_whole)
		return;
	if (!codec_status_name(status)) {
		rule_broken(seen, RULE_RESERVED_ZERO, "status %#x is reserved", status);
		return;
	}
	history->has_hrnr |= is_hrnr;
	history->has_brnr |= is_brnr;
	if (!seen->before.is_copied)
		count_ack(seen, is_hrnr || is_brnr);
	check_qps(seen, stamp);
	check_echoed_time(seen, flow, stamp);
	if (is_hrnr || is_brnr)
		rule_require(seen, RULE_RNR_BACKOFF, (status & CODEC_BACKOFF_MASK) < 16,
			     "the backoff code is %u", status & CODEC_BACKOFF_MASK);
	if (status <= CODEC_STATUS_SACK || is_brnr)
		check_positive(seen, flow, stamp);
	else
		check_negative(seen);
}
