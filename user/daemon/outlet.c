#include "daemon/outlet.h"

#include "base/clock.h"
#include "core/ports.h"

#define FOR_EACH_FEEDER(each, outlet)                                                         \
	for (struct feeder *const *each##_at = (outlet)->feeders + 1, *(each);                \
	     each##_at < (outlet)->feeders + (outlet)->thread_count && ((each) = *each##_at); \
	     each##_at++)

/* With fewer packets, a feeder would run dry while the first thread sends its own. */
#define FEEDER_SUPPLY 48

/* A feeder works off its supply sooner than the first, and a time slice ends before the last. */
#define LATE_AFTER (200 * MICROSECOND)
#define BEHIND_AFTER (400 * MICROSECOND)
#define LONGEST_LAG (4 * MILLISECOND)
/* For as long as it shows in the smoothed round trips. */
#define DELAY_MEMORY (2 * MILLISECOND)

void outlet_init(struct outlet *outlet)
{
	outlet->thread_count = 1;
	outlet->avoided_cpu = -1;
}

void outlet_close(struct outlet *outlet)
{
	while (outlet->thread_count > 1)
		feeder_stop(outlet->feeders[--outlet->thread_count]);
}

/* Another thread takes over from one that blocks in ordinary memory, which spoils one verdict. */
static uint64_t read_cpu(void *context)
{
	const struct feeder *spare = context;

	return clock_read(CLOCK_THREAD_CPUTIME_ID) + clock_read(spare->cpu_clock);
}

int outlet_add_feeder(struct outlet *outlet, const struct placement *placement, uint64_t spin,
		      int room_fd)
{
	int error = feeder_start(&outlet->feeders[outlet->thread_count], placement,
				 outlet->thread_count, spin, room_fd);

	if (error)
		return error;
	outlet->has_spare = placement->has_spare;
	if (outlet->has_spare)
		outlet->pressure = (struct pressure){
			.read_cpu = read_cpu, .context = outlet->feeders[outlet->thread_count]};
	outlet->thread_count++;
	return 0;
}

static void tap_port(struct port *port, uint32_t number, struct tap *tap)
{
	for (uint32_t i = 0; i < MAX(port->share_count, 1); i++) {
		port_share(port, i)->number = number;
		port_share(port, i)->tap = tap;
	}
}

void outlet_set_tap(struct outlet *outlet, struct tap *tap)
{
	outlet_hold(outlet);
	outlet->tap = tap;
	FOR_EACH_BIT(number, outlet->ports.open)
		tap_port(outlet->ports.port[number], (uint32_t)number, tap);
	outlet_release(outlet);
}

static void add_sent(struct mrc_traffic *traffic, struct port *port)
{
	for (uint32_t i = 0; port && i < MAX(port->share_count, 1); i++) {
		traffic->frames_sent += port_share(port, i)->frames_sent;
		traffic->bytes_sent += port_share(port, i)->bytes_sent;
	}
}

struct mrc_traffic outlet_traffic(struct outlet *outlet, uint32_t number)
{
	struct mrc_traffic traffic = outlet->traffic[number];

	outlet_hold(outlet);
	add_sent(&traffic, outlet->ports.port[number]);
	outlet_release(outlet);
	return traffic;
}

int outlet_add_port(struct outlet *outlet, uint32_t number, struct port *port)
{
	/* The first thread has the protocol to run as well, so it is the last to get a queue. */
	int error = port_split(port, outlet->thread_count, outlet->thread_count - outlet->has_spare,
			       1 + number * port->way_count);

	if (error)
		return error;
	tap_port(port, number, outlet->tap);
	port_set_put(&outlet->ports, number, port);
	port_set_put(&outlet->own, number, port);
	for (uint32_t i = 1; i < outlet->thread_count; i++)
		feeder_set_port(outlet->feeders[i], number, port_share(port, i));
	return 0;
}

void outlet_remove_port(struct outlet *outlet, uint32_t number)
{
	struct port *port = outlet->ports.port[number];

	outlet->diverted &= ~(1u << number);
	port_set_put(&outlet->ports, number, NULL);
	port_set_put(&outlet->own, number, NULL);
	FOR_EACH_FEEDER(feeder, outlet)
		feeder_set_port(feeder, number, NULL);
	add_sent(&outlet->traffic[number], port);
}

void outlet_divert(struct outlet *outlet, uint32_t number, uint32_t to)
{
	outlet->diverted |= 1u << number;
	outlet->diverted_to[number] = (uint8_t)to;
}

static uint32_t follow_diversion(const struct outlet *outlet, uint32_t lane)
{
	uint32_t number = lane_port(lane);

	if (!(outlet->diverted >> number & 1))
		return lane;
	return lane_on(outlet->diverted_to[number], lane);
}

void outlet_set_ready(struct outlet *outlet, uint32_t ports)
{
	FOR_EACH_BIT(number, ports & outlet->diverted)
		ports |= 1u << outlet->diverted_to[number];
	if (ports == outlet->ready_ports)
		return;
	outlet->ready_ports = ports;
	FOR_EACH_FEEDER(feeder, outlet)
		mrc_store(&feeder->ready_ports, ports);
}

/* NULL if the lane is the first thread's, or its port is not open. */
static struct feeder *feeder_of(const struct outlet *outlet, uint32_t lane)
{
	const struct port *port = outlet->ports.port[lane_port(lane)];

	if (!port)
		return NULL;
	if (lane & LANE_BULK && port->spreads_bulk)
		return outlet->feeders[lane_thread(lane)];
	return outlet->feeders[port_share_of(port, lane_source(lane))];
}

uint8_t *outlet_next_frame(struct outlet *outlet, uint32_t lane, uint32_t length)
{
	lane = follow_diversion(outlet, lane);

	struct feeder *feeder = feeder_of(outlet, lane);
	struct port *port = outlet->ports.port[lane_port(lane)];

	if (feeder)
		return feeder_next_frame(feeder, length);
	return port ? port_next_frame(port, lane_source(lane), length) : NULL;
}

void outlet_commit(struct outlet *outlet, uint32_t lane, uint32_t length, uint64_t now)
{
	lane = follow_diversion(outlet, lane);

	struct feeder *feeder = feeder_of(outlet, lane);

	if (feeder) {
		feeder_commit(feeder, lane, length, now);
		return;
	}
	port_commit(outlet->ports.port[lane_port(lane)], lane_source(lane), length);
	outlet->frames++;
}

bool outlet_lend(struct outlet *outlet, uint32_t lane, const struct mrc_envelope *envelope,
		 const struct datagram *datagram, uint64_t now)
{
	lane = follow_diversion(outlet, lane);

	struct feeder *feeder = feeder_of(outlet, lane);

	return feeder && feeder_lend(feeder, lane, envelope, datagram, now);
}

uint8_t outlet_choose_thread(const struct outlet *outlet)
{
	for (uint32_t i = 1; outlet->pressure.wants_help && i < outlet->thread_count; i++) {
		if (feeder_backlog(outlet->feeders[i]) < FEEDER_SUPPLY)
			return (uint8_t)i;
	}
	return 0;
}

void outlet_note_pressure(struct outlet *outlet, bool is_pressed, bool is_waiting, uint64_t now)
{
	pressure_note(&outlet->pressure, is_pressed, is_waiting, now);
	if (outlet->has_spare && outlet->pressure.wants_help)
		placement_keep_apart(outlet->feeders[outlet->thread_count - 1]->thread,
				     &outlet->avoided_cpu);
}

enum outlet_lag outlet_check_lag(struct outlet *outlet, uint64_t now)
{
	uint64_t oldest = now;

	FOR_EACH_FEEDER(feeder, outlet) {
		uint64_t since = feeder_waits_since(feeder);

		oldest = MIN(oldest, since);
	}

	uint32_t delay = (uint32_t)MIN(now - oldest, BEHIND_AFTER);

	if (delay >= outlet->delay || now - outlet->delay_at >= DELAY_MEMORY) {
		outlet->delay = delay;
		outlet->delay_at = now;
	}
	if (now - oldest < LATE_AFTER) {
		outlet->on_time_at = now;
		return OUTLET_ON_TIME;
	}
	if (now - outlet->on_time_at >= LONGEST_LAG)
		return OUTLET_ON_TIME;
	return now - oldest < BEHIND_AFTER ? OUTLET_LATE : OUTLET_BEHIND;
}

bool outlet_has_room(const struct outlet *outlet)
{
	FOR_EACH_FEEDER(feeder, outlet) {
		if (!feeder_has_room(feeder))
			return false;
	}
	return port_set_has_room(&outlet->own, outlet->ready_ports);
}

bool outlet_await_room(struct outlet *outlet)
{
	FOR_EACH_FEEDER(feeder, outlet) {
		if (!feeder_await_room(feeder))
			return false;
	}
	return port_set_has_room(&outlet->own, outlet->ready_ports);
}

void outlet_flush(struct outlet *outlet, uint64_t now)
{
	FOR_EACH_FEEDER(feeder, outlet)
		feeder_announce(feeder);
	port_set_flush(&outlet->own, now);
}

void outlet_drain(struct outlet *outlet)
{
	FOR_EACH_FEEDER(feeder, outlet)
		feeder_drain(feeder);
}

void outlet_hold(struct outlet *outlet)
{
	FOR_EACH_FEEDER(feeder, outlet)
		pthread_mutex_lock(&feeder->lock);
}

void outlet_release(struct outlet *outlet)
{
	FOR_EACH_FEEDER(feeder, outlet)
		pthread_mutex_unlock(&feeder->lock);
}

uint64_t outlet_frames(const struct outlet *outlet, uint32_t thread)
{
	return thread ? mrc_load(&outlet->feeders[thread]->frames) : outlet->frames;
}

uint64_t outlet_take_dropped(struct outlet *outlet)
{
	uint64_t before = outlet->dropped_seen;

	outlet->dropped_seen = 0;
	FOR_EACH_FEEDER(feeder, outlet)
		outlet->dropped_seen += mrc_load(&feeder->dropped);
	return outlet->dropped_seen - before;
}
