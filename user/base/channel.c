#include "base/channel.h"

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/error.h"
#include "mroce/mroce.h"

union control {
	struct cmsghdr header;
	uint8_t space[CMSG_SPACE(CHANNEL_MAX_DESCRIPTORS * sizeof(int))];
};

const char *channel_default_path(void)
{
	const char *path = secure_getenv("MROCE_SOCKET");

	return path && *path ? path : MROCE_DEFAULT_SOCKET;
}

int channel_address(struct sockaddr_un *address, const char *path)
{
	size_t length = strlen(path);

	*address = (struct sockaddr_un){.sun_family = AF_UNIX};
	if (!length)
		return FAIL(EINVAL, "the socket path is empty");
	if (length >= sizeof(address->sun_path))
		return FAIL(ENAMETOOLONG, "a socket path can have %zu bytes at most; shorten %s",
			    sizeof(address->sun_path) - 1, path);
	memcpy(address->sun_path, path, length);
	return 0;
}

int channel_pair(int fds[2])
{
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, fds))
		return FAIL_ERRNO("cannot make a socket pair");
	shutdown(fds[0], SHUT_RD);
	return 0;
}

int channel_send(int fd, const void *message, size_t length, const struct descriptors *descriptors)
{
	struct iovec data = {(void *)message, length};
	struct msghdr header = {.msg_iov = &data, .msg_iovlen = 1};
	union control control = {.space = {0}};

	if (descriptors && descriptors->count) {
		size_t bytes = descriptors->count * sizeof(int);

		control.header.cmsg_len = CMSG_LEN(bytes);
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		memcpy(CMSG_DATA(&control.header), descriptors->fd, bytes);
		header.msg_control = &control;
		header.msg_controllen = CMSG_SPACE(bytes);
	}
	return sendmsg(fd, &header, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? -errno : 0;
}

ssize_t channel_receive(int fd, void *message, size_t capacity, struct descriptors *descriptors,
			int flags)
{
	struct iovec data = {message, capacity};
	struct msghdr header = {.msg_iov = &data, .msg_iovlen = 1};
	union control control;
	ssize_t length;

	if (descriptors) {
		descriptors->count = 0;
		header.msg_control = &control;
		header.msg_controllen = CMSG_LEN(sizeof(descriptors->fd));
	}
	do
		length = recvmsg(fd, &header, flags | MSG_CMSG_CLOEXEC);
	while (length < 0 && errno == EINTR);
	if (length < 0 || !descriptors)
		return length < 0 ? -errno : length;

	struct cmsghdr *first = CMSG_FIRSTHDR(&header);

	if (first && first->cmsg_level == SOL_SOCKET && first->cmsg_type == SCM_RIGHTS) {
		descriptors->count = (uint32_t)((first->cmsg_len - CMSG_LEN(0)) / sizeof(int));
		memcpy(descriptors->fd, CMSG_DATA(first), descriptors->count * sizeof(int));
	}
	if (header.msg_flags & MSG_CTRUNC) {
		descriptors_close(descriptors);
		return -EMFILE;
	}
	return length;
}

void descriptors_close(struct descriptors *descriptors)
{
	while (descriptors->count)
		close_fd(&descriptors->fd[--descriptors->count]);
}

void close_fd(int *fd)
{
	int saved_errno = errno;

	if (*fd >= 0)
		close(*fd);
	*fd = -1;
	errno = saved_errno;
}
