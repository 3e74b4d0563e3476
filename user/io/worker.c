#include "io/worker.h"

#include <string.h>
#include <sys/eventfd.h>

#include "base/error.h"

static struct job *pop(struct job_list *list)
{
	struct job *job = STAILQ_FIRST(list);

	if (job)
		STAILQ_REMOVE_HEAD(list, link);
	return job;
}

static void *work(void *argument)
{
	struct worker *worker = argument;

	pthread_mutex_lock(&worker->lock);
	while (!worker->is_stopping) {
		struct job *job = pop(&worker->waiting);

		if (!job) {
			pthread_cond_wait(&worker->has_work, &worker->lock);
			continue;
		}
		pthread_mutex_unlock(&worker->lock);
		job->run(job);
		pthread_mutex_lock(&worker->lock);
		STAILQ_INSERT_TAIL(&worker->done, job, link);
		eventfd_ring(worker->done_watch.fd);
	}
	pthread_mutex_unlock(&worker->lock);
	return NULL;
}

static void finish_jobs(struct watch *watch, uint32_t events UNUSED)
{
	struct worker *worker = CONTAINER_OF(watch, struct worker, done_watch);

	eventfd_clear(watch->fd);
	for (;;) {
		pthread_mutex_lock(&worker->lock);
		struct job *job = pop(&worker->done);
		pthread_mutex_unlock(&worker->lock);

		if (!job)
			return;
		job->finish(job);
	}
}

int worker_start(struct worker *worker, struct loop *loop)
{
	*worker = (struct worker){
		.done_watch = {eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), finish_jobs},
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.has_work = PTHREAD_COND_INITIALIZER,
	};
	STAILQ_INIT(&worker->waiting);
	STAILQ_INIT(&worker->done);
	if (worker->done_watch.fd < 0)
		return FAIL_ERRNO("cannot make an eventfd");

	int error = loop_add(loop, &worker->done_watch, EPOLLIN);

	if (!error && (error = pthread_create(&worker->thread, NULL, work, worker)))
		error = FAIL(error, "cannot start a thread: %s", strerror(error));
	if (error)
		loop_remove(loop, &worker->done_watch);
	else
		worker->loop = loop;
	return error;
}

void worker_submit(struct worker *worker, struct job *job)
{
	pthread_mutex_lock(&worker->lock);
	STAILQ_INSERT_TAIL(&worker->waiting, job, link);
	pthread_cond_signal(&worker->has_work);
	pthread_mutex_unlock(&worker->lock);
}

void worker_stop(struct worker *worker)
{
	if (!worker->loop)
		return;
	pthread_mutex_lock(&worker->lock);
	worker->is_stopping = true;
	pthread_cond_signal(&worker->has_work);
	pthread_mutex_unlock(&worker->lock);
	pthread_join(worker->thread, NULL);

	finish_jobs(&worker->done_watch, 0);
	for (struct job *job; (job = pop(&worker->waiting));) {
		job->run(job);
		job->finish(job);
	}
	loop_remove(worker->loop, &worker->done_watch);
	worker->loop = NULL;
}
