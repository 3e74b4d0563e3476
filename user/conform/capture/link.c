#include "conform/capture/link.h"

#include <net/ethernet.h>
#include <pcap/dlt.h>
#include <string.h>

#define OUTGOING 4 /* a cooked header's packet type */
#define UDP_BYTES 8

struct cursor {
	const uint8_t *next;
	uint32_t left;
	int64_t declared; /* what the IP header says is left */
};

/* Returns NULL if the capture ends first. */
static const uint8_t *take(struct cursor *cursor, uint32_t length)
{
	if (length > cursor->left)
		return NULL;
	cursor->next += length;
	cursor->left -= length;
	cursor->declared -= length;
	return cursor->next - length;
}

static uint16_t number_at(const uint8_t *bytes)
{
	return (uint16_t)(bytes[0] << 8 | bytes[1]);
}

static const struct link {
	int type;
	uint32_t bytes;
	int ethertype_at, packet_type_at; /* -1 if it has none */
} links[] = {
	{DLT_EN10MB, 14, 12, -1}, {DLT_LINUX_SLL, 16, 14, 1}, {DLT_LINUX_SLL2, 20, 0, 10},
	{DLT_RAW, 0, -1, -1},	  {DLT_IPV4, 0, -1, -1},      {DLT_IPV6, 0, -1, -1},
	{DLT_NULL, 4, -1, -1},	  {DLT_LOOP, 4, -1, -1},
};

static const struct link *find_link(int type)
{
	for (size_t i = 0; i < ARRAY_LENGTH(links); i++) {
		if (links[i].type == type)
			return &links[i];
	}
	return NULL;
}

bool link_is_supported(int type)
{
	return find_link(type);
}

static bool skip_link(struct cursor *cursor, const struct link *link, struct captured *found)
{
	const uint8_t *header = take(cursor, link->bytes);

	if (!header || link->ethertype_at < 0)
		return header;
	found->is_outgoing = link->packet_type_at >= 0 && header[link->packet_type_at] == OUTGOING;

	uint16_t type = number_at(header + link->ethertype_at);

	while (type == ETH_P_8021Q || type == ETH_P_8021AD || type == ETH_P_QINQ1) {
		header = take(cursor, 4);
		if (!header)
			return false;
		type = number_at(header + 2);
	}
	return type == ETH_P_IP || type == ETH_P_IPV6;
}

static void map_ipv4(struct in6_addr *address, const uint8_t *bytes)
{
	memset(address->s6_addr + 10, 0xff, 2);
	memcpy(address->s6_addr + 12, bytes, 4);
}

static void declare(struct cursor *cursor, uint32_t length)
{
	cursor->declared = length;
	cursor->left = MIN(cursor->left, length);
}

/* Each of these two returns whether UDP follows, and leaves out what trails the IP packet. */
static bool take_ipv4(struct cursor *cursor, struct captured *found)
{
	uint32_t bytes = (cursor->next[0] & 0xfu) * 4;
	const uint8_t *header = bytes >= 20 ? take(cursor, bytes) : NULL;

	if (!header || header[9] != IPPROTO_UDP)
		return false;
	found->datagram.traffic_class = header[1];
	found->datagram.hop_limit = header[8];
	map_ipv4(&found->datagram.source, header + 12);
	map_ipv4(&found->datagram.destination, header + 16);
	if (number_at(header + 2) >= bytes)
		declare(cursor, number_at(header + 2) - bytes);
	found->is_fragment = number_at(header + 6) & 0x3fff;
	return !(number_at(header + 6) & 0x1fff);
}

static bool skip_extensions(struct cursor *cursor, uint8_t type, struct captured *found)
{
	while (type != IPPROTO_UDP) {
		const uint8_t *header = take(cursor, 8);
		uint32_t more = 0;

		if (!header)
			return false;
		if (type == IPPROTO_FRAGMENT) {
			found->is_fragment = number_at(header + 2) & 0xfff9;
			if (number_at(header + 2) & 0xfff8)
				return false;
		} else if (type == IPPROTO_AH) {
			more = header[1] * 4u;
		} else if (type == IPPROTO_HOPOPTS || type == IPPROTO_DSTOPTS ||
			   type == IPPROTO_ROUTING) {
			more = header[1] * 8u;
		} else {
			return false;
		}
		found->is_source_routed |= type == IPPROTO_ROUTING && header[3];
		if (!take(cursor, more))
			return false;
		type = header[0];
	}
	return true;
}

static bool take_ipv6(struct cursor *cursor, struct captured *found)
{
	const uint8_t *header = take(cursor, 40);

	if (!header)
		return false;
	found->datagram.traffic_class = (uint8_t)(number_at(header) >> 4);
	found->datagram.hop_limit = header[7];
	memcpy(&found->datagram.source, header + 8, 16);
	memcpy(&found->datagram.destination, header + 24, 16);
	if (number_at(header + 4))
		declare(cursor, number_at(header + 4));
	return skip_extensions(cursor, header[6], found);
}

bool link_unwrap(int type, const uint8_t *frame, uint32_t captured, uint32_t length,
		 struct captured *found)
{
	const struct link *link = find_link(type);
	struct cursor cursor = {.next = frame, .left = captured};

	*found = (struct captured){0};
	if (!link || !skip_link(&cursor, link, found) || !cursor.left)
		return false;

	int version = cursor.next[0] >> 4;

	if (version == 4 ? !take_ipv4(&cursor, found) : version != 6 || !take_ipv6(&cursor, found))
		return false;

	const uint8_t *udp = take(&cursor, UDP_BYTES);

	if (!udp || number_at(udp + 4) < UDP_BYTES)
		return false;
	found->udp_header = udp;
	found->datagram.source_port = number_at(udp);
	found->datagram.destination_port = number_at(udp + 2);
	found->datagram.length = number_at(udp + 4) - (uint32_t)UDP_BYTES;
	found->datagram.bytes = cursor.next;
	found->captured = MIN(cursor.left, found->datagram.length);
	/* A mirror port cuts a frame before the capture can learn its length. */
	return found->is_fragment || captured < length ||
	       found->captured == found->datagram.length ||
	       cursor.declared == found->datagram.length;
}
