/* Every opcode at every size, on each kind of memory and path. */
#include "exercise.h"
#include "ordinary_memory.h"

TEST_WITH_LOSS(opcodes__work_on_kernel_mapped_memory)
{
	exercise_all();
}

TEST_WITH_LOSS(opcodes__work_on_the_heap)
{
	move_region(&client, new_heap_memory(REGION_BYTES));
	move_region(&server, new_heap_memory(REGION_BYTES));
	exercise_all();
}

TEST_WITH_LOSS(opcodes__work_from_the_stack_to_kernel_mapped_memory)
{
	uint64_t words[REGION_BYTES / sizeof(uint64_t)];

	move_region(&client, (uint8_t *)words);
	exercise_all();
	assert_ok(mroce_mr_deregister(client.mr));
	client.bytes = NULL;
}

TEST_WITH_LOSS(opcodes__work_from_kernel_mapped_memory_to_a_file)
{
	uint8_t stored[MTU];
	int fd;

	move_region(&server, new_file_mapping(REGION_BYTES, &fd));
	exercise_all();
	exercise(MROCE_OP_WRITE, MTU);
	assert_int_equal(pread(fd, stored, MTU, 0), MTU);
	assert_memory_equal(stored, server.bytes, MTU);
	close(fd);
}

TEST(opcodes__work_at_the_smallest_mtu_on_one_flow)
{
	reconnect(QP(.max_mtu = 1024, .flows = 1), QP(.flows = 1));
	exercise_all();
}

TEST_IN(EQUIPPED, opcodes__work_at_the_largest_mtu)
{
	assert_int_equal(query(&client).mtu, 8192);
	assert_int_equal(query(&client).max_message, 65536 * 8192);
	exercise_all();
	move_region(&client, new_heap_memory(REGION_BYTES));
	move_region(&server, new_heap_memory(REGION_BYTES));
	exercise_all();
}

static struct end remote_server;

static void restore_server(void)
{
	mroce_context_close(server.context);
	server = remote_server;
}

/* Puts the server on the client's daemon, under the name `host`. */
static void works_on_one_daemon(const char *host)
{
	remote_server = server;
	server = (struct end){client.socket, host, .context = open_context(&client)};
	undo_later(restore_server);
	server.mr = new_region(server.context, REGION_BYTES, REMOTE_RIGHTS);
	server.bytes = mroce_mr_address(server.mr);
	renew_cq(&server, 0, 0);
	assert_ok(mroce_listener_create(server.context, 0, NULL, &listener));
	reconnect(QP(), QP());
	exercise_all();
	move_region(&server, new_heap_memory(REGION_BYTES));
	exercise_all();
	assert_ok(mroce_qp_disconnect(client.qp));
	expect_event(&server, MROCE_EVENT_DISCONNECTED);
}

TEST(opcodes__work_on_one_daemon_by_its_address)
{
	works_on_one_daemon(client.address);
}

TEST(opcodes__work_on_one_daemon_by_localhost)
{
	works_on_one_daemon("localhost");
}
