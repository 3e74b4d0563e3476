/*
 * Messages between libmroce and mroced, over a SOCK_SEQPACKET Unix socket. Each request gets one
 * response, in order. Events use a second socket, so that waiting for one holds up no request.
 */
#pragma once

#include "mroce/mroce.h"
#include "proto/state.h"

/* Raise this with every change to this file or to a shared queue. */
#define MRC_CONTROL_VERSION 8

#define MRC_MESSAGE_BYTES 256
#define MRC_MAX_BACKLOG 4096
#define MRC_SETTINGS_BYTES 256
#define MRC_PROFILE_BYTES 32
#define MRC_NAME_BYTES 64
#define MRC_QUEUE_FLAGS ((uint32_t)(MROCE_QUEUE_EMPTY_WRITES << 1) - 1)
/*
 * Slots are freed in order. So an unordered queue gets MRC_MESSAGE_WINDOW more than were asked for,
 * for the requests that have completed ahead of their turn. A serial Write can take two slots.
 */
#define MRC_MAX_RING_DEPTH (2 * MROCE_MAX_QUEUE_DEPTH)

/* In brackets: the object that a request names, and the descriptors that its response carries. */
enum mrc_request_type {
	MRC_REQUEST_HELLO,	  /* [-; events, doorbell memory, doorbell eventfd, exit] */
	MRC_REQUEST_GOODBYE,	  /* no response: the socket is about to close on purpose */
	MRC_REQUEST_STATS,	  /* [-; a file with the next part of a JSON text] */
	MRC_REQUEST_PIECE_CREATE, /* [-; the memory] */
	MRC_REQUEST_REGION_CREATE,
	MRC_REQUEST_CQ_CREATE, /* [-; the wake-up socket, if asked for] */
	MRC_REQUEST_QP_CREATE,
	MRC_REQUEST_LISTENER_CREATE,
	MRC_REQUEST_DESTROY,	   /* [any object] */
	MRC_REQUEST_QP_CONNECT,	   /* [QP; a socket on which a second response comes] */
	MRC_REQUEST_QP_ACCEPT,	   /* [QP] */
	MRC_REQUEST_QP_DISCONNECT, /* [QP] */
	MRC_REQUEST_QP_QUERY,	   /* [QP] */
	MRC_REQUEST_REJECT,
	MRC_REQUEST_SPACE_OPEN, /* brings /proc/self/mem, once, before the first ordinary region */
	MRC_REQUEST_SRQ_CREATE,
	MRC_REQUEST_TAG_CREATE, /* [QP]; a tag is no object, and goes with its QP */
	MRC_REQUEST_QP_ATTACH,	/* [QP] */
	MRC_REQUEST_QP_RESET,	/* [QP]; afterwards the client zeroes the QP's rings' headers */
	MRC_REQUEST_PING,	/* [-; a socket on which a second response comes] */
	MRC_REQUEST_PORT_DRAIN,
	MRC_REQUEST_PORT_ENABLE,
	MRC_REQUEST_PORT_QUERY,
	MRC_REQUEST_PORT_WATCH, /* asks for MROCE_EVENT_PORT_CHANGED */
	MRC_REQUEST_PATH_FIND,
	MRC_REQUEST_QP_CONFIGURE, /* [QP] */
	MRC_REQUEST_QP_FLUSH,	  /* [QP] */
	MRC_REQUEST_TAG_SEQUENCE, /* [QP]; these three name the tag by `tag.number` */
	MRC_REQUEST_TAG_FLUSH,	  /* [QP] */
	MRC_REQUEST_TAG_DESTROY,  /* [QP] */
	/* [CQ]; the new ring's first slots, as many as the old had, are left to the client. */
	MRC_REQUEST_CQ_GROW,
	MRC_REQUEST_QP_CONFIRM, /* [QP] */
	/* [-; the rings of abi/tap.h]; it lasts until the socket closes. */
	MRC_REQUEST_CAPTURE,
	MRC_REQUEST_TYPES,
};

/* A place in a client's memory. */
struct mrc_location {
	uint64_t piece; /* an object */
	uint64_t offset;
};

struct mrc_region_request {
	struct mrc_location location; /* of its kernel-mapped part; all zeros if it has none */
	uint64_t address;	      /* in the client */
	uint64_t iova;		      /* as work requests and peers name that */
	uint64_t length;
	uint64_t access; /* enum mroce_access */
	/* With a location: the bytes of ordinary memory before and after that part. */
	uint64_t head;
	uint64_t tail;
	uint32_t domain;
};

struct mrc_cq_request {
	struct mrc_location ring;
	uint32_t depth;
	uint32_t can_wake;
};

struct mrc_queue_request {
	struct mrc_location ring;
	uint32_t depth;
	uint32_t entry_bytes;
};

struct mrc_tag_request {
	struct mrc_queue_request sends;
	/*
	 * With an SRQ, the device moves entries from that to this ring, and they are of one size.
	 */
	struct mrc_queue_request receives;
	uint64_t send_cq;
	uint64_t receive_cq;
	uint64_t srq; /* or zero */
	uint32_t number;
	uint32_t flags; /* enum mroce_queue_flag */
	uint32_t has_sequence;
	struct mroce_sequence sequence;
};

/* What is wrong with a set of enum mroce_queue_flag, or NULL. */
static inline const char *mrc_queue_flags_objection(uint32_t flags)
{
	if (flags & ~MRC_QUEUE_FLAGS)
		return "the flags have a bit that this version does not know";
	if (flags & MROCE_QUEUE_UNORDERED_SENDS &&
	    flags & (MROCE_QUEUE_ORDERED_DATA | MROCE_QUEUE_SERIAL_WRITES))
		return "a queue with unordered sends cannot have ordered data or serial Writes";
	return NULL;
}

struct mrc_qp_request {
	struct mrc_tag_request tag;
	uint32_t max_mtu;
	uint32_t flows;
	uint32_t domain;
	uint32_t number_bits;
	char settings[MRC_SETTINGS_BYTES];
	char profile[MRC_PROFILE_BYTES];
};

struct mrc_attach_request {
	struct mrc_address address;
	uint32_t peer_number;
	struct mroce_attach_options options;	   /* with no pointer */
	struct mrc_address ports[MROCE_MAX_PORTS]; /* all zeros for one that is left out */
	struct mroce_path paths[MROCE_MAX_PATHS];
};

struct mrc_ping_request {
	struct mrc_address address;
	struct mroce_ping_options options;
};

struct mrc_port_request {
	char interface[MRC_NAME_BYTES];
	uint32_t flags; /* enum mroce_drain_flag */
};

struct mrc_listener_request {
	uint64_t backlog;
	uint16_t port;
	uint16_t has_address;
	struct mrc_address address;
	uint64_t flags; /* enum mroce_listener_flag */
};

struct mrc_connect_request {
	uint64_t request; /* to accept or reject */
	struct mrc_address address;
	uint32_t timeout_ms;
	uint32_t flags; /* enum mroce_connect_flag */
	uint16_t port;
	uint16_t has_source;
	struct mroce_path source;
	struct mroce_private_data private_data;
};

struct mrc_stats_request {
	uint32_t flags; /* enum mroce_stats_flag */
	uint32_t qp;
	uint32_t cursor; /* zero, and then each response's `number` until that is zero */
};

struct mrc_capture_request {
	struct mrc_tap_filter filter;
	uint32_t ring_bytes;
};

struct mrc_request {
	uint32_t version; /* first in every version */
	uint32_t type;
	uint64_t object;
	union {
		char process[MRC_NAME_BYTES]; /* what the client calls itself, in a hello */
		struct mrc_stats_request stats;
		struct mrc_capture_request capture;
		uint64_t piece_bytes;
		struct mrc_region_request region;
		struct mrc_cq_request cq;
		struct mrc_queue_request srq;
		struct mrc_qp_request qp;
		struct mrc_tag_request tag;
		struct mrc_attach_request attach;
		struct mrc_ping_request ping;
		uint32_t reset_flags;
		uint32_t port_number;
		struct mrc_address peer;
		char settings[MRC_SETTINGS_BYTES];
		struct mrc_port_request port;
		struct mrc_listener_request listener;
		struct mrc_connect_request connect;
	};
};

struct mrc_response {
	int32_t error; /* zero or a negative errno; with `message`, first in every version */
	char message[MRC_MESSAGE_BYTES];
	uint64_t object;	 /* the one created; numbers are never reused */
	uint32_t number;	 /* a region's key, a QP's number or a listener's port */
	uint32_t doorbell_index; /* of a new tag, a new QP's tag 0, or a new SRQ */
	uint32_t peer_answered;	 /* a connection was accepted or rejected */
	struct mroce_qp_info qp;
	struct mroce_ping_reply ping;
	struct mroce_port_info port;
	struct mroce_path path;
	struct mroce_private_data private_data;
};

/* The two have the same bytes. */
static inline struct mrc_address mrc_address_from_api(const struct mroce_address *address)
{
	struct mrc_address own;

	__builtin_memcpy(&own, address, sizeof(own));
	return own;
}

static inline struct mroce_address mrc_address_to_api(const struct mrc_address *address)
{
	struct mroce_address api;

	__builtin_memcpy(&api, address, sizeof(api));
	return api;
}

struct mrc_event {
	uint32_t type; /* enum mroce_event_type */
	uint32_t tag;
	uint32_t resets; /* how often the QP had been reset; the library drops older events */
	uint64_t object;
	uint64_t request;
	uint32_t port;
	int32_t error;
	uint32_t flags; /* enum mroce_event_flag */
	struct mroce_path path;
	struct mrc_address source;
	struct mrc_address destination;
	char message[MRC_MESSAGE_BYTES];
	struct mroce_private_data private_data;
};
