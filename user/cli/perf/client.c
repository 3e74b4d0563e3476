/* mroce perf write and send. */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "cli/perf/endpoint.h"
#include "cli/perf/pattern.h"
#include "cli/perf/report.h"
#include "cli/perf/side.h"

#define SERVER_TIMEOUT_MS 60000
#define SERVER_ERROR_WAIT_MS 200
#define WAIT_MS 100
/* Set in the id of a Write that a notice follows. */
#define NOT_LAST ((uint64_t)1 << 63)

struct run {
	const struct perf_options *options;
	const struct plan *plan;
	struct endpoint endpoint;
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

static bool has_notices(const struct plan *plan)
{
	return plan->verify && !plan->is_send;
}

static int query(struct lane *lane, struct mroce_qp_info *info)
{
	*info = (struct mroce_qp_info){.size = sizeof(*info)};
	return cli_check(mroce_qp_query(lane->qp, info));
}

static int connect_qps(struct run *run, uint16_t port)
{
	const struct plan *plan = run->plan;
	struct mroce_qp_info info;
	int error = 0;

	for (uint64_t i = 0; !error && i < plan->qps; i++)
		error = cli_check(mroce_qp_connect(
			run->endpoint.lanes[i].qp, run->options->host, port,
			MROCE_OPTIONS(mroce_connect_options, .private_data = &plan->seed,
				      .private_length = sizeof(plan->seed)),
			NULL));
	error = error ? error : query(run->endpoint.lanes, &info);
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
		.bytes = plan_source_bytes(plan),
		.qps = plan->qps,
		.qp.send_depth = (uint32_t)plan->depth * (has_notices(plan) ? 2 : 1),
		.qp.receive_depth = 1,
		.qp.max_mtu = (uint32_t)run->options->mtu,
		.qp.flows = (uint32_t)run->options->flows,
	};
	json_int_t address = 0;
	json_int_t key = 0;
	int port = 0;
	int error = cli_check(mroce_context_open(NULL, &endpoint->context));

	error = error ? error : endpoint_equip(endpoint, &shape);
	if (error)
		return error;
	endpoint->side_fd = side_connect(run->options->host, (uint16_t)run->options->port);
	error = endpoint->side_fd < 0 ? endpoint->side_fd : side_send_plan(endpoint->side_fd, plan);
	error = error ? error
		      : side_receive(endpoint->side_fd, SERVER_TIMEOUT_MS, "{s:i, s:I, s:I}",
				     "port", &port, "address", &address, "key", &key);
	run->remote_address = (uint64_t)address;
	run->remote_key = (uint32_t)key;
	pattern_fill(endpoint_bytes(endpoint, 0), plan->size, plan->seed);
	return error ? error : connect_qps(run, (uint16_t)port);
}

static int post_message(struct run *run, uint64_t number)
{
	const struct plan *plan = run->plan;
	struct lane *lane = &run->endpoint.lanes[number];
	uint64_t message = lane->posted++;
	uint64_t source = plan_source_offset(plan, number, message);
	struct mroce_send_request requests[2] = {
		{
			.id = number | (has_notices(plan) ? NOT_LAST : 0),
			.opcode = plan->is_send ? MROCE_OP_SEND : MROCE_OP_WRITE,
			.buffer = mroce_mr_buffer(run->endpoint.mr, source, (uint32_t)plan->size),
			.remote_address =
				run->remote_address + plan_target_offset(plan, number, message),
			.remote_key = run->remote_key,
		},
		{.id = number, .opcode = MROCE_OP_WRITE_IMMEDIATE, .immediate = (uint32_t)message},
	};

	if (plan->verify)
		pattern_fill(endpoint_bytes(&run->endpoint, source), plan->size,
			     pattern_key(plan->seed, number, message));
	if (run->posted_at)
		run->posted_at[number] = clock_now();
	run->in_flight++;

	int result = cli_check(mroce_qp_post_send(lane->qp, requests, has_notices(plan) ? 2 : 1));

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
	if (run->posted_at)
		histogram_add(&results->latencies, now - run->posted_at[completion->id]);
	return wants_more(run, &run->endpoint.lanes[completion->id], now)
		       ? post_message(run, completion->id)
		       : 0;
}

static int transfer(struct run *run)
{
	struct endpoint *endpoint = &run->endpoint;
	struct mroce_completion completions[ENDPOINT_BATCH];
	struct progress progress;
	uint64_t now = clock_now();
	int error = 0;

	run->results.started = run->results.last_completion = now;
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
	struct results *results = &run->results;
	int side_fd = run->endpoint.side_fd;
	json_int_t compared = 0;
	int error = 0;

	for (uint64_t i = 0; !error && i < run->plan->qps; i++) {
		struct mroce_qp_info info;

		error = query(&run->endpoint.lanes[i], &info);
		results->packets += info.packets_sent;
		results->retransmits += info.retransmits;
	}
	if (error)
		return error;
	/* If this fails, the server has hung up, and may have said why. */
	side_send(side_fd, json_pack("{s:I}", "messages", (json_int_t)results->messages));
	error = side_receive(side_fd, SERVER_TIMEOUT_MS, "{s:I}", "compared", &compared);
	if (!error && run->plan->verify && (uint64_t)compared != results->messages)
		return FAIL(EBADMSG, "the server did not compare every message");
	results->is_verified = !error;
	return error;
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

	int error = set_up(run);

	sigaction(SIGINT, &action, NULL);
	error = error ? error : transfer(run);
	error = error ? error : conclude(run);
	if (!error || error == -EBADMSG)
		report_print(options, &run->results);
	endpoint_close(&run->endpoint);
	free(run->posted_at);
	free(run);
	return error;
}
