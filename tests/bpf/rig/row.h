/*
 * A row is a few steps, and a step is a packet with everything that it does. Whatever a step leaves
 * out must not happen: no reply, no byte written, no completion, no counter moved, no bell.
 */
#pragma once

#include "check.h"
#include "scene.h"

/* A run of receives that complete alike. */
struct completions {
	uint32_t opcode; /* of the message's last packet */
	int32_t csn;
	uint32_t length;
	uint32_t immediate; /* or the key that was invalidated */
	uint32_t more;	    /* how many follow the first */
	uint32_t status;    /* a list ends where this and `opcode` are zero */
};

/* A transmit flow after an acknowledgment. */
struct sender {
	int32_t una;
	int32_t cumulative;
	uint32_t settled[8]; /* bit 0 is `una` */
	uint32_t refused;    /* bit 0 is the first FSN */
	uint32_t backoff;
};

/* Bits to invert in a frame. The IPv4 checksum is then made right again. */
struct flip {
	uint32_t at;
	uint8_t mask;
};

struct step {
	/* What happens first. */
	struct receives post;
	struct request ask;
	int32_t sent; /* if set, snd.nxt of the packet's transmit flow */
	void (*before)(struct scene *scene);

	struct packet in;
	bool is_marked; /* CE */
	struct flip flip4;
	struct flip flip6;
	uint32_t vlan_tag; /* if set, the frame has these four bytes, and so must its reply */
	void (*damage)(struct frame *frame);

	/* XDP hands the frame over, and what follows is the host build's doing on XDP's state. */
	bool is_for_daemon;
	/* The host build leaves it too, and takes it again once its parts have had this fate. */
	enum ordinary_parts parts;
	/* In place of a frame, what the daemon does for the tag and MSN of `in`. */
	void (*chore)(struct scene *scene, struct receiver *receiver, const struct packet *in);

	enum fate fate;
	struct ack out; /* if ANSWERED; the tag of an ACK, SACK or BRNR defaults to the packet's */
	bool out_names_packet;
	bool out_has_tag_zero;
	bool out_has_no_echo;
	bool placed;	  /* at POSN x MTU from the RETH's address or the receive's */
	uint32_t trimmed; /* bytes at the payload's end that are not placed */
	uint32_t spilled; /* bytes at its start that are written, whatever becomes of the packet */
	uint32_t draws;	  /* receives that move from the SRQ to the tag */
	bool starves; /* the tag waits for the packet's receive; it says so if it did not before */
	struct completions completes[4];
	enum mrc_answer_state answer; /* if set, the new state of the request that it responds to */
	enum mrc_fault fault;	      /* the tag now fails at the packet's MSN */
	struct sender sender;	      /* if the packet is an acknowledgment, and is applied */
	uint32_t news;		      /* enum mrc_qp_news */
	uint32_t tag_news;	      /* enum mrc_tag_news */
	bool owes_cancel;
	bool rings_cq;
	bool wakes;
	/* Beyond those that follow from `fate`, `out` and `placed`. */
	struct mrc_counters counts;
	void (*after)(struct scene *scene);
};

struct row {
	const char *name;
	struct setup setup;
	bool is_kernel_only;
	const struct step *steps;
	size_t step_count;
	/* Plays steps that are too many to list, after those that are listed. */
	void (*generate)(struct scene *scene);
};

struct table {
	const struct row *rows;
	size_t count;
};

#define TABLE(name, rows) const struct table name = {rows, ARRAY_LENGTH(rows)}

#define STEPS(...)                                   \
	.steps = (const struct step[]){__VA_ARGS__}, \
	.step_count = sizeof((const struct step[]){__VA_ARGS__}) / sizeof(struct step)

#define POST(how_many, ...) .post = {.count = (how_many), __VA_ARGS__}

#define ASK_READ(m, bytes, ...) .ask = {MRC_AWAITS_READ, .msn = (m), .length = (bytes), __VA_ARGS__}
#define ASK_ATOMIC(m, ...) .ask = {MRC_AWAITS_ATOMIC, .msn = (m), .length = 8, __VA_ARGS__}
#define SPANS(array) .list.spans = (array), .list.count = ARRAY_LENGTH(array)

#define IN(code, ...) .in = {.opcode = (code), __VA_ARGS__}
/* Whole messages of 8 bytes. */
#define WRITE8(f, m, ...)                                                                      \
	IN(OP_WRITE, .fsn = (f), .msn = (m), .at = 16 * (uint8_t)(f), .length = 8, .bytes = 8, \
	   __VA_ARGS__)
#define SEND8(f, m, c, ...) \
	IN(OP_SEND_LAST, .fsn = (f), .msn = (m), .csn = (c), .bytes = 8, __VA_ARGS__)

#define PLACED .placed = true
#define REFUSED .counts.rx_refused = 1
#define STARVED REFUSED, .starves = true
#define BY_DAEMON .is_for_daemon = true
#define ADVANCE .tag_news = MRC_NEWS_ADVANCE
#define DUPLICATE .counts.rx_duplicate = 1
#define COMPLETES(...) .completes = {__VA_ARGS__}
#define SENT8(c)                                      \
	{                                             \
		OP_SEND_LAST, .csn = (c), .length = 8 \
	}

/* An acknowledgment's fields: cumulative FSN, max FSN, CDMSN, and the first word of each vector. */
#define REPORT(code, c, x, m) .status = (code), .cumulative = (c), .max = (x), .cdmsn = (m)
#define ANSWER(...) .fate = ANSWERED, .out = {__VA_ARGS__}
#define ACK(c, m) ANSWER(REPORT(STATUS_ACK, c, c, m))
#define SACK(c, x, m, bits) ANSWER(REPORT(STATUS_SACK, c, x, m), .delivered = {bits})
#define BRNR(c, x, m, bits, rnr_bits)                                            \
	ANSWER(REPORT(STATUS_BRNR + BACKOFF_CODE, c, x, m), .delivered = {bits}, \
	       .refused = {rnr_bits})

/* Table 8.5: these carry the tag, FSN and MSN of the packet that drew them. */
#define NAK(code, ...) .out_names_packet = true, ANSWER(.status = (code), __VA_ARGS__)
#define HRNR NAK(STATUS_HRNR + BACKOFF_CODE)
#define FAILS(code, why) NAK(code), .fault = (why), ADVANCE

void row_play(const struct row *row, const struct target *target, uint32_t ip_version, bool wraps);

/* For a row's `generate`. */
void step_play(struct scene *scene, const struct step *step);
#define PLAY(scene, ...) step_play(scene, &(const struct step){__VA_ARGS__})

/* For a step's `chore`. A flush closes the tag, and gives the oldest receive `in->immediate`. */
void daemon_releases(struct scene *scene, struct receiver *receiver, const struct packet *in);
void daemon_flushes(struct scene *scene, struct receiver *receiver, const struct packet *in);
void daemon_revokes(struct scene *scene, struct receiver *receiver, const struct packet *in);
#define REVOCATION .chore = daemon_revokes
#define RELEASE(m, ...) .chore = daemon_releases, .in = {.msn = (m), __VA_ARGS__}
#define FLUSH(status, ...) .chore = daemon_flushes, .in = {.immediate = (status), __VA_ARGS__}

/* For a step's `before`: the client gives back the slots of the completions that it has seen. */
void client_polls(struct scene *scene);
