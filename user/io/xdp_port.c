#include "io/xdp_port.h"

#include <bpf/bpf.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "abi/maps.h"
#include "base/error.h"
#include "io/xdp_size.h"

/* The kernel frees the queues and the memory of sockets a little after they are closed. */
#define BUSY_RETRIES 100
#define BUSY_RETRY_US 10000
/* Nothing says when a NIC takes frames again, so a backlog is looked at this often. */
#define BACKLOG_INTERVAL (200 * MICROSECOND)
/*
 * A full queue holds all senders back, but only for this long. Then its frames are lost like any
 * others, so that the other queues go on and a dead link ends in an error.
 */
#define STUCK_AFTER (20 * MILLISECOND)
/* A stuck queue must not cost every round a system call. */
#define STUCK_INTERVAL MILLISECOND

struct port_queue {
	struct xsk xsk;
	uint64_t backlogged_since; /* zero unless the kernel has been leaving it frames */
	uint64_t rests_until;
	bool is_busy;
	struct port_queue *next_busy;
};

struct xdp_port {
	uint32_t count;
	enum xdp_transmit transmit;
	uint32_t source_limit; /* of all shares together */
	/* The port's fd_count are open. The first way_count can transmit. */
	struct port_queue queues[];
};

static bool receive(struct port *port, port_frame_fn *on_frame, void *context)
{
	bool got_any = false;

	for (uint32_t i = 0; i < port->fd_count; i++)
		got_any |= xsk_receive(&port->xdp->queues[i].xsk, on_frame, context);
	return got_any;
}

static struct port_queue *queue_of(const struct port *port, uint32_t lane)
{
	return &port->xdp->queues[port_way_of(port, lane)];
}

static bool is_short(const struct port_queue *queue)
{
	return queue->xsk.free_count < PORT_ROOM;
}

static void list_as_busy(struct port *port, struct port_queue *queue)
{
	queue->next_busy = port->busy;
	port->busy = queue;
}

static void commit_to_queue(struct port *port, struct port_queue *queue, uint32_t length)
{
	xsk_commit(&queue->xsk, length);
	if (!queue->is_busy)
		list_as_busy(port, queue);
	queue->is_busy = true;
	port->is_congested |= is_short(queue);
}

static void flush_queue(struct port *port, struct port_queue *queue, uint64_t now)
{
	uint32_t was_free = queue->xsk.free_count;

	if (now < queue->rests_until) {
		port->flush_at = MIN(port->flush_at, queue->rests_until);
		return;
	}
	queue->is_busy = !xsk_flush(&queue->xsk) || is_short(queue);
	if (!queue->is_busy || queue->xsk.free_count > was_free)
		queue->backlogged_since = 0;
	if (!queue->is_busy)
		return;
	if (!queue->backlogged_since)
		queue->backlogged_since = now;

	bool is_stuck = now - queue->backlogged_since > STUCK_AFTER;

	/* Flows go on over other ports, so FSNs could wrap before these frames leave. */
	if (is_stuck) {
		xsk_void_waiting(&queue->xsk);
		queue->rests_until = now + STUCK_INTERVAL;
	}
	port->is_congested |= is_short(queue) && !is_stuck;
	port->flush_at = MIN(port->flush_at, now + (is_stuck ? STUCK_AFTER : BACKLOG_INTERVAL));
}

static void flush_queues(struct port *port, uint64_t now)
{
	struct port_queue *queue = port->busy;

	port->busy = NULL;
	port->is_congested = false;
	port->flush_at = NEVER;
	for (struct port_queue *next; queue; queue = next) {
		next = queue->next_busy;
		flush_queue(port, queue, now);
		if (queue->is_busy)
			list_as_busy(port, queue);
	}
}

/* The queues go first, since a lane may change from them to bulk at any time. */
static void flush(struct port *port, uint64_t now)
{
	flush_queues(port, now);
	if (!port->bulk)
		return;

	uint64_t returned = port->bulk->outbox.refused;
	uint64_t deadline = bulk_send(port->bulk, now);

	if (port->bulk->outbox.refused != returned)
		flush_queues(port, now);
	port->flush_at = MIN(port->flush_at, deadline);
}

static bool goes_as_bulk(const struct port *port, uint32_t lane)
{
	enum xdp_transmit transmit = mrc_peek(&port->xdp->transmit);

	if (transmit == TRANSMIT_AF_XDP || !bulk_is_willing(port->bulk))
		return false;
	return transmit == TRANSMIT_UDP || (lane & PORT_BULK && port->bulk->outbox.is_segmenting);
}

static uint8_t *next_frame(struct port *port, uint32_t lane, uint32_t length)
{
	if (goes_as_bulk(port, lane) && udp_outbox_is_full(&port->bulk->outbox))
		flush(port, port->bulk->now);
	if (goes_as_bulk(port, lane))
		return udp_outbox_next_frame(&port->bulk->outbox);
	return xsk_next_frame(&queue_of(port, lane)->xsk, length);
}

static void commit(struct port *port, uint32_t lane, uint32_t length)
{
	if (port->bulk && port->frame == udp_outbox_next_frame(&port->bulk->outbox))
		bulk_commit(port->bulk, length);
	else
		commit_to_queue(port, queue_of(port, lane), length);
}

static void on_returned(void *context, const uint8_t *frame, uint32_t length)
{
	struct port *port = context;
	struct mrc_envelope envelope = {0};

	mrc_parse_frame(&envelope, frame, length);

	struct port_queue *queue = queue_of(port, envelope.source_port);
	uint8_t *room = xsk_next_frame(&queue->xsk, length);

	if (!room)
		return;
	memcpy(room, frame, length);
	commit_to_queue(port, queue, length);
}

static int open_bulk(struct port *share, uint32_t ifindex, uint32_t source_limit)
{
	share->bulk = bulk_create(ifindex, source_limit, (struct frame_taker){on_returned, share});
	return share->bulk ? 0 : FAIL(ENOMEM, "out of memory");
}

/* Each source port belongs to one share, and so does its socket. */
static int open_share(struct port *port, struct port *share)
{
	share->xdp = port->xdp;
	if (!port->bulk)
		return 0;

	struct udp_sources *sources = &port->bulk->sources;

	sources->limit = howmany(port->xdp->source_limit, MIN(port->share_count, port->way_count));
	return open_bulk(share, sources->ifindex, sources->limit);
}

static void close_share(struct port *share)
{
	bulk_destroy(share->bulk);
}

static int queue_fd(const struct port *port, uint32_t i)
{
	return xsk_fd(&port->xdp->queues[i].xsk);
}

static void close_queues(struct port *port)
{
	for (uint32_t i = 0; i < port->fd_count; i++)
		xsk_close(&port->xdp->queues[i].xsk);
	bulk_destroy(port->bulk);
	free(port->xdp);
}

static const struct port_backend backend = {
	.receive = receive,
	.next_frame = next_frame,
	.commit = commit,
	.flush = flush,
	.fd = queue_fd,
	.close = close_queues,
	.open_share = open_share,
	.close_share = close_share,
	.needs_neighbours = true,
};

static int open_queue(struct xsk *xsk, const struct xsk_options *options)
{
	int error = xsk_open(xsk, options);

	for (uint32_t tries = 0; (error == -EBUSY || error == -ENOBUFS) && tries < BUSY_RETRIES;
	     tries++) {
		usleep(BUSY_RETRY_US);
		error = xsk_open(xsk, options);
	}
	if (error == -EBUSY)
		return FAIL(EBUSY, "another mroced or AF_XDP program is using %s; stop it first",
			    options->ifname);
	if (error == -ENOBUFS)
		return FAIL(
			ENOBUFS,
			"cannot lock memory for AF_XDP; raise ulimit -l, or grant CAP_IPC_LOCK");
	return error;
}

static int open_queues(struct port *port, struct xsk_options *options)
{
	for (; options->queue < port->xdp->count; options->queue++) {
		int error = open_queue(&port->xdp->queues[options->queue].xsk, options);

		if (error)
			return error;
		port->fd_count++;
	}
	port->max_frame = options->max_frame;
	return 0;
}

int xdp_port_open(struct port *port, const struct nic *nic, uint32_t link_mtu, bool is_zero_copy,
		  struct xsk_polling polling)
{
	struct xsk_options options = xdp_size_options(nic, link_mtu, is_zero_copy);
	uint32_t count = nic->queues.rx;
	int error = xdp_size_check(nic, &options);

	if (error)
		return error;

	struct xdp_port *xdp = calloc(1, sizeof(*xdp) + count * sizeof(*xdp->queues));

	if (!xdp)
		return FAIL(ENOMEM, "out of memory");
	options.polling = polling;
	xdp->count = count;
	xdp->transmit = TRANSMIT_AF_XDP;
	*port = (struct port){.backend = &backend, .xdp = xdp, .flush_at = NEVER};
	port->way_count = nic->queues.tx;
	port->lacks_multi_buffer = !nic->has_multi_buffer;
	return open_queues(port, &options);
}

int xdp_port_add_bulk(struct port *port, uint32_t ifindex, uint32_t port_count)
{
	port->xdp->source_limit = udp_sources_reserve(queue_fd(port, 0), port_count);
	return open_bulk(port, ifindex, port->xdp->source_limit);
}

void xdp_port_set_transmit(struct port *port, enum xdp_transmit transmit)
{
	mrc_store(&port->xdp->transmit, transmit);
}

struct bulk_report xdp_port_bulk_report(const struct port *port)
{
	struct bulk_report report = {0};

	for (uint32_t i = 0; port->bulk && i < MAX(port->share_count, 1); i++)
		bulk_add_to_report(i ? port->shares[i - 1].bulk : port->bulk, &report);
	return report;
}

int xdp_port_register(const struct port *port, int socket_map_fd, uint32_t number)
{
	for (uint32_t i = 0; i < port->fd_count; i++) {
		uint32_t key = mrc_socket_key(number, i);
		int fd = queue_fd(port, i);

		if (bpf_map_update_elem(socket_map_fd, &key, &fd, BPF_ANY))
			return FAIL_ERRNO("cannot give XDP the socket of queue %u", i);
	}
	return 0;
}

bool xdp_port_is_zero_copy(const struct port *port)
{
	return port->xdp->queues[0].xsk.is_zero_copy;
}

uint64_t xdp_port_locked_bytes(const struct port *port)
{
	return (uint64_t)port->fd_count * port->xdp->queues[0].xsk.area_bytes;
}
