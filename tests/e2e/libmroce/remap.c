/* MROCE_MR_REMAP: which pages it takes, and which way the data then goes. */
#include <sys/mman.h>

#include "exercise.h"
#include "refusal.h"
#include "remapped_memory.h"

#define PACKETS (REGION_BYTES / MTU)
/* What malloc() leaves before a large block. */
#define HEADER 16
/* A burst goes one way as a whole, but only its packets at an end are copied by address. */
#define EDGE_BYTES (2 * PAGE)

static void remap_both_ends(void)
{
	remap_region(&client, new_anonymous_mapping(REGION_BYTES + PAGE) + HEADER);
	remap_region(&server, new_anonymous_mapping(REGION_BYTES + PAGE) + HEADER);
	assert_int_equal(mroce_mr_mapped_length(client.mr), REGION_BYTES - PAGE);
	assert_int_equal(mroce_mr_mapped_length(server.mr), REGION_BYTES - PAGE);
}

TEST_WITH_LOSS(remap__carries_every_operation)
{
	remap_region(&client, new_heap_memory(REGION_BYTES));
	remap_region(&server, new_heap_memory(REGION_BYTES));
	assert_in_range(mroce_mr_mapped_length(server.mr), REGION_BYTES - PAGE, REGION_BYTES);
	exercise_all();
}

static void expect_only_edges_copied(enum mroce_opcode opcode)
{
	const struct end *source = opcode == MROCE_OP_READ ? &server : &client;
	const struct end *target = opcode == MROCE_OP_READ ? &client : &server;
	uint64_t fetched = counter(source, "ordinary_bytes");
	uint64_t stored = counter(target, "ordinary_bytes");
	uint64_t resent = counter(source, "retransmits");
	uint64_t in_kernel = counter(target, "rx_data_kernel");

	fill(source->bytes, REGION_BYTES);
	if (opcode == MROCE_OP_SEND)
		post_receive(&server, 2, 0, REGION_BYTES);
	complete(request_for(1, opcode, 0, REGION_BYTES));
	if (opcode == MROCE_OP_SEND)
		expect_completion(&server, 2, MROCE_STATUS_SUCCESS);
	assert_arrived(0, REGION_BYTES);
	resent = counter(source, "retransmits") - resent;
	assert_in_range(counter(source, "ordinary_bytes") - fetched, PAGE,
			EDGE_BYTES + resent * MTU);
	assert_in_range(counter(target, "ordinary_bytes") - stored, PAGE, EDGE_BYTES);
	/* XDP may hand a packet over when it finds a lock taken. */
	if (uses_xdp(target))
		await_counter(target, "rx_data_kernel", in_kernel, PACKETS * 3 / 4);
}

TEST_WITH_LOSS(remap__leaves_only_the_packets_at_the_ends_to_be_copied)
{
	remap_both_ends();
	expect_only_edges_copied(MROCE_OP_WRITE);
	expect_only_edges_copied(MROCE_OP_SEND);
	expect_only_edges_copied(MROCE_OP_READ);
}

TEST(remap__chooses_for_each_atomic)
{
	const size_t head = PAGE - HEADER;
	const size_t tail = REGION_BYTES - HEADER;
	const size_t words[] = {head - 8, head, tail - 8, tail};

	remap_both_ends();
	for (size_t i = 0; i < ARRAY_LENGTH(words); i++) {
		uint64_t copied = counter(&server, "ordinary_bytes");

		complete(atomic_for(1, MROCE_OP_FETCH_ADD, words[i], 7));
		complete(atomic_for(2, MROCE_OP_FETCH_ADD, words[i], 1));
		assert_int_equal(word_at(client.bytes + words[i]), 7);
		assert_int_equal(word_at(server.bytes + words[i]), 8);
		assert_int_equal(counter(&server, "ordinary_bytes") - copied,
				 words[i] < head || words[i] >= tail ? 16 : 0);
	}
}

TEST(remap__takes_only_whole_pages_and_gives_them_back)
{
	const struct {
		size_t start, length, pages;
	} cases[] = {{0, 4 * PAGE, 4},
		     {1, 4 * PAGE - 1, 3},
		     {0, 4 * PAGE - 1, 3},
		     {1, 4 * PAGE - 2, 2},
		     {PAGE, PAGE, 1},
		     {1, 2 * PAGE - 2, 0},
		     {1, 1, 0}};
	uint8_t *pages = new_anonymous_mapping(4 * PAGE);

	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		paint(pages, 4 * PAGE, i);

		struct mroce_mr *mr = remap_range(&server, pages + cases[i].start, cases[i].length);

		assert_int_equal(mroce_mr_mapped_length(mr), cases[i].pages * PAGE);
		assert_int_equal(shared_bytes(pages, 4 * PAGE), cases[i].pages * PAGE);
		assert_true(is_painted(pages, 4 * PAGE, i));
		expect_write_to(mr);
		assert_ok(mroce_mr_deregister(mr));
		assert_int_equal(shared_bytes(pages, 4 * PAGE), 0);
		assert_memory_equal(pages + cases[i].start, client.bytes, cases[i].length);
		assert_int_equal(madvise(pages, 4 * PAGE, MADV_DONTNEED), 0);
		assert_zeroed(pages, 4 * PAGE);
	}
}

static void expect_ordinary(uint8_t *bytes, size_t length)
{
	struct mroce_mr *mr = remap_range(&server, bytes, length);

	assert_int_equal(mroce_mr_mapped_length(mr), 0);
	expect_write_to(mr);
	assert_ok(mroce_mr_deregister(mr));
}

TEST(remap__leaves_files_shared_memory_and_the_stack_ordinary)
{
	const int both = PROT_READ | PROT_WRITE;
	uint8_t *pages = new_anonymous_mapping(2 * PAGE);
	uint8_t stack[192 * KIB];
	int fd;

	expect_ordinary(new_file_mapping(2 * PAGE, &fd), 2 * PAGE);
	assert_ptr_equal(mmap(pages, 2 * PAGE, both, MAP_PRIVATE | MAP_FIXED, fd, 0), pages);
	close(fd);
	expect_ordinary(pages, 2 * PAGE);
	assert_ptr_equal(mmap(pages, 2 * PAGE, both, MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
			 pages);
	expect_ordinary(pages, 2 * PAGE);
	expect_ordinary(stack, sizeof(stack));
}

static void *map_own_stack(void *mapped_length)
{
	uint8_t stack[192 * KIB] = {0};
	struct mroce_mr *mr;

	if (!mroce_mr_register(server.context, stack, sizeof(stack),
			       MROCE_OPTIONS(mroce_mr_options, .flags = MROCE_MR_REMAP), &mr)) {
		*(size_t *)mapped_length = mroce_mr_mapped_length(mr);
		mroce_mr_deregister(mr);
	}
	return NULL;
}

TEST(remap__leaves_a_threads_own_stack_ordinary)
{
	size_t mapped_length = 1;
	pthread_t thread;

	assert_int_equal(pthread_create(&thread, NULL, map_own_stack, &mapped_length), 0);
	pthread_join(thread, NULL);
	assert_int_equal(mapped_length, 0);
}

TEST(remap__takes_the_longest_writable_run_and_keeps_later_protections)
{
	uint8_t *pages = new_anonymous_mapping(8 * PAGE);
	struct mroce_mr *mr;

	paint(pages, 8 * PAGE, 0);
	assert_int_equal(mprotect(pages + 2 * PAGE, PAGE, PROT_READ), 0);
	assert_ok(
		mroce_mr_register(client.context, pages, 8 * PAGE,
				  MROCE_OPTIONS(mroce_mr_options, .access = MROCE_ACCESS_READ_ONLY,
						.flags = MROCE_MR_REMAP),
				  &mr));
	assert_int_equal(mroce_mr_mapped_length(mr), 5 * PAGE);
	assert_int_equal(shared_bytes(pages + 3 * PAGE, 5 * PAGE), 5 * PAGE);

	struct mroce_send_request write = request_for(1, MROCE_OP_WRITE, 0, 0);

	write.buffer = mroce_mr_buffer(mr, 0, (uint32_t)(8 * PAGE));
	complete(write);
	assert_true(is_painted(server.bytes, 8 * PAGE, 0));
	assert_int_equal(mprotect(pages + 5 * PAGE, PAGE, PROT_READ), 0);
	assert_ok(mroce_mr_deregister(mr));
	assert_int_equal(shared_bytes(pages, 8 * PAGE), 0);
	assert_true(is_painted(pages, 8 * PAGE, 0));
	assert_returns(mroce_mr_register(client.context, pages + 5 * PAGE, 1, NULL, &mr), -EFAULT);
	register_range(&client, pages + 6 * PAGE, 2 * PAGE, 0);
}

TEST(remap__is_ordinary_past_the_memory_limit)
{
	uint8_t *pages = new_anonymous_mapping(CLIENT_MEMORY_LIMIT);

	client.mr = remap_range(&client, pages, CLIENT_MEMORY_LIMIT);
	client.bytes = pages;
	assert_int_equal(mroce_mr_mapped_length(client.mr), 0);
	exercise(MROCE_OP_WRITE, LENGTH);
}

TEST(remap__is_undone_if_the_region_is_refused)
{
	uint8_t *pages = new_anonymous_mapping(PAGE);
	struct mroce_mr *mr;

	paint(pages, PAGE, 0);
	assert_returns(mroce_mr_register(client.context, pages, PAGE,
					 MROCE_OPTIONS(mroce_mr_options, .access = UINT64_MAX,
						       .flags = MROCE_MR_REMAP),
					 &mr),
		       -EINVAL);
	assert_int_equal(shared_bytes(pages, PAGE), 0);
	assert_true(is_painted(pages, PAGE, 0));
}
