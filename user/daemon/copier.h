/*
 * Carrying out the device's copies to and from ordinary memory.
 *
 * The engine's thread does that itself, since a second thread would cost more than the copy. But a
 * page of a file, or one that the client serves by hand, can block it. A watchdog then starts a new
 * thread for the engine, and for a while that user's batches each get a thread of their own.
 */
#pragma once

#include <semaphore.h>
#include <sys/types.h>

#include "core/space.h"
#include "io/wary.h"

#define COPIER_USER_GROUPS 256

struct engine;

struct client_space {
	struct space core;
	struct copier *copier;
	int fd; /* the client's /proc/self/mem, or -1 */
	bool is_checked;
	bool is_genuine;
	bool is_abandoned;
	bool is_released;      /* the batch that is running frees it */
	int client_fd;	       /* once it is released: closing it ends the context */
	struct wary_hold hold; /* from then on */
	uid_t uid;
};

struct copier {
	struct engine *engine;
	uint32_t serial;	      /* odd while the engine's thread is copying */
	struct client_space *current; /* and for whom */
	pid_t thread;
	clockid_t thread_clock;
	/* By user, or one could open context after context to hold the engine up. */
	uint64_t slow_until[COPIER_USER_GROUPS];
	bool has_watchdog;
	uint32_t watchdog_sleeps;
	sem_t watchdog_wake;
};

/* All need the engine's lock. */

void copier_init(struct copier *copier, struct engine *engine);
void copier_stop(struct copier *copier);

/* Returns NULL if there is no memory. */
struct client_space *copier_create_space(struct copier *copier, uid_t uid);

/* Takes over `fd` if it succeeds. */
int copier_open_space(struct client_space *space, int fd);

/*
 * Call the one before its endpoints are removed, and the other after. The first accepts NULL.
 * `client_fd` is closed once no copy is running.
 */
void copier_abandon_space(struct client_space *space);
void copier_release_space(struct client_space *space, int client_fd);

/*
 * For the engine's thread, when a space is busy. Returns false if another thread has taken its
 * place meanwhile.
 */
bool copier_run_next(struct copier *copier);
