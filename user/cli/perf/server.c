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
#include "cli/perf/pattern.h"
#include "cli/perf/side.h"

#define MAX_SESSIONS 256
#define SET_UP_TIMEOUT_MS 30000
/* Short, since nobody wakes this end while its daemon is stopped. */
#define NAP_MS 1
#define LAST_MESSAGES_TIMEOUT (10 * SECOND)
#define ACCEPT_RETRY_US 100000

struct session {
	struct endpoint endpoint;
	struct plan plan;
	struct address_text peer;
	uint64_t received;
};

static uint32_t session_count;

static int post_receive(struct session *session, uint64_t number)
{
	const struct plan *plan = &session->plan;
	struct lane *lane = &session->endpoint.lanes[number];
	struct mroce_receive_request request = {.id = number};

	if (plan->is_send)
		request.buffer = mroce_mr_buffer(session->endpoint.mr,
						 plan_target_offset(plan, number, lane->posted),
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
		.bytes = plan_target_bytes(plan),
		.access = MROCE_ACCESS_REMOTE_WRITE,
		.qps = plan->qps,
		.qp = {.send_depth = 1, .receive_depth = (uint32_t)MAX(receives, 1)},
	};
	int error = cli_check(mroce_context_open(NULL, &endpoint->context));

	if (!error)
		error = endpoint_equip(endpoint, &shape);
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
				    (json_int_t)(uintptr_t)mroce_mr_address(endpoint->mr), "key",
				    (json_int_t)mroce_mr_key(endpoint->mr)));
	for (uint64_t i = 0; !error && i < session->plan.qps; i++)
		error = accept_next(session, endpoint->lanes[i].qp);
	return error;
}

static int compare(struct session *session, const struct mroce_completion *completion,
		   uint64_t message)
{
	const struct plan *plan = &session->plan;
	uint64_t qp = completion->id;
	const uint8_t *bytes =
		endpoint_bytes(&session->endpoint, plan_target_offset(plan, qp, message));
	size_t offset = pattern_compare(bytes, plan->size, pattern_key(plan->seed, qp, message));

	if (plan->is_send ? completion->length != plan->size
			  : completion->immediate != (uint32_t)message)
		return FAIL(EBADMSG,
			    "message %" PRIu64 " of QP %" PRIu64
			    " has the wrong length or place in the order",
			    message, qp);
	if (offset == plan->size) {
		while (offset < plan->size + plan_guard_bytes(plan) && !bytes[offset])
			offset++;
	}
	if (offset < plan->size + plan_guard_bytes(plan))
		return FAIL(EBADMSG,
			    "message %" PRIu64 " of QP %" PRIu64
			    " is wrong at byte %zu of %" PRIu64,
			    message, qp, offset, plan->size);
	return 0;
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

static int run(struct session *session)
{
	int side_fd = session->endpoint.side_fd;
	bool has_receives = plan_receives(&session->plan);
	json_int_t sent = 0;
	int result = 0;

	while (has_receives && result >= 0 && (result || !side_is_readable(side_fd, 0)))
		result = take_messages(session);
	if (result >= 0)
		result = side_receive(side_fd, -1, "{s:I}", "messages", &sent);
	for (uint64_t deadline = clock_now() + LAST_MESSAGES_TIMEOUT;
	     has_receives && result >= 0 && session->received < (uint64_t)sent &&
	     clock_now() < deadline;)
		result = take_messages(session);
	if (result < 0)
		return result;
	if (has_receives && session->received != (uint64_t)sent)
		return FAIL(EBADMSG,
			    "%" PRIu64
			    " messages arrived, but the client sent %" JSON_INTEGER_FORMAT,
			    session->received, sent);
	log_line("%s: %" JSON_INTEGER_FORMAT " %ss of %" PRIu64 " bytes%s", session->peer.text,
		 sent, plan_operation(&session->plan), session->plan.size,
		 session->plan.verify ? ", verified" : "");
	return side_send(side_fd,
			 json_pack("{s:I}", "compared",
				   (json_int_t)(session->plan.verify ? session->received : 0)));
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
	if (error) {
		log_line("%s: %s", session->peer.text, error_message());
		side_send_error(session->endpoint.side_fd, error);
	}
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
