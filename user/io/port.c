#include "io/port.h"

#include <bpf/bpf.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/channel.h"
#include "base/error.h"

/* The kernel frees the queues of a daemon that has just ended a little later. */
#define BUSY_RETRIES 100
#define BUSY_RETRY_US 10000
/* Nothing says when a NIC takes frames again, so a backlog is looked at this often. */
#define BACKLOG_INTERVAL (200 * MICROSECOND)
/*
 * A full queue holds all senders back, but only for this long. Then its frames are lost like any
 * others, so that the other queues go on and a dead link ends in an error.
 */
#define STUCK_AFTER (20 * MILLISECOND)

/* Leaves `command` as it is for a driver that does not answer. */
static void ask_driver(const char *ifname, void *command)
{
	struct ifreq request = {.ifr_data = command};
	int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	strncpy(request.ifr_name, ifname, sizeof(request.ifr_name) - 1);
	ioctl(fd, SIOCETHTOOL, &request);
	close_fd(&fd);
}

static int open_queue(struct xsk *xsk, const struct xsk_options *options)
{
	int error = xsk_open(xsk, options);

	for (uint32_t tries = 0; error == -EBUSY && tries < BUSY_RETRIES; tries++) {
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

int port_open(struct port *port, const char *ifname, uint32_t link_mtu, bool must_copy)
{
	struct ethtool_channels channels = {.cmd = ETHTOOL_GCHANNELS};
	struct ethtool_ringparam rings = {.cmd = ETHTOOL_GRINGPARAM};

	ask_driver(ifname, &channels);
	ask_driver(ifname, &rings);

	uint32_t count = MAX(channels.combined_count + channels.rx_count, 1);
	struct xsk_options options = {
		.ifname = ifname,
		.must_copy = must_copy,
		.nic_ring = rings.rx_pending,
		.multi_buffer = link_mtu + sizeof(struct mrc_ethernet) > XSK_MAX_LINEAR_FRAME,
	};

	if (count > MRC_MAX_QUEUES)
		return FAIL(E2BIG, "%s has %u queues; lower that with: ethtool -L %s combined %u",
			    ifname, count, ifname, MRC_MAX_QUEUES);
	*port = (struct port){
		.queues = calloc(count, sizeof(*port->queues)),
		.tx_queue_count = MIN(MAX(channels.combined_count + channels.tx_count, 1), count),
		.flush_at = NEVER,
	};
	if (!port->queues)
		return FAIL(ENOMEM, "out of memory");
	for (; options.queue < count; options.queue++) {
		int error = open_queue(&port->queues[options.queue].xsk, &options);

		if (error == -EINVAL && options.multi_buffer && !options.queue) {
			options.multi_buffer = false;
			port->lacks_multi_buffer = true;
			error = open_queue(&port->queues[0].xsk, &options);
		}
		if (error)
			return error;
		port->queue_count++;
	}
	port->max_frame = options.multi_buffer ? XSK_MAX_FRAME : XSK_MAX_LINEAR_FRAME;
	return 0;
}

void port_close(struct port *port)
{
	for (uint32_t i = 0; i < port->queue_count; i++)
		xsk_close(&port->queues[i].xsk);
	free(port->queues);
	*port = (struct port){0};
}

int port_register(const struct port *port, int socket_map_fd, uint32_t number)
{
	for (uint32_t i = 0; i < port->queue_count; i++) {
		uint32_t key = mrc_socket_key(number, i);
		int fd = xsk_fd(&port->queues[i].xsk);

		if (bpf_map_update_elem(socket_map_fd, &key, &fd, BPF_ANY))
			return FAIL_ERRNO("cannot give XDP the socket of queue %u", i);
	}
	return 0;
}

bool port_receive(struct port *port, xsk_frame_fn *on_frame, void *context)
{
	bool got_any = false;

	for (uint32_t i = 0; i < port->queue_count; i++)
		got_any |= xsk_receive(&port->queues[i].xsk, on_frame, context);
	return got_any;
}

uint8_t *port_next_frame(struct port *port, uint32_t lane, uint32_t length)
{
	return xsk_next_frame(&port->queues[lane % port->tx_queue_count].xsk, length);
}

static bool is_short(const struct port_queue *queue)
{
	return queue->xsk.free_count < PORT_ROOM;
}

void port_commit(struct port *port, uint32_t lane, uint32_t length)
{
	uint32_t number = lane % port->tx_queue_count;
	struct port_queue *queue = &port->queues[number];

	xsk_commit(&queue->xsk, length);
	if (!queue->is_busy)
		port->busy[port->busy_count++] = (uint16_t)number;
	queue->is_busy = true;
	port->is_congested |= is_short(queue);
}

static void flush_queue(struct port *port, struct port_queue *queue, uint64_t now)
{
	uint32_t was_free = queue->xsk.free_count;

	queue->is_busy = !xsk_flush(&queue->xsk) || is_short(queue);
	if (!queue->is_busy || queue->xsk.free_count > was_free)
		queue->backlogged_since = 0;
	if (!queue->is_busy)
		return;
	if (!queue->backlogged_since)
		queue->backlogged_since = now;

	bool is_stuck = now - queue->backlogged_since > STUCK_AFTER;

	port->is_congested |= is_short(queue) && !is_stuck;
	port->flush_at = MIN(port->flush_at, now + (is_stuck ? STUCK_AFTER : BACKLOG_INTERVAL));
}

void port_flush(struct port *port, uint64_t now)
{
	uint32_t count = port->busy_count;

	port->busy_count = 0;
	port->is_congested = false;
	port->flush_at = NEVER;
	for (uint32_t i = 0; i < count; i++) {
		uint16_t number = port->busy[i];

		flush_queue(port, &port->queues[number], now);
		if (port->queues[number].is_busy)
			port->busy[port->busy_count++] = number;
	}
}
