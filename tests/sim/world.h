/* All that one run consists of: who is connected to whom, their work, and what became of it. */
#pragma once

#include "client.h"
#include "link.h"

#define WORLD_MAX_HOSTS 4
#define WORLD_MAX_APPS (2 * WORLD_MAX_HOSTS)
#define WORLD_MAX_CONNECTIONS 6
#define WORD_MAX_ATOMICS 24

/* Where an operation has been made to fail. */
enum fault_site {
	FAULT_NONE,
	FAULT_LOCAL,   /* its own buffer */
	FAULT_REMOTE,  /* the range or key that it names */
	FAULT_RECEIVE, /* the buffer of the receive that it meets */
	FAULT_TOO_LONG,
};

/* A send request, from its plan to its end. */
struct operation {
	struct lane *lane;
	uint32_t order;
	uint32_t receive_order; /* among those of its lane that take a receive */
	uint32_t fence;		/* the order of the latest fenced one, up to this */
	uint32_t follows; /* the order after the latest Write, Send or atomic that it awaits */
	uint32_t length;
	uint32_t immediate; /* or the key that it invalidates */
	uint8_t opcode;	    /* enum mroce_opcode */
	uint8_t flags;	    /* enum mroce_request_flag */
	uint8_t fault;	    /* enum fault_site */
	uint8_t flaw;	    /* enum flaw */
	const uint8_t *data;
	uint64_t posted_at;
	/* Each is NULL again once it is released. */
	struct buffer *local;
	struct buffer *remote;
	struct receive *receive; /* unless that is from an SRQ */

	bool is_on_board;
	uint32_t board_offset;
	struct operation *twin; /* an earlier Write with the same source and target, or NULL */
	struct buffer *source;	/* of a Write to the board, for its twins */

	struct word *word;
	uint64_t mark; /* what it adds to that */
	uint64_t compare;
	uint64_t original;

	bool is_complete;
	bool is_received; /* its receive has completed */
	bool has_landed;  /* a Write whose bytes have been compared */
	uint8_t status;
	uint8_t receive_status;

	/* Seen on the wire. */
	TAILQ_ENTRY(operation) asked_link;
	bool is_sent;
	bool is_asked;	   /* on its side's list */
	bool is_responded; /* with the last packet */
	uint32_t acked;
	uint32_t acked_responses;
};

/* Eight bytes that atomics share. Each has two bits in them, which count its executions. */
struct word {
	LIST_ENTRY(word) link; /* while `open` is not zero */
	struct buffer *buffer;
	uint64_t initial;
	uint64_t seen;
	uint32_t count;
	uint32_t open; /* of those, the ones that have not succeeded */
	struct operation *atomics[WORD_MAX_ATOMICS];
};

struct receive {
	struct inbox *inbox;
	struct operation *operation; /* NULL in an SRQ */
	struct buffer *buffer;
	uint64_t id;
	uint8_t flags;
	bool is_complete;
};

/* A lane's own receive queue, or an SRQ. */
struct inbox {
	LIST_ENTRY(inbox) full_link;
	struct app *app;
	struct lane *lane; /* NULL for an SRQ */
	struct srq srq;
	struct queue queue;
	struct event posting;
	uint32_t receive_length; /* in an SRQ */
	uint32_t pool;		 /* the most receives that are out at once */
	uint32_t completed;
	uint32_t longest_pause;
	bool is_full; /* its ring, whose slots can come free with no completion */
};

/* One end of a tag, and the requests that leave from there. */
struct lane {
	LIST_ENTRY(lane) unsignalled_link;
	struct side *side;
	struct lane *peer;
	struct tag *tag; /* NULL until it is made */
	struct tag_setup setup;
	struct mroce_sequence sequence;
	struct event creation;
	struct event posting;
	struct queue sends;
	struct inbox own_inbox; /* with an SRQ, only the ring that receives are drawn into */
	struct inbox *inbox;
	uint32_t max_inline;
	uint32_t longest_pause;

	struct operation *operations;
	struct operation **takers; /* by their `receive_order` */
	struct operation *faulty;  /* or NULL */
	struct board *board;	   /* or NULL */
	uint32_t count;
	uint32_t taker_count;

	/* Each is the order of the first operation that is not known to be so. */
	uint32_t complete;
	uint32_t succeeded;
	uint32_t delivered;
	uint32_t received; /* a `receive_order` */
	uint32_t sent;

	uint32_t unsignalled; /* not yet complete */
	bool has_asked;	      /* for a Read or atomic */
	bool has_failed;      /* one of its requests */
	bool is_reported;
	bool took_farewell;	  /* while it was open */
	struct farewell farewell; /* its own */
	struct event bad_news;	  /* that its peer has failed */
};

/* One end of a QP. */
struct side {
	struct connection *connection;
	struct side *peer;
	struct app *app;
	struct endpoint endpoint;
	struct settings settings;
	struct endpoint_terms terms;
	struct next_hop next_hops[HOST_MAX_PORTS * HOST_MAX_PORTS];
	struct port_pair pairs[HOST_MAX_PORTS * HOST_MAX_PORTS];
	uint32_t pair_count;
	uint32_t number;
	uint16_t first_fsn; /* of each of its flows */
	struct lane *lanes;
	struct lane *lanes_by_tag[MRC_MAX_TAGS];
	uint32_t tags_made;
	struct event connecting;
	struct event ending;
	bool is_connected;
	bool is_started;
	bool has_ended;
	bool is_destroyed;
	bool will_destroy;

	/* Seen on the wire. */
	struct watched_flow *flows[MRC_MAX_FLOWS];
	TAILQ_HEAD(, operation) asked;
	uint32_t asked_count;
};

struct connection {
	struct world *world;
	struct side sides[2];
	uint32_t mtu;
	uint32_t lane_count;
	bool is_looped;	   /* inside one device, where its frames cannot be seen */
	bool has_faults;   /* in its plan */
	bool is_cut;	   /* by an application */
	bool is_impatient; /* its requests can time out at any moment */
	bool has_failed;
};

/* A program. */
struct app {
	struct client client;
	struct world *world;
	struct inbox *srq; /* or NULL */
	struct word *word; /* for the next atomic */
	LIST_HEAD(, word) open_words;
	LIST_HEAD(, lane) unsignalled_lanes;
	LIST_HEAD(, inbox) full_inboxes;
	uint32_t cq_depth;
};

struct world {
	struct host hosts[WORLD_MAX_HOSTS];
	struct link links[WORLD_MAX_HOSTS][WORLD_MAX_HOSTS]; /* from, to */
	struct app *apps[WORLD_MAX_APPS];
	struct connection *connections[WORLD_MAX_CONNECTIONS];
	uint32_t host_count;
	uint32_t app_count;
	uint32_t connection_count;
	uint64_t delay; /* of a link; the other times are in proportion */
	uint64_t calm_at;
	uint64_t progress_at;
	/* By their IDs. */
	struct receive *receives;
	uint64_t receive_count;
};

static inline struct side *world_side(const struct world *world, uint32_t index)
{
	return &world->connections[index / 2]->sides[index % 2];
}

/* QP numbers count the sides from this one. */
#define FIRST_QP_NUMBER 10

static inline struct side *world_find_side(const struct world *world, uint32_t qp_number)
{
	uint32_t index = qp_number - FIRST_QP_NUMBER;

	return index < 2 * world->connection_count ? world_side(world, index) : NULL;
}

static inline struct world *lane_world(const struct lane *lane)
{
	return lane->side->connection->world;
}

static inline bool operation_is_send(const struct operation *operation)
{
	return operation->opcode == MROCE_OP_SEND || operation->opcode == MROCE_OP_SEND_IMMEDIATE ||
	       operation->opcode == MROCE_OP_SEND_INVALIDATE;
}

static inline bool operation_is_write(const struct operation *operation)
{
	return operation->opcode == MROCE_OP_WRITE || operation->opcode == MROCE_OP_WRITE_IMMEDIATE;
}

static inline bool operation_is_read(const struct operation *operation)
{
	return operation->opcode == MROCE_OP_READ || operation->opcode == MROCE_OP_READ_IMMEDIATE;
}

static inline bool operation_is_atomic(const struct operation *operation)
{
	return operation->opcode == MROCE_OP_FETCH_ADD ||
	       operation->opcode == MROCE_OP_COMPARE_SWAP;
}

static inline bool operation_is_empty_write(const struct operation *operation)
{
	return operation->opcode == MROCE_OP_WRITE && !operation->length;
}

static inline bool operation_asks(const struct operation *operation)
{
	return operation_is_read(operation) || operation_is_atomic(operation) ||
	       operation_is_empty_write(operation);
}

static inline bool operation_takes_receive(const struct operation *operation)
{
	return operation_is_send(operation) || operation->opcode == MROCE_OP_WRITE_IMMEDIATE ||
	       operation->opcode == MROCE_OP_READ_IMMEDIATE;
}

/* The Write that goes to the key which this Send invalidates, or NULL. */
static inline struct operation *operation_racer(const struct operation *send)
{
	struct operation *faulty = send->lane->faulty;

	return faulty == send + 1 && faulty->flaw == FLAW_INVALIDATED ? faulty : NULL;
}

/* That its data takes, in the request or in the response. */
static inline uint32_t operation_packets(const struct operation *operation)
{
	return MAX(howmany(operation->length, operation->lane->side->connection->mtu), 1);
}
