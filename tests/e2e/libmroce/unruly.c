/* A client that goes behind the library's back harms nobody but itself. */
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "fixture.h"
#include "lib/queue.h"

#define SCRIBBLE_ROUNDS 40

static int dial_daemon(void)
{
	struct timeval timeout = {.tv_sec = PATIENCE_MS / 1000};
	struct sockaddr_un address;
	int fd = socket(AF_UNIX, SOCK_SEQPACKET, 0);

	assert_int_equal(channel_address(&address, client.socket), 0);
	assert_int_equal(setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)), 0);
	assert_int_equal(connect(fd, (struct sockaddr *)&address, sizeof(address)), 0);
	return fd;
}

static struct mrc_response response;

/* Returns the response's error. */
static int exchange(int fd, const void *message, size_t length)
{
	assert_int_equal(channel_send(fd, message, length, NULL), 0);
	assert_int_equal(channel_receive(fd, &response, sizeof(response), NULL, 0),
			 sizeof(response));
	return response.error;
}

static int ask(int fd, struct mrc_request request)
{
	request.version = MRC_CONTROL_VERSION;
	return exchange(fd, &request, sizeof(request));
}

/* Makes a piece of the client's, with a region in it, and returns its start. */
static struct mrc_location new_piece(void)
{
	struct mrc_request request = {.type = MRC_REQUEST_PIECE_CREATE, .piece_bytes = MIB};

	assert_int_equal(ask(client.context->socket, request), 0);

	struct mrc_location start = {.piece = response.object};

	request = (struct mrc_request){.type = MRC_REQUEST_REGION_CREATE,
				       .region = {start, .length = MIB}};
	assert_int_equal(ask(client.context->socket, request), 0);
	return start;
}

TEST(control__refuses_messages_of_the_wrong_shape_or_out_of_turn)
{
	const struct mrc_request hello[2] = {{.version = MRC_CONTROL_VERSION}};
	const struct mrc_request newer = {.version = MRC_CONTROL_VERSION + 1};
	int fd = dial_daemon();

	assert_int_equal(exchange(fd, hello, 1), -EPROTO);
	assert_int_equal(exchange(fd, hello, sizeof(hello[0]) - 1), -EPROTO);
	assert_int_equal(exchange(fd, hello, sizeof(hello)), -EPROTO);
	assert_int_equal(exchange(fd, &newer, sizeof(newer)), -EPROTO);
	assert_int_equal(ask(fd, (struct mrc_request){.type = MRC_REQUEST_STATS}), -EPROTO);
	assert_int_equal(ask(fd, hello[0]), 0);
	assert_int_equal(ask(fd, hello[0]), -EPROTO);
	assert_int_equal(ask(fd, (struct mrc_request){.type = MRC_REQUEST_TYPES}), -EPROTO);
	assert_int_equal(ask(fd, (struct mrc_request){.type = UINT32_MAX}), -EPROTO);
	close(fd);
	expect_working_connection();
}

/* The daemon could be made to wait for as long as it takes to close one. */
TEST(control__takes_no_descriptors)
{
	const struct mrc_request hello = {.version = MRC_CONTROL_VERSION};
	int fd = dial_daemon();
	struct descriptors gift = {{STDIN_FILENO}, 1};

	assert_int_equal(channel_send(mroce_context_fd(client.context), "", 1, &gift), -EPIPE);
	assert_int_equal(channel_send(mroce_cq_fd(client.cq), "", 1, &gift), -EPIPE);
	assert_int_equal(channel_send(fd, &hello, sizeof(hello), &gift), 0);

	ssize_t length = channel_receive(fd, &response, sizeof(response), NULL, 0);

	assert_true(length == 0 || length == -ECONNRESET);
	close(fd);
	expect_working_connection();
}

TEST(control__refuses_requests_that_the_library_would_never_make)
{
	const struct mrc_location ring = new_piece();
	const uint64_t piece = ring.piece;
	const uint64_t cq = client.cq->handle.id;
	const struct mrc_request requests[] = {
		{.type = MRC_REQUEST_PIECE_CREATE, .piece_bytes = 0},
		{.type = MRC_REQUEST_PIECE_CREATE, .piece_bytes = 1},
		{.type = MRC_REQUEST_REGION_CREATE, .region = {{piece, 0}, .length = GIB}},
		{.type = MRC_REQUEST_REGION_CREATE, .region = {{piece, UINT64_MAX}, .length = 2}},
		{.type = MRC_REQUEST_REGION_CREATE, .region = {{piece, 2}, .length = UINT64_MAX}},
		{.type = MRC_REQUEST_REGION_CREATE, .region = {{cq, 0}, .length = 1}},
		{.type = MRC_REQUEST_CQ_CREATE, .cq = {ring, .depth = 0}},
		{.type = MRC_REQUEST_CQ_CREATE, .cq = {ring, .depth = 3}},
		{.type = MRC_REQUEST_CQ_CREATE, .cq = {ring, .depth = MROCE_MAX_CQ_DEPTH}},
		{.type = MRC_REQUEST_CQ_CREATE, .cq = {{piece, 1}, .depth = 1}},
		{.type = MRC_REQUEST_CQ_CREATE, .cq = {{piece, (uint64_t)-64}, .depth = 1}},
		{.type = MRC_REQUEST_QP_CREATE, .qp = {ring, ring, cq, piece, 1, 1, 0, 0}},
		{.type = MRC_REQUEST_QP_CREATE, .qp = {ring, ring, cq, cq, 1, 1U << 31, 0, 0}},
		{.type = MRC_REQUEST_QP_CREATE, .qp = {ring, {piece, GIB}, cq, cq, 1, 1, 0, 0}},
		{.type = MRC_REQUEST_QP_QUERY, .object = cq},
		{.type = MRC_REQUEST_QP_ACCEPT, .object = piece},
		{.type = MRC_REQUEST_DESTROY, .object = 0},
	};
	const struct mrc_request destroy = {.type = MRC_REQUEST_DESTROY, .object = piece};

	for (size_t i = 0; i < ARRAY_LENGTH(requests); i++) {
		if (ask(client.context->socket, requests[i]) != -EINVAL)
			fail_msg("request %zu was not refused as invalid", i);
	}
	assert_int_equal(ask(client.context->socket, destroy), -EBUSY);
	expect_working_connection();
}

TEST(control__keeps_a_client_from_the_objects_of_another)
{
	const struct mrc_location ring = new_piece();
	const uint64_t qp = client.qp->handle.id;
	const struct mrc_request requests[] = {
		{.type = MRC_REQUEST_REGION_CREATE, .region = {ring, .length = 1}},
		{.type = MRC_REQUEST_CQ_CREATE, .cq = {ring, .depth = 1}},
		{.type = MRC_REQUEST_QP_QUERY, .object = qp},
		{.type = MRC_REQUEST_QP_DISCONNECT, .object = qp},
		{.type = MRC_REQUEST_DESTROY, .object = qp},
	};
	struct mroce_context *other = open_context(&client);

	for (size_t i = 0; i < ARRAY_LENGTH(requests); i++)
		assert_int_equal(ask(other->socket, requests[i]), -EINVAL);
	mroce_context_close(other);
	expect_working_connection();
}

TEST(control__cuts_off_a_client_that_reads_no_responses)
{
	const struct mrc_request request = {0};
	uint32_t sent = 0;
	int fd = dial_daemon();

	while (sent < 100000 && send(fd, &request, sizeof(request), MSG_NOSIGNAL) > 0)
		sent++;
	assert_true(errno == EPIPE || errno == ECONNRESET);
	close(fd);
	expect_working_connection();
}

TEST(control__survives_clients_that_leave_while_their_memory_is_made)
{
	const struct mrc_request piece = {.version = MRC_CONTROL_VERSION,
					  .type = MRC_REQUEST_PIECE_CREATE,
					  .piece_bytes = MIB};
	uint64_t before = statistic(&client, "in_use", "memory_bytes");

	for (int i = 0; i < 10; i++) {
		int fd = dial_daemon();

		assert_int_equal(ask(fd, (struct mrc_request){.type = MRC_REQUEST_HELLO}), 0);
		assert_int_equal(channel_send(fd, &piece, sizeof(piece), NULL), 0);
		close(fd);
	}
	await_statistic(&client, "in_use", "clients", 1, 1);
	await_statistic(&client, "in_use", "memory_bytes", before, before);
}

/* Small numbers make indices, lengths and opcodes that pass a first check. */
static void scribble(void *memory, size_t bytes, unsigned int *seed)
{
	volatile uint32_t *words = memory;

	for (size_t i = 0; i < bytes / sizeof(*words); i++) {
		uint32_t value = (uint32_t)rand_r(seed);

		words[i] = value % 3 ? value / 3 % 8 : value * 2654435761U;
	}
}

static void scribble_on_queue(struct queue *queue, size_t entry_bytes, unsigned int *seed)
{
	scribble(queue->header, mrc_ring_bytes(queue->depth, entry_bytes), seed);
}

static void scribble_on_end(const struct end *end, unsigned int seed)
{
	struct mroce_context *context = end->context;
	uint64_t one = 1;

	scribble_on_queue(&end->qp->sends, sizeof(struct mrc_send_entry), &seed);
	scribble_on_queue(&end->qp->receives, sizeof(struct mrc_receive_entry), &seed);
	scribble_on_queue(&end->cq->completions, sizeof(struct mrc_completion_entry), &seed);
	memset(&context->doorbell->qps, 0xff, sizeof(context->doorbell->qps));
	assert_int_equal(write(context->doorbell_fd, &one, sizeof(one)), sizeof(one));
}

/* Each round spoils one end of a connection that has Sends in flight. */
TEST(rings__are_scribbled_on_without_harm_to_other_qps)
{
	const struct end spared[] = {client, server};
	struct mroce_event event = {.size = sizeof(event)};

	for (unsigned int round = 0; round < SCRIBBLE_ROUNDS; round++) {
		renew_cq(&client, 64, 0);
		renew_cq(&server, 64, 0);
		renew_qps();
		connect_qps();
		for (uint64_t id = 0; id < 32; id++) {
			post_receive(&server, id, 0, 16 * MTU);
			post(request_for(id, MROCE_OP_SEND, 0, 16 * MTU));
		}
		scribble_on_end(round % 2 ? &client : &server, round);
		mroce_event_wait(server.context, &event, 10);
		assert_ok(mroce_qp_destroy(client.qp));
		assert_ok(mroce_qp_destroy(server.qp));
		assert_ok(mroce_cq_destroy(client.cq));
		assert_ok(mroce_cq_destroy(server.cq));
	}
	client = spared[0];
	server = spared[1];
	expect_working_connection();
	assert_zeroed(server.bytes + 16 * MTU, REGION_BYTES / 2);
}
