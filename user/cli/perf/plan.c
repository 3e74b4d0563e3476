/*
 * The shape of a run.
 *
 * A verified Write is followed by an empty Write with immediate, whose receive tells the server to
 * compare. The server posts another receive only when it has. So when the notice of message n
 * completes, message n - receives has been compared, and receives + depth slots are enough.
 */
#include <string.h>

#include "base/quantity.h"
#include "cli/perf/perf.h"

#define BYTES_IN_FLIGHT (16 * MIB)
#define MAX_DEFAULT_DEPTH 256
#define SPARE_RECEIVES 4096
#define MAX_BYTES (8 * GIB)
#define GUARD_BYTES 64
/* Both prime, so that Reads start at every alignment, and at each place before any is repeated. */
#define READ_STARTS 1048573
#define READ_STEP 40009

static const char *const operation_names[OPERATION_COUNT] = {
	[OPERATION_WRITE] = "write",
	[OPERATION_SEND] = "send",
	[OPERATION_READ] = "read",
	[OPERATION_ATOMIC] = "atomic",
};

const char *operation_name(enum operation operation)
{
	return operation_names[operation];
}

enum operation operation_find(const char *name)
{
	enum operation operation = 0;

	while (operation < OPERATION_COUNT && strcmp(name, operation_names[operation]) != 0)
		operation++;
	return operation;
}

bool plan_fetches(const struct plan *plan)
{
	return plan->operation == OPERATION_READ || plan->operation == OPERATION_ATOMIC;
}

bool plan_has_notices(const struct plan *plan)
{
	return plan->verify && plan->operation == OPERATION_WRITE;
}

uint64_t plan_default_depth(const struct plan *plan)
{
	uint64_t depth = BYTES_IN_FLIGHT / MAX(plan->size, 1) / plan->qps;

	return MIN(MAX(depth, 1), MAX_DEFAULT_DEPTH);
}

uint64_t plan_receives(const struct plan *plan)
{
	uint64_t receives = SPARE_RECEIVES / plan->qps;

	if (plan->operation != OPERATION_SEND && !plan_has_notices(plan))
		return 0;
	if (plan->verify)
		receives = MIN(receives, BYTES_IN_FLIGHT / MAX(plan->size, 1) / plan->qps);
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

static uint64_t server_slots(const struct plan *plan)
{
	return plan_receives(plan) + (plan->operation == OPERATION_SEND ? 0 : plan->depth);
}

static uint64_t offset_of(const struct plan *plan, uint64_t slots, uint64_t qp, uint64_t message)
{
	return plan->verify ? (qp * slots + message % slots) * stride(plan) : 0;
}

uint64_t plan_client_offset(const struct plan *plan, uint64_t qp, uint64_t message)
{
	return offset_of(plan, plan->depth, qp, message);
}

uint64_t plan_server_offset(const struct plan *plan, uint64_t qp, uint64_t message)
{
	if (plan->operation == OPERATION_ATOMIC)
		return qp * stride(plan);
	if (plan->operation == OPERATION_READ && plan->verify)
		return (message * plan->qps + qp) % READ_STARTS * READ_STEP % READ_STARTS;
	return offset_of(plan, server_slots(plan), qp, message);
}

uint64_t plan_client_bytes(const struct plan *plan)
{
	return MAX(plan_client_offset(plan, plan->qps, 0), stride(plan));
}

uint64_t plan_server_bytes(const struct plan *plan)
{
	if (plan->operation == OPERATION_READ && plan->verify)
		return READ_STARTS + plan->size;
	return MAX(plan_server_offset(plan, plan->qps, 0), stride(plan));
}

int plan_check(const struct plan *plan)
{
	if (plan->size > PERF_MAX_SIZE || !plan->qps || plan->qps > PERF_MAX_QPS || !plan->depth ||
	    plan->depth > PERF_MAX_DEPTH || plan->flows > PERF_MAX_FLOWS)
		return FAIL(EINVAL, "the size, depth or number of QPs or flows is out of range");
	if (!plan->size && plan->operation == OPERATION_WRITE)
		return FAIL(EINVAL, "a Write cannot be empty; use --size 1 or more");
	if (plan->size != PERF_ATOMIC_SIZE && plan->operation == OPERATION_ATOMIC)
		return FAIL(EINVAL, "an atomic is always %d bytes; leave out --size",
			    PERF_ATOMIC_SIZE);
	if (plan->qps * 2 * plan->depth > MROCE_MAX_CQ_DEPTH)
		return FAIL(EINVAL, "too many messages would be in flight; lower --qps or --depth");
	if (MAX(plan_client_bytes(plan), plan_server_bytes(plan)) > MAX_BYTES)
		return FAIL(EINVAL,
			    "verifying this would take over %s of memory; lower --size, --qps "
			    "or --depth",
			    quantity_format(QUANTITY_BYTES, MAX_BYTES).text);
	return 0;
}
