/*
 * A QP's pairs of ports, each on a path.
 *
 * An address that the peer has merely named gets nothing but an echo now and then, until it answers
 * that it has the peer's QP, connected to this host. That also shows that the wiring is as was
 * thought.
 */
#pragma once

#include "daemon/pairing.h"
#include "daemon/path.h"

struct leg {
	struct path_follower follower;
	struct legs *legs;
	struct path *path;
	struct next_hop
		next_hop; /* the engine reads it: the path's, but known only if the QP may use it */
	uint8_t remote_port;
	bool had_route;
	bool is_proved;
	bool is_listed; /* `proof` is on the engine's list */
	struct engine_ping proof;
};

struct legs {
	struct daemon *daemon;
	uint32_t users;
	uint32_t mtu;
	struct alarm proof_alarm;
	uint64_t proof_interval;
	/* When an answer to legs_ask() last said that the peer has its QP, and that it has not. */
	uint64_t confirmed_at;
	uint64_t denied_at;
	uint32_t count;
	struct leg leg[];
};

/* The first is always taken as proved. */
int legs_open(const struct pairing_plan *plan, struct tenant *user, uint32_t mtu, bool are_proved,
	      struct legs **opened);

struct legs *legs_hold(struct legs *legs);

/* Accepts NULL. */
void legs_put(struct legs *legs);

/* Starts the echoes, once both QPs are connected, and ends them. */
void legs_prove(struct legs *legs, uint32_t qp_number, uint32_t peer_number);
void legs_stop_proving(struct legs *legs);

/* Asks over each pair until it brings an answer. All must be proved. */
void legs_ask(struct legs *legs, uint32_t qp_number, uint32_t peer_number);

/* The engine has reported an echo response. */
void legs_take_proofs(struct daemon *daemon);

bool leg_fits(const struct leg *leg);

/* The first. */
struct mroce_path legs_describe(const struct legs *legs);

/* The address that names the peer. */
static inline const struct mrc_address *legs_peer(const struct legs *legs)
{
	return &legs->leg[0].next_hop.envelope.dest;
}
