/*
 * Judges captured packets. A capture may be taken anywhere on the path and may lack any packet, so
 * a violation rests on packets that are there and contradict each other, never on one that is
 * absent.
 */
#pragma once

#include <stdio.h>

#include "conform/capture/connection.h"
#include "conform/capture/copies.h"
#include "conform/capture/link.h"
#include "conform/capture/rules.h"
#include "conform/codec/codec.h"

#define FAILURES_KEPT 100 /* for each rule */

struct capture_options {
	uint16_t port;
	uint32_t link_gbps;	/* 0 if unknown */
	bool exclusive_atomics; /* nothing else changes a word between two atomics of a tag */
};

struct verdict {
	uint64_t held, broken, unknown;
	const char *why_unknown;
};

struct failure {
	uint64_t frame;
	enum rule rule;
	char message[200];
};

struct checker {
	struct capture_options options;
	struct connections connections;
	struct copies copies;
	struct cache peers; /* pairs of addresses that have carried a right mCRC */
	struct verdict verdicts[RULE_COUNT];
	struct failure *failures;
	size_t failure_count;
	uint64_t frames, packets, cut, merged, fragments, others;
	bool ends_early;
};

/* A packet being judged. */
struct sighting {
	struct checker *checker;
	const struct captured *captured;
	struct codec_packet packet;
	uint64_t frame, time;
	struct direction *direction; /* the one that it travels in */
	struct transmission before;  /* what earlier copies of it showed */
};

void checker_start(struct checker *checker, const struct capture_options *options);
/* Reads a pcap or pcapng file to its end, and closes it. */
int checker_read(struct checker *checker, FILE *file, const char *name);
void checker_take_frame(struct checker *checker, int link_type, uint64_t time, const uint8_t *frame,
			uint32_t captured, uint32_t length);
void checker_free(struct checker *checker);

void rule_holds(const struct sighting *seen, enum rule rule);
void rule_unknown(const struct sighting *seen, enum rule rule, const char *why);
void rule_broken_at(const struct sighting *seen, uint64_t frame, enum rule rule, const char *format,
		    ...) PRINTF_LIKE(4);
#define rule_broken(seen, ...) rule_broken_at(seen, (seen)->frame, __VA_ARGS__)
/* Returns `holds`. The message is for when it does not. */
bool rule_require(const struct sighting *seen, enum rule rule, bool holds, const char *format, ...)
	PRINTF_LIKE(4);

#define WHY_CUT "the capture has only the beginning of the packet"
#define WHY_NO_REQUEST "the packet that it answers is not in the capture"

static inline uint32_t get32(const struct sighting *seen, enum codec_field field)
{
	return (uint32_t)seen->packet.field[field];
}

static inline uint16_t get16(const struct sighting *seen, enum codec_field field)
{
	return (uint16_t)seen->packet.field[field];
}

static inline uint8_t get8(const struct sighting *seen, enum codec_field field)
{
	return (uint8_t)seen->packet.field[field];
}

static inline bool is_marked(const struct sighting *seen)
{
	return (seen->captured->datagram.traffic_class & 3) == 3;
}

static inline bool is_response(uint8_t opcode)
{
	return opcode == CODEC_READ_RESPONSE || opcode == CODEC_ATOMIC_RESPONSE;
}

/* The direction that this packet would answer, had it left the QP numbers unexchanged; or NULL. */
struct direction *find_unswapped(const struct sighting *seen);

void check_rate(const struct sighting *seen, enum rule rule);
void check_data(const struct sighting *seen);
/* `is_new` is whether the capture shows this FSN for the first time. */
void check_message(const struct sighting *seen, bool is_new);
void check_ack(const struct sighting *seen);
void check_cancel(const struct sighting *seen);
void check_echo(const struct sighting *seen);
