#include "io/xsk.h"

#include <arpa/inet.h>
#include <linux/if_ether.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "base/error.h"

/* Drivers expect the headers in the first. */
#define MIN_FIRST_DESCRIPTOR 128

_Static_assert(XSK_RX_RING <= PORT_DRAIN_ROUNDS * XSK_RX_BATCH, "that many batches empty the ring");

static uint32_t tx_bytes(const struct xsk *xsk)
{
	return XSK_TX_SLOTS * xsk->slot_bytes;
}

/* A descriptor for every chunk of every slot, so that there is always room. */
static uint32_t tx_ring_size(const struct xsk *xsk)
{
	return round_up_to_power_of_two(tx_bytes(xsk) / XSK_CHUNK_BYTES);
}

static int open_umem(struct xsk *xsk, uint32_t rx_chunks)
{
	struct xsk_umem_config config = {
		.fill_size = round_up_to_power_of_two(rx_chunks),
		.comp_size = tx_ring_size(xsk),
		.frame_size = XSK_CHUNK_BYTES,
	};
	size_t bytes = tx_bytes(xsk) + (size_t)rx_chunks * XSK_CHUNK_BYTES;
	void *area = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (area == MAP_FAILED)
		return -errno;
	xsk->area = area;
	xsk->area_bytes = bytes;
	return xsk_umem__create(&xsk->umem, area, bytes, &xsk->fill, &xsk->done, &config);
}

static int set_option(const struct xsk *xsk, int name, int value)
{
	return setsockopt(xsk_fd(xsk), SOL_SOCKET, name, &value, sizeof(value));
}

static int bind_socket(struct xsk *xsk, const struct xsk_options *options)
{
	struct xsk_socket_config config = {
		.rx_size = XSK_RX_RING,
		.tx_size = tx_ring_size(xsk),
		.libxdp_flags = XSK_LIBXDP_FLAGS__INHIBIT_PROG_LOAD,
		.bind_flags = (options->polling.needs_wakeup ? XDP_USE_NEED_WAKEUP : 0) |
			      (options->max_frame > XSK_MAX_LINEAR_FRAME ? XDP_USE_SG : 0) |
			      (options->is_zero_copy ? XDP_ZEROCOPY : XDP_COPY),
	};
	int error = xsk_socket__create(&xsk->socket, options->ifname, options->queue, xsk->umem,
				       &xsk->rx, &xsk->tx, &config);

	if (error)
		return error;
	xsk->is_zero_copy = options->is_zero_copy;
	/* In copy mode each frame is charged to the socket until the NIC has sent it. */
	set_option(xsk, SO_SNDBUFFORCE, (int)(2 * tx_bytes(xsk)));
	return 0;
}

/* AF_XDP polls once in each call, so any time will do that is not zero. */
static int start_busy_polling(struct xsk *xsk)
{
	if (set_option(xsk, SO_PREFER_BUSY_POLL, 1) || set_option(xsk, SO_BUSY_POLL, 1) ||
	    set_option(xsk, SO_BUSY_POLL_BUDGET, XSK_RX_BATCH))
		return FAIL_ERRNO("busy_poll needs CAP_NET_ADMIN and CONFIG_NET_RX_BUSY_POLL");
	xsk->is_busy_polling = true;
	return 0;
}

/* The fill ring holds every receive chunk at once, so there is always room. */
static void refill(struct xsk *xsk, uint64_t address)
{
	uint32_t index = 0;

	xsk_ring_prod__reserve(&xsk->fill, 1, &index);
	*xsk_ring_prod__fill_addr(&xsk->fill, index) = address;
}

int xsk_open(struct xsk *xsk, const struct xsk_options *options)
{
	uint32_t rx_chunks = xsk_rx_chunks(options);

	memset(xsk, 0, sizeof(*xsk));
	xsk->slot_bytes = howmany(options->max_frame, XSK_CHUNK_BYTES) * XSK_CHUNK_BYTES;

	int error = open_umem(xsk, rx_chunks);

	if (!error) {
		for (uint32_t i = 0; i < rx_chunks; i++)
			refill(xsk, tx_bytes(xsk) + (uint64_t)i * XSK_CHUNK_BYTES);
		xsk_ring_prod__submit(&xsk->fill, rx_chunks);
		error = bind_socket(xsk, options);
	}
	if (error) {
		xsk_close(xsk);
		return FAIL(-error, "cannot open %s AF_XDP socket on queue %u of %s: %s",
			    options->is_zero_copy ? "a zero-copy" : "an", options->queue,
			    options->ifname, strerror(-error));
	}
	while (xsk->free_count < XSK_TX_SLOTS) {
		xsk->free_slots[xsk->free_count] = (uint16_t)xsk->free_count;
		xsk->free_count++;
	}
	error = options->polling.is_busy ? start_busy_polling(xsk) : 0;
	if (error)
		xsk_close(xsk);
	return error;
}

void xsk_close(struct xsk *xsk)
{
	xsk_socket__delete(xsk->socket);
	xsk_umem__delete(xsk->umem);
	if (xsk->area)
		munmap(xsk->area, xsk->area_bytes);
	memset(xsk, 0, sizeof(*xsk));
}

int xsk_fd(const struct xsk *xsk)
{
	return xsk_socket__fd(xsk->socket);
}

static void take_descriptor(struct xsk *xsk, const struct xdp_desc *descriptor,
			    port_frame_fn *on_frame, void *context)
{
	const uint8_t *bytes = xsk->area + descriptor->addr;
	bool is_last = !(descriptor->options & XDP_PKT_CONTD);

	if (is_last && !xsk->joined_length) {
		on_frame(context, bytes, descriptor->len);
		return;
	}

	/* A frame that is too long is cut, and then fails the length check. */
	uint32_t length = MIN(descriptor->len, PORT_MAX_FRAME - xsk->joined_length);

	memcpy((uint8_t *)xsk->joined + xsk->joined_length, bytes, length);
	xsk->joined_length += length;
	if (is_last) {
		on_frame(context, (const uint8_t *)xsk->joined, xsk->joined_length);
		xsk->joined_length = 0;
	}
}

bool xsk_receive(struct xsk *xsk, port_frame_fn *on_frame, void *context)
{
	if (xsk->is_busy_polling)
		recv(xsk_fd(xsk), NULL, 0, MSG_DONTWAIT);

	uint32_t first = 0;
	uint32_t count = xsk_ring_cons__peek(&xsk->rx, XSK_RX_BATCH, &first);

	if (!count)
		return false;
	for (uint32_t i = 0; i < count; i++) {
		const struct xdp_desc *descriptor = xsk_ring_cons__rx_desc(&xsk->rx, first + i);

		take_descriptor(xsk, descriptor, on_frame, context);
		refill(xsk, descriptor->addr - descriptor->addr % XSK_CHUNK_BYTES);
	}
	xsk_ring_prod__submit(&xsk->fill, count);
	xsk_ring_cons__release(&xsk->rx, count);
	if (xsk_ring_prod__needs_wakeup(&xsk->fill))
		recv(xsk_fd(xsk), NULL, 0, MSG_DONTWAIT);
	return true;
}

/*
 * Where the next frame goes. Copy mode puts the first descriptor in a slab buffer and any other in
 * a page, so a long frame is cheapest with a short first one.
 */
static uint64_t next_address(const struct xsk *xsk, uint32_t length)
{
	uint64_t slot_start = (uint64_t)xsk->free_slots[xsk->free_count - 1] * xsk->slot_bytes;

	if (length <= XSK_CHUNK_BYTES)
		return slot_start;
	return slot_start + XSK_CHUNK_BYTES -
	       MAX((length - 1) % XSK_CHUNK_BYTES + 1, MIN_FIRST_DESCRIPTOR);
}

uint8_t *xsk_next_frame(struct xsk *xsk, uint32_t length)
{
	return xsk->free_count ? xsk->area + next_address(xsk, length) : NULL;
}

void xsk_commit(struct xsk *xsk, uint32_t length)
{
	uint64_t address = next_address(xsk, length);
	uint16_t slot = xsk->free_slots[--xsk->free_count];

	xsk->frame_offset[slot] = (uint16_t)(address - (uint64_t)slot * xsk->slot_bytes);
	while (length) {
		uint32_t part =
			MIN(length, XSK_CHUNK_BYTES - (uint32_t)(address % XSK_CHUNK_BYTES));
		uint32_t index = 0;

		length -= part;
		xsk_ring_prod__reserve(&xsk->tx, 1, &index);
		*xsk_ring_prod__tx_desc(&xsk->tx, index) =
			(struct xdp_desc){address, part, length ? XDP_PKT_CONTD : 0};
		address += part;
		xsk->descriptors_out[slot]++;
		xsk->unsubmitted++;
	}
}

static void reclaim_slots(struct xsk *xsk)
{
	uint32_t first = 0;
	uint32_t count = xsk_ring_cons__peek(&xsk->done, xsk->done.size, &first);

	for (uint32_t i = 0; i < count; i++) {
		uint32_t address = (uint32_t)*xsk_ring_cons__comp_addr(&xsk->done, first + i);
		uint32_t slot = address / xsk->slot_bytes;

		if (!--xsk->descriptors_out[slot])
			xsk->free_slots[xsk->free_count++] = (uint16_t)slot;
	}
	xsk_ring_cons__release(&xsk->done, count);
}

static uint32_t unsent(struct xsk *xsk)
{
	return xsk->tx.size - xsk_prod_nb_free(&xsk->tx, xsk->tx.size);
}

bool xsk_flush(struct xsk *xsk)
{
	xsk_ring_prod__submit(&xsk->tx, xsk->unsubmitted);
	xsk->unsubmitted = 0;

	/*
	 * Copy mode sends only some descriptors per call, so call for as long as it helps. Without
	 * XDP_USE_NEED_WAKEUP the ring always asks for a call.
	 */
	uint32_t left = unsent(xsk);

	for (uint32_t before = UINT32_MAX; left && left < before;) {
		if (xsk_ring_prod__needs_wakeup(&xsk->tx) || !xsk->is_zero_copy)
			send(xsk_fd(xsk), NULL, 0, MSG_DONTWAIT);
		before = left;
		left = unsent(xsk);
	}
	reclaim_slots(xsk);
	return !left;
}

void xsk_void_waiting(struct xsk *xsk)
{
	for (size_t slot = 0; slot < XSK_TX_SLOTS; slot++) {
		uint8_t *frame = xsk->area + slot * xsk->slot_bytes + xsk->frame_offset[slot];

		if (xsk->descriptors_out[slot])
			((struct ethhdr *)frame)->h_proto = htons(ETH_P_802_EX1);
	}
}
