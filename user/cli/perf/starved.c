#include "cli/perf/starved.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "cli/perf/message.h"

#define TAG 1
#define DEPTH 256
#define MAX_SIZE (64 * KIB)
#define TIMED_RECEIVES 15
/* Lets the sender be refused again, so that each timed receive finds it early in a backoff. */
#define PAUSE_US 5000
#define COMPLETION_TIMEOUT_MS 10000

int starved_open(struct starved *starved, struct endpoint *endpoint, const struct plan *plan)
{
	starved->endpoint = endpoint;
	starved->plan = (struct plan){
		.operation = OPERATION_SEND,
		.is_ordinary = plan->is_ordinary,
		.verify = plan->verify,
		.size = MIN(plan->size, MAX_SIZE),
		.qps = 1,
		.depth = DEPTH,
		.seed = ~plan->seed,
	};

	int error = region_open(&starved->region, endpoint->context, &starved->plan,
				plan_client_bytes(&starved->plan), 0);

	if (!error)
		error = cli_check(mroce_cq_create(endpoint->context,
						  MROCE_OPTIONS(mroce_cq_options, .depth = DEPTH),
						  &starved->cq));
	if (error)
		return error;
	return cli_check(
		mroce_tag_create(endpoint->lanes[0].qp, TAG,
				 MROCE_OPTIONS(mroce_tag_options, .send_cq = starved->cq,
					       .send_depth = DEPTH, .receive_depth = DEPTH),
				 &starved->tag));
}

void starved_close(struct starved *starved)
{
	region_close(&starved->region);
}

/* No buffer is used twice, so both ends can lay theirs out as a client does. */
static struct mroce_buffer buffer_of(const struct starved *starved, uint64_t message)
{
	return mroce_mr_buffer(starved->region.mr, plan_client_offset(&starved->plan, 0, message),
			       (uint32_t)starved->plan.size);
}

int starved_fill(struct starved *starved)
{
	int result = 0;

	for (uint64_t i = 0; result >= 0 && i < DEPTH; i++) {
		struct mroce_send_request request = {
			.id = i, .opcode = MROCE_OP_SEND, .buffer = buffer_of(starved, i)};

		if (starved->plan.verify)
			message_prepare(&starved->plan, request.buffer.address, 0, i);
		result = cli_check(mroce_tag_post_send(starved->tag, &request, 1));
	}
	return MIN(result, 0);
}

int starved_check_waiting(struct starved *starved)
{
	struct mroce_completion completion;
	int count = cli_check(mroce_cq_poll(starved->cq, &completion, 1));

	if (count <= 0)
		return count;
	if (completion.status)
		return endpoint_explain(starved->endpoint, &completion);
	return FAIL(EBADMSG, "a Send of the starved tag completed before it had a receive");
}

static int await(struct starved *starved, uint64_t message)
{
	struct mroce_completion completion;
	int count;

	do
		count = mroce_cq_wait(starved->cq, &completion, 1, COMPLETION_TIMEOUT_MS);
	while (count == -EINTR);
	if (count < 0)
		return cli_check(count);
	if (!count)
		return FAIL(ETIMEDOUT, "the starved tag did not resume; check the link, and mroce "
				       "stats at both ends");
	if (completion.status)
		return endpoint_explain(starved->endpoint, &completion);
	if (completion.id != message || completion.length != starved->plan.size)
		return FAIL(EBADMSG,
			    "a Send of the starved tag has the wrong length or place in the order");
	return 0;
}

int starved_await_sends(struct starved *starved)
{
	int error = 0;

	for (uint64_t i = 0; !error && i < DEPTH; i++)
		error = await(starved, i);
	return error;
}

static int post_receive(struct starved *starved, uint64_t message)
{
	struct mroce_receive_request request = {.id = message,
						.buffer = buffer_of(starved, message)};
	int result = cli_check(mroce_tag_post_receive(starved->tag, &request, 1));

	return MIN(result, 0);
}

static int by_value(const void *a, const void *b)
{
	uint64_t left = *(const uint64_t *)a;
	uint64_t right = *(const uint64_t *)b;

	return (left > right) - (left < right);
}

static int time_receives(struct starved *starved, struct resume_times *times)
{
	uint64_t spans[TIMED_RECEIVES];

	for (uint64_t i = 0; i < TIMED_RECEIVES; i++) {
		usleep(PAUSE_US);

		uint64_t posted_at = clock_now();
		int error = post_receive(starved, i);

		error = error ? error : await(starved, i);
		if (error)
			return error;
		spans[i] = clock_now() - posted_at;
	}
	qsort(spans, TIMED_RECEIVES, sizeof(spans[0]), by_value);
	*times = (struct resume_times){spans[TIMED_RECEIVES / 2], spans[TIMED_RECEIVES - 1]};
	return 0;
}

static int compare_all(const struct starved *starved)
{
	for (uint64_t i = 0; i < DEPTH; i++) {
		if (message_compare(&starved->plan, buffer_of(starved, i).address, 0, i))
			return FAIL(EBADMSG, "on the starved tag, %s", error_message());
	}
	return 0;
}

int starved_feed(struct starved *starved, struct resume_times *times)
{
	int error = time_receives(starved, times);

	for (uint64_t i = TIMED_RECEIVES; !error && i < DEPTH; i++)
		error = post_receive(starved, i);
	for (uint64_t i = TIMED_RECEIVES; !error && i < DEPTH; i++)
		error = await(starved, i);
	return error || !starved->plan.verify ? error : compare_all(starved);
}
