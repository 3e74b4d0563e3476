/* The UDP sockets that all cases share, and each case's part of what comes. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>

#include "conform/codec/frame.h"

#define QPNS_PER_CASE 256
#define RECEIVERS_MAX 2

struct datagram {
	STAILQ_ENTRY(datagram) link;
	struct codec_datagram wire;
	uint8_t bytes[];
};

STAILQ_HEAD(datagrams, datagram);

/* Gets the packets for its own block of QP numbers, so those of earlier cases go nowhere. */
struct inbox {
	LIST_ENTRY(inbox) link;
	uint32_t first_qpn;
	int event; /* readable after another thread has added to `arrived` */
	struct datagrams arrived;
};

/* IPv4 addresses are kept as ::ffff:a.b.c.d. */
struct network {
	struct in6_addr target;
	uint32_t scope;
	uint16_t port;
	int path_mtu;
	atomic_bool has_heard; /* any datagram at all */
	unsigned receiver_count;
	struct receiver {
		struct in6_addr address;
		int socket;
	} receivers[RECEIVERS_MAX]; /* the first is where the agent saw us */
	pthread_mutex_t lock;	    /* for what follows, the inboxes and the sockets' options */
	LIST_HEAD(, inbox) inboxes;
	uint32_t next_qpn;
};

struct address_text {
	char text[INET6_ADDRSTRLEN];
};

int network_parse_address(const char *text, struct in6_addr *address);
struct address_text network_show_address(const struct in6_addr *address);

/* Takes its own address and the target's from a connected socket. */
int network_open(struct network *network, int connected, uint16_t port);
int network_listen(struct network *network, const struct in6_addr *address);
void network_close(struct network *network);

/* Unless `exact`, it goes from the protocol's own port if its source port is taken. */
int network_send(struct network *network, struct codec_datagram *datagram, bool exact);

int inbox_open(struct network *network, struct inbox *inbox);
void inbox_close(struct network *network, struct inbox *inbox);
/* Moves all that has come to `taken`. */
void inbox_take(struct network *network, struct inbox *inbox, struct datagrams *taken);
/* Returns when something may have come, or at the deadline; true if `other` (or -1) is readable. */
bool inbox_wait(struct network *network, struct inbox *inbox, int other, uint64_t deadline);

struct datagram *datagram_copy(const struct codec_datagram *wire);
void datagrams_free(struct datagrams *list);
