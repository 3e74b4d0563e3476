/* A transmit flow's tracker (§4.4.1): what each FSN carries, and which to send again (§4.6). */
#pragma once

#include "core/rto.h"
#include "core/stream.h"
#include "mroce/controller.h"

struct sent_packet {
	struct message *message; /* NULL once it is delivered, refused or given up */
	uint32_t timestamp;	 /* of its latest transmission */
	uint16_t posn;
};

/* Which way a flow's packets go. See core/steering.h. */
struct course {
	uint16_t source_port;
	uint16_t pair;
	uint64_t since;
	uint64_t answered_at; /* when the latest packet that was acknowledged had left, or zero */
};

/* Only for reports. Packets and bytes include retransmissions. */
struct flow_totals {
	uint64_t packets;
	uint64_t bytes;
	uint64_t retransmits;
	uint64_t marks;
	uint64_t timeouts;
};

struct flow {
	struct mrc_tx_flow *shared;
	struct sent_packet *sent; /* by FSN modulo the window; NULL while nothing is in flight */
	uint32_t in_flight;
	uint16_t una;
	uint16_t cur;
	uint16_t nxt;
	uint16_t lost_before;
	struct course course;
	struct mroce_controller_tally tally;
	struct flow_totals totals;

	/* The shared state as it was last read. */
	uint16_t acked_una;
	uint16_t cumulative_fsn;
	uint32_t acks;
	uint32_t ce_marks;
	struct rtt rtt;
	/* A flow is sampled too seldom to see a queue grow, so its timers heed this too. */
	const struct rtt *qp_rtt;

	bool is_window_limited;
	bool is_bulk;	/* its latest burst was */
	uint8_t thread; /* that sends its bulk */
	/*
	 * Only a timeout may repeat a packet that is lost, and new data would put that off.
	 */
	bool awaits_timeout;

	uint64_t last_sent;
	uint64_t
		unanswered_since; /* when it first sent after its latest acknowledgment, or NEVER */
	uint64_t deadline;
	uint64_t silence;	/* the timeouts waited out since the last progress */
	uint32_t timeouts;	/* and their number */
	uint32_t timeout_quota; /* packets still to send for the latest one */
	/* Once an acknowledgment echoes this time or a later one, what came before is lost. */
	bool is_probing;
	uint32_t probed_at;
	uint16_t probed_nxt;
	bool is_resuming;     /* after an HRNR: what it repeats before `probed_nxt` was not lost */
	bool has_probed_tail; /* since its last new packet */
};

/* What new acknowledgments have told a flow. */
struct flow_news {
	uint32_t delivered;
	uint32_t ce_marks;
	uint32_t refused_count;
	uint32_t rnr_backoff;
	bool has_sample; /* of the round-trip time; the next three come with it */
	uint32_t echo;
	uint16_t active_ports;
	uint16_t rate_gbps;
	struct sent_packet refused[MRC_WINDOW];
};

/* When the packet left whose timestamp the latest acknowledgment echoed. */
static inline uint64_t flow_news_sent_at(const struct flow_news *news, uint64_t now)
{
	return now - MIN((uint32_t)now - news->echo, now);
}

void flow_init(struct flow *flow, struct mrc_tx_flow *shared, const struct rtt *qp_rtt);
void flow_free(struct flow *flow);

/* New packets that the flow can take, with a congestion window of `window`. */
uint32_t flow_room(const struct flow *flow, uint32_t window);

/* Makes room for the tracker. Returns false if there is no memory. */
bool flow_reserve(struct flow *flow);

/* Binds the next FSN to a packet, and returns it. */
uint16_t flow_bind(struct flow *flow, struct message *message, uint16_t posn, uint64_t now);

/*
 * Takes the next FSN that is to be sent again, and the flags for it. False if there is none.
 * Requests that `only_responses` passes over wait for flow_restart() or a timeout.
 */
bool flow_next_repair(struct flow *flow, uint64_t now, bool only_responses, uint16_t *fsn,
		      uint8_t *flags);

/* Whether acknowledgments have shown a loss that is not yet repaired. */
bool flow_has_repair(const struct flow *flow);

/* When the last packet is to be sent again if no other follows it (§4.7), or NEVER. */
uint64_t flow_tail_deadline(const struct flow *flow, const struct settings *settings);

/* Takes that packet's FSN. */
uint16_t flow_take_tail(struct flow *flow, uint64_t now);

/* For a packet that leaves later than it was bound or repaired. */
void flow_restamp(struct flow *flow, uint16_t fsn, uint64_t now);

/* To be called after binding or repairing, before the packets leave. Starts the timer. */
void flow_on_sent(struct flow *flow, const struct settings *settings, uint64_t now);

/* Applies what the receive core has recorded since the last call. */
void flow_harvest(struct flow *flow, const struct settings *settings, uint32_t window,
		  struct flow_news *news);

/* Sends again from snd.una: a few packets at once, and the rest when those are answered. */
void flow_restart(struct flow *flow, const struct settings *settings, uint64_t now);

void flow_on_timeout(struct flow *flow, const struct settings *settings, uint64_t now);

bool flow_carries_response(const struct flow *flow);

/* The packet that `fsn` carries, if it is in flight. */
const struct sent_packet *flow_find(const struct flow *flow, uint16_t fsn);

/* Gives up one FSN that is in flight. The UNA of later packets tells the peer (§4.9). */
void flow_give_up(struct flow *flow, uint16_t fsn);

/*
 * Gives up the FSNs of void messages. The last one of the peer's window stays, since no later
 * packet could bring the peer its UNA.
 */
void flow_give_up_void(struct flow *flow);
