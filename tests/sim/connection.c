#include "connection.h"

#include "draw.h"
#include "model.h"
#include "proto/serial.h"
#include "scratch.h"
#include "workload.h"

/* In link delays. */
#define LONGEST_FAREWELL 40

static struct host *host_of(const struct side *side)
{
	return client_host(&side->app->client);
}

static void create_tag(struct lane *lane)
{
	struct side *side = lane->side;

	if (side->has_ended)
		return;
	TRACE("qp %u makes tag %u, with flags %x%s", side->number, lane->setup.number,
	      lane->setup.flags, lane->setup.srq ? " and an SRQ" : "");
	host_enter(host_of(side));

	mrc_handle handle = host_take_tag(host_of(side), &lane->setup.index);

	lane->tag = scratch_alloc(sizeof(*lane->tag));
	tag_init(lane->tag, &side->endpoint, handle, &lane->setup);
	totals->late_tags += side->is_connected;
	totals->full_qps += ++side->tags_made == MRC_MAX_TAGS;
	workload_wake_lane(lane);
	workload_wake_inbox(lane->inbox);
}

static void on_creation(struct event *event)
{
	create_tag(CONTAINER_OF(event, struct lane, creation));
}

void lane_create_in(struct lane *lane, uint64_t delay)
{
	lane->creation.fire = on_creation;
	if (delay)
		event_due_in(&lane->creation, delay);
	else
		create_tag(lane);
}

/* FSNs always start at zero. This leaves the flows as they would be after that many packets. */
static void age_flows(struct side *side)
{
	struct mrc_qp *shared = side->endpoint.shared;
	uint16_t next = side->first_fsn;

	for (uint32_t i = 0; i < side->terms.tx_flows; i++) {
		struct flow *flow = &side->endpoint.sender.flows[i];
		struct mrc_acked *acked = &flow->shared->acked;

		flow->una = flow->cur = flow->nxt = flow->lost_before = flow->acked_una = next;
		flow->shared->snd_nxt = acked->snd_una = acked->lost_before = next;
		flow->cumulative_fsn = acked->cumulative_fsn = mrc_step(next, UINT16_MAX);
	}
	for (uint32_t i = 0; i < side->terms.rx_flows; i++)
		shared->rx_flows[i].cumulative_fsn = mrc_step(side->peer->first_fsn, UINT16_MAX);
}

static void on_connecting(struct event *event)
{
	struct side *side = CONTAINER_OF(event, struct side, connecting);

	TRACE("qp %u %s", side->number, side->is_connected ? "starts" : "connects");
	host_enter(host_of(side));
	if (side->is_connected) {
		side->is_started = true;
		endpoint_start(&side->endpoint);
		return;
	}
	CHECK(!endpoint_connect(&side->endpoint, &side->terms, side->pairs, side->pair_count),
	      "the simulator is out of memory");
	if (side->first_fsn || side->peer->first_fsn)
		age_flows(side);
	side->is_connected = true;
	for (uint32_t i = 0; i < side->connection->lane_count; i++)
		workload_wake_lane(&side->lanes[i]);
	event_due_in(event, draw_scaled(4 * side->connection->world->delay));
}

static void say_farewell(struct side *side)
{
	struct connection *connection = side->connection;

	side->has_ended = true;
	for (uint32_t i = 0; i < connection->lane_count; i++) {
		if (side->lanes[i].tag)
			side->lanes[i].farewell = tag_farewell(side->lanes[i].tag);
	}
	/* With no farewell, a message for a tag that will never be made waits until it is ended. */
	if (side->terms.has_farewell || side->tags_made < connection->lane_count)
		side_end_in(side->peer, draw_scaled(LONGEST_FAREWELL * connection->world->delay));
}

static void take_lane_farewell(struct lane *lane)
{
	lane->tag->peer_farewell = lane->peer->farewell;
	lane->tag->has_peer_farewell = true;
	lane->took_farewell |= !lane->is_reported;
}

static void take_farewell(struct side *side)
{
	for (uint32_t i = 0; i < side->connection->lane_count; i++) {
		if (side->lanes[i].tag && side->peer->lanes[i].tag)
			take_lane_farewell(&side->lanes[i]);
	}
	totals->farewells++;
}

static void on_bad_news(struct event *event)
{
	struct lane *lane = CONTAINER_OF(event, struct lane, bad_news);
	struct side *side = lane->side;

	if (!lane->tag || side->has_ended)
		return;
	if (!side->is_started) {
		event_due_in(event, side->connection->world->delay);
		return;
	}
	TRACE("qp %u tag %u hears that its peer has failed", side->number, lane->setup.number);
	totals->tag_farewells += !lane->is_reported;
	host_enter(host_of(side));
	take_lane_farewell(lane);
	tag_on_peer_failed(lane->tag);
	CHECK(lane->is_reported || side->has_ended, "qp %u tag %u goes on without its peer",
	      side->number, lane->setup.number);
	model_observe(side->app);
}

static void destroy(struct side *side)
{
	endpoint_remove(&side->endpoint);
	model_observe(side->app);
	side->is_destroyed = true;
	model_abandon(side);
	space_pause(&side->app->client.memory.process.space, false);
	totals->destroyed_qps++;
}

static void on_ending(struct event *event)
{
	struct side *side = CONTAINER_OF(event, struct side, ending);
	bool has_farewell = side->peer->has_ended && side->terms.has_farewell;
	bool destroys = side->will_destroy && !has_farewell;

	host_enter(host_of(side));
	if (side->has_ended) {
		space_pause(&side->app->client.memory.process.space, false);
		return;
	}
	if (!side->is_started ||
	    (destroys && !process_quiesce(&side->app->client.memory.process))) {
		event_due_in(event, side->connection->world->delay);
		return;
	}
	TRACE("qp %u %s", side->number,
	      has_farewell ? "takes a farewell" : (destroys ? "is destroyed" : "is ended"));
	if (has_farewell)
		take_farewell(side);
	else
		side->connection->is_cut = true;
	if (destroys) {
		destroy(side);
	} else {
		space_pause(&side->app->client.memory.process.space, false);
		endpoint_end(&side->endpoint);
		totals->ended_qps += !has_farewell;
	}
	say_farewell(side);
	model_observe(side->app);
}

void side_end_in(struct side *side, uint64_t delay)
{
	event_due_in(&side->ending, delay);
}

void side_create(struct side *side, uint64_t delay)
{
	struct memory *memory = &side->app->client.memory;
	struct host *host = host_of(side);

	TAILQ_INIT(&side->asked);
	side->connecting.fire = on_connecting;
	side->ending.fire = on_ending;
	endpoint_init(&side->endpoint, host_enter(host), &memory->process.space,
		      host_take_qp(host, side->number, memory->domain), &side->settings);
	create_tag(&side->lanes[0]);
	event_due_in(&side->connecting, delay);
}

static void check_reports(const struct side *side)
{
	for (uint32_t i = 0; i < side->connection->lane_count; i++) {
		const struct lane *lane = &side->lanes[i];

		CHECK(!lane->has_failed || lane->is_reported,
		      "qp %u tag %u failed, and its owner was not told", side->number,
		      lane->setup.number);
	}
}

void side_close(struct side *side)
{
	side->connection->is_cut = true;
	if (side->has_ended)
		return;
	check_reports(side);
	side->has_ended = true;
	host_enter(host_of(side));
	endpoint_end(&side->endpoint);
}

void side_remove(struct side *side)
{
	if (!side->is_destroyed)
		endpoint_remove(&side->endpoint);
}

void connection_on_endpoint_failed(struct endpoint *endpoint)
{
	struct side *side = CONTAINER_OF(endpoint, struct side, endpoint);

	TRACE("qp %u fails: %s", side->number, endpoint->failure);
	CHECK(!side->has_ended && side->tags_made == 1 && model_is_doomed(&side->lanes[0]),
	      "qp %u failed for no reason: %s", side->number, endpoint->failure);
	CHECK(endpoint->failure, "qp %u failed, and does not say why", side->number);
	side->connection->has_failed = true;
	say_farewell(side);
}

void connection_on_tag_trouble(struct tag *tag)
{
	struct side *side = CONTAINER_OF(tag->endpoint, struct side, endpoint);
	struct lane *lane = side->lanes_by_tag[tag->setup.number];

	TRACE("qp %u tag %u fails: %s", side->number, lane->setup.number, tag->failure);
	CHECK(model_is_doomed(lane) && !lane->is_reported && tag->failure,
	      "qp %u tag %u failed twice, or for no reason: %s", side->number, lane->setup.number,
	      tag->failure);
	lane->is_reported = true;
	if (!side->terms.has_farewell)
		return;
	lane->farewell = tag_farewell(tag);
	lane->peer->bad_news.fire = on_bad_news;
	event_due_in(&lane->peer->bad_news,
		     draw_scaled(LONGEST_FAREWELL * lane_world(lane)->delay));
}
