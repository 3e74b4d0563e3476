#include "io/xdp_port.h"

#include <bpf/bpf.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "abi/maps.h"
#include "base/error.h"
#include "core/ports.h"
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

struct queue {
	pthread_mutex_t lock; /* for transmitting, once the port has shares */
	struct xsk xsk;
};

/* What all shares have in common. */
struct xdp_port {
	uint32_t count;
	bool is_shared;
	enum xdp_transmit transmit;
	struct bulk_sockets *sockets; /* or NULL */
	/* The port's fd_count are open. The first way_count can transmit. */
	struct queue queues[];
};

/* One share's dealings with a queue. Bulk that comes back can make any share use any queue. */
struct queue_use {
	struct queue *queue;
	uint64_t backlogged_since; /* zero unless the kernel has been leaving it frames */
	uint64_t rests_until;
	bool is_busy;
	struct queue_use *next_busy;
};

struct xdp_share {
	struct xdp_port *whole;
	struct bulk *bulk;	/* or NULL */
	struct queue_use *busy; /* those that have frames to flush or too few free slots */
	struct queue_use uses[];
};

static struct xsk *xsk_of(const struct port *port, uint32_t i)
{
	return &port->xdp->whole->queues[i].xsk;
}

static bool receive(struct port *port, port_frame_fn *on_frame, void *context)
{
	bool got_any = false;

	for (uint32_t i = 0; i < port->fd_count; i++)
		got_any |= xsk_receive(xsk_of(port, i), on_frame, context);
	return got_any;
}

static struct xsk *lock(const struct port *port, struct queue *queue)
{
	if (port->xdp->whole->is_shared)
		pthread_mutex_lock(&queue->lock);
	return &queue->xsk;
}

static void unlock(const struct port *port, struct queue *queue)
{
	if (port->xdp->whole->is_shared)
		pthread_mutex_unlock(&queue->lock);
}

static struct queue_use *use_of(const struct port *port, uint32_t lane)
{
	return &port->xdp->uses[port_way_of(port, lane)];
}

static bool is_short(const struct xsk *xsk)
{
	return xsk->free_count < PORT_ROOM;
}

static void list_as_busy(struct port *port, struct queue_use *use)
{
	use->next_busy = port->xdp->busy;
	port->xdp->busy = use;
}

/* Unless there is no room, the queue stays locked until commit_to_queue(). */
static uint8_t *room_in_queue(struct port *port, struct queue_use *use, uint32_t length)
{
	uint8_t *room = xsk_next_frame(lock(port, use->queue), length);

	if (!room)
		unlock(port, use->queue);
	return room;
}

static void commit_to_queue(struct port *port, struct queue_use *use, uint32_t length)
{
	xsk_commit(&use->queue->xsk, length);
	port->is_congested |= is_short(&use->queue->xsk);
	unlock(port, use->queue);
	if (!use->is_busy)
		list_as_busy(port, use);
	use->is_busy = true;
}

static void flush_queue(struct port *port, struct queue_use *use, struct xsk *xsk, uint64_t now)
{
	uint32_t was_free = xsk->free_count;

	if (now < use->rests_until) {
		port->flush_at = MIN(port->flush_at, use->rests_until);
		return;
	}
	use->is_busy = !xsk_flush(xsk) || is_short(xsk);
	if (!use->is_busy || xsk->free_count > was_free)
		use->backlogged_since = 0;
	if (!use->is_busy)
		return;
	if (!use->backlogged_since)
		use->backlogged_since = now;

	bool is_stuck = now - use->backlogged_since > STUCK_AFTER;

	/* Flows go on over other ports, so FSNs could wrap before these frames leave. */
	if (is_stuck) {
		xsk_void_waiting(xsk);
		use->rests_until = now + STUCK_INTERVAL;
	}
	port->is_congested |= is_short(xsk) && !is_stuck;
	port->flush_at = MIN(port->flush_at, now + (is_stuck ? STUCK_AFTER : BACKLOG_INTERVAL));
}

static void flush_queues(struct port *port, uint64_t now)
{
	struct queue_use *use = port->xdp->busy;

	port->xdp->busy = NULL;
	port->is_congested = false;
	port->flush_at = NEVER;
	for (struct queue_use *next; use; use = next) {
		next = use->next_busy;
		flush_queue(port, use, lock(port, use->queue), now);
		unlock(port, use->queue);
		if (use->is_busy)
			list_as_busy(port, use);
	}
}

/* The queues go first, since a lane may change from them to bulk at any time. */
static void flush(struct port *port, uint64_t now)
{
	struct bulk *bulk = port->xdp->bulk;

	flush_queues(port, now);
	if (!bulk)
		return;

	uint64_t returned = bulk->outbox.refused;
	uint64_t deadline = bulk_send(bulk, now);

	if (bulk->outbox.refused != returned)
		flush_queues(port, now);
	port->flush_at = MIN(port->flush_at, deadline);
}

static bool goes_as_bulk(const struct xdp_share *share, uint32_t lane)
{
	enum xdp_transmit transmit = mrc_load(&share->whole->transmit);

	if (transmit == TRANSMIT_AF_XDP || !bulk_is_willing(share->bulk))
		return false;
	return transmit == TRANSMIT_UDP || (lane & LANE_BULK && share->bulk->outbox.is_segmenting);
}

static uint8_t *next_frame(struct port *port, uint32_t lane, uint32_t length)
{
	struct bulk *bulk = port->xdp->bulk;

	if (bulk && udp_outbox_is_full(&bulk->outbox))
		flush(port, bulk->now);
	if (bulk && goes_as_bulk(port->xdp, lane))
		return udp_outbox_next_frame(&bulk->outbox);
	return room_in_queue(port, use_of(port, lane), length);
}

static void commit(struct port *port, uint32_t lane, uint32_t length)
{
	struct bulk *bulk = port->xdp->bulk;

	if (bulk && port->frame == udp_outbox_next_frame(&bulk->outbox))
		bulk_commit(bulk, length);
	else
		commit_to_queue(port, use_of(port, lane), length);
}

static void on_returned(void *context, const uint8_t *frame, uint32_t length)
{
	struct port *port = context;
	struct mrc_envelope envelope = {0};

	mrc_parse_frame(&envelope, frame, length);

	struct queue_use *use = use_of(port, envelope.source_port);
	uint8_t *room = room_in_queue(port, use, length);

	if (!room)
		return;
	memcpy(room, frame, length);
	commit_to_queue(port, use, length);
}

static int open_bulk(struct port *share)
{
	share->xdp->bulk =
		bulk_create(share->xdp->whole->sockets, (struct frame_taker){on_returned, share});
	return share->xdp->bulk ? 0 : FAIL(ENOMEM, "out of memory");
}

static struct xdp_share *create_share(struct xdp_port *whole)
{
	struct xdp_share *share = calloc(1, sizeof(*share) + whole->count * sizeof(*share->uses));

	if (!share)
		return NULL;
	share->whole = whole;
	for (uint32_t i = 0; i < whole->count; i++)
		share->uses[i].queue = &whole->queues[i];
	return share;
}

static void close_share(struct port *share)
{
	free(share->xdp->bulk);
	free(share->xdp);
}

static int open_share(struct port *port, struct port *share)
{
	struct xdp_port *whole = port->xdp->whole;

	whole->is_shared = true;
	share->xdp = create_share(whole);
	if (!share->xdp)
		return FAIL(ENOMEM, "out of memory");

	int error = whole->sockets ? open_bulk(share) : 0;

	if (error)
		close_share(share);
	return error;
}

static int queue_fd(const struct port *port, uint32_t i)
{
	return xsk_fd(xsk_of(port, i));
}

static void close_queues(struct port *port)
{
	for (uint32_t i = 0; i < port->fd_count; i++)
		xsk_close(xsk_of(port, i));
	bulk_sockets_destroy(port->xdp->whole->sockets);
	free(port->xdp->whole);
	close_share(port);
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
	for (; options->queue < port->xdp->whole->count; options->queue++) {
		int error = open_queue(xsk_of(port, options->queue), options);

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

	struct xdp_port *whole = calloc(1, sizeof(*whole) + count * sizeof(*whole->queues));

	if (!whole)
		return FAIL(ENOMEM, "out of memory");
	whole->count = count;
	whole->transmit = TRANSMIT_AF_XDP;
	for (uint32_t i = 0; i < count; i++)
		pthread_mutex_init(&whole->queues[i].lock, NULL);

	struct xdp_share *share = create_share(whole);

	if (!share) {
		free(whole);
		return FAIL(ENOMEM, "out of memory");
	}
	options.polling = polling;
	*port = (struct port){.backend = &backend, .xdp = share, .flush_at = NEVER};
	port->way_count = nic->queues.tx;
	port->lacks_multi_buffer = !nic->has_multi_buffer;
	return open_queues(port, &options);
}

int xdp_port_add_bulk(struct port *port, uint32_t ifindex, uint32_t port_count)
{
	struct xdp_port *whole = port->xdp->whole;

	whole->sockets =
		bulk_sockets_create(ifindex, udp_sources_reserve(queue_fd(port, 0), port_count));
	return whole->sockets ? open_bulk(port) : FAIL(ENOMEM, "out of memory");
}

void xdp_port_set_transmit(struct port *port, enum xdp_transmit transmit)
{
	mrc_store(&port->xdp->whole->transmit, transmit);
	port->spreads_bulk = transmit != TRANSMIT_AF_XDP;
}

struct bulk_report xdp_port_bulk_report(const struct port *port)
{
	struct bulk_report report = {0};

	for (uint32_t i = 0; port->xdp->bulk && i < MAX(port->share_count, 1); i++)
		bulk_add_to_report((i ? &port->shares[i - 1] : port)->xdp->bulk, &report);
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
	return xsk_of(port, 0)->is_zero_copy;
}

uint64_t xdp_port_locked_bytes(const struct port *port)
{
	return (uint64_t)port->fd_count * xsk_of(port, 0)->area_bytes;
}
