#include "fabric.h"

#include <string.h>

#include "../sim/draw.h"
#include "../sim/report.h"
#include "../sim/scratch.h"

/* A host's address is 10.PLANE.0.0 plus its number. */
#define NETWORK 10
#define LOCAL_MAC 2

/* The two directions of a cable: towards the spines, and towards the hosts. */
struct cable {
	struct link up;
	struct link down;
	struct fault place; /* only which cable this is */
};

static const struct fabric_ops *owner;
static struct cable *cables; /* for each plane: the hosts', and then each leaf's to the spines */
static uint64_t hash_seed;
static struct event next_change;

static uint64_t cables_per_plane(void)
{
	return options.hosts + options.leaves * options.spines;
}

static struct cable *host_cable(uint64_t plane, uint64_t host)
{
	return &cables[plane * cables_per_plane() + host];
}

static struct cable *spine_cable(uint64_t plane, uint64_t leaf, uint64_t spine)
{
	return host_cable(plane, options.hosts + leaf * options.spines + spine);
}

struct link *fabric_port(uint32_t host, uint32_t plane)
{
	return &host_cable(plane, host)->up;
}

static void reach_host(struct link *link UNUSED, struct packet *packet)
{
	if (options.loss && draw_below((uint64_t)100 * FRACTION_ONE) < options.loss)
		link_totals.random_drops++;
	else
		owner->receive(packet);
	packet_free(packet);
}

static void leave_leaf(struct link *link UNUSED, struct packet *packet)
{
	link_send(&host_cable(packet->plane, packet->dest)->down, packet);
}

static void reach_spine(struct link *link, struct packet *packet)
{
	uint64_t spine = CONTAINER_OF(link, struct cable, up)->place.spine;

	link_send(&spine_cable(packet->plane, fabric_leaf_of(packet->dest), spine)->down, packet);
}

/* ECMP over the spines that routing knows to join the two leaves. NULL if there is none. */
static struct link *choose_uplink(uint64_t leaf, const struct packet *packet)
{
	struct cable *near = spine_cable(packet->plane, leaf, 0);
	const struct cable *far = spine_cable(packet->plane, fabric_leaf_of(packet->dest), 0);
	uint8_t usable[MAX_SPINES];
	uint32_t count = 0;

	if (!options.fault_count)
		return &near[packet->hash % options.spines].up;
	for (uint32_t spine = 0; spine < options.spines; spine++) {
		if (!near[spine].up.is_down && !far[spine].down.is_down)
			usable[count++] = (uint8_t)spine;
	}
	return count ? &near[usable[packet->hash % count]].up : NULL;
}

static void reach_leaf(struct link *link, struct packet *packet)
{
	uint32_t leaf = fabric_leaf_of((uint32_t)CONTAINER_OF(link, struct cable, up)->place.host);

	if (leaf == fabric_leaf_of(packet->dest)) {
		leave_leaf(link, packet);
	} else if ((link = choose_uplink(leaf, packet))) {
		link_send(link, packet);
	} else {
		link_totals.fault_drops++;
		packet_free(packet);
	}
}

static struct mrc_address address_of(uint32_t host, uint32_t plane)
{
	const uint16_t words[] = {mrc_swap16((uint16_t)(NETWORK << 8 | plane)),
				  mrc_swap16((uint16_t)host)};

	return mrc_address_from_ipv4(words);
}

struct mrc_envelope fabric_envelope(uint32_t from, uint32_t to, uint32_t plane)
{
	return (struct mrc_envelope){
		.source = address_of(from, plane),
		.dest = address_of(to, plane),
		.source_mac = {{LOCAL_MAC, (uint16_t)plane, (uint16_t)from}},
		.dest_mac = {{LOCAL_MAC, (uint16_t)plane, (uint16_t)to}},
		.dest_port = (uint16_t)options.settings.port,
		.ip_version = 4,
		.traffic_class = (uint8_t)(options.settings.data_dscp << 2 | MRC_ECN_ECT0),
	};
}

static uint64_t hash_of(const struct mrc_framing4 *framing)
{
	uint64_t addresses;
	uint64_t rest = (uint64_t)framing->ip.protocol << 32 |
			(uint64_t)framing->udp.source_port << 16 | framing->udp.dest_port;

	memcpy(&addresses, (const uint8_t *)&framing->ip + offsetof(struct mrc_ipv4, source),
	       sizeof(addresses));
	return draw_scramble(draw_scramble(hash_seed ^ addresses) ^ rest);
}

void fabric_send(uint32_t host, uint32_t plane, struct packet *packet)
{
	const struct mrc_framing4 *framing = (const struct mrc_framing4 *)packet->frame;
	bool is_ack = framing->ip.traffic_class >> 2 != options.settings.data_dscp;

	packet->dest = mrc_swap16(framing->ip.dest[1]);
	packet->plane = (uint8_t)mrc_swap16(framing->ip.dest[0]);
	packet->class = is_ack ? CLASS_ACKS : CLASS_DATA;
	packet->hash = hash_of(framing);
	CHECK(packet->plane == plane && plane < options.planes && packet->dest < options.hosts,
	      "host %u sent a frame on plane %u to an address that is not there", host, plane);
	link_send(fabric_port(host, plane), packet);
}

static bool is_named(uint64_t named, uint64_t number)
{
	return named == ANY || named == number;
}

static bool is_struck(const struct fault *place, const struct fault *fault)
{
	return is_named(fault->plane, place->plane) && is_named(fault->host, place->host) &&
	       is_named(fault->leaf, place->leaf) && is_named(fault->spine, place->spine) &&
	       to_picos(fault->from) <= events_now() && events_now() < to_picos(fault->until);
}

static void apply_faults(const struct fault *place, struct link *link)
{
	link->rate = place->host == ANY ? options.spine_rate : options.rate;
	link->is_dead = link->is_down = false;
	for (uint32_t i = 0; i < options.fault_count; i++) {
		const struct fault *fault = &options.faults[i];

		if (!is_struck(place, fault))
			continue;
		if (fault->kind == FAULT_SLOW)
			link->rate = MIN(link->rate, fault->rate);
		link->is_dead |= fault->kind != FAULT_SLOW;
		link->is_down |= fault->kind == FAULT_DOWN;
	}
}

static void on_change(struct event *event)
{
	for (uint64_t i = 0; i < options.planes * cables_per_plane(); i++) {
		apply_faults(&cables[i].place, &cables[i].up);
		apply_faults(&cables[i].place, &cables[i].down);
	}
	for (uint32_t host = 0; host < options.hosts; host++)
		owner->on_links_changed(host);
	for (uint32_t i = 0; i < options.fault_count; i++) {
		uint64_t from = to_picos(options.faults[i].from);
		uint64_t next = from > events_now() ? from : to_picos(options.faults[i].until);

		if (next > events_now())
			event_due_by(event, next);
	}
}

static void lay_plane(uint64_t plane)
{
	for (uint64_t host = 0; host < options.hosts; host++) {
		struct cable *cable = host_cable(plane, host);

		cable->place =
			(struct fault){.plane = plane, .host = host, .leaf = ANY, .spine = ANY};
		link_init(&cable->up, options.rate, reach_leaf);
		link_init(&cable->down, options.rate, reach_host);
	}
	for (uint64_t leaf = 0; leaf < options.leaves; leaf++) {
		for (uint64_t spine = 0; spine < options.spines; spine++) {
			struct cable *cable = spine_cable(plane, leaf, spine);

			cable->place = (struct fault){
				.plane = plane, .host = ANY, .leaf = leaf, .spine = spine};
			link_init(&cable->up, options.spine_rate, reach_spine);
			link_init(&cable->down, options.spine_rate, leave_leaf);
		}
	}
}

void fabric_init(const struct fabric_ops *ops)
{
	owner = ops;
	hash_seed = draw_bits();
	cables = scratch_alloc(options.planes * cables_per_plane() * sizeof(*cables));
	for (uint64_t plane = 0; plane < options.planes; plane++)
		lay_plane(plane);
	next_change.fire = on_change;
	event_due_by(&next_change, 0);
}
