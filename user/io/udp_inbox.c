#include "io/udp_inbox.h"

#include <netinet/udp.h>
#include <string.h>

_Static_assert(UDP_INBOX_HEADROOM > MRC_FRAMING6_BYTES, "the first datagram can be dressed");

/* Datagrams that the kernel has joined. All but the last have `segment_bytes`. */
struct run {
	struct mrc_envelope envelope;
	uint32_t segment_bytes;
	bool is_unicast;
};

static void reset_slot(struct udp_inbox *inbox, uint32_t i)
{
	struct udp_inbox_slot *slot = &inbox->slots[i];

	slot->vector = (struct iovec){slot->bytes + UDP_INBOX_HEADROOM, UDP_MAX_BYTES};
	inbox->messages[i].msg_hdr = (struct msghdr){
		.msg_name = &slot->source,
		.msg_namelen = sizeof(slot->source),
		.msg_iov = &slot->vector,
		.msg_iovlen = 1,
		.msg_control = slot->control,
		.msg_controllen = sizeof(slot->control),
	};
}

void udp_inbox_init(struct udp_inbox *inbox, uint16_t port)
{
	inbox->port = port;
	for (uint32_t i = 0; i < UDP_INBOX_BATCH; i++)
		reset_slot(inbox, i);
}

static bool is_control(const struct cmsghdr *control, int level, int type)
{
	return control->cmsg_level == level && control->cmsg_type == type;
}

static void read_control(struct run *run, const struct cmsghdr *control)
{
	const void *data = CMSG_DATA(control);
	const struct in_pktinfo *v4 = data;
	const struct in6_pktinfo *v6 = data;
	const int *number = data;

	if (is_control(control, SOL_IP, IP_PKTINFO)) {
		run->envelope.dest = address_from_bytes(&v4->ipi_addr, sizeof(v4->ipi_addr));
		/* The kernel would answer from another address only if this one is a group's. */
		run->is_unicast = v4->ipi_addr.s_addr == v4->ipi_spec_dst.s_addr;
	} else if (is_control(control, SOL_IPV6, IPV6_PKTINFO)) {
		run->envelope.dest = address_from_bytes(&v6->ipi6_addr, sizeof(v6->ipi6_addr));
		run->is_unicast = !IN6_IS_ADDR_MULTICAST(&v6->ipi6_addr);
	} else if (is_control(control, SOL_IP, IP_TOS)) {
		run->envelope.traffic_class = *(const uint8_t *)data;
	} else if (is_control(control, SOL_IPV6, IPV6_TCLASS)) {
		run->envelope.traffic_class = (uint8_t)*number;
	} else if (is_control(control, SOL_UDP, UDP_GRO)) {
		run->segment_bytes = (uint32_t)*number;
	}
}

static struct run describe_run(struct mmsghdr *message, uint16_t port)
{
	struct msghdr *header = &message->msg_hdr;
	const union socket_address *source = header->msg_name;
	bool is_ipv4 = source->any.sa_family == AF_INET;
	struct run run = {.segment_bytes = message->msg_len};

	run.envelope = (struct mrc_envelope){
		.source = address_from_socket(&source->any),
		.source_port = ntohs(is_ipv4 ? source->v4.sin_port : source->v6.sin6_port),
		.dest_port = port,
		.ip_version = is_ipv4 ? 4 : 6,
	};
	for (struct cmsghdr *control = CMSG_FIRSTHDR(header); control;
	     control = CMSG_NXTHDR(header, control))
		read_control(&run, control);
	return run;
}

/* The framing goes over what lies before the datagram, which has been dealt with. */
static void hand_over(const struct mrc_envelope *envelope, uint8_t *datagram, uint32_t length,
		      port_frame_fn *on_frame, void *context)
{
	uint32_t framing = mrc_framing_bytes(envelope->ip_version);

	if ((uintptr_t)datagram % 2)
		datagram = memmove(datagram - 1, datagram, length);
	mrc_build_frame(datagram - framing, envelope, length);
	on_frame(context, datagram - framing, framing + length);
}

static void take_run(struct udp_inbox *inbox, uint32_t i, port_frame_fn *on_frame, void *context)
{
	struct run run = describe_run(&inbox->messages[i], inbox->port);
	uint8_t *next = inbox->slots[i].vector.iov_base;
	uint32_t left = inbox->messages[i].msg_len;

	if (!run.is_unicast)
		return;
	do {
		uint32_t length = MIN(left, run.segment_bytes);

		hand_over(&run.envelope, next, length, on_frame, context);
		next += length;
		left -= length;
	} while (left);
}

bool udp_inbox_receive(struct udp_inbox *inbox, int fd, port_frame_fn *on_frame, void *context)
{
	int count = recvmmsg(fd, inbox->messages, UDP_INBOX_BATCH, 0, NULL);

	for (int i = 0; i < count; i++) {
		take_run(inbox, (uint32_t)i, on_frame, context);
		reset_slot(inbox, (uint32_t)i);
	}
	return count > 0;
}
