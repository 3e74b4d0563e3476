#include "daemon/wiring.h"

#include <string.h>

#include "base/error.h"

/* How sure it is that two ports are on one plane. */
enum likelihood {
	UNLIKELY,
	BOTH_LEFT_OVER, /* and the local one is down */
	WORSE_ROUTE,	/* but they have the same number */
	BEST_ROUTE,	/* as other local ports have */
	SAME_NUMBER,	/* and no route speaks against it */
	SOLE_BEST_ROUTE,
};

struct plan {
	const struct wiring_survey *survey;
	uint16_t remotes_of[MRC_MAX_PORTS]; /* a bit for each */
	uint16_t remotes;
	/* For each remote port, the longest prefix of any route, and how many local ports have
	 * that. */
	uint8_t longest[MRC_MAX_PORTS];
	uint8_t rivals[MRC_MAX_PORTS];
};

static const char *const names[] = {
	[WIRING_AUTO] = "auto",
	[WIRING_PLANES] = "planes",
	[WIRING_FULL] = "full",
};

const char *wiring_name(enum wiring wiring)
{
	return names[wiring];
}

int wiring_parse(const char *name, enum wiring *wiring)
{
	for (uint32_t i = 0; i < ARRAY_LENGTH(names); i++) {
		if (!strcmp(name, names[i])) {
			*wiring = (enum wiring)i;
			return 0;
		}
	}
	return FAIL(EINVAL, "--wiring takes auto, planes or full, not '%s'", name);
}

#define ALL_WIRES (MRC_MAX_PORTS * MRC_MAX_PORTS)

static struct wire nth_wire(uint32_t n)
{
	return (struct wire){(uint8_t)(n / MRC_MAX_PORTS), (uint8_t)(n % MRC_MAX_PORTS)};
}

static struct reach reach_of(const struct plan *plan, struct wire wire)
{
	return plan->survey->reach[wire.local][wire.remote];
}

static void join(struct plan *plan, struct wire wire)
{
	plan->remotes_of[wire.local] |= (uint16_t)(1u << wire.remote);
	plan->remotes |= (uint16_t)(1u << wire.remote);
}

static bool has_best_route(const struct plan *plan, struct wire wire)
{
	struct reach reach = reach_of(plan, wire);

	return reach.kind >= REACH_ROUTED && reach.prefix_length == plan->longest[wire.remote];
}

static void compare_routes(struct plan *plan)
{
	for (uint32_t n = 0; n < ALL_WIRES; n++) {
		struct wire wire = nth_wire(n);

		plan->longest[wire.remote] =
			MAX(plan->longest[wire.remote], reach_of(plan, wire).prefix_length);
	}
	for (uint32_t n = 0; n < ALL_WIRES; n++)
		plan->rivals[nth_wire(n).remote] += has_best_route(plan, nth_wire(n));
}

static enum likelihood judge(const struct plan *plan, struct wire wire)
{
	uint8_t kind = reach_of(plan, wire).kind;
	bool is_best = has_best_route(plan, wire);

	if (kind == REACH_NONE || plan->remotes_of[wire.local] || plan->remotes >> wire.remote & 1)
		return UNLIKELY;
	if (is_best && plan->rivals[wire.remote] == 1 && !plan->survey->is_ambiguous)
		return SOLE_BEST_ROUTE;
	if (wire.local == wire.remote)
		return is_best || kind == REACH_UNKNOWN ? SAME_NUMBER : WORSE_ROUTE;
	if (is_best)
		return BEST_ROUTE;
	return kind == REACH_UNKNOWN ? BOTH_LEFT_OVER : UNLIKELY;
}

/* Joins the likeliest two of the ports that have no partner, and returns whether there were any. */
static bool join_a_plane(struct plan *plan)
{
	struct wire best = {0};
	uint32_t best_merit = 0;

	for (uint32_t n = 0; n < ALL_WIRES; n++) {
		struct wire wire = nth_wire(n);
		enum likelihood likelihood = judge(plan, wire);
		uint32_t merit = likelihood << 8 | reach_of(plan, wire).prefix_length;

		if (likelihood != UNLIKELY && merit > best_merit) {
			best = wire;
			best_merit = merit;
		}
	}
	if (best_merit)
		join(plan, best);
	return best_merit;
}

static bool is_meshed(const struct plan *plan, enum wiring wiring, struct wire wire)
{
	uint8_t kind = reach_of(plan, wire).kind;

	if (wiring == WIRING_AUTO)
		return kind == REACH_DIRECT && !plan->survey->is_ambiguous;
	return wiring == WIRING_FULL && kind != REACH_NONE;
}

/* The ports of a set, going round from `first`. Returns how many. */
static uint32_t list_ports(uint32_t set, uint8_t first, uint8_t ports[MRC_MAX_PORTS])
{
	uint32_t count = 1;

	ports[0] = first;
	for (uint32_t i = 1; i < MRC_MAX_PORTS; i++) {
		uint8_t port = (uint8_t)((first + i) % MRC_MAX_PORTS);

		if (set >> port & 1)
			ports[count++] = port;
	}
	return count;
}

/* Steps through both hosts' ports at once, and slips by one whenever that comes full circle. */
static uint32_t put_in_order(const struct plan *plan, struct wire wires[MAX_PORT_PAIRS])
{
	uint8_t locals[MRC_MAX_PORTS];
	uint8_t remotes[MRC_MAX_PORTS];
	uint32_t local_set = 0;

	for (uint32_t i = 0; i < MRC_MAX_PORTS; i++)
		local_set |= plan->remotes_of[i] ? 1u << i : 0;

	uint32_t local_count = list_ports(local_set, plan->survey->first.local, locals);
	uint32_t remote_count = list_ports(plan->remotes, plan->survey->first.remote, remotes);
	uint32_t circle = local_count;
	uint32_t count = 0;

	while (circle % remote_count)
		circle += local_count;
	for (uint32_t n = 0; n < local_count * remote_count && count < MAX_PORT_PAIRS; n++) {
		struct wire wire = {locals[n % local_count],
				    remotes[(n + n / circle) % remote_count]};

		if (plan->remotes_of[wire.local] >> wire.remote & 1)
			wires[count++] = wire;
	}
	return count;
}

uint32_t wiring_plan(enum wiring wiring, const struct wiring_survey *survey,
		     struct wire wires[MAX_PORT_PAIRS])
{
	struct plan plan = {.survey = survey};

	compare_routes(&plan);
	join(&plan, survey->first);
	for (uint32_t n = 0; n < ALL_WIRES; n++) {
		if (is_meshed(&plan, wiring, nth_wire(n)))
			join(&plan, nth_wire(n));
	}
	while (join_a_plane(&plan))
		continue;
	return put_in_order(&plan, wires);
}
