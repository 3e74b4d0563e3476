#include "world.h"

#include <stdlib.h>
#include <string.h>

#include "abi/control.h"
#include "core/echo.h"

#define RING_DEPTH 8
#define FIRST_QP_NUMBER 0x1234

/* The options and the settings. */
const size_t input_preamble_bytes = 3;

struct world world;

/* What a daemon keeps in maps. */
static struct {
	struct tables tables;
	struct mrc_config config;
	struct mrc_bell bell;
	struct mrc_cq cqs[ACTIVE_CLIENTS];
	struct mrc_srq srqs[ACTIVE_CLIENTS];
	struct mrc_qp qps[QPS];
	struct mrc_tag tags[QPS * TAGS];
	uint32_t next_piece;
	bool has_farewell;
} state;

/* Too large to wipe for each input; whoever sets an entry clears it. */
static struct mrc_qp_index qp_index;
static struct mrc_region regions[MRC_RANDOM_SLOTS];

static void on_endpoint_failed(struct device *device UNUSED, struct endpoint *endpoint)
{
	CHECK(endpoint->failure && endpoint->has_ended);
}

static void on_tag_trouble(struct device *device UNUSED, struct tag *tag)
{
	CHECK(tag->failure || tag->has_overflowed);
}

static void on_echo_response(struct device *device UNUSED, const struct echo *echo)
{
	static uint8_t payload[MRC_MAX_DATAGRAM];

	CHECK(echo->payload_length <= sizeof(payload));
	memcpy(payload, echo->payload, echo->payload_length);
}

/* Each ring is an allocation of its own, so that ASan guards its ends. */
static struct mrc_ring make_ring(struct queue *queue, uint32_t depth, uint32_t entry_bytes)
{
	size_t bytes = mrc_ring_bytes(depth, entry_bytes);

	*queue = (struct queue){calloc(1, bytes), depth, entry_bytes};
	state.tables.pieces[state.next_piece] = (uint8_t *)queue->header;
	return (struct mrc_ring){0, state.next_piece++, depth, entry_bytes};
}

static void open_client(uint32_t index, uint32_t cq_depth)
{
	struct client *client = &world.clients[index];
	struct mrc_ring ring = make_ring(&client->shared_receives, RING_DEPTH,
					 mrc_receive_entry_bytes(QUEUE_SEGMENTS));

	space_init(&client->space, &world.device);
	device_add_srq(&world.device, &client->srq, &client->space, index, &ring);
	state.cqs[index].ring = make_ring(&client->completions, cq_depth, MRC_CELL_BYTES);
}

/* Tag 0 is plain and tag 1 unordered. Tag 2 and the last QP's only one share an SRQ. */
static void set_up_tag(struct qp *qp, uint32_t number)
{
	uint32_t index = (uint32_t)(qp - world.qps);
	uint32_t cq = (uint32_t)(qp->client - world.clients);
	bool is_last = index == QPS - 1;
	struct qp_tag *tag = &qp->tags[number];
	struct tag_setup *setup = &tag->core.setup;

	*setup = (struct tag_setup){
		.srq = number == 2 || is_last ? &qp->client->srq : NULL,
		.send_cq = cq,
		.receive_cq = cq,
		.index = index * TAGS + number,
		.number = (uint8_t)number,
	};
	if (number == 1 || is_last)
		setup->flags = MROCE_QUEUE_UNORDERED_SENDS | MROCE_QUEUE_UNORDERED_RECEIVES;
	else if (number == 2)
		setup->flags = MROCE_QUEUE_EMPTY_WRITES |
			       (index % 2 ? MROCE_QUEUE_SERIAL_WRITES : MROCE_QUEUE_ORDERED_DATA);
	setup->sends = make_ring(&tag->sends, RING_DEPTH, mrc_send_entry_bytes(QUEUE_SEGMENTS, 0));
	setup->receives =
		make_ring(&tag->receives, RING_DEPTH, mrc_receive_entry_bytes(QUEUE_SEGMENTS));
}

bool qp_add_tag(struct qp *qp)
{
	struct qp_tag *tag = &qp->tags[qp->tag_count];

	if (qp->tag_count == TAGS || !tag->sends.header || qp->endpoint.has_ended)
		return false;

	struct tag_setup setup = tag->core.setup;

	memset(&state.tags[setup.index], 0, sizeof(struct mrc_tag));
	memset(tag->sends.header, 0, sizeof(struct mrc_ring_header));
	memset(tag->receives.header, 0, sizeof(struct mrc_ring_header));
	tag_init(&tag->core, &qp->endpoint, mrc_make_handle(0, setup.index), &setup);
	qp->tag_count++;
	return true;
}

static void publish(struct qp *qp, uint32_t max_tags)
{
	uint32_t index = (uint32_t)(qp - world.qps);
	struct mrc_qp *shared = memset(&state.qps[index], 0, sizeof(*shared));

	shared->number = qp->number;
	shared->index = index;
	shared->domain = (uint32_t)(qp->client - world.clients);
	endpoint_init(&qp->endpoint, &world.device, &qp->client->space, mrc_make_handle(0, index),
		      &world.settings);
	qp->tag_count = 0;
	while (qp->tag_count < max_tags && qp_add_tag(qp))
		continue;
}

static struct mrc_address address_of(uint32_t index)
{
	const uint16_t words[2] = {10, (uint16_t)(index + 1)};

	return index < 2 ? mrc_address_from_ipv4(words) : (struct mrc_address){{0xfd, words[1]}};
}

static void open_qp(uint32_t index)
{
	struct qp *qp = &world.qps[index];

	qp->client = &world.clients[index % ACTIVE_CLIENTS];
	qp->peer = &world.qps[index ^ 1];
	qp->number = FIRST_QP_NUMBER + index;
	qp->next_hop = (struct next_hop){
		.envelope.source = address_of(index),
		.envelope.dest = address_of(index ^ 1),
		.envelope.dest_port = MRC_UDP_PORT,
		.envelope.ip_version = index < 2 ? 4 : 6,
		.envelope.traffic_class = MRC_ECN_ECT0,
		.is_known = true,
	};
	for (uint32_t number = 0; number < (index < 2 ? TAGS : 1); number++)
		set_up_tag(qp, number);
	publish(qp, TAGS);
}

void qp_connect(struct qp *qp)
{
	const struct settings *settings = &world.settings;
	struct endpoint_terms terms = {
		.peer_number = qp->peer->number,
		.mtu = world.mtu,
		.tx_flows = (uint16_t)MIN(settings->tx_flows, settings->rx_flows),
		.rx_flows = (uint16_t)settings->rx_flows,
		.limits = {MRC_MESSAGE_WINDOW, (uint32_t)settings->max_served_reads},
		/* Both wrap within a few messages. */
		.sequence = {UINT16_MAX - 2, UINT16_MAX - 1, UINT16_MAX - 2, UINT16_MAX - 1},
		.exact_sends = state.has_farewell && settings->send_last,
		.has_farewell = state.has_farewell,
	};

	if (qp->endpoint.next_hop || qp->endpoint.has_ended)
		return;
	CHECK(!endpoint_connect(&qp->endpoint, &terms, &(struct port_pair){&qp->next_hop, 0}, 1));
	endpoint_start(&qp->endpoint);
}

void qp_reset(struct qp *qp, uint32_t max_tags)
{
	client_finish_batch(qp->client, 0);
	endpoint_remove(&qp->endpoint);
	publish(qp, max_tags);
}

static void open_tables(void)
{
	memset(&state, 0, sizeof(state));
	state.config = (struct mrc_config){.udp_port = MRC_UDP_PORT,
					   .hrnr_backoff = (uint8_t)world.settings.hrnr_backoff};
	state.tables.config = &state.config;
	state.tables.bell = &state.bell;
	state.tables.qp_index = &qp_index;
	state.tables.regions = regions;
	state.tables.cqs = state.cqs;
	state.tables.srqs = state.srqs;
	state.tables.qps.chunk[0] = (uint8_t *)state.qps;
	state.tables.tags.chunk[0] = (uint8_t *)state.tags;
	state.next_piece = CLIENTS * REGIONS_EACH;
	memory_open(&state.tables);
}

/* Each bit of `narrow` makes one limit small enough for a short input to reach it. */
static void pick_settings(struct settings *settings, uint32_t narrow, struct input *input)
{
	uint64_t *limits[] = {&settings->tx_flows, &settings->rx_flows, &settings->burst,
			      &settings->fast_start_burst, &settings->max_flow_window};
	char text[MRC_SETTINGS_BYTES];

	*settings = settings_defaults;
	for (uint32_t i = 0; i < ARRAY_LENGTH(limits); i++) {
		if (narrow >> i & 1)
			*limits[i] = i ? 2 : 1;
	}
	input_settings(input, text);
	CHECK(!settings_assign_for_qp(settings, text));
}

void world_open(struct input *input)
{
	static const struct device_ops ops = {
		.next_frame = wire_next_frame,
		.commit = wire_commit,
		.on_endpoint_failed = on_endpoint_failed,
		.on_tag_trouble = on_tag_trouble,
		.on_echo_response = on_echo_response,
	};
	uint8_t options = input_byte(input);

	world.mtu = options & 1 ? MRC_MAX_MTU : MRC_MIN_MTU;
	pick_settings(&world.settings, options >> 3, input);
	open_tables();
	state.has_farewell = options & 2;
	CHECK(!device_init(&world.device, &ops, &world.settings, &state.tables));
	/* The timestamp wraps after a millisecond. */
	world.device.now = ((uint64_t)1 << 33) - MILLISECOND;
	for (uint32_t i = 0; i < ACTIVE_CLIENTS; i++)
		open_client(i, options & 4 ? 2 : 64);
	for (uint32_t i = 0; i < QPS; i++)
		open_qp(i);
	for (uint32_t i = 0; i < QPS; i++)
		qp_connect(&world.qps[i]);
}

void world_close(void)
{
	for (uint32_t i = 0; i < ACTIVE_CLIENTS; i++)
		space_pause(&world.clients[i].space, true);
	for (uint32_t i = 0; i < QPS; i++)
		endpoint_remove(&world.qps[i].endpoint);
	for (uint32_t i = 0; i < ACTIVE_CLIENTS; i++) {
		device_remove_srq(&world.device, &world.clients[i].srq);
		space_free(&world.clients[i].space);
	}
	CHECK(!device_can_transmit(&world.device) && timers_next(&world.device.timers) == NEVER);
	device_free(&world.device);
	wire_clear();
	memory_close();
	for (uint32_t piece = CLIENTS * REGIONS_EACH; piece < state.next_piece; piece++)
		free(state.tables.pieces[piece]);
	/* Or what it points to would not count as leaked. */
	memset(&world, 0, sizeof(world));
}

struct qp *pick_qp(struct input *input)
{
	return &world.qps[input_below(input, QPS)];
}

struct qp_tag *pick_tag(struct input *input, struct qp *qp)
{
	return &qp->tags[input_below(input, qp->tag_count)];
}
