#include "cli/perf/endpoint.h"

#include <stdlib.h>

#include "base/channel.h"

#define EVENT_WAIT_MS 1000

int endpoint_equip(struct endpoint *endpoint, const struct endpoint_shape *shape)
{
	struct mroce_qp_options qp = shape->qp;
	uint32_t depth = (uint32_t)shape->qps * MAX(qp.send_depth, qp.receive_depth);
	int result = mroce_mr_alloc(endpoint->context, shape->bytes,
				    MROCE_OPTIONS(mroce_mr_options, .access = shape->access),
				    &endpoint->mr);

	if (!result)
		result = mroce_cq_create(endpoint->context,
					 MROCE_OPTIONS(mroce_cq_options, .depth = depth),
					 &endpoint->cq);
	if (result)
		return cli_check(result);
	endpoint->lanes = calloc(shape->qps, sizeof(*endpoint->lanes));
	if (!endpoint->lanes)
		return FAIL(ENOMEM, "out of memory");
	qp.size = sizeof(qp);
	qp.send_cq = endpoint->cq;
	for (uint64_t i = 0; i < shape->qps && !result; i++)
		result = mroce_qp_create(endpoint->context, &qp, &endpoint->lanes[i].qp);
	return cli_check(result);
}

void endpoint_close(struct endpoint *endpoint)
{
	mroce_context_close(endpoint->context);
	free(endpoint->lanes);
	close_fd(&endpoint->side_fd);
}

int endpoint_explain(struct endpoint *endpoint, const struct mroce_completion *completion)
{
	struct mroce_event event = {.size = sizeof(event)};
	int result = mroce_event_wait(endpoint->context, &event, EVENT_WAIT_MS);

	if (result == -EPIPE)
		return cli_check(result);
	return FAIL(EIO, "%s",
		    result > 0 ? event.message : mroce_status_message(completion->status));
}
