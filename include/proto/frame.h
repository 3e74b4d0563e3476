/* The Ethernet, IP and UDP headers around a packet (§4.1). */
#pragma once

#include "proto/wire.h"

#define MRC_MAC_MULTICAST 1 /* in the first byte */
#define MRC_ETHERTYPE_IPV4 0x0800
#define MRC_ETHERTYPE_IPV6 0x86dd
#define MRC_ETHERTYPE_VLAN 0x8100
#define MRC_VLAN_ID_MASK 0x0fff
#define MRC_VLAN_PRIORITY_SHIFT 13
#define MRC_PROTOCOL_UDP 17
#define MRC_HOP_LIMIT 64
#define MRC_IPV4_NO_OPTIONS 0x45
#define MRC_IPV4_DONT_FRAGMENT 0x4000
#define MRC_IPV4_FRAGMENT_MASK 0x3fff

#define MRC_ECN_MASK 3
#define MRC_ECN_ECT0 2
#define MRC_ECN_CE 3

/* Frames are only aligned to two bytes, so these headers are made of 16-bit words. */
struct mrc_mac {
	uint16_t word[3];
};

/* An IPv6 address, or an IPv4 address as ::ffff:a.b.c.d. */
struct mrc_address {
	uint16_t word[8];
};

struct mrc_ethernet {
	struct mrc_mac dest;
	struct mrc_mac source;
	mrc_be16 type;
};

/* IEEE 802.1Q. It comes after the MAC addresses, and moves all that follows. */
struct mrc_vlan_tag {
	mrc_be16 type;
	mrc_be16 control; /* priority, drop eligibility and VLAN ID */
};

struct mrc_tagged_start {
	struct mrc_mac dest;
	struct mrc_mac source;
	struct mrc_vlan_tag vlan;
};

struct mrc_udp {
	mrc_be16 source_port;
	mrc_be16 dest_port;
	mrc_be16 length;
	mrc_be16 checksum;
};

struct mrc_ipv4 {
	uint8_t version_words;
	uint8_t traffic_class;
	mrc_be16 length;
	mrc_be16 identifier;
	mrc_be16 fragment;
	uint8_t hop_limit;
	uint8_t protocol;
	uint16_t checksum;
	uint16_t source[2];
	uint16_t dest[2];
};

struct mrc_ipv6 {
	mrc_be16 version_class_label;
	mrc_be16 label;
	mrc_be16 payload_length;
	uint8_t protocol;
	uint8_t hop_limit;
	struct mrc_address source;
	struct mrc_address dest;
};

struct mrc_framing4 {
	struct mrc_ethernet ethernet;
	struct mrc_ipv4 ip;
	struct mrc_udp udp;
};

struct mrc_framing6 {
	struct mrc_ethernet ethernet;
	struct mrc_ipv6 ip;
	struct mrc_udp udp;
};

#define MRC_FRAMING4_BYTES 42
#define MRC_FRAMING6_BYTES 62
#define MRC_VLAN_TAG_BYTES 4
#define MRC_MAX_FRAMING_BYTES (MRC_FRAMING6_BYTES + MRC_VLAN_TAG_BYTES)
_Static_assert(sizeof(struct mrc_framing4) == MRC_FRAMING4_BYTES, "Ethernet, IPv4 and UDP");
_Static_assert(sizeof(struct mrc_framing6) == MRC_FRAMING6_BYTES, "Ethernet, IPv6 and UDP");

/* Everything that those headers say, apart from lengths. */
struct mrc_envelope {
	struct mrc_address source;
	struct mrc_address dest;
	struct mrc_mac source_mac;
	struct mrc_mac dest_mac;
	struct mrc_vlan_tag vlan; /* zeros if there is none */
	uint16_t source_port;
	uint16_t dest_port;
	uint8_t ip_version;
	uint8_t traffic_class; /* DSCP and ECN */
};

/* Without a VLAN tag. */
MRC_INLINE uint32_t mrc_framing_bytes(uint32_t ip_version)
{
	return ip_version == 4 ? MRC_FRAMING4_BYTES : MRC_FRAMING6_BYTES;
}

MRC_INLINE uint32_t mrc_vlan_bytes(const struct mrc_envelope *envelope)
{
	return envelope->vlan.type ? MRC_VLAN_TAG_BYTES : 0;
}

/* Where the UDP payload starts. */
MRC_INLINE uint32_t mrc_envelope_bytes(const struct mrc_envelope *envelope)
{
	return mrc_framing_bytes(envelope->ip_version) + mrc_vlan_bytes(envelope);
}

/* Zero with no tag, and with one that only gives a priority. */
MRC_INLINE uint16_t mrc_vlan_id(const struct mrc_envelope *envelope)
{
	return mrc_swap16(envelope->vlan.control) & MRC_VLAN_ID_MASK;
}

MRC_INLINE struct mrc_vlan_tag mrc_make_vlan_tag(uint16_t id, uint8_t priority)
{
	return (struct mrc_vlan_tag){
		mrc_swap16(MRC_ETHERTYPE_VLAN),
		mrc_swap16((uint16_t)(priority << MRC_VLAN_PRIORITY_SHIFT | id))};
}

MRC_INLINE struct mrc_address mrc_address_from_ipv4(const uint16_t *words)
{
	return (struct mrc_address){{0, 0, 0, 0, 0, 0xffff, words[0], words[1]}};
}

/* Zero for a header whose checksum is right. */
MRC_INLINE uint16_t mrc_ipv4_checksum(const struct mrc_ipv4 *ip)
{
	uint32_t sum = (uint32_t)(ip->version_words | ip->traffic_class << 8) + ip->length +
		       ip->identifier + ip->fragment +
		       (uint32_t)(ip->hop_limit | ip->protocol << 8) + ip->checksum +
		       ip->source[0] + ip->source[1] + ip->dest[0] + ip->dest[1];

	sum = (sum & 0xffff) + (sum >> 16);
	return (uint16_t) ~(sum + (sum >> 16));
}

/* The UDP payload's length; zero if the UDP header, the IP header and the frame disagree. */
MRC_INLINE int32_t mrc_parse_udp(struct mrc_envelope *envelope, const struct mrc_udp *udp,
				 uint32_t ip_payload, uint32_t frame_rest)
{
	uint32_t length = mrc_swap16(udp->length);

	envelope->source_port = mrc_swap16(udp->source_port);
	envelope->dest_port = mrc_swap16(udp->dest_port);
	if (length != ip_payload || length < sizeof(*udp) || length - sizeof(*udp) > frame_rest)
		return 0;
	return (int32_t)(length - sizeof(*udp));
}

MRC_INLINE int32_t mrc_parse_ipv4(struct mrc_envelope *envelope, const struct mrc_framing4 *framing,
				  uint32_t frame_length)
{
	const struct mrc_ipv4 *ip = &framing->ip;

	if (ip->version_words != MRC_IPV4_NO_OPTIONS || ip->protocol != MRC_PROTOCOL_UDP ||
	    mrc_swap16(ip->fragment) & MRC_IPV4_FRAGMENT_MASK || mrc_ipv4_checksum(ip))
		return -1;
	envelope->ip_version = 4;
	envelope->traffic_class = ip->traffic_class;
	envelope->source = mrc_address_from_ipv4(ip->source);
	envelope->dest = mrc_address_from_ipv4(ip->dest);
	return mrc_parse_udp(envelope, &framing->udp,
			     mrc_swap16(ip->length) - (uint32_t)sizeof(*ip),
			     frame_length - MRC_FRAMING4_BYTES);
}

MRC_INLINE int32_t mrc_parse_ipv6(struct mrc_envelope *envelope, const struct mrc_framing6 *framing,
				  uint32_t frame_length)
{
	const struct mrc_ipv6 *ip = &framing->ip;
	uint32_t first = mrc_swap16(ip->version_class_label);

	if (first >> 12 != 6 || ip->protocol != MRC_PROTOCOL_UDP)
		return -1;
	envelope->ip_version = 6;
	envelope->traffic_class = (uint8_t)(first >> 4);
	envelope->source = ip->source;
	envelope->dest = ip->dest;
	return mrc_parse_udp(envelope, &framing->udp, mrc_swap16(ip->payload_length),
			     frame_length - MRC_FRAMING6_BYTES);
}

/* Reads from the EtherType on, so `start` may be a tag's length into the frame. */
MRC_INLINE int32_t mrc_parse_ip(struct mrc_envelope *envelope, const void *start, uint32_t length)
{
	const struct mrc_framing4 *framing4 = start;
	const struct mrc_framing6 *framing6 = start;

	if (length >= sizeof(*framing4) &&
	    framing4->ethernet.type == mrc_swap16(MRC_ETHERTYPE_IPV4))
		return mrc_parse_ipv4(envelope, framing4, length);
	if (length >= sizeof(*framing6) &&
	    framing6->ethernet.type == mrc_swap16(MRC_ETHERTYPE_IPV6))
		return mrc_parse_ipv6(envelope, framing6, length);
	return -1;
}

/*
 * Reads the headers at `start` of a frame of `frame_length` bytes. Returns -1 for anything but a
 * whole unicast UDP datagram with one VLAN tag at most, and otherwise what mrc_parse_udp() does.
 */
MRC_INLINE int32_t mrc_parse_frame(struct mrc_envelope *envelope, const void *start,
				   uint32_t frame_length)
{
	const struct mrc_tagged_start *link = start;

	if (frame_length < MRC_FRAMING4_BYTES ||
	    (link->dest.word[0] | link->source.word[0]) & MRC_MAC_MULTICAST)
		return -1;
	envelope->source_mac = link->source;
	envelope->dest_mac = link->dest;
	if (link->vlan.type != mrc_swap16(MRC_ETHERTYPE_VLAN)) {
		envelope->vlan = (struct mrc_vlan_tag){0};
		return mrc_parse_ip(envelope, start, frame_length);
	}
	envelope->vlan = link->vlan;
	return mrc_parse_ip(envelope, (const uint8_t *)start + MRC_VLAN_TAG_BYTES,
			    frame_length - MRC_VLAN_TAG_BYTES);
}

/* Writes what mrc_parse_ip() reads. */
MRC_INLINE void mrc_build_ip(void *start, const struct mrc_envelope *envelope, uint32_t length)
{
	struct mrc_framing4 *framing4 = start;
	struct mrc_framing6 *framing6 = start;
	struct mrc_udp udp = {
		.source_port = mrc_swap16(envelope->source_port),
		.dest_port = mrc_swap16(envelope->dest_port),
		.length = mrc_swap16((uint16_t)(length + sizeof(udp))),
	};

	if (envelope->ip_version == 4) {
		framing4->ethernet.type = mrc_swap16(MRC_ETHERTYPE_IPV4);
		framing4->ip = (struct mrc_ipv4){
			.version_words = MRC_IPV4_NO_OPTIONS,
			.traffic_class = envelope->traffic_class,
			.length =
				mrc_swap16((uint16_t)(length + sizeof(udp) + sizeof(framing4->ip))),
			.fragment = mrc_swap16(MRC_IPV4_DONT_FRAGMENT),
			.hop_limit = MRC_HOP_LIMIT,
			.protocol = MRC_PROTOCOL_UDP,
			.source = {envelope->source.word[6], envelope->source.word[7]},
			.dest = {envelope->dest.word[6], envelope->dest.word[7]},
		};
		framing4->ip.checksum = mrc_ipv4_checksum(&framing4->ip);
		framing4->udp = udp;
		return;
	}
	framing6->ethernet.type = mrc_swap16(MRC_ETHERTYPE_IPV6);
	framing6->ip = (struct mrc_ipv6){
		.version_class_label =
			mrc_swap16((uint16_t)(6 << 12 | envelope->traffic_class << 4)),
		.payload_length = udp.length,
		.protocol = MRC_PROTOCOL_UDP,
		.hop_limit = MRC_HOP_LIMIT,
		.source = envelope->source,
		.dest = envelope->dest,
	};
	framing6->udp = udp;
}

/* Writes mrc_envelope_bytes() of headers for a UDP payload of `length` bytes. */
MRC_INLINE void mrc_build_frame(void *start, const struct mrc_envelope *envelope, uint32_t length)
{
	struct mrc_tagged_start *link = start;

	link->dest = envelope->dest_mac;
	link->source = envelope->source_mac;
	if (!envelope->vlan.type) {
		mrc_build_ip(start, envelope, length);
		return;
	}
	link->vlan = envelope->vlan;
	mrc_build_ip((uint8_t *)start + MRC_VLAN_TAG_BYTES, envelope, length);
}

/* Where an answer goes: back the same way, from the same source port (§7.1.1). */
MRC_INLINE void mrc_reverse_envelope(struct mrc_envelope *reply,
				     const struct mrc_envelope *received, uint8_t traffic_class)
{
	*reply = *received;
	reply->source = received->dest;
	reply->dest = received->source;
	reply->source_mac = received->dest_mac;
	reply->dest_mac = received->source_mac;
	reply->traffic_class = traffic_class;
}
