/* The allocator, and regions. */
#include <sys/wait.h>
#include <unistd.h>

#include "fixture.h"

static uint8_t *allocate(size_t length)
{
	void *address;

	assert_ok(mroce_memory_alloc(client.context, length, &address));
	return address;
}

static int try_register(void *address, size_t length, uint64_t access)
{
	struct mroce_mr *mr;

	return mroce_mr_register(client.context, address, length,
				 MROCE_OPTIONS(mroce_mr_options, .access = access), &mr);
}

static uint64_t memory_in_use(void)
{
	return statistic(&client, "in_use", "memory_bytes");
}

TEST(alloc__gives_aligned_blocks_that_do_not_overlap)
{
	static const size_t lengths[] = {1, 4096, 63, 4095, 65, 4097, 64, 65536, 3 * MIB, 100};
	uint8_t *blocks[ARRAY_LENGTH(lengths)];

	for (size_t i = 0; i < ARRAY_LENGTH(lengths); i++) {
		blocks[i] = allocate(lengths[i]);
		assert_int_equal((uintptr_t)blocks[i] % (lengths[i] < 4096 ? 64 : 4096), 0);
		assert_zeroed(blocks[i], lengths[i]);
		memset(blocks[i], 0xff, lengths[i]);
	}
	for (size_t i = 0; i < ARRAY_LENGTH(lengths); i++) {
		assert_null(memchr(blocks[i], 0, lengths[i]));
		assert_ok(mroce_memory_free(client.context, blocks[i]));
	}
	expect_working_connection();
}

TEST(alloc__zeroes_memory_that_it_reuses)
{
	const size_t length = 100000;
	uint8_t *first = allocate(length);

	memset(first, 0xff, length);
	assert_ok(mroce_memory_free(client.context, first));

	uint8_t *second = allocate(2 * length);

	assert_ptr_equal(second, first);
	assert_zeroed(second, 2 * length);
}

TEST(alloc__refuses_impossible_lengths)
{
	void *address;

	assert_returns(mroce_memory_alloc(client.context, 0, &address), -EINVAL);
	assert_returns(mroce_memory_alloc(client.context, SIZE_MAX, &address), -ENOMEM);
}

TEST(alloc__stops_at_memory_limit_until_some_is_freed)
{
	const size_t half = CLIENT_MEMORY_LIMIT / 2;
	uint64_t before = memory_in_use();
	uint8_t *block = allocate(half);
	void *address;

	assert_int_equal(memory_in_use(), before + half);
	assert_returns(mroce_memory_alloc(client.context, half, &address), -ENOMEM);
	assert_contains(mroce_error_message(), "memory_limit");
	assert_ok(mroce_memory_free(client.context, block));
	assert_int_equal(memory_in_use(), before);
	assert_zeroed(allocate(half), half);
}

TEST(alloc__counts_freed_memory_that_a_child_still_maps)
{
	const size_t half = CLIENT_MEMORY_LIMIT / 2;
	uint8_t *block = allocate(half);
	void *address;
	int leash[2];

	assert_int_equal(pipe(leash), 0);

	pid_t child = fork();

	if (!child) {
		close(leash[1]);
		_exit(read(leash[0], leash, 1) != 0);
	}
	close(leash[0]);
	assert_ok(mroce_memory_free(client.context, block));

	int result = mroce_memory_alloc(client.context, half, &address);

	close(leash[1]);
	assert_int_equal(waitpid(child, NULL, 0), child);
	/* The UDP datapath's memory is not locked, and the daemon cannot see who maps it. */
	if (!uses_xdp(&client)) {
		assert_ok(result);
		return;
	}
	assert_returns(result, -ENOMEM);
	assert_contains(mroce_error_message(), "still mapped");
	assert_zeroed(allocate(half), half);
}

TEST(free__refuses_what_alloc_did_not_return)
{
	uint8_t *block = allocate(1000);

	assert_returns(mroce_memory_free(client.context, block + 64), -EINVAL);
	assert_returns(mroce_memory_free(client.context, &block), -EINVAL);
	assert_returns(mroce_memory_free(server.context, block), -EINVAL);
	assert_ok(mroce_memory_free(client.context, block));
	assert_returns(mroce_memory_free(client.context, block), -EINVAL);
}

TEST(free__is_busy_while_any_part_is_registered)
{
	uint8_t *block = allocate(1000);
	struct mroce_mr *parts[2];

	assert_ok(mroce_mr_register(client.context, block, 10, NULL, &parts[0]));
	assert_ok(mroce_mr_register(client.context, block + 5, 995, NULL, &parts[1]));
	assert_ptr_equal(mroce_mr_address(parts[1]), block + 5);
	assert_int_equal(mroce_mr_length(parts[1]), 995);
	assert_int_not_equal(mroce_mr_key(parts[0]), mroce_mr_key(parts[1]));
	for (size_t i = 0; i < ARRAY_LENGTH(parts); i++) {
		assert_returns(mroce_memory_free(client.context, block), -EBUSY);
		assert_ok(mroce_mr_deregister(parts[i]));
	}
	assert_ok(mroce_memory_free(client.context, block));
}

TEST(register__refuses_kernel_mapped_memory_that_is_not_one_block)
{
	uint8_t *kept = allocate(4096);
	uint8_t *freed = allocate(4096);

	assert_returns(try_register(kept, 2 * 4096, 0), -EINVAL);
	assert_ok(mroce_memory_free(client.context, freed));
	assert_returns(try_register(freed, 64, 0), -EINVAL);
	/*
	 * The first block of the first piece, from outside; then the CQ's ring, which follows it.
	 */
	assert_returns(try_register(client.bytes - 1, 2, 0), -EINVAL);
	assert_returns(try_register(client.bytes + REGION_BYTES, 64, 0), -EINVAL);
}

TEST(register__refuses_bad_ranges_and_rights)
{
	uint8_t *block = allocate(4096);

	assert_returns(try_register(block, 0, 0), -EINVAL);
	assert_returns(try_register(block + 1, 4096, 0), -EINVAL);
	assert_returns(try_register(block + 1, SIZE_MAX, 0), -EINVAL);
	assert_returns(try_register(block, 1, (uint64_t)1 << 63), -EINVAL);
	assert_returns(try_register(block, 1, MROCE_ACCESS_READ_ONLY | MROCE_ACCESS_REMOTE_WRITE),
		       -EINVAL);
	assert_returns(try_register(block, 1, MROCE_ACCESS_READ_ONLY | MROCE_ACCESS_REMOTE_ATOMIC),
		       -EINVAL);
	assert_ok(mroce_memory_free(client.context, block));
}

TEST(deregister__gives_back_the_memory_of_mr_alloc)
{
	uint64_t before = memory_in_use();
	struct mroce_mr *mr = new_region(client.context, 16 * MIB, 0);

	assert_int_equal(memory_in_use(), before + 16 * MIB);
	assert_ok(mroce_mr_deregister(mr));
	assert_int_equal(memory_in_use(), before);
	assert_int_equal(statistic(&client, "in_use", "regions"), 1);
}
