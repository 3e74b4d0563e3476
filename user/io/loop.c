#include "io/loop.h"

#include <sys/eventfd.h>

#include "base/channel.h"
#include "base/clock.h"
#include "base/error.h"

int loop_open(struct loop *loop, uint32_t max_alarms)
{
	loop->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (loop->epoll_fd < 0)
		return FAIL_ERRNO("cannot make an epoll instance");
	return timers_init(&loop->timers, max_alarms);
}

void loop_close(struct loop *loop)
{
	close_fd(&loop->epoll_fd);
	timers_free(&loop->timers);
}

int loop_add(struct loop *loop, struct watch *watch, uint32_t events)
{
	struct epoll_event event = {.events = events, .data.ptr = watch};

	if (epoll_ctl(loop->epoll_fd, EPOLL_CTL_ADD, watch->fd, &event))
		return FAIL_ERRNO("cannot watch a descriptor");
	return 0;
}

void loop_modify(struct loop *loop, struct watch *watch, uint32_t events)
{
	struct epoll_event event = {.events = events, .data.ptr = watch};

	epoll_ctl(loop->epoll_fd, EPOLL_CTL_MOD, watch->fd, &event);
}

void loop_forget(struct loop *loop, struct watch *watch)
{
	epoll_ctl(loop->epoll_fd, EPOLL_CTL_DEL, watch->fd, NULL);
}

void loop_remove(struct loop *loop, struct watch *watch)
{
	if (watch->fd >= 0)
		loop_forget(loop, watch);
	close_fd(&watch->fd);
}

void loop_set_alarm(struct loop *loop, struct alarm *alarm, uint64_t deadline)
{
	timers_set(&loop->timers, &alarm->timer, deadline);
}

int loop_run_once(struct loop *loop)
{
	struct epoll_event event;
	struct timespec left;
	int count = epoll_pwait2(loop->epoll_fd, &event, 1,
				 clock_until(timers_next(&loop->timers), &left), NULL);

	if (count < 0)
		return errno == EINTR ? 0 : FAIL_ERRNO("cannot wait for events");
	if (count) {
		struct watch *watch = event.data.ptr;

		watch->on_ready(watch, event.events);
	}
	for (struct timer *timer; (timer = timers_pop(&loop->timers, clock_now()));) {
		struct alarm *alarm = CONTAINER_OF(timer, struct alarm, timer);

		alarm->on_due(alarm);
	}
	return 0;
}

void eventfd_ring(int fd)
{
	eventfd_write(fd, 1);
}

void eventfd_clear(int fd)
{
	eventfd_t count;

	eventfd_read(fd, &count);
}
