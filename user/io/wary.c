#include "io/wary.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/channel.h"

/* Copies the next message's descriptor, and leaves all that it has where it is. */
static int peek(int fd, int *passed)
{
	union {
		struct cmsghdr header;
		uint8_t space[CMSG_SPACE(sizeof(int))];
	} control;
	struct msghdr header = {.msg_control = &control, .msg_controllen = CMSG_LEN(sizeof(int))};

	if (recvmsg(fd, &header, MSG_PEEK | MSG_DONTWAIT | MSG_CMSG_CLOEXEC) < 0)
		return -errno;
	if (CMSG_FIRSTHDR(&header) && control.header.cmsg_type == SCM_RIGHTS)
		memcpy(passed, CMSG_DATA(&control.header), sizeof(*passed));
	return header.msg_flags & MSG_CTRUNC ? -EPROTO : 0;
}

ssize_t wary_receive(int fd, void *message, size_t capacity, int *passed)
{
	*passed = -1;

	int error = peek(fd, passed);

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
