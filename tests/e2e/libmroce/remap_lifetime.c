/* Remapped pages that are registered again, unmapped, moved, forked or read meanwhile. */
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "exercise.h"
#include "refusal.h"
#include "remapped_memory.h"

#define BYTES (16 * PAGE)
#define HALF (BYTES / 2)
/* Gets a piece of its own, which goes back to the daemon when it is free. */
#define LARGE_BYTES (8 * MIB)
#define THREADS 4
#define ROUNDS 50
#define MANY_REGIONS 1500

static struct mroce_mr *expect_mapped(const struct end *end, uint8_t *bytes, size_t length,
				      size_t mapped_length)
{
	struct mroce_mr *mr = remap_range(end, bytes, length);

	assert_int_equal(mroce_mr_mapped_length(mr), mapped_length);
	return mr;
}

static void map_afresh(uint8_t *pages, size_t length)
{
	assert_ptr_equal(mmap(pages, length, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
			 pages);
}

static uint64_t held_memory(void)
{
	return statistic(&server, "in_use", "memory_bytes");
}

TEST(remap__is_shared_and_each_page_lasts_until_its_last_region_has_gone)
{
	uint8_t *pages = new_anonymous_mapping(2 * BYTES);
	struct mroce_mr *mrs[] = {
		expect_mapped(&server, pages, BYTES, BYTES),
		expect_mapped(&server, pages, BYTES, BYTES),
		expect_mapped(&server, pages + 3, BYTES + PAGE, BYTES - 3),
		expect_mapped(&server, pages + PAGE + 5, 100, 100),
		register_range(&server, pages + HALF, BYTES, REMOTE_RIGHTS),
	};
	const size_t shared[] = {BYTES, BYTES, BYTES, PAGE + HALF, HALF};

	for (size_t i = 0; i < ARRAY_LENGTH(mrs); i++) {
		assert_int_equal(shared_bytes(pages, 2 * BYTES), shared[i]);
		for (size_t j = i; j < ARRAY_LENGTH(mrs); j++)
			expect_write_to(mrs[j]);
		assert_ok(mroce_mr_deregister(mrs[i]));
	}
	assert_int_equal(shared_bytes(pages, 2 * BYTES), 0);
	assert_memory_equal(pages + HALF, client.bytes, BYTES);
}

TEST(remap__takes_new_pages_where_they_are_more_than_it_could_share)
{
	uint8_t *pages = new_anonymous_mapping(BYTES);
	struct mroce_mr *first = expect_mapped(&server, pages + PAGE, PAGE, PAGE);
	struct mroce_mr *all = expect_mapped(&server, pages, BYTES, BYTES - 2 * PAGE);

	assert_ok(mroce_mr_deregister(first));
	assert_int_equal(shared_bytes(pages, BYTES), BYTES - PAGE);
	expect_write_to(all);
	assert_ok(mroce_mr_deregister(all));
	assert_int_equal(shared_bytes(pages, BYTES), 0);
	assert_memory_equal(pages, client.bytes, BYTES);
}

TEST(remap__keeps_off_pages_that_another_region_can_receive_into)
{
	uint8_t *pages = new_anonymous_mapping(BYTES);

	register_range(&server, pages, BYTES, MROCE_ACCESS_READ_ONLY);
	register_range(&client, pages, HALF + 1, 0);
	expect_write_to(expect_mapped(&server, pages, BYTES, HALF - PAGE));
	assert_int_equal(shared_bytes(pages, HALF + PAGE), 0);
}

TEST(remap__ends_with_its_context_unless_another_has_a_region_there)
{
	const struct end other = {.context = open_context(&server)};
	uint8_t *pages = new_anonymous_mapping(2 * BYTES);

	paint(pages, 2 * BYTES, 0);
	expect_mapped(&other, pages, BYTES, BYTES);
	expect_mapped(&other, pages + BYTES, BYTES, BYTES);

	struct mroce_mr *survivor = expect_mapped(&server, pages + BYTES, BYTES, 0);

	mroce_context_close(other.context);
	assert_int_equal(shared_bytes(pages, BYTES), 0);
	assert_int_equal(shared_bytes(pages + BYTES, BYTES), BYTES);
	assert_true(is_painted(pages, 2 * BYTES, 0));
	expect_write_to(survivor);
	assert_ok(mroce_mr_deregister(survivor));
	assert_int_equal(shared_bytes(pages, 2 * BYTES), 0);
	assert_memory_equal(pages + BYTES, client.bytes, BYTES);
}

TEST(remap__restores_only_what_is_still_there)
{
	uint8_t *pages = new_anonymous_mapping(LARGE_BYTES);
	uint64_t before = held_memory();
	struct mroce_mr *mr = expect_mapped(&server, pages, LARGE_BYTES, LARGE_BYTES);

	assert_true(held_memory() > before);
	assert_int_equal(munmap(pages, PAGE), 0);
	map_afresh(pages + 2 * PAGE, PAGE);
	paint(pages + PAGE, BYTES, 1);
	assert_ok(mroce_mr_deregister(mr));
	assert_int_equal(msync(pages, PAGE, MS_ASYNC), -1);
	assert_int_equal(shared_bytes(pages, LARGE_BYTES), 0);
	assert_true(is_painted(pages + PAGE, BYTES, 1));
	assert_int_equal(held_memory(), before);
}

TEST(remap__is_not_shared_once_its_address_is_used_again)
{
	uint8_t *pages = new_anonymous_mapping(BYTES);
	struct mroce_mr *stale = expect_mapped(&server, pages, BYTES, BYTES);

	map_afresh(pages, BYTES);

	struct mroce_mr *fresh = expect_mapped(&server, pages, BYTES, 0);

	expect_write_to(fresh);
	assert_ok(mroce_mr_deregister(stale));
	assert_ok(mroce_mr_deregister(fresh));
	assert_memory_equal(pages, client.bytes, BYTES);
	expect_write_to(expect_mapped(&server, pages, BYTES, BYTES));
}

/* A large block's mapping is likely to fill the very hole that a large buffer has left. */
TEST(remap__is_not_confused_with_a_piece_in_its_place)
{
	uint8_t *pages = new_anonymous_mapping(LARGE_BYTES);
	struct mroce_mr *stale = expect_mapped(&server, pages, LARGE_BYTES, LARGE_BYTES);
	uint8_t *block = mroce_mr_address(new_region(server.context, 4 * LARGE_BYTES, 0));

	assert_ptr_equal(
		mremap(block, LARGE_BYTES, LARGE_BYTES, MREMAP_MAYMOVE | MREMAP_FIXED, pages),
		pages);
	map_afresh(block, LARGE_BYTES);
	paint(pages, BYTES, 0);
	assert_ok(mroce_mr_deregister(stale));
	assert_int_equal(shared_bytes(pages, LARGE_BYTES), LARGE_BYTES);
	assert_true(is_painted(pages, BYTES, 0));
}

TEST(remap__survives_pages_that_were_discarded)
{
	uint8_t *pages = new_anonymous_mapping(BYTES);
	struct mroce_mr *mr = expect_mapped(&server, pages, BYTES, BYTES);

	paint(pages, BYTES, 0);
	(void)madvise(pages + HALF, HALF, MADV_DONTNEED);
	assert_ok(mroce_mr_deregister(mr));
	assert_true(is_painted(pages, HALF, 0));
	paint(pages, BYTES, 1);
	assert_int_equal(shared_bytes(pages, BYTES), 0);
}

static void expect_success(pid_t child)
{
	int status;

	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
}

/* Parent and child each paint over what the other must still see. */
static void expect_private_after_fork(uint8_t *bytes, size_t length)
{
	int leash[2];

	paint(bytes, length, 1);
	assert_int_equal(pipe(leash), 0);

	pid_t child = fork();

	if (!child) {
		close(leash[1]);

		bool is_right = !read(leash[0], leash, 1) && is_painted(bytes, length, 1);

		paint(bytes, length, 3);
		_exit(!is_right || shared_bytes(bytes, length));
	}
	paint(bytes, length, 2);
	close(leash[0]);
	close(leash[1]);
	expect_success(child);
	assert_true(is_painted(bytes, length, 2));
}

TEST(remap__does_not_reuse_memory_that_has_moved)
{
	uint8_t *pages = new_anonymous_mapping(LARGE_BYTES);
	uint8_t *moved = new_anonymous_mapping(BYTES);
	uint64_t before = held_memory();
	struct mroce_mr *mr = expect_mapped(&server, pages, LARGE_BYTES, LARGE_BYTES);

	paint(pages, BYTES, 0);
	assert_ptr_equal(mremap(pages, BYTES, BYTES, MREMAP_MAYMOVE | MREMAP_FIXED, moved), moved);
	assert_ok(mroce_mr_deregister(mr));
	assert_true(held_memory() > before);
	map_afresh(pages, LARGE_BYTES);
	mr = expect_mapped(&server, pages, LARGE_BYTES, LARGE_BYTES);
	assert_true(is_painted(moved, BYTES, 0));
	expect_private_after_fork(moved, BYTES);
	assert_int_equal(munmap(moved, BYTES), 0);
	assert_ok(mroce_mr_deregister(mr));
	assert_int_equal(held_memory(), before);
}

TEST(remap__lets_realloc_grow_a_registered_buffer)
{
	uint8_t *bytes = malloc(REGION_BYTES);
	struct mroce_mr *mr = remap_range(&server, bytes, REGION_BYTES);

	assert_true(mroce_mr_mapped_length(mr));
	paint(bytes, REGION_BYTES, 0);

	uint8_t *grown = realloc(bytes, LARGE_BYTES);

	if (!grown)
		abort();
	assert_ok(mroce_mr_deregister(mr));
	assert_true(is_painted(grown, REGION_BYTES, 0));
	expect_private_after_fork(grown, LARGE_BYTES);
	free(grown);
}

TEST(remap__gives_a_forked_child_private_copies)
{
	remap_region(&server, new_heap_memory(REGION_BYTES));
	assert_true(mroce_mr_mapped_length(server.mr));
	expect_private_after_fork(server.bytes, REGION_BYTES);
	exercise(MROCE_OP_WRITE, REGION_BYTES / 2);
}

static struct rlimit open_files;

static void restore_open_files(void)
{
	setrlimit(RLIMIT_NOFILE, &open_files);
}

TEST(remap__gives_private_copies_even_with_no_descriptor_left)
{
	remap_region(&server, new_heap_memory(REGION_BYTES));

	int first_free = dup(STDOUT_FILENO);

	close(first_free);
	assert_int_equal(getrlimit(RLIMIT_NOFILE, &open_files), 0);
	undo_later(restore_open_files);
	assert_int_equal(
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){(rlim_t)first_free, open_files.rlim_max}),
		0);
	paint(server.bytes, REGION_BYTES, 0);

	pid_t child = fork();
	int status;

	if (!child) {
		memset(server.bytes, 0, REGION_BYTES);
		_exit(0);
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
	assert_true(is_painted(server.bytes, REGION_BYTES, 0));
}

/* Returns whether every block kept its contents. */
static bool churn_the_heap(size_t salt)
{
	uint8_t *blocks[256];
	bool is_right = true;

	for (size_t i = 0; i < ARRAY_LENGTH(blocks); i++) {
		blocks[i] = malloc(8 * i + 1);
		if (!blocks[i])
			abort();
		paint(blocks[i], 8 * i + 1, salt);
	}
	for (size_t i = 0; i < ARRAY_LENGTH(blocks); i++) {
		is_right &= is_painted(blocks[i], 8 * i + 1, salt);
		free(blocks[i]);
	}
	return is_right;
}

static bool can_remap(uint8_t *pages)
{
	struct mroce_context *context;
	struct mroce_mr *mr;

	return !mroce_context_open(
		       MROCE_OPTIONS(mroce_context_options, .socket_path = server.socket),
		       &context) &&
	       !mroce_mr_register(context, pages, BYTES,
				  MROCE_OPTIONS(mroce_mr_options, .flags = MROCE_MR_REMAP), &mr) &&
	       mroce_mr_mapped_length(mr) == BYTES;
}

/* As under a cache of registrations. The allocator then has its records in remapped pages. */
TEST(remap__lets_a_child_allocate_and_register_after_a_buffer_was_freed)
{
	uint8_t *pages = new_anonymous_mapping(BYTES);
	uint8_t *bytes = malloc(BYTES);
	struct mroce_mr *mr = remap_range(&server, bytes, BYTES);

	expect_mapped(&server, pages, BYTES, BYTES);
	assert_true(mroce_mr_mapped_length(mr));
	new_heap_memory(BYTES); /* keeps free() from giving the pages to the kernel */
	free(bytes);

	pid_t child = fork();

	if (!child)
		_exit(!churn_the_heap(1) || !can_remap(pages));
	assert_true(churn_the_heap(2));
	expect_success(child);
	assert_ok(mroce_mr_deregister(mr));
	assert_true(churn_the_heap(3));
}

struct worker {
	pthread_t thread;
	uint8_t *own;
	uint8_t *common;
	bool is_right;
};

static bool remaps_intact(uint8_t *pages, bool must_be_mapped)
{
	struct mroce_mr *mr;

	if (mroce_mr_register(server.context, pages, BYTES,
			      MROCE_OPTIONS(mroce_mr_options, .flags = MROCE_MR_REMAP), &mr))
		return false;

	bool is_right = is_painted(pages, BYTES, 0) &&
			(!must_be_mapped || mroce_mr_mapped_length(mr) == BYTES);

	return !mroce_mr_deregister(mr) && is_right;
}

static void *work(void *argument)
{
	struct worker *worker = argument;

	for (uint32_t i = 0; i < ROUNDS && worker->is_right; i++)
		worker->is_right =
			remaps_intact(worker->own, true) && remaps_intact(worker->common, false);
	return NULL;
}

TEST(remap__never_shows_a_reader_zeros_while_threads_register)
{
	static struct worker workers[THREADS];
	uint8_t *pages = new_anonymous_mapping((THREADS + 1) * BYTES);
	bool is_right = true;

	for (size_t i = 0; i <= THREADS; i++)
		paint(pages + i * BYTES, BYTES, 0);
	for (size_t i = 0; i < THREADS; i++) {
		workers[i] = (struct worker){
			.own = pages + (i + 1) * BYTES, .common = pages, .is_right = true};
		assert_int_equal(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
	}
	for (size_t i = 0; i < THREADS; i++) {
		while (pthread_tryjoin_np(workers[i].thread, NULL))
			is_right &=
				is_painted(workers[i].own, BYTES, 0) && is_painted(pages, BYTES, 0);
		is_right &= workers[i].is_right;
	}
	assert_true(is_right);
	assert_int_equal(shared_bytes(pages, (THREADS + 1) * BYTES), 0);
}

TEST(remap__holds_many_regions)
{
	static struct mroce_mr *mrs[MANY_REGIONS];
	const size_t length = MANY_REGIONS * PAGE;
	uint8_t *pages = new_anonymous_mapping(length);

	paint(pages, length, 0);
	for (size_t i = MANY_REGIONS; i--;)
		mrs[i] = expect_mapped(&server, pages + i * PAGE, PAGE, PAGE);
	assert_true(is_painted(pages, length, 0));
	expect_private_after_fork(pages, length);
	expect_write_to(mrs[MANY_REGIONS / 2]);
	paint(pages, length, 4);
	for (size_t i = 0; i < MANY_REGIONS; i++) {
		assert_ok(mroce_mr_deregister(mrs[i]));
		assert_true(is_painted(pages + i * PAGE, PAGE, i * PAGE + 4));
		map_afresh(pages + i * PAGE, PAGE);
	}
}
