/* RNR-Cancels and echoes. */
#include <inttypes.h>

#include "conform/capture/checker.h"

/* Table 8.6. */
#define STATE_RESERVED 2
#define STATE_FLOW_UNSUPPORTED 6

enum echo_index {
	BY_ID,
	BY_TIMESTAMP
};

static void check_flow_count(const struct sighting *seen, enum rule rule, uint32_t in_use)
{
	uint32_t count = get32(seen, FIELD_FLOWS);

	if (in_use)
		rule_require(seen, rule, count >= in_use,
			     "it gives %u as the number of flows, but flow %u is in use", count,
			     in_use - 1);
	else
		rule_unknown(seen, rule, "the capture shows none of that QP's flows");
}

void check_cancel(const struct sighting *seen)
{
	struct history *history = &seen->direction->reverse->history;
	struct seen_tag *tag = history_tag(history, get8(seen, FIELD_TAG));

	check_rate(seen, RULE_CANCEL_RATE);
	if (history->flows_accepted > UINT8_MAX || !get8(seen, FIELD_FLOWS))
		rule_unknown(seen, RULE_CANCEL_FLOWS, "the number may not fit the field");
	else
		check_flow_count(seen, RULE_CANCEL_FLOWS, history->flows_accepted);
	tag->cancel_frame = seen->frame;
	tag->cancel_time = seen->time;
	tag->posted_csn = get16(seen, FIELD_POSTED_CSN);
	tag->cancel_follows_hrnr = history->has_hrnr && !history->has_brnr;
	rule_unknown(seen, tag->cancel_follows_hrnr ? RULE_CANCEL_HRNR : RULE_CANCEL_CSN,
		     "only a later BRNR shows which receives were posted");
}

static uint64_t key_of(const struct sighting *seen, enum echo_index index)
{
	return history_key(index, get32(seen, index == BY_ID ? FIELD_ID : FIELD_CONTROL_TIMESTAMP));
}

static struct seen_echo *find_request(const struct sighting *seen,
				      const struct direction *direction, enum echo_index index)
{
	struct seen_echo *request =
		cache_find(&direction->history.echoes, sizeof(*request), key_of(seen, index));

	return request && are_comparable(seen->time, request->time) ? request : NULL;
}

static uint32_t payload_digest(const struct sighting *seen)
{
	return codec_crc(seen->packet.payload, seen->packet.payload_captured);
}

static bool has_same_subject(const struct sighting *seen, const struct seen_echo *request)
{
	return request->flow == get16(seen, FIELD_FLOW) &&
	       request->tag == get8(seen, FIELD_ECHO_TAG) &&
	       request->stamp == get32(seen, FIELD_CONTROL_TIMESTAMP);
}

static void check_request(const struct sighting *seen)
{
	struct history *history = &seen->direction->history;
	const struct seen_echo *earlier =
		cache_find(&history->echoes, sizeof(*earlier), key_of(seen, BY_ID));

	rule_require(seen, RULE_ECHO_REQUEST_STATE, !get8(seen, FIELD_ERROR_STATE),
		     "the error state is %u", get8(seen, FIELD_ERROR_STATE));
	check_flow_count(seen, RULE_ECHO_FLOWS, history->flows_used);
	history->reuses_echo_ids |= earlier && !has_same_subject(seen, earlier);
	for (enum echo_index index = BY_ID; index <= BY_TIMESTAMP; index++) {
		struct seen_echo *request =
			cache_add(&history->echoes, sizeof(*request), key_of(seen, index));

		request->frame = seen->frame;
		request->time = seen->time;
		request->stamp = get32(seen, FIELD_CONTROL_TIMESTAMP);
		request->length = seen->packet.payload_length;
		request->digest = payload_digest(seen);
		request->id = get16(seen, FIELD_ID);
		request->flow = get16(seen, FIELD_FLOW);
		request->tag = get8(seen, FIELD_ECHO_TAG);
		request->is_cut = seen->packet.is_cut;
	}
}

static void compare_with_request(const struct sighting *seen, struct seen_echo *request)
{
	bool may_be_another =
		seen->direction->reverse->history.reuses_echo_ids || request->is_answered;

	request->is_answered = true;
	if (may_be_another && !has_same_subject(seen, request)) {
		rule_unknown(seen, RULE_ECHO_REPEATS, "several requests have that identifier");
		return;
	}
	rule_holds(seen, RULE_QP_SWAPPED);
	rule_holds(seen, RULE_CONTROL_ID);
	rule_require(seen, RULE_ECHO_REPEATS, has_same_subject(seen, request),
		     "flow, tag and timestamp were %u, %u and %u in frame %" PRIu64, request->flow,
		     request->tag, request->stamp, request->frame);
	if (request->is_cut || seen->packet.is_cut)
		rule_unknown(seen, RULE_ECHO_PAYLOAD, WHY_CUT);
	else
		rule_require(seen, RULE_ECHO_PAYLOAD,
			     request->length == seen->packet.payload_length &&
				     request->digest == payload_digest(seen),
			     "the payload differs from that of frame %" PRIu64, request->frame);
}

static void check_unmatched(const struct sighting *seen)
{
	const struct direction *other = find_unswapped(seen);
	const struct seen_echo *unswapped = other ? find_request(seen, other, BY_ID) : NULL;
	const struct seen_echo *twin = find_request(seen, seen->direction->reverse, BY_TIMESTAMP);

	if (unswapped && has_same_subject(seen, unswapped)) {
		rule_broken(seen, RULE_QP_SWAPPED,
			    "the QP numbers are those of frame %" PRIu64 ", unexchanged",
			    unswapped->frame);
	} else if (twin && twin->stamp && twin->id != get16(seen, FIELD_ID) &&
		   has_same_subject(seen, twin) && twin->digest == payload_digest(seen)) {
		rule_broken(seen, RULE_CONTROL_ID,
			    "the identifier is %u, but was %u in frame %" PRIu64,
			    get16(seen, FIELD_ID), twin->id, twin->frame);
	} else {
		rule_unknown(seen, RULE_CONTROL_ID, WHY_NO_REQUEST);
		rule_unknown(seen, RULE_ECHO_REPEATS, WHY_NO_REQUEST);
		rule_unknown(seen, RULE_ECHO_PAYLOAD, WHY_NO_REQUEST);
	}
}

static void check_response(const struct sighting *seen)
{
	struct seen_echo *request = find_request(seen, seen->direction->reverse, BY_ID);
	uint8_t state = get8(seen, FIELD_ERROR_STATE);

	rule_require(seen, RULE_ECHO_RESPONSE_STATE,
		     state != STATE_RESERVED && state <= STATE_FLOW_UNSUPPORTED,
		     "the error state is %u", state);
	if (!state)
		check_flow_count(seen, RULE_ECHO_FLOWS,
				 seen->direction->reverse->history.flows_accepted);
	if (request)
		compare_with_request(seen, request);
	else
		check_unmatched(seen);
}

void check_echo(const struct sighting *seen)
{
	if (get16(seen, FIELD_TYPE) == CODEC_ECHO_REQUEST)
		check_request(seen);
	else
		check_response(seen);
}
