/*
 * The data-path thread. It runs the device: gives it the ports' frames, the clients' doorbells and
 * the time, and sends what it makes, with the help of any feeders.
 *
 * The thread holds the engine's lock whenever it is awake, and gives it up between two rounds if
 * asked. Any other thread takes it to touch anything in this file or in the device.
 */
#pragma once

#include <pthread.h>

#include "core/echo.h"
#include "daemon/copier.h"
#include "daemon/outlet.h"
#include "daemon/placement.h"
#include "io/maps.h"

struct engine_client {
	LIST_ENTRY(engine_client) link;
	struct engine *engine;
	struct mrc_doorbell *doorbell;
	int doorbell_fd;
	struct client_space *space;
};

struct engine_cq {
	int wake_fd; /* or -1 */
	bool is_reported;
};

/* An echo request that awaits its response. */
struct engine_ping {
	LIST_ENTRY(engine_ping) link;
	struct echo request;
	uint64_t sent_at; /* zero until it has left */
	bool is_answered;
	bool is_intact;
	struct mroce_ping_reply reply;
};

enum engine_report {
	REPORT_PING = 1 << 0,  /* one is answered */
	REPORT_SPACE = 1 << 1, /* one that is paused has finished its batch */
};

/* What the control thread has to look at. */
struct engine_reports {
	uint32_t kinds; /* enum engine_report */
	struct mrc_pending qps;
	struct mrc_pending tags;
	struct mrc_pending cqs;
};

struct engine {
	struct device device;
	struct maps *maps;
	struct outlet outlet;
	struct placement placement;
	bool asks_before_receiving; /* which ports have frames */
	struct copier copier;
	LIST_HEAD(, engine_client) clients;
	LIST_HEAD(, engine_ping) pings;	 /* clients' */
	LIST_HEAD(, engine_ping) proofs; /* of QPs' pairs */
	/*
	 * Only the control thread changes this and the device's like it, so it reads them freely.
	 */
	struct engine_cq *cqs[MRC_MAX_CQS];
	/* Rule 7 of proto/state.h: a count of purges, and the rounds since it was read. */
	uint64_t purges_seen;
	uint32_t rounds_since;
	uint64_t next_yield;
	uint64_t frame_at; /* when it last took one from a port */

	struct engine_reports reports;
	int report_fd; /* an eventfd that says there are some */

	pthread_mutex_t lock;
	pthread_cond_t lock_is_free;
	uint32_t lock_is_wanted;
	uint32_t threads; /* the one that runs the rounds, and the copier's */
	bool is_stopping;
	int epoll_fd;
	int kick_fd;
	struct ring_buffer *wake_ring;
};

/*
 * `cpus` are those for its threads, or none to leave that to the kernel. `has_bulk` says that ports
 * may take bulk from any thread.
 */
int engine_start(struct engine *engine, const struct settings *settings, struct maps *maps,
		 const cpu_set_t *cpus, bool has_bulk);

/*
 * Returns false if a thread is still blocked on a client's memory. That thread touches nothing but
 * the engine, which must then never be freed.
 */
bool engine_stop(struct engine *engine);

/* Also sets the device's time. */
void engine_lock(struct engine *engine);
void engine_unlock(struct engine *engine);

/*
 * Returns once neither XDP nor a feeder uses what was taken away before. Rule 5 of proto/state.h.
 * It needs no lock.
 */
void engine_quiesce(struct engine *engine);

/* The rest need the lock. */

int engine_add_port(struct engine *engine, uint32_t number, struct port *port);

/* Also after a failure to add it, or with no attempt. */
void engine_remove_port(struct engine *engine, uint32_t number);

/* Sends an echo request at once, and sets `sent_at` if it could. */
void engine_send_ping(struct engine *engine, struct engine_ping *ping,
		      const struct next_hop *next_hop);

/* Wakes the clients whose queues have had a completion. Returns whether there were any. */
bool engine_take_cq_news(struct engine *engine);

/* Takes the frames that have come, for the control thread, which can outrun the engine's. */
void engine_catch_up(struct engine *engine);

int engine_add_client(struct engine *engine, struct engine_client *client);
void engine_remove_client(struct engine *engine, struct engine_client *client);

void engine_report(struct engine *engine, enum engine_report kind);

/* Starts a thread, which ends by calling engine_leave() with the lock held. */
int engine_spawn(struct engine *engine, void *(*start)(void *argument), void *argument);
void engine_leave(struct engine *engine);

/* One round, without the copies. Returns whether there was anything to do. */
bool engine_run_round(struct engine *engine, uint64_t now);

/* Starts a thread that runs the rounds. */
int engine_lead(struct engine *engine);
