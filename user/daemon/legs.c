#include "daemon/legs.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/error.h"

/* The interval doubles from one to the other. */
#define FIRST_PROOF_INTERVAL (4 * MILLISECOND)
#define LAST_PROOF_INTERVAL SECOND
/* The core's own probes have identifiers above these. */
#define IDENTIFIERS 0x8000

bool leg_fits(const struct leg *leg)
{
	/* A QP's only pair may be looped, and otherwise misfits_fail() sees to it. */
	return leg->legs->count == 1 || leg->path->mtu >= leg->legs->mtu;
}

static void ask_soon(struct legs *legs)
{
	legs->proof_interval = FIRST_PROOF_INTERVAL;
	loop_set_alarm(&legs->daemon->loop, &legs->proof_alarm, clock_now());
}

static void update(struct leg *leg)
{
	struct engine *engine = &leg->legs->daemon->engine;
	struct next_hop next_hop = leg->path->next_hop;

	if (leg->is_listed && next_hop.is_known && !leg->had_route)
		ask_soon(leg->legs);
	leg->had_route = next_hop.is_known;
	next_hop.is_known &= leg->is_proved && leg_fits(leg);
	if (next_hop.is_known == leg->next_hop.is_known &&
	    !memcmp(&next_hop.envelope, &leg->next_hop.envelope, sizeof(next_hop.envelope)))
		return;
	engine_lock(engine);
	leg->next_hop = next_hop;
	engine_unlock(engine);
}

static void on_path_change(struct path_follower *follower)
{
	update(CONTAINER_OF(follower, struct leg, follower));
}

/* Each echo takes another source port, in case only some ways through the network are broken. */
static void on_proofs_due(struct alarm *alarm)
{
	struct legs *legs = CONTAINER_OF(alarm, struct legs, proof_alarm);
	struct engine *engine = &legs->daemon->engine;
	uint64_t next = NEVER;

	engine_lock(engine);
	for (struct leg *leg = legs->leg; leg < legs->leg + legs->count; leg++) {
		if (!leg->is_listed)
			continue;
		next = engine->device.now + legs->proof_interval;
		leg->proof.request.flow = (uint16_t)(daemon_random() % MRC_MAX_FLOWS);
		if (leg->path->is_unicast)
			engine_send_ping(engine, &leg->proof, &leg->path->next_hop);
	}
	engine_unlock(engine);
	loop_set_alarm(&legs->daemon->loop, alarm, next);
	legs->proof_interval = MIN(2 * legs->proof_interval, LAST_PROOF_INTERVAL);
}

/* Only one who sees an echo can know its identifier and timestamp. */
static void list(struct leg *leg, uint32_t qp_number, uint32_t peer_number)
{
	struct engine *engine = &leg->legs->daemon->engine;

	if (leg->is_listed)
		return;
	leg->proof = (struct engine_ping){
		.request = {
			.dest_qp = peer_number,
			.source_qp = qp_number,
			.identifier = (uint16_t)(daemon_random() % IDENTIFIERS),
			.timestamp = daemon_random(),
			.payload = (const uint8_t *)"",
		}};
	leg->is_listed = true;
	engine_lock(engine);
	LIST_INSERT_HEAD(&engine->proofs, &leg->proof, link);
	engine_unlock(engine);
	ask_soon(leg->legs);
}

void legs_prove(struct legs *legs, uint32_t qp_number, uint32_t peer_number)
{
	for (struct leg *leg = legs->leg; leg < legs->leg + legs->count; leg++) {
		if (!leg->is_proved)
			list(leg, qp_number, peer_number);
	}
}

void legs_ask(struct legs *legs, uint32_t qp_number, uint32_t peer_number)
{
	for (struct leg *leg = legs->leg; leg < legs->leg + legs->count; leg++)
		list(leg, qp_number, peer_number);
}

static void unlist(struct leg *leg)
{
	struct engine *engine = &leg->legs->daemon->engine;

	if (!leg->is_listed)
		return;
	engine_lock(engine);
	LIST_REMOVE(&leg->proof, link);
	engine_unlock(engine);
	leg->is_listed = false;
}

void legs_stop_proving(struct legs *legs)
{
	for (uint32_t i = 0; i < legs->count; i++)
		unlist(&legs->leg[i]);
	loop_set_alarm(&legs->daemon->loop, &legs->proof_alarm, NEVER);
}

/* Table 8.6: each of these says that the QP is there, and is connected to the echo's source. */
static bool is_from_peer(uint32_t state)
{
	return state == MROCE_PING_OK || state == MROCE_PING_WRONG_DESTINATION ||
	       state == MROCE_PING_UNKNOWN_FLOW;
}

/* A peer may know this host by another pair's address, so only an unknown QP is a denial. */
static void note_answer(struct legs *legs, uint32_t state)
{
	if (state == MROCE_PING_UNKNOWN_QP)
		legs->denied_at = clock_now();
	else if (is_from_peer(state) || state == MROCE_PING_UNKNOWN_TAG)
		legs->confirmed_at = clock_now();
}

void legs_take_proofs(struct daemon *daemon)
{
	for (struct engine_ping *proof = LIST_FIRST(&daemon->engine.proofs), *next; proof;
	     proof = next) {
		struct leg *leg = CONTAINER_OF(proof, struct leg, proof);

		next = LIST_NEXT(proof, link);
		if (!mrc_peek(&proof->is_answered))
			continue;
		engine_lock(&daemon->engine);
		uint32_t state = proof->reply.state;
		proof->is_answered = false;
		engine_unlock(&daemon->engine);

		if (leg->is_proved) {
			note_answer(leg->legs, state);
			unlist(leg);
		} else if (is_from_peer(state)) {
			leg->is_proved = true;
			unlist(leg);
			update(leg);
		}
	}
}

int legs_open(const struct pairing_plan *plan, struct tenant *user, uint32_t mtu, bool are_proved,
	      struct legs **opened)
{
	struct legs *legs = calloc(1, sizeof(*legs) + plan->count * sizeof(*legs->leg));

	if (!legs)
		return FAIL(ENOMEM, "the daemon is out of memory");
	*legs = (struct legs){plan->routes[0].interface->daemon, 1, mtu,
			      .proof_alarm.on_due = on_proofs_due};
	for (uint32_t i = 0; i < plan->count; i++) {
		struct path *path;
		int error = path_get(&plan->routes[i], i ? user : NULL, &path);

		if (error == -ENOSPC && !plan->is_exact)
			continue;
		if (error) {
			legs_put(legs);
			return error;
		}

		struct leg *leg = &legs->leg[legs->count++];

		*leg = (struct leg){.follower.on_change = on_path_change,
				    .legs = legs,
				    .path = path,
				    .remote_port = plan->remote_ports[i],
				    .is_proved = are_proved || !i};
		LIST_INSERT_HEAD(&path->followers, &leg->follower, link);
	}
	for (uint32_t i = 0; i < legs->count; i++)
		update(&legs->leg[i]);
	*opened = legs;
	return 0;
}

struct legs *legs_hold(struct legs *legs)
{
	legs->users++;
	return legs;
}

void legs_put(struct legs *legs)
{
	if (!legs || --legs->users)
		return;
	legs_stop_proving(legs);
	for (uint32_t i = 0; i < legs->count; i++) {
		LIST_REMOVE(&legs->leg[i].follower, link);
		path_put(legs->leg[i].path);
	}
	free(legs);
}

struct mroce_path legs_describe(const struct legs *legs)
{
	const struct path *path = legs->leg[0].path;
	const struct mrc_envelope *envelope = &path->next_hop.envelope;

	return route_describe(
		&(struct route){path->interface, envelope->source, envelope->dest, 0});
}
