#include "cli/perf/message.h"

#include <inttypes.h>
#include <string.h>

#include "cli/perf/pattern.h"

#define WHICH "message %" PRIu64 " of QP %" PRIu64
#define INSTEAD "0x%016" PRIx64 ", not 0x%016" PRIx64

void message_set_operation(const struct plan *plan, struct mroce_send_request *request, uint64_t qp,
			   uint64_t message)
{
	static const uint32_t opcodes[] = {
		[OPERATION_WRITE] = MROCE_OP_WRITE,
		[OPERATION_SEND] = MROCE_OP_SEND,
		[OPERATION_READ] = MROCE_OP_READ,
	};

	if (plan->operation != OPERATION_ATOMIC) {
		request->opcode = opcodes[plan->operation];
		return;
	}

	struct pattern_atomic atomic = pattern_atomic(plan->seed, qp, message);

	request->opcode = atomic.is_swap ? MROCE_OP_COMPARE_SWAP : MROCE_OP_FETCH_ADD;
	request->operand = atomic.operand;
	request->compare = atomic.compare;
}

/* Each Read starts at a new place, so a packet of any other is wrong wherever it lands. */
static uint64_t key_of(const struct plan *plan, uint64_t qp, uint64_t message)
{
	if (plan->operation == OPERATION_READ)
		return plan->seed + plan_server_offset(plan, qp, message);
	return pattern_key(plan->seed, qp, message);
}

void message_fill_readable(const struct plan *plan, uint8_t *region)
{
	pattern_fill(region, plan_server_bytes(plan), plan->seed);
}

void message_prepare(const struct plan *plan, uint8_t *bytes, uint64_t qp, uint64_t message)
{
	if (plan->operation == OPERATION_ATOMIC) {
		uint64_t wrong = ~pattern_word(plan->seed, qp, message);

		memcpy(bytes, &wrong, sizeof(wrong));
	} else if (plan->operation == OPERATION_READ) {
		pattern_spoil(bytes, plan->size, key_of(plan, qp, message));
	} else {
		pattern_fill(bytes, plan->size, key_of(plan, qp, message));
	}
}

static uint64_t load_word(const uint8_t *bytes)
{
	uint64_t word;

	memcpy(&word, bytes, sizeof(word));
	return word;
}

static int check_guard(const struct plan *plan, const uint8_t *bytes, uint64_t qp)
{
	for (uint64_t i = plan->size; i < plan->size + plan_guard_bytes(plan); i++) {
		if (bytes[i])
			return FAIL(EBADMSG,
				    "a buffer of QP %" PRIu64
				    " was overrun: it is wrong at byte %" PRIu64 " of %" PRIu64,
				    qp, i, plan->size);
	}
	return 0;
}

int message_compare(const struct plan *plan, const uint8_t *bytes, uint64_t qp, uint64_t message)
{
	if (plan->operation == OPERATION_ATOMIC) {
		uint64_t expected = pattern_word(plan->seed, qp, message);

		if (load_word(bytes) != expected)
			return FAIL(EBADMSG, WHICH " returned " INSTEAD, message, qp,
				    load_word(bytes), expected);
	} else {
		size_t offset = pattern_compare(bytes, plan->size, key_of(plan, qp, message));

		if (offset < plan->size)
			return FAIL(EBADMSG, WHICH " is wrong at byte %zu of %" PRIu64, message, qp,
				    offset, plan->size);
	}
	return check_guard(plan, bytes, qp);
}

int message_compare_word(const struct plan *plan, const uint8_t *region, uint64_t qp,
			 uint64_t count)
{
	const uint8_t *bytes = region + plan_server_offset(plan, qp, 0);
	uint64_t expected = pattern_word(plan->seed, qp, count);

	if (load_word(bytes) != expected)
		return FAIL(EBADMSG, "the %" PRIu64 " atomics of QP %" PRIu64 " left " INSTEAD,
			    count, qp, load_word(bytes), expected);
	return check_guard(plan, bytes, qp);
}

int message_misreported(uint64_t qp, uint64_t message)
{
	return FAIL(EBADMSG, WHICH " has the wrong length or place in the order", message, qp);
}
