/* Real feeder threads, over a port that records what it is given. */
#include "daemon/outlet.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "../support/test.h"
#include "base/clock.h"
#include "core/ports.h"

#define THREADS 3
#define LANES 16
#define PAYLOAD_AT (MRC_FRAMING4_BYTES + sizeof(uint32_t))
/* Makes a packet one that no delay of a busy machine can make stale. */
#define FRESH (NEVER / 2)

struct lane {
	pthread_t thread;
	uint32_t count;
	bool is_wrong; /* a packet was out of order, or came from another thread */
};

static struct {
	struct outlet outlet;
	struct port port;
	struct lane lanes[LANES];
	uint32_t is_full;
	uint32_t marks; /* for every lane */
	int room_fd;
} rig;

static _Thread_local _Alignas(uint16_t) uint8_t frame[PORT_MAX_FRAME];

static uint8_t *next_frame(struct port *port UNUSED, uint32_t lane UNUSED, uint32_t length UNUSED)
{
	return frame;
}

static void commit(struct port *port UNUSED, uint32_t number, uint32_t length UNUSED)
{
	struct lane *lane = &rig.lanes[number % LANES];

	if (!lane->count)
		lane->thread = pthread_self();
	lane->is_wrong |= !pthread_equal(lane->thread, pthread_self()) ||
			  memcmp(frame + PAYLOAD_AT, &lane->count, sizeof(lane->count)) != 0;
	lane->count++;
}

static void flush(struct port *port, uint64_t now)
{
	port->is_congested = mrc_load(&rig.is_full);
	port->flush_at = port->is_congested ? now + MILLISECOND : NEVER;
}

static void close_port(struct port *port UNUSED)
{
}

static int open_share(struct port *port UNUSED, struct port *share)
{
	flush(share, 0);
	return 0;
}

static const struct port_backend backend = {.next_frame = next_frame,
					    .commit = commit,
					    .flush = flush,
					    .close = close_port,
					    .open_share = open_share};

static void open_rig(uint32_t queues, bool is_full)
{
	struct placement placement = {0};

	memset(&rig, 0, sizeof(rig));
	rig.is_full = is_full;
	rig.room_fd = eventfd(0, 0);
	rig.port = (struct port){
		.backend = &backend, .max_frame = PORT_MAX_FRAME, .way_count = queues};
	outlet_init(&rig.outlet);
	for (uint32_t i = 1; i < THREADS; i++)
		assert_int_equal(outlet_add_feeder(&rig.outlet, &placement, 0, rig.room_fd), 0);
	assert_int_equal(outlet_add_port(&rig.outlet, 0, &rig.port), 0);
	outlet_set_ready(&rig.outlet, 1);
}

static int close_rig(void **state UNUSED)
{
	outlet_close(&rig.outlet);
	port_close(&rig.port);
	return close(rig.room_fd);
}

static void send_packet(uint32_t number, const uint32_t *payload, bool may_lend, uint64_t now)
{
	struct mrc_envelope envelope = {.ip_version = 4,
					.source_port = (uint16_t)(MRC_FIRST_ENTROPY_PORT + number)};
	static const struct mrc_headers headers;
	struct datagram datagram = {&headers, sizeof(uint32_t), (const uint8_t *)payload,
				    sizeof(*payload), 0};
	uint32_t lane = lane_of(0, &envelope) | rig.marks;

	if (may_lend && outlet_lend(&rig.outlet, lane, &envelope, &datagram, now))
		return;

	uint8_t *room = outlet_next_frame(&rig.outlet, lane, PORT_MAX_FRAME);

	assert_non_null(room);
	outlet_commit(&rig.outlet, lane, datagram_write_frame(room, &envelope, &datagram), now);
}

static void wait_for_room(void)
{
	eventfd_t count;

	outlet_flush(&rig.outlet, 0);
	while (!outlet_await_room(&rig.outlet)) {
		assert_int_equal(poll(&(struct pollfd){rig.room_fd, POLLIN, 0}, 1, 60000), 1);
		eventfd_read(rig.room_fd, &count);
	}
}

static void outlet__keeps_each_lane_in_order_on_one_thread(void **state UNUSED)
{
	static uint32_t payloads[2000];

	open_rig(4, false);
	for (uint32_t i = 0; i < ARRAY_LENGTH(payloads); i++) {
		payloads[i] = i;
		wait_for_room();
		for (uint32_t lane = 0; lane < LANES; lane++)
			send_packet(lane, &payloads[i], i % 3, FRESH);
	}
	outlet_drain(&rig.outlet);
	for (uint32_t lane = 0; lane < LANES; lane++) {
		assert_int_equal(rig.lanes[lane].count, ARRAY_LENGTH(payloads));
		assert_false(rig.lanes[lane].is_wrong);
	}
	for (uint32_t thread = 0; thread < THREADS; thread++)
		assert_true(outlet_frames(&rig.outlet, thread) >= 3 * ARRAY_LENGTH(payloads));
}

static void outlet_drain__frees_a_lent_payload(void **state UNUSED)
{
	open_rig(1, false);
	for (uint32_t payload = 0; payload < 200; payload++) {
		send_packet(0, &payload, true, FRESH);
		outlet_drain(&rig.outlet);
	}
	assert_int_equal(outlet_frames(&rig.outlet, 1), 200);
	assert_false(rig.lanes[0].is_wrong);
}

static void outlet__a_full_port_holds_senders_back_and_loses_nothing(void **state UNUSED)
{
	uint32_t sent = 0;

	open_rig(1, true);
	for (; outlet_has_room(&rig.outlet); sent++) {
		assert_true(sent < FEEDER_JOBS);
		send_packet(0, &sent, false, FRESH);
		outlet_flush(&rig.outlet, 0);
	}
	assert_int_equal(outlet_frames(&rig.outlet, 1), 0);
	mrc_store(&rig.is_full, 0);
	wait_for_room();
	outlet_drain(&rig.outlet);
	assert_int_equal(rig.lanes[0].count, sent);
	assert_false(rig.lanes[0].is_wrong);
}

static void outlet__drops_what_is_stale_or_has_lost_its_port(void **state UNUSED)
{
	uint32_t payload = 0;

	open_rig(1, false);
	send_packet(0, &payload, true, clock_now() - SECOND);
	outlet_drain(&rig.outlet);
	assert_int_equal(outlet_take_dropped(&rig.outlet), 1);
	close_rig(NULL);

	open_rig(1, true);
	send_packet(0, &payload, true, FRESH);
	outlet_remove_port(&rig.outlet, 0);
	outlet_drain(&rig.outlet);
	assert_int_equal(outlet_take_dropped(&rig.outlet), 1);
	assert_int_equal(outlet_take_dropped(&rig.outlet), 0);
	assert_int_equal(rig.lanes[0].count, 0);
}

static void outlet__bulk_goes_to_its_thread_if_the_port_allows(void **state UNUSED)
{
	uint32_t payload = 0;

	open_rig(1, false);
	rig.marks = lane_for_bulk(0, 2);
	send_packet(0, &payload, true, FRESH);
	rig.port.spreads_bulk = true;
	send_packet(1, &payload, true, FRESH);
	send_packet(2, &payload, false, FRESH);
	outlet_drain(&rig.outlet);
	assert_int_equal(outlet_frames(&rig.outlet, 1), 1);
	assert_int_equal(outlet_frames(&rig.outlet, 2), 2);
}

static void outlet_choose_thread__supplies_the_feeders_under_pressure(void **state UNUSED)
{
	uint32_t chosen[THREADS] = {0};
	uint32_t payload = 0;

	open_rig(1, true);
	rig.port.spreads_bulk = true;
	assert_int_equal(outlet_choose_thread(&rig.outlet), 0);
	rig.outlet.pressure.wants_help = true;
	for (uint32_t i = 0; i < 100; i++) {
		uint8_t thread = outlet_choose_thread(&rig.outlet);

		chosen[thread]++;
		rig.marks = lane_for_bulk(0, thread);
		send_packet(thread, &payload, false, FRESH);
	}
	assert_memory_equal(chosen, ((uint32_t[]){4, 48, 48}), sizeof(chosen));
}

static void outlet_check_lag__follows_the_oldest_packet_for_a_while(void **state UNUSED)
{
	static const struct {
		uint64_t after;
		enum outlet_lag lag;
	} steps[] = {{199 * MICROSECOND, OUTLET_ON_TIME}, {200 * MICROSECOND, OUTLET_LATE},
		     {400 * MICROSECOND, OUTLET_BEHIND},  {4 * MILLISECOND, OUTLET_BEHIND},
		     {5 * MILLISECOND, OUTLET_ON_TIME},	  {SECOND, OUTLET_ON_TIME}};
	uint32_t payload = 0;

	open_rig(1, true);
	send_packet(0, &payload, false, FRESH);
	for (size_t i = 0; i < ARRAY_LENGTH(steps); i++)
		assert_int_equal(outlet_check_lag(&rig.outlet, FRESH + steps[i].after),
				 steps[i].lag);
	mrc_store(&rig.is_full, 0);
	while (feeder_waits_since(rig.outlet.feeders[1]) != NEVER)
		outlet_drain(&rig.outlet);
	outlet_check_lag(&rig.outlet, FRESH + SECOND + MILLISECOND);
	assert_int_equal(rig.outlet.delay, 400 * MICROSECOND);
	outlet_check_lag(&rig.outlet, FRESH + SECOND + 2 * MILLISECOND);
	assert_int_equal(rig.outlet.delay, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(outlet__bulk_goes_to_its_thread_if_the_port_allows,
					  close_rig),
		cmocka_unit_test_teardown(outlet_choose_thread__supplies_the_feeders_under_pressure,
					  close_rig),
		cmocka_unit_test_teardown(outlet_check_lag__follows_the_oldest_packet_for_a_while,
					  close_rig),
		cmocka_unit_test_teardown(outlet__keeps_each_lane_in_order_on_one_thread,
					  close_rig),
		cmocka_unit_test_teardown(outlet_drain__frees_a_lent_payload, close_rig),
		cmocka_unit_test_teardown(outlet__a_full_port_holds_senders_back_and_loses_nothing,
					  close_rig),
		cmocka_unit_test_teardown(outlet__drops_what_is_stale_or_has_lost_its_port,
					  close_rig),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
