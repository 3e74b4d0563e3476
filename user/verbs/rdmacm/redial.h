/*
 * A request that finds no listener is repeated for a second. perftest's client connects as soon as
 * it hears from a server that has yet to listen, and crashes if it is rejected. That is a race of
 * microseconds on a NIC, but here one lost acknowledgment or a busy CPU decides it.
 */
#pragma once

#include "verbs/rdmacm/id.h"

/* On the event thread. Returns false if the rejection stands. */
bool redial_later(struct id *id);
