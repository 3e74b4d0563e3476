/* Data packets as members of a flow: first transmissions, copies and retransmissions. */
#include <inttypes.h>

#include "conform/capture/checker.h"

/* After a longer gap in a flow, an MSN may have wrapped unseen. */
#define LONGEST_GAP 1024
/* Paths differ by fewer hops than this. */
#define HOP_LIMIT_MARK 96

static bool is_original(const struct sighting *seen)
{
	return !get8(seen, FIELD_R) && !get8(seen, FIELD_T);
}

static bool is_latest(const struct sighting *seen, const struct seen_flow *flow)
{
	int32_t age = distance32(get32(seen, FIELD_TIMESTAMP), flow->stamp);

	return !flow->top || age < 0 || age > (int32_t)COMPARABLE_TIME ||
	       !are_comparable(seen->time, flow->time);
}

static bool has_same_place(const struct sighting *seen, const struct seen_packet *earlier)
{
	return earlier->msn == get16(seen, FIELD_MSN) && earlier->posn == get16(seen, FIELD_POSN);
}

/* Whether the QP numbers now belong to a new connection, or much of this one is missing. */
static bool breaks_with_history(const struct sighting *seen)
{
	struct history *history = &seen->direction->history;
	const struct seen_flow *flow = history_flow(history, get32(seen, FIELD_FLOW));
	uint16_t fsn = get16(seen, FIELD_FSN), una = get16(seen, FIELD_UNA);
	const struct seen_packet *earlier = history_packet(history, get32(seen, FIELD_FLOW), fsn);

	if (!flow->top)
		return false;
	if (distance16(flow->top, fsn) > LONGEST_GAP ||
	    (is_latest(seen, flow) && distance16(flow->una, una) < 0))
		return true;
	if (una || !earlier)
		return false;

	bool is_same = has_same_place(seen, earlier) && earlier->tag == get8(seen, FIELD_TAG);

	if (is_original(seen) && earlier->has_original &&
	    earlier->original_stamp != get32(seen, FIELD_TIMESTAMP))
		return !is_same || !(history->has_hrnr || history->has_brnr || earlier->is_hole);
	return !is_same && (flow->cumulative >= unwrap(flow->top, fsn) ||
			    !are_comparable(seen->time, earlier->time));
}

static void check_flags(const struct sighting *seen, const struct seen_packet *earlier)
{
	const struct history *history = &seen->direction->history;
	bool is_repeat = earlier && earlier->has_original &&
			 earlier->original_stamp != get32(seen, FIELD_TIMESTAMP);

	if (earlier && !has_same_place(seen, earlier))
		rule_broken(seen, RULE_TIMEOUT_FLAGS,
			    "FSN %u has MSN %u and POSN %u, but had %u and %u in frame %" PRIu64,
			    get16(seen, FIELD_FSN), get16(seen, FIELD_MSN), get16(seen, FIELD_POSN),
			    earlier->msn, earlier->posn, earlier->frame);
	else if (get8(seen, FIELD_R) && earlier)
		rule_holds(seen, RULE_TIMEOUT_FLAGS);
	else if (get8(seen, FIELD_R))
		rule_unknown(seen, RULE_TIMEOUT_FLAGS,
			     "the first transmission is not in the capture");
	else if (get8(seen, FIELD_T) && !history->has_hrnr)
		rule_broken(seen, RULE_TIMEOUT_FLAGS, "T is set without R");
	else if (is_repeat && earlier->is_hole && !history->has_hrnr && !history->has_brnr)
		rule_broken(seen, RULE_TIMEOUT_FLAGS,
			    "FSN %u of frame %" PRIu64 " is resent without R",
			    get16(seen, FIELD_FSN), earlier->frame);
	else if (is_repeat || get8(seen, FIELD_T))
		rule_unknown(seen, RULE_TIMEOUT_FLAGS, "R and T are undefined after an HRNR");
}

static void check_retransmission(const struct sighting *seen, const struct seen_packet *earlier)
{
	static const char why[] = "the first transmission is not in the capture, or is too old";
	uint32_t stamp = get32(seen, FIELD_TIMESTAMP);

	if (earlier)
		rule_require(seen, RULE_DATA_TAG, earlier->tag == get8(seen, FIELD_TAG),
			     "FSN %u has tag %u, but had %u in frame %" PRIu64,
			     get16(seen, FIELD_FSN), get8(seen, FIELD_TAG), earlier->tag,
			     earlier->frame);
	else
		rule_unknown(seen, RULE_DATA_TAG,
			     "only a retransmission has a tag to compare with");
	if (!get8(seen, FIELD_R))
		return;
	if (!earlier || !earlier->has_original || !are_comparable(seen->time, earlier->time))
		rule_unknown(seen, RULE_RETRANSMIT_TIMESTAMP, why);
	else if (seen->direction->history.has_hrnr && stamp != earlier->original_stamp)
		rule_holds(seen, RULE_RETRANSMIT_TIMESTAMP);
	else
		rule_require(seen, RULE_RETRANSMIT_TIMESTAMP,
			     distance32(earlier->original_stamp, stamp) > 0,
			     "timestamp %u is not after the first transmission's, %u", stamp,
			     earlier->original_stamp);
}

/* A host's usual hop limit may itself be above 127, so the mark is a step up from the usual. */
static void check_hop_limit(const struct sighting *seen, bool is_next)
{
	const struct codec_datagram *datagram = &seen->captured->datagram;
	struct history *history = &seen->direction->history;

	if (IN6_IS_ADDR_V4MAPPED(&datagram->source))
		return;
	if (datagram->hop_limit < 128) {
		if (is_original(seen))
			history->hop_limit = datagram->hop_limit;
		rule_holds(seen, RULE_HOP_LIMIT);
	} else if (!history->hop_limit ||
		   datagram->hop_limit < history->hop_limit + HOP_LIMIT_MARK) {
		rule_unknown(seen, RULE_HOP_LIMIT, "the usual hop limit may have the high bit");
	} else if (is_next) {
		rule_broken(seen, RULE_HOP_LIMIT, "a first transmission has hop limit %u, not %u",
			    datagram->hop_limit, history->hop_limit);
	} else if (get8(seen, FIELD_R) && !get8(seen, FIELD_T)) {
		rule_holds(seen, RULE_HOP_LIMIT);
	} else {
		rule_unknown(seen, RULE_HOP_LIMIT, "an unseen timeout may have changed the path");
	}
}

/* Both the capture's order and the sender's clock put this packet after the acknowledgment. */
static bool refutes(const struct sighting *seen, const struct claim *claim, uint32_t number)
{
	return claim->frame && number <= claim->number && seen->time >= claim->time &&
	       are_comparable(seen->time, claim->time) &&
	       distance32(claim->echo, get32(seen, FIELD_TIMESTAMP)) > 0;
}

/* Else this may be a delayed packet whose retransmission, unseen, completed the message. */
static bool was_not_received(const struct sighting *seen, const struct claim *claim)
{
	return claim->flow == get16(seen, FIELD_FLOW) &&
	       distance16(claim->max_fsn, get16(seen, FIELD_FSN)) > 0;
}

static void follow_tag(const struct sighting *seen, bool is_next)
{
	struct seen_tag *tag = history_tag(&seen->direction->history, get8(seen, FIELD_TAG));
	uint16_t msn = get16(seen, FIELD_MSN);

	if (is_next && tag->has_top && unwrap(tag->top, msn) <= tag->cdmsn)
		history_forget_tag(tag);

	uint32_t number = unwrap(tag->top, msn);

	if (is_next && tag->has_top && number == tag->top + 1 &&
	    refutes(seen, &tag->claim, number) && was_not_received(seen, &tag->claim)) {
		rule_broken_at(seen, tag->claim.frame,
			       tag->claim_is_foreign ? RULE_ACK_TAG : RULE_CDMSN_CUMULATIVE,
			       "the CDMSN is %u, but tag %u first sends MSN %u in frame %" PRIu64,
			       (uint16_t)tag->claim.number, get8(seen, FIELD_TAG), msn,
			       seen->frame);
		tag->claim.frame = 0;
	}
	if (!tag->has_top || number > tag->top)
		tag->top = number;
	tag->has_top = true;
}

static void remember_stamp(const struct sighting *seen, const struct seen_flow *flow, bool is_next)
{
	struct history *history = &seen->direction->history;
	uint64_t key = history_key(get32(seen, FIELD_FLOW), get32(seen, FIELD_TIMESTAMP));
	bool is_first = is_next && is_latest(seen, flow);

	if (!is_first && cache_find(&history->stamps, sizeof(struct seen_stamp), key))
		return;

	struct seen_stamp *stamp = cache_add(&history->stamps, sizeof(*stamp), key);

	stamp->time = seen->time;
	stamp->tag = get8(seen, FIELD_TAG);
	stamp->msn = get16(seen, FIELD_MSN);
	if (is_first)
		stamp->cumulative = flow->cumulative;

	const struct seen_tag *tag = history_tag(history, stamp->tag);

	/* A capture of several interfaces is not in the order of time. */
	if (is_first && !is_response(get8(seen, FIELD_OPCODE)) && tag->cdmsn_time <= seen->time)
		stamp->cdmsn = tag->cdmsn;
}

static void follow_flow(const struct sighting *seen, struct seen_flow *flow, bool is_next)
{
	uint32_t fsn = unwrap(flow->top, get16(seen, FIELD_FSN));

	if (is_next && refutes(seen, &flow->claim, fsn)) {
		rule_broken_at(
			seen, flow->claim.frame, RULE_ACK_FLOW,
			"it acknowledges FSN %u, but flow %u first sends %u in frame %" PRIu64,
			(uint16_t)flow->claim.number, get32(seen, FIELD_FLOW), (uint16_t)fsn,
			seen->frame);
		flow->claim.frame = 0;
	}
	if (!flow->top) {
		flow->is_from_start =
			is_original(seen) && !(uint16_t)fsn && !get16(seen, FIELD_UNA);
		flow->first_stamp = get32(seen, FIELD_TIMESTAMP);
		flow->first_time = seen->time;
	}
	if (is_latest(seen, flow)) {
		flow->stamp = get32(seen, FIELD_TIMESTAMP);
		flow->una = get16(seen, FIELD_UNA);
		flow->time = seen->time;
	}
	flow->top = MAX(flow->top, fsn);
}

static struct seen_packet *add_packet(const struct sighting *seen, const struct seen_flow *flow)
{
	uint64_t key =
		history_key(get32(seen, FIELD_FLOW), unwrap(flow->top, get16(seen, FIELD_FSN)));
	struct seen_packet *packet =
		cache_add(&seen->direction->history.packets, sizeof(*packet), key);

	packet->frame = seen->frame;
	packet->time = seen->time;
	packet->opcode = get8(seen, FIELD_OPCODE);
	packet->tag = get8(seen, FIELD_TAG);
	packet->msn = get16(seen, FIELD_MSN);
	packet->posn = get16(seen, FIELD_POSN);
	packet->csn = get16(seen, FIELD_CSN);
	packet->payload_length = seen->packet.payload_length;
	seen->direction->totals.bytes += packet->payload_length;
	return packet;
}

static void count_transmission(const struct sighting *seen, struct seen_packet *packet)
{
	struct totals *totals = &seen->direction->totals;
	uint32_t flow = get32(seen, FIELD_FLOW);

	packet->stamp = get32(seen, FIELD_TIMESTAMP);
	packet->una = get16(seen, FIELD_UNA);
	packet->is_resent = !is_original(seen);
	packet->is_marked = is_marked(seen);
	if (is_original(seen) && !packet->has_original) {
		packet->has_original = true;
		packet->original_stamp = packet->stamp;
	}
	totals->first_time = totals->packets++ ? MIN(totals->first_time, seen->time) : seen->time;
	totals->last_time = MAX(totals->last_time, seen->time);
	totals->retransmissions += get8(seen, FIELD_R);
	totals->timeouts += get8(seen, FIELD_T);
	totals->marks += packet->is_marked;
	totals->flows[flow / 64] |= (uint64_t)1 << flow % 64;
}

/* A copy can show only a mark made since, or what a shorter snap length hid. */
static void check_copy(const struct sighting *seen)
{
	struct seen_packet *packet = history_packet(
		&seen->direction->history, get32(seen, FIELD_FLOW), get16(seen, FIELD_FSN));

	seen->direction->totals.duplicates++;
	seen->direction->totals.marks += is_marked(seen) && !seen->before.was_marked;
	if (!packet || packet->stamp != get32(seen, FIELD_TIMESTAMP))
		return;
	packet->is_marked |= is_marked(seen);
	if (!seen->before.was_whole)
		check_message(seen, false);
}

void check_data(const struct sighting *seen)
{
	uint16_t fsn = get16(seen, FIELD_FSN), una = get16(seen, FIELD_UNA);
	struct history *history = &seen->direction->history;
	uint32_t id = get32(seen, FIELD_FLOW);

	rule_require(seen, RULE_UNA_ORDER, distance16(una, fsn) >= 0, "UNA %u is past FSN %u", una,
		     fsn);
	check_rate(seen, RULE_DESIRED_RATE);
	if (seen->before.is_copied) {
		check_copy(seen);
		return;
	}
	if (breaks_with_history(seen))
		direction_forget(seen->direction);

	struct seen_flow *flow = history_flow(history, id);
	struct seen_packet *earlier = history_packet(history, id, fsn);
	/* Certainly a first transmission, with none missing before it. */
	bool is_next = flow->top && distance16(flow->top, fsn) == 1 && is_original(seen) &&
		       !history->has_hrnr;

	check_flags(seen, earlier);
	check_retransmission(seen, earlier);
	check_hop_limit(seen, is_next);
	if (!is_response(get8(seen, FIELD_OPCODE)))
		follow_tag(seen, is_next);
	remember_stamp(seen, flow, is_next);
	follow_flow(seen, flow, is_next);
	history->flows_used = MAX(history->flows_used, id + 1);
	count_transmission(seen, earlier ? earlier : add_packet(seen, flow));
	check_message(seen, !earlier);
}
