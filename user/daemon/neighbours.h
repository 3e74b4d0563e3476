/*
 * The kernel sees none of the packets that XDP takes, so it trusts a neighbour's old MAC address
 * for longer than a QP waits. A QP that hears nothing is the sign to ask again.
 */
#pragma once

#include "daemon/daemon.h"

/* Has the kernel probe the next hops of the QPs that have fallen silent. */
void neighbours_check(struct daemon *daemon);
