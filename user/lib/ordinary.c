#include "lib/ordinary.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/error.h"
#include "lib/mappings.h"
#include "lib/remap.h"

/* What is still to be checked of a range. */
struct walk {
	uintptr_t next;
	uintptr_t end;
	bool must_be_writable;
	int memory_fd;
};

static int cannot_open(const char *path)
{
	if (errno == EACCES || errno == EPERM)
		return FAIL(EPERM,
			    "a process that is not dumpable cannot register ordinary memory; "
			    "call prctl(PR_SET_DUMPABLE, 1), or use mroce_memory_alloc()");
	if (errno == ENOENT)
		return FAIL(ENOENT,
			    "ordinary memory needs %s; mount /proc, or use mroce_memory_alloc()",
			    path);
	return FAIL_ERRNO("cannot open %s", path);
}

static int refuse(const struct walk *walk, const char *reason)
{
	return FAIL(EFAULT, "the memory at %#" PRIxPTR " %s", walk->next, reason);
}

/* The descriptor ignores page protections, so nothing after this check enforces them. */
static int check_mapping(const struct walk *walk, const struct mapping *mapping)
{
	uint8_t byte;

	if (!(mapping->protection & PROT_READ))
		return refuse(walk, "is not readable; register a range that is");
	if (walk->must_be_writable && !(mapping->protection & PROT_WRITE))
		return refuse(walk, "is not writable; register it with MROCE_ACCESS_READ_ONLY");
	if (pread(walk->memory_fd, &byte, sizeof(byte), (off_t)walk->next) != sizeof(byte))
		return refuse(walk, "is out of the daemon's reach, like a device's or that past a "
				    "file's end; copy it to other memory");
	return 0;
}

static int check_range(struct walk *walk)
{
	struct mappings mappings;
	struct mapping mapping;
	int error = 0;

	if (!mappings_open(&mappings, (struct span){walk->next, walk->end}))
		return cannot_open(MAPPINGS_PATH);
	while (!error && mappings_next(&mappings, &mapping) && mapping.span.start <= walk->next) {
		error = check_mapping(walk, &mapping);
		walk->next = mapping.span.end;
	}
	if (!mappings_close(&mappings) && !error)
		error = FAIL_ERRNO("cannot read " MAPPINGS_PATH);
	if (!error && walk->next < walk->end)
		error = refuse(walk, "is not mapped; check the region's address and length");
	return error;
}

static int open_space(struct mroce_context *context, int memory_fd)
{
	struct mrc_request request = {.type = MRC_REQUEST_SPACE_OPEN};
	int error = 0;

	pthread_mutex_lock(&context->space_lock);
	if (!context->space_is_open)
		error = context_give(context, &request, memory_fd);
	context->space_is_open = !error;
	pthread_mutex_unlock(&context->space_lock);
	return error;
}

int ordinary_prepare(struct mroce_context *context, const void *address, size_t length,
		     bool must_be_writable)
{
	/* Opened anew each time: a forked child could write to its parent through a kept one. */
	struct walk walk = {(uintptr_t)address, (uintptr_t)address + length, must_be_writable,
			    open(MEMORY_PATH, O_RDWR | O_CLOEXEC)};

	if (walk.memory_fd < 0)
		return cannot_open(MEMORY_PATH);

	int error = check_range(&walk);

	/* Recent kernels show a hole where another thread is just replacing pages. */
	if (error == -EFAULT) {
		walk.next = (uintptr_t)address;
		remap_lock();
		error = check_range(&walk);
		remap_unlock();
	}
	if (!error)
		error = open_space(context, walk.memory_fd);
	close_fd(&walk.memory_fd);
	return error;
}
