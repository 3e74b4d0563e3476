/*
 * The state that a test starts from: a ready QP with three tags, another with one, a completion
 * queue, an SRQ and some regions. Tests count sequence numbers from the first one in use, and
 * addresses from the region's first byte, so that they read the same wherever those are.
 */
#pragma once

#include "target.h"

#define OUR_QP 0x89ab1234
#define OTHER_QP 0x89ab4321
#define PEER_QP 0xfedc5678
#define QP_INDEX 4321
#define CQ_INDEX 9876
#define SRQ_INDEX 4001
#define FIRST_TAG_INDEX 60000
#define TAG_COUNT 3
/*
 * Streams are the tags of OUR_QP, and then that of OTHER_QP. Receive queues are those and the SRQ.
 */
#define OTHER_STREAM TAG_COUNT
#define STREAM_COUNT (TAG_COUNT + 1)
#define SRQ STREAM_COUNT
#define RX_FLOWS 8
#define TX_FLOWS 6
#define MESSAGES_SENT 10
#define BACKOFF_CODE 10
#define ACK_TRAFFIC_CLASS (46 << 2)

/* The region has guard bytes on both sides, and no alignment. */
#define REGION_ADDRESS 0x11223344fffe8003
#define REGION_OFFSET 1001
#define REGION_BYTES (PIECE_BYTES - 2 * REGION_OFFSET)
/* Where in the region an atomic may go. */
#define ALIGNED_AT 5
/* Where in the region a map element ends. */
#define ELEMENT_END (MRC_ELEMENT_BYTES - REGION_OFFSET)

#define GOOD_KEY 0xc0de0101
#define OTHER_DOMAIN_KEY 0xc0de0202
#define LOCAL_WRITE_KEY 0xc0de0303
#define READ_ONLY_KEY 0xc0de0404 /* for the peer too */
#define WRITE_ONLY_KEY 0xc0de0505
#define ATOMIC_ONLY_KEY 0xc0de0606
#define REVOCABLE_KEY \
	0xc0de0707 /* the peer may invalidate it; OTHER_DOMAIN_KEY has that right too */
#define ORDINARY_KEY 0xc0de0808
/* Kernel-mapped, but for EDGE_BYTES at each end. */
#define REMAPPED_KEY 0xc0de0909
#define EDGE_BYTES 3000
#define KEY_COUNT 9
#define NTH_KEY(n) (GOOD_KEY + (n)*0x0101u)
#define UNKNOWN_KEY (GOOD_KEY + 1)
/* A region as long as the longest message, of which only the last 4096 bytes have memory. */
#define HUGE_KEY 0xc0deffff
#define HUGE_BYTES (65536 * 4096)
#define HUGE_AT (4096 - HUGE_BYTES)
/* Sent as zero, since zero in a test's packet asks for GOOD_KEY. */
#define ZERO_KEY UINT32_MAX

#define RING_DEPTH 1024
#define SHORT_RING_DEPTH 32
#define SEND_RING_DEPTH 8

struct setup {
	uint32_t mtu;	    /* default 1024 */
	uint32_t cq_depth;  /* if set, the client takes no completions unless a step says so */
	uint32_t rq_depth;  /* default RING_DEPTH, or SHORT_RING_DEPTH if `segments` is set */
	uint32_t segments;  /* that a work request has room for; default 1 */
	uint32_t unordered; /* a bit for each stream */
	uint32_t shared;    /* a bit for each stream that draws from the SRQ */
	bool exact_sends;
	bool wraps; /* sequence numbers and ring indices start just short of their wrap */
	bool in_later_chunks;
};

struct span {
	int64_t at;
	uint32_t length;
	uint32_t key; /* default GOOD_KEY */
};

struct list {
	const struct span *spans;
	uint32_t count;
	uint32_t claimed; /* if set, the count that the client writes */
};

/* A receive gives either one span or a list; with a list, `length` is only what it claims. */
struct receives {
	uint32_t count;
	uint32_t length;
	uint32_t tag; /* or OTHER_STREAM, or SRQ */
	uint32_t key; /* default GOOD_KEY */
	int64_t at;   /* default: a little after the previous one */
	struct list list;
	bool is_fenced;
};

/* A Read or atomic that this host has sent. Its buffers are given as for a receive. */
struct request {
	enum mrc_answer_state state;
	int32_t msn;
	uint32_t length;
	uint32_t tag;
	uint32_t key;
	int64_t at;
	struct list list;
};

/* Where a work request's bytes belong. */
struct buffers {
	uint64_t id;
	struct span only; /* if `list` is empty */
	struct list list;
};

struct scene {
	const struct target *target;
	struct setup setup;
	uint32_t ip_version;
	uint32_t traffic_class; /* of the frames that arrive */
	int32_t first_fsn;
	int32_t first_msn;
	int32_t first_csn;
	uint32_t first_index; /* of every ring */

	struct mrc_qp *qp;
	struct mrc_qp *other_qp;
	struct mrc_tag *tags[STREAM_COUNT];
	struct mrc_srq *srq;
	struct mrc_cq *cq;
	struct mrc_ring_header *cq_header;
	uint8_t *memory;

	uint32_t posted[SRQ + 1];
	struct buffers receives[SRQ + 1][RING_DEPTH];
	struct buffers requests[TAG_COUNT][SEND_RING_DEPTH];
	int64_t next_buffer_at;
};

/* The core's state, less what differs between equal runs: lock counts and measured times. */
struct snapshot {
	struct mrc_qp qps[2];
	struct mrc_tag tags[STREAM_COUNT];
	struct mrc_region regions[KEY_COUNT];
	struct mrc_srq srq;
	struct mrc_cq cq;
};

void scene_start(struct scene *scene, const struct target *target, uint32_t ip_version,
		 const struct setup *setup);

static inline uint32_t scene_stream(const struct packet *packet)
{
	return packet->dest_qp == OTHER_QP ? OTHER_STREAM : packet->tag % TAG_COUNT;
}

static inline struct mrc_qp *scene_qp(const struct scene *scene, uint32_t stream)
{
	return stream == OTHER_STREAM ? scene->other_qp : scene->qp;
}

/* For scene_start(). */
void scene_add_queues(struct scene *scene);

struct mrc_ring_header *scene_receive_ring(const struct scene *scene, uint32_t queue);
void scene_ask(struct scene *scene, const struct request *request);
void scene_post(struct scene *scene, const struct receives *receives);
uint64_t scene_receive_id(uint32_t queue, int32_t number);

/* The completion that is `number` after the first, or NULL if it has not been written. */
const struct mrc_completion_entry *scene_completion(const struct scene *scene, uint32_t number);

/* Builds the frame in which the peer sends `packet`, or in which this host answers. */
void scene_frame(const struct scene *scene, const struct endpoint *from,
		 const struct packet *packet, const uint8_t *payload, struct frame *frame);

/* Puts a UDP payload into a frame from the peer. */
void scene_wrap(const struct scene *scene, const uint8_t *datagram, uint32_t length,
		struct frame *frame);

void scene_snapshot(const struct scene *scene, struct snapshot *snapshot);
void check_snapshots(const struct snapshot *got, const struct snapshot *expected);
