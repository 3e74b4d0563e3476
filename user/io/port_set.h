/* The ports, or the shares of them, by which one thread transmits. */
#pragma once

#include "io/port.h"
#include "proto/state.h"

struct port_set {
	struct port *port[MRC_MAX_PORTS]; /* by number */
	uint32_t open;			  /* a bit for each of those that is not NULL */
};

/* NULL takes it out. */
static inline void port_set_put(struct port_set *set, uint32_t number, struct port *port)
{
	set->port[number] = port;
	set->open = (set->open & ~(1u << number)) | (port ? 1u << number : 0);
}

/* No port may hold up another, so one that is full loses frames while another has room. */
static inline bool port_set_has_room(const struct port_set *set, uint32_t ready)
{
	FOR_EACH_BIT(number, set->open & ready) {
		if (port_has_room(set->port[number]))
			return true;
	}
	return !(set->open & ready);
}

static inline void port_set_flush(const struct port_set *set, uint64_t now)
{
	FOR_EACH_BIT(number, set->open)
		port_flush(set->port[number], now);
}

/* When a flush is due even if nothing is committed, or NEVER. */
static inline uint64_t port_set_deadline(const struct port_set *set)
{
	uint64_t deadline = NEVER;

	FOR_EACH_BIT(number, set->open)
		deadline = MIN(deadline, set->port[number]->flush_at);
	return deadline;
}
