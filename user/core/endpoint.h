/* One end of a connection, as the device sees it: made, connected, ended and removed. */
#pragma once

#include "core/tag.h"

#define TAG_BUCKETS 32

/* Everything that an endpoint is connected with. */
struct endpoint_terms {
	uint32_t peer_number;
	uint32_t mtu;
	uint16_t tx_flows;
	uint16_t rx_flows;
	uint16_t entropy;
	uint32_t port_seed; /* of this host, for §7.5.3 */
	struct peer_limits limits;
	struct mroce_sequence sequence; /* for tags that have none of their own */
	bool exact_sends;		/* as in struct mrc_qp */
	bool answers_echoes;		/* the peer is known to */
	bool has_farewell;		/* the daemons agreed on these, and say when they end */
};

struct endpoint {
	TAILQ_ENTRY(endpoint) ready_link;
	LIST_ENTRY(endpoint) space_link;
	struct device *device;
	struct space *space;
	struct mrc_qp *shared;
	struct settings settings;
	struct endpoint_terms terms;
	const struct next_hop *next_hop; /* of its first pair; NULL until it is connected */
	struct sender sender;
	struct timer timer;
	uint64_t notice_at;	  /* when a tag's notice is next due, or NEVER */
	uint32_t waiting_atomics; /* of all its tags */
	uint32_t failed_tags;
	uint32_t sent_in_turn;
	bool is_ready;	   /* on the device's list */
	bool awaits_burst; /* which needs ordinary memory; no other may overtake it */
	bool awaits_space; /* it has buffers to give back once no copy is running */
	bool has_lent;	   /* a payload, since it last recalled them */
	bool has_ended;
	/* Why it failed at this end, or NULL, and on which tag. */
	const char *failure;
	uint8_t failed_tag;
	uint32_t tag_count;
	TAILQ_HEAD(, tag) tag_list;
	SLIST_HEAD(, tag) tag_buckets[TAG_BUCKETS]; /* by number */
};

/* Or NULL. */
static inline struct tag *endpoint_tag(const struct endpoint *endpoint, uint32_t number)
{
	struct tag *tag = SLIST_FIRST(&endpoint->tag_buckets[number % TAG_BUCKETS]);

	while (tag && tag->setup.number != number)
		tag = SLIST_NEXT(tag, bucket_link);
	return tag;
}

/*
 * `handle` names a struct mrc_qp that is all zeros but for its number, index and domain. Packets
 * can find it from here on, and draw HRNRs.
 */
void endpoint_init(struct endpoint *endpoint, struct device *device, struct space *space,
		   mrc_handle handle, const struct settings *settings);

/*
 * Makes it receive, respond and take work; it has tag 0 by now. Requests leave after
 * endpoint_start(). The first of the pairs, which it copies, is the one that names the peer.
 * Errors: -ENOMEM.
 */
int endpoint_connect(struct endpoint *endpoint, const struct endpoint_terms *terms,
		     const struct port_pair *pairs, uint32_t pair_count);
void endpoint_start(struct endpoint *endpoint);

/* Replaces its settings. Once it returns, no packet is taken on a right that these deny. */
void endpoint_configure(struct endpoint *endpoint, const struct settings *settings);

/* Completes all of its work, and all that is posted from now on (§5.3.4). It need never have been
 * connected. */
void endpoint_end(struct endpoint *endpoint);

/* The NAK for the peer's request that it failed on, or zero if none was at fault. */
uint8_t endpoint_failure_nak(const struct endpoint *endpoint);

/*
 * Takes it and its tags out of the device, with no completions but for receives drawn from an SRQ.
 * No batch of its space may be running, unless that is abandoned. Rule 5 of proto/state.h then
 * applies to their shared state; until that is reused, tag_farewell() still works.
 */
void endpoint_remove(struct endpoint *endpoint);

/*
 * The same, but returns true if the peer may lack an acknowledgment that no farewell will make up
 * for. Packets then find the shared state of the QP and its tags until endpoint_unpublish(), and no
 * other QP may have its index. Duplicates are acknowledged, and nothing of the client's is
 * touched. New data is only refused, since a NAK could fail a peer that has sent more than it needs
 * to, while it still waits for an acknowledgment on another QP.
 */
bool endpoint_retire(struct endpoint *endpoint);

/* Rule 5 of proto/state.h applies after it. */
void endpoint_unpublish(const struct tables *tables, const struct mrc_qp *shared);

/* For the core's own files. */

/* Applies acknowledgments, completes what can be, and gives it a turn to send. */
void endpoint_service(struct endpoint *endpoint);
void endpoint_on_deadline(struct endpoint *endpoint);
void endpoint_fail(struct endpoint *endpoint, uint8_t tag, const char *failure);
void endpoint_set_ready(struct endpoint *endpoint, bool is_ready);
void endpoint_update_timer(struct endpoint *endpoint);

static inline const struct next_hop *endpoint_next_hop(const struct endpoint *endpoint,
						       uint32_t pair)
{
	return endpoint->sender.steering.pairs.pair[pair].ends.next_hop;
}

/*
 * Returns once none of its payloads is being read. Success needs no such wait: a packet that is
 * still to leave is then a duplicate.
 */
void endpoint_recall(struct endpoint *endpoint);

/* Sends a packet that is not data. */
bool endpoint_send_control(struct endpoint *endpoint, uint32_t flow,
			   const struct mrc_headers *headers, uint32_t length);

/* The base header of a packet to the peer. */
struct mrc_packet endpoint_packet(const struct endpoint *endpoint, uint8_t opcode, uint16_t flow);
