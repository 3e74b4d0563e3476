/* A client that stalls, forks, execs, dies or names a stranger's QP, beside another user's
 * transfer. */
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "lib/qp.h"
#include "ordinary_memory.h"

#define BYSTANDER 65534
#define IN_FLIGHT 32
#define LENGTH (64 * KIB)

static pid_t wayward;

static void end_wayward(void)
{
	kill(wayward, SIGKILL);
	waitpid(wayward, NULL, 0);
}

static json_int_t read_bystander(const struct end *end, const char *key)
{
	json_t *stats = read_stats(end);
	const json_t *qp;
	json_int_t value = -1;
	size_t i;

	json_array_foreach(json_object_get(stats, "qps"), i, qp) {
		if (!strcmp(json_string_value(json_object_get(qp, "profile")), "spec"))
			value = json_integer_value(json_object_get(qp, key));
	}
	json_decref(stats);
	assert_true(value >= 0);
	return value;
}

static void expect_others_to_go_on(void)
{
	json_int_t goal = read_bystander(&client, "packets_sent") + 50;

	for (int i = 0; i < PATIENCE_MS && read_bystander(&client, "packets_sent") < goal; i++)
		usleep(1000);
	assert_true(read_bystander(&client, "packets_sent") >= goal);
	assert_int_equal(user_statistic(&client, BYSTANDER, "qps"), 1);
	expect_working_connection();
}

/* Reads into ordinary memory and writes from kernel-mapped memory, and misbehaves in the midst. */
static void run_wayward(void (*misbehave)(void))
{
	setenv("CMOCKA_TEST_ABORT", "1", 1);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	client.context = open_context(&client);
	client.mr = new_region(client.context, REGION_BYTES, 0);
	renew_cq(&client, 0, 0);
	renew_qp(&client, QP());

	struct mroce_mr *ordinary = register_range(&client, malloc(LENGTH), LENGTH, 0);

	assert_ok(mroce_qp_connect(client.qp, server.address, mroce_listener_port(listener), NULL,
				   NULL));
	for (uint64_t id = 0; id < IN_FLIGHT; id++) {
		struct mroce_send_request request =
			request_for(id, id % 2 ? MROCE_OP_READ : MROCE_OP_WRITE, 0, LENGTH);

		if (id % 2)
			request.buffer = mroce_mr_buffer(ordinary, 0, LENGTH);
		post(request);
	}
	/* No receive is ever posted for it, so the transfer cannot be over. */
	post(request_for(IN_FLIGHT, MROCE_OP_SEND, 0, LENGTH));
	next_completion(client.cq);
	misbehave();
	_exit(EXIT_FAILURE);
}

/* Returns the server's end of its connection. */
static struct end start_wayward(void (*misbehave)(void))
{
	static struct end peer;

	peer = server;
	renew_qp(&peer, QP());
	wayward = fork();
	if (!wayward)
		run_wayward(misbehave);
	undo_later(end_wayward);
	assert_ok(mroce_qp_accept(
		peer.qp, expect_event(&server, MROCE_EVENT_CONNECT_REQUEST).request, NULL));
	return peer;
}

static void await_signal(int expected)
{
	siginfo_t info;

	assert_int_equal(waitid(P_PID, (id_t)wayward, &info, WEXITED | WSTOPPED | WNOWAIT), 0);
	assert_int_equal(info.si_status, expected);
}

static void expect_clean_up(struct end peer)
{
	struct mroce_event event = {.size = sizeof(event)};

	assert_returns(mroce_event_wait(server.context, &event, PATIENCE_MS), 1);
	/* Its memory goes before its socket, so a response can be refused first. */
	assert_true(event.type == MROCE_EVENT_PEER_LOST || event.type == MROCE_EVENT_QP_ERROR);
	assert_ptr_equal(event.qp, peer.qp);
	await_user_statistic(&client, 0, "contexts", 1);
	expect_others_to_go_on();
}

static void stall(void)
{
	raise(SIGSTOP);
}

static void die(void)
{
	raise(SIGKILL);
}

static void become_another_program(void)
{
	execlp("sh", "sh", "-c", "kill -STOP $$", NULL);
}

/* Parent and child both post to the one ring, and the child outlives the parent for a moment. */
static void fork_and_carry_on(void)
{
	struct mroce_send_request request = request_for(0, MROCE_OP_WRITE, 0, LENGTH);
	pid_t child = fork();

	for (int i = 0; i < IN_FLIGHT; i++) {
		mroce_qp_post_send(client.qp, &request, 1);
		mroce_cq_poll(client.cq, &(struct mroce_completion){0}, 1);
	}
	if (child)
		die();
	usleep(10000);
	mroce_qp_post_send(client.qp, &request, 1);
}

TEST_IN(SHARED, client__that_stalls_in_mid_transfer_harms_no_other)
{
	start_wayward(stall);
	await_signal(SIGSTOP);
	expect_others_to_go_on();
}

TEST_IN(SHARED, client__that_dies_in_mid_transfer_harms_no_other)
{
	struct end peer = start_wayward(die);

	await_signal(SIGKILL);
	expect_clean_up(peer);
}

TEST_IN(SHARED, client__that_execs_in_mid_transfer_harms_no_other)
{
	struct end peer = start_wayward(become_another_program);

	await_signal(SIGSTOP);
	expect_clean_up(peer);
}

TEST_IN(SHARED, client__that_forks_in_mid_transfer_harms_no_other)
{
	start_wayward(fork_and_carry_on);
	await_signal(SIGKILL);
	await_user_statistic(&client, 0, "contexts", 1);
	expect_others_to_go_on();
}

TEST_IN(SHARED, client__that_attaches_to_a_strangers_qp_harms_no_other)
{
	uint64_t dropped = counter(&server, "drop_bad_source_qp");
	struct mroce_qp *own = client.qp;

	renew_qp(&client, QP());
	assert_ok(mroce_qp_attach(client.qp, server.address,
				  (uint32_t)read_bystander(&client, "peer_number"), NULL));
	post(request_for(1, MROCE_OP_WRITE, 0, LENGTH));
	await_counter(&server, "drop_bad_source_qp", dropped, 1);
	assert_ok(mroce_qp_destroy(client.qp));
	client.qp = own;
	renew_cq(&client, 0, 0);
	reconnect(QP(), QP());
	expect_others_to_go_on();
}

/* Objects are numbered in order, and the bystander's are the daemon's first. */
TEST_IN(SHARED, client__that_names_a_strangers_objects_harms_no_other)
{
	const uint32_t types[] = {MRC_REQUEST_DESTROY, MRC_REQUEST_QP_RESET,
				  MRC_REQUEST_QP_DISCONNECT, MRC_REQUEST_QP_QUERY};
	struct mrc_response response;

	for (uint32_t i = 0; i < 8 * ARRAY_LENGTH(types); i++) {
		struct mrc_request request = {MRC_CONTROL_VERSION, types[i / 8],
					      .object = 1 + i % 8};
		struct mroce_context *empty = open_context(&client);

		assert_int_equal(channel_send(empty->socket, &request, sizeof(request), NULL), 0);
		assert_int_equal(
			channel_receive(empty->socket, &response, sizeof(response), NULL, 0),
			sizeof(response));
		assert_int_equal(response.error, -EINVAL);
		mroce_context_close(empty);
	}
	expect_others_to_go_on();
}
