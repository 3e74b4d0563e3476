/* A network in virtual time, which loses, repeats, reorders, marks and damages frames. */
#pragma once

#include <sys/queue.h>

#include "core/datagram.h"
#include "test.h"

#define ALWAYS 100
#define LINK_PATHS 4
/* The port that an address is on. */
#define PORT_OF(address) ((address).word[6])

/* Chances, in percent. */
struct faults {
	uint32_t drop;
	uint32_t duplicate;
	uint32_t reorder;
	uint32_t mark;
	uint32_t corrupt;
	uint64_t max_lateness; /* of a reordered frame or a duplicate */
};

/* A frame as an observer on the link sees it. */
struct sighting {
	uint64_t time;
	uint32_t frame_length;
	struct mrc_envelope envelope;
	struct mrc_packet packet;
};

enum frame_kind {
	FRAME_DATA,	    /* from the requester */
	FRAME_ACK,	    /* or NAK, for that */
	FRAME_RESPONSE,	    /* any data from the responder */
	FRAME_RESPONSE_ACK, /* or NAK, for that */
	FRAME_CONTROL,	    /* an RNR-Cancel or an echo, from either */
};

struct frame {
	TAILQ_ENTRY(frame) link;
	uint64_t due;
	enum frame_kind kind;
	bool is_from_requester;
	uint16_t port;		  /* at which it arrives */
	struct mrc_packet packet; /* as it was sent */
	uint32_t length;
	_Alignas(2) uint8_t bytes[];
};

struct link {
	TAILQ_HEAD(frames, frame) frames; /* by due time */
	uint64_t delay;			  /* one way */
	/* One for each kind of frame. */
	struct faults data;
	struct faults acks;
	struct faults responses;
	struct faults response_acks;
	struct faults controls;
	/* What these name loses every frame, both ways. */
	uint16_t dead_ports; /* at either end */
	uint8_t dead_paths;  /* a bit for each source port modulo LINK_PATHS */
	uint8_t slow_paths;  /* and these take twice as long */
	uint64_t random;
};

void link_init(struct link *link);

enum frame_kind link_kind_of(const struct mrc_packet *packet, bool is_from_requester);

/* Takes a sound frame, and returns what it says. */
struct sighting link_send(struct link *link, bool is_from_requester, const uint8_t *bytes,
			  uint32_t length, uint64_t now);

uint64_t link_next_due(const struct link *link);

/* These take a frame off the link, for the caller to free, or return NULL. */
struct frame *link_take_first(struct link *link);
struct frame *link_take_kind(struct link *link, enum frame_kind kind);
struct frame *link_take_data(struct link *link, enum frame_kind kind, uint16_t flow, uint16_t fsn);

/* Loses one of the requester's packets. */
void link_lose(struct link *link, uint16_t flow, uint16_t fsn);
void link_lose_all(struct link *link);
