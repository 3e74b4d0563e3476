/*
 * What is ordered, over a fabric that loses and reorders. Each trial also runs where nothing is
 * promised, and must fail there, which shows that it could.
 */
#include "../libmroce/ordinary_memory.h"
#include "base/clock.h"
#include "sides.h"

#define BLOCK (8 * MTU)
#define ROUNDS 100
#define IS_ORDERED (getenv(VERBS_ORDERED) != NULL)
#define READ_BACK (REGION_BYTES / 2)
#define FLAG BLOCK

/* Each returns whether a round came out as it would on an RC pair. */
typedef bool trial_fn(uint8_t stamp);

static bool is_all(const volatile uint8_t *bytes, size_t length, uint8_t stamp)
{
	while (length && bytes[length - 1] == stamp)
		length--;
	return !length;
}

/* Writes near's block number `source`, filled with `stamp`, to `offset` at the server. */
static void write_block(uint32_t source, uint8_t stamp, size_t offset, uint32_t length)
{
	struct work work = to_server(0, IBV_WR_RDMA_WRITE, offset, length);

	work.sge.addr = (uintptr_t)memset(near.bytes + source * BLOCK, stamp, length);
	post_work(work);
}

static void await_all(uint32_t count)
{
	while (count--)
		expect_wc(near.cq, 0, IBV_WC_SUCCESS);
}

static bool read_sees_the_write(uint8_t stamp)
{
	struct work read = to_server(0, IBV_WR_RDMA_READ, 0, BLOCK);

	read.sge.addr += READ_BACK;
	write_block(0, stamp, 0, BLOCK);
	post_work(read);
	await_all(2);
	return is_all(near.bytes + READ_BACK, BLOCK, stamp);
}

static bool the_later_write_wins(uint8_t stamp)
{
	write_block(0, stamp, 0, BLOCK);
	write_block(1, 0, 0, BLOCK);
	write_block(0, stamp, 0, BLOCK);
	write_block(2, 0xff, BLOCK - 1000, BLOCK);
	await_all(4);
	return is_all(server.bytes, BLOCK - 1000, stamp) &&
	       is_all(server.bytes + BLOCK - 1000, BLOCK, 0xff);
}

/* Polls as a program at the server would, and then looks at the block, from its end. */
static bool block_is_there_with(size_t offset, uint8_t stamp, uint32_t writes)
{
	for (uint64_t deadline = clock_deadline(PATIENCE_MS);
	     __atomic_load_n(server.bytes + offset, __ATOMIC_ACQUIRE) != stamp;) {
		assert_true(clock_now() < deadline);
		sched_yield();
	}

	bool is_whole = is_all(server.bytes, BLOCK, stamp);

	await_all(writes);
	return is_whole;
}

static bool the_last_byte_lands_last(uint8_t stamp)
{
	write_block(0, stamp, 0, BLOCK);
	return block_is_there_with(BLOCK - 1, stamp, 1);
}

static bool the_flag_lands_last(uint8_t stamp)
{
	write_block(0, stamp, 0, BLOCK);
	write_block(1, stamp, FLAG, 4);
	return block_is_there_with(FLAG, stamp, 2);
}

static uint8_t stamp_of(uint32_t round)
{
	return (uint8_t)(round % 250 + 1);
}

static void expect_kept(enum ibv_qp_type type, trial_fn *trial)
{
	pair_with_server(INIT(.qp_type = type));
	for (int kind = 0; kind < 2; kind++) {
		memset(server.bytes, 0, REGION_BYTES);
		for (uint32_t round = 0; round < ROUNDS; round++)
			assert_true(trial(stamp_of(round)));
		move_region(&server, new_heap_memory(REGION_BYTES));
	}
}

static void expect_broken(enum ibv_qp_type type, trial_fn *trial)
{
	uint32_t round = 0;

	pair_with_server(INIT(.qp_type = type));
	while (trial(stamp_of(round)))
		assert_in_range(++round, 0, 100 * ROUNDS);
}

TEST_IN(LOSSY, order__a_read_waits_for_earlier_writes)
{
	expect_kept(IBV_QPT_RC, read_sees_the_write);
	(IS_ORDERED ? expect_kept : expect_broken)(IBV_QPT_DRIVER, read_sees_the_write);
}

TEST_IN(LOSSY, order__a_write_waits_for_one_that_it_overlaps)
{
	expect_kept(IBV_QPT_RC, the_later_write_wins);
	(IS_ORDERED ? expect_kept : expect_broken)(IBV_QPT_DRIVER, the_later_write_wins);
}

TEST_IN(LOSSY, order__the_last_byte_can_be_polled_only_with_the_option)
{
	(IS_ORDERED ? expect_kept : expect_broken)(IBV_QPT_RC, the_last_byte_lands_last);
}

TEST_IN(LOSSY, order__a_flag_can_be_polled_only_with_the_option)
{
	(IS_ORDERED ? expect_kept : expect_broken)(IBV_QPT_RC, the_flag_lands_last);
}
