#include "io/procmem.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/vfs.h>
#include <unistd.h>

#define MAX_VECTORS 128

/* A file that is mounted by itself has the name of its mount point, which anyone can choose. */
bool procmem_is_genuine(int fd)
{
	char link[32];
	char path[PATH_MAX] = "";
	struct statfs system;
	struct statx status;

	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	if (fstatfs(fd, &system) || system.f_type != PROC_SUPER_MAGIC ||
	    statx(fd, "", AT_EMPTY_PATH, STATX_TYPE | STATX_MODE, &status) ||
	    readlink(link, path, sizeof(path) - 1) < 0)
		return false;

	const char *name = strrchr(path, '/');

	return status.stx_mode == (S_IFREG | S_IRUSR | S_IWUSR) &&
	       !(status.stx_attributes & STATX_ATTR_MOUNT_ROOT) && name &&
	       (!strcmp(name, "/mem") || !strcmp(name, "/mem (deleted)"));
}

/* Atomic only with respect to others that the daemon executes, since those come one at a time. */
static bool execute(int fd, const struct copy *copy)
{
	struct atomic_operands *operands = (struct atomic_operands *)copy->bytes;
	off_t offset = (off_t)copy->address;

	if (pread(fd, &operands->original, MRC_ATOMIC_BYTES, offset) != MRC_ATOMIC_BYTES)
		return false;
	if (copy->kind == COPY_COMPARE_SWAP && operands->original != operands->compare)
		return true;

	uint64_t value =
		operands->operand + (copy->kind == COPY_FETCH_ADD ? operands->original : 0);

	return pwrite(fd, &value, MRC_ATOMIC_BYTES, offset) == MRC_ATOMIC_BYTES;
}

/* Lists the first copies that are adjacent in the client. Returns how many. */
static uint32_t merge(const struct copy *copies, uint32_t count, struct iovec *vectors,
		      uint32_t *vector_count)
{
	struct iovec *last = vectors;
	uint32_t merged = 1;

	*last = (struct iovec){copies[0].bytes, copies[0].length};
	for (; merged < count && last < vectors + MAX_VECTORS - 1; merged++) {
		const struct copy *previous = &copies[merged - 1];
		const struct copy *copy = &copies[merged];

		if (copy->kind != previous->kind ||
		    copy->address != previous->address + previous->length)
			break;
		if (copy->bytes == previous->bytes + previous->length)
			last->iov_len += copy->length;
		else
			*++last = (struct iovec){copy->bytes, copy->length};
	}
	*vector_count = (uint32_t)(last - vectors) + 1;
	return merged;
}

/* Makes one system call. Returns how many copies it has dealt with. */
static uint32_t transfer(int fd, struct copy *copies, uint32_t count)
{
	struct iovec vectors[MAX_VECTORS];
	uint32_t vector_count;
	uint32_t merged = merge(copies, count, vectors, &vector_count);
	ssize_t moved = (copies->kind == COPY_TO_CLIENT ? pwritev : preadv)(
		fd, vectors, (int)vector_count, (off_t)copies->address);

	for (uint32_t i = 0; i < merged; moved -= copies[i++].length) {
		if (moved < (ssize_t)copies[i].length) {
			copies[i].has_failed = true;
			return i + 1;
		}
	}
	return merged;
}

void procmem_copy(int fd, struct copy *copies, uint32_t count)
{
	for (struct copy *copy = copies; copy < copies + count;) {
		if (copy->kind == COPY_FROM_CLIENT || copy->kind == COPY_TO_CLIENT) {
			copy += transfer(fd, copy, (uint32_t)(copies + count - copy));
		} else {
			copy->has_failed = !execute(fd, copy);
			copy++;
		}
	}
}
