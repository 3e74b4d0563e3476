/*
 * The state that a test starts from: one ready QP with three tags, a completion queue and some
 * regions. Tests count sequence numbers from the first one in use, and addresses from the region's
 * first byte, so that they read the same wherever those are.
 */
#pragma once

#include "target.h"

#define OUR_QP 0x89ab1234
#define PEER_QP 0xfedc5678
#define QP_INDEX 4321
#define CQ_INDEX 9876
#define TAG_COUNT 3
#define RX_FLOWS 8
#define TX_FLOWS 6
#define MESSAGES_SENT 10
#define BACKOFF_CODE 10
#define ACK_TRAFFIC_CLASS (46 << 2)

/* The region has guard bytes on both sides, and no alignment. */
#define REGION_ADDRESS 0x11223344fffe8003
#define REGION_OFFSET 1001
#define REGION_BYTES (PIECE_BYTES - 2 * REGION_OFFSET)
/* Where in the region a map element ends. */
#define ELEMENT_END (MRC_ELEMENT_BYTES - REGION_OFFSET)

#define GOOD_KEY 0xc0de0101
#define OTHER_DOMAIN_KEY 0xc0de0202
#define LOCAL_WRITE_KEY 0xc0de0303
#define READ_ONLY_KEY 0xc0de0404
/* A region as long as the longest message, of which only the last 4096 bytes have memory. */
#define HUGE_KEY 0xc0deffff
#define HUGE_BYTES (65536 * 4096)
#define HUGE_AT (4096 - HUGE_BYTES)
/* Sent as zero, since zero in a test's packet asks for GOOD_KEY. */
#define ZERO_KEY UINT32_MAX

#define RING_DEPTH 1024

struct setup {
	uint32_t mtu;	   /* default 1024 */
	uint32_t cq_depth; /* if set, the client takes no completions unless a step says so */
	uint32_t rq_depth; /* default RING_DEPTH */
	bool exact_sends;
	bool wraps; /* sequence numbers and ring indices start just short of their wrap */
	bool in_later_chunks;
};

struct receives {
	uint32_t count;
	uint32_t length;
	uint32_t tag;
	uint32_t key; /* default GOOD_KEY */
	int64_t at;   /* default: a little after the previous one */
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
	struct mrc_tag *tags[TAG_COUNT];
	struct mrc_cq *cq;
	struct mrc_ring_header *cq_header;
	uint8_t *memory;

	uint32_t posted[TAG_COUNT];
	int64_t receive_at[TAG_COUNT][RING_DEPTH];
	int64_t next_receive_at;
};

/* The core's state, less what differs between equal runs: lock counts and measured times. */
struct snapshot {
	struct mrc_qp qp;
	struct mrc_tag tags[TAG_COUNT];
	struct mrc_cq cq;
};

void scene_start(struct scene *scene, const struct target *target, uint32_t ip_version,
		 const struct setup *setup);

void scene_post(struct scene *scene, const struct receives *receives);
uint64_t scene_receive_id(uint32_t tag, int32_t csn);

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
