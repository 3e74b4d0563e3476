/* The planes: each a leaf-spine of its own, with ECMP over its spines, random loss and faults. */
#pragma once

#include "link.h"
#include "options.h"
#include "proto/frame.h"

struct fabric_ops {
	/* The packet is only lent. */
	void (*receive)(const struct packet *packet);
	/* A host's links may have gone down, or come back. */
	void (*on_links_changed)(uint32_t host);
};

void fabric_init(const struct fabric_ops *ops);

/* The link by which a host sends. */
struct link *fabric_port(uint32_t host, uint32_t plane);

/* Takes over a packet whose frame is written, and routes it by what that frame says. */
void fabric_send(uint32_t host, uint32_t plane, struct packet *packet);

/* For data from one host to another. */
struct mrc_envelope fabric_envelope(uint32_t from, uint32_t to, uint32_t plane);

static inline uint32_t fabric_leaf_of(uint32_t host)
{
	return host / (uint32_t)(options.hosts / options.leaves);
}
