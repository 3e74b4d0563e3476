#include "traffic.h"

#include <inttypes.h>
#include <string.h>

#include "../sim/draw.h"
#include "../sim/scratch.h"
#include "base/status.h"
#include "memory.h"
#include "options.h"
#include "patterns.h"
#include "proto/serial.h"

struct traffic traffic;

static uint32_t depth;

static bool is_all_reduce(void)
{
	return options.pattern == PATTERN_ALL_REDUCE;
}

uint32_t traffic_message_length(uint64_t message)
{
	return (uint32_t)MIN(options.message,
			     traffic.chunk - message % traffic.messages_per_step * options.message);
}

static uint64_t name_of(const struct connection *connection, uint64_t message)
{
	return message * traffic.count + (uint64_t)(connection - traffic.connections);
}

static uint8_t *landings_of(const struct connection *connection, uint64_t message)
{
	return connection->has_landed + message % depth * howmany(options.message, options.mtu);
}

static void post(struct connection *connection)
{
	uint64_t end =
		MIN(MIN(connection->released, traffic.messages), connection->completed + depth);

	for (; connection->posted < end; connection->posted++) {
		struct mrc_segment source =
			memory_source(name_of(connection, connection->posted),
				      traffic_message_length(connection->posted));

		qp_post_write(connection->qp, &source, is_all_reduce());
	}
}

static void on_placed(struct qp *qp, const struct mrc_packet *packet)
{
	struct connection *connection = qp->incoming;
	uint64_t message = connection->completed +
			   mrc_distance((uint16_t)connection->completed, packet->data.msn);
	uint32_t length = traffic_message_length(message);
	uint32_t offset = packet->data.posn * (uint32_t)options.mtu;

	CHECK(message < connection->posted && offset < length,
	      "host %u placed a packet of no Write that is under way", connection->to);
	CHECK(!landings_of(connection, message)[packet->data.posn]++,
	      "host %u placed a packet twice", connection->to);
	length = MIN(length - offset, (uint32_t)options.mtu);
	CHECK(memory_take_target(name_of(connection, message), offset, length),
	      "host %u has wrong data in Write %" PRIu64 " from host %u", connection->to, message,
	      connection->from);
	traffic.checked_bytes += length;
}

static void check_landed(const struct connection *connection, uint64_t message)
{
	CHECK(!memchr(landings_of(connection, message), 0,
		      howmany(traffic_message_length(message), options.mtu)),
	      "Write %" PRIu64 " of host %u completed before all of it had landed", message,
	      connection->from);
}

static void note_stall(const struct connection *connection)
{
	traffic.longest_stall = MAX(traffic.longest_stall, events_now() - connection->completed_at);
}

static void on_write_done(struct connection *connection, uint64_t id)
{
	uint64_t message = connection->completed++;
	uint32_t length = traffic_message_length(message);

	CHECK(id == (uint32_t)message, "the Writes of host %u completed out of order",
	      connection->from);
	check_landed(connection, message);
	memset(landings_of(connection, message), 0, howmany(length, options.mtu));
	note_stall(connection);
	connection->completed_at = events_now();
	connection->completed_bytes += length;
	traffic.unfinished -= connection->completed == traffic.messages;
	post(connection);
}

/* A part of a chunk goes on round the ring once it has come in. Reducing it takes no time. */
static void on_part_received(struct qp *qp)
{
	uint32_t position = (uint32_t)(qp->incoming - traffic.connections);
	struct connection *next = &traffic.connections[(position + 1) % traffic.count];

	qp_post_receive(qp);
	next->released++;
	post(next);
}

static void on_completion(struct qp *qp, const struct mrc_completion_entry *completion)
{
	CHECK(!completion->status, "a request failed: %s", status_message(completion->status));
	if (completion->source == MRC_FROM_SEND_QUEUE)
		on_write_done(qp->outgoing, completion->id);
	else
		on_part_received(qp);
}

static const struct host_ops host_ops = {on_placed, on_completion};

static void on_start(struct event *event)
{
	struct connection *connection = CONTAINER_OF(event, struct connection, start);

	connection->released += traffic.messages_per_step;
	post(connection);
}

static void add_connection(uint32_t from, uint32_t to, struct qp *sender, struct qp *receiver)
{
	struct connection *connection = &traffic.connections[traffic.count++];

	*connection = (struct connection){
		.from = from,
		.to = to,
		.qp = sender,
		.start.fire = on_start,
		.has_landed = scratch_alloc(depth * howmany(options.message, options.mtu)),
	};
	sender->outgoing = receiver->incoming = connection;
	for (uint32_t i = 0; is_all_reduce() && i < depth; i++)
		qp_post_receive(receiver);
	/* Within one frame's time, or all hosts would keep in step to the picosecond. */
	event_due_by(&connection->start,
		     1 + time_to_send(options.mtu, options.rate) * draw_below(1 << 16) / (1 << 16));
}

static void join(uint32_t from, uint32_t to, bool is_mutual)
{
	struct qp *ends[2];

	hosts_connect(from, to, ends);
	add_connection(from, to, ends[0], ends[1]);
	if (is_mutual)
		add_connection(to, from, ends[1], ends[0]);
}

void traffic_init(void)
{
	/* Reduce-scatter and all-gather each take a step for every other host. */
	uint64_t steps = is_all_reduce() ? 2 * (options.hosts - 1) : 1;
	uint32_t most_qps = pattern_most_qps();

	traffic.chunk = is_all_reduce() ? howmany(options.size, options.hosts) : options.size;
	traffic.messages_per_step = howmany(traffic.chunk, options.message);
	traffic.messages = steps * traffic.messages_per_step;
	if (options.duration)
		traffic.chunk = traffic.messages = traffic.messages_per_step = NEVER;
	depth = (uint32_t)MIN(options.depth, traffic.messages);
	traffic.connections = scratch_mapping(options.hosts * most_qps * sizeof(struct connection));
	hosts_init(&host_ops, most_qps, depth);
	pattern_lay_out(join);
	traffic.unfinished = traffic.count;
}

void traffic_stop(void)
{
	for (uint32_t i = 0; i < traffic.count; i++) {
		if (traffic.connections[i].completed < traffic.messages)
			note_stall(&traffic.connections[i]);
	}
}
