/* QPs over several ports (§7.5). */
#include <stdlib.h>

#include "../support/rig.h"

#define PORTS 4
#define ALL 0xf
#define FLOWS 24
#define DEBOUNCE (5 * MILLISECOND)
#define PROBE_INTERVAL (10 * MILLISECOND)

/* The windows stay as they are, so that each flow can be seen in each round trip. */
static struct rig *prepare(void **state)
{
	struct rig *rig = *state;

	rig->terms.ports = PORTS;
	rig->terms.answers_echoes = true;
	rig->settings.tx_flows = FLOWS;
	rig->settings.fast_start_burst = rig->settings.max_flow_window = 1;
	rig->settings.loss_decrease = 0;
	rig->settings.borrow_paths = true;
	rig->settings.initial_rtt = 200 * MICROSECOND;
	rig->link.delay = 100 * MICROSECOND;
	return rig;
}

static struct rig *start(struct rig *rig)
{
	rig_connect(rig);
	rig_set_ports(rig, &rig->requester, ALL, 0);
	rig_set_ports(rig, &rig->responder, ALL, 0);
	rig_post(rig, MROCE_OP_WRITE, 60000 * RIG_MTU);
	rig_run_for(rig, 4 * MILLISECOND);
	return rig;
}

struct usage {
	uint32_t from[PORTS];
	uint32_t to[PORTS];
	uint16_t sources;
	uint16_t dests;
};

/* The data packets of the time to come. */
static struct usage watch(struct rig *rig, uint64_t duration)
{
	struct usage usage = {0};

	rig->sent_count = 0;
	rig_run_for(rig, duration);
	assert_true(rig->sent_count <= RIG_LOG_CAPACITY);
	for (uint32_t i = 0; i < rig->sent_count; i++) {
		const struct mrc_envelope *envelope = &rig->sent[i].envelope;

		usage.from[PORT_OF(envelope->source)]++;
		usage.to[PORT_OF(envelope->dest)]++;
		usage.sources |= (uint16_t)mrc_bit(PORT_OF(envelope->source));
		usage.dests |= (uint16_t)mrc_bit(PORT_OF(envelope->dest));
	}
	return usage;
}

static void expect_even_use(struct rig *rig, uint16_t ports)
{
	struct usage usage = watch(rig, 2 * rig->link.delay);

	for (uint32_t port = 0; port < PORTS; port++) {
		uint32_t share =
			ports >> port & 1 ? FLOWS / (uint32_t)__builtin_popcount(ports) : 0;

		assert_int_equal(usage.from[port], share);
		assert_int_equal(usage.to[port], share);
	}
}

static enum pair_state state_of(const struct rig *rig, uint32_t pair)
{
	return pairs_state(&rig->sender->steering.pairs, pair, rig->now);
}

static void pairs__flows_count_up_from_the_base(void **state)
{
	struct rig *rig = start(prepare(state));

	for (uint32_t i = 0; i < FLOWS; i++)
		assert_int_equal(
			PORT_OF(rig->sent[i].envelope.source),
			(PORT_OF(rig->sent[0].envelope.source) + rig->sent[i].packet.flow) % PORTS);
	expect_even_use(rig, ALL);
	assert_int_equal(rig->last_reply.packet.ack.active_ports, ALL);
}

/* §7.5.3, and so §7.5.4: hosts neither start on one port nor fail over to one. */
static void pairs__the_base_differs_from_host_to_host(void **state)
{
	struct rig *rig = rig_connect(prepare(state));
	struct port_pair ends[PORTS];
	uint32_t bases[PORTS] = {0};

	for (uint32_t i = 0; i < PORTS; i++)
		ends[i] = rig->sender->steering.pairs.pair[i].ends;
	for (uint32_t seed = 0; seed < 400; seed++) {
		struct sender sender;

		sender_init(&sender, &rig->settings, rig->requester.counters, &rig->requester.qp);
		assert_int_equal(
			sender_connect(&sender, rig->terms.limits,
				       &(struct fabric_terms){&rig->requester.device.ports, ends,
							      PORTS, .port_seed = seed}),
			0);
		bases[sender.flows[0].course.pair]++;
		sender_free(&sender);
	}
	for (uint32_t i = 0; i < PORTS; i++)
		assert_in_range(bases[i], 70, 130);
}

static void pairs__a_local_port_is_left_at_once_and_returns_after_the_debounce(void **state)
{
	struct rig *rig = start(prepare(state));

	rig_set_ports(rig, &rig->requester, 0xd, 0);
	expect_even_use(rig, 0xd);
	assert_int_equal(state_of(rig, 1), PAIR_LOCAL_DOWN);
	rig_set_ports(rig, &rig->requester, ALL, 0);
	assert_int_equal(watch(rig, DEBOUNCE - MILLISECOND).sources, 0xd);
	assert_int_equal(state_of(rig, 1), PAIR_SETTLING);
	rig_run_for(rig, 2 * MILLISECOND);
	expect_even_use(rig, ALL);
	assert_int_equal(rig->sender->retransmits, 0);
}

static void pairs__a_port_that_flaps_stays_out(void **state)
{
	struct rig *rig = start(prepare(state));

	for (uint32_t i = 0; i < 20; i++) {
		rig_set_ports(rig, &rig->requester, i % 2 ? ALL : 0xe, 0);
		assert_int_equal(watch(rig, 2 * MILLISECOND).sources, 0xe);
	}
}

static void pairs__the_peers_active_port_set_is_followed(void **state)
{
	struct rig *rig = start(prepare(state));

	rig_set_ports(rig, &rig->responder, 0x7, 0);
	rig_run_for(rig, 4 * rig->link.delay);
	expect_even_use(rig, 0x7);
	assert_int_equal(state_of(rig, 3), PAIR_REMOTE_DOWN);
	rig_set_ports(rig, &rig->responder, ALL, 0);
	assert_int_equal(watch(rig, DEBOUNCE - MILLISECOND).dests, 0x7);
	rig_run_for(rig, 2 * MILLISECOND);
	expect_even_use(rig, ALL);
	assert_int_equal(rig->sender->retransmits, 0);
}

/* §7.5.4, step 5. */
static void pairs__failover_keeps_the_end_that_works(void **state)
{
	struct rig *rig = prepare(state);
	uint16_t dests[FLOWS];

	rig->terms.is_meshed = true;
	watch(start(rig), 2 * rig->link.delay);
	assert_int_equal(rig->sent_count, FLOWS);
	for (uint32_t i = 0; i < FLOWS; i++)
		dests[rig->sent[i].packet.flow] = PORT_OF(rig->sent[i].envelope.dest);
	rig_set_ports(rig, &rig->requester, 0xb, 0);
	assert_int_equal(watch(rig, 2 * rig->link.delay).sources, 0xb);
	for (uint32_t i = 0; i < FLOWS; i++)
		assert_int_equal(PORT_OF(rig->sent[i].envelope.dest),
				 dests[rig->sent[i].packet.flow]);
}

static void pairs__a_pair_with_no_next_hop_is_passed_over(void **state)
{
	struct rig *rig = rig_connect(prepare(state));

	rig->requester.next_hop.is_known = false;
	rig_post(rig, MROCE_OP_WRITE, 100 * RIG_MTU);
	assert_int_equal(watch(rig, SECOND).sources, 0xe);
	assert_int_equal(state_of(rig, 0), PAIR_NO_NEXT_HOP);
	assert_int_equal(rig->sender->retransmits, 0);
	rig_finish(rig);
}

static void pairs__with_no_port_ready_nothing_leaves_and_nothing_is_lost(void **state)
{
	struct rig *rig = start(prepare(state));

	rig_set_ports(rig, &rig->requester, 0, 0);
	assert_int_equal(watch(rig, 50 * MILLISECOND).sources, 0);
	rig_set_ports(rig, &rig->requester, 0x4, 0);
	assert_int_equal(watch(rig, 40 * MILLISECOND).sources, 0x4);
	rig_finish(rig);
}

static void pairs__a_silent_plane_costs_one_timeout_and_returns_by_echo(void **state)
{
	struct rig *rig = start(prepare(state));

	rig->link.dead_ports = 0x4;
	rig_run_for(rig, 2 * RIG_RTO);
	assert_int_equal(state_of(rig, 2), PAIR_SILENT);
	for (uint32_t i = 0; i < 10; i++)
		assert_int_equal(watch(rig, PROBE_INTERVAL).sources, 0xb);
	assert_int_equal(rig->requester.counters->timeouts, FLOWS / PORTS);
	assert_int_equal(rig->requester.counters->port_probes, 11);
	rig->link.dead_ports = 0;
	assert_int_equal(watch(rig, PROBE_INTERVAL).sources, 0xb);
	assert_int_equal(state_of(rig, 2), PAIR_SETTLING);
	rig_run_for(rig, DEBOUNCE);
	expect_even_use(rig, ALL);
	assert_int_equal(rig->requester.counters->ports_silenced, 1);
	assert_int_equal(rig->requester.counters->ports_restored, 1);
	assert_int_equal(rig->requester.echoes, 0);
}

static void pairs__port_timeouts_are_spent_on_the_same_port_first(void **state)
{
	struct rig *rig = prepare(state);

	rig->settings.port_timeouts = 2;
	start(rig)->link.dead_ports = 0x4;
	rig_run_for(rig, 50 * MILLISECOND);
	assert_int_equal(state_of(rig, 2), PAIR_SILENT);
	assert_int_equal(rig->requester.counters->timeouts, 3 * FLOWS / PORTS);
}

static void pairs__one_loss_does_not_silence_a_busy_plane(void **state)
{
	struct rig *rig = start(prepare(state));

	free(link_take_first(&rig->link));
	rig_run_for(rig, 10 * MILLISECOND);
	assert_int_equal(rig->requester.counters->timeouts, 1);
	assert_int_equal(rig->requester.counters->ports_silenced, 0);
	expect_even_use(rig, ALL);
}

static void pairs__a_lone_packet_finds_the_one_plane_that_lives(void **state)
{
	struct rig *rig = rig_connect(prepare(state));

	for (uint32_t port = 0; port < 2 * PORTS; port++) {
		uint64_t before = rig->requester.counters->timeouts;

		rig->link.dead_ports = (uint16_t)(ALL & ~mrc_bit(port % PORTS));
		rig_post(rig, MROCE_OP_WRITE, 1);
		rig_finish(rig);
		assert_true(rig->requester.counters->timeouts - before < (uint64_t)2 * PORTS);
	}
}

static void pairs__a_loss_sends_nothing_to_a_port_that_the_peer_has_drained(void **state)
{
	struct rig *rig = start(prepare(state));

	rig_set_ports(rig, &rig->responder, 0x1, 0);
	rig_run_for(rig, MILLISECOND);
	link_lose_all(&rig->link);
	assert_int_equal(watch(rig, 10 * MILLISECOND).dests, 0x1);
}

static void pairs__a_report_that_has_gone_stale_is_given_up(void **state)
{
	struct rig *rig = start(prepare(state));

	rig_set_ports(rig, &rig->responder, 0x1, 0);
	rig_run_for(rig, MILLISECOND);
	rig->link.dead_ports = 0x1;
	rig_set_ports(rig, &rig->responder, 0xe, 0);
	rig_run_for(rig, 50 * MILLISECOND);
	expect_even_use(rig, 0xe);
}

static void pairs__a_peer_with_no_echoes_gets_a_trial(void **state)
{
	struct rig *rig = prepare(state);

	rig->terms.answers_echoes = false;
	rig->settings.port_probe_interval = MILLISECOND;
	rig->link.controls.drop = ALWAYS;
	start(rig)->link.dead_ports = 0x1;
	rig_run_for(rig, RIG_RTO + RIG_RTO / 2);
	assert_int_equal(state_of(rig, 0), PAIR_IN_USE);
	rig_run_for(rig, RIG_RTO);
	rig->link.dead_ports = 0;
	rig_run_for(rig, 95 * MILLISECOND);
	assert_int_equal(state_of(rig, 0), PAIR_SILENT);
	rig_run_for(rig, 10 * MILLISECOND);
	expect_even_use(rig, ALL);
}

/* As when a switch on it has too small an MTU. */
static void pairs_on_probe_answered__a_pair_that_keeps_losing_data_waits_ever_longer(void **state)
{
	struct rig *rig = rig_connect(prepare(state));
	struct pairs *pairs = &rig->sender->steering.pairs;
	static const uint64_t waits[] = {0, 2, 4, 8, 16, 32, 64, 128, 256, 256};
	uint64_t now = rig->now;

	for (uint32_t i = 0; i < ARRAY_LENGTH(waits); i++, now += 2 * SECOND) {
		uint32_t probed;

		pairs_silence(pairs, 1, now);
		assert_true(pairs_take_probe(pairs, now, &probed));
		assert_true(pairs_on_probe_answered(pairs, probed, (uint32_t)now - 1, now + 1));
		assert_int_equal(pairs_state(pairs, 1, now + 1), PAIR_SILENT);
		assert_true(pairs_on_probe_answered(pairs, probed, (uint32_t)now, now + 1));
		assert_int_equal(MAX(pairs->pair[1].usable_at, now + 1),
				 now + 1 + waits[i] * DEBOUNCE);
	}
	assert_false(pairs_on_probe_answered(pairs, 2, (uint32_t)now, now));
	assert_false(pairs_on_probe_answered(pairs, PORTS, (uint32_t)now, now));
}

/* The rig checks that each frame leaves by the port that has its source address. */
static void pairs__every_operation_crosses_a_faulty_mesh(void **state)
{
	static const enum mroce_opcode opcodes[] = {MROCE_OP_WRITE, MROCE_OP_SEND, MROCE_OP_READ};
	struct rig *rig = prepare(state);

	rig->terms.is_meshed = true;
	rig->settings.max_flow_window = 8;
	rig->link.data.drop = rig->link.responses.drop = rig->link.acks.drop = 5;
	rig->link.dead_ports = 0x2;
	rig_connect(rig);
	for (uint32_t i = 0; i < 60; i++)
		RIG_POST(rig, opcodes[i % 3], 20 * RIG_MTU,
			 .local_key = i % 2 ? HOST_ORDINARY_KEY : 0,
			 .remote_key = i % 2 ? HOST_ORDINARY_KEY : 0);
	rig_finish(rig);
}

static void pairs__a_ping_of_any_pair_finds_its_qp(void **state)
{
	struct rig *rig = rig_connect(prepare(state));
	struct echo request = {.dest_qp = RIG_RESPONDER_QP, .source_qp = RIG_REQUESTER_QP};

	rig_set_ports(rig, &rig->responder, 0xb, 0);
	assert_true(echo_request(&rig->requester.device, &rig->requester.further_hops[1],
				 MRC_FIRST_ENTROPY_PORT, &request));
	rig_settle(rig);
	assert_int_equal(rig->requester.echoes, 1);
	assert_int_equal(rig->requester.echo.state, MROCE_PING_OK);
	assert_int_equal(rig->requester.echo.active_ports, 0xb);
}

/* §7.5.4 */
static void pairs__a_failed_ports_flows_are_dealt_to_all_the_others(void **state)
{
	struct rig *rig = start(prepare(state));
	bool was_on_it[FLOWS];
	uint32_t gained[PORTS] = {0};

	for (uint32_t i = 0; i < FLOWS; i++)
		was_on_it[rig->sent[i].packet.flow] = PORT_OF(rig->sent[i].envelope.source) == 1;
	rig_set_ports(rig, &rig->requester, 0xd, 0);
	watch(rig, 2 * rig->link.delay);
	assert_int_equal(rig->sent_count, FLOWS);
	for (uint32_t i = 0; i < FLOWS; i++)
		gained[PORT_OF(rig->sent[i].envelope.source)] +=
			was_on_it[rig->sent[i].packet.flow];
	assert_memory_equal(gained, ((uint32_t[]){2, 0, 2, 2}), sizeof(gained));
}

static void pairs__a_drained_port_still_receives(void **state)
{
	struct rig *rig = rig_connect(prepare(state));

	rig_post(rig, MROCE_OP_WRITE, FLOWS * RIG_MTU);
	assert_int_equal(rig_service(rig), FLOWS);
	rig_set_ports(rig, &rig->responder, 0x1, 0);
	rig_finish(rig);
	assert_int_equal(rig->sender->retransmits, 0);
	rig_post(rig, MROCE_OP_READ, FLOWS * RIG_MTU);
	rig_finish(rig);
	assert_int_equal(rig->response_count, FLOWS);
	for (uint32_t i = 0; i < FLOWS; i++)
		assert_int_equal(PORT_OF(rig->responses[i].envelope.source), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(pairs__flows_count_up_from_the_base),
		RIG_TEST(pairs__the_base_differs_from_host_to_host),
		RIG_TEST(pairs__a_local_port_is_left_at_once_and_returns_after_the_debounce),
		RIG_TEST(pairs__a_port_that_flaps_stays_out),
		RIG_TEST(pairs__the_peers_active_port_set_is_followed),
		RIG_TEST(pairs__failover_keeps_the_end_that_works),
		RIG_TEST(pairs__a_pair_with_no_next_hop_is_passed_over),
		RIG_TEST(pairs__with_no_port_ready_nothing_leaves_and_nothing_is_lost),
		RIG_TEST(pairs__a_silent_plane_costs_one_timeout_and_returns_by_echo),
		RIG_TEST(pairs__port_timeouts_are_spent_on_the_same_port_first),
		RIG_TEST(pairs__one_loss_does_not_silence_a_busy_plane),
		RIG_TEST(pairs__a_lone_packet_finds_the_one_plane_that_lives),
		RIG_TEST(pairs__a_loss_sends_nothing_to_a_port_that_the_peer_has_drained),
		RIG_TEST(pairs__a_report_that_has_gone_stale_is_given_up),
		RIG_TEST(pairs__a_peer_with_no_echoes_gets_a_trial),
		RIG_TEST(pairs_on_probe_answered__a_pair_that_keeps_losing_data_waits_ever_longer),
		RIG_TEST(pairs__every_operation_crosses_a_faulty_mesh),
		RIG_TEST(pairs__a_ping_of_any_pair_finds_its_qp),
		RIG_TEST(pairs__a_failed_ports_flows_are_dealt_to_all_the_others),
		RIG_TEST(pairs__a_drained_port_still_receives),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
