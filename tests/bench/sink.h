/* What xsk_loop and its sink agree on. */
#pragma once

/* The EtherType that IEEE 802 leaves to local experiments. */
#define SINK_ETHERTYPE 0x88b5
