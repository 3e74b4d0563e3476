#include "io/wary.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/channel.h"

/* Returns false if there were several descriptors. */
static bool take_extra(const struct cmsghdr *extra, struct wary_extras *extras)
{
	if (extra->cmsg_type == SCM_CREDENTIALS) {
		memcpy(&extras->sender, CMSG_DATA(extra), sizeof(extras->sender));
		return true;
	}
	for (size_t at = 0; CMSG_LEN(at + sizeof(int)) <= extra->cmsg_len; at += sizeof(int)) {
		wary_close_passed(extras->fd);
		memcpy(&extras->fd, CMSG_DATA(extra) + at, sizeof(int));
	}
	return extra->cmsg_len == CMSG_LEN(sizeof(int));
}

/* Copies the next message's descriptor, and leaves all that it has where it is. */
static int peek(int fd, struct wary_extras *extras)
{
	union {
		struct cmsghdr header;
		uint8_t space[CMSG_SPACE(sizeof(struct ucred)) + CMSG_SPACE(sizeof(int))];
	} control;
	struct msghdr header = {.msg_control = &control, .msg_controllen = sizeof(control)};

	if (recvmsg(fd, &header, MSG_PEEK | MSG_DONTWAIT | MSG_CMSG_CLOEXEC) < 0)
		return -errno;

	bool is_sound = !(header.msg_flags & MSG_CTRUNC);

	for (struct cmsghdr *extra = CMSG_FIRSTHDR(&header); extra;
	     extra = CMSG_NXTHDR(&header, extra))
		is_sound &= take_extra(extra, extras);
	return is_sound ? 0 : -EPROTO;
}

ssize_t wary_receive(int fd, void *message, size_t capacity, struct wary_extras *extras)
{
	*extras = (struct wary_extras){.fd = -1};

	int error = peek(fd, extras);

	return error ? error
		     : channel_receive(fd, message, capacity, NULL, MSG_DONTWAIT | MSG_TRUNC);
}

static void *close_and_end(void *argument)
{
	close((int)(intptr_t)argument);
	return NULL;
}

void wary_close_passed(int fd)
{
	pthread_t thread;

	/* With no thread to be had, the descriptor is better lost than waited for. */
	if (fd >= 0 && !pthread_create(&thread, NULL, close_and_end, (void *)(intptr_t)fd))
		pthread_detach(thread);
}

void wary_close(int fd)
{
	shutdown(fd, SHUT_RDWR);
	wary_close_passed(fd);
}
