#include "daemon/wiring.h"

#include <stdio.h>

#include "../support/test.h"

/*
 * A row for each local port and a letter for each remote one: `d` is on the link, `r` has a route
 * of its own, `0` a default route, `?` is from a port that is down, and `-` has none.
 */
static struct wiring_survey survey_of(const char *rows, uint8_t local, uint8_t remote)
{
	struct wiring_survey survey = {.first = {local, remote}};

	for (local = remote = 0; *rows; rows++) {
		struct reach *reach = &survey.reach[local][remote++];

		if (*rows == ' ') {
			local++;
			remote = 0;
		} else if (*rows == 'd' || *rows == 'r') {
			*reach = (struct reach){*rows == 'd' ? REACH_DIRECT : REACH_ROUTED, 24};
		} else if (*rows != '-') {
			reach->kind = *rows == '0' ? REACH_ROUTED : REACH_UNKNOWN;
		}
	}
	return survey;
}

/* Each pair as two digits, the local port's first. */
static const char *plan(enum wiring wiring, struct wiring_survey survey)
{
	static char text[3 * MAX_PORT_PAIRS + 1];
	struct wire wires[MAX_PORT_PAIRS];
	uint32_t count = wiring_plan(wiring, &survey, wires);

	for (uint32_t i = 0; i < count; i++)
		snprintf(text + 3 * i, 4, "%x%x ", wires[i].local & 15, wires[i].remote & 15);
	text[3 * count - 1] = '\0';
	return text;
}

#define assert_plan(wiring, rows, local, remote, expected) \
	assert_string_equal(plan(wiring, survey_of(rows, local, remote)), expected)

static void wiring_plan__planes_with_subnets_of_their_own(void **state UNUSED)
{
	for (enum wiring wiring = WIRING_AUTO; wiring <= WIRING_FULL; wiring++) {
		assert_plan(wiring, "d-- -d- --d", 0, 0, "00 11 22");
		assert_plan(wiring, "r-- -r- --r", 2, 2, "22 00 11");
		assert_plan(wiring, "-d- --d d--", 1, 2, "12 20 01");
		assert_plan(wiring, "-- d- -- -d", 1, 0, "10 31");
		assert_plan(wiring, "--r- r---", 0, 2, "02 10");
	}
}

static void wiring_plan__default_route_yields_to_a_planes_own(void **state UNUSED)
{
	assert_plan(WIRING_AUTO, "d00 --d -d-", 0, 0, "00 12 21");
	assert_plan(WIRING_AUTO, "0r0 --r", 1, 2, "12 01");
	assert_plan(WIRING_PLANES, "00r 0r0 r00", 1, 1, "11 20 02");
}

static void wiring_plan__routes_that_say_nothing_give_planes_by_number(void **state UNUSED)
{
	assert_plan(WIRING_AUTO, "000 000 000", 1, 1, "11 22 00");
	assert_plan(WIRING_AUTO, "00 00 00 00", 0, 0, "00 11");
	assert_plan(WIRING_PLANES, "ddd ddd ddd", 0, 0, "00 11 22");
	assert_plan(WIRING_AUTO, "000 000 000", 0, 2, "02 11 20");
}

static void wiring_plan__shared_address_gives_planes(void **state UNUSED)
{
	struct wiring_survey survey = survey_of("ddd ddd ddd ddd", 1, 1);

	survey.is_ambiguous = true;
	assert_string_equal(plan(WIRING_AUTO, survey), "11 22 00");
}

static void wiring_plan__one_subnet_gives_every_pair(void **state UNUSED)
{
	assert_plan(WIRING_AUTO, "ddd ddd ddd", 0, 0, "00 11 22 01 12 20 02 10 21");
	assert_plan(WIRING_AUTO, "ddd ddd", 1, 2, "12 00 11 02 10 01");
	assert_plan(WIRING_AUTO, "ddd", 0, 1, "01 02 00");
	assert_plan(WIRING_FULL, "0r 0-", 0, 0, "00 01 10");
}

static void wiring_plan__port_that_is_down_keeps_its_place(void **state UNUSED)
{
	assert_plan(WIRING_AUTO, "r-- ??? --r", 0, 0, "00 11 22");
	assert_plan(WIRING_AUTO, "00 ?? 00", 0, 0, "00 11");
	assert_plan(WIRING_AUTO, "??? r-- --r", 2, 2, "22 01 10");
}

static void wiring_plan__full_mesh_of_any_size_is_even(void **state UNUSED)
{
	for (uint32_t shape = 0; shape < MRC_MAX_PORTS * MRC_MAX_PORTS; shape++) {
		uint32_t locals = shape / MRC_MAX_PORTS + 1;
		uint32_t remotes = shape % MRC_MAX_PORTS + 1;
		struct wiring_survey survey = {.first = {(uint8_t)(locals - 1), 0}};
		uint32_t uses[2][MRC_MAX_PORTS] = {0};
		bool is_seen[MRC_MAX_PORTS][MRC_MAX_PORTS] = {0};
		struct wire wires[MAX_PORT_PAIRS];

		for (uint32_t i = 0; i < locals * remotes; i++)
			survey.reach[i / remotes][i % remotes].kind = REACH_ROUTED;

		uint32_t count = wiring_plan(WIRING_FULL, &survey, wires);

		assert_int_equal(count, MIN(locals * remotes, MAX_PORT_PAIRS));
		assert_memory_equal(wires, &survey.first, sizeof(*wires));
		for (uint32_t i = 0; i < count; i++) {
			assert_false(is_seen[wires[i].local][wires[i].remote]);
			is_seen[wires[i].local][wires[i].remote] = true;
			uses[0][wires[i].local]++;
			uses[1][wires[i].remote]++;
			if (i && locals > 1 && remotes > 2)
				assert_true(wires[i].local != wires[i - 1].local &&
					    wires[i].remote != wires[i - 1].remote);
		}
		for (uint32_t i = 0; i < locals; i++)
			assert_in_range(uses[0][i], count / locals, howmany(count, locals));
		for (uint32_t i = 0; i < remotes; i++)
			assert_in_range(uses[1][i], count / remotes, howmany(count, remotes));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(wiring_plan__planes_with_subnets_of_their_own),
		TEST(wiring_plan__default_route_yields_to_a_planes_own),
		TEST(wiring_plan__routes_that_say_nothing_give_planes_by_number),
		TEST(wiring_plan__shared_address_gives_planes),
		TEST(wiring_plan__one_subnet_gives_every_pair),
		TEST(wiring_plan__port_that_is_down_keeps_its_place),
		TEST(wiring_plan__full_mesh_of_any_size_is_even),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
