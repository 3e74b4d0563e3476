/* A thread for system calls that take milliseconds, so that an event loop need not wait. */
#pragma once

#include <pthread.h>
#include <sys/queue.h>

#include "io/loop.h"

struct job {
	STAILQ_ENTRY(job) link;
	void (*run)(struct job *job);	 /* on the worker's thread, in the order submitted */
	void (*finish)(struct job *job); /* afterwards, on the loop's */
};

STAILQ_HEAD(job_list, job);

struct worker {
	struct loop *loop; /* NULL unless it is running */
	struct watch done_watch;
	pthread_t thread;
	pthread_mutex_t lock;
	pthread_cond_t has_work;
	struct job_list waiting;
	struct job_list done;
	bool is_stopping;
};

int worker_start(struct worker *worker, struct loop *loop);
void worker_submit(struct worker *worker, struct job *job);

/* Runs and finishes every job first, those that finishing submits included. */
void worker_stop(struct worker *worker);
