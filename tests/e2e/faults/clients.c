/* What the clients of a daemon see when it is killed. */
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "../libmroce/by_hand.h"
#include "base/clock.h"
#include "daemons.h"
#include "proto/compiler.h"

#define WRITES 256
#define WRITE_BYTES (REGION_BYTES / 4)

/* Each has a context to itself, so that none learns of the death from another. */
struct waiter {
	int (*wait)(struct waiter *waiter);
	struct end end;
	pthread_t thread;
	uint32_t has_begun;
	int result;
	uint64_t ended_at;
};

static int poll_for_ever(struct waiter *waiter)
{
	struct mroce_completion completion;
	int result;

	while (!(result = mroce_cq_poll(waiter->end.cq, &completion, 1)))
		continue;
	return result;
}

static int wait_for_a_completion(struct waiter *waiter)
{
	return mroce_cq_wait(waiter->end.cq, &(struct mroce_completion){0}, 1, -1);
}

static int wait_for_an_event(struct waiter *waiter)
{
	struct mroce_event event = {.size = sizeof(event)};

	return mroce_event_wait(waiter->end.context, &event, -1);
}

static void sleep_in_epoll(int fd)
{
	struct epoll_event event = {.events = EPOLLIN | EPOLLET};
	int set = epoll_create1(EPOLL_CLOEXEC);

	if (!epoll_ctl(set, EPOLL_CTL_ADD, fd, &event))
		epoll_wait(set, &event, 1, -1);
	close(set);
}

/* An edge comes only once, so the arming after it has to fail. */
static int epoll_the_cq(struct waiter *waiter)
{
	struct mroce_completion completion;
	int result = mroce_cq_arm(waiter->end.cq);

	result = result ? result : mroce_cq_poll(waiter->end.cq, &completion, 1);
	if (!result)
		sleep_in_epoll(mroce_cq_fd(waiter->end.cq));
	return result ? result : mroce_cq_arm(waiter->end.cq);
}

static int epoll_the_context(struct waiter *waiter)
{
	struct mroce_event event = {.size = sizeof(event)};

	sleep_in_epoll(mroce_context_fd(waiter->end.context));
	return mroce_event_wait(waiter->end.context, &event, 0);
}

static int post_to_a_full_queue(struct waiter *waiter)
{
	int result;

	while ((result = mroce_qp_post_receive(waiter->end.qp, &(struct mroce_receive_request){0},
					       1)) > 0 ||
	       result == -EAGAIN)
		usleep(100);
	return result;
}

static int connect_unanswered(struct waiter *waiter)
{
	return mroce_qp_connect(waiter->end.qp, server.address, mroce_listener_port(listener),
				MROCE_OPTIONS(mroce_connect_options, .timeout_ms = UINT32_MAX),
				NULL);
}

static int ping_unanswered(struct waiter *waiter)
{
	struct mroce_ping_reply reply = {.size = sizeof(reply)};

	return mroce_ping(waiter->end.context, silent_address,
			  MROCE_OPTIONS(mroce_ping_options, .timeout_ms = UINT32_MAX), &reply);
}

static int allocate(struct waiter *waiter)
{
	void *memory;

	return mroce_memory_alloc(waiter->end.context, 16 * MIB, &memory);
}

static int create_a_qp(struct waiter *waiter)
{
	return mroce_qp_create(waiter->end.context,
			       MROCE_OPTIONS(mroce_qp_options, .send_cq = waiter->end.cq),
			       &waiter->end.qp);
}

static int connect_without_waiting(struct waiter *waiter)
{
	int error = mroce_qp_connect(waiter->end.qp, server.address, mroce_listener_port(listener),
				     MROCE_OPTIONS(mroce_connect_options, .timeout_ms = UINT32_MAX,
						   .flags = MROCE_CONNECT_NO_WAIT),
				     NULL);

	return error ? error : wait_for_an_event(waiter);
}

static uint64_t unanswered_request;

static int accept_a_request(struct waiter *waiter)
{
	return mroce_qp_accept(waiter->end.qp, unanswered_request, NULL);
}

static void *run_waiter(void *argument)
{
	struct waiter *waiter = argument;

	mrc_store(&waiter->has_begun, 1);
	waiter->result = waiter->wait(waiter);
	waiter->ended_at = clock_now();
	return NULL;
}

static void equip(struct waiter *waiters, size_t count)
{
	for (struct waiter *waiter = waiters; waiter < waiters + count; waiter++) {
		waiter->end.context = open_context(&client);
		renew_cq(&waiter->end, 0, waiter->wait == poll_for_ever ? MROCE_CQ_POLL_ONLY : 0);
		renew_qp(&waiter->end, (struct mroce_qp_options){0});
	}
}

static void set_off(struct waiter *waiters, size_t count)
{
	for (struct waiter *waiter = waiters; waiter < waiters + count; waiter++) {
		assert_int_equal(pthread_create(&waiter->thread, NULL, run_waiter, waiter), 0);
		while (!mrc_load(&waiter->has_begun))
			usleep(100);
	}
}

/* Returns when the last of them ended. */
static uint64_t expect_errors(struct waiter *waiters, size_t count)
{
	struct timespec deadline = {.tv_sec = time(NULL) + PATIENCE_MS / 1000};
	uint64_t latest = 0;

	for (struct waiter *waiter = waiters; waiter < waiters + count; waiter++) {
		if (pthread_timedjoin_np(waiter->thread, NULL, &deadline))
			fail_msg("waiter %td hangs", waiter - waiters);
		if (waiter->result != -EPIPE)
			fail_msg("waiter %td got %d", waiter - waiters, waiter->result);
		latest = MAX(latest, waiter->ended_at);
		mroce_context_close(waiter->end.context);
	}
	return latest;
}

/* A request from the server's host, to a listener of the waiter's. */
static void call(struct waiter *waiter)
{
	struct mroce_listener *own;

	assert_ok(mroce_listener_create(waiter->end.context, 0, NULL, &own));
	renew_qp(&server, (struct mroce_qp_options){0});
	assert_ok(mroce_qp_connect(
		server.qp, client.address, mroce_listener_port(own),
		MROCE_OPTIONS(mroce_connect_options, .flags = MROCE_CONNECT_NO_WAIT), NULL));
	unanswered_request = expect_event(&waiter->end, MROCE_EVENT_CONNECT_REQUEST).request;
}

TEST(killed__ends_every_way_of_waiting)
{
	static struct waiter waiters[] = {
		{.wait = wait_for_a_completion}, {.wait = wait_for_an_event},
		{.wait = epoll_the_cq},		 {.wait = epoll_the_context},
		{.wait = post_to_a_full_queue},	 {.wait = ping_unanswered},
		{.wait = connect_unanswered},	 {.wait = connect_without_waiting},
		{.wait = poll_for_ever},
	};
	/* These would be answered at once, so they find the daemon stopped. */
	static struct waiter callers[] = {
		{.wait = accept_a_request}, {.wait = allocate}, {.wait = create_a_qp}};

	equip(waiters, ARRAY_LENGTH(waiters));
	equip(callers, ARRAY_LENGTH(callers));
	call(&callers[0]);
	set_off(waiters, ARRAY_LENGTH(waiters));
	expect_event(&server, MROCE_EVENT_CONNECT_REQUEST);
	expect_event(&server, MROCE_EVENT_CONNECT_REQUEST);
	freeze_daemon(&client);
	set_off(callers, ARRAY_LENGTH(callers));

	uint64_t killed_at = signal_daemon(&client, SIGKILL);
	uint64_t latest = expect_errors(waiters, ARRAY_LENGTH(waiters));
	uint64_t latest_call = expect_errors(callers, ARRAY_LENGTH(callers));

	print_time("last client's error", MAX(latest, latest_call) - killed_at);
}

TEST(killed__leaves_earlier_completions_to_be_taken_and_objects_to_be_destroyed)
{
	struct mroce_completion completion;
	struct mroce_qp_info info = {.size = sizeof(info)};

	post_receive(&server, 1, 0, 100);
	complete(request_for(2, MROCE_OP_SEND, 0, 100));
	await_statistic(&server, "counters", "rx_messages", 1, UINT64_MAX);
	signal_daemon(&server, SIGKILL);
	await_daemon_end(&server);
	expect_completion(&server, 1, MROCE_STATUS_SUCCESS);
	assert_arrived(0, 100);
	assert_returns(mroce_cq_wait(server.cq, &completion, 1, PATIENCE_MS), -EPIPE);
	assert_returns(mroce_qp_query(server.qp, &info), -EPIPE);
	assert_ok(mroce_qp_destroy(server.qp));
	assert_ok(mroce_cq_destroy(server.cq));
	assert_ok(mroce_mr_deregister(server.mr));
	assert_ok(mroce_listener_destroy(listener));
}

/* A dying daemon's sockets close one by one, and these come between the client's and AF_XDP's. */
static void crowd(struct end *crowd, uint32_t count)
{
	crowd->context = open_context(&server);
	for (uint32_t i = 0; i < count; i++)
		renew_cq(crowd, 1, 0);
}

/* The QP is attached by hand, so that the sender is not told and goes on. */
TEST(killed__lets_no_byte_land_once_a_client_has_been_told)
{
	struct mroce_event event = {.size = sizeof(event)};
	struct mroce_completion completion;
	struct end others[2] = {0};

	crowd(&others[0], 500);
	others[1].context = server.context;
	renew_end(&server);
	renew_qp(&client, QP(.send_depth = 2 * WRITES));
	attach_both(NULL, NULL);
	for (uint32_t i = 0; i < WRITES; i++)
		post(request_for(i, MROCE_OP_WRITE, 0, WRITE_BYTES));
	assert_int_equal(next_completion(client.cq).status, MROCE_STATUS_SUCCESS);
	signal_daemon(&server, SIGKILL);
	assert_returns(mroce_event_wait(server.context, &event, PATIENCE_MS), -EPIPE);
	memset(server.bytes, 0, WRITE_BYTES);

	/* In case all the others were quick enough. */
	assert_ok(mroce_qp_configure(client.qp, "retry_timeout=200ms"));
	post(request_for(WRITES, MROCE_OP_WRITE, 0, WRITE_BYTES));
	do
		completion = next_completion(client.cq);
	while (!completion.status);
	assert_int_equal(completion.status, MROCE_STATUS_RETRY_EXCEEDED);
	assert_zeroed(server.bytes, REGION_BYTES);
	mroce_context_close(others[0].context);
	mroce_context_close(others[1].context);
}
