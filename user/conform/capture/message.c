/* Data packets as parts of a message. */
#include <inttypes.h>

#include "conform/capture/checker.h"

#define SMALLEST_MTU 256u
#define USUAL_MTUS (1024u | 2048u | 4096u | 8192u) /* §2.3.1; verbs has the smaller ones too */
#define LARGEST_MTU 8192u
#define MOST_HIDDEN_PADDING 3 /* §5.2.5 */

static bool is_write(uint8_t opcode)
{
	return opcode == CODEC_WRITE || opcode == CODEC_WRITE_IMMEDIATE ||
	       opcode == CODEC_WRITE_IMMEDIATE_LAST;
}

static bool is_read(uint8_t opcode)
{
	return opcode == CODEC_READ || opcode == CODEC_READ_IMMEDIATE;
}

static bool is_atomic(uint8_t opcode)
{
	return opcode == CODEC_FETCH_ADD || opcode == CODEC_COMPARE_SWAP;
}

static bool ends_send(uint8_t opcode)
{
	return opcode == CODEC_SEND_LAST || opcode == CODEC_SEND_IMMEDIATE ||
	       opcode == CODEC_SEND_INVALIDATE;
}

/* Sets of the QP MTUs under which a packet would be each thing. */
struct fit {
	uint32_t middle, last, within;
};

static struct fit fit_payload(const struct sighting *seen, uint32_t payload, uint32_t length)
{
	uint32_t slack = get8(seen, FIELD_PAD) ? 0 : MOST_HIDDEN_PADDING;
	struct fit fit = {0};

	for (uint32_t mtu = SMALLEST_MTU; mtu <= LARGEST_MTU; mtu *= 2) {
		uint64_t start = (uint64_t)get16(seen, FIELD_POSN) * mtu, end = start + payload;

		if (seen->direction->history.mtus_excluded & mtu || payload > mtu ||
		    end > (uint64_t)length + slack || (start && start >= length))
			continue;
		fit.within |= mtu;
		if (end >= length)
			fit.last |= mtu;
		else if (payload == mtu)
			fit.middle |= mtu;
	}
	return fit;
}

static bool fits_with_other_padding(const struct sighting *seen, uint32_t length)
{
	uint32_t framed = seen->packet.payload_length + seen->packet.padding_length;

	for (uint32_t pad = 0; seen->packet.padding_length && pad <= MIN(framed, 15); pad++) {
		if (fit_payload(seen, framed - pad, length).last)
			return true;
	}
	return false;
}

static void explain_misfit(const struct sighting *seen, struct fit fit, uint32_t length)
{
	uint32_t payload = seen->packet.payload_length, posn = get16(seen, FIELD_POSN);
	/* Nearly any overrun would be a short packet under a small enough MTU. */
	bool may_be_usual = USUAL_MTUS & ~seen->direction->history.mtus_excluded;
	uint32_t within = may_be_usual ? fit.within & USUAL_MTUS : fit.within;
	enum rule rule = within ? RULE_RETH_EXACT_END : RULE_RETH_OVERRUN;

	if (fit.last)
		rule = RULE_WRITE_IMMEDIATE_OPCODES;
	else if (fit.middle)
		rule = RULE_IMMEDIATE_LAST;
	else if (posn && payload == length && is_write(get8(seen, FIELD_OPCODE)))
		rule = RULE_RETH_WHOLE_LENGTH;
	else if (fits_with_other_padding(seen, length))
		rule = RULE_PAD_COUNT;

	/* It may be several packets that offload joined. */
	if (seen->packet.is_cut)
		rule_unknown(seen, rule, WHY_CUT);
	else
		rule_broken(seen, rule, "%s at POSN %u has %u bytes and pad %u, in a message of %u",
			    codec_opcode_name(get8(seen, FIELD_OPCODE)), posn, payload,
			    get8(seen, FIELD_PAD), length);
}

/* The QP MTU is not on the wire, so a packet is right if any MTU not yet ruled out makes it so. */
static void check_extent(const struct sighting *seen, uint32_t length)
{
	uint8_t opcode = get8(seen, FIELD_OPCODE);
	struct fit fit = fit_payload(seen, seen->packet.payload_length, length);
	uint32_t mtus = (opcode == CODEC_WRITE_IMMEDIATE_LAST ? 0 : fit.middle) |
			(opcode == CODEC_WRITE_IMMEDIATE ? 0 : fit.last);

	if (!mtus) {
		explain_misfit(seen, fit, length);
		return;
	}
	if (!seen->packet.is_cut)
		seen->direction->history.mtus_excluded |= ~mtus;
	rule_holds(seen, RULE_RETH_OVERRUN);
	rule_holds(seen, RULE_RETH_WHOLE_LENGTH);
	if (fit.last)
		rule_holds(seen, RULE_RETH_EXACT_END);
	if (get8(seen, FIELD_PAD))
		rule_holds(seen, RULE_PAD_COUNT);
	if (opcode == CODEC_WRITE_IMMEDIATE_LAST)
		rule_holds(seen, RULE_IMMEDIATE_LAST);
}

static void check_write(const struct sighting *seen, const struct seen_message *message)
{
	uint8_t opcode = get8(seen, FIELD_OPCODE);

	if (opcode == CODEC_WRITE_IMMEDIATE_LAST ||
	    rule_require(seen, RULE_WRITE_PAYLOAD, seen->packet.payload_length, "%s has no payload",
			 codec_opcode_name(opcode)))
		check_extent(seen, get32(seen, FIELD_LENGTH));
	if (message->frame == seen->frame && message->packets <= 1) {
		rule_unknown(seen, RULE_RETH_IDENTICAL, "no other packet of the Write came before");
		return;
	}
	if (!is_write(message->opcode))
		return;
	rule_require(seen, RULE_RETH_IDENTICAL,
		     message->address == seen->packet.field[FIELD_ADDRESS] &&
			     message->rkey == get32(seen, FIELD_RKEY) &&
			     message->length == get32(seen, FIELD_LENGTH),
		     "address, rkey and length were %#" PRIx64 ", %#x and %u in frame %" PRIu64,
		     message->address, message->rkey, message->length, message->frame);
	if (opcode != CODEC_WRITE || message->opcode != CODEC_WRITE)
		rule_require(seen, RULE_WRITE_IMMEDIATE_OPCODES,
			     opcode != CODEC_WRITE && message->opcode != CODEC_WRITE,
			     "%s is in one message with the %s of frame %" PRIu64,
			     codec_opcode_name(opcode), codec_opcode_name(message->opcode),
			     message->frame);
}

static void check_send(const struct sighting *seen, struct seen_message *message)
{
	uint16_t posn = get16(seen, FIELD_POSN);

	if (ends_send(get8(seen, FIELD_OPCODE)) &&
	    (!message->last_opcode || posn < message->last_posn)) {
		message->last_opcode = get8(seen, FIELD_OPCODE);
		message->last_posn = posn;
	}
	if (get8(seen, FIELD_PAD))
		rule_unknown(seen, RULE_PAD_COUNT, "a Send's true length is not on the wire");
	if (message->last_opcode)
		rule_require(seen,
			     message->last_opcode == CODEC_SEND_IMMEDIATE ? RULE_IMMEDIATE_LAST
									  : RULE_SEND_LAST_FINAL,
			     message->top_posn <= message->last_posn,
			     "MSN %u has %s at POSN %u, and a packet at POSN %u",
			     get16(seen, FIELD_MSN), codec_opcode_name(message->last_opcode),
			     message->last_posn, message->top_posn);
}

static void check_fetch_add(const struct sighting *seen)
{
	uint64_t compare = seen->packet.field[FIELD_COMPARE];

	rule_require(seen, RULE_FETCH_ADD_COMPARE, !compare, "the compare field is %#" PRIx64,
		     compare);
	rule_require(seen, RULE_FETCH_ADD_ADDEND, seen->packet.field[FIELD_OPERAND] || !compare,
		     "the add field is zero, and the compare field has %#" PRIx64, compare);
}

static uint64_t result_of(const struct seen_message *atomic)
{
	if (atomic->opcode == CODEC_FETCH_ADD)
		return atomic->original + atomic->operand;
	return atomic->original == atomic->compare ? atomic->operand : atomic->original;
}

static void check_original(const struct sighting *seen, struct seen_message *request)
{
	uint64_t original = seen->packet.field[FIELD_ORIGINAL];
	const struct seen_message *before =
		history_message(&seen->direction->reverse->history, get8(seen, FIELD_TAG),
				(uint16_t)(get16(seen, FIELD_MSN) - 1));

	if (request->has_original && request->original != original)
		rule_broken(seen, RULE_ATOMIC_ORIGINAL,
			    "the value is %#" PRIx64 ", but an earlier response gave %#" PRIx64,
			    original, request->original);
	else if (!before || !before->has_original || before->address != request->address ||
		 before->rkey != request->rkey)
		rule_unknown(seen, RULE_ATOMIC_ORIGINAL,
			     "no atomic just before it shows the value");
	else if (result_of(before) == original || seen->checker->options.exclusive_atomics)
		rule_require(seen, RULE_ATOMIC_ORIGINAL, result_of(before) == original,
			     "the value is %#" PRIx64 ", but the atomic before left %#" PRIx64,
			     original, result_of(before));
	else
		rule_unknown(seen, RULE_ATOMIC_ORIGINAL,
			     "something else may have changed the value; see --exclusive-atomics");
	request->original = original;
	request->has_original = true;
}

static void check_response(const struct sighting *seen)
{
	bool is_data = get8(seen, FIELD_OPCODE) == CODEC_READ_RESPONSE;
	struct seen_message *request = history_message(
		&seen->direction->reverse->history, get8(seen, FIELD_TAG), get16(seen, FIELD_MSN));

	if (!request || !are_comparable(seen->time, request->time)) {
		rule_unknown(seen, RULE_RESPONSE_MSN, WHY_NO_REQUEST);
		rule_unknown(seen, is_data ? RULE_RETH_OVERRUN : RULE_ATOMIC_ORIGINAL,
			     WHY_NO_REQUEST);
		return;
	}
	if (!rule_require(seen, RULE_RESPONSE_MSN,
			  is_data ? is_read(request->opcode) : is_atomic(request->opcode),
			  "MSN %u belongs to the %s of frame %" PRIu64, get16(seen, FIELD_MSN),
			  codec_opcode_name(request->opcode), request->frame))
		return;
	if (is_data)
		check_extent(seen, request->length);
	else
		check_original(seen, request);
}

static struct seen_message *add_message(const struct sighting *seen)
{
	struct history *history = &seen->direction->history;
	uint8_t tag = get8(seen, FIELD_TAG);
	uint32_t msn = unwrap(history_tag(history, tag)->top, get16(seen, FIELD_MSN));
	struct seen_message *message =
		cache_add(&history->messages, sizeof(*message), history_key(tag, msn));

	message->frame = seen->frame;
	message->opcode = get8(seen, FIELD_OPCODE);
	message->address = seen->packet.field[FIELD_ADDRESS];
	message->rkey = get32(seen, FIELD_RKEY);
	message->length = get32(seen, FIELD_LENGTH);
	message->operand = seen->packet.field[FIELD_OPERAND];
	message->compare = seen->packet.field[FIELD_COMPARE];
	return message;
}

static struct seen_message *follow_message(const struct sighting *seen, bool is_new)
{
	struct seen_message *message = history_message(
		&seen->direction->history, get8(seen, FIELD_TAG), get16(seen, FIELD_MSN));
	uint16_t posn = get16(seen, FIELD_POSN);

	/* A POSN that comes again under a new FSN follows a BRNR, or belongs to a new connection.
	 */
	if (!message || !are_comparable(seen->time, message->time) ||
	    (is_new && posn <= message->top_posn && message->packets > message->top_posn))
		message = add_message(seen);
	message->time = seen->time;
	message->packets += is_new;
	message->top_posn = MAX(message->top_posn, posn);
	return message;
}

void check_message(const struct sighting *seen, bool is_new)
{
	uint8_t opcode = get8(seen, FIELD_OPCODE);
	uint16_t posn = get16(seen, FIELD_POSN);

	if (seen->packet.has_excess_pad) {
		rule_broken(seen, RULE_PAD_COUNT, "the pad field is %u, but only %u bytes follow",
			    get8(seen, FIELD_PAD), seen->packet.payload_length);
		return;
	}
	if (is_atomic(opcode) || opcode == CODEC_ATOMIC_RESPONSE)
		rule_require(seen, RULE_ATOMIC_SINGLE, !posn, "the POSN is %u", posn);
	if (opcode == CODEC_FETCH_ADD)
		check_fetch_add(seen);
	if (is_response(opcode)) {
		check_response(seen);
		return;
	}

	struct seen_message *message = follow_message(seen, is_new);

	if (is_write(opcode))
		check_write(seen, message);
	else if (opcode == CODEC_SEND || ends_send(opcode))
		check_send(seen, message);
}
