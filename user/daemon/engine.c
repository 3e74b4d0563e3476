/* The engine's rounds, its sleep, and its lock. */
#include "daemon/engine.h"

#include <bpf/libbpf.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "base/channel.h"
#include "base/clock.h"
#include "base/error.h"
#include "daemon/service.h"
#include "io/loop.h"

void engine_report(struct engine *engine, struct mrc_pending *set, uint32_t index)
{
	mrc_pending_add(set, index, &engine->reports.sleeping);
	eventfd_ring(engine->report_fd);
}

static void on_doorbell(void *context, uint32_t index)
{
	struct engine_client *client = context;
	struct engine_qp *qp = client->engine->qps[index];

	if (qp && qp->client == client)
		service_work_queues(client->engine, qp);
}

static void on_qp_news(void *context, uint32_t index)
{
	struct engine *engine = context;

	if (engine->qps[index])
		service_news(engine, engine->qps[index]);
}

static void on_cq_news(void *context, uint32_t index)
{
	struct engine *engine = context;
	struct engine_cq *cq = engine->cqs[index];

	if (!cq)
		return;
	if (cq->wake_fd >= 0)
		channel_send(cq->wake_fd, "", 1, NULL);
	if (!cq->is_reported && mrc_load(&engine->tables->cqs[index].overflowed)) {
		cq->is_reported = true;
		engine_report(engine, &engine->reports.cqs, index);
	}
}

static void on_frame(void *context, const uint8_t *frame, uint32_t length)
{
	service_frame(context, frame, length);
}

static bool receive_frames(struct engine *engine)
{
	uint32_t purges = mrc_load(&engine->tables->bell->purges);

	if (port_receive(engine->port, on_frame, engine))
		return true;
	engine->receiver.purges_done = purges;
	return false;
}

/* Returns whether there was anything to do. Timers come after all that could cancel them. */
static bool run_round(struct engine *engine, uint64_t now)
{
	struct mrc_bell *bell = engine->tables->bell;
	struct engine_client *client;
	bool was_busy = receive_frames(engine);

	was_busy |= mrc_pending_drain(&bell->qps, on_qp_news, engine);
	for (struct timer *timer; (timer = timers_pop(&engine->timers, now));)
		service_deadline(engine, CONTAINER_OF(timer, struct engine_qp, timer));
	was_busy |= mrc_pending_drain(&bell->cqs, on_cq_news, engine);
	LIST_FOREACH(client, &engine->clients, link)
		was_busy |= mrc_pending_drain(&client->doorbell->qps, on_doorbell, client);
	was_busy |= service_transmit(engine);
	port_flush(engine->port, now);
	return was_busy;
}

/* Says whether the engine sleeps. Returns whether anyone has rung who might not know. */
static bool announce_sleep(struct engine *engine, uint32_t is_asleep)
{
	struct mrc_bell *bell = engine->tables->bell;
	struct engine_client *client;

	mrc_exchange(&bell->sleeping, is_asleep);

	bool has_news = mrc_load(&bell->qps.groups) || mrc_load(&bell->cqs.groups) ||
			mrc_load(&bell->purges) != engine->receiver.purges_done;

	LIST_FOREACH(client, &engine->clients, link) {
		mrc_exchange(&client->doorbell->sleeping, is_asleep);
		has_news |= mrc_load(&client->doorbell->qps.groups) != 0;
	}
	return has_news;
}

static void sleep_until(struct engine *engine, uint64_t deadline)
{
	struct epoll_event events[16];
	struct timespec left;

	if (!announce_sleep(engine, 1)) {
		pthread_mutex_unlock(&engine->lock);
		epoll_pwait2(engine->epoll_fd, events, ARRAY_LENGTH(events),
			     clock_until(deadline, &left), NULL);
		pthread_mutex_lock(&engine->lock);
		if (engine->wake_ring)
			ring_buffer__consume(engine->wake_ring);
	}
	announce_sleep(engine, 0);
}

static uint64_t next_deadline(const struct engine *engine, uint64_t now)
{
	if (!TAILQ_EMPTY(&engine->ready) && port_has_room(engine->port))
		return now;
	return MIN(timers_next(&engine->timers), engine->port->flush_at);
}

static void *run(void *argument)
{
	struct engine *engine = argument;
	uint64_t idle_since = 0;
	bool was_busy = false;

	/* The default slack of 50 us is a good part of a retransmission timeout. */
	prctl(PR_SET_TIMERSLACK, MICROSECOND);
	pthread_mutex_lock(&engine->lock);
	while (!engine->is_stopping) {
		uint64_t now = clock_now();

		if (was_busy)
			idle_since = now;
		was_busy = run_round(engine, now);
		if (mrc_peek(&engine->lock_is_wanted))
			pthread_cond_wait(&engine->lock_is_free, &engine->lock);
		else if (!was_busy && now - idle_since >= engine->settings->spin)
			sleep_until(engine, next_deadline(engine, now));
		else if (!was_busy)
			cpu_relax();
	}
	pthread_mutex_unlock(&engine->lock);
	return NULL;
}

void engine_lock(struct engine *engine)
{
	mrc_exchange(&engine->lock_is_wanted, 1);
	pthread_mutex_lock(&engine->lock);
}

void engine_unlock(struct engine *engine)
{
	mrc_exchange(&engine->lock_is_wanted, 0);
	pthread_cond_signal(&engine->lock_is_free);
	pthread_mutex_unlock(&engine->lock);
	eventfd_ring(engine->kick_fd);
}

/* Eventfds are edge-triggered and never read: a client could make a read of its own one block. */
static int wake_on(struct engine *engine, int fd, uint32_t trigger)
{
	struct epoll_event event = {.events = EPOLLIN | trigger};

	if (epoll_ctl(engine->epoll_fd, EPOLL_CTL_ADD, fd, &event))
		return FAIL_ERRNO("cannot watch a descriptor");
	return 0;
}

int engine_add_client(struct engine *engine, struct engine_client *client)
{
	int error = wake_on(engine, client->doorbell_fd, EPOLLET);

	if (error)
		return error;
	client->engine = engine;
	LIST_INSERT_HEAD(&engine->clients, client, link);
	return 0;
}

void engine_remove_client(struct engine *engine, struct engine_client *client)
{
	if (!client->engine)
		return;
	epoll_ctl(engine->epoll_fd, EPOLL_CTL_DEL, client->doorbell_fd, NULL);
	LIST_REMOVE(client, link);
}

static int ignore_record(void *context UNUSED, void *record UNUSED, size_t bytes UNUSED)
{
	return 0;
}

static int open_descriptors(struct engine *engine, int wake_map_fd)
{
	engine->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	engine->kick_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	engine->report_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (wake_map_fd >= 0)
		engine->wake_ring = ring_buffer__new(wake_map_fd, ignore_record, NULL, NULL);
	if (engine->epoll_fd < 0 || engine->kick_fd < 0 || engine->report_fd < 0 ||
	    (wake_map_fd >= 0 && !engine->wake_ring))
		return FAIL_ERRNO("cannot set up the engine");

	int error = wake_on(engine, engine->kick_fd, EPOLLET);

	if (!error && wake_map_fd >= 0)
		error = wake_on(engine, wake_map_fd, 0);
	for (uint32_t i = 0; !error && i < port_fd_count(engine->port); i++)
		error = wake_on(engine, port_fd(engine->port, i), 0);
	return error;
}

int engine_start(struct engine *engine, const struct settings *settings,
		 const struct tables *tables, struct port *port, int wake_map_fd)
{
	engine->settings = settings;
	engine->tables = tables;
	engine->port = port;
	engine->receiver = (struct receiver){
		.tables = tables, .counters = &engine->counters, .is_behind_xdp = wake_map_fd >= 0};
	LIST_INIT(&engine->clients);
	TAILQ_INIT(&engine->ready);
	pthread_mutex_init(&engine->lock, NULL);
	pthread_cond_init(&engine->lock_is_free, NULL);

	int error = open_descriptors(engine, wake_map_fd);

	if (!error)
		error = timers_init(&engine->timers, MRC_MAX_QPS);
	if (error)
		return error;
	error = pthread_create(&engine->thread, NULL, run, engine);
	if (error)
		return FAIL(error, "cannot start a thread: %s", strerror(error));
	pthread_setname_np(engine->thread, "mroced-engine");
	engine->is_running = true;
	return 0;
}

void engine_stop(struct engine *engine)
{
	if (!engine->port)
		return;
	if (engine->is_running) {
		engine_lock(engine);
		engine->is_stopping = true;
		engine_unlock(engine);
		pthread_join(engine->thread, NULL);
	}
	ring_buffer__free(engine->wake_ring);
	timers_free(&engine->timers);
	close_fd(&engine->epoll_fd);
	close_fd(&engine->kick_fd);
	close_fd(&engine->report_fd);
}
