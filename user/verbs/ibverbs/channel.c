/* Completion channels. Each is an epoll set of its queues' descriptors, so no thread is in between.
 */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "base/channel.h"
#include "verbs/ibverbs/cq.h"

struct channel {
	struct ibv_comp_channel ibv;
	struct object object;
	pthread_mutex_t lock; /* keeps a queue from going while its event is read */
};

static struct channel *channel_of(struct ibv_comp_channel *channel)
{
	return CONTAINER_OF(channel, struct channel, ibv);
}

static void release_channel(struct object *object)
{
	close_fd(&CONTAINER_OF(object, struct channel, object)->ibv.fd);
}

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
	int error = session_enter(context);
	struct channel *channel =
		error ? NULL
		      : OBJECT_CREATE(context, OBJECT_CHANNEL, struct channel, release_channel);

	if (!channel) {
		session_leave(__func__, error ? error : -ENOMEM);
		return NULL;
	}
	channel->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	channel->ibv = (struct ibv_comp_channel){context, epoll_create1(EPOLL_CLOEXEC), 0};
	if (channel->ibv.fd < 0)
		error = FAIL_ERRNO("cannot make an epoll set");
	return object_leave(__func__, &channel->object, error) ? &channel->ibv : NULL;
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
	return object_destroy(__func__, &channel_of(channel)->object);
}

int channel_add_cq(struct ibv_comp_channel *channel, struct cq *cq)
{
	struct object *object = &channel_of(channel)->object;
	int error = object_check_context(object, cq->ibv.context, "completion channel");

	if (error)
		return error;
	if (epoll_ctl(channel->fd, EPOLL_CTL_ADD, mroce_cq_fd(cq->mroce),
		      &(struct epoll_event){EPOLLIN, {.ptr = cq}}))
		return FAIL_ERRNO("cannot add the queue to its channel");
	cq->ibv.channel = channel;
	channel->refcnt = (int)++object->users;
	return 0;
}

void channel_mute_cq(struct cq *cq)
{
	struct channel *channel = channel_of(cq->ibv.channel);

	pthread_mutex_lock(&channel->lock);
	epoll_ctl(channel->ibv.fd, EPOLL_CTL_DEL, mroce_cq_fd(cq->mroce), NULL);
	pthread_mutex_unlock(&channel->lock);
}

void channel_remove_cq(struct cq *cq)
{
	struct channel *channel = channel_of(cq->ibv.channel);

	channel_mute_cq(cq);
	channel->ibv.refcnt = (int)--channel->object.users;
}

/* Programs exit at this error, before the event thread can say what happened. */
static int explain_hangup(const struct cq *cq)
{
	if (from_mroce(mroce_cq_arm(cq->mroce)))
		report_line("ibv_get_cq_event: %s", error_message());
	return -EIO;
}

/* Errors: -EAGAIN, -EIO (the daemon has gone). */
static int take_event(struct channel *channel, struct cq **cq)
{
	struct epoll_event ready;
	int error = -EAGAIN;
	int cancel_state;
	uint8_t byte;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	pthread_mutex_lock(&channel->lock);
	if (epoll_wait(channel->ibv.fd, &ready, 1, 0) == 1) {
		*cq = ready.data.ptr;
		error = recv(mroce_cq_fd((*cq)->mroce), &byte, sizeof(byte), MSG_DONTWAIT) > 0
				? 0
				: explain_hangup(*cq);
	}
	if (!error)
		object_note_event(&(*cq)->object);
	pthread_mutex_unlock(&channel->lock);
	pthread_setcancelstate(cancel_state, NULL);
	return error;
}

static bool is_raised_by_a_fault(int number)
{
	return number == SIGSEGV || number == SIGBUS || number == SIGFPE || number == SIGILL ||
	       number == SIGABRT || number == SIGTRAP || number == SIGSYS;
}

/*
 * Programs expect a read(), which goes on after a handler with SA_RESTART, where poll() never does.
 * Which signal came is not known, so this asks whether any could have ended a read().
 */
static bool would_interrupt_read(void)
{
	struct sigaction action;

	for (int number = 1; number < NSIG; number++) {
		if (!is_raised_by_a_fault(number) && !sigaction(number, NULL, &action) &&
		    action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN &&
		    !(action.sa_flags & SA_RESTART))
			return true;
	}
	return false;
}

static int await_event(int fd)
{
	int flags = fcntl(fd, F_GETFL);

	if (flags < 0 || flags & O_NONBLOCK)
		return flags < 0 ? -EBADF : -EAGAIN;
	if (poll(&(struct pollfd){fd, POLLIN, 0}, 1, -1) >= 0)
		return 0;

	int error = error_negate(errno);

	return error == -EINTR && !would_interrupt_read() ? 0 : error;
}

int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **cq_context)
{
	struct cq *ready = NULL;
	int error = -report(__func__, session_check(channel->context));

	while (!error && (error = take_event(channel_of(channel), &ready)) == -EAGAIN)
		error = await_event(channel->fd);
	if (error) {
		errno = -error;
		return -1;
	}
	*cq = &ready->ibv;
	*cq_context = ready->ibv.cq_context;
	return 0;
}
