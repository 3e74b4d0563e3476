/* Posting, polling and waiting. */
#include <poll.h>
#include <signal.h>
#include <sys/time.h>

#include "base/clock.h"
#include "fixture.h"

#define DEPTH 4
#define DEFAULT_DEPTH 64

static bool is_readable(int fd, int timeout_ms)
{
	return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, timeout_ms) == 1;
}

static void is_not_posted(struct mroce_send_request request, int error)
{
	assert_returns(mroce_qp_post_send(client.qp, &request, 1), error);
}

TEST(post__refuses_malformed_requests)
{
	struct mroce_receive_request receive = {.reserved = 1};

	is_not_posted((struct mroce_send_request){.opcode = MROCE_OP_RECEIVE}, -EINVAL);
	is_not_posted((struct mroce_send_request){.flags = 1U << 31}, -EINVAL);
	is_not_posted((struct mroce_send_request){.reserved[4] = 1}, -EINVAL);
	is_not_posted(request_for(1, MROCE_OP_WRITE, 0, 0), -EINVAL);
	is_not_posted(request_for(1, MROCE_OP_WRITE, 0, 65536 * MTU + 1), -EMSGSIZE);
	assert_returns(mroce_qp_post_receive(server.qp, &receive, 1), -EINVAL);
	receive = (struct mroce_receive_request){.flags = MROCE_REQUEST_UNSIGNALLED};
	assert_returns(mroce_qp_post_receive(server.qp, &receive, 1), -EINVAL);
	expect_working_connection();
}

TEST(post__stops_at_the_first_malformed_request)
{
	struct mroce_send_request requests[] = {request_for(1, MROCE_OP_WRITE, 0, 1),
						{.flags = 1U << 31},
						request_for(3, MROCE_OP_WRITE, 1, 1)};

	assert_returns(mroce_qp_post_send(client.qp, requests, 0), 0);
	assert_returns(mroce_qp_post_send(client.qp, requests, 3), 1);
	expect_completion(&client, 1, MROCE_STATUS_SUCCESS);
	expect_working_connection();
}

TEST(post__takes_only_receives_before_the_qp_is_connected)
{
	renew_qps();
	is_not_posted(request_for(1, MROCE_OP_SEND, 0, 1), -ENOTCONN);
	post_receive(&server, 2, 0, 1);
	connect_qps();
	post(request_for(1, MROCE_OP_SEND, 0, 1));
	expect_completion(&server, 2, MROCE_STATUS_SUCCESS);
}

TEST(send_queue__is_full_until_work_completes)
{
	struct mroce_send_request sends[DEPTH + 1] = {0};

	renew_qp(&client, (struct mroce_qp_options){.send_depth = DEPTH - 1}); /* rounded up */
	renew_qp(&server, (struct mroce_qp_options){0});
	connect_qps();
	assert_returns(mroce_qp_post_send(client.qp, sends, DEPTH + 1), DEPTH);
	is_not_posted(sends[0], -EAGAIN);
	post_receive(&server, 0, 0, 0);
	expect_completion(&client, 0, MROCE_STATUS_SUCCESS);
	assert_returns(mroce_qp_post_send(client.qp, sends, DEPTH), 1);
}

TEST(receive_queue__is_full_until_work_completes)
{
	struct mroce_receive_request receives[DEPTH + 1] = {0};

	renew_qp(&client, (struct mroce_qp_options){0});
	renew_qp(&server, (struct mroce_qp_options){.receive_depth = DEPTH});
	connect_qps();
	assert_returns(mroce_qp_post_receive(server.qp, receives, DEPTH + 1), DEPTH);
	assert_returns(mroce_qp_post_receive(server.qp, receives, 1), -EAGAIN);
	post(request_for(0, MROCE_OP_SEND, 0, 0));
	expect_completion(&server, 0, MROCE_STATUS_SUCCESS);
	assert_returns(mroce_qp_post_receive(server.qp, receives, DEPTH), 1);
}

/* The fixture asks for deeper ones. */
TEST(queues__have_64_entries_by_default)
{
	struct mroce_send_request sends[DEFAULT_DEPTH + 1] = {0};
	struct mroce_receive_request receives[DEFAULT_DEPTH + 1] = {0};

	assert_ok(mroce_qp_create(
		client.context, MROCE_OPTIONS(mroce_qp_options, .send_cq = client.cq), &client.qp));
	renew_qp(&server, QP());
	connect_qps();
	assert_returns(mroce_qp_post_send(client.qp, sends, DEFAULT_DEPTH + 1), DEFAULT_DEPTH);
	assert_returns(mroce_qp_post_receive(client.qp, receives, DEFAULT_DEPTH + 1),
		       DEFAULT_DEPTH);
}

TEST(queues__of_one_entry_go_round_and_round)
{
	renew_cq(&client, 1, 0);
	renew_cq(&server, 1, 0);
	renew_qp(&client, (struct mroce_qp_options){.send_depth = 1});
	renew_qp(&server, (struct mroce_qp_options){.receive_depth = 1});
	connect_qps();
	for (int i = 0; i < 1000; i++)
		expect_working_connection();
}

TEST(receive_cq__is_apart_from_the_send_cq)
{
	struct mroce_cq *receive_cq = client.cq;
	struct mroce_send_request reply = {.id = 3};

	renew_cq(&client, 0, 0);
	renew_qp(&client, (struct mroce_qp_options){.receive_cq = receive_cq});
	renew_qp(&server, (struct mroce_qp_options){0});
	connect_qps();
	post_receive(&client, 4, 0, 0);
	assert_returns(mroce_qp_post_send(server.qp, &reply, 1), 1);
	expect_completion(&server, 3, MROCE_STATUS_SUCCESS);
	expect_working_connection();
	assert_int_equal(next_completion(receive_cq).id, 4);
}

/* They come in either order. */
static void expect_overflow_events(const struct end *end)
{
	struct mroce_event events[2] = {{.size = sizeof(events[0])}, {.size = sizeof(events[0])}};

	assert_returns(mroce_event_wait(end->context, &events[0], PATIENCE_MS), 1);
	assert_returns(mroce_event_wait(end->context, &events[1], PATIENCE_MS), 1);

	size_t of_cq = events[0].type != MROCE_EVENT_CQ_OVERFLOW;

	assert_int_equal(events[of_cq].type, MROCE_EVENT_CQ_OVERFLOW);
	assert_ptr_equal(events[of_cq].cq, end->cq);
	assert_int_equal(events[!of_cq].type, MROCE_EVENT_TAG_OVERFLOW);
	assert_ptr_equal(events[!of_cq].qp, end->qp);
}

static void overflows(struct end *end)
{
	struct mroce_completion completions[2 * DEPTH];

	renew_cq(end, DEPTH, 0);
	renew_qps();
	connect_qps();
	for (uint64_t id = 0; id <= DEPTH; id++) {
		post_receive(&server, id, 0, 0);
		post(request_for(id, MROCE_OP_SEND, 0, 0));
	}
	expect_overflow_events(end);
	assert_returns(mroce_cq_poll(end->cq, completions, 2 * DEPTH), DEPTH);
	assert_int_equal(completions[DEPTH - 1].id, DEPTH - 1);
	assert_returns(mroce_cq_poll(end->cq, completions, 1), -EOVERFLOW);
	assert_returns(mroce_cq_wait(end->cq, completions, 1, PATIENCE_MS), -EOVERFLOW);
}

TEST(cq__overflows_with_sends)
{
	overflows(&client);
}

TEST(cq__overflows_with_receives)
{
	overflows(&server);
}

TEST(cq__is_busy_until_its_qp_is_destroyed)
{
	assert_returns(mroce_cq_destroy(client.cq), -EBUSY);
	expect_working_connection();
	assert_ok(mroce_qp_destroy(client.qp));
	assert_ok(mroce_cq_destroy(client.cq));
}

static void expect_signal(const struct end *end, uint64_t id)
{
	assert_true(is_readable(mroce_cq_fd(end->cq), PATIENCE_MS));
	expect_completion(end, id, MROCE_STATUS_SUCCESS);
	assert_true(is_readable(mroce_cq_fd(end->cq), 0));
	assert_ok(mroce_cq_arm(end->cq));
	assert_false(is_readable(mroce_cq_fd(end->cq), 0));
}

TEST(cq_fd__is_readable_from_a_completion_until_the_next_arming)
{
	assert_ok(mroce_cq_arm(client.cq));
	assert_ok(mroce_cq_arm(server.cq));
	assert_false(is_readable(mroce_cq_fd(server.cq), 0));
	for (uint64_t id = 0; id < 200; id++) {
		post_receive(&server, id, 0, 0);
		post(request_for(id, MROCE_OP_SEND, 0, 0));
		expect_signal(&server, id);
		expect_signal(&client, id);
	}
}

TEST(cq_fd__stays_quiet_unless_armed)
{
	post_receive(&server, 1, 0, 0);
	post(request_for(1, MROCE_OP_SEND, 0, 0));
	expect_completion(&client, 1, MROCE_STATUS_SUCCESS);
	assert_false(is_readable(mroce_cq_fd(server.cq), 20));
}

TEST(cq__that_is_poll_only_cannot_be_waited_on)
{
	struct mroce_completion completion;

	renew_cq(&server, 0, MROCE_CQ_POLL_ONLY);
	renew_qps();
	connect_qps();
	assert_returns(mroce_cq_fd(server.cq), -EINVAL);
	assert_returns(mroce_cq_arm(server.cq), -EINVAL);
	assert_returns(mroce_cq_wait(server.cq, &completion, 1, 0), -EINVAL);
	post_receive(&server, 1, 0, 0);
	post(request_for(1, MROCE_OP_SEND, 0, 0));
	expect_completion(&client, 1, MROCE_STATUS_SUCCESS);
	assert_returns(mroce_cq_poll(server.cq, &completion, 1), 1);
}

TEST(waits__last_until_their_timeout)
{
	struct mroce_event event = {.size = sizeof(event)};
	struct mroce_completion completion;
	uint64_t earliest_end = clock_deadline(2 * 60);

	assert_returns(mroce_cq_wait(client.cq, &completion, 1, 60), 0);
	assert_returns(mroce_event_wait(client.context, &event, 60), 0);
	assert_true(clock_now() >= earliest_end);
}

static void ignore(int signal_number UNUSED)
{
}

/* The timer repeats, since a signal that comes just before the wait does not end it. */
TEST(waits__end_on_a_signal)
{
	const struct itimerval often = {{.tv_usec = 5000}, {.tv_usec = 5000}};
	struct mroce_event event = {.size = sizeof(event)};
	struct mroce_completion completion;

	signal(SIGALRM, ignore);
	setitimer(ITIMER_REAL, &often, NULL);

	int cq_result = mroce_cq_wait(client.cq, &completion, 1, PATIENCE_MS);
	int event_result = mroce_event_wait(client.context, &event, PATIENCE_MS);

	setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
	assert_returns(cq_result, -EINTR);
	assert_returns(event_result, -EINTR);
}

TEST(context_fd__is_readable_while_an_event_waits)
{
	int fd = mroce_context_fd(server.context);

	assert_false(is_readable(fd, 0));
	assert_ok(mroce_qp_disconnect(client.qp));
	assert_true(is_readable(fd, PATIENCE_MS));
	expect_event(&server, MROCE_EVENT_DISCONNECTED);
	assert_false(is_readable(fd, 0));
}
