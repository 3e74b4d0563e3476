/*
 * The real sender and the real receive core on either side of a link, in virtual time. The rig
 * drives them as the daemon does.
 *
 * A test changes `settings` and `terms`, connects, and posts. Then it lets time run, or moves
 * single frames by hand.
 */
#pragma once

#include "core/sender.h"
#include "jobs.h"
#include "link.h"

#define RIG_TEST(function) cmocka_unit_test_setup_teardown(function, rig_setup, rig_teardown)

#define RIG_MTU 1024
#define RIG_DELAY (5 * MICROSECOND)
#define RIG_RTO MILLISECOND /* while the round trip is far shorter */
#define RIG_REQUESTER_QP 0x123456
#define RIG_RESPONDER_QP 0xabcdef
#define RIG_LOG_CAPACITY 4096

#define FLAG_A MRC_FLAG_ACK_REQUEST
#define FLAG_R MRC_FLAG_RETRANSMIT
#define FLAG_T MRC_FLAG_TIMEOUT

struct rig_terms {
	uint32_t mtu;
	uint8_t ip_version;
	uint16_t message_window;
	uint16_t first_msn;
	uint16_t first_csn;
	uint16_t first_fsn; /* as if that many packets had gone on each flow */
	uint16_t entropy;
	bool holds_receives; /* otherwise each job's receive is posted with it */
};

struct rig {
	struct settings settings;
	struct rig_terms terms;
	uint64_t now;
	struct link link;
	struct sender sender;
	struct stream stream;

	uint64_t packet_time; /* for which the sender is busy with each packet */
	uint64_t busy_until;  /* acknowledgments are recorded meanwhile, as XDP would */
	uint64_t deadline;    /* the sender's, when it was last asked */
	uint64_t service_at;

	struct sighting last_reply;
	uint32_t sent_count;
	struct sighting sent[RIG_LOG_CAPACITY]; /* the first data packets */

	struct jobs jobs;
	struct host requester;
	struct host responder;
};

/* Sets every setting that the sender reads, so that no test depends on a default. */
int rig_setup(void **state);
int rig_teardown(void **state);

/* Returns `rig`. */
struct rig *rig_connect(struct rig *rig);

struct message *rig_post_flawed(struct rig *rig, enum mroce_opcode opcode, uint32_t length,
				enum flaw flaw);
struct message *rig_post(struct rig *rig, enum mroce_opcode opcode, uint32_t length);
void rig_post_many(struct rig *rig, enum mroce_opcode opcode, uint32_t length, uint32_t count);

/* Gives the sender a turn, now. Returns the number of packets that it put on the link. */
uint32_t rig_service(struct rig *rig);

void rig_run_for(struct rig *rig, uint64_t duration);

/* Runs until another packet has been sent, and returns the first that was. */
const struct sighting *rig_run_to_next_packet(struct rig *rig);

/* Runs until nothing is left to happen. */
void rig_settle(struct rig *rig);

/* Settles; every job must have succeeded. */
void rig_finish(struct rig *rig);

/* Hands a frame, which it frees, to the end that it is for. */
void rig_arrive(struct rig *rig, struct frame *frame);

/*
 * A microsecond later, delivers one packet that is on the link, and its answer, ahead of their
 * time. Returns what rig_service() then does.
 */
uint32_t rig_deliver(struct rig *rig, uint16_t flow, uint16_t fsn);

/* The same for an acknowledgment that the responder never sent. */
uint32_t rig_forge(struct rig *rig, uint16_t flow, const struct mrc_ack_fields *ack);

/* A NAK or HRNR that names the packet with this place in the log. */
struct mrc_ack_fields rig_nak_for(const struct rig *rig, uint32_t index, uint8_t status);

const struct mrc_data_fields *rig_sent(const struct rig *rig, uint32_t index);

/* How often an FSN is in the log. */
uint32_t rig_times_sent(const struct rig *rig, uint16_t flow, uint16_t fsn);
