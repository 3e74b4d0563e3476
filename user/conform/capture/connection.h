/* What a capture has shown of each connection so far. */
#pragma once

#include <netinet/in.h>

#include "conform/capture/cache.h"

/* Timestamps wrap in about 4 s, so those captured further apart than this are not compared. */
#define COMPARABLE_TIME SECOND

/* An acknowledgment of something that the capture has not shown. */
struct claim {
	uint64_t frame, time;
	uint32_t number, echo;
	uint16_t flow, max_fsn;
};

/* Sequence numbers of 32 bits are the wire's, with their wraps counted. */
struct seen_flow {
	uint64_t time, first_time;
	uint32_t top; /* the highest FSN, or 0 before any */
	uint32_t cumulative;
	uint32_t stamp, first_stamp;
	uint16_t una;
	bool is_from_start;
	struct claim claim;
};

struct seen_tag {
	uint32_t top; /* the highest MSN */
	uint32_t cdmsn;
	uint64_t cdmsn_time;
	bool has_top;
	bool claim_is_foreign;
	struct claim claim;
	uint64_t cancel_frame, cancel_time;
	uint16_t posted_csn;
	bool cancel_follows_hrnr;
};

/* By flow and FSN. */
struct seen_packet {
	uint64_t key;
	uint64_t frame, time; /* when it was first captured */
	uint32_t stamp;	      /* of its latest transmission */
	uint32_t original_stamp;
	uint16_t msn, posn, csn, una;
	uint32_t payload_length;
	uint8_t opcode, tag;
	bool has_original, is_resent, is_marked, is_echoed, is_hole, is_refused;
};

/* By flow and timestamp: what the receiver had said before any such packet could reach it. */
struct seen_stamp {
	uint64_t key;
	uint64_t time;
	uint32_t cumulative, cdmsn; /* 0 if unknown */
	uint16_t msn;
	uint8_t tag;
};

/* By tag and MSN. */
struct seen_message {
	uint64_t key;
	uint64_t frame, time;
	uint64_t address, operand, compare, original;
	uint32_t rkey, length;
	uint32_t packets;
	uint16_t top_posn, last_posn;
	uint8_t opcode, last_opcode;
	bool has_original;
};

/* By identifier, and again by timestamp. */
struct seen_echo {
	uint64_t key;
	uint64_t frame, time;
	uint32_t stamp, length, digest;
	uint16_t id, flow;
	uint8_t tag;
	bool is_cut, is_answered;
};

struct totals {
	uint64_t packets, bytes, retransmissions, timeouts, duplicates, marks;
	uint64_t acks, marks_reported, rnrs, naks;
	uint64_t first_time, last_time;
	uint64_t flows[4096 / 64];
};

/* Goes when the QP numbers are used anew, or the capture skips too much to count wraps. */
struct history {
	struct seen_flow *flows;
	struct seen_tag *tags;
	uint32_t flow_count, tag_count;
	struct cache packets, stamps, messages, echoes;
	uint32_t flows_used, flows_accepted;
	uint32_t mtus_excluded; /* a sum of powers of two */
	uint32_t marks_echoed;
	uint8_t hop_limit; /* of a first transmission; 0 if unknown */
	bool has_hrnr, has_brnr, reuses_echo_ids;
};

struct end {
	struct in6_addr address;
	uint32_t qp;
};

/* The data that one end sends, and the answers to it. */
struct direction {
	struct end from;
	struct direction *reverse;
	struct history history;
	struct totals totals;
	bool was_forgotten;
};

struct connection {
	struct end ends[2]; /* the lower first */
	struct direction directions[2];
	struct connection *next;
};

struct connections {
	void *tree;
	struct connection *first, *last;
};

/* Returns NULL if the capture has not shown that connection. */
struct direction *connections_find(struct connections *all, struct end from, struct end to);
struct direction *connections_get(struct connections *all, struct end from, struct end to);
void connections_free(struct connections *all);

/* Forgets the history of both directions. */
void direction_forget(struct direction *direction);
struct seen_flow *history_flow(struct history *history, uint32_t flow);
struct seen_tag *history_tag(struct history *history, uint32_t tag);
/* For a tag that may have been reset: no message so far is found again. */
void history_forget_tag(struct seen_tag *tag);
struct seen_packet *history_packet(struct history *history, uint32_t flow, uint16_t fsn);
struct seen_message *history_message(struct history *history, uint32_t tag, uint16_t msn);

static inline uint64_t history_key(uint32_t scope, uint32_t number)
{
	return (uint64_t)scope << 32 | number;
}

static inline int32_t distance16(uint32_t from, uint32_t to)
{
	return (int16_t)(uint16_t)(to - from);
}

static inline int32_t distance32(uint32_t from, uint32_t to)
{
	return (int32_t)(to - from);
}

/* The number nearest to `top` with these low bits. Counting starts high, so that 0 means none. */
static inline uint32_t unwrap(uint32_t top, uint16_t number)
{
	return top ? top + (uint32_t)distance16(top, number) : 0x20000u + number;
}

static inline bool are_comparable(uint64_t time, uint64_t other)
{
	return MAX(time, other) - MIN(time, other) <= COMPARABLE_TIME;
}
