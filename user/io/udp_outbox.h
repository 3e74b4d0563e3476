/* Frames that wait to be sent as datagrams, in as few system calls as can be. */
#pragma once

#include "base/address.h"
#include "io/port.h"
#include "io/udp_socket.h"

/* Also the most segments that every kernel takes in one message. */
#define UDP_OUTBOX_FRAMES 64

struct frame_taker {
	port_frame_fn *take;
	void *context;
};

struct udp_outbox {
	uint32_t ifindex;
	bool is_segmenting;
	int segmenting_error;		  /* the errno that ended it, if any did */
	uint64_t refused;		  /* datagrams that the kernel would not take */
	int refusal;			  /* the latest errno for that, apart from a full queue's */
	struct frame_taker second_chance; /* for their frames, if it is set */

	uint32_t count;
	uint32_t used_bytes;
	struct mrc_envelope envelopes[UDP_OUTBOX_FRAMES];
	struct iovec payloads[UDP_OUTBOX_FRAMES];
	_Alignas(uint16_t) uint8_t frames[UDP_OUTBOX_FRAMES * PORT_MAX_FRAME];
};

/* The socket for `count` datagrams with this envelope's source port and IP version, or -1. */
typedef int udp_socket_fn(void *context, const struct mrc_envelope *envelope, uint32_t count);

static inline bool udp_outbox_is_full(const struct udp_outbox *outbox)
{
	return outbox->count == UDP_OUTBOX_FRAMES;
}

/* Room for PORT_MAX_FRAME bytes, in an outbox that is not full. */
static inline uint8_t *udp_outbox_next_frame(struct udp_outbox *outbox)
{
	return outbox->frames + outbox->used_bytes;
}

void udp_outbox_commit(struct udp_outbox *outbox, uint32_t length);

/*
 * Empties the outbox. What the kernel refuses is not kept: waiting for one socket would hold up
 * the flows of all the others.
 */
void udp_outbox_send(struct udp_outbox *outbox, udp_socket_fn *choose_socket, void *context);
