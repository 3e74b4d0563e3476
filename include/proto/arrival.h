/* One frame on its way through the receive core. */
#pragma once

#include "proto/frame.h"
#include "proto/packet.h"

enum mrc_verdict {
	MRC_FINISHED,	/* nothing is left to do */
	MRC_REPLY,	/* finished, and `reply` is to be sent */
	MRC_BUSY,	/* nothing was changed; the daemon should try again */
	MRC_FOR_SENDER, /* a valid NAK or HRNR, which only the daemon can act on */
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
	bool ends_message;
	uint32_t message_length; /* known if `ends_message` */

	struct mrc_packet answer;
	struct mrc_envelope reply_envelope;
	uint32_t reply_length;
	struct mrc_reply reply;
};
