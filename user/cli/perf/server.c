/* mroce perf serve: a thread and a context for each client. */
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/address.h"
#include "base/clock.h"
#include "base/log.h"
#include "cli/perf/endpoint.h"
#include "cli/perf/message.h"
#include "cli/perf/side.h"
#include "cli/perf/starved.h"

#define MAX_SESSIONS 256
#define SET_UP_TIMEOUT_MS 30000
/* Short, since nobody wakes this end while its daemon is stopped. */
#define NAP_MS 1
#define LAST_MESSAGES_TIMEOUT (10 * SECOND)
#define ACCEPT_RETRY_US 100000

struct session {
	struct endpoint endpoint;
	struct starved starved;
	struct plan plan;
	struct address_text peer;
	uint64_t sent; /* messages, as the client says at the end */
	uint64_t received;
};

static const uint64_t rights[OPERATION_COUNT] = {
	[OPERATION_WRITE] = MROCE_ACCESS_REMOTE_WRITE,
	[OPERATION_READ] = MROCE_ACCESS_REMOTE_READ,
	[OPERATION_ATOMIC] = MROCE_ACCESS_REMOTE_ATOMIC,
};

static uint32_t session_count;

static int post_receive(struct session *session, uint64_t number)
{
	const struct plan *plan = &session->plan;
	struct lane *lane = &session->endpoint.lanes[number];
	struct mroce_receive_request request = {.id = number};

	if (plan->operation == OPERATION_SEND)
		request.buffer = mroce_mr_buffer(session->endpoint.region.mr,
						 plan_server_offset(plan, number, lane->posted),
						 (uint32_t)plan->size);
	lane->posted++;

	int result = cli_check(mroce_qp_post_receive(lane->qp, &request, 1));

	return MIN(result, 0);
}

static int prepare(struct session *session)
{
	const struct plan *plan = &session->plan;
	struct endpoint *endpoint = &session->endpoint;
	uint64_t receives = plan_receives(plan);
	struct endpoint_shape shape = {
		.bytes = plan_server_bytes(plan),
		.access = rights[plan->operation],
		.qp.send_depth = 1,
		.qp.receive_depth = (uint32_t)MAX(receives, 1),
		.qp.flows = (uint32_t)plan->flows,
	};
	int error = cli_check(mroce_context_open(NULL, &endpoint->context));

	if (!error)
		error = endpoint_equip(endpoint, plan, &shape);
	if (!error && plan->has_starved_tag)
		error = starved_open(&session->starved, endpoint, plan);
	if (!error && plan->operation == OPERATION_READ)
		message_fill_readable(plan, region_bytes(&endpoint->region, 0));
	for (uint64_t i = 0; !error && i < plan->qps * receives; i++)
		error = post_receive(session, i / receives);
	return error;
}

/* The client connects its QPs in order, and shows the seed to prove that they are its own. */
static int accept_next(struct session *session, struct mroce_qp *qp)
{
	struct mroce_context *context = session->endpoint.context;
	struct mroce_event event = {.size = sizeof(event)};
	const uint64_t *seed = &session->plan.seed;

	for (uint64_t deadline = clock_deadline(SET_UP_TIMEOUT_MS); clock_now() < deadline;) {
		int result = cli_check(mroce_event_wait(context, &event, 100));

		if (result < 0)
			return result;
		if (!result && side_is_readable(session->endpoint.side_fd, 0))
			break;
		if (!result || event.type != MROCE_EVENT_CONNECT_REQUEST)
			continue;
		if (event.private_data.length == sizeof(*seed) &&
		    !memcmp(event.private_data.bytes, seed, sizeof(*seed)))
			return cli_check(mroce_qp_accept(qp, event.request, NULL));
		mroce_request_reject(context, event.request, NULL);
	}
	return FAIL(ETIMEDOUT, "the client did not connect its QPs; see its output");
}

static int accept_all(struct session *session)
{
	struct endpoint *endpoint = &session->endpoint;
	struct mroce_listener *listener;
	int error = cli_check(mroce_listener_create(endpoint->context, 0, NULL, &listener));

	if (error)
		return error;
	error = side_send(endpoint->side_fd,
			  json_pack("{s:i, s:I, s:I}", "port", mroce_listener_port(listener),
				    "address",
				    (json_int_t)(uintptr_t)mroce_mr_address(endpoint->region.mr),
				    "key", (json_int_t)mroce_mr_key(endpoint->region.mr)));
	for (uint64_t i = 0; !error && i < session->plan.qps; i++)
		error = accept_next(session, endpoint->lanes[i].qp);
	return error;
}

static int compare(struct session *session, const struct mroce_completion *completion,
		   uint64_t message)
{
	const struct plan *plan = &session->plan;
	uint64_t qp = completion->id;
	uint64_t offset = plan_server_offset(plan, qp, message);

	if (plan->operation == OPERATION_SEND ? completion->length != plan->size
					      : completion->immediate != (uint32_t)message)
		return message_misreported(qp, message);
	return message_compare(plan, region_bytes(&session->endpoint.region, offset), qp, message);
}

/* Returns how many there were. */
static int take_messages(struct session *session)
{
	struct endpoint *endpoint = &session->endpoint;
	struct mroce_completion completions[ENDPOINT_BATCH];
	int count = cli_check(mroce_cq_wait(endpoint->cq, completions, ENDPOINT_BATCH, NAP_MS));

	for (int i = 0; i < count; i++) {
		const struct mroce_completion *completion = &completions[i];
		uint64_t message = endpoint->lanes[completion->id].completed++;
		int error = completion->status ? endpoint_explain(endpoint, completion) : 0;

		if (!error && session->plan.verify)
			error = compare(session, completion, message);
		if (!error)
			error = post_receive(session, completion->id);
		if (error)
			return error;
		session->received++;
	}
	return count == -EINTR ? 0 : count;
}

/* Waits for the client to finish, and to say how many messages it put on each QP. */
static int take_counts(struct session *session)
{
	const struct plan *plan = &session->plan;
	struct endpoint *endpoint = &session->endpoint;
	int error = 0;

	for (uint64_t qp = 0; !error && qp < plan->qps; qp++) {
		json_int_t count = 0;

		error = side_receive(endpoint->side_fd, -1, "{s:I}", "messages", &count);
		session->sent += (uint64_t)count;
		if (!error && plan->verify && plan->operation == OPERATION_ATOMIC)
			error = message_compare_word(plan, region_bytes(&endpoint->region, 0), qp,
						     (uint64_t)count);
	}
	return error;
}

static int run(struct session *session)
{
	int result = 0;

	if (!plan_receives(&session->plan))
		return take_counts(session);
	while (result >= 0 && (result || !side_is_readable(session->endpoint.side_fd, 0)))
		result = take_messages(session);
	if (result >= 0)
		result = take_counts(session);
	for (uint64_t deadline = clock_now() + LAST_MESSAGES_TIMEOUT;
	     result >= 0 && session->received < session->sent && clock_now() < deadline;)
		result = take_messages(session);
	if (result < 0)
		return result;
	if (session->received != session->sent)
		return FAIL(EBADMSG, "%" PRIu64 " messages arrived, but the client sent %" PRIu64,
			    session->received, session->sent);
	return 0;
}

static int conclude(struct session *session)
{
	const struct plan *plan = &session->plan;
	struct summary summary = {.compared = plan->verify ? session->received : 0};
	int error = 0;

	/* Asking needs the daemon, which Writes and Sends can do without. */
	if (plan_fetches(plan))
		error = endpoint_count_traffic(&session->endpoint, plan->qps, &summary.traffic);
	if (!error && plan->has_starved_tag)
		error = starved_feed(&session->starved, &summary.resume);
	if (error)
		return error;
	log_line("%s: %" PRIu64 " %ss of %" PRIu64 " bytes%s", session->peer.text, session->sent,
		 operation_name(plan->operation), plan->size, summary.compared ? ", verified" : "");
	return side_send_summary(session->endpoint.side_fd, &summary);
}

static void *serve_client(void *argument)
{
	struct session *session = argument;
	int error = side_receive_plan(session->endpoint.side_fd, SET_UP_TIMEOUT_MS, &session->plan);

	if (__sync_add_and_fetch(&session_count, 1) > MAX_SESSIONS && !error)
		error = FAIL(EBUSY, "%d clients are being served already; try again", MAX_SESSIONS);
	error = error ? error : prepare(session);
	error = error ? error : accept_all(session);
	error = error ? error : run(session);
	error = error ? error : conclude(session);
	if (error) {
		log_line("%s: %s", session->peer.text, error_message());
		side_send_error(session->endpoint.side_fd, error);
	}
	starved_close(&session->starved);
	endpoint_close(&session->endpoint);
	free(session);
	__sync_sub_and_fetch(&session_count, 1);
	return NULL;
}

static void accept_client(int listen_fd)
{
	union socket_address peer = {0};
	socklen_t length = sizeof(peer);
	int fd = accept4(listen_fd, &peer.any, &length, SOCK_CLOEXEC);
	pthread_t thread;

	if (fd < 0) {
		usleep(ACCEPT_RETRY_US);
		return;
	}

	struct mrc_address address = address_from_socket(&peer.any);
	struct session *session = malloc(sizeof(*session));

	side_watch_peer(fd);
	if (session)
		*session =
			(struct session){.endpoint.side_fd = fd, .peer = address_format(&address)};
	if (session && !pthread_create(&thread, NULL, serve_client, session)) {
		pthread_detach(thread);
		return;
	}
	free(session);
	close(fd);
}

/* Being stopped is how a server ends; the daemon cleans up after it. */
static void on_stop(int signal_number UNUSED)
{
	_exit(EXIT_SUCCESS);
}

int perf_serve(uint16_t port)
{
	struct mroce_context *context = NULL;
	int error = cli_check(mroce_context_open(NULL, &context));

	mroce_context_close(context);
	if (error)
		return error;

	int fd = side_listen(port);

	if (fd < 0)
		return fd;
	signal(SIGTERM, on_stop);
	signal(SIGINT, on_stop);
	log_line("serving on TCP port %u", port);
	for (;;)
		accept_client(fd);
}
