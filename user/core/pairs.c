#include "core/pairs.h"

#include <stdlib.h>

#include "base/address.h"
#include "base/error.h"

/* A peer that may not know echoes gets data on a silent pair again after so many. */
#define PROBES_BEFORE_TRIAL 100
/* A pair that answers echoes and still loses data waits twice as long each time, up to this. */
#define MAX_DEBOUNCE_DOUBLINGS 8

int pairs_init(struct pairs *pairs, const struct port_pair *ends, uint32_t count,
	       const struct port_status *local)
{
	const struct mrc_envelope *envelope = &ends[0].next_hop->envelope;
	uint64_t ports = 0;

	pairs->pair = calloc(count, sizeof(*pairs->pair));
	if (!pairs->pair)
		return FAIL(ENOMEM, "the daemon is out of memory");
	for (uint32_t i = 0; i < count; i++) {
		pairs->pair[i].ends = ends[i];
		ports |= mrc_bit(ends[i].next_hop->port);
	}
	pairs->local = local;
	pairs->count = count;
	pairs->local_ports = (uint32_t)__builtin_popcountll(ports);
	pairs->is_looped = address_equals(&envelope->source, &envelope->dest);
	pairs->peer_ready = UINT16_MAX;
	pairs_refresh(pairs, 0);
	return 0;
}

void pairs_free(struct pairs *pairs)
{
	free(pairs->pair);
	pairs->pair = NULL;
	pairs->count = 0;
}

static bool has_local_port(const struct pairs *pairs, uint32_t number)
{
	return pairs->is_looped ||
	       pairs->local->ready & mrc_bit(pairs->pair[number].ends.next_hop->port);
}

bool pairs_can_transmit(const struct pairs *pairs, uint32_t number)
{
	return pairs->pair[number].ends.next_hop->is_known && has_local_port(pairs, number);
}

static bool has_remote_port(const struct pairs *pairs, uint32_t number)
{
	uint8_t port = pairs->pair[number].ends.remote_port;

	return port == UNNUMBERED_PORT || pairs->peer_ready & mrc_bit(port);
}

static uint64_t narrow(uint64_t choice, uint64_t preferred)
{
	return choice & preferred ? choice & preferred : choice;
}

void pairs_refresh(struct pairs *pairs, uint64_t now)
{
	uint64_t can_transmit = 0;
	uint64_t ready = 0;
	uint64_t settled = 0;
	uint64_t ports = 0;

	for (uint32_t i = 0; i < pairs->count; i++) {
		struct pair *pair = &pairs->pair[i];

		if (pairs_can_transmit(pairs, i)) {
			can_transmit |= mrc_bit(i);
			ports |= mrc_bit(pair->ends.next_hop->port);
			ready |= has_remote_port(pairs, i) ? mrc_bit(i) : 0;
		}
		/* §7.5.7 */
		if (pairs->ready & ~ready & mrc_bit(i))
			pair->usable_at =
				MAX(pair->usable_at, now + pairs->settings->port_debounce);
		settled |= now >= pair->usable_at ? mrc_bit(i) : 0;
	}
	pairs->ready = ready;
	pairs->usable = narrow(lowest_bits(pairs->count), can_transmit);
	pairs->usable = narrow(narrow(narrow(pairs->usable, ready), ~pairs->silent), settled);
	pairs->ready_ports = (uint32_t)__builtin_popcountll(ports);
	pairs->capacity = port_status_rate(pairs->local, ports);
}

void pairs_on_report(struct pairs *pairs, uint16_t active_ports, uint64_t now)
{
	/* §8.5.7: zero is from a peer that does not say. */
	if (!active_ports || active_ports == pairs->peer_ready || pairs->count == 1)
		return;
	pairs->peer_ready = active_ports;
	pairs_refresh(pairs, now);
}

static void end_silence(struct pairs *pairs, uint32_t number)
{
	pairs->counters->ports_restored += pairs->silent >> number & 1;
	pairs->silent &= ~mrc_bit(number);
}

void pairs_on_answer(struct pairs *pairs, uint32_t number, uint64_t sent_at)
{
	struct pair *pair = &pairs->pair[number];

	pair->answered_at = MAX(pair->answered_at, sent_at);
	if (sent_at < pair->silenced_at)
		return;
	pair->relapses = 0;
	end_silence(pairs, number);
}

void pairs_silence(struct pairs *pairs, uint32_t number, uint64_t now)
{
	struct pair *pair = &pairs->pair[number];

	if (pairs->silent & mrc_bit(number))
		return;
	/* If this was the last, then the silence of the others meant nothing. */
	if (!(pairs->ready & ~pairs->silent & ~mrc_bit(number))) {
		FOR_EACH_BIT(other, pairs->silent)
			end_silence(pairs, (uint32_t)other);
	}
	pairs->silent |= mrc_bit(number);
	pair->silenced_at = pair->probe_at = now;
	pair->probes = 0;
	pair->relapses++;
	pairs->counters->ports_silenced++;
	pairs_refresh(pairs, now);
}

uint64_t pairs_probe_deadline(const struct pairs *pairs)
{
	uint64_t deadline = NEVER;

	FOR_EACH_BIT(number, pairs->silent)
		deadline = MIN(deadline, pairs->pair[number].probe_at);
	return deadline;
}

bool pairs_take_probe(struct pairs *pairs, uint64_t now, uint32_t *number)
{
	FOR_EACH_BIT(silent, pairs->silent) {
		struct pair *pair = &pairs->pair[silent];

		*number = (uint32_t)silent;
		if (now < pair->probe_at)
			continue;
		pair->probe_at = now + pairs->settings->port_probe_interval;
		if (++pair->probes > PROBES_BEFORE_TRIAL && !pairs->peer_echoes)
			end_silence(pairs, *number);
		else if (pairs_can_transmit(pairs, *number))
			return true;
	}
	return false;
}

bool pairs_on_probe_answered(struct pairs *pairs, uint32_t number, uint32_t timestamp, uint64_t now)
{
	if (number >= pairs->count || !pairs->pair[number].silenced_at)
		return false;

	struct pair *pair = &pairs->pair[number];
	uint32_t age = (uint32_t)now - timestamp;

	pairs->peer_echoes = true;
	if (!(pairs->silent & mrc_bit(number)) || age > now - pair->silenced_at)
		return true;
	/* If the very first probe is answered, the pair had only lost a few packets. */
	if (pair->probes > 1 || pair->relapses > 1)
		pair->usable_at = now + (pairs->settings->port_debounce
					 << MIN(pair->relapses - 1, MAX_DEBOUNCE_DOUBLINGS));
	end_silence(pairs, number);
	return true;
}

enum pair_state pairs_state(const struct pairs *pairs, uint32_t number, uint64_t now)
{
	if (!has_local_port(pairs, number))
		return PAIR_LOCAL_DOWN;
	if (!pairs_can_transmit(pairs, number))
		return PAIR_NO_NEXT_HOP;
	if (!has_remote_port(pairs, number))
		return PAIR_REMOTE_DOWN;
	if (pairs->silent & mrc_bit(number))
		return PAIR_SILENT;
	return now < pairs->pair[number].usable_at ? PAIR_SETTLING : PAIR_IN_USE;
}

const char *pair_state_name(enum pair_state state)
{
	static const char *const names[] = {
		[PAIR_IN_USE] = "in use",	    [PAIR_LOCAL_DOWN] = "local port not ready",
		[PAIR_NO_NEXT_HOP] = "no next hop", [PAIR_REMOTE_DOWN] = "remote port not ready",
		[PAIR_SILENT] = "silent",	    [PAIR_SETTLING] = "settling",
	};

	return names[state];
}
