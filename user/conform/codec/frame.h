/* UDP datagrams in made-up Ethernet and IP headers, and pcap files of them. */
#pragma once

#include <netinet/in.h>
#include <stdio.h>

#include "base/util.h"

#define CODEC_MAX_FRAME_HEADERS (14 + 40 + 8)

enum codec_checksum {
	CODEC_CHECKSUM_ZERO,
	CODEC_CHECKSUM_RIGHT,
	CODEC_CHECKSUM_WRONG
};

struct codec_datagram {
	uint64_t time;			     /* nanoseconds since 1970 */
	struct in6_addr source, destination; /* IPv4 as ::ffff:a.b.c.d */
	uint16_t source_port, destination_port;
	uint8_t traffic_class; /* DSCP and ECN */
	uint8_t hop_limit;
	enum codec_checksum checksum;
	const uint8_t *bytes;
	uint32_t length;
};

/* Adds bytes to an Internet checksum's one's complement sum. Only the last run may be odd. */
uint16_t codec_sum(uint16_t sum, const uint8_t *bytes, size_t length);
/* The sum of the pseudo-header alone, which is what checksum offload leaves in the field. */
uint16_t codec_pseudo_sum(const struct codec_datagram *datagram);

/* Writes the Ethernet, IP and UDP headers, and returns their length. */
uint32_t codec_frame_headers(const struct codec_datagram *datagram,
			     uint8_t headers[CODEC_MAX_FRAME_HEADERS]);

/* Errors show in ferror() and fclose(). */
void codec_pcap_begin(FILE *file);
void codec_pcap_add(FILE *file, const struct codec_datagram *datagram);
