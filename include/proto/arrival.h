/* One frame on its way through the receive core. */
#pragma once

#include "proto/frame.h"
#include "proto/packet.h"
#include "proto/ring.h"

enum mrc_verdict {
	MRC_FINISHED,	/* nothing is left to do */
	MRC_REPLY,	/* finished, and `reply` is to be sent */
	MRC_BUSY,	/* nothing was changed; the daemon should try again */
	MRC_FOR_SENDER, /* a valid NAK, HRNR or RNR-Cancel, which only the daemon can act on */
	MRC_FOR_DAEMON, /* a control packet, or data that only the daemon can take; not taken yet */
};

/* What became of a data packet. An outcome above these is the status of a NAK or HRNR. */
enum mrc_outcome {
	MRC_DELIVERED,
	MRC_REFUSED,   /* draws a BRNR */
	MRC_IGNORED,   /* dropped with no acknowledgment */
	MRC_DEFERRED,  /* gives MRC_FOR_DAEMON */
	MRC_CONTENDED, /* gives MRC_BUSY */
};

/* A private copy of a work request's header, and where its segments are in client memory. */
struct mrc_buffers {
	struct mrc_work work;
	uint64_t offset;
	uint32_t piece;
};

/* Part of a payload, and the segment that it goes to. */
struct mrc_target {
	struct mrc_segment segment;
	uint32_t access;
	uint32_t offset; /* in the segment */
	uint32_t from;	 /* in the payload */
	uint32_t length;
};

/* An acknowledgment's UDP payload. */
struct mrc_reply {
	union {
		struct mrc_headers headers;
		uint32_t words[(sizeof(struct mrc_headers) + MRC_CRC_BYTES) / 4];
	};
};

struct mrc_arrival {
	/* Filled by the caller. */
	struct mrc_envelope envelope;
	uint32_t udp_offset; /* of the UDP payload in the frame */
	uint32_t udp_length;
	struct mrc_headers headers; /* as much of the UDP payload as fits */

	struct mrc_packet packet;
	uint32_t qp_index;
	struct mrc_buffers buffers;
	struct mrc_target target;
	bool is_delivered;
	bool ends_message;
	uint32_t message_length; /* known if `ends_message` */

	struct mrc_packet answer;
	struct mrc_envelope reply_envelope;
	uint32_t reply_length;
	struct mrc_reply reply;
};
