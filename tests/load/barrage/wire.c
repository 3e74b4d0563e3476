#include <arpa/inet.h>
#include <errno.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <netinet/ether.h>
#include <sched.h>
#include <unistd.h>

#include "barrage.h"

/* Over IPv6 at the lab's MTU. */
#define MAX_DATAGRAM 4152
#define FENCE_DOMAIN 2
#define FENCE_PEER 1
#define FENCE_REPEAT (50 * MILLISECOND)
#define FENCE_SPIN (100 * MICROSECOND)

static struct endpoint from = {.mac = {2, 0, 0, 0, 0, 9}};
static struct endpoint to;
static int fd;
static uint8_t payloads[2 * MAX_PAYLOAD];
static uint64_t sent;

/* A sound QP's Writes to ordinary memory, which wait in the same queues as any other packet. */
static struct {
	struct packet packet;
	uint64_t word;
	uint64_t count;
	uint64_t sent;
} fence;

static void parse_addresses(struct endpoint *endpoint, const char *const addresses[2])
{
	if (inet_pton(AF_INET, addresses[0], endpoint->ipv4) != 1 ||
	    inet_pton(AF_INET6, addresses[1], endpoint->ipv6) != 1)
		errx(2, "%s and %s should be an IPv4 and an IPv6 address", addresses[0],
		     addresses[1]);
}

static void open_fence(struct mroce_context *context, const char *peer)
{
	struct mroce_cq *cq;
	struct mroce_qp *qp;
	struct mroce_mr *mr;

	must(mroce_cq_create(context, NULL, &cq));
	must(mroce_qp_create(context,
			     MROCE_OPTIONS(mroce_qp_options, .send_cq = cq, .domain = FENCE_DOMAIN),
			     &qp));
	must(mroce_qp_attach(qp, peer, FENCE_PEER, NULL));
	must(mroce_mr_register(context, &fence.word, sizeof(fence.word),
			       MROCE_OPTIONS(mroce_mr_options, .access = MROCE_ACCESS_REMOTE_WRITE,
					     .domain = FENCE_DOMAIN),
			       &mr));
	fence.packet = (struct packet){
		.opcode = OP_WRITE,
		.dest_qp = mroce_qp_number(qp),
		.source_qp = FENCE_PEER,
		.at = (intptr_t)&fence.word,
		.key = mroce_mr_key(mr),
		.length = sizeof(fence.word),
		.bytes = sizeof(fence.word),
	};
}

void wire_open(struct mroce_context *context, const struct wire_options *options)
{
	struct sockaddr_ll link = {.sll_family = AF_PACKET,
				   .sll_ifindex = (int)if_nametoindex(options->interface)};
	struct ether_addr mac;

	if (!ether_aton_r(options->mac, &mac))
		errx(2, "%s is not a MAC address", options->mac);
	memcpy(to.mac, &mac, sizeof(to.mac));
	parse_addresses(&to, options->to);
	parse_addresses(&from, options->from);
	fd = socket(AF_PACKET, SOCK_RAW, 0);
	if (!link.sll_ifindex || fd < 0 || bind(fd, (struct sockaddr *)&link, sizeof(link)))
		err(1, "cannot send on %s", options->interface);
	for (size_t i = 0; i < sizeof(payloads); i++)
		payloads[i] = (uint8_t)draw(0x80);
	open_fence(context, options->from[0]);
}

static void wrap(struct frame *frame, const uint8_t *datagram, uint32_t length)
{
	struct route route = {
		.from = &from,
		.to = &to,
		.ip_version = one_in(2) ? 4 : 6,
		.traffic_class = one_in(8) ? draw(256) : 2,
		.hop_limit = 64,
		.source_port = 0xc000 + draw(64),
	};

	frame_wrap(frame, &route, datagram, length);
}

/* A frame that finds the link's queue full is lost, like any other that does not arrive. */
static void transmit(const struct frame *frame)
{
	if (send(fd, frame->bytes, frame->length, 0) < 0 && errno != ENOBUFS)
		err(1, "cannot send a frame of %u bytes", frame->length);
}

/* A spoiled copy goes first, so that the victim's messages can still become whole. */
static void send_packet(const struct packet *packet, bool is_spoiled)
{
	uint8_t datagram[FRAME_ROOM];
	struct frame frame;
	uint32_t length = packet_encode(datagram, packet, payloads + draw(MAX_PAYLOAD));
	bool is_frame_spoiled = is_spoiled && one_in(4);

	length = MIN(length, MAX_DATAGRAM);
	if (is_spoiled && !is_frame_spoiled)
		length = mutate_datagram(datagram, length, MAX_DATAGRAM);
	wrap(&frame, datagram, length);
	if (is_frame_spoiled)
		mutate_frame(&frame);
	transmit(&frame);
	sent++;
}

void wire_send(const struct volley *volley)
{
	for (uint32_t i = 0; i < volley->count; i++) {
		if (one_in(6))
			send_packet(&volley->packets[i], true);
		send_packet(&volley->packets[i], false);
	}
}

static bool await_fence(void)
{
	uint64_t start = clock_now();

	while (__atomic_load_n(&fence.word, __ATOMIC_ACQUIRE) != fence.count) {
		uint64_t waited = clock_now() - start;

		if (waited > FENCE_REPEAT)
			return false;
		if (waited > FENCE_SPIN)
			usleep(50);
		else
			sched_yield();
	}
	return true;
}

void wire_await_daemon(void)
{
	uint64_t deadline = clock_deadline(PATIENCE_MS);
	uint8_t datagram[FRAME_ROOM];
	struct frame frame;

	fence.packet.fsn = fence.packet.una = fence.packet.msn = (uint16_t)fence.count++;
	wrap(&frame, datagram, packet_encode(datagram, &fence.packet, (uint8_t *)&fence.count));
	do {
		if (clock_now() > deadline)
			errx(1, "the daemon has stopped placing a sound QP's Writes");
		transmit(&frame);
		fence.sent++;
	} while (!await_fence());
}

uint64_t wire_sent(void)
{
	return sent;
}

uint64_t wire_fences(void)
{
	return fence.sent;
}
