#include "daemon/copier.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/channel.h"
#include "base/clock.h"
#include "daemon/engine.h"
#include "io/procmem.h"

/* A copy holds the engine for at most twice this if it sleeps, and three times if it computes. */
#define WATCHDOG_INTERVAL (5 * MILLISECOND)
/* Shorter waits, as for the lock on the client's mappings, are not worth a thread. */
#define SHORT_WAIT (200 * MICROSECOND)
/* A user stays off the engine's thread this many times as long as it blocked, or a second. */
#define PENALTY_FACTOR 100
#define MAX_PENALTY SECOND

void copier_init(struct copier *copier, struct engine *engine)
{
	*copier = (struct copier){.engine = engine};
	sem_init(&copier->watchdog_wake, 0, 0);
}

void copier_stop(struct copier *copier)
{
	sem_post(&copier->watchdog_wake);
}

struct client_space *copier_create_space(struct copier *copier, uid_t uid)
{
	struct client_space *space = malloc(sizeof(*space));

	if (!space)
		return NULL;
	space_init(&space->core, &copier->engine->device);
	space->copier = copier;
	space->fd = -1;
	space->is_checked = space->is_genuine = space->is_abandoned = space->is_released = false;
	space->uid = uid;
	return space;
}

static void free_space(struct client_space *space)
{
	space_free(&space->core);
	wary_close_passed(space->fd, space->uid);
	wary_close(space->client_fd, space->uid);
	wary_end_hold(&space->hold);
	free(space);
}

void copier_abandon_space(struct client_space *space)
{
	if (!space)
		return;
	space->is_abandoned = true;
	space_pause(&space->core, true);
}

void copier_release_space(struct client_space *space, int client_fd)
{
	wary_begin_hold(&space->hold, space->uid);
	space->client_fd = client_fd;
	space->is_released = true;
	if (!space->core.is_running)
		free_space(space);
}

static uint64_t *slow_until(const struct client_space *space)
{
	return &space->copier->slow_until[space->uid % COPIER_USER_GROUPS];
}

static void penalise(struct client_space *space, uint64_t blocked_for)
{
	uint64_t until =
		space->copier->engine->device.now + MIN(PENALTY_FACTOR * blocked_for, MAX_PENALTY);

	*slow_until(space) = MAX(*slow_until(space), until);
}

static bool is_asleep(pid_t thread)
{
	char text[64];

	snprintf(text, sizeof(text), "/proc/self/task/%d/stat", thread);

	int fd = open(text, O_RDONLY | O_CLOEXEC);
	ssize_t length = fd < 0 ? -1 : read(fd, text, sizeof(text) - 1);

	close_fd(&fd);
	text[MAX(length, 0)] = '\0';
	return !strstr(text, ") R");
}

/*
 * For a copy that has lasted: false if its thread only waits for a CPU, since another would just
 * wait with it. `*used_before` is NEVER at the first look.
 */
static bool is_stalling(struct copier *copier, uint64_t *used_before)
{
	uint64_t used = clock_read(mrc_peek(&copier->thread_clock));

	*used_before = MIN(*used_before, used);
	return is_asleep(mrc_peek(&copier->thread)) || used - *used_before >= WATCHDOG_INTERVAL / 2;
}

static void take_over(struct copier *copier)
{
	if (engine_lead(copier->engine))
		return;
	penalise(copier->current, 2 * WATCHDOG_INTERVAL);
	copier->engine->device.counters.ordinary_stalls++;
	mrc_store(&copier->serial, copier->serial + 1);
}

static void sleep_while_idle(struct copier *copier, uint32_t serial)
{
	mrc_exchange(&copier->watchdog_sleeps, 1);
	if (mrc_load(&copier->serial) == serial)
		sem_wait(&copier->watchdog_wake);
}

static void *watch(void *argument)
{
	const struct timespec interval = {.tv_nsec = WATCHDOG_INTERVAL};
	struct copier *copier = argument;
	struct engine *engine = copier->engine;

	pthread_setname_np(pthread_self(), "mroced-watchdog");
	for (uint64_t used_before = NEVER;;) {
		uint32_t serial = mrc_load(&copier->serial);

		nanosleep(&interval, NULL);
		if (mrc_load(&copier->serial) != serial) {
			used_before = NEVER;
			continue;
		}
		if (serial & 1 && !is_stalling(copier, &used_before))
			continue;
		used_before = NEVER;
		engine_lock(engine);
		if (engine->is_stopping)
			break;
		if (copier->serial == serial && serial & 1)
			take_over(copier);
		engine_unlock(engine);
		if (!(serial & 1))
			sleep_while_idle(copier, serial);
	}
	engine_leave(engine);
	return NULL;
}

int copier_open_space(struct client_space *space, int fd)
{
	struct copier *copier = space->copier;
	int error = copier->has_watchdog ? 0 : engine_spawn(copier->engine, watch, copier);

	if (error)
		return error;
	copier->has_watchdog = true;
	space->fd = fd;
	return 0;
}

static long times_blocked(void)
{
	struct rusage usage = {0};

	getrusage(RUSAGE_THREAD, &usage);
	return usage.ru_nvcsw;
}

/*
 * Needs no lock. Returns the time it took if it blocked; being preempted is not the client's fault.
 */
static uint64_t copy(struct client_space *space)
{
	struct space *core = &space->core;
	uint64_t start = clock_now();
	long blocked = times_blocked();

	if (!space->is_checked)
		space->is_genuine = procmem_is_genuine(space->fd);
	space->is_checked = true;
	if (space->is_genuine)
		procmem_copy(space->fd, core->copies, core->copy_count);
	for (uint32_t i = 0; !space->is_genuine && i < core->copy_count; i++)
		core->copies[i].has_failed = true;

	uint64_t time = clock_now() - start;

	return time > SHORT_WAIT && times_blocked() != blocked ? time : 0;
}

static void finish(struct client_space *space, uint64_t blocked_for)
{
	struct engine *engine = space->copier->engine;

	if (blocked_for)
		penalise(space, blocked_for);
	if (space->is_abandoned) {
		space->core.is_running = false;
		if (space->is_released)
			free_space(space);
		return;
	}
	space_finish(&space->core);
	if (space->core.is_paused)
		engine_report(engine, REPORT_SPACE);
}

static void *copy_apart(void *argument)
{
	struct client_space *space = argument;
	struct engine *engine = space->copier->engine;

	pthread_setname_np(pthread_self(), "mroced-copy");

	uint64_t blocked_for = copy(space);

	engine_lock(engine);
	finish(space, blocked_for);
	engine_leave(engine);
	return NULL;
}

/* Tells the watchdog which thread to look at. */
static void name_thread(struct copier *copier)
{
	static _Thread_local pid_t thread;
	static _Thread_local clockid_t clock;

	if (!thread) {
		thread = gettid();
		pthread_getcpuclockid(pthread_self(), &clock);
	}
	mrc_store(&copier->thread, thread);
	mrc_store(&copier->thread_clock, clock);
}

static bool copy_here(struct copier *copier, struct client_space *space)
{
	struct engine *engine = copier->engine;

	name_thread(copier);

	uint32_t serial = mrc_fetch_add(&copier->serial, 1) + 1;

	copier->current = space;
	if (mrc_must_wake(&copier->watchdog_sleeps))
		sem_post(&copier->watchdog_wake);
	pthread_mutex_unlock(&engine->lock);

	uint64_t blocked_for = copy(space);

	engine_lock(engine);

	bool is_leader = copier->serial == serial;

	if (is_leader)
		mrc_store(&copier->serial, serial + 1);
	finish(space, blocked_for);
	return is_leader;
}

bool copier_run_next(struct copier *copier)
{
	struct engine *engine = copier->engine;
	struct space *core = space_begin_next(&engine->device);
	struct client_space *space = CONTAINER_OF(core, struct client_space, core);

	if (!core->copy_count) {
		finish(space, 0);
		return true;
	}
	if (engine->device.now < *slow_until(space) && !engine_spawn(engine, copy_apart, space))
		return true;
	return copy_here(copier, space);
}
