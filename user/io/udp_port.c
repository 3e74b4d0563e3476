#include "io/udp_port.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "io/udp_inbox.h"
#include "io/udp_outbox.h"
#include "io/udp_sources.h"

#define SOURCE_LIFE (30 * SECOND)

struct udp_port {
	int fds[2];   /* IPv4's receiver, and IPv6's if the kernel has that */
	uint64_t now; /* as of the latest port_flush() */
	uint64_t sent_from_other_port;
	uint32_t source_limit; /* of all shares together */
	struct udp_inbox inbox;
	struct udp_outbox outbox;
	struct udp_sources sources;
};

static bool receive(struct port *port, port_frame_fn *on_frame, void *context)
{
	struct udp_port *udp = port->udp;
	bool got_any = false;

	for (uint32_t i = 0; i < port->fd_count; i++)
		got_any |= udp_inbox_receive(&udp->inbox, udp->fds[i], on_frame, context);
	return got_any;
}

/* From another port the datagrams still arrive; their flow only loses its own way there. */
static int choose_socket(void *context, const struct mrc_envelope *envelope, uint32_t count)
{
	struct udp_port *udp = context;
	int receiver = udp->fds[envelope->ip_version == 6];

	if (envelope->source_port == udp->inbox.port)
		return receiver;

	int fd = udp_sources_get(&udp->sources, envelope->ip_version, envelope->source_port,
				 udp->now);

	if (fd >= 0)
		return fd;
	udp->sent_from_other_port += count;
	return receiver;
}

static uint8_t *next_frame(struct port *port, uint32_t lane UNUSED, uint32_t length UNUSED)
{
	struct udp_port *udp = port->udp;

	if (udp_outbox_is_full(&udp->outbox))
		udp_outbox_send(&udp->outbox, choose_socket, udp);
	return udp_outbox_next_frame(&udp->outbox);
}

static void commit(struct port *port, uint32_t lane UNUSED, uint32_t length)
{
	udp_outbox_commit(&port->udp->outbox, length);
}

static void flush(struct port *port, uint64_t now)
{
	struct udp_port *udp = port->udp;

	udp->now = now;
	udp_outbox_send(&udp->outbox, choose_socket, udp);
	port->flush_at = udp_sources_expire(&udp->sources, now);
}

static int receiver_fd(const struct port *port, uint32_t i)
{
	return port->udp->fds[i];
}

static void close_sockets(struct port *port)
{
	for (uint32_t i = 0; i < port->fd_count; i++)
		close(port->udp->fds[i]);
	udp_sources_close(&port->udp->sources);
	free(port->udp);
}

/* Each source port belongs to one share, and so does its socket. */
static int open_share(struct port *port, struct port *share)
{
	struct udp_port *whole = port->udp;
	struct udp_port *udp = calloc(1, sizeof(*udp));

	if (!udp)
		return FAIL(ENOMEM, "out of memory");
	port->way_count = port->dealt_count;
	whole->sources.limit = howmany(whole->source_limit, port->dealt_count);
	share->udp = udp;
	memcpy(udp->fds, whole->fds, sizeof(udp->fds));
	udp->inbox.port = whole->inbox.port;
	udp->outbox.ifindex = whole->outbox.ifindex;
	udp->outbox.is_segmenting = whole->outbox.is_segmenting;
	udp_sources_init(&udp->sources, whole->sources.ifindex, whole->sources.limit, SOURCE_LIFE);
	return 0;
}

static const struct port_backend backend = {
	.receive = receive,
	.next_frame = next_frame,
	.commit = commit,
	.flush = flush,
	.fd = receiver_fd,
	.close = close_sockets,
	.open_share = open_share,
	.close_share = close_sockets,
	.receives_by_system_call = true,
};

static int open_receiver(struct port *port, const char *ifname, struct udp_binding binding)
{
	int fd = udp_open_receiver(binding);

	if (fd == -EAFNOSUPPORT && binding.ip_version == 6)
		return 0;
	if (fd == -EADDRINUSE)
		return FAIL(
			EADDRINUSE,
			"another mroced or other program has UDP port %u of %s; stop it, or set "
			"another port on every host",
			binding.port, ifname);
	if (fd == -EACCES)
		return FAIL(
			EACCES,
			"this user may not bind UDP port %u; set a port above 1023 on every host",
			binding.port);
	if (fd < 0)
		return FAIL(-fd,
			    "cannot open UDP port %u of %s: %s; mroce needs Linux 6.1 or later",
			    binding.port, ifname, strerror(-fd));
	port->udp->fds[port->fd_count++] = fd;
	return 0;
}

int udp_port_open(struct port *port, const char *ifname, uint32_t ifindex, uint16_t number,
		  uint32_t port_count)
{
	struct udp_port *udp = calloc(1, sizeof(*udp));

	if (!udp)
		return FAIL(ENOMEM, "out of memory");
	*port = (struct port){.backend = &backend,
			      .udp = udp,
			      .max_frame = PORT_MAX_FRAME,
			      .flush_at = NEVER,
			      .way_count = 1};
	udp->fds[1] = -1;
	udp_inbox_init(&udp->inbox, number);

	int error = open_receiver(port, ifname, (struct udp_binding){ifindex, number, 4, false});

	if (!error)
		error = open_receiver(port, ifname,
				      (struct udp_binding){ifindex, number, 6, false});
	if (error)
		return error;
	udp->outbox.ifindex = ifindex;
	udp->outbox.is_segmenting = udp_can_segment(udp->fds[0]);
	udp->source_limit = udp_sources_reserve(udp->fds[0], port_count);
	udp_sources_init(&udp->sources, ifindex, udp->source_limit, SOURCE_LIFE);
	return 0;
}

static void add_to_report(struct udp_port_report *report, const struct udp_port *udp)
{
	report->is_segmenting &= udp->outbox.is_segmenting;
	if (udp->outbox.segmenting_error)
		report->segmenting_error = udp->outbox.segmenting_error;
	report->source_sockets += udp->sources.count;
	report->sent_from_other_port += udp->sent_from_other_port;
	report->send_drops += udp->outbox.refused;
}

struct udp_port_report udp_port_report(const struct port *port)
{
	const struct udp_port *udp = port->udp;
	struct udp_port_report report = {
		.is_segmenting = true,
		.is_coalescing = udp_is_coalescing(udp->fds[0]),
		.source_socket_limit = udp->source_limit,
	};

	add_to_report(&report, udp);
	for (uint32_t i = 1; i < port->share_count; i++)
		add_to_report(&report, port->shares[i - 1].udp);
	for (uint32_t i = 0; i < port->fd_count; i++) {
		struct udp_socket_usage usage = udp_socket_usage(udp->fds[i]);

		report.receive_buffer_bytes = usage.receive_buffer_bytes;
		report.receive_drops += usage.drops;
	}
	return report;
}
