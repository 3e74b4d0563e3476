#include "slow_file.h"

#include <fcntl.h>
#include <linux/fuse.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/channel.h"

#define FILE_NODE 2
#define FOR_EVER_S 3600

static struct {
	pid_t pid;
	int link; /* to the file's server, which writes when it blocks and goes on at end of file */
	void *mapping;
	bool blocks_closing;
} slow;

static void answer(int device, uint64_t unique, int error, const void *body, size_t length)
{
	struct fuse_out_header header = {(uint32_t)(sizeof(header) + length), error, unique};
	struct iovec parts[] = {{&header, sizeof(header)}, {(void *)body, length}};

	if (writev(device, parts, ARRAY_LENGTH(parts)) < 0 && errno != ENOENT)
		_exit(EXIT_FAILURE);
}

static void await_release(int link)
{
	static bool is_released;

	if (is_released)
		return;
	send(link, "", 1, MSG_NOSIGNAL);
	poll(&(struct pollfd){.fd = link, .events = POLLIN}, 1, PATIENCE_MS);
	is_released = true;
}

static void answer_read(int device, int link, uint64_t unique, const struct fuse_read_in *read)
{
	static const uint8_t zeros[REGION_BYTES];

	if (read->offset)
		await_release(link);
	answer(device, unique, 0, zeros, MIN(read->size, sizeof(zeros)));
}

static void serve_request(int device, int link, const struct fuse_in_header *header)
{
	const struct fuse_init_out init = {FUSE_KERNEL_VERSION, FUSE_KERNEL_MINOR_VERSION,
					   .max_readahead = 0};
	const struct fuse_entry_out entry = {
		.nodeid = FILE_NODE,
		.entry_valid = FOR_EVER_S,
		.attr_valid = FOR_EVER_S,
		.attr = {.ino = FILE_NODE,
			 .size = REGION_BYTES,
			 .mode = S_IFREG | S_IRUSR,
			 .nlink = 1},
	};

	if (header->opcode == FUSE_FLUSH && slow.blocks_closing)
		await_release(link);
	if (header->opcode == FUSE_INIT)
		answer(device, header->unique, 0, &init, sizeof(init));
	else if (header->opcode == FUSE_LOOKUP)
		answer(device, header->unique, 0, &entry, sizeof(entry));
	else if (header->opcode == FUSE_READ)
		answer_read(device, link, header->unique, (const void *)(header + 1));
	else
		answer(device, header->unique, -ENOSYS, NULL, 0);
}

/* A process of its own, since a thread would wait for the lock that the fault holds. */
static void serve(int device, int link)
{
	static uint64_t request[FUSE_MIN_READ_BUFFER];

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	while (read(device, request, sizeof(request)) > 0)
		serve_request(device, link, (const void *)request);
	_exit(EXIT_SUCCESS);
}

static void remove_slow_file(void)
{
	close_fd(&slow.link);
	kill(slow.pid, SIGKILL);
	waitpid(slow.pid, NULL, 0);
	if (slow.mapping != MAP_FAILED)
		munmap(slow.mapping, REGION_BYTES);
}

static void start_server(int device)
{
	int links[2];

	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, links), 0);
	slow.pid = fork();
	assert_true(slow.pid >= 0);
	close(links[!slow.pid ? 0 : 1]);
	if (!slow.pid)
		serve(device, links[1]);
	slow.link = links[0];
	slow.mapping = MAP_FAILED;
	undo_later(remove_slow_file);
}

/* The mount is in this process's own namespace, and is detached once the file is open. */
static int open_slow_file(bool blocks_closing)
{
	char folder[] = "/tmp/mroce-api.XXXXXX";
	char text[128];
	int device = open("/dev/fuse", O_RDWR);

	if (device < 0)
		skip();
	assert_non_null(mkdtemp(folder));
	snprintf(text, sizeof(text), "fd=%d,rootmode=40000,user_id=0,group_id=0", device);
	if (mount("slow", folder, "fuse", MS_RDONLY, text)) {
		close(device);
		rmdir(folder);
		skip();
	}
	slow.blocks_closing = blocks_closing;
	start_server(device);
	close(device);
	snprintf(text, sizeof(text), "%s/file", folder);

	int fd = open(text, O_RDONLY);

	umount2(folder, MNT_DETACH);
	rmdir(folder);
	return fd;
}

uint8_t *slow_file_map(void)
{
	int fd = open_slow_file(false);

	slow.mapping = mmap(NULL, REGION_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0);
	close_fd(&fd);
	assert_ptr_not_equal(slow.mapping, MAP_FAILED);
	assert_int_equal(madvise(slow.mapping, REGION_BYTES, MADV_RANDOM), 0);
	return slow.mapping;
}

int slow_file_open(void)
{
	return open_slow_file(true);
}

void slow_file_await_fault(void)
{
	assert_int_equal(poll(&(struct pollfd){.fd = slow.link, .events = POLLIN}, 1, PATIENCE_MS),
			 1);
}

void slow_file_release(void)
{
	close_fd(&slow.link);
}
