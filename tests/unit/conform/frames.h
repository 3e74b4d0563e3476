/*
 * Frames from text: "> write fsn=1 payload=8; < ack max=1". `>` goes from QP 4 to QP 3, and `<`
 * back. Besides the codec's fields there are the keys of set_extra().
 */
#pragma once

#include <arpa/inet.h>
#include <pcap/dlt.h>
#include <stdlib.h>

#include "../support/test.h"
#include "conform/capture/checker.h"

#define FRAME_BYTES 16384

struct draft {
	struct codec_packet packet;
	struct codec_datagram datagram;
	uint32_t lacking; /* bytes taken off the end before the mCRC is added */
	bool is_ipv6;
};

static inline bool set_extra(struct draft *draft, const char *key, uint32_t value)
{
	if (!strcmp(key, "payload"))
		draft->packet.payload_length = value;
	else if (!strcmp(key, "padding"))
		draft->packet.padding_length = value;
	else if (!strcmp(key, "vector"))
		draft->packet.fsn_vector.length = value;
	else if (!strcmp(key, "rnr_vector"))
		draft->packet.rnr_vector.length = value;
	else if (!strcmp(key, "bit"))
		codec_vector_set(&draft->packet.fsn_vector, value);
	else if (!strcmp(key, "rnr_bit"))
		codec_vector_set(&draft->packet.rnr_vector, value);
	else if (!strcmp(key, "crc_error"))
		draft->packet.crc_error = value;
	else if (!strcmp(key, "lacking"))
		draft->lacking = value;
	else if (!strcmp(key, "checksum"))
		draft->datagram.checksum = value;
	else if (!strcmp(key, "ecn"))
		draft->datagram.traffic_class = (uint8_t)value;
	else if (!strcmp(key, "hops"))
		draft->datagram.hop_limit = (uint8_t)value;
	else if (!strcmp(key, "ipv6"))
		draft->is_ipv6 = value;
	else
		return false;
	return true;
}

static inline void read_draft(const char *line, struct draft *draft)
{
	char text[256], *rest = text;

	snprintf(text, sizeof(text), "%s", line + strspn(line, " "));

	bool is_back = *strsep(&rest, " ") == '<';

	*draft = (struct draft){.datagram = {.source_port = 50000,
					     .destination_port = CODEC_UDP_PORT,
					     .hop_limit = 64}};
	assert_int_equal(codec_set(&draft->packet, "opcode",
				   (uint64_t)codec_opcode_by_name(strsep(&rest, " "))),
			 0);
	draft->packet.field[FIELD_DEST_QP] = is_back ? 4 : 3;
	draft->packet.field[FIELD_SOURCE_QP] = is_back ? 3 : 4;
	while (rest) {
		const char *key = strsep(&rest, "=");
		uint64_t value = strtoull(strsep(&rest, " "), NULL, 0);

		if (!set_extra(draft, key, (uint32_t)value) &&
		    codec_set(&draft->packet, key, value))
			fail_msg("cannot set %s in '%s'", key, line);
	}
	inet_pton(AF_INET6, draft->is_ipv6 ? "2001:db8::1" : "::ffff:192.0.2.1",
		  is_back ? &draft->datagram.destination : &draft->datagram.source);
	inet_pton(AF_INET6, draft->is_ipv6 ? "2001:db8::2" : "::ffff:192.0.2.2",
		  is_back ? &draft->datagram.source : &draft->datagram.destination);
}

/* Adds the packet to `bytes`, which the datagram then holds. */
static inline void append_packet(struct draft *draft, uint8_t *bytes)
{
	uint8_t *start = bytes + draft->datagram.length;
	uint32_t covered = (uint32_t)codec_encode(&draft->packet, start, FRAME_BYTES / 2) -
			   CODEC_CRC_BYTES - draft->lacking;
	uint32_t crc = htole32(codec_crc(start, covered) ^ draft->packet.crc_error);

	memcpy(start + covered, &crc, sizeof(crc));
	draft->datagram.bytes = bytes;
	draft->datagram.length += covered + CODEC_CRC_BYTES;
}

static inline uint32_t frame_of(const struct codec_datagram *datagram, uint8_t *frame)
{
	uint32_t headers = codec_frame_headers(datagram, frame);

	memcpy(frame + headers, datagram->bytes, datagram->length);
	return headers + datagram->length;
}

static inline uint32_t build_frame(const char *line, uint8_t *frame)
{
	uint8_t bytes[FRAME_BYTES];
	struct draft draft;

	read_draft(line, &draft);
	append_packet(&draft, bytes);
	return frame_of(&draft.datagram, frame);
}

static inline void take(struct checker *checker, int type, const uint8_t *frame, uint32_t captured,
			uint32_t length)
{
	checker_take_frame(checker, type, checker->frames * MICROSECOND, frame, captured, length);
}

static inline void play(struct checker *checker, const char *script)
{
	char text[1024], *rest = text;
	uint8_t frame[FRAME_BYTES];

	snprintf(text, sizeof(text), "%s", script);
	while (rest) {
		uint32_t length = build_frame(strsep(&rest, ";"), frame);

		take(checker, DLT_EN10MB, frame, length, length);
	}
}

static inline void start(struct checker *checker)
{
	checker_start(checker, &(struct capture_options){CODEC_UDP_PORT, .link_gbps = 100});
}

static inline void assert_clean(const struct checker *checker, const char *what)
{
	if (checker->failure_count)
		fail_msg("%s: %s: %s", what, capture_rules[checker->failures[0].rule].id,
			 checker->failures[0].message);
}
