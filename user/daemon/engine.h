/*
 * The data-path thread. It takes work from clients' send queues, runs the senders and the frames
 * that XDP hands over, and writes send completions.
 *
 * The thread holds the engine's lock whenever it is awake, and gives it up between two rounds if
 * asked. The control thread takes it to touch anything in this file, or a QP's sender.
 */
#pragma once

#include <pthread.h>

#include "base/timers.h"
#include "core/receiver.h"
#include "core/sender.h"
#include "io/port.h"

/* How to reach a peer. */
struct next_hop {
	struct mrc_envelope envelope;
	bool is_known;
};

struct engine_client {
	LIST_ENTRY(engine_client) link;
	struct engine *engine;
	struct mrc_doorbell *doorbell;
	int doorbell_fd;
};

struct engine_cq {
	int wake_fd; /* or -1 */
	bool is_reported;
};

/* A tag's work queues. */
struct engine_tag {
	struct mrc_tag *shared;
	struct stream stream;
	struct mrc_ring send_ring;
	uint32_t send_cq;
	uint32_t fetched;
	uint32_t completed;
};

struct engine_qp {
	TAILQ_ENTRY(engine_qp) ready_link;
	struct engine_client *client;
	struct mrc_qp *shared;
	struct sender sender;
	struct engine_tag tag;
	const struct next_hop *next_hop; /* NULL until it is connected */
	struct timer timer;
	bool is_ready;	  /* on the list of QPs that may have something to send */
	bool is_reported; /* to the control thread, as having failed */
	bool is_flushing;
	bool saw_bad_opcode;
};

struct engine {
	const struct settings *settings;
	const struct tables *tables;
	struct port *port;
	struct mrc_counters counters;
	struct receiver receiver;
	struct timers timers;
	LIST_HEAD(, engine_client) clients;
	TAILQ_HEAD(, engine_qp) ready;
	struct burst burst;
	/* Only the control thread changes these, so it may read them without the lock. */
	struct engine_qp *qps[MRC_MAX_QPS];
	struct engine_cq *cqs[MRC_MAX_CQS];

	/* What has failed, for the control thread; `report_fd` is an eventfd that says so. */
	struct mrc_bell reports;
	int report_fd;

	pthread_t thread;
	pthread_mutex_t lock;
	pthread_cond_t lock_is_free;
	uint32_t lock_is_wanted;
	bool is_running;
	bool is_stopping;
	int epoll_fd;
	int kick_fd;
	struct ring_buffer *wake_ring;
};

/* `wake_map_fd` is the ring buffer by which XDP wakes the thread. */
int engine_start(struct engine *engine, const struct settings *settings,
		 const struct tables *tables, struct port *port, int wake_map_fd);
void engine_stop(struct engine *engine);

void engine_lock(struct engine *engine);
void engine_unlock(struct engine *engine);

/* The rest need the lock. */

int engine_add_client(struct engine *engine, struct engine_client *client);
void engine_remove_client(struct engine *engine, struct engine_client *client);

/* Tells the control thread to look at a QP or CQ; `set` is one of engine->reports'. */
void engine_report(struct engine *engine, struct mrc_pending *set, uint32_t index);
