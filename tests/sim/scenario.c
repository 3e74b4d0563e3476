#include "scenario.h"

#include <inttypes.h>

#include "connection.h"
#include "draw.h"
#include "plan.h"
#include "report.h"
#include "scratch.h"
#include "tuning.h"
#include "workload.h"

#define ALL_OPCODES ((1 << (MROCE_OP_COMPARE_SWAP + 1)) - 1)
#define WINDOW_FILLING_DELAY (150 * MICROSECOND)
#define MAX_RECEIVES (1 << 20)

/* What a run is mainly about. */
enum shape {
	SHAPE_SMALL,
	SHAPE_MANY_TAGS,
	SHAPE_FULL_WINDOWS,
	SHAPE_LONG, /* enough to use every FSN of a flow */
};

struct scenario {
	struct world *world;
	enum shape shape;
	uint32_t span; /* about how long its faults last */
	bool has_errors;
};

static enum shape draw_shape(void)
{
	uint32_t lot = draw_below(1000);

	if (lot < 2)
		return SHAPE_LONG;
	if (lot < 130)
		return SHAPE_FULL_WINDOWS;
	return lot < 180 ? SHAPE_MANY_TAGS : SHAPE_SMALL;
}

static bool is_wide(const struct scenario *scenario)
{
	return scenario->shape >= SHAPE_FULL_WINDOWS;
}

/* Zero, or a time within the faults. */
static uint64_t draw_lateness(const struct scenario *scenario, uint32_t percent)
{
	return draw_percent(percent) ? draw_below(MIN(scenario->span, 200 * scenario->world->delay))
				     : 0;
}

static uint32_t draw_pause(const struct scenario *scenario)
{
	uint64_t delays = scenario->shape == SHAPE_LONG ? 1 : DRAW_FROM(1, 1, 10, 100);

	return draw_percent(30) ? 1 : (uint32_t)(delays * scenario->world->delay);
}

static void draw_link(const struct scenario *scenario, struct link *link, struct host *to)
{
	const struct world *world = scenario->world;

	link->to = to;
	link->delay = world->delay;
	link->frame_time = DRAW_FROM(200, 200, 1000);
	link->path_skew = draw_percent(50) ? draw_below(world->delay) : 0;
	link->calm_at = draw_percent(85) ? world->calm_at : 0;
	link->longest_spell = scenario->span / DRAW_FROM(1, 4, 16);
	if (scenario->shape == SHAPE_LONG)
		link->longest_spell = MILLISECOND;
}

static void draw_app(struct scenario *scenario, struct host *host)
{
	struct world *world = scenario->world;
	struct app *app = world->apps[world->app_count++] = scratch_alloc(sizeof(*app));

	app->world = world;
	memory_init(&app->client.memory, host, (uint32_t)DRAW_FROM(0, 0, 10, 50, 100));
	if (draw_percent(55))
		return;

	struct inbox *srq = app->srq = scratch_alloc(sizeof(*srq));

	srq->app = app;
	srq->pool = draw_scaled(is_wide(scenario) ? 256 : DRAW_FROM(2, 4, 32));
	srq->receive_length = (uint32_t)DRAW_FROM(64, 1024, 4096, 5000, 16384, 20001);
	srq->longest_pause = draw_pause(scenario);
	srq->queue.max_buffers = (uint32_t)DRAW_FROM(1, 2, 3, MRC_MAX_SEGMENTS);
	queue_init(&srq->queue, &app->client, round_up_to_power_of_two(srq->pool),
		   mrc_receive_entry_bytes(srq->queue.max_buffers));
	device_add_srq(host->device, &srq->srq, &app->client.memory.process.space,
		       host->srq_count++, &srq->queue.ring);
	app->cq_depth = srq->pool;
}

static void draw_hosts(struct scenario *scenario, const struct host_ops *ops)
{
	struct world *world = scenario->world;
	bool has_ports = draw_percent(40);

	world->host_count = draw_percent(80) ? 2 : draw_between(1, WORLD_MAX_HOSTS);
	for (uint32_t i = 0; i < world->host_count; i++) {
		struct settings settings = tuning_for_host(is_wide(scenario));
		struct host_timing timing = tuning_timing(world->delay, world->calm_at);

		host_init(&world->hosts[i], ops, world, &settings, &timing);
		host_set_ports(&world->hosts[i], has_ports ? draw_between(1, HOST_MAX_PORTS) : 1,
			       DRAW_FROM(0, GIGABIT, 40 * GIGABIT));
		for (uint32_t j = 0; j < world->host_count; j++)
			draw_link(scenario, &world->links[j][i], &world->hosts[i]);
		draw_app(scenario, &world->hosts[i]);
	}
	for (uint32_t i = 0; i < world->host_count; i++) {
		if (draw_percent(20))
			draw_app(scenario, &world->hosts[i]);
	}
}

/* A host has several addresses, so that it can also reach itself over a link. */
static struct mrc_address address_of(const struct side *side, uint32_t alias, uint32_t port,
				     uint8_t ip_version)
{
	const struct host *host = client_host(&side->app->client);
	uint16_t words[] = {(uint16_t)(port << 8 | (10 + alias)),
			    (uint16_t)(host - side->app->world->hosts)};

	if (ip_version == 4)
		return mrc_address_from_ipv4(words);
	return (struct mrc_address){{0xfd, 0, 0, 0, 0, 0, words[0], words[1]}};
}

uint32_t scenario_host_at(const struct mrc_address *address)
{
	return address->word[7];
}

static void add_pair(struct side *side, uint32_t alias, uint32_t port, uint32_t remote_port,
		     uint8_t ip_version)
{
	struct next_hop *next_hop = &side->next_hops[side->pair_count];
	bool is_looped = side->connection->is_looped;

	*next_hop = (struct next_hop){.port = (uint8_t)port, .is_known = true};
	next_hop->envelope = (struct mrc_envelope){
		.source = address_of(side, is_looped ? 0 : alias, port, ip_version),
		.dest = address_of(side->peer, is_looped ? 0 : !alias, remote_port, ip_version),
		.dest_port = MRC_UDP_PORT,
		.ip_version = ip_version,
		.traffic_class = MRC_ECN_ECT0,
	};
	side->pairs[side->pair_count++] = (struct port_pair){next_hop, (uint8_t)remote_port};
}

static void draw_route(struct connection *connection)
{
	struct side *sides = connection->sides;
	struct host *hosts[] = {client_host(&sides[0].app->client),
				client_host(&sides[1].app->client)};
	uint8_t ip_version = draw_percent(50) ? 4 : 6;
	bool is_meshed = draw_percent(50);

	connection->is_looped = hosts[0] == hosts[1] && draw_percent(50);
	for (uint32_t one = 0; one < hosts[0]->ports.count; one++) {
		for (uint32_t other = 0; other < hosts[1]->ports.count; other++) {
			if (connection->is_looped ? one || other : one != other && !is_meshed)
				continue;
			add_pair(&sides[0], 0, one, other, ip_version);
			add_pair(&sides[1], 1, other, one, ip_version);
		}
	}
}

static uint32_t draw_depth(const struct scenario *scenario)
{
	if (is_wide(scenario))
		return (uint32_t)DRAW_FROM(64, 512, 1024);
	return 1u << draw_below(scenario->shape == SHAPE_MANY_TAGS ? 3 : 7);
}

static uint32_t draw_max_buffers(const struct scenario *scenario)
{
	return (uint32_t)DRAW_FROM(1, 1, 2, 5, is_wide(scenario) ? 1 : MRC_MAX_SEGMENTS);
}

static void draw_receive_queue(const struct scenario *scenario, struct lane *lane)
{
	struct app *app = lane->side->app;
	struct inbox *own = &lane->own_inbox;
	uint32_t depth = draw_depth(scenario);

	lane->inbox = app->srq && draw_percent(75) ? app->srq : own;
	own->app = app;
	own->lane = lane;
	own->pool = draw_percent(50) ? depth : draw_scaled(depth);
	own->longest_pause = draw_pause(scenario);
	own->queue.max_buffers =
		lane->inbox == own ? draw_max_buffers(scenario) : app->srq->queue.max_buffers;
	queue_init(&own->queue, &app->client, depth,
		   mrc_receive_entry_bytes(own->queue.max_buffers));
	lane->setup.receives = own->queue.ring;
	lane->setup.srq = lane->inbox == own ? NULL : &app->srq->srq;
	/* The model needs a look after each frame to tell which message took an SRQ's receive. */
	if (draw_percent(30) && !(lane->setup.srq && lane->side->connection->is_looped))
		lane->setup.flags |= MROCE_QUEUE_UNORDERED_RECEIVES;
}

static uint32_t draw_send_flags(void)
{
	uint32_t flags = draw_percent(30) ? MROCE_QUEUE_EMPTY_WRITES : 0;

	if (draw_percent(30))
		return flags | MROCE_QUEUE_UNORDERED_SENDS;
	if (draw_percent(60))
		return flags;
	return flags | (draw_percent(75) ? MROCE_QUEUE_ORDERED_DATA : MROCE_QUEUE_SERIAL_WRITES);
}

static void draw_lane(const struct scenario *scenario, struct side *side, uint32_t index,
		      uint8_t number)
{
	struct lane *lane = side->lanes_by_tag[number] = &side->lanes[index];
	struct app *app = side->app;

	lane->side = side;
	lane->peer = &side->peer->lanes[index];
	lane->sequence = side->terms.sequence;
	lane->longest_pause = draw_pause(scenario);
	lane->max_inline = (uint32_t)DRAW_FROM(0, 16, 100, is_wide(scenario) ? 0 : MRC_MAX_INLINE);
	lane->sends.max_buffers = draw_max_buffers(scenario);
	queue_init(&lane->sends, &app->client, draw_depth(scenario),
		   mrc_send_entry_bytes(lane->sends.max_buffers, lane->max_inline));
	lane->setup = (struct tag_setup){
		.sends = lane->sends.ring,
		.send_cq = app->client.memory.process.number,
		.receive_cq = app->client.memory.process.number,
		.flags = draw_send_flags(),
		.number = number,
	};
	draw_receive_queue(scenario, lane);
	app->cq_depth += lane->sends.ring.depth + 2 * lane->setup.receives.depth;
}

static void draw_tag(const struct scenario *scenario, struct connection *connection, uint32_t index)
{
	struct side *sides = connection->sides;
	uint8_t number = index ? (uint8_t)draw_bits() : 0;

	while (sides[0].lanes_by_tag[number])
		number++;
	for (uint32_t i = 0; i < 2; i++)
		draw_lane(scenario, &sides[i], index, number);
	if (sides[0].terms.has_farewell || draw_percent(50))
		return;
	tuning_sequences(&sides[0].lanes[index].sequence, &sides[1].lanes[index].sequence);
	for (uint32_t i = 0; i < 2; i++) {
		sides[i].lanes[index].setup.has_sequence = true;
		sides[i].lanes[index].setup.sequence = sides[i].lanes[index].sequence;
	}
}

static struct mix draw_mix(const struct scenario *scenario, uint32_t mtu)
{
	struct mix mix = {.opcodes = ALL_OPCODES};

	if (draw_percent(50))
		mix.opcodes = draw_between(1, ALL_OPCODES);
	else if (draw_percent(30))
		mix.opcodes = 1u << draw_below(MROCE_OP_COMPARE_SWAP + 1);
	mix.max_length = (uint32_t)(is_wide(scenario) ? DRAW_FROM(32, 4 * mtu, 600 * mtu)
						      : DRAW_FROM(32, mtu, 3 * mtu, 12 * mtu));
	mix.fence_percent = (uint32_t)DRAW_FROM(0, 0, is_wide(scenario) ? 1 : 20);
	mix.unsignalled_percent = (uint32_t)DRAW_FROM(0, 20, 90);
	mix.fault_percent = scenario->has_errors ? (uint32_t)DRAW_FROM(15, 40) : 0;
	return mix;
}

/* For each of a connection's lanes. */
static uint32_t draw_packets(const struct scenario *scenario, const struct lane *lane)
{
	const struct connection *connection = lane->side->connection;

	if (scenario->shape == SHAPE_LONG && lane->side == connection->sides)
		return 90000 / connection->lane_count;
	if (draw_percent(15))
		return 0;
	if (is_wide(scenario))
		return draw_between(200, 1200) / connection->lane_count;
	return draw_between(1, MAX(100 / connection->lane_count, 3));
}

static void draw_work(const struct scenario *scenario, struct connection *connection)
{
	struct mix mix = draw_mix(scenario, connection->mtu);

	for (uint32_t i = 0; i < 2; i++) {
		struct side *side = &connection->sides[i];

		side_create(side, draw_lateness(scenario, 15));
		for (uint32_t j = 0; j < connection->lane_count; j++) {
			plan_lane(&side->lanes[j], &mix, draw_packets(scenario, &side->lanes[j]));
			if (j)
				lane_create_in(&side->lanes[j], draw_lateness(scenario, 10));
		}
	}
	for (uint32_t i = 0; i < 2 * connection->lane_count; i++)
		workload_wake_inbox(connection->sides[i % 2].lanes[i / 2].inbox);
	if (!scenario->has_errors || draw_percent(70))
		return;

	struct side *side = &connection->sides[draw_below(2)];

	side->will_destroy = side->terms.has_farewell && draw_percent(40);
	side_end_in(side, draw_lateness(scenario, 100));
}

static uint32_t draw_lane_count(const struct scenario *scenario)
{
	if (scenario->shape == SHAPE_MANY_TAGS)
		return draw_percent(15) ? MRC_MAX_TAGS : draw_between(9, 64);
	return draw_scaled(is_wide(scenario) ? 3 : 8);
}

static void draw_connection(const struct scenario *scenario)
{
	struct world *world = scenario->world;
	struct connection *connection = scratch_alloc(sizeof(*connection));
	uint32_t first_app = draw_below(world->app_count);

	connection->world = world;
	connection->mtu = (uint32_t)MRC_MIN_MTU
			  << (is_wide(scenario) ? 0 : DRAW_FROM(0, 0, 0, 1, 2, 3));
	connection->lane_count = draw_lane_count(scenario);
	for (uint32_t i = 0; i < 2; i++) {
		struct side *side = &connection->sides[i];
		uint32_t step =
			i && draw_percent(93) ? draw_scaled(MAX(world->app_count - 1, 1)) : 0;

		side->connection = connection;
		side->peer = &connection->sides[!i];
		side->app = world->apps[(first_app + step) % world->app_count];
		side->number = FIRST_QP_NUMBER + 2 * world->connection_count + i;
		side->lanes = scratch_alloc(connection->lane_count * sizeof(*side->lanes));
	}
	world->connections[world->connection_count++] = connection;
	draw_route(connection);
	tuning_for_connection(connection, is_wide(scenario));
	if (scenario->shape == SHAPE_LONG)
		connection->sides[0].terms.tx_flows = connection->sides[1].terms.tx_flows = 1;
	if (scenario->has_errors && draw_percent(15))
		tuning_make_impatient(connection);
	for (uint32_t i = 0; i < connection->lane_count; i++)
		draw_tag(scenario, connection, i);
	draw_work(scenario, connection);
}

void scenario_draw(struct world *world, const struct host_ops *ops)
{
	struct scenario scenario = {.world = world, .shape = draw_shape()};
	bool is_long = scenario.shape == SHAPE_LONG;

	world->delay = DRAW_FROM(1, 3, 3, 10, 50) * MICROSECOND;
	if (scenario.shape == SHAPE_FULL_WINDOWS && draw_percent(50))
		world->delay = WINDOW_FILLING_DELAY;
	world->receives = scratch_mapping(MAX_RECEIVES * sizeof(*world->receives));
	scenario.span = (uint32_t)(is_long ? 200 : DRAW_FROM(1, 3, 10, 30)) * MILLISECOND;
	scenario.has_errors = !is_long && draw_percent(35);
	world->calm_at = events_now() + scenario.span;
	TRACE("shape %u, delay %" PRIu64 " ns, faults for %u ns", scenario.shape, world->delay,
	      scenario.span);
	draw_hosts(&scenario, ops);
	do
		draw_connection(&scenario);
	while (scenario.shape == SHAPE_SMALL && world->connection_count < WORLD_MAX_CONNECTIONS &&
	       draw_percent(30));
	for (uint32_t i = 0; i < world->app_count; i++)
		client_create_cq(&world->apps[i]->client, world->apps[i]->cq_depth + 1);
}
