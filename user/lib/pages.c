/*
 * These are bare system calls. MPI libraries hook the C library's functions to learn that a buffer
 * has gone, and would drop, or wait for, the very registration that is being made.
 */
#include "lib/pages.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

size_t page_bytes(void)
{
	return (size_t)sysconf(_SC_PAGESIZE);
}

struct span pages_inside(struct span span)
{
	size_t page = page_bytes();

	return (struct span){roundup(span.start, page), span.end - span.end % page};
}

struct span pages_around(struct span span)
{
	size_t page = page_bytes();

	return (struct span){span.start - span.start % page, roundup(span.end, page)};
}

static void *map(long flags, long fd, uint64_t offset, size_t length)
{
	void *pages = (void *)syscall(SYS_mmap, NULL, length, (long)(PROT_READ | PROT_WRITE),
				      flags | MAP_POPULATE, fd, offset);

	return pages == MAP_FAILED ? NULL : pages;
}

void *pages_of_file(int fd, uint64_t offset, size_t length)
{
	return map(MAP_SHARED, fd, offset, length);
}

void *pages_anonymous(size_t length)
{
	return map(MAP_PRIVATE | MAP_ANONYMOUS, -1, 0, length);
}

bool pages_replace(struct span target, void *pages, int protection)
{
	size_t length = span_length(target);

	if (!syscall(SYS_mprotect, pages, length, (long)protection) &&
	    syscall(SYS_mremap, pages, length, length, (long)(MREMAP_MAYMOVE | MREMAP_FIXED),
		    target.start) != -1)
		return true;
	pages_free(pages, length);
	return false;
}

void pages_free(void *pages, size_t length)
{
	syscall(SYS_munmap, pages, length);
}
