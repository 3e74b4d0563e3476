/* Ordinary memory: what can be registered, and what happens when it goes away. */
#include <sched.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "exercise.h"
#include "ordinary_memory.h"
#include "refusal.h"

static int try_register(const void *address, size_t length, uint64_t access)
{
	struct mroce_mr *mr;

	return mroce_mr_register(client.context, (void *)address, length,
				 MROCE_OPTIONS(mroce_mr_options, .access = access), &mr);
}

TEST(register__refuses_a_range_with_a_page_that_it_may_not_use)
{
	uint8_t *pages = new_anonymous_mapping(3 * PAGE);

	assert_ok(try_register(pages, 3 * PAGE, 0));
	assert_int_equal(mprotect(pages + PAGE, PAGE, PROT_READ), 0);
	assert_returns(try_register(pages, 3 * PAGE, 0), -EFAULT);
	assert_contains(mroce_error_message(), "MROCE_ACCESS_READ_ONLY");
	assert_returns(try_register(pages, PAGE + 1, MROCE_ACCESS_REMOTE_READ), -EFAULT);
	assert_ok(try_register(pages, 3 * PAGE, MROCE_ACCESS_READ_ONLY));

	assert_int_equal(mprotect(pages + PAGE, PAGE, PROT_NONE), 0);
	assert_returns(try_register(pages, 3 * PAGE, MROCE_ACCESS_READ_ONLY), -EFAULT);
	assert_contains(mroce_error_message(), "not readable");

	assert_int_equal(munmap(pages + PAGE, PAGE), 0);
	assert_returns(try_register(pages, 3 * PAGE, MROCE_ACCESS_READ_ONLY), -EFAULT);
	assert_contains(mroce_error_message(), "not mapped");
	assert_ok(try_register(pages, PAGE, 0));
	assert_ok(try_register(pages + 2 * PAGE, PAGE, 0));
}

TEST(register__refuses_a_forked_child_its_parents_memory)
{
	uint8_t *page = new_anonymous_mapping(PAGE);
	int status;

	assert_ok(try_register(page, PAGE, 0));

	pid_t child = fork();

	if (!child)
		_exit(-try_register(page, PAGE, MROCE_ACCESS_REMOTE_WRITE));
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_true(WIFEXITED(status));
	assert_int_equal(WEXITSTATUS(status), EPERM);
	assert_ok(try_register(page, PAGE, 0));
}

TEST(register__refuses_impossible_ordinary_ranges)
{
	uint8_t byte = 0;

	assert_returns(try_register(NULL, 1, 0), -EFAULT);
	assert_returns(try_register((void *)(UINTPTR_MAX - 1), 1, 0), -EFAULT);
	assert_returns(try_register(&byte, 0, 0), -EINVAL);
	assert_returns(try_register(&byte, SIZE_MAX, 0), -EINVAL);
	assert_returns(try_register(&byte, 1, MROCE_ACCESS_READ_ONLY | MROCE_ACCESS_REMOTE_WRITE),
		       -EINVAL);
	assert_int_equal(statistic(&client, "in_use", "regions"), 1);
}

TEST(register__refuses_a_mapping_past_the_end_of_its_file)
{
	int fd;
	uint8_t *pages = new_file_mapping(PAGE, &fd);

	assert_int_equal(ftruncate(fd, 0), 0);
	close(fd);
	assert_returns(try_register(pages, PAGE, 0), -EFAULT);
	assert_contains(mroce_error_message(), "reach");
}

TEST(register__refuses_secret_memory)
{
	int fd = (int)syscall(SYS_memfd_secret, 0);

	if (fd < 0)
		skip();

	uint8_t *page = new_anonymous_mapping(PAGE);

	assert_int_equal(ftruncate(fd, (off_t)PAGE), 0);
	assert_ptr_equal(mmap(page, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0),
			 page);
	close(fd);
	assert_returns(try_register(page, PAGE, 0), -EFAULT);
	assert_contains(mroce_error_message(), "reach");
}

TEST(register__needs_a_process_that_is_dumpable)
{
	uint8_t *bytes = new_heap_memory(1);

	assert_int_equal(prctl(PR_SET_DUMPABLE, 0), 0);

	int ordinary = try_register(bytes, 1, 0);
	int kernel_mapped = try_register(client.bytes, 1, 0);

	assert_int_equal(prctl(PR_SET_DUMPABLE, 1), 0);
	assert_returns(ordinary, -EPERM);
	assert_contains(mroce_error_message(), "PR_SET_DUMPABLE");
	assert_ok(kernel_mapped);
	assert_ok(try_register(bytes, 1, 0));
}

TEST_IN(EQUIPPED, register__needs_proc)
{
	uint8_t *bytes = new_heap_memory(1);

	assert_int_equal(unshare(CLONE_NEWNS), 0);
	assert_int_equal(mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL), 0);
	assert_int_equal(mount("none", "/proc", "tmpfs", 0, NULL), 0);

	int result = try_register(bytes, 1, 0);

	assert_int_equal(umount("/proc"), 0);
	assert_returns(result, -ENOENT);
	assert_contains(mroce_error_message(), "mount /proc");
}

static int lowest_free_descriptor(void)
{
	int fd = dup(STDOUT_FILENO);

	close(fd);
	return fd;
}

TEST(register__keeps_no_descriptor_for_a_child_to_inherit)
{
	int lowest = lowest_free_descriptor();

	assert_ok(try_register(new_heap_memory(1), 1, 0));
	assert_int_equal(lowest_free_descriptor(), lowest);
}

TEST(send__comes_from_a_constant)
{
	static const char text[] = "in a read-only mapping";
	struct mroce_mr *mr =
		register_range(&client, (void *)text, sizeof(text), MROCE_ACCESS_READ_ONLY);

	assert_returns(try_register(text, sizeof(text), 0), -EFAULT);
	post_receive(&server, 2, 0, sizeof(text));
	complete((struct mroce_send_request){.buffer = mroce_mr_buffer(mr, 0, sizeof(text))});
	assert_string_equal((char *)server.bytes, text);
}

/* A region of LENGTH bytes, of which only the first page is still mapped. */
static struct mroce_mr *new_broken_region(const struct end *end)
{
	uint8_t *pages = new_anonymous_mapping(PAGE + LENGTH);
	struct mroce_mr *mr = register_range(end, pages + PAGE - 64, LENGTH, REMOTE_RIGHTS);

	assert_int_equal(munmap(pages + PAGE, LENGTH), 0);
	return mr;
}

static void expect_daemons_to_live_on(void)
{
	reconnect(QP(), QP());
	move_region(&client, new_heap_memory(REGION_BYTES));
	move_region(&server, new_heap_memory(REGION_BYTES));
	exercise(MROCE_OP_WRITE, LENGTH);
	exercise(MROCE_OP_READ, LENGTH);
}

static void has_an_unmapped_buffer(struct mroce_send_request bad,
				   enum mroce_event_type server_event)
{
	bad.buffer = mroce_mr_buffer(new_broken_region(&client), LENGTH - bad.buffer.length,
				     bad.buffer.length);
	fails_with(bad, MROCE_STATUS_LOCAL_PROTECTION, server_event);
	expect_daemons_to_live_on();
}

TEST(unmapped__source_fails_its_write)
{
	has_an_unmapped_buffer(request_for(2, MROCE_OP_WRITE, 0, LENGTH), MROCE_EVENT_PEER_LOST);
}

TEST(unmapped__destination_fails_its_read)
{
	has_an_unmapped_buffer(request_for(2, MROCE_OP_READ, 0, LENGTH), EITHER_FAILURE);
}

TEST(unmapped__destination_fails_its_atomic)
{
	has_an_unmapped_buffer(atomic_for(2, MROCE_OP_FETCH_ADD, 0, 1), EITHER_FAILURE);
}

static void has_an_unmapped_target(struct mroce_send_request bad, int64_t offset)
{
	fails_with(aimed_at(bad, new_broken_region(&server), offset), MROCE_STATUS_REMOTE_ACCESS,
		   MROCE_EVENT_QP_ERROR);
	expect_daemons_to_live_on();
}

TEST(unmapped__target_fails_its_write)
{
	has_an_unmapped_target(request_for(2, MROCE_OP_WRITE, 0, LENGTH), 0);
}

TEST(unmapped__source_fails_its_read)
{
	has_an_unmapped_target(request_for(2, MROCE_OP_READ, 0, LENGTH), 0);
}

TEST(unmapped__target_fails_its_atomic)
{
	has_an_unmapped_target(atomic_for(2, MROCE_OP_COMPARE_SWAP, 0, 1), MTU);
}

TEST(unmapped__receive_buffer_fails_its_send)
{
	struct mroce_receive_request receive = {
		.id = 8, .buffer = mroce_mr_buffer(new_broken_region(&server), 0, LENGTH)};

	assert_returns(mroce_qp_post_receive(server.qp, &receive, 1), 1);
	fails_with(request_for(2, MROCE_OP_SEND, 0, LENGTH), MROCE_STATUS_REMOTE_OPERATION,
		   MROCE_EVENT_QP_ERROR);
	expect_completion(&server, 8, MROCE_STATUS_LOCAL_PROTECTION);
	expect_daemons_to_live_on();
}

static void start_flood(void)
{
	move_region(&server, new_heap_memory(REGION_BYTES));
	for (int i = 0; i < 200; i++)
		post(request_for(1, MROCE_OP_WRITE, 0, REGION_BYTES));
	expect_completion(&client, 1, MROCE_STATUS_SUCCESS);
}

TEST(deregister__stops_writes_to_ordinary_memory)
{
	start_flood();

	struct mroce_send_request last = request_for(1, MROCE_OP_WRITE, 0, 1);

	assert_ok(mroce_mr_deregister(server.mr));
	memset(server.bytes, 0, REGION_BYTES);
	post(last); /* in case all the others were quick enough */
	expect_failure(&server, MROCE_EVENT_QP_ERROR);
	expect_failure(&client, MROCE_EVENT_QP_ERROR);
	assert_zeroed(server.bytes, REGION_BYTES);
}

TEST(close__stops_writes_to_ordinary_memory_and_is_no_error_for_the_peer)
{
	start_flood();
	mroce_context_close(server.context);
	memset(server.bytes, 0, REGION_BYTES);
	server.context = open_context(&server);
	expect_event(&client, MROCE_EVENT_DISCONNECTED);
	await_statistic(&server, "in_use", "clients", 1, 1);
	assert_zeroed(server.bytes, REGION_BYTES);
}
