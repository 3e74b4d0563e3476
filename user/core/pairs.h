/*
 * Which of a QP's port pairs can carry data (§7.5): those whose local port is ready, whose remote
 * port the peer reports as active, and that have not gone silent.
 */
#pragma once

#include "core/ports.h"
#include "core/settings.h"
#include "proto/counters.h"

enum pair_state {
	PAIR_IN_USE,
	PAIR_LOCAL_DOWN, /* or drained */
	PAIR_NO_NEXT_HOP,
	PAIR_REMOTE_DOWN,
	PAIR_SILENT,
	PAIR_SETTLING, /* it is back, and waits out its debounce */
};

struct pair {
	struct port_pair ends;
	uint64_t packets_sent;
	uint64_t answered_at; /* when the latest packet that was acknowledged had left */
	uint64_t usable_at;   /* the end of its debounce */
	uint64_t silenced_at;
	uint64_t probe_at;
	uint32_t probes;   /* since it went silent */
	uint32_t relapses; /* times in a row that it went silent without having carried data */
};

struct pairs {
	const struct settings *settings;
	struct mrc_counters *counters;
	const struct port_status *local;
	struct pair *pair;
	uint32_t count;
	uint32_t local_ports; /* how many the pairs use */
	uint32_t ready_ports; /* how many of those can transmit */
	uint64_t capacity;    /* of these, or zero if that is not known */
	bool is_looped;
	bool peer_echoes;
	uint16_t peer_ready;
	/* A bit for each pair. */
	uint64_t ready; /* at both ends */
	uint64_t silent;
	uint64_t usable; /* never zero: if none is sound, the least bad */
};

/* For a struct that has its settings, its counters and `peer_echoes`. Errors: -ENOMEM. */
int pairs_init(struct pairs *pairs, const struct port_pair *ends, uint32_t count,
	       const struct port_status *local);
void pairs_free(struct pairs *pairs);

/* Brings `usable` and `capacity` up to date. */
void pairs_refresh(struct pairs *pairs, uint64_t now);

/* For an acknowledgment's active port set. */
void pairs_on_report(struct pairs *pairs, uint16_t active_ports, uint64_t now);

/* For an acknowledgment of a packet that left by this pair at `sent_at`. */
void pairs_on_answer(struct pairs *pairs, uint32_t number, uint64_t sent_at);

/* Takes a pair out of use until it answers a probe. There is another. */
void pairs_silence(struct pairs *pairs, uint32_t number, uint64_t now);

/* When pairs_take_probe() next has one, or NEVER. */
uint64_t pairs_probe_deadline(const struct pairs *pairs);

/* Takes a pair to which an echo is to be sent now. */
bool pairs_take_probe(struct pairs *pairs, uint64_t now, uint32_t *number);

/* For the response to an echo with that timestamp. Returns false if the pair was never probed. */
bool pairs_on_probe_answered(struct pairs *pairs, uint32_t number, uint32_t timestamp,
			     uint64_t now);

/* Whether a packet can leave by this pair at all. */
bool pairs_can_transmit(const struct pairs *pairs, uint32_t number);

enum pair_state pairs_state(const struct pairs *pairs, uint32_t number, uint64_t now);
const char *pair_state_name(enum pair_state state);
