/*
 * The shape of a run.
 *
 * A verified Write is followed by an empty Write with immediate, whose receive tells the server to
 * compare. The server posts another receive only when it has. So when the notice of message n
 * completes, message n - receives has been compared, and receives + depth slots are enough.
 */
#include "base/quantity.h"
#include "cli/perf/perf.h"

#define BYTES_IN_FLIGHT (16 * MIB)
#define MAX_DEFAULT_DEPTH 256
#define SPARE_RECEIVES 4096
#define MAX_BYTES (8 * GIB)
#define GUARD_BYTES 64

const char *plan_operation(const struct plan *plan)
{
	return plan->is_send ? "send" : "write";
}

uint64_t plan_default_depth(const struct plan *plan)
{
	uint64_t depth = BYTES_IN_FLIGHT / MAX(plan->size, 1) / plan->qps;

	return MIN(MAX(depth, 1), MAX_DEFAULT_DEPTH);
}

uint64_t plan_receives(const struct plan *plan)
{
	uint64_t receives = SPARE_RECEIVES / plan->qps;

	if (plan->verify)
		receives = MIN(receives, BYTES_IN_FLIGHT / MAX(plan->size, 1) / plan->qps);
	else if (!plan->is_send)
		return 0;
	return MAX(receives, 2 * plan->depth);
}

/* Not rounded up, so that odd sizes are tried at every alignment. */
static uint64_t stride(const struct plan *plan)
{
	return plan->size + GUARD_BYTES;
}

uint64_t plan_guard_bytes(const struct plan *plan)
{
	return stride(plan) - plan->size;
}

static uint64_t target_slots(const struct plan *plan)
{
	return plan_receives(plan) + (plan->is_send ? 0 : plan->depth);
}

static uint64_t offset_of(const struct plan *plan, uint64_t slots, uint64_t qp, uint64_t message)
{
	return plan->verify ? (qp * slots + message % slots) * stride(plan) : 0;
}

uint64_t plan_source_offset(const struct plan *plan, uint64_t qp, uint64_t message)
{
	return offset_of(plan, plan->depth, qp, message);
}

uint64_t plan_target_offset(const struct plan *plan, uint64_t qp, uint64_t message)
{
	return offset_of(plan, target_slots(plan), qp, message);
}

uint64_t plan_source_bytes(const struct plan *plan)
{
	return plan->verify ? plan_source_offset(plan, plan->qps, 0) : stride(plan);
}

uint64_t plan_target_bytes(const struct plan *plan)
{
	return plan->verify ? plan_target_offset(plan, plan->qps, 0) : stride(plan);
}

int plan_check(const struct plan *plan)
{
	if (plan->size > PERF_MAX_SIZE || !plan->qps || plan->qps > PERF_MAX_QPS || !plan->depth ||
	    plan->depth > PERF_MAX_DEPTH)
		return FAIL(EINVAL, "the size, depth or number of QPs is out of range");
	if (!plan->size && !plan->is_send)
		return FAIL(EINVAL, "a Write cannot be empty; use --size 1 or more");
	if (plan->qps * 2 * plan->depth > MROCE_MAX_CQ_DEPTH)
		return FAIL(EINVAL, "too many messages would be in flight; lower --qps or --depth");
	if (plan_target_bytes(plan) > MAX_BYTES)
		return FAIL(EINVAL,
			    "verifying this would take over %s on the server; lower --size, --qps "
			    "or --depth",
			    quantity_format(QUANTITY_BYTES, MAX_BYTES).text);
	return 0;
}
