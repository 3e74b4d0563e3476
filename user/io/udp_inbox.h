/* Datagrams from a socket, dressed as the frames that they came in. */
#pragma once

#include "base/address.h"
#include "io/port.h"
#include "io/udp_socket.h"

#define UDP_INBOX_BATCH 16
/* For the framing, and for a move to an even address. */
#define UDP_INBOX_HEADROOM 64

struct udp_inbox_slot {
	struct iovec vector;
	union socket_address source;
	/* The destination, the traffic class and the segment size. */
	_Alignas(struct cmsghdr) uint8_t
		control[CMSG_SPACE(sizeof(struct in6_pktinfo)) + 2 * CMSG_SPACE(sizeof(int))];
	uint8_t bytes[UDP_INBOX_HEADROOM + UDP_MAX_BYTES];
};

struct udp_inbox {
	uint16_t port; /* that the sockets are bound to */
	struct mmsghdr messages[UDP_INBOX_BATCH];
	struct udp_inbox_slot slots[UDP_INBOX_BATCH];
};

void udp_inbox_init(struct udp_inbox *inbox, uint16_t port);

/* Takes a batch from a socket that udp_open_receiver() made. Returns whether there was any. */
bool udp_inbox_receive(struct udp_inbox *inbox, int fd, port_frame_fn *on_frame, void *context);
