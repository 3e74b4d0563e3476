#include "io/wary.h"

#include <errno.h>
#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/channel.h"

/* Returns 1 if the next message has descriptors, and leaves them where they are. */
static int peek(int fd)
{
	struct msghdr header = {0};

	if (recvmsg(fd, &header, MSG_PEEK | MSG_DONTWAIT) < 0)
		return -errno;
	return (header.msg_flags & MSG_CTRUNC) != 0;
}

ssize_t wary_receive(int fd, void *message, size_t capacity)
{
	int result = peek(fd);

	if (result)
		return result < 0 ? result : -EPROTO;
	return channel_receive(fd, message, capacity, NULL, MSG_DONTWAIT | MSG_TRUNC);
}

static void *close_and_end(void *argument)
{
	close((int)(intptr_t)argument);
	return NULL;
}

void wary_close(int fd)
{
	pthread_t thread;

	shutdown(fd, SHUT_RDWR);
	/* With no thread to be had, the descriptor is better lost than waited for. */
	if (!pthread_create(&thread, NULL, close_and_end, (void *)(intptr_t)fd))
		pthread_detach(thread);
}
