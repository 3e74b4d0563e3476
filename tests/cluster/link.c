#include "link.h"

#include <sys/mman.h>

#include "../sim/draw.h"
#include "../sim/report.h"
#include "../sim/scratch.h"
#include "options.h"
#include "proto/frame.h"

/* Host to leaf to spine to leaf to host, and back. */
#define LINKS_PER_ROUND_TRIP 8
#define POOL_BYTES (8 * GIB)
#define SIZE_STEP ((size_t)128)

_Static_assert(sizeof(struct packet) <= MRC_CACHE_LINE, "the room that it is given");

struct link_totals link_totals;

/* By size. The latest to be freed is still in the cache, and so is used first. */
static struct packet *spare_packets[(MRC_FRAMING6_BYTES + MRC_MAX_DATAGRAM) / SIZE_STEP + 1];

/* From huge pages: the packets in flight are too many for the TLB. */
static struct packet *take_from_pool(size_t bytes)
{
	static uint8_t *pool;
	static uint64_t used;

	if (!pool) {
		pool = scratch_mapping(POOL_BYTES);
		madvise(pool, POOL_BYTES, MADV_HUGEPAGE);
	}
	used += bytes;
	CHECK(used <= POOL_BYTES,
	      "the packets in flight take over 8 GiB; lower --queue or --hosts");
	return (struct packet *)(pool + used - bytes);
}

struct packet *packet_create(uint32_t length)
{
	struct packet **spare = &spare_packets[length / SIZE_STEP];
	struct packet *packet = *spare;

	if (packet)
		*spare = STAILQ_NEXT(packet, next);
	else
		packet = take_from_pool(MRC_CACHE_LINE + roundup(length + 1, SIZE_STEP));
	packet->length = length;
	return packet;
}

void packet_free(struct packet *packet)
{
	struct packet **spare = &spare_packets[packet->length / SIZE_STEP];

	STAILQ_NEXT(packet, next) = *spare;
	*spare = packet;
}

uint64_t link_delay(void)
{
	return to_picos(options.rtt) / LINKS_PER_ROUND_TRIP;
}

bool link_has_room(const struct link *link)
{
	return link->queued[CLASS_DATA] < options.nic_queue;
}

static void on_arrival(struct event *event)
{
	struct link *link = CONTAINER_OF(event, struct link, arrival);
	struct packet *packet = STAILQ_FIRST(&link->wire);

	STAILQ_REMOVE_HEAD(&link->wire, next);
	if (!STAILQ_EMPTY(&link->wire)) {
		event_due_by(event, STAILQ_FIRST(&link->wire)->arrives_at);
		__builtin_prefetch(STAILQ_NEXT(STAILQ_FIRST(&link->wire), next));
	}
	if (link->is_dead) {
		link_totals.fault_drops++;
		packet_free(packet);
	} else {
		link->deliver(link, packet);
	}
}

static void put_on_wire(struct link *link, struct packet *packet)
{
	link->busy_until = events_now() + time_to_send(packet->length + WIRE_OVERHEAD, link->rate);
	packet->arrives_at = link->busy_until + link_delay();
	STAILQ_INSERT_TAIL(&link->wire, packet, next);
	event_due_by(&link->arrival, packet->arrives_at);
}

static bool has_backlog(const struct link *link)
{
	return link->queued[CLASS_ACKS] || link->queued[CLASS_DATA];
}

static void on_departure(struct event *event)
{
	struct link *link = CONTAINER_OF(event, struct link, departure);
	enum traffic_class class = link->queued[CLASS_ACKS] ? CLASS_ACKS : CLASS_DATA;
	struct packet *packet = STAILQ_FIRST(&link->queues[class]);
	bool had_room = link_has_room(link);

	STAILQ_REMOVE_HEAD(&link->queues[class], next);
	link->queued[class] -= packet->length;
	put_on_wire(link, packet);
	if (has_backlog(link))
		event_due_by(event, link->busy_until);
	if (link->owner && !had_room && link_has_room(link))
		link->owner->on_room(link->owner);
}

static void consider_marking(struct packet *packet, uint64_t queued)
{
	struct mrc_ipv4 *ip = &((struct mrc_framing4 *)packet->frame)->ip;

	if (!options.mark || queued < options.mark || !(ip->traffic_class & MRC_ECN_MASK) ||
	    (ip->traffic_class & MRC_ECN_MASK) == MRC_ECN_CE ||
	    (options.mark_ramp && queued - options.mark < draw_below(options.mark_ramp)))
		return;
	ip->traffic_class |= MRC_ECN_CE;
	ip->checksum = 0;
	ip->checksum = mrc_ipv4_checksum(ip);
	link_totals.marks++;
}

/* Whether a switch has room for the packet. */
static bool admit(const struct link *link, struct packet *packet)
{
	uint64_t before = link->queued[packet->class];
	uint64_t after = before + packet->length;

	if (after > options.queue)
		return false;
	consider_marking(packet, before);
	link_totals.peak_queue = MAX(link_totals.peak_queue, after);
	link_totals.recent_peak_queue = MAX(link_totals.recent_peak_queue, after);
	return true;
}

void link_send(struct link *link, struct packet *packet)
{
	if (!has_backlog(link) && link->busy_until <= events_now()) {
		put_on_wire(link, packet);
	} else if (link->owner || admit(link, packet)) {
		STAILQ_INSERT_TAIL(&link->queues[packet->class], packet, next);
		link->queued[packet->class] += packet->length;
		event_due_by(&link->departure, link->busy_until);
	} else {
		link_totals.queue_drops++;
		packet_free(packet);
	}
}

void link_init(struct link *link, uint64_t rate,
	       void (*deliver)(struct link *link, struct packet *packet))
{
	*link = (struct link){
		.departure.fire = on_departure,
		.arrival.fire = on_arrival,
		.rate = rate,
		.deliver = deliver,
	};
	STAILQ_INIT(&link->queues[CLASS_ACKS]);
	STAILQ_INIT(&link->queues[CLASS_DATA]);
	STAILQ_INIT(&link->wire);
}
