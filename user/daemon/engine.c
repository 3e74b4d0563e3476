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
#include "daemon/idling.h"
#include "io/loop.h"

#define STOP_PATIENCE SECOND

_Static_assert(MAX_BURST <= PORT_ROOM, "a burst fits a queue that has room");
_Static_assert(DATAGRAM_MAX_FRAME <= PORT_MAX_FRAME, "a packet fits a frame");

static struct engine *engine_of(struct device *device)
{
	return CONTAINER_OF(device, struct engine, device);
}

void engine_report(struct engine *engine, enum engine_report kind)
{
	mrc_fetch_or(&engine->reports.kinds, kind);
	eventfd_ring(engine->report_fd);
}

static void report_index(struct engine *engine, struct mrc_pending *set, uint32_t index)
{
	uint32_t never_sleeps = 0;

	mrc_pending_add(set, index, &never_sleeps);
	eventfd_ring(engine->report_fd);
}

static uint8_t *next_frame(struct device *device, uint32_t lane, uint32_t length)
{
	return outlet_next_frame(&engine_of(device)->outlet, lane, length);
}

static void commit(struct device *device, uint32_t lane, uint32_t length)
{
	outlet_commit(&engine_of(device)->outlet, lane, length, device->now);
}

static bool lend(struct device *device, uint32_t lane, const struct mrc_envelope *envelope,
		 const struct datagram *datagram)
{
	return outlet_lend(&engine_of(device)->outlet, lane, envelope, datagram, device->now);
}

static void recall(struct device *device)
{
	outlet_drain(&engine_of(device)->outlet);
}

static uint8_t choose_thread(struct device *device)
{
	return outlet_choose_thread(&engine_of(device)->outlet);
}

static void on_endpoint_failed(struct device *device, struct endpoint *endpoint)
{
	report_index(engine_of(device), &engine_of(device)->reports.qps, endpoint->shared->index);
}

static void on_tag_trouble(struct device *device, struct tag *tag)
{
	report_index(engine_of(device), &engine_of(device)->reports.tags, tag->setup.index);
}

/* Searches the list that starts with `ping`. */
static struct engine_ping *find_ping(struct engine_ping *ping, const struct echo *response)
{
	while (ping && !(ping->sent_at && !ping->is_answered &&
			 ping->request.identifier == response->identifier &&
			 ping->request.timestamp == response->timestamp))
		ping = LIST_NEXT(ping, link);
	return ping;
}

static void on_echo_response(struct device *device, const struct echo *echo)
{
	struct engine_ping *ping = find_ping(LIST_FIRST(&engine_of(device)->pings), echo);

	ping = ping ? ping : find_ping(LIST_FIRST(&engine_of(device)->proofs), echo);
	if (!ping) {
		device->counters.drop_unexpected++;
		return;
	}
	mrc_store(&ping->is_answered, true);
	ping->is_intact = echo->payload_length == ping->request.payload_length &&
			  !memcmp(echo->payload, ping->request.payload, echo->payload_length);
	ping->reply = (struct mroce_ping_reply){
		.rtt_ns = device->now - ping->sent_at,
		.state = echo->state,
		.flows = echo->flows,
		.active_ports = echo->active_ports,
		.payload_length = echo->payload_length,
	};
	engine_report(engine_of(device), REPORT_PING);
}

static const struct device_ops device_ops = {
	.next_frame = next_frame,
	.commit = commit,
	.on_endpoint_failed = on_endpoint_failed,
	.on_tag_trouble = on_tag_trouble,
	.on_echo_response = on_echo_response,
	.lend = lend,
	.recall = recall,
	.choose_thread = choose_thread,
};

static void on_cq_news(void *context, uint32_t index)
{
	struct engine *engine = context;
	struct engine_cq *cq = engine->cqs[index];

	if (!cq)
		return;
	if (cq->wake_fd >= 0)
		channel_send(cq->wake_fd, "", 1, NULL);
	if (!cq->is_reported && mrc_load(&engine->device.tables->cqs[index].overflowed)) {
		cq->is_reported = true;
		report_index(engine, &engine->reports.cqs, index);
	}
}

bool engine_take_cq_news(struct engine *engine)
{
	return mrc_pending_drain(&engine->device.tables->bell->cqs, on_cq_news, engine);
}

static void watch_arrival(struct outlet *outlet, uint32_t port, const uint8_t *frame,
			  uint32_t length)
{
	outlet->traffic[port].frames_received++;
	outlet->traffic[port].bytes_received += length;
	if (outlet->tap)
		tap_frame(outlet->tap, port, frame, length);
}

static void on_tapped_looped(void *context, const uint8_t *frame, uint32_t length)
{
	struct engine *engine = context;

	tap_frame(engine->outlet.tap, MRC_TAP_LOOPED, frame, length);
	device_take_frame(&engine->device, frame, length);
}

static bool take_looped(struct engine *engine)
{
	return engine->outlet.tap
		       ? loopback_drain(&engine->device.loopback, on_tapped_looped, engine)
		       : device_take_looped(&engine->device);
}

static void on_frame(void *context, const uint8_t *frame, uint32_t length)
{
	struct device *device = context;

	/* XDP has counted and tapped what it hands over. */
	if (!device->receiver.is_behind_xdp)
		watch_arrival(&engine_of(device)->outlet, device->ingress_port, frame, length);
	device->now = clock_now();
	device_take_frame(device, frame, length);
	engine_of(device)->frame_at = device->now;
}

/* One system call, in place of one for each socket. The other events only serve to end a sleep. */
static uint32_t readable_ports(const struct engine *engine)
{
	struct epoll_event events[4 * MRC_MAX_PORTS];
	uint32_t ports = 0;

	for (int i = epoll_wait(engine->epoll_fd, events, ARRAY_LENGTH(events), 0); i > 0; i--)
		ports |= events[i - 1].data.u32;
	return ports;
}

static bool receive_frames(struct engine *engine)
{
	uint64_t purges = mrc_load(&engine->device.tables->bell->purges);
	uint32_t ports =
		engine->asks_before_receiving ? readable_ports(engine) : engine->outlet.ports.open;
	bool had_frames = false;

	FOR_EACH_BIT(number, ports) {
		engine->device.ingress_port = (uint32_t)number;
		had_frames |=
			port_receive(engine->outlet.ports.port[number], on_frame, &engine->device);
	}
	if (!had_frames || ++engine->rounds_since > PORT_DRAIN_ROUNDS) {
		engine->device.receiver.purges_done = had_frames ? engine->purges_seen : purges;
		engine->purges_seen = purges;
		engine->rounds_since = 0;
	}
	return had_frames;
}

static void flush(struct engine *engine, uint64_t now)
{
	outlet_flush(&engine->outlet, now);
	engine->device.counters.tx_queue_stuck += outlet_take_dropped(&engine->outlet);
}

/* Acknowledgments are looked at again once this thread has a batch, or each feeder has two. */
static bool transmit(struct engine *engine)
{
	struct device *device = &engine->device;
	struct outlet *outlet = &engine->outlet;
	uint64_t own_end = outlet->frames + PORT_BATCH;
	uint32_t most = PORT_BATCH * (2 * outlet->thread_count - 1);
	uint32_t queued = 0;

	outlet_set_ready(outlet, device->ports.ready);
	device->own_delay = outlet->delay;
	while (outlet->frames < own_end && queued < most && device_can_transmit(device) &&
	       outlet_has_room(outlet)) {
		device->now = clock_now();
		queued += device_transmit(device);
	}
	return queued;
}

void engine_catch_up(struct engine *engine)
{
	struct device *device = &engine->device;

	device->now = clock_now();
	take_looped(engine);
	for (uint32_t round = 0; round < PORT_DRAIN_ROUNDS && receive_frames(engine); round++)
		continue;
	flush(engine, device->now);
}

bool engine_run_round(struct engine *engine, uint64_t now)
{
	struct device *device = &engine->device;
	struct engine_client *client;

	device->now = now;

	enum outlet_lag lag = outlet_check_lag(&engine->outlet, now);
	bool was_busy = take_looped(engine);

	was_busy |= receive_frames(engine);
	was_busy |= device_take_news(device);
	if (lag == OUTLET_ON_TIME)
		device_run_timers(device);
	was_busy |= engine_take_cq_news(engine);
	LIST_FOREACH(client, &engine->clients, link)
		was_busy |= device_take_doorbell(device, &client->space->core, client->doorbell);
	was_busy |= lag != OUTLET_BEHIND && transmit(engine);
	outlet_note_pressure(&engine->outlet, device_can_transmit(device), lag == OUTLET_BEHIND,
			     device->now);
	flush(engine, now);
	return was_busy;
}

/* Says whether the engine sleeps. Returns whether anyone has rung who might not know. */
static bool announce_sleep(struct engine *engine, uint32_t is_asleep)
{
	struct mrc_bell *bell = engine->device.tables->bell;
	struct engine_client *client;

	mrc_exchange(&bell->sleeping, is_asleep);

	bool has_news = mrc_load(&bell->qps.groups) || mrc_load(&bell->tags.groups) ||
			mrc_load(&bell->cqs.groups) ||
			mrc_load(&bell->purges) != engine->device.receiver.purges_done;

	LIST_FOREACH(client, &engine->clients, link) {
		mrc_exchange(&client->doorbell->sleeping, is_asleep);
		has_news |= mrc_load(&client->doorbell->tags.groups) ||
			    mrc_load(&client->doorbell->srqs.groups);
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

static uint64_t next_deadline(struct engine *engine, uint64_t now)
{
	if (device_can_transmit(&engine->device) && outlet_await_room(&engine->outlet))
		return now;
	return MIN(device_deadline(&engine->device), port_set_deadline(&engine->outlet.own));
}

/* There is no lull for a daemon that takes the responses itself. */
static uint64_t patience(const struct engine *engine, uint64_t now)
{
	const struct device *device = &engine->device;

	return now < device->lull_until && now - engine->frame_at > device->settings->spin
		       ? 0
		       : idling_patience(device->settings->spin, engine->next_yield, now);
}

static void *run(void *argument)
{
	struct engine *engine = argument;
	uint64_t idle_since = 0;
	bool was_busy = false;

	/* The default slack of 50 us is a good part of a retransmission timeout. */
	prctl(PR_SET_TIMERSLACK, MICROSECOND);
	pthread_setname_np(pthread_self(), "mroced-engine");
	engine_lock(engine);
	while (!engine->is_stopping) {
		uint64_t now = clock_now();

		if (was_busy)
			idle_since = now;
		was_busy = engine_run_round(engine, now);
		if (!TAILQ_EMPTY(&engine->device.busy_spaces)) {
			was_busy = true;
			if (!copier_run_next(&engine->copier))
				break;
			flush(engine, now);
		}
		if (mrc_peek(&engine->lock_is_wanted))
			pthread_cond_wait(&engine->lock_is_free, &engine->lock);
		else if (!was_busy && now - idle_since >= patience(engine, now))
			sleep_until(engine, next_deadline(engine, now));
		else if (!was_busy)
			idling_spin(&engine->next_yield, engine->device.now, now - idle_since);
	}
	engine_leave(engine);
	return NULL;
}

void engine_lock(struct engine *engine)
{
	mrc_fetch_add(&engine->lock_is_wanted, 1);
	pthread_mutex_lock(&engine->lock);
	mrc_fetch_add(&engine->lock_is_wanted, UINT32_MAX);
	engine->device.now = clock_now();
}

void engine_unlock(struct engine *engine)
{
	pthread_cond_broadcast(&engine->lock_is_free);
	pthread_mutex_unlock(&engine->lock);
	eventfd_ring(engine->kick_fd);
}

static int spawn(struct engine *engine, uint32_t place, void *(*start)(void *argument),
		 void *argument)
{
	pthread_t thread;
	int error = placement_start(&engine->placement, place, &thread, start, argument);

	if (error)
		return error;
	pthread_detach(thread);
	engine->threads++;
	return 0;
}

int engine_spawn(struct engine *engine, void *(*start)(void *argument), void *argument)
{
	return spawn(engine, PLACE_ANYWHERE, start, argument);
}

/* Rings while it still has the lock, since the engine may be gone right after. */
void engine_leave(struct engine *engine)
{
	engine->threads--;
	eventfd_ring(engine->kick_fd);
	pthread_cond_broadcast(&engine->lock_is_free);
	pthread_mutex_unlock(&engine->lock);
}

int engine_lead(struct engine *engine)
{
	return spawn(engine, 0, run, engine);
}

/* Eventfds are edge-triggered and never read: a client could make a read of its own one block. */
static int wake_on(struct engine *engine, int fd, uint32_t trigger, uint32_t port_bit)
{
	struct epoll_event event = {.events = EPOLLIN | trigger, .data.u32 = port_bit};

	if (epoll_ctl(engine->epoll_fd, EPOLL_CTL_ADD, fd, &event))
		return FAIL_ERRNO("cannot watch a descriptor");
	return 0;
}

int engine_add_port(struct engine *engine, uint32_t number, struct port *port)
{
	engine->asks_before_receiving =
		engine->outlet.ports.open && port->backend->receives_by_system_call;

	int error = outlet_add_port(&engine->outlet, number, port);

	for (uint32_t i = 0; !error && i < port_fd_count(port); i++)
		error = wake_on(engine, port_fd(port, i), 0, 1u << number);
	return error;
}

void engine_remove_port(struct engine *engine, uint32_t number)
{
	const struct port *port = engine->outlet.ports.port[number];

	for (uint32_t i = 0; port && i < port_fd_count(port); i++)
		epoll_ctl(engine->epoll_fd, EPOLL_CTL_DEL, port_fd(port, i), NULL);
	outlet_remove_port(&engine->outlet, number);
}

void engine_send_ping(struct engine *engine, struct engine_ping *ping,
		      const struct next_hop *next_hop)
{
	struct device *device = &engine->device;

	if (echo_request(device, next_hop, MRC_FIRST_ENTROPY_PORT | ping->request.flow,
			 &ping->request))
		ping->sent_at = device->now;
	flush(engine, device->now);
}

int engine_add_client(struct engine *engine, struct engine_client *client)
{
	int error = wake_on(engine, client->doorbell_fd, EPOLLET, 0);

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

	int error = wake_on(engine, engine->kick_fd, EPOLLET, 0);

	if (!error && wake_map_fd >= 0)
		error = wake_on(engine, wake_map_fd, 0, 0);
	return error;
}

void engine_quiesce(struct engine *engine)
{
	maps_quiesce(engine->maps);
	outlet_drain(&engine->outlet);
}

static void quiesce(struct device *device)
{
	engine_quiesce(engine_of(device));
}

static int start_feeders(struct engine *engine, const struct settings *settings,
			 const cpu_set_t *cpus, bool has_bulk)
{
	int error = placement_init(&engine->placement, cpus, (uint32_t)settings->engine_threads);

	if (!error && has_bulk && !settings->engine_threads)
		placement_add_spare(&engine->placement);
	while (!error && engine->outlet.thread_count < engine->placement.thread_count)
		error = outlet_add_feeder(&engine->outlet, &engine->placement, settings->spin,
					  engine->kick_fd);
	return error;
}

int engine_start(struct engine *engine, const struct settings *settings, struct maps *maps,
		 const cpu_set_t *cpus, bool has_bulk)
{
	int wake_map_fd = maps->fd[MAP_WAKE]; /* -1 where there is no XDP */

	engine->maps = maps;
	pthread_mutex_init(&engine->lock, NULL);
	pthread_cond_init(&engine->lock_is_free, NULL);
	copier_init(&engine->copier, engine);
	outlet_init(&engine->outlet);

	int error = open_descriptors(engine, wake_map_fd);

	error = error ? error : start_feeders(engine, settings, cpus, has_bulk);
	if (!error)
		error = device_init(&engine->device, &device_ops, settings, &maps->tables);
	if (error)
		return error;
	engine->device.quiesce = quiesce;
	engine->device.receiver.is_behind_xdp = wake_map_fd >= 0;
	engine_lock(engine);
	error = engine_lead(engine);
	engine_unlock(engine);
	return error;
}

bool engine_stop(struct engine *engine)
{
	uint64_t end = clock_now() + STOP_PATIENCE;
	struct timespec deadline = {(time_t)(end / SECOND), (long)(end % SECOND)};

	if (!engine->maps)
		return true;
	engine_lock(engine);
	engine->is_stopping = true;
	copier_stop(&engine->copier);
	engine_unlock(engine);
	pthread_mutex_lock(&engine->lock);
	while (engine->threads) {
		/* The lock is kept, so that a thread which comes back late gets no further. */
		if (pthread_cond_clockwait(&engine->lock_is_free, &engine->lock, CLOCK_MONOTONIC,
					   &deadline))
			break;
	}
	outlet_close(&engine->outlet);
	if (engine->threads)
		return false;
	pthread_mutex_unlock(&engine->lock);
	ring_buffer__free(engine->wake_ring);
	device_free(&engine->device);
	close_fd(&engine->epoll_fd);
	close_fd(&engine->kick_fd);
	close_fd(&engine->report_fd);
	return true;
}
