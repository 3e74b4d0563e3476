#include "conform/codec/frame.h"

#include <net/ethernet.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/udp.h>
#include <string.h>

#define PCAP_NANOSECOND_MAGIC 0xa1b23c4d
#define PCAP_SNAP_LENGTH 262144
#define PCAP_ETHERNET 1

uint16_t codec_sum(uint16_t sum, const uint8_t *bytes, size_t length)
{
	uint64_t total = sum;

	for (size_t i = 0; i < length; i++)
		total += i % 2 ? bytes[i] : (uint32_t)bytes[i] << 8;
	while (total >> 16)
		total = (total & 0xffff) + (total >> 16);
	return (uint16_t)total;
}

static bool is_ipv4(const struct codec_datagram *datagram)
{
	return IN6_IS_ADDR_V4MAPPED(&datagram->source);
}

static uint16_t udp_length(const struct codec_datagram *datagram)
{
	return (uint16_t)(sizeof(struct udphdr) + datagram->length);
}

uint16_t codec_pseudo_sum(const struct codec_datagram *datagram)
{
	size_t skipped = is_ipv4(datagram) ? 12 : 0;
	const uint8_t length[] = {(uint8_t)(udp_length(datagram) >> 8),
				  (uint8_t)udp_length(datagram)};
	uint16_t sum = codec_sum(IPPROTO_UDP, length, sizeof(length));

	sum = codec_sum(sum, datagram->source.s6_addr + skipped, 16 - skipped);
	return codec_sum(sum, datagram->destination.s6_addr + skipped, 16 - skipped);
}

static uint32_t put_ethernet(const struct codec_datagram *datagram, uint8_t *to)
{
	struct ether_header header = {
		.ether_dhost = {2},
		.ether_shost = {2},
		.ether_type = htons(is_ipv4(datagram) ? ETHERTYPE_IP : ETHERTYPE_IPV6),
	};

	memcpy(header.ether_dhost + 2, datagram->destination.s6_addr + 12, 4);
	memcpy(header.ether_shost + 2, datagram->source.s6_addr + 12, 4);
	memcpy(to, &header, sizeof(header));
	return sizeof(header);
}

static uint32_t put_ipv4(const struct codec_datagram *datagram, uint8_t *to)
{
	struct iphdr header = {
		.version = 4,
		.ihl = sizeof(header) / 4,
		.tos = datagram->traffic_class,
		.tot_len = htons((uint16_t)(sizeof(header) + udp_length(datagram))),
		.frag_off = htons(IP_DF),
		.ttl = datagram->hop_limit,
		.protocol = IPPROTO_UDP,
		.saddr = datagram->source.s6_addr32[3],
		.daddr = datagram->destination.s6_addr32[3],
	};

	memcpy(to, &header, sizeof(header));
	header.check = htons((uint16_t)~codec_sum(0, to, sizeof(header)));
	memcpy(to, &header, sizeof(header));
	return sizeof(header);
}

static uint32_t put_ipv6(const struct codec_datagram *datagram, uint8_t *to)
{
	struct ip6_hdr header = {.ip6_src = datagram->source, .ip6_dst = datagram->destination};

	header.ip6_flow = htonl(6u << 28 | (uint32_t)datagram->traffic_class << 20);
	header.ip6_plen = htons(udp_length(datagram));
	header.ip6_nxt = IPPROTO_UDP;
	header.ip6_hlim = datagram->hop_limit;
	memcpy(to, &header, sizeof(header));
	return sizeof(header);
}

static uint32_t put_udp(const struct codec_datagram *datagram, uint8_t *to)
{
	struct udphdr header = {
		.source = htons(datagram->source_port),
		.dest = htons(datagram->destination_port),
		.len = htons(udp_length(datagram)),
	};

	memcpy(to, &header, sizeof(header));
	if (datagram->checksum != CODEC_CHECKSUM_ZERO) {
		uint16_t sum = codec_sum(codec_pseudo_sum(datagram), to, sizeof(header));
		uint16_t check = (uint16_t)~codec_sum(sum, datagram->bytes, datagram->length);

		if (datagram->checksum == CODEC_CHECKSUM_WRONG)
			check ^= 0x0100;
		header.check = htons(check ? check : 0xffff);
	}
	memcpy(to, &header, sizeof(header));
	return sizeof(header);
}

uint32_t codec_frame_headers(const struct codec_datagram *datagram,
			     uint8_t headers[CODEC_MAX_FRAME_HEADERS])
{
	uint32_t length = put_ethernet(datagram, headers);

	length += (is_ipv4(datagram) ? put_ipv4 : put_ipv6)(datagram, headers + length);
	return length + put_udp(datagram, headers + length);
}

void codec_pcap_begin(FILE *file)
{
	const struct {
		uint32_t magic;
		uint16_t major, minor;
		uint32_t unused[2], snap_length, link_type;
	} header = {PCAP_NANOSECOND_MAGIC, 2, 4, {0}, PCAP_SNAP_LENGTH, PCAP_ETHERNET};

	fwrite(&header, sizeof(header), 1, file);
}

void codec_pcap_add(FILE *file, const struct codec_datagram *datagram)
{
	uint8_t headers[CODEC_MAX_FRAME_HEADERS];
	uint32_t length = codec_frame_headers(datagram, headers);
	uint32_t record[] = {(uint32_t)(datagram->time / SECOND),
			     (uint32_t)(datagram->time % SECOND), length + datagram->length,
			     length + datagram->length};

	fwrite(record, sizeof(record), 1, file);
	fwrite(headers, 1, length, file);
	fwrite(datagram->bytes, 1, datagram->length, file);
}
