/*
 * The state that XDP, on any number of CPUs, shares with the daemon.
 *
 * The ordering rules:
 *
 * 1. Nothing in XDP waits. A try-lock that fails sends the frame to the daemon, and that happens
 *    only before the frame's first effect.
 * 2. A receive flow's lock is held from the FSN check until the FSN is recorded, with the copy in
 *    between. So an FSN is placed once, and no acknowledgment names data that is not in memory.
 * 3. A tag's messages are counted with atomics, from any flow. Whoever makes a message whole then
 *    tries the tag's lock to complete it; the holder looks again after unlocking, so a failed try
 *    loses nothing. Lock order: flow, then tag.
 * 4. A transmit flow's lock serialises acknowledgments. The sender never takes it: it copies
 *    `acked` and retries if the lock's count moved.
 * 5. The daemon fills an object and then publishes it with one store: a QP's state, a region's
 *    key. To take one away it undoes that store, and then waits until every CPU has left the XDP
 *    run that it was in, before it answers the client, flushes or reuses anything.
 * 6. News for the daemon is written first and announced second, with a full barrier.
 * 7. A frame that was handed over can wait while a copy of it is taken and its flow goes on. After
 *    a wrap its FSN would look new. So such a flow calls for a purge at each quarter of the FSN
 *    space, and the daemon drops its frames while two of those calls are younger than the frame
 *    may be.
 * 8. A packet's effects all happen under its flow's lock. So the daemon can close a tag, or take
 *    back a Read's buffer, by saying so and then seeing each flow of the QP unlocked once.
 * 9. An SRQ's lock guards its ring and every tag's `drawn`. Lock order: flow, then SRQ.
 */
#pragma once

#include "proto/bits.h"
#include "proto/frame.h"
#include "proto/pending.h"
#include "proto/ring.h"

#define MRC_MAX_QPS 16384
#define MRC_MAX_CQS 16384
#define MRC_MAX_SRQS 4096
#define MRC_MAX_ALL_TAGS MRC_PENDING_CAPACITY
#define MRC_MAX_FLOWS 64
#define MRC_MAX_TAGS 256
#define MRC_MAX_PORTS 16
/* How many messages past its CDMSN a tag can track. */
#define MRC_MESSAGE_WINDOW 512
/* Keys and QP numbers are random; mrc_slot_of() picks a slot of a table this big. */
#define MRC_RANDOM_SLOTS 65536

/* Names an entry of a table that grows in chunks: (chunk << 16 | entry) + 1, or zero for none. */
typedef uint32_t mrc_handle;

/* Which frames are captured. See abi/tap.h. */
struct mrc_tap_filter {
	uint32_t snap_length; /* zero while none are */
	uint32_t qp;	      /* or zero for any, like the next three */
	uint32_t ports;	      /* a bit for each */
	uint16_t vlan_id;
	uint16_t has_peer;
	struct mrc_address peer;
};

struct mrc_config {
	uint16_t udp_port; /* zero until a daemon is ready */
	uint8_t ack_traffic_class;
	uint8_t hrnr_backoff;
	uint8_t receive_in_daemon;
	uint8_t reserved;
	uint16_t active_ports; /* §8.5.7 */
	/* For §6.3.1. */
	uint32_t link_mbps; /* of the active ports together; zero to advertise no rate */
	uint32_t sender_interval_ns;
	uint16_t rate_offset_gbps;
	uint16_t max_rate_gbps;
	uint32_t stray_replies; /* see proto/ration.h */
	struct mrc_tap_filter tap;
	uint64_t tap_dropped __attribute__((aligned(MRC_CACHE_LINE))); /* with atomics */
};

struct mrc_qp_index {
	mrc_handle by_number[MRC_RANDOM_SLOTS];
	/*
	 * The daemon's secret. No number is drawn whose slot is taken, so without this the low bits
	 * that a user never gets would be those of other users' numbers.
	 */
	uint16_t scatter[MRC_RANDOM_SLOTS];
};

/* Of a QP number, or of a key. */
MRC_INLINE uint64_t mrc_slot_of(const struct mrc_qp_index *index, uint64_t number)
{
	MRC_OPAQUE(number);

	uint64_t slot = number ^ index->scatter[number / MRC_RANDOM_SLOTS % MRC_RANDOM_SLOTS];

	MRC_OPAQUE(slot);
	return slot % MRC_RANDOM_SLOTS;
}

/* How the receive core tells the daemon where to look. */
struct mrc_bell {
	uint32_t sleeping;
	uint64_t purges; /* counts the calls for one */
	struct mrc_pending qps;
	struct mrc_pending tags;
	struct mrc_pending cqs;
	uint64_t census __attribute__((aligned(MRC_CACHE_LINE))); /* see proto/hints.h */
	/* See proto/ration.h. */
	uint64_t hrnr_ration __attribute__((aligned(MRC_CACHE_LINE)));
	uint64_t echo_ration;
};

enum mrc_access {
	MRC_ACCESS_LOCAL_WRITE = 1 << 0,
	MRC_ACCESS_REMOTE_WRITE = 1 << 1,
	MRC_ACCESS_REMOTE_READ = 1 << 2,
	MRC_ACCESS_REMOTE_ATOMIC = 1 << 3,
	MRC_ACCESS_REMOTE_INVALIDATE = 1 << 4,
};

/* The piece of a region in ordinary memory. Its offset is then an address in the client. */
#define MRC_ORDINARY UINT32_MAX

struct mrc_region {
	uint32_t key;	 /* zero while the slot is free */
	uint32_t access; /* with atomics: a Send with invalidate takes rights away */
	uint32_t domain;
	uint32_t piece;
	uint64_t address; /* of the first byte, as work requests and peers name it */
	uint64_t length;
	uint64_t offset; /* in its piece, of the first byte after `head` */
	/* Only with a piece: the bytes at each end that are in ordinary memory all the same. */
	uint64_t head;
	uint64_t tail;
	uint64_t client_address; /* of the first byte, if it has either */
};

struct mrc_spot {
	uint32_t piece;
	uint64_t offset;
};

struct mrc_cq {
	struct mrc_ring ring;
	uint32_t produced; /* reserved with an atomic, by any CPU */
	uint32_t consumed; /* the client's index when it was last read */
	uint32_t overflowed;
} __attribute__((aligned(MRC_CACHE_LINE)));

struct mrc_srq {
	struct mrc_ring ring;
	uint32_t lock;
	uint32_t taken;
} __attribute__((aligned(MRC_CACHE_LINE)));

/* §4.4.2 */
struct mrc_rx_flow {
	uint32_t lock;
	uint16_t cumulative_fsn;
	uint8_t ce_count; /* since the last acknowledgment */
	bool has_gap;	  /* whether `delivered` or `refused` has a bit set */
	uint64_t packets;
	uint64_t bytes;
	uint64_t marks;
	uint32_t purges_due;
	uint64_t purge_tickets[2]; /* the bell's count after its latest two calls; zero for none */
	/* Bit 0 is cumulative_fsn + 1. */
	struct mrc_bits delivered;
	struct mrc_bits refused;
} __attribute__((aligned(MRC_CACHE_LINE)));

/* All that acknowledgments have said about a transmit flow. Totals wrap. */
struct mrc_acked {
	uint16_t snd_una;	 /* the first FSN neither delivered nor refused */
	uint16_t cumulative_fsn; /* the highest reported, where the peer's window starts */
	uint16_t lost_before;	 /* every FSN before this one is settled or lost */
	uint16_t rnr_backoff;	 /* the code in the latest BRNR */
	/* The hints in the latest acknowledgment. */
	uint16_t active_ports;
	uint16_t rate_gbps;
	uint32_t acks;
	uint32_t ce_marks;
	uint32_t losses;
	uint32_t echo; /* the timestamp in the latest acknowledgment */
	uint32_t rtt_ns;
	uint32_t srtt_ns; /* zero before the first sample */
	uint32_t mdev_ns;
	/* Delivered or refused; bit 0 is snd_una. */
	struct mrc_bits settled;
	/* By FSN modulo the window, with atomics. The sender clears the bits behind snd_una. */
	struct mrc_bits refused;
};

/* §4.4.1 */
struct mrc_tx_flow {
	uint32_t lock;
	uint32_t snd_nxt;	 /* the sender's; stored before the packet leaves */
	uint32_t max_ack_age_ns; /* the sender's */
	struct mrc_acked acked;
} __attribute__((aligned(MRC_CACHE_LINE)));

enum mrc_qp_state {
	MRC_QP_FREE,
	MRC_QP_CREATED,
	MRC_QP_READY,
};

enum mrc_qp_news {
	MRC_NEWS_BAD_OPCODE = 1 << 0, /* §5.5.2 */
};

struct mrc_qp {
	uint32_t state; /* enum mrc_qp_state */
	uint32_t number;
	uint32_t peer_number;
	uint32_t index; /* in the bell */
	uint32_t domain;
	uint32_t mtu;
	uint16_t rx_flow_count;
	uint16_t tx_flow_count;
	/*
	 * The peer marks the last packet of every Send and discloses all padding. A Send that is
	 * too long is then always an error, where §5.2.5 and §8.8.3 would have it cut short.
	 */
	bool exact_sends;
	uint8_t rnr_backoff;
	uint8_t denied_access;	     /* enum mrc_access: what no region can allow the peer */
	struct mrc_bits lacked_tags; /* with atomics: it has refused a packet for want of each */
	uint32_t owes_cancel;	     /* it has sent an HRNR (§4.10.1) */
	uint32_t counted_in;	     /* the latest interval of the census that has it */
	/* Set with atomics by the receive core, and cleared by the daemon. */
	uint64_t acked_flows __attribute__((aligned(MRC_CACHE_LINE)));
	uint32_t news; /* enum mrc_qp_news */
	mrc_handle tags[MRC_MAX_TAGS] __attribute__((aligned(MRC_CACHE_LINE)));
	struct mrc_rx_flow rx_flows[MRC_MAX_FLOWS];
	struct mrc_tx_flow tx_flows[MRC_MAX_FLOWS];
	/*
	 * Each receive flow's frames that are on their way to the daemon, by FSN modulo the window,
	 * with atomics and no lock. In the flow they would cost it a third cache line.
	 */
	struct mrc_bits handed_over[MRC_MAX_FLOWS];
};

/* An incoming message. Its last packet writes `length` and `immediate` before it is counted. */
struct mrc_message {
	uint64_t progress; /* see proto/tag.h */
	uint32_t length;
	uint32_t immediate; /* or the key to invalidate */
};

/* In an unordered tag a whole message gets one of these bits before its turn can come. */
enum mrc_settlement {
	MRC_COMPLETES_IN_TURN = 1 << 0,
	MRC_COMPLETED_EARLY = 1 << 1,
	MRC_SETTLED = MRC_COMPLETES_IN_TURN | MRC_COMPLETED_EARLY,
};

#define MRC_SETTLEMENTS_PER_WORD 32

enum mrc_answer_state {
	MRC_AWAITS_NOTHING,
	MRC_AWAITS_READ,
	MRC_AWAITS_ATOMIC,
	/* From here on a response draws a NAK, so that it does not block the peer's flow. */
	MRC_ANSWER_ABANDONED,
	MRC_ANSWER_MISFIT,
	MRC_ANSWER_NO_BUFFER,
};

/* The response to one of a tag's own Reads or atomics. Storing `ticket` publishes it. */
struct mrc_answer {
	uint64_t progress;
	uint32_t length;
	uint32_t ticket; /* enum mrc_answer_state << 16 | the request's MSN */
};

/* Why a tag stopped receiving. */
enum mrc_fault {
	MRC_FAULT_NONE,
	MRC_FAULT_INVALID_REQUEST, /* a length or order that does not fit its message */
	MRC_FAULT_REMOTE_ACCESS,   /* a request's key, range or rights */
	MRC_FAULT_TOO_LONG,	   /* a Send that does not fit its receive */
	MRC_FAULT_RECEIVE_ACCESS,  /* a receive's own key, range or rights */
	MRC_FAULT_INVALIDATE,	   /* the key that a Send was to invalidate */
	MRC_FAULT_RESPONSE,	   /* the peer would not take a response */
	MRC_FAULT_FORBIDDEN,	   /* a request that puts the whole QP in error (§5.5) */
	MRC_FAULTS,
};

enum mrc_tag_news {
	MRC_NEWS_ADVANCE =
		1 << 0,		  /* it has failed, or has messages that the daemon must complete */
	MRC_NEWS_ANSWER = 1 << 1, /* a response is whole, or has failed */
	MRC_NEWS_STARVED = 1 << 2,
	MRC_NEWS_OVERFLOW = 1 << 3,
};

/* Why a tag takes no further packet. */
enum mrc_closure {
	MRC_OPEN,
	MRC_CLOSED_BY_FAILURE,
	/* Packets are only refused: a NAK could overtake the farewell, and fail the peer's QP. */
	MRC_CLOSED_IN_ORDER,
};

/* A tag that can still be given its first MSN cannot tell what the peer's CDMSN should be. */
#define MRC_UNKNOWN_MSN UINT32_MAX

/* One message stream of a QP (§3.4.4). */
struct mrc_tag {
	uint32_t lock;
	uint32_t cdmsn;
	uint32_t receives_done;
	uint32_t failure; /* enum mrc_fault << 16 | the first MSN that failed, or zero */
	uint32_t closed;  /* the daemon's: enum mrc_closure */
	uint32_t first_csn;
	uint32_t number;
	uint32_t index; /* in the bell */
	uint32_t receive_cq;
	uint32_t is_unordered;
	uint32_t srq;	     /* its index + 1, or zero */
	uint32_t drawn;	     /* receives moved from that to `receives` */
	uint32_t is_revoked; /* the key that the next message invalidates is out of use */
	uint32_t news;	     /* enum mrc_tag_news */
	/* From a refusal for want of a receive until the last RNR-Cancel that it calls for. */
	uint32_t is_starved;
	uint32_t starved_at;  /* the client's index in its ring or the SRQ, at the first refusal */
	uint32_t starved_csn; /* of the latest */
	struct mrc_ring receives;
	/* By CSN modulo the window, with atomics: receives that completed ahead of their turn. */
	uint64_t early_receives[MRC_MESSAGE_WINDOW / 64];
	/* The sender's. Each entry of the send ring takes one MSN. */
	struct mrc_ring sends __attribute__((aligned(MRC_CACHE_LINE)));
	uint32_t first_tx_msn;
	uint32_t next_tx_msn; /* or MRC_UNKNOWN_MSN */
	/* By MSN modulo the window. */
	struct mrc_message messages[MRC_MESSAGE_WINDOW] __attribute__((aligned(MRC_CACHE_LINE)));
	struct mrc_answer answers[MRC_MESSAGE_WINDOW];
	uint64_t settlements[MRC_MESSAGE_WINDOW / MRC_SETTLEMENTS_PER_WORD]; /* with atomics */
};

MRC_INLINE uint32_t mrc_ticket(enum mrc_answer_state state, uint32_t msn)
{
	return (uint32_t)state << 16 | msn;
}

MRC_INLINE enum mrc_answer_state mrc_ticket_state(uint32_t ticket)
{
	return (enum mrc_answer_state)(ticket >> 16);
}

MRC_INLINE struct mrc_answer *mrc_tag_answer(struct mrc_tag *tag, uint64_t msn)
{
	MRC_OPAQUE(msn);
	return &tag->answers[msn % MRC_MESSAGE_WINDOW];
}

MRC_INLINE struct mrc_message *mrc_tag_message(struct mrc_tag *tag, uint64_t msn)
{
	MRC_OPAQUE(msn);
	return &tag->messages[msn % MRC_MESSAGE_WINDOW];
}

MRC_INLINE uint64_t *mrc_settlement_word(struct mrc_tag *tag, uint64_t msn)
{
	uint64_t word = msn / MRC_SETTLEMENTS_PER_WORD;

	MRC_OPAQUE(word);
	return &tag->settlements[word % (MRC_MESSAGE_WINDOW / MRC_SETTLEMENTS_PER_WORD)];
}

MRC_INLINE uint64_t mrc_settlement_bits(enum mrc_settlement settlement, uint64_t msn)
{
	return (uint64_t)settlement << msn % MRC_SETTLEMENTS_PER_WORD * 2;
}

MRC_INLINE bool mrc_tag_is_settled(struct mrc_tag *tag, uint64_t msn, enum mrc_settlement how)
{
	return mrc_load(mrc_settlement_word(tag, msn)) & mrc_settlement_bits(how, msn);
}

MRC_INLINE void mrc_tag_unsettle(struct mrc_tag *tag, uint64_t msn)
{
	mrc_fetch_and(mrc_settlement_word(tag, msn), ~mrc_settlement_bits(MRC_SETTLED, msn));
}

MRC_INLINE struct mrc_bits *mrc_handed_over(struct mrc_qp *qp, uint64_t flow)
{
	MRC_OPAQUE(flow);
	return &qp->handed_over[flow % MRC_MAX_FLOWS];
}

MRC_INLINE enum mrc_fault mrc_failure_fault(uint32_t failure)
{
	return (enum mrc_fault)(failure >> 16);
}

MRC_INLINE uint16_t mrc_failure_msn(uint32_t failure)
{
	return (uint16_t)failure;
}

/* Whether `key` lets `domain` use all of the range with the rights in `access` (§5.5.1). */
MRC_INLINE bool mrc_region_allows(struct mrc_region *region, uint32_t key, uint32_t domain,
				  uint32_t access, uint64_t address, uint64_t length)
{
	if (!key || mrc_load(&region->key) != key)
		return false;
	return region->domain == domain && (mrc_peek(&region->access) & access) == access &&
	       address >= region->address && length <= region->length &&
	       address - region->address <= region->length - length;
}

/*
 * Where the bytes are that start `at` bytes into a region and end inside it. If they touch its head
 * or tail they all count as ordinary, since the client has the piece mapped in between.
 */
MRC_INLINE struct mrc_spot mrc_region_spot(const struct mrc_region *region, uint64_t at,
					   uint64_t length)
{
	if (at < region->head || at + length > region->length - region->tail)
		return (struct mrc_spot){MRC_ORDINARY, region->client_address + at};
	return (struct mrc_spot){region->piece, region->offset + (at - region->head)};
}
