/* A client that makes its own requests harms nobody but itself. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "exercise.h"
#include "lib/qp.h"
#include "ordinary_memory.h"
#include "refusal.h"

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
TEST(control__takes_no_descriptors_that_it_does_not_need)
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
		{.type = MRC_REQUEST_REGION_CREATE, .region = {ring, .length = 2, .head = 1}},
		{.type = MRC_REQUEST_REGION_CREATE, .region = {ring, .length = 2, .head = 3}},
		{.type = MRC_REQUEST_REGION_CREATE,
		 .region = {ring, .length = 2, .head = 1, .tail = UINT64_MAX}},
		{.type = MRC_REQUEST_REGION_CREATE, .region = {{cq, 0}, .length = 1}},
		{.type = MRC_REQUEST_CQ_CREATE, .cq = {ring, .depth = 0}},
		{.type = MRC_REQUEST_CQ_CREATE, .cq = {ring, .depth = 3}},
		{.type = MRC_REQUEST_CQ_CREATE, .cq = {ring, .depth = MROCE_MAX_CQ_DEPTH}},
		{.type = MRC_REQUEST_CQ_CREATE, .cq = {{piece, 1}, .depth = 1}},
		{.type = MRC_REQUEST_CQ_CREATE, .cq = {{piece, (uint64_t)-64}, .depth = 1}},
		{.type = MRC_REQUEST_REGION_CREATE, .region = {.address = 4096, .length = 1}},
		{.type = MRC_REQUEST_SRQ_CREATE, .srq = {ring, 3, MRC_CELL_BYTES}},
		{.type = MRC_REQUEST_SRQ_CREATE, .srq = {ring, 1, 0}},
		{.type = MRC_REQUEST_SRQ_CREATE, .srq = {ring, 1, MRC_CELL_BYTES + 1}},
		{.type = MRC_REQUEST_SRQ_CREATE, .srq = {ring, 1, 64 * KIB}},
		{.type = MRC_REQUEST_QP_ATTACH, .object = cq},
		{.type = MRC_REQUEST_QP_RESET, .object = cq},
		{.type = MRC_REQUEST_TAG_CREATE, .object = cq},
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

static struct mrc_tag_request a_sound_tag(struct mrc_location start, uint32_t number)
{
	return (struct mrc_tag_request){
		.sends = {start, 1, mrc_send_entry_bytes(1, 0)},
		.receives = {{start.piece, 4 * KIB}, 1, mrc_receive_entry_bytes(1)},
		.send_cq = client.cq->handle.id,
		.receive_cq = client.cq->handle.id,
		.number = number,
	};
}

static int ask_for_tag(struct mrc_tag_request tag)
{
	return ask(client.context->socket, (struct mrc_request){.type = MRC_REQUEST_TAG_CREATE,
								.object = client.qp->handle.id,
								.tag = tag});
}

TEST(control__refuses_tags_that_the_library_would_never_ask_for)
{
	const struct mrc_location start = new_piece();
	struct mrc_tag_request tags[14];
	struct mroce_srq *srq;

	assert_ok(mroce_srq_create(client.context,
				   MROCE_OPTIONS(mroce_srq_options, .max_buffers = 8), &srq));
	for (size_t i = 0; i < ARRAY_LENGTH(tags); i++)
		tags[i] = a_sound_tag(start, 1);
	tags[0].number = MROCE_MAX_TAGS;
	tags[1].flags = 1U << 31;
	tags[2].sends.depth = 1U << 31;
	tags[3].sends.entry_bytes = MRC_CELL_BYTES;
	tags[4].sends.entry_bytes += sizeof(struct mrc_segment);
	tags[5].sends.entry_bytes = 64 * KIB;
	tags[6].receives.depth = 0;
	tags[7].receives.entry_bytes = 0;
	tags[8].receives.ring.offset = GIB;
	tags[9].receive_cq = start.piece;
	tags[10].srq = client.cq->handle.id;
	tags[11].srq = srq->handle.id; /* whose entries are larger */
	tags[12].flags = MROCE_QUEUE_UNORDERED_SENDS | MROCE_QUEUE_ORDERED_DATA;
	tags[13].flags = MROCE_QUEUE_UNORDERED_SENDS | MROCE_QUEUE_SERIAL_WRITES;
	for (size_t i = 0; i < ARRAY_LENGTH(tags); i++) {
		if (ask_for_tag(tags[i]) != -EINVAL)
			fail_msg("tag %zu was not refused as invalid", i);
	}
	assert_int_equal(ask_for_tag(a_sound_tag(start, 1)), 0);
	expect_working_connection();
}

TEST(control__refuses_settings_that_have_no_end)
{
	struct mrc_request request = {.type = MRC_REQUEST_QP_CREATE,
				      .qp.tag = a_sound_tag(new_piece(), 0)};

	memset(request.qp.settings, 'x', sizeof(request.qp.settings));
	assert_int_equal(ask(client.context->socket, request), -EINVAL);
	request.qp.settings[0] = '\0';
	assert_int_equal(ask(client.context->socket, request), 0);
}

/* Gives `fd` in the place of /proc/self/mem, and has the server write to ordinary memory. */
static void is_no_space(int fd, uint8_t *bytes)
{
	const struct mrc_request request = {MRC_CONTROL_VERSION, .type = MRC_REQUEST_SPACE_OPEN};
	int socket = server.context->socket;

	assert_int_equal(
		channel_send(socket, &request, sizeof(request), &(struct descriptors){{fd}, 1}), 0);
	assert_int_equal(channel_receive(socket, &response, sizeof(response), NULL, 0),
			 sizeof(response));
	assert_int_equal(response.error, 0);
	server.context->space_is_open = true;
	is_refused_by_server(aimed_at(request_for(2, MROCE_OP_WRITE, 0, 1),
				      register_range(&server, bytes, 1, REMOTE_RIGHTS), 0));
	assert_zeroed(bytes, 1);
	reconnect(QP(), QP());
	expect_working_connection();
}

/* The daemon looks at the descriptor only when it first copies, since even that can block. */
TEST(space__that_is_a_file_is_never_written_to)
{
	uint8_t *bytes = new_heap_memory(1);
	int fd = memfd_create("space", 0);
	struct stat status;

	is_no_space(fd, bytes);
	assert_int_equal(fstat(fd, &status), 0);
	assert_int_equal(status.st_size, 0);
	close(fd);
}

TEST(space__that_is_a_pipe_is_never_written_to)
{
	int ends[2];

	assert_int_equal(pipe2(ends, O_NONBLOCK), 0);
	is_no_space(ends[1], new_heap_memory(1));
	assert_int_equal(read(ends[0], server.bytes, 1), -1);
	close(ends[0]);
	close(ends[1]);
}

TEST(space__must_come_with_a_descriptor)
{
	assert_int_equal(
		ask(client.context->socket, (struct mrc_request){.type = MRC_REQUEST_SPACE_OPEN}),
		-EPROTO);
	move_region(&client, new_heap_memory(REGION_BYTES));
	exercise(MROCE_OP_READ, MTU);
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
		{.type = MRC_REQUEST_QP_RESET, .object = qp},
		{.type = MRC_REQUEST_TAG_CREATE, .object = qp, .tag = a_sound_tag(ring, 1)},
		{.type = MRC_REQUEST_DESTROY, .object = qp},
	};
	struct mroce_context *other = open_context(&client);

	for (size_t i = 0; i < ARRAY_LENGTH(requests); i++)
		assert_int_equal(ask(other->socket, requests[i]), -EINVAL);
	mroce_context_close(other);
	expect_working_connection();
}

TEST_IN(PLAIN | SHARED, control__cuts_off_a_client_that_reads_no_responses)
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
