/* Draws a world: its hosts, links, programs, connections and their work. */
#pragma once

#include "world.h"

/* `world` is all zeros. */
void scenario_draw(struct world *world, const struct host_ops *ops);

/* The number of the host that has the address. */
uint32_t scenario_host_at(const struct mrc_address *address);
