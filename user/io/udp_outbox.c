#include "io/udp_outbox.h"

#include <errno.h>
#include <netinet/udp.h>
#include <string.h>

/* A run has to fit one IP packet, with its headers. */
#define MAX_RUN_BYTES (UDP_MAX_BYTES - MRC_FRAMING6_BYTES)

/* What a message points to, besides its payloads. */
struct message_extras {
	union socket_address dest;
	/* The source, the traffic class and the segment size. */
	_Alignas(struct cmsghdr) uint8_t
		control[CMSG_SPACE(sizeof(struct in6_pktinfo)) + 2 * CMSG_SPACE(sizeof(int))];
};

void udp_outbox_commit(struct udp_outbox *outbox, uint32_t length)
{
	struct mrc_envelope *envelope = &outbox->envelopes[outbox->count];
	uint8_t *frame = udp_outbox_next_frame(outbox);
	int32_t payload_bytes = mrc_parse_frame(envelope, frame, length);

	if (payload_bytes <= 0) {
		outbox->refused++;
		return;
	}
	outbox->payloads[outbox->count++] =
		(struct iovec){frame + mrc_envelope_bytes(envelope), (size_t)payload_bytes};
	outbox->used_bytes += length + length % 2;
}

static bool share_socket(const struct mrc_envelope *a, const struct mrc_envelope *b)
{
	return a->source_port == b->source_port && a->ip_version == b->ip_version;
}

/* How many datagrams the kernel can cut from one message: equal ones, and a shorter last. */
static uint32_t run_length(const struct udp_outbox *outbox, uint32_t first, uint32_t end)
{
	const struct mrc_envelope *envelopes = outbox->envelopes;
	const struct iovec *payloads = outbox->payloads;
	size_t segment = payloads[first].iov_len;
	uint32_t next = first + 1;

	while (outbox->is_segmenting && next < end && payloads[next - 1].iov_len == segment &&
	       payloads[next].iov_len <= segment &&
	       (next - first) * segment + payloads[next].iov_len <= MAX_RUN_BYTES &&
	       !memcmp(&envelopes[first], &envelopes[next], sizeof(*envelopes)))
		next++;
	return next - first;
}

static void add_control(struct msghdr *message, int level, int type, const void *data, size_t bytes)
{
	struct cmsghdr *control =
		(struct cmsghdr *)((uint8_t *)message->msg_control + message->msg_controllen);

	memset(control, 0, CMSG_SPACE(bytes));
	*control = (struct cmsghdr){
		.cmsg_len = CMSG_LEN(bytes), .cmsg_level = level, .cmsg_type = type};
	memcpy(CMSG_DATA(control), data, bytes);
	message->msg_controllen += CMSG_SPACE(bytes);
}

static void add_ip_header(struct msghdr *message, const struct mrc_envelope *envelope,
			  uint32_t ifindex)
{
	int traffic_class = envelope->traffic_class;
	size_t length;
	const void *source = address_bytes(&envelope->source, &length);

	if (length == sizeof(struct in_addr)) {
		struct in_pktinfo info = {.ipi_ifindex = (int)ifindex};

		memcpy(&info.ipi_spec_dst, source, sizeof(info.ipi_spec_dst));
		add_control(message, SOL_IP, IP_PKTINFO, &info, sizeof(info));
		add_control(message, SOL_IP, IP_TOS, &traffic_class, sizeof(traffic_class));
	} else {
		struct in6_pktinfo info = {.ipi6_ifindex = ifindex};

		memcpy(&info.ipi6_addr, source, sizeof(info.ipi6_addr));
		add_control(message, SOL_IPV6, IPV6_PKTINFO, &info, sizeof(info));
		add_control(message, SOL_IPV6, IPV6_TCLASS, &traffic_class, sizeof(traffic_class));
	}
}

static struct msghdr make_message(struct udp_outbox *outbox, uint32_t first, uint32_t count,
				  struct message_extras *extras)
{
	const struct mrc_envelope *envelope = &outbox->envelopes[first];
	uint16_t segment = (uint16_t)outbox->payloads[first].iov_len;
	struct msghdr message = {
		.msg_name = &extras->dest,
		.msg_namelen = address_to_socket(&extras->dest, &envelope->dest,
						 envelope->dest_port, outbox->ifindex),
		.msg_iov = &outbox->payloads[first],
		.msg_iovlen = count,
		.msg_control = extras->control,
	};

	add_ip_header(&message, envelope, outbox->ifindex);
	if (count > 1)
		add_control(&message, SOL_UDP, UDP_SEGMENT, &segment, sizeof(segment));
	return message;
}

static uint32_t give_up(struct udp_outbox *outbox, uint32_t first, uint32_t count)
{
	const struct frame_taker *taker = &outbox->second_chance;

	outbox->refused += count;
	for (uint32_t i = first; taker->take && i < first + count; i++) {
		uint32_t framing = mrc_envelope_bytes(&outbox->envelopes[i]);

		taker->take(taker->context, (uint8_t *)outbox->payloads[i].iov_base - framing,
			    framing + (uint32_t)outbox->payloads[i].iov_len);
	}
	return count;
}

/*
 * Deals with a run that the kernel has just refused, and returns how many of its datagrams are done
 * with. Some kernels segment only for a device that computes checksums, and none does for IPsec;
 * a datagram that goes by itself shows that segmenting was the obstacle.
 */
static uint32_t handle_refusal(struct udp_outbox *outbox, int fd, uint32_t first, uint32_t count)
{
	int error = errno;

	if (count > 1 && (error == EIO || error == EINVAL || error == EMSGSIZE)) {
		struct message_extras extras;
		struct msghdr single = make_message(outbox, first, 1, &extras);

		if (sendmsg(fd, &single, 0) >= 0) {
			outbox->is_segmenting = false;
			outbox->segmenting_error = error;
			return 1;
		}
	}
	if (error != EAGAIN && error != ENOBUFS)
		outbox->refusal = error;
	return give_up(outbox, first, count);
}

/* Returns how many datagrams are done with, which is at least one. */
static uint32_t send_some(struct udp_outbox *outbox, int fd, uint32_t first, uint32_t end)
{
	struct mmsghdr messages[UDP_OUTBOX_FRAMES];
	struct message_extras extras[UDP_OUTBOX_FRAMES];
	uint32_t count = 0;
	uint32_t done = 0;

	for (uint32_t next = first; next < end; count++) {
		uint32_t length = run_length(outbox, next, end);

		messages[count].msg_hdr = make_message(outbox, next, length, &extras[count]);
		next += length;
	}

	int sent = sendmmsg(fd, messages, count, 0);

	if (sent <= 0)
		return handle_refusal(outbox, fd, first, run_length(outbox, first, end));
	for (uint32_t i = 0; i < count && i < (uint32_t)sent; i++)
		done += (uint32_t)messages[i].msg_hdr.msg_iovlen;
	return done;
}

void udp_outbox_send(struct udp_outbox *outbox, udp_socket_fn *choose_socket, void *context)
{
	for (uint32_t next = 0; next < outbox->count;) {
		const struct mrc_envelope *envelope = &outbox->envelopes[next];
		uint32_t end = next + 1;

		while (end < outbox->count && share_socket(envelope, &outbox->envelopes[end]))
			end++;

		int fd = choose_socket(context, envelope, end - next);

		while (next < end)
			next += fd < 0 ? give_up(outbox, next, end - next)
				       : send_some(outbox, fd, next, end);
	}
	outbox->count = 0;
	outbox->used_bytes = 0;
}
