/* Settings that §9.1 asks for, from their text to their effect. */
#include "../support/configure.h"
#include "../support/rig.h"

/* Connects, with these assignments made as a profile makes them. */
#define connect_with(state, ...) \
	connect_with_all(*(state), (const char *const[]){__VA_ARGS__, NULL})

static struct rig *connect_with_all(struct rig *rig, const char *const *assignments)
{
	for (; *assignments; assignments++)
		assert_int_equal(settings_assign_for_profile(&rig->settings, *assignments), 0);
	return rig_connect(rig);
}

static void write_packets(struct rig *rig, uint32_t packets)
{
	rig_post(rig, MROCE_OP_WRITE, packets * RIG_MTU);
}

static void round_trip(struct rig *rig, uint64_t duration)
{
	rig->link.delay = duration / 2;
	write_packets(rig, 1);
	rig_finish(rig);
}

static void profiles__give_each_qp_its_own_value_of_these(void **state UNUSED)
{
	static const char text[] =
		"[profile own]\n"
		"max_rto=7ms\nmin_rto=6ms\nrto_offset=5us\nrto_burst=9\ninitial_rtt=4us\n"
		"work_timeout=3s\nwindow_increase=5\nce_decrease=0.25\nloss_decrease=0.5\n"
		"max_flow_window=64\ninitial_window=99\nfast_start_burst=100\nrate_headroom=8us\n"
		"tx_flows=3\nrx_flows=5\nport_timeouts=2\nsend_last=off\n";
	struct settings expected = settings_defaults;
	struct profiles *profiles;
	const struct profile *profile;
	struct settings own;
	struct settings usual;

	expected.max_rto = 7 * MILLISECOND;
	expected.min_rto = 6 * MILLISECOND;
	expected.rto_offset = 5 * MICROSECOND;
	expected.rto_burst = 9;
	expected.initial_rtt = 4 * MICROSECOND;
	expected.work_timeout = 3 * SECOND;
	expected.window_increase = (uint64_t)5 * FRACTION_ONE;
	expected.ce_decrease = FRACTION_ONE / 4;
	expected.loss_decrease = FRACTION_ONE / 2;
	expected.max_flow_window = 64;
	expected.initial_window = 99;
	expected.fast_start_burst = 100;
	expected.rate_headroom = 8 * MICROSECOND;
	expected.tx_flows = 3;
	expected.rx_flows = 5;
	expected.port_timeouts = 2;
	expected.send_last = false;
	assert_int_equal(configure(&profiles, text), 0);
	assert_int_equal(
		profiles_choose(profiles, (struct profile_query){.name = "own"}, &profile, &own),
		0);
	assert_int_equal(profiles_choose(profiles, (struct profile_query){0}, &profile, &usual), 0);
	assert_memory_equal(&own, &expected, sizeof(own));
	assert_memory_equal(&usual, &settings_defaults, sizeof(usual));
	profiles_destroy(profiles);
}

static void window_increase__is_added_in_a_round_trip(void **state)
{
	struct rig *rig = connect_with(state, "window_increase=4");

	write_packets(rig, 1000);
	rig_run_for(rig, RIG_ROUND_TRIP);
	assert_int_equal(rig->sender->window.total, 16 + 4);
}

static void ce_decrease__is_taken_for_each_mark(void **state)
{
	struct rig *rig = connect_with(state, "ce_decrease=0.25");

	rig->link.data.mark = ALWAYS;
	write_packets(rig, 12);
	rig_finish(rig);
	assert_int_equal(rig->sender->window.total, 16 - 3);
}

static void loss_decrease__is_taken_for_each_loss(void **state)
{
	struct rig *rig = connect_with(state, "loss_decrease=0.5");

	write_packets(rig, 12);
	rig_service(rig);
	for (uint16_t fsn = 0; fsn < 4; fsn++)
		link_lose(&rig->link, 0, fsn);
	rig_finish(rig);
	assert_int_equal(rig->sender->window.total, 16 - 2);
}

static void expect_flow_to_grow_to(struct rig *rig, uint32_t packets)
{
	write_packets(rig, 20000);
	rig_run_for(rig, 20 * RIG_ROUND_TRIP);
	assert_int_equal(rig->sender->window.flow[0], packets);
	rig->link.data.drop = ALWAYS;
	rig_run_for(rig, 3 * RIG_ROUND_TRIP);
	/* flow_room() keeps the last FSN of the peer's window in reserve. */
	assert_int_equal(rig->sender->flows[0].in_flight, MIN(packets, MRC_WINDOW - 1));
}

static void max_flow_window__of_64(void **state)
{
	expect_flow_to_grow_to(connect_with(state, "window_increase=50", "max_flow_window=64"), 64);
}

static void max_flow_window__of_128(void **state)
{
	expect_flow_to_grow_to(connect_with(state, "window_increase=50", "max_flow_window=128"),
			       128);
}

static void max_flow_window__of_256(void **state)
{
	expect_flow_to_grow_to(connect_with(state, "window_increase=50", "max_flow_window=256"),
			       256);
}

/* §4.2.3: the age times FWND_max stays below 32768. */
static void max_ack_age__is_a_multiple_that_cannot_span_a_wrap(void **state)
{
	struct settings *settings = &((struct rig *)*state)->settings;
	struct rtt rtt = {MILLISECOND, 2 * MILLISECOND, MILLISECOND};

	assert_int_equal(settings_defaults.max_ack_age, 64);
	assert_int_equal(settings_assign(settings, "max_ack_age=5"), 0);
	assert_int_equal(rto_max_ack_age(settings, &rtt, 0), 15 * MILLISECOND);
	assert_fails(settings_assign(settings, "max_ack_age=128"), ERANGE, "max_ack_age");
	assert_fails(settings_assign(settings, "max_flow_window=257"), ERANGE, "max_flow_window");
}

static void fast_start_burst__of_100_goes_on_one_flow(void **state)
{
	struct rig *rig =
		connect_with(state, "fast_start=on", "fast_start_burst=100", "tx_flows=2");

	write_packets(rig, 110);
	assert_int_equal(rig_service(rig), 110);
	for (uint32_t i = 0; i < 110; i++)
		assert_int_equal(rig->sent[i].packet.flow, i / 100);
	rig_finish(rig);
}

static void initial_rtt__bounds_a_fast_start_with_no_feedback(void **state)
{
	struct rig *rig = connect_with(state, "fast_start=on", "initial_rtt=300us");

	rig->link.data.drop = ALWAYS;
	write_packets(rig, 1);
	rig_run_for(rig, 300 * MICROSECOND);
	write_packets(rig, 1);
	assert_int_equal(rig_service(rig), 1);
	rig_run_for(rig, 1);
	write_packets(rig, 1);
	assert_int_equal(rig_service(rig), 0);
}

static void qp_rtt_gain__weighs_each_sample_after_the_first(void **state)
{
	struct rig *rig = connect_with(state, "qp_rtt_gain=0.25");

	round_trip(rig, 160 * MICROSECOND);
	assert_int_equal(rig->sender->rtt.smoothed_ns, 160 * MICROSECOND);
	assert_int_equal(rig->sender->rtt.deviation_ns, 80 * MICROSECOND);
	round_trip(rig, 320 * MICROSECOND);
	assert_int_equal(rig->sender->rtt.smoothed_ns, 200 * MICROSECOND);
	assert_int_equal(rig->sender->rtt.deviation_ns, 100 * MICROSECOND);
}

static void fast_start_idle__spares_the_estimates_and_the_timeout(void **state)
{
	struct rig *rig = connect_with(state, "fast_start=on", "fast_start_idle=1ms",
				       "min_rto=10us", "initial_rtt=5ms");

	round_trip(rig, 160 * MICROSECOND);
	rig_run_for(rig, 10 * SECOND);
	rig->link.data.drop = ALWAYS;
	write_packets(rig, 1);

	uint64_t sent_at = rig_run_to_next_packet(rig)->time;

	assert_int_equal(rig->requester.counters->fast_starts, 2);
	assert_int_equal(rig->sender->rtt.smoothed_ns, 160 * MICROSECOND);
	assert_int_equal(rig->sender->rtt.deviation_ns, 80 * MICROSECOND);
	assert_int_equal(rig_run_to_next_packet(rig)->time - sent_at, (160 + 4 * 80) * MICROSECOND);
}

static void rnr_backoff__is_what_a_brnr_asks_for(void **state)
{
	struct rig *rig = connect_with(state, "rnr_backoff=7");

	RIG_POST(rig, MROCE_OP_SEND, 1, .lacks_receive = true);
	rig_run_for(rig, RIG_ROUND_TRIP);
	assert_int_equal(rig->last_reply.packet.ack.status, 0x47);
}

/* 100 Gb/s is 122 packets in a round trip. */
static void rate_gain__and_rate_headroom_scale_the_limit(void **state)
{
	struct rig *rig = connect_with(state, "rate_gain=1.5", "rate_headroom=10us");

	rig_set_ports(rig, &rig->responder, 1, 100 * GIGABIT);
	round_trip(rig, RIG_ROUND_TRIP);
	assert_int_equal(rig->sender->window.limit, 3 * 122);
	assert_int_equal(settings_assign(&rig->settings, "rate_gain=1"), 0);
	assert_int_equal(settings_assign(&rig->settings, "rate_gain=2"), 0);
}

/* The rate alone would allow one packet. */
static void flow_window_floor__is_left_by_the_lowest_rate(void **state)
{
	struct rig *rig = connect_with(state, "flow_window_floor=5");

	rig_set_ports(rig, &rig->responder, 1, GIGABIT);
	write_packets(rig, 200);
	rig_finish(rig);
	assert_int_equal(rig->sender->window.total, 5);
}

static void max_advertised_rate__caps_what_a_qp_is_offered(void **state)
{
	struct rig *rig = *state;

	assert_int_equal(settings_assign(&rig->settings, "max_advertised_rate=7G"), 0);
	rig_set_ports(rig_connect(rig), &rig->responder, 1, 100 * GIGABIT);
	round_trip(rig, RIG_ROUND_TRIP);
	assert_int_equal(rig->last_reply.packet.ack.rate_gbps, 7);
}

/* §7.1 */
static void tx_flows__take_their_source_ports_from_a_counter(void **state)
{
	((struct rig *)*state)->terms.entropy = 16382;

	struct rig *rig = connect_with(state, "tx_flows=3", "fast_start_burst=1");
	static const uint16_t ports[] = {65534, 65535, 49152};

	write_packets(rig, 10);
	assert_int_equal(rig_service(rig), 3);
	for (uint32_t i = 0; i < 3; i++)
		assert_int_equal(rig->sent[i].envelope.source_port, ports[i]);
}

static void applications__give_each_qp_its_own_value_of_these(void **state UNUSED)
{
	struct settings own = settings_defaults;

	assert_int_equal(settings_assign_for_qp(&own, "max_rto=7ms min_rto=6ms rto_offset=5us "
						      "initial_rtt=4us work_timeout=3s "
						      "port_timeouts=2 send_last=off"),
			 0);
	assert_int_equal(own.max_rto, 7 * MILLISECOND);
	assert_int_equal(own.min_rto, 6 * MILLISECOND);
	assert_int_equal(own.rto_offset, 5 * MICROSECOND);
	assert_int_equal(own.initial_rtt, 4 * MICROSECOND);
	assert_int_equal(own.work_timeout, 3 * SECOND);
	assert_int_equal(own.port_timeouts, 2);
	assert_false(own.send_last);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(profiles__give_each_qp_its_own_value_of_these),
		RIG_TEST(window_increase__is_added_in_a_round_trip),
		RIG_TEST(ce_decrease__is_taken_for_each_mark),
		RIG_TEST(loss_decrease__is_taken_for_each_loss),
		RIG_TEST(max_flow_window__of_64),
		RIG_TEST(max_flow_window__of_128),
		RIG_TEST(max_flow_window__of_256),
		RIG_TEST(max_ack_age__is_a_multiple_that_cannot_span_a_wrap),
		RIG_TEST(fast_start_burst__of_100_goes_on_one_flow),
		RIG_TEST(initial_rtt__bounds_a_fast_start_with_no_feedback),
		RIG_TEST(qp_rtt_gain__weighs_each_sample_after_the_first),
		RIG_TEST(fast_start_idle__spares_the_estimates_and_the_timeout),
		RIG_TEST(rnr_backoff__is_what_a_brnr_asks_for),
		RIG_TEST(rate_gain__and_rate_headroom_scale_the_limit),
		RIG_TEST(flow_window_floor__is_left_by_the_lowest_rate),
		RIG_TEST(max_advertised_rate__caps_what_a_qp_is_offered),
		RIG_TEST(tx_flows__take_their_source_ports_from_a_counter),
		RIG_TEST(applications__give_each_qp_its_own_value_of_these),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
