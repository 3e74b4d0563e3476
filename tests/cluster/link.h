/* One direction of a cable, with the output queues in front of it. */
#pragma once

#include <sys/queue.h>

#include "clock.h"

/* The preamble, the FCS and the gap between frames. */
#define WIRE_OVERHEAD 24

/* In the order in which they are served. */
enum traffic_class {
	CLASS_ACKS,
	CLASS_DATA,
	CLASSES
};

struct packet {
	STAILQ_ENTRY(packet) next;
	uint64_t arrives_at;
	uint64_t hash; /* of its 5-tuple */
	uint32_t length;
	uint16_t dest; /* a host */
	uint8_t plane;
	uint8_t class; /* enum traffic_class */
	uint8_t frame[];
};

STAILQ_HEAD(packets, packet);

struct link {
	struct event departure;
	struct event arrival;
	struct packets queues[CLASSES];
	struct packets wire;
	uint64_t queued[CLASSES]; /* bytes that have not begun to leave */
	uint64_t busy_until;
	uint64_t rate;
	/* Takes over a packet at the far end. */
	void (*deliver)(struct link *link, struct packet *packet);
	/* Only a host's port has this. It drops nothing and marks nothing. */
	struct port_owner *owner;
	bool is_dead;
	bool is_down;
};

/* It is told when a port that held it up has room again. */
struct port_owner {
	void (*on_room)(struct port_owner *owner);
};

struct link_totals {
	uint64_t queue_drops;
	uint64_t fault_drops;
	uint64_t random_drops;
	uint64_t marks;
	uint64_t peak_queue;
	uint64_t recent_peak_queue; /* the timeline clears it */
};

extern struct link_totals link_totals;

/* Its frame is not set. */
struct packet *packet_create(uint32_t length);
void packet_free(struct packet *packet);

void link_init(struct link *link, uint64_t rate,
	       void (*deliver)(struct link *link, struct packet *packet));

/* Takes the packet over. */
void link_send(struct link *link, struct packet *packet);

/* For a host's port. */
bool link_has_room(const struct link *link);

/* The propagation delay of every link. */
uint64_t link_delay(void);
