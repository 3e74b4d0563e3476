/* An event loop over descriptors and timers, for one thread. */
#pragma once

#include <sys/epoll.h>

#include "base/timers.h"

struct watch {
	int fd;
	void (*on_ready)(struct watch *watch, uint32_t events);
};

struct alarm {
	struct timer timer;
	void (*on_due)(struct alarm *alarm);
};

struct loop {
	int epoll_fd;
	struct timers timers;
};

int loop_open(struct loop *loop, uint32_t max_alarms);
void loop_close(struct loop *loop);

int loop_add(struct loop *loop, struct watch *watch, uint32_t events);
void loop_modify(struct loop *loop, struct watch *watch, uint32_t events);

void loop_forget(struct loop *loop, struct watch *watch);

/* Closes the watch's descriptor too, if it has one. */
void loop_remove(struct loop *loop, struct watch *watch);

/* NEVER cancels. */
void loop_set_alarm(struct loop *loop, struct alarm *alarm, uint64_t deadline);

/* Waits for one descriptor or for alarms. A callback may therefore free any watch. */
int loop_run_once(struct loop *loop);

/* Adds one to an eventfd, and resets it. */
void eventfd_ring(int fd);
void eventfd_clear(int fd);
