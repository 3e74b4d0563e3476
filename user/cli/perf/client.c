/* The end of mroce perf that posts the work, and times it. */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "cli/perf/endpoint.h"
#include "cli/perf/message.h"
#include "cli/perf/report.h"
#include "cli/perf/side.h"
#include "cli/perf/starved.h"

#define SERVER_TIMEOUT_MS 60000
#define SERVER_ERROR_WAIT_MS 200
#define WAIT_MS 100
/* Set in the id of a Write that a notice follows. */
#define NOT_LAST ((uint64_t)1 << 63)

struct run {
	const struct perf_options *options;
	const struct plan *plan;
	struct endpoint endpoint;
	struct starved starved;
	uint64_t remote_address;
	uint32_t remote_key;
	uint64_t stop_at;
	uint64_t in_flight;
	uint64_t *posted_at; /* for each QP, with --latency */
	struct results results;
};

static volatile sig_atomic_t is_interrupted;

static void on_interrupt(int signal_number UNUSED)
{
	is_interrupted = 1;
}

static int connect_qps(struct run *run, uint16_t port)
{
	const struct plan *plan = run->plan;
	struct mroce_qp_info info = {.size = sizeof(info)};
	int error = 0;

	for (uint64_t i = 0; !error && i < plan->qps; i++)
		error = cli_check(mroce_qp_connect(
			run->endpoint.lanes[i].qp, run->options->host, port,
			MROCE_OPTIONS(mroce_connect_options, .private_data = &plan->seed,
				      .private_length = sizeof(plan->seed)),
			NULL));
	error = error ? error : cli_check(mroce_qp_query(run->endpoint.lanes[0].qp, &info));
	if (error)
		return error;
	run->results.mtu = info.mtu;
	if (plan->size > info.max_message)
		return FAIL(EMSGSIZE,
			    "with QP MTU %u a message can have %" PRIu64 " MiB at most; "
			    "lower --size, or raise the link MTU to 4200",
			    info.mtu, info.max_message / MIB);
	return 0;
}

static int set_up(struct run *run)
{
	const struct plan *plan = run->plan;
	struct endpoint *endpoint = &run->endpoint;
	struct endpoint_shape shape = {
		.bytes = plan_client_bytes(plan),
		.qp.send_depth = (uint32_t)plan->depth * (plan_has_notices(plan) ? 2 : 1),
		.qp.receive_depth = 1,
		.qp.max_mtu = (uint32_t)run->options->mtu,
		.qp.flows = (uint32_t)plan->flows,
		.qp.profile = run->options->profile,
	};
	json_int_t address = 0;
	json_int_t key = 0;
	int port = 0;
	int error = cli_check(mroce_context_open(NULL, &endpoint->context));

	error = error ? error : endpoint_equip(endpoint, plan, &shape);
	if (!error && plan->has_starved_tag)
		error = starved_open(&run->starved, endpoint, plan);
	if (error)
		return error;
	endpoint->side_fd = side_connect(run->options->host, (uint16_t)run->options->port);
	error = endpoint->side_fd < 0 ? endpoint->side_fd : side_send_plan(endpoint->side_fd, plan);
	error = error ? error
		      : side_receive(endpoint->side_fd, SERVER_TIMEOUT_MS, "{s:i, s:I, s:I}",
				     "port", &port, "address", &address, "key", &key);
	run->remote_address = (uint64_t)address;
	run->remote_key = (uint32_t)key;
	message_prepare(plan, region_bytes(&endpoint->region, 0), 0, 0);
	return error ? error : connect_qps(run, (uint16_t)port);
}

static int post_message(struct run *run, uint64_t number)
{
	const struct plan *plan = run->plan;
	struct lane *lane = &run->endpoint.lanes[number];
	uint64_t message = lane->posted++;
	uint64_t offset = plan_client_offset(plan, number, message);
	bool has_notice = plan_has_notices(plan);
	struct mroce_send_request requests[2] = {
		{
			.id = number | (has_notice ? NOT_LAST : 0),
			.buffer = mroce_mr_buffer(run->endpoint.region.mr, offset,
						  (uint32_t)plan->size),
			.remote_address =
				run->remote_address + plan_server_offset(plan, number, message),
			.remote_key = run->remote_key,
		},
		{.id = number, .opcode = MROCE_OP_WRITE_IMMEDIATE, .immediate = (uint32_t)message},
	};

	message_set_operation(plan, &requests[0], number, message);
	if (plan->verify)
		message_prepare(plan, requests[0].buffer.address, number, message);
	if (run->posted_at)
		run->posted_at[number] = clock_now();
	run->in_flight++;

	int result = cli_check(mroce_qp_post_send(lane->qp, requests, has_notice ? 2 : 1));

	return MIN(result, 0);
}

static bool wants_more(const struct run *run, const struct lane *lane, uint64_t now)
{
	if (run->options->count && lane->posted >= run->options->count)
		return false;
	return !lane->posted || (now < run->stop_at && !is_interrupted);
}

/* The server knows better why it hung up. */
static int explain(struct run *run, const struct mroce_completion *completion)
{
	int error = 0;

	if (side_is_readable(run->endpoint.side_fd, SERVER_ERROR_WAIT_MS))
		error = side_receive(run->endpoint.side_fd, SERVER_ERROR_WAIT_MS, "{}");
	return error == -EBADMSG ? error : endpoint_explain(&run->endpoint, completion);
}

static int compare(struct run *run, const struct mroce_completion *completion)
{
	uint64_t qp = completion->id;
	uint64_t message = run->endpoint.lanes[qp].completed++;
	uint64_t offset = plan_client_offset(run->plan, qp, message);

	if (completion->length != run->plan->size)
		return message_misreported(qp, message);
	return message_compare(run->plan, region_bytes(&run->endpoint.region, offset), qp, message);
}

static int on_completion(struct run *run, const struct mroce_completion *completion, uint64_t now)
{
	struct results *results = &run->results;

	if (completion->status)
		return explain(run, completion);
	if (completion->id & NOT_LAST)
		return 0;
	run->in_flight--;
	results->messages++;
	results->longest_stall = MAX(results->longest_stall, now - results->last_completion);
	results->last_completion = now;
	timeline_add(&results->timeline, now - results->started);
	if (run->posted_at)
		histogram_add(&results->latencies, now - run->posted_at[completion->id]);

	int error = run->plan->verify && plan_fetches(run->plan) ? compare(run, completion) : 0;

	if (error || !wants_more(run, &run->endpoint.lanes[completion->id], now))
		return error;
	return post_message(run, completion->id);
}

static void await_start(uint64_t unix_time)
{
	struct timespec start = {(time_t)(unix_time / SECOND), (long)(unix_time % SECOND)};

	while (!is_interrupted &&
	       clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &start, NULL) == EINTR)
		;
}

static int transfer(struct run *run)
{
	struct endpoint *endpoint = &run->endpoint;
	struct mroce_completion completions[ENDPOINT_BATCH];
	struct progress progress;
	uint64_t now = clock_now();
	int error = 0;

	run->results.started = run->results.last_completion = now;
	run->results.started_unix = clock_read(CLOCK_REALTIME);
	run->stop_at = run->options->duration ? now + run->options->duration : NEVER;
	progress_start(&progress, now);
	for (uint64_t i = 0; !error && i < run->plan->qps * run->plan->depth; i++) {
		if (wants_more(run, &endpoint->lanes[i % run->plan->qps], now))
			error = post_message(run, i % run->plan->qps);
	}
	while (!error && run->in_flight) {
		int count =
			cli_check(run->options->latency
					  ? mroce_cq_poll(endpoint->cq, completions, ENDPOINT_BATCH)
					  : mroce_cq_wait(endpoint->cq, completions, ENDPOINT_BATCH,
							  WAIT_MS));

		now = clock_now();
		error = count == -EINTR ? 0 : MIN(count, 0);
		for (int i = 0; !error && i < count; i++)
			error = on_completion(run, &completions[i], now);
		progress_update(&progress, run->options, &run->results, now);
	}
	progress_end(&progress);
	return error;
}

static int conclude(struct run *run)
{
	const struct plan *plan = run->plan;
	struct endpoint *endpoint = &run->endpoint;
	struct results *results = &run->results;
	struct summary summary;
	int error = endpoint_count_traffic(endpoint, plan->qps, &results->traffic);

	if (!error && plan->has_starved_tag)
		error = starved_check_waiting(&run->starved);
	if (error)
		return error;
	/* If this fails, the server has hung up, and may have said why. */
	for (uint64_t i = 0; i < plan->qps; i++)
		side_send(endpoint->side_fd,
			  json_pack("{s:I}", "messages", (json_int_t)endpoint->lanes[i].posted));
	error = side_receive_summary(endpoint->side_fd, SERVER_TIMEOUT_MS, &summary);
	if (!error && plan->has_starved_tag)
		error = starved_await_sends(&run->starved);
	if (error)
		return error;
	results->traffic.packets += summary.traffic.packets;
	results->traffic.retransmits += summary.traffic.retransmits;
	results->resume = summary.resume;
	if (plan->verify && !plan_fetches(plan) && summary.compared != results->messages)
		return FAIL(EBADMSG, "the server did not compare every message");
	results->is_verified = true;
	return 0;
}

int perf_run(const struct perf_options *options)
{
	/* The first interrupt ends the run in good order; the second ends the program. */
	struct sigaction action = {.sa_handler = on_interrupt, .sa_flags = (int)SA_RESETHAND};
	struct run *run = calloc(1, sizeof(*run));

	if (run && options->latency)
		run->posted_at = calloc(options->plan.qps, sizeof(*run->posted_at));
	if (!run || (options->latency && !run->posted_at)) {
		free(run);
		return FAIL(ENOMEM, "out of memory");
	}
	run->options = options;
	run->plan = &options->plan;
	run->endpoint.side_fd = -1;

	int error =
		options->interval ? timeline_open(&run->results.timeline, options->interval) : 0;

	error = error ? error : set_up(run);
	sigaction(SIGINT, &action, NULL);
	if (!error && options->plan.has_starved_tag)
		error = starved_fill(&run->starved);
	if (!error && options->start_at)
		await_start(options->start_at);
	error = error ? error : transfer(run);
	error = error ? error : conclude(run);
	if (!error || error == -EBADMSG)
		report_print(options, &run->results);
	starved_close(&run->starved);
	endpoint_close(&run->endpoint);
	timeline_close(&run->results.timeline);
	free(run->posted_at);
	free(run);
	return error;
}
