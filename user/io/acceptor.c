#include "io/acceptor.h"

#include <sys/socket.h>

#include "base/clock.h"
#include "base/error.h"

/* With no descriptors left the socket stays readable; it is left alone for this long. */
#define PAUSE (100 * MILLISECOND)

static void on_pause_over(struct alarm *alarm)
{
	struct acceptor *acceptor = CONTAINER_OF(alarm, struct acceptor, pause);

	loop_modify(acceptor->loop, &acceptor->watch, EPOLLIN);
}

static void on_readable(struct watch *watch, uint32_t events UNUSED)
{
	struct acceptor *acceptor = CONTAINER_OF(watch, struct acceptor, watch);
	int fd = accept4(watch->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

	if (fd >= 0) {
		acceptor->on_accept(acceptor->context, fd);
	} else if (errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == ENOBUFS) {
		loop_modify(acceptor->loop, watch, 0);
		loop_set_alarm(acceptor->loop, &acceptor->pause, clock_now() + PAUSE);
	}
}

int acceptor_open(struct acceptor *acceptor, struct loop *loop, int fd,
		  void (*on_accept)(void *context, int fd), void *context)
{
	*acceptor = (struct acceptor){
		.loop = loop,
		.watch = {fd, on_readable},
		.pause.on_due = on_pause_over,
		.on_accept = on_accept,
		.context = context,
	};
	if (listen(fd, SOMAXCONN))
		return FAIL_ERRNO("cannot listen on a socket");
	return loop_add(loop, &acceptor->watch, EPOLLIN);
}

void acceptor_close(struct acceptor *acceptor)
{
	if (!acceptor->loop)
		return;
	loop_set_alarm(acceptor->loop, &acceptor->pause, NEVER);
	loop_remove(acceptor->loop, &acceptor->watch);
	acceptor->loop = NULL;
}
