/* Which way frames leave an interface that XDP serves: by AF_XDP, by UDP sockets, or by both. */
#pragma once

#include <jansson.h>

#include "io/xdp_port.h"

struct daemon;
struct interface;

struct sending {
	enum xdp_transmit way;
	const char *reason;
};

/* TRANSMIT_MIXED stands for auto. */
int sending_parse(const char *name, enum xdp_transmit *wanted);

/* Whether XDP ports may send by UDP sockets too. */
bool sending_has_bulk(const struct daemon *daemon);

/* For an interface whose AF_XDP port has just been opened. */
int sending_open(struct interface *interface);

/* Chooses again, since the interface's offloads may have changed. */
void sending_review(struct interface *interface);

/* The keys for the statistics of an open port. */
json_t *sending_describe(const struct interface *interface);

/* The way in a few words, for the log. */
const char *sending_summarize(const struct interface *interface);
