/*
 * Two real devices on either side of a link, in virtual time. The rig drives them as a daemon does.
 *
 * A test changes `settings` and `terms`, connects, and posts. Then it lets time run, or holds,
 * alters and delivers single packets by hand.
 */
#pragma once

#include "jobs.h"
#include "link.h"

#define RIG_TEST(function) cmocka_unit_test_setup_teardown(function, rig_setup, rig_teardown)

#define RIG_MTU 1024
#define RIG_DELAY (5 * MICROSECOND)
#define RIG_ROUND_TRIP (2 * RIG_DELAY)
#define RIG_RTO MILLISECOND	       /* while the round trip is far shorter */
#define RIG_BACKOFF (80 * MICROSECOND) /* code 4, after either RNR */
#define RIG_REQUESTER_QP 0x123456
#define RIG_RESPONDER_QP 0xabcdef
#define RIG_LOG_CAPACITY 4096

#define FLAG_A MRC_FLAG_ACK_REQUEST
#define FLAG_R MRC_FLAG_RETRANSMIT
#define FLAG_T MRC_FLAG_TIMEOUT

/* Posts a job with an opcode, a length and any further fields, and returns its id. */
#define RIG_POST(rig, operation, ...) \
	rig_post_job(rig, (struct job){.opcode = (operation), .length = __VA_ARGS__})

struct rig_terms {
	uint32_t mtu;
	uint8_t tags;
	uint32_t queue_flags; /* enum mroce_queue_flag */
	struct peer_limits limits;
	uint16_t first_msn;
	uint16_t first_csn;
	uint16_t first_fsn; /* as if that many packets had gone on each of the requester's flows */
	uint16_t entropy;
	uint8_t ports; /* of each host, if it has more than one */
	uint32_t port_seed;
	bool is_meshed; /* every port reaches every other; otherwise they are planes */
	bool answers_echoes;
	bool exact_sends;
	bool uses_srq;
	bool holds_receives;  /* otherwise each job's receive is posted with it */
	bool holds_responder; /* it stays unconnected until rig_connect_host() */
	bool is_looped;	      /* the requester is connected to itself */
};

struct rig {
	struct host requester;
	struct host responder;

	struct settings settings;
	struct rig_terms terms;
	uint64_t now;
	struct link link;
	struct sender *sender; /* the requester's */

	uint64_t busy_until; /* the requester's acknowledgments are only recorded, as XDP would */
	uint64_t deadline;   /* its sender's, when it was last asked */
	uint64_t service_at;

	/* The latest frames of these kinds, lost or not. */
	struct sighting last_reply;
	struct sighting last_response_reply;
	struct sighting last_control;
	/* The first data packets of the requester, and of the responder. */
	uint32_t sent_count;
	uint32_t response_count;
	struct sighting sent[RIG_LOG_CAPACITY];
	struct sighting responses[RIG_LOG_CAPACITY];

	struct jobs jobs;
	struct jobs reverse_jobs; /* which the responder posts */
};

/* A packet in the test's hands, to deliver when and as often as it likes, and to alter. */
struct held {
	struct mrc_packet packet;
	uint8_t payload[2 * RIG_MTU];
};

/* Sets every setting that the core reads, so that no test depends on a default. */
int rig_setup(void **state);
int rig_teardown(void **state);

/* Returns `rig`. */
struct rig *rig_connect(struct rig *rig);

/* The same, with a flow for each of the first eight packets, so that any can arrive first. */
struct rig *rig_connect_spread(struct rig *rig);

/* Returns what endpoint_connect() does. The host's requests wait for endpoint_start(). */
int rig_connect_host(struct rig *rig, struct host *host);

/* Tells a device which of its ports are ready, and the rate of each. */
void rig_set_ports(struct rig *rig, struct host *host, uint16_t ready, uint64_t rate);

uint32_t rig_post_job(struct rig *rig, struct job job);
uint32_t rig_post(struct rig *rig, enum mroce_opcode opcode, uint32_t length);
void rig_post_many(struct rig *rig, enum mroce_opcode opcode, uint32_t length, uint32_t count);

/* Gives both ends a turn, now. Returns the number of data packets that the requester sent. */
uint32_t rig_service(struct rig *rig);

void rig_run_for(struct rig *rig, uint64_t duration);

/* Runs until another packet has been sent, and returns the first that was. */
const struct sighting *rig_run_to_next_packet(struct rig *rig);
const struct sighting *rig_run_to_next_response(struct rig *rig);

/* Runs until nothing is left to happen. */
void rig_settle(struct rig *rig);

/* Settles; every job must have succeeded, and been received once. */
void rig_finish(struct rig *rig);

/* Hands a frame, which it frees, to the end that it is for. */
void rig_arrive(struct rig *rig, struct frame *frame);

/*
 * A microsecond later, each of these delivers one packet, and then every acknowledgment that is on
 * its way back. They return what rig_service() then does.
 */
uint32_t rig_deliver(struct rig *rig, uint16_t flow, uint16_t fsn);
uint32_t rig_deliver_response(struct rig *rig, uint16_t flow, uint16_t fsn);
uint32_t rig_inject_datagram(struct rig *rig, struct host *to, const struct datagram *datagram);
/* Data or an RNR-Cancel, to the requester if it names its QP, or else to the responder. */
uint32_t rig_inject(struct rig *rig, const struct held *held);
/* An acknowledgment that the responder never sent. */
uint32_t rig_forge(struct rig *rig, uint16_t flow, const struct mrc_ack_fields *ack);

/* Takes a data packet off the link. */
struct held rig_hold(struct rig *rig, enum frame_kind kind, uint16_t flow, uint16_t fsn);

/* A NAK or HRNR that names the packet with this place in the log. */
struct mrc_ack_fields rig_nak_for(const struct rig *rig, uint32_t index, uint8_t status);

const struct mrc_data_fields *rig_sent(const struct rig *rig, uint32_t index);

/* How often an FSN is in the log. */
uint32_t rig_times_sent(const struct rig *rig, uint16_t flow, uint16_t fsn);

/* How often the host has reported the failure of its QP, and trouble on tags 0 and 1. */
#define assert_events(host, qp, tag_0, tag_1)                     \
	do {                                                      \
		assert_int_equal((host).failures, qp);            \
		assert_int_equal((host).counters->qp_errors, qp); \
		assert_int_equal((host).troubles[0], tag_0);      \
		assert_int_equal((host).troubles[1], tag_1);      \
	} while (0)
