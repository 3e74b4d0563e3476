#include "io/wary.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/channel.h"
#include "base/clock.h"

#define NUDGE_SIGNAL SIGRTMIN
#define NUDGE_INTERVAL (10 * MILLISECOND)

struct closing {
	struct wary_hold hold;
	int fd;
};

static pthread_mutex_t holds_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, wary_hold) holds;

/* Returns false if there were several descriptors. */
static bool take_extra(const struct cmsghdr *extra, struct wary_extras *extras, uid_t uid)
{
	if (extra->cmsg_type == SCM_CREDENTIALS) {
		memcpy(&extras->sender, CMSG_DATA(extra), sizeof(extras->sender));
		return true;
	}
	for (size_t at = 0; CMSG_LEN(at + sizeof(int)) <= extra->cmsg_len; at += sizeof(int)) {
		wary_close_passed(extras->fd, uid);
		memcpy(&extras->fd, CMSG_DATA(extra) + at, sizeof(int));
	}
	return extra->cmsg_len == CMSG_LEN(sizeof(int));
}

/* Copies the next message's descriptor, and leaves all that it has where it is. */
static int peek(int fd, struct wary_extras *extras, uid_t uid)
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
		is_sound &= take_extra(extra, extras, uid);
	return is_sound ? 0 : -EPROTO;
}

ssize_t wary_receive(int fd, void *message, size_t capacity, struct wary_extras *extras, uid_t uid)
{
	*extras = (struct wary_extras){.fd = -1};

	int error = peek(fd, extras, uid);

	return error ? error
		     : channel_receive(fd, message, capacity, NULL, MSG_DONTWAIT | MSG_TRUNC);
}

void wary_begin_hold(struct wary_hold *hold, uid_t uid)
{
	*hold = (struct wary_hold){.uid = uid, .since = clock_now()};
	pthread_mutex_lock(&holds_lock);
	LIST_INSERT_HEAD(&holds, hold, link);
	pthread_mutex_unlock(&holds_lock);
}

void wary_end_hold(struct wary_hold *hold)
{
	pthread_mutex_lock(&holds_lock);
	LIST_REMOVE(hold, link);
	pthread_mutex_unlock(&holds_lock);
}

uint32_t wary_count_holds(uid_t uid, uint64_t begun_before)
{
	const struct wary_hold *hold;
	uint32_t count = 0;

	pthread_mutex_lock(&holds_lock);
	LIST_FOREACH(hold, &holds, link)
		count += hold->uid == uid && hold->since < begun_before;
	pthread_mutex_unlock(&holds_lock);
	return count;
}

static void on_nudge(int number UNUSED)
{
}

/* Has the kernel signal this thread again and again, since the first may come before the wait. */
static bool start_nudging(timer_t *timer)
{
	static const struct itimerspec times = {{0, NUDGE_INTERVAL}, {0, NUDGE_INTERVAL}};
	struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = NUDGE_SIGNAL};

	event._sigev_un._tid = gettid(); /* glibc has no name for it */
	if (sigaction(NUDGE_SIGNAL, &(struct sigaction){.sa_handler = on_nudge}, NULL) ||
	    timer_create(CLOCK_MONOTONIC, &event, timer))
		return false;
	timer_settime(*timer, 0, &times, NULL);
	return true;
}

static void forget(struct closing *closing)
{
	wary_end_hold(&closing->hold);
	free(closing);
}

static void *close_and_end(void *argument)
{
	struct closing *closing = argument;
	timer_t timer;
	bool is_nudging = start_nudging(&timer);

	close(closing->fd);
	if (is_nudging)
		timer_delete(timer);
	forget(closing);
	return NULL;
}

/* With no memory or thread to be had, the descriptor is better lost than waited for. */
void wary_close_passed(int fd, uid_t uid)
{
	struct closing *closing = fd < 0 ? NULL : malloc(sizeof(*closing));
	pthread_t thread;

	if (!closing)
		return;
	closing->fd = fd;
	wary_begin_hold(&closing->hold, uid);
	if (pthread_create(&thread, NULL, close_and_end, closing))
		forget(closing);
	else
		pthread_detach(thread);
}

void wary_close(int fd, uid_t uid)
{
	shutdown(fd, SHUT_RDWR);
	wary_close_passed(fd, uid);
}
