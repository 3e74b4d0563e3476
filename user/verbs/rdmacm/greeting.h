/* What one end tells the other in front of the program's private data. */
#pragma once

#include "verbs/rdmacm/event.h"

/* The statuses of RDMA_CM_EVENT_REJECTED, which are InfiniBand's. */
enum rejection {
	REJECTED_NO_RESOURCES = 3,
	REJECTED_GAVE_UP = 4,
	REJECTED_NO_LISTENER = 8,
	REJECTED_BY_PROGRAM = 28,
	REJECTED_ECE = 35,
};

enum greeting_flag {
	GREETING_SRQ = 1 << 0,
	GREETING_FLOW_CONTROL = 1 << 1,
	GREETING_WILL_ESTABLISH = 1 << 2, /* the caller has no `qp`, and so confirms */
};

/* As it is sent. The depths are its sender's, and the retry counts are for its receiver's QP. */
struct greeting {
	uint8_t mark[3];
	uint8_t version;
	uint8_t flags;	   /* enum greeting_flag */
	uint8_t rejection; /* enum rejection */
	__be16 source_port;
	__be32 qp_number;
	uint8_t responder_resources;
	uint8_t initiator_depth;
	uint8_t retry_count;
	uint8_t rnr_retry_count;
	__be32 ece_vendor;
	__be32 ece_options;
};

_Static_assert(sizeof(struct greeting) == 24, "it has no padding");

/* Errors: -EINVAL. */
int greeting_write(struct mroce_private_data *message, struct greeting greeting,
		   const void *private_data, uint8_t length);

bool greeting_is_of_other_version(const struct mroce_private_data *message);

/* Errors: -EPROTO. */
int greeting_read(struct greeting *greeting, const struct mroce_private_data *message);

/* Gives an event the parameters and private data of a message that has been read. */
void greeting_describe(const struct greeting *greeting, const struct mroce_private_data *message,
		       struct event *event);
