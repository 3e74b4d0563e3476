#include "ideal.h"

#include "../sim/scratch.h"
#include "fabric.h"
#include "traffic.h"

#define PACKET_OVERHEAD                                                                       \
	(WIRE_OVERHEAD + MRC_FRAMING4_BYTES + MRC_HEADER_BYTES(MRC_HAS_METH | MRC_HAS_RETH) + \
	 MRC_CRC_BYTES)

/* Connections in each direction. */
struct load {
	uint64_t out;
	uint64_t in;
};

static uint64_t wire_bytes(uint64_t length)
{
	return length + howmany(length, options.mtu) * PACKET_OVERHEAD;
}

static bool crosses_spine(const struct connection *connection)
{
	return fabric_leaf_of(connection->from) != fabric_leaf_of(connection->to);
}

static uint64_t one_way(const struct connection *connection)
{
	return (crosses_spine(connection) ? 4 : 2) * link_delay();
}

static uint64_t share_of(uint64_t rate, const struct load *load)
{
	return load->out || load->in ? rate / MAX(load->out, load->in) : UINT64_MAX;
}

/* The rate on the wire that each connection gets where the fabric is most crowded. */
static uint64_t narrowest_share(void)
{
	struct load hosts[MAX_HOSTS] = {0};
	struct load leaves[MAX_HOSTS] = {0};
	uint64_t share = UINT64_MAX;

	for (uint32_t i = 0; i < traffic.count; i++) {
		const struct connection *connection = &traffic.connections[i];

		hosts[connection->from].out++;
		hosts[connection->to].in++;
		leaves[fabric_leaf_of(connection->from)].out += crosses_spine(connection);
		leaves[fabric_leaf_of(connection->to)].in += crosses_spine(connection);
	}
	for (uint32_t i = 0; i < options.hosts; i++) {
		uint64_t at_host = share_of(options.planes * options.rate, &hosts[i]);
		uint64_t at_leaf =
			share_of(options.planes * options.spines * options.spine_rate, &leaves[i]);

		share = MIN(share, MIN(at_host, at_leaf));
	}
	return MAX(share, 1);
}

/*
 * When a host of a ring has sent its last message. All hosts are alike, so its own message of the
 * step before stands for the one that it waits for.
 */
static uint64_t ring_time(uint64_t rate, uint64_t hop)
{
	uint64_t *arrivals = scratch_alloc(traffic.messages_per_step * sizeof(*arrivals));
	uint64_t sent_at = 0;

	for (uint64_t i = 0; i < traffic.messages; i++) {
		uint64_t *arrival = &arrivals[i % traffic.messages_per_step];

		sent_at = MAX(sent_at, *arrival) +
			  time_to_send(wire_bytes(traffic_message_length(i)), rate);
		*arrival = sent_at + hop;
	}
	return sent_at;
}

uint64_t ideal_time(void)
{
	uint64_t whole = traffic.chunk / options.message * wire_bytes(options.message);
	uint64_t hop = 4 * link_delay();

	for (uint32_t i = 0; i < traffic.count; i++)
		hop = MIN(hop, one_way(&traffic.connections[i]));
	if (options.pattern == PATTERN_ALL_REDUCE)
		return ring_time(narrowest_share(), hop) + 2 * hop;
	return time_to_send(whole + wire_bytes(traffic.chunk % options.message),
			    narrowest_share()) +
	       2 * hop;
}

double ideal_goodput(void)
{
	return (double)narrowest_share() * traffic.count * (double)options.message /
	       (double)wire_bytes(options.message);
}
