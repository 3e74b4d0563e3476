/* Random and mutated packets for a daemon of which this process is also a client. */
#pragma once

#include <jansson.h>

#include "../../bpf/rig/encoder.h"
#include "../../bpf/rig/random.h"
#include "../must.h"

extern uint64_t random_state;

static inline uint32_t draw(uint32_t limit)
{
	return random_below(&random_state, limit);
}

static inline bool one_in(uint32_t count)
{
	return !draw(count);
}

/* arena.c: memory in which every byte outside the granted ranges is a guard */

enum memory_kind {
	MAPPED,
	ORDINARY,
	MEMORY_KINDS,
};

#define BUFFERS 6

void arenas_open(struct mroce_context *context, uint32_t excess);

/* A range that the peer may write, or else one whose key must not let it. */
struct mroce_buffer arena_draw_range(enum memory_kind kind, bool is_granted);

/* For receives and Reads. They have guards between them, inside one region. Buffer 0 has 8 bytes.
 */
struct mroce_buffer arena_buffer(enum memory_kind kind, uint32_t number);

/* A key that a Send may invalidate, until one has. */
uint32_t arena_frail_key(enum memory_kind kind);
void arena_renew_frail_key(enum memory_kind kind);

/* Ends the program if a guard has changed. */
void arenas_check(void);

/* How often a granted range or buffer was found written. */
uint64_t arena_writes(enum memory_kind kind);

/* victim.c: the QPs that are aimed at, and what their peer would know of them */

#define VICTIM_TAGS 8
#define VICTIM_FLOWS 4
#define VICTIM_TX_FLOWS 2
/* Each tag has two Reads, an atomic and a Write under way, in this order. */
#define VICTIM_READS 2
#define VICTIM_REQUESTS 4

struct victim_tag {
	struct mroce_tag *tag;
	uint16_t messages;
	uint16_t receives_taken;
	uint32_t responses;
};

struct victim {
	struct mroce_qp *qp;
	enum memory_kind kind;
	uint32_t number;
	/* Of its last connection, which may linger. */
	uint32_t former_number;
	uint32_t former_peer_number;
	uint32_t peer_number;
	uint32_t mtu;
	uint32_t age;	     /* in volleys */
	uint32_t odds;	     /* one packet in this many is mutated */
	uint64_t ended_tags; /* a bit for each */
	struct mroce_sequence sequence;
	uint16_t next_fsn[VICTIM_FLOWS];
	uint16_t una[VICTIM_FLOWS];
	struct victim_tag tags[VICTIM_TAGS];
};

struct victim_counts {
	uint64_t renewals;
	uint64_t receives;
	uint64_t reads;
	uint64_t atomics;
};

extern struct victim_counts victim_counts;

void victims_open(struct mroce_context *context, const char *const peers[2]);

/* The next in turn, made anew if it has failed or is used up. */
struct victim *victims_next(void);

uint32_t victim_receive_length(const struct victim *victim, uint32_t tag, uint32_t index);
struct mroce_buffer victim_read_buffer(const struct victim *victim, uint32_t tag, uint32_t index);

/* forge.c and mutate.c */

#define VOLLEY_PACKETS 32
#define MAX_PAYLOAD 4096

struct volley {
	uint32_t count;
	struct packet packets[2 * VOLLEY_PACKETS];
};

/* Mostly what the victim's peer might send next. */
void forge_volley(struct victim *victim, struct volley *volley);

void mutate_packet(const struct victim *victim, struct packet *packet);

/* Returns the new length, which is `room` at most. */
uint32_t mutate_datagram(uint8_t *datagram, uint32_t length, uint32_t room);
void mutate_frame(struct frame *frame);

/* wire.c */

struct wire_options {
	const char *interface;
	const char *mac;
	const char *to[2]; /* IPv4 and IPv6 */
	const char *from[2];
};

void wire_open(struct mroce_context *context, const struct wire_options *options);
void wire_send(const struct volley *volley);

/* Returns once the daemon has dealt with all that was sent, so that its queues never fill. */
void wire_await_daemon(void);

/* Packets sent by each of those two. */
uint64_t wire_sent(void);
uint64_t wire_fences(void);

/* tally.c: what the daemon's counters say, less all that its honest peer has sent */

void tally_open(struct mroce_context *target, struct mroce_context *peer);

/* `sent`; how many have surely `arrived`; and in `met`, how often each thing has happened. */
json_t *tally_take(void);

/* The name of one that has not, or NULL. */
const char *tally_find_unmet(json_t *tally);
