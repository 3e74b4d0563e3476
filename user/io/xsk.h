/* One queue's AF_XDP socket, with its own buffers. One thread may receive while another sends. */
#pragma once

#include <xdp/xsk.h>

#include "io/port.h"

/* Linux 6.6; Debian 12's headers lack them. */
#ifndef XDP_USE_SG
#define XDP_USE_SG (1 << 4)
#define XDP_PKT_CONTD (1 << 0)
#endif

#define XSK_CHUNK_BYTES 4096
/* The longest frame that one chunk can receive. */
#define XSK_MAX_LINEAR_FRAME (XSK_CHUNK_BYTES - 256)
/* Ethernet's, with a VLAN tag. */
#define XSK_LINK_HEADER 18
#define XSK_TX_SLOTS 512
#define XSK_RX_RING 1024
#define XSK_RX_BATCH 64

/* How the socket and the driver share the work of moving frames. */
struct xsk_polling {
	/*
	 * Lets a zero-copy driver rest until it is woken. Intel's then also stop polling a queue
	 * whose socket is full, which holds up the host's other traffic.
	 */
	bool needs_wakeup;
	bool is_busy; /* whoever receives runs the driver's poll, in place of an interrupt */
};

struct xsk_options {
	const char *ifname;
	uint32_t queue;
	uint32_t nic_ring;  /* descriptors in the NIC's own receive ring */
	uint32_t max_frame; /* from xsk_max_frame() */
	bool is_zero_copy;
	struct xsk_polling polling;
};

struct xsk {
	struct xsk_socket *socket;
	struct xsk_umem *umem;
	uint8_t *area;
	size_t area_bytes;
	struct xsk_ring_prod tx;
	struct xsk_ring_cons done;
	bool is_zero_copy;

	/*
	 * A slot is whole chunks: a frame is contiguous here, and a descriptor a chunk to the
	 * kernel.
	 */
	uint32_t slot_bytes;
	/* A stack, so that the slots in use stay in the cache. */
	uint16_t free_slots[XSK_TX_SLOTS];
	uint32_t free_count;
	uint8_t descriptors_out[XSK_TX_SLOTS];
	uint16_t frame_offset[XSK_TX_SLOTS];
	uint32_t unsubmitted;

	/* Far from the other two rings, which another CPU may be using. */
	struct xsk_ring_prod fill;
	struct xsk_ring_cons rx;
	bool is_busy_polling;
	/* A received frame that spans chunks, as far as it has come. */
	uint16_t joined[PORT_MAX_FRAME / 2];
	uint32_t joined_length;
};

/* The longest frame that fits the smallest buffers that suit a link's frames. */
static inline uint32_t xsk_max_frame(uint32_t link_mtu, bool has_multi_buffer)
{
	uint32_t link_frame = link_mtu + XSK_LINK_HEADER;

	if (link_frame <= XSK_MAX_LINEAR_FRAME || !has_multi_buffer)
		return XSK_MAX_LINEAR_FRAME;
	return link_frame <= 2 * XSK_CHUNK_BYTES ? 2 * XSK_CHUNK_BYTES : PORT_MAX_FRAME;
}

/* More than the rings hold, so that a stopped daemon cannot starve a zero-copy NIC. */
static inline uint32_t xsk_rx_chunks(const struct xsk_options *options)
{
	return XSK_RX_RING + (options->is_zero_copy ? options->nic_ring : 0) + 2 * XSK_RX_BATCH;
}

static inline uint64_t xsk_locked_bytes(const struct xsk_options *options)
{
	return (uint64_t)XSK_CHUNK_BYTES *
	       (XSK_TX_SLOTS * howmany(options->max_frame, XSK_CHUNK_BYTES) +
		xsk_rx_chunks(options));
}

/* Errors: -EBUSY (the queue has a socket), -ENOBUFS (no memory may be locked), others. */
int xsk_open(struct xsk *xsk, const struct xsk_options *options);
void xsk_close(struct xsk *xsk);
int xsk_fd(const struct xsk *xsk);

/* Passes on the frames that are waiting, up to a batch. Returns whether there were any. */
bool xsk_receive(struct xsk *xsk, port_frame_fn *on_frame, void *context);

/* Room for a frame of even `length`, aligned to two bytes, or NULL if no slot is free. */
uint8_t *xsk_next_frame(struct xsk *xsk, uint32_t length);

/* Queues the frame that was written there. */
void xsk_commit(struct xsk *xsk, uint32_t length);

/* Hands queued frames to the kernel and takes back those it has sent. False if any are left. */
bool xsk_flush(struct xsk *xsk);

/* Queued frames cannot be taken back, so this makes them of a type that every host ignores. */
void xsk_void_waiting(struct xsk *xsk);
