#include "cli/perf/endpoint.h"

#include <stdlib.h>

#include "base/channel.h"

#define EVENT_WAIT_MS 1000

int endpoint_equip(struct endpoint *endpoint, const struct plan *plan,
		   const struct endpoint_shape *shape)
{
	struct mroce_qp_options qp = shape->qp;
	uint32_t depth = (uint32_t)plan->qps * MAX(qp.send_depth, qp.receive_depth);
	int result = region_open(&endpoint->region, endpoint->context, plan, shape->bytes,
				 shape->access);

	if (!result)
		result = cli_check(mroce_cq_create(endpoint->context,
						   MROCE_OPTIONS(mroce_cq_options, .depth = depth),
						   &endpoint->cq));
	if (result)
		return result;
	endpoint->lanes = calloc(plan->qps, sizeof(*endpoint->lanes));
	if (!endpoint->lanes)
		return FAIL(ENOMEM, "out of memory");
	qp.size = sizeof(qp);
	qp.send_cq = endpoint->cq;
	for (uint64_t i = 0; i < plan->qps && !result; i++)
		result = mroce_qp_create(endpoint->context, &qp, &endpoint->lanes[i].qp);
	return cli_check(result);
}

void endpoint_close(struct endpoint *endpoint)
{
	region_close(&endpoint->region);
	mroce_context_close(endpoint->context);
	free(endpoint->lanes);
	close_fd(&endpoint->side_fd);
}

int endpoint_count_traffic(struct endpoint *endpoint, uint64_t qps, struct traffic *traffic)
{
	for (uint64_t i = 0; i < qps; i++) {
		struct mroce_qp_info info = {.size = sizeof(info)};
		int error = cli_check(mroce_qp_query(endpoint->lanes[i].qp, &info));

		if (error)
			return error;
		traffic->packets += info.packets_sent;
		traffic->retransmits += info.retransmits;
	}
	return 0;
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
