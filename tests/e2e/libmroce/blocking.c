/* Ordinary memory on which a copy blocks. */
#include <semaphore.h>
#include <stdatomic.h>

#include "exercise.h"
#include "ordinary_memory.h"
#include "slow_file.h"

#define OFFSET (REGION_BYTES / 2)
#define LENGTH (3 * MTU)

/* The two ends of a connection of other contexts, on ordinary memory of their own. */
static struct end others[2];

static void swap_ends(void)
{
	const struct end ends[] = {client, server};

	client = others[0];
	server = others[1];
	others[0] = ends[0];
	others[1] = ends[1];
}

static void connect_others(void)
{
	others[0] = client;
	others[1] = server;
	open_ends();
	move_region(&client, new_heap_memory(REGION_BYTES));
	move_region(&server, new_heap_memory(REGION_BYTES));
	swap_ends();
}

static void expect_others_to_work(void)
{
	swap_ends();
	for (uint32_t opcode = MROCE_OP_SEND; opcode <= MROCE_OP_READ_IMMEDIATE; opcode++)
		exercise(opcode, LENGTH);
	swap_ends();
}

static void close_others(void)
{
	mroce_context_close(others[0].context);
	mroce_context_close(others[1].context);
}

static void move_to_slow_file(struct end *end)
{
	end->bytes = slow_file_map();
	end->mr = register_range(end, end->bytes, REGION_BYTES, REMOTE_RIGHTS);
}

static void holds_up_no_other_client(struct end *slow_end, enum mroce_opcode opcode,
				     uint32_t length)
{
	move_to_slow_file(slow_end);
	connect_others();
	post(request_for(1, opcode, OFFSET, length));
	slow_file_await_fault();
	expect_others_to_work();
	expect_no_completion(&client);
	slow_file_release();
	close_others();
	expect_completion(&client, 1, MROCE_STATUS_SUCCESS);
	assert_arrived(OFFSET, length);
}

TEST_IN(EQUIPPED, blocked__source_of_a_write_holds_up_no_other_client)
{
	memset(server.bytes, 1, REGION_BYTES);
	holds_up_no_other_client(&client, MROCE_OP_WRITE, LENGTH);
}

TEST_IN(EQUIPPED | SHARED, blocked__target_of_a_write_holds_up_no_other_client)
{
	holds_up_no_other_client(&server, MROCE_OP_WRITE, LENGTH);
}

TEST_IN(EQUIPPED, blocked__source_of_a_read_holds_up_no_other_client)
{
	holds_up_no_other_client(&server, MROCE_OP_READ, LENGTH);
}

TEST_IN(EQUIPPED, blocked__destination_of_a_read_holds_up_no_other_client)
{
	memset(server.bytes, 1, REGION_BYTES);
	holds_up_no_other_client(&client, MROCE_OP_READ, LENGTH);
}

TEST_IN(EQUIPPED, blocked__target_of_an_atomic_holds_up_no_other_client)
{
	holds_up_no_other_client(&server, MROCE_OP_FETCH_ADD, sizeof(uint64_t));
}

static struct {
	sem_t start;
	struct mroce_mr *mr;
	atomic_bool has_returned;
	int result;
} deregistration;

static void *deregister(void *argument UNUSED)
{
	sem_wait(&deregistration.start);
	deregistration.result = mroce_mr_deregister(deregistration.mr);
	deregistration.has_returned = true;
	return NULL;
}

TEST_IN(EQUIPPED, deregister__waits_for_a_blocked_copy_and_holds_up_no_other_client)
{
	pthread_t thread;

	move_to_slow_file(&server);
	connect_others();
	deregistration.mr = server.mr;
	sem_init(&deregistration.start, 0, 0);
	assert_int_equal(pthread_create(&thread, NULL, deregister, NULL), 0);
	post(request_for(1, MROCE_OP_WRITE, OFFSET, LENGTH));
	slow_file_await_fault();
	sem_post(&deregistration.start);
	usleep(100000);
	expect_others_to_work();

	bool returned_early = deregistration.has_returned;

	slow_file_release();
	pthread_join(thread, NULL);
	close_others();
	memset(server.bytes + OFFSET, 0, LENGTH);
	assert_false(returned_early);
	assert_int_equal(deregistration.result, 0);
	next_completion(client.cq);
	assert_zeroed(server.bytes + OFFSET, LENGTH);
}
