#include "verbs/ibverbs/session.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>

#include "base/channel.h"
#include "verbs/ibverbs/async.h"
#include "verbs/ibverbs/cq.h"
#include "verbs/ibverbs/port.h"
#include "verbs/ibverbs/qp.h"

#define WATCH_INTERVAL_MS 2

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static __thread uint32_t lock_depth;
static __thread int cancel_state;
static struct session *latest; /* the others have lost their daemons */

void mroce_verbs_lock(void)
{
	if (lock_depth++)
		return;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	pthread_mutex_lock(&lock);
}

void mroce_verbs_unlock(void)
{
	if (--lock_depth)
		return;
	pthread_mutex_unlock(&lock);
	pthread_setcancelstate(cancel_state, NULL);
}

int session_enter(struct ibv_context *context)
{
	mroce_verbs_lock();
	return session_check(context);
}

int session_leave(const char *call, int error)
{
	mroce_verbs_unlock();
	return report(call, error);
}

struct mroce_context *mroce_verbs_context(struct ibv_context *context)
{
	return session_check(context) ? NULL : session_of(context)->mroce;
}

void mroce_verbs_watch_daemon(struct ibv_context *context, void (*on_loss)(struct ibv_context *))
{
	mroce_verbs_lock();
	context_of(context)->on_loss = on_loss;
	mroce_verbs_unlock();
}

/* Another thread may have been changing the session, so the child takes no lock and frees nothing.
 */
static void on_fork_in_child(void)
{
	lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	for (; latest; latest = latest->earlier) {
		latest->is_inherited = true;
		mroce_context_forget(latest->mroce);
	}
}

__attribute__((constructor)) static void prepare_for_fork(void)
{
	pthread_atfork(NULL, NULL, on_fork_in_child);
}

static void on_daemon_lost(struct session *session)
{
	report_line("%s", mroce_error_message());
	session->has_lost_daemon = true;
	for (struct context *context = LIST_FIRST(&session->contexts), *next; context;
	     context = next) {
		next = LIST_NEXT(context, link);
		qps_on_daemon_lost(context);
		async_raise_for_port(context, IBV_EVENT_DEVICE_FATAL, 0);
		if (context->on_loss)
			context->on_loss(&context->verbs.context);
	}
}

static void take_events(struct session *session)
{
	struct mroce_event event = {.size = sizeof(event)};
	int result = 0;

	while (session->mroce && !session->has_lost_daemon &&
	       (result = mroce_event_wait(session->mroce, &event, 0)) > 0) {
		struct bridge_owner *owner = event.user;

		if (event.type == MROCE_EVENT_PORT_CHANGED)
			port_on_change(session, event.port);
		else if (event.type == MROCE_EVENT_CQ_OVERFLOW)
			cq_on_overflow(session, event.cq);
		else if (owner)
			owner->on_event(owner, &event);
	}
	if (result == -EPIPE)
		on_daemon_lost(session);
}

static void check_watches(struct session *session)
{
	for (struct watch *watch = LIST_FIRST(&session->watches), *next; watch; watch = next) {
		next = LIST_NEXT(watch, link);
		watch->check(watch);
	}
}

static void free_session(struct session *session)
{
	close_fd(&session->wake_fd);
	free(session);
}

static void *run_thread(void *argument)
{
	struct session *session = argument;
	eventfd_t count;

	mroce_verbs_lock();
	while (session->mroce) {
		struct pollfd fds[] = {
			{session->wake_fd, POLLIN, 0},
			{session->has_lost_daemon ? -1 : mroce_context_fd(session->mroce), POLLIN,
			 0},
		};
		int timeout_ms = LIST_EMPTY(&session->watches) ? -1 : WATCH_INTERVAL_MS;

		mroce_verbs_unlock();
		poll(fds, ARRAY_LENGTH(fds), timeout_ms);
		mroce_verbs_lock();
		if (fds[0].revents)
			eventfd_read(session->wake_fd, &count);
		if (fds[1].revents)
			take_events(session);
		check_watches(session);
	}
	mroce_verbs_unlock();
	free_session(session);
	return NULL;
}

/* Signals are for the program's own threads. */
static int start_thread(struct session *session)
{
	sigset_t all, before;
	pthread_t thread;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);

	int code = pthread_create(&thread, NULL, run_thread, session);

	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (code)
		return FAIL(ENOMEM, "cannot start a thread: %s", strerror(code));
	pthread_setname_np(thread, "mroce-verbs");
	pthread_detach(thread);
	return 0;
}

static int set_up(struct session *session)
{
	session->is_ordered = report_is_switched_on(VERBS_ORDERED);
	session->remaps = report_is_switched_on(VERBS_REMAP);
	session->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (session->wake_fd < 0)
		return FAIL_ERRNO("cannot make an eventfd");

	int error = from_mroce(mroce_context_open(
		MROCE_OPTIONS(mroce_context_options, .flags = MROCE_CONTEXT_PORT_EVENTS),
		&session->mroce));

	error = error ? error : ports_survey(session);
	return error ? error : start_thread(session);
}

static int open_session(void)
{
	struct session *session = calloc(1, sizeof(*session));

	if (!session)
		return FAIL(ENOMEM, "out of memory");

	int error = set_up(session);

	if (error) {
		mroce_context_close(session->mroce);
		free_session(session);
	} else {
		session->earlier = latest;
		__atomic_store_n(&latest, session, __ATOMIC_RELEASE);
	}
	return error;
}

int session_add_context(struct context *context)
{
	int error = latest && !latest->has_lost_daemon ? 0 : open_session();

	if (error)
		return error;
	context->session = latest;
	LIST_INSERT_HEAD(&latest->contexts, context, link);
	return 0;
}

void session_remove_context(struct context *context)
{
	struct session *session = context->session;

	LIST_REMOVE(context, link);
	if (!LIST_EMPTY(&session->contexts))
		return;

	struct session **link = &latest;

	while (*link != session)
		link = &(*link)->earlier;
	*link = session->earlier;
	mroce_context_close(session->mroce);
	session->mroce = NULL;
	eventfd_write(session->wake_fd, 1);
}

void session_start_watch(struct session *session, struct watch *watch)
{
	if (watch->is_on)
		return;
	watch->is_on = true;
	LIST_INSERT_HEAD(&session->watches, watch, link);
	eventfd_write(session->wake_fd, 1);
}

void session_stop_watch(struct watch *watch)
{
	if (watch->is_on)
		LIST_REMOVE(watch, link);
	watch->is_on = false;
}
