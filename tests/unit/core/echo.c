/* Echo requests (§8.7.1), and each state of table 8.6. */
#include "../support/rig.h"

#define RX_FLOWS 12
#define SOURCE_PORT 50000

static const struct echo sound_request = {
	.dest_qp = RIG_RESPONDER_QP,
	.source_qp = RIG_REQUESTER_QP,
	.timestamp = 0x01020304,
	.identifier = 0xbeef,
	.flow = RX_FLOWS - 1,
	.tag = 1,
	.payload = (const uint8_t *)"twelve bytes",
	.payload_length = 12,
};

static struct rig *connect_two_tags(void **state)
{
	struct rig *rig = *state;

	rig->settings.rx_flows = RX_FLOWS;
	rig->terms.tags = 2;
	return rig_connect(rig);
}

/* Whatever the state, the response repeats the request and goes back the way that came. */
static void expect_state(struct rig *rig, const struct next_hop *next_hop,
			 const struct echo *request, uint8_t state)
{
	const struct echo *response = &rig->requester.echo;
	const struct mrc_envelope *envelope = &rig->last_control.envelope;

	assert_true(echo_request(&rig->requester.device, next_hop, SOURCE_PORT, request));
	rig_settle(rig);
	assert_int_equal(rig->requester.echoes, 1);
	assert_int_equal(response->state, state);
	assert_int_equal(response->dest_qp, request->source_qp);
	assert_int_equal(response->source_qp, request->dest_qp);
	assert_int_equal(response->timestamp, request->timestamp);
	assert_int_equal(response->identifier, request->identifier);
	assert_int_equal(response->flow, request->flow);
	assert_int_equal(response->tag, request->tag);
	assert_int_equal(response->flows, RX_FLOWS);
	assert_int_equal(response->payload_length, request->payload_length);
	assert_memory_equal(response->payload, request->payload, request->payload_length);
	assert_int_equal(envelope->source_port, SOURCE_PORT);
	assert_memory_equal(&envelope->dest, &next_hop->envelope.source, sizeof(envelope->dest));
	assert_int_equal(rig->requester.counters->echoes_sent, 1);
	assert_int_equal(rig->responder.counters->echoes_answered, 1);
	assert_int_equal(rig->responder.counters->acks_sent, 0);
}

static void expect_state_for(void **state, const struct echo *request, uint8_t expected)
{
	struct rig *rig = connect_two_tags(state);

	expect_state(rig, &rig->requester.next_hop, request, expected);
}

static void echo_take__all_is_well(void **state)
{
	expect_state_for(state, &sound_request, 0);
}

static void echo_take__no_payload(void **state)
{
	struct echo request = sound_request;

	request.payload_length = 0;
	expect_state_for(state, &request, 0);
}

static void echo_take__unknown_qp(void **state)
{
	struct echo request = sound_request;

	request.dest_qp += MRC_RANDOM_SLOTS;
	expect_state_for(state, &request, 1);
}

static void echo_take__unknown_tag(void **state)
{
	struct echo request = sound_request;

	request.tag = 2;
	expect_state_for(state, &request, 3);
}

static void echo_take__wrong_source_address(void **state)
{
	struct rig *rig = connect_two_tags(state);
	struct next_hop next_hop = rig->requester.next_hop;

	next_hop.envelope.source = (struct mrc_address){{1}};
	expect_state(rig, &next_hop, &sound_request, 4);
}

static void echo_take__a_qp_that_is_connected_to_no_address(void **state)
{
	((struct rig *)*state)->terms.holds_responder = true;
	expect_state_for(state, &sound_request, 4);
}

static void echo_take__wrong_destination_address(void **state)
{
	struct rig *rig = connect_two_tags(state);
	struct next_hop next_hop = rig->requester.next_hop;

	next_hop.envelope.dest = (struct mrc_address){{1}};
	expect_state(rig, &next_hop, &sound_request, 5);
}

static void echo_take__unknown_flow(void **state)
{
	struct echo request = sound_request;

	request.flow = RX_FLOWS;
	expect_state_for(state, &request, 6);
}

static void echo_take__an_unknown_type_or_a_bad_length_is_not_answered(void **state)
{
	struct rig *rig = connect_two_tags(state);
	struct mrc_headers headers = {.base.opcode = MRC_OP_CONTROL};
	struct datagram datagram = {.headers = &headers, .header_length = ECHO_HEADER_BYTES - 4};

	rig_inject_datagram(rig, &rig->responder, &datagram);
	datagram.header_length = ECHO_HEADER_BYTES + 1;
	rig_inject_datagram(rig, &rig->responder, &datagram);
	assert_int_equal(rig->responder.counters->drop_bad_length, 2);
	datagram.header_length = ECHO_HEADER_BYTES;
	headers.control.type = mrc_swap16(2);
	rig_inject_datagram(rig, &rig->responder, &datagram);
	assert_int_equal(rig->responder.counters->drop_unexpected, 1);
	assert_int_equal(link_next_due(&rig->link), NEVER);
}

static void echo_request__nothing_leaves_without_a_next_hop(void **state)
{
	struct rig *rig = connect_two_tags(state);

	rig->requester.next_hop.is_known = false;
	assert_false(echo_request(&rig->requester.device, &rig->requester.next_hop, SOURCE_PORT,
				  &sound_request));
	assert_int_equal(link_next_due(&rig->link), NEVER);
	assert_int_equal(rig->requester.counters->echoes_sent, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(echo_take__all_is_well),
		RIG_TEST(echo_take__no_payload),
		RIG_TEST(echo_take__unknown_qp),
		RIG_TEST(echo_take__unknown_tag),
		RIG_TEST(echo_take__wrong_source_address),
		RIG_TEST(echo_take__a_qp_that_is_connected_to_no_address),
		RIG_TEST(echo_take__wrong_destination_address),
		RIG_TEST(echo_take__unknown_flow),
		RIG_TEST(echo_take__an_unknown_type_or_a_bad_length_is_not_answered),
		RIG_TEST(echo_request__nothing_leaves_without_a_next_hop),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
