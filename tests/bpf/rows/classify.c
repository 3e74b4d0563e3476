/* Which frames are ours. Each one that is not would be placed and answered but for one thing. */
#include <string.h>

#include "rows.h"

static void no_daemon(struct scene *scene)
{
	scene->target->tables->config->udp_port = 0;
}

static void no_socket(struct scene *scene UNUSED)
{
	kernel_remove_socket();
}

static void other_interface(struct scene *scene UNUSED)
{
	kernel_move_addresses();
}

static void other_port_configured(struct scene *scene)
{
	scene->target->tables->config->udp_port = ROCE_PORT + 1;
}

static void to_port_zero(struct frame *frame)
{
	put_big_endian(frame->bytes + frame_udp(frame) + 2, 2, 0);
}

/* Eight bytes of IPv4 no-operations, or an IPv6 hop-by-hop header of padding. */
static void add_options(struct frame *frame)
{
	uint8_t *ip = frame->bytes + AT_IP;

	if (frame->ip_version == 4) {
		frame_insert(frame, AT_UDP4, (const uint8_t[]){1, 1, 1, 1, 1, 1, 1, 0}, 8);
		ip[0] += 2;
		put_big_endian(ip + 2, 2, frame->length - AT_IP);
		frame_set_checksum(frame, 28);
	} else {
		frame_insert(frame, AT_UDP6, (const uint8_t[]){17, 0, 1, 4, 0, 0, 0, 0}, 8);
		ip[6] = 0;
		put_big_endian(ip + 4, 2, frame->length - AT_UDP6);
	}
}

static void become_arp(struct frame *frame)
{
	static const uint8_t reply[] = {0x08, 0x06, 0, 1, 0x08, 0, 6, 4, 0, 2};

	memcpy(frame->bytes + 12, reply, sizeof(reply));
	memcpy(frame->bytes + 22, peer_host.mac, 6);
	memcpy(frame->bytes + 28, peer_host.ipv4, 4);
	memcpy(frame->bytes + 32, this_host.mac, 6);
	memcpy(frame->bytes + 38, this_host.ipv4, 4);
	frame->length = 42;
}

static void broadcast(struct frame *frame)
{
	memset(frame->bytes, 0xff, 6);
}

/* IPv6 has no checksum, so there the version is wrong. */
static void spoil_ip_header(struct frame *frame)
{
	frame->bytes[frame->ip_version == 4 ? AT_IP + 11 : AT_IP] ^= 0x10;
}

static void end_inside_udp_header(struct frame *frame)
{
	frame->length = frame_udp(frame) + 7;
}

static void add_trailer(struct frame *frame)
{
	memset(frame->bytes + frame->length, 0xee, 9);
	frame->length += 9;
}

static void add_udp_checksum(struct frame *frame)
{
	uint32_t udp = frame_udp(frame);
	uint32_t sum = 17 + frame->length - udp;

	/* The addresses end where the UDP header begins, and this frame's length is even. */
	for (uint32_t at = udp - (frame->ip_version == 4 ? 8 : 32); at < frame->length; at += 2)
		sum += (uint32_t)frame->bytes[at] << 8 | frame->bytes[at + 1];
	put_big_endian(frame->bytes + udp + 6, 2, 0xffff - sum % 0xffff);
}

#define PASSES(...) STEPS({WRITE8(0, 0), .fate = PASSED, __VA_ARGS__})
#define IS_TAKEN(...) STEPS({WRITE8(0, 0), PLACED, ACK(0, 0), __VA_ARGS__})
/* XDP alone looks at ports, addresses and sockets. */
#define XDP_PASSES(...) .is_kernel_only = true, PASSES(__VA_ARGS__)

static const struct row rows[] = {
	{"classify__no_daemon", XDP_PASSES(.before = no_daemon)},
	{"classify__no_daemon_and_port_zero",
	 XDP_PASSES(.before = no_daemon, .damage = to_port_zero)},
	{"classify__no_socket", XDP_PASSES(.before = no_socket, .counts.drop_no_socket = 1)},
	{"classify__other_interface", XDP_PASSES(.before = other_interface)},
	{"classify__other_port", XDP_PASSES(.flip4 = {AT_UDP4 + 3, 1}, .flip6 = {AT_UDP6 + 3, 1})},
	{"classify__other_port_configured", XDP_PASSES(.before = other_port_configured)},
	{"classify__other_address",
	 XDP_PASSES(.flip4 = {AT_UDP4 - 1, 1}, .flip6 = {AT_UDP6 - 1, 1})},
	{"classify__multicast_address",
	 XDP_PASSES(.flip4 = {AT_IP + 16, 192 ^ 224}, .flip6 = {AT_IP + 24, 0x20 ^ 0xff})},
	{"classify__other_mac", XDP_PASSES(.flip4 = {5, 1}, .flip6 = {5, 1})},
	{"classify__multicast_mac", PASSES(.flip4 = {0, 1}, .flip6 = {0, 1})},
	{"classify__multicast_source_mac", PASSES(.flip4 = {6, 1}, .flip6 = {6, 1})},
	{"classify__broadcast_mac", PASSES(.damage = broadcast)},
	{"classify__first_fragment",
	 PASSES(.flip4 = {AT_IP + 6, 0x60}, .flip6 = {AT_IP + 6, 17 ^ 44})},
	{"classify__later_fragment",
	 PASSES(.flip4 = {AT_IP + 7, 1}, .flip6 = {AT_IP + 6, 17 ^ 44})},
	{"classify__ip_options", PASSES(.damage = add_options)},
	{"classify__other_ip_version", PASSES(.flip4 = {AT_IP, 0x20}, .flip6 = {AT_IP, 0x20})},
	{"classify__bad_ip_header", PASSES(.damage = spoil_ip_header)},
	{"classify__tcp", PASSES(.flip4 = {AT_IP + 9, 17 ^ 6}, .flip6 = {AT_IP + 6, 17 ^ 6})},
	{"classify__icmp", PASSES(.flip4 = {AT_IP + 9, 17 ^ 1}, .flip6 = {AT_IP + 6, 17 ^ 58})},
	{"classify__arp", PASSES(.damage = become_arp)},
	{"classify__other_ethertype", PASSES(.flip4 = {13, 1}, .flip6 = {13, 1})},
	{"classify__ends_inside_udp_header", PASSES(.damage = end_inside_udp_header)},
	{"classify__ethernet_trailer", IS_TAKEN(.damage = add_trailer)},
	{"classify__udp_checksum_present", IS_TAKEN(.damage = add_udp_checksum)},
	{"classify__may_fragment_or_other_label",
	 IS_TAKEN(.flip4 = {AT_IP + 6, 0x40}, .flip6 = {AT_IP + 1, 0x0f})},
};

TABLE(classify_rows, rows);
