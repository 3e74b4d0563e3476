/* The active port set and the rate in acknowledgments (§6.3.1, §8.5.7, §8.5.8). */
#include "rows.h"

#define PORTS 0x8005
#define HINTED(c, m, gbps) ANSWER(REPORT(STATUS_ACK, c, c, m), .ports = PORTS, .rate = (gbps))
#define TO_OTHER_QP .dest_qp = OTHER_QP

/* The 32-bit clock is all but always in this interval's first round, whose number is 1. */
static void advertise(struct scene *scene)
{
	struct mrc_config *config = scene->target->tables->config;

	config->active_ports = PORTS;
	config->link_mbps = 25000;
	config->sender_interval_ns = UINT32_MAX;
	config->max_rate_gbps = UINT16_MAX;
}

static void advertise_with_offset_and_cap(struct scene *scene)
{
	advertise(scene);
	scene->target->tables->config->rate_offset_gbps = 3;
	scene->target->tables->config->max_rate_gbps = 20;
}

static void advertise_no_rate(struct scene *scene)
{
	advertise(scene);
	scene->target->tables->config->link_mbps = 0;
}

static void had_senders(struct scene *scene, uint32_t interval, uint32_t count)
{
	advertise(scene);
	scene->target->tables->bell->census = (uint64_t)interval << 32 | count;
}

static void had_five_just_before(struct scene *scene)
{
	had_senders(scene, 0, 5);
}

static void had_five_long_ago(struct scene *scene)
{
	had_senders(scene, UINT32_MAX, 5);
}

static void has_four_by_another_cpus_clock(struct scene *scene)
{
	had_senders(scene, 2, 4);
}

static void has_the_most(struct scene *scene)
{
	had_senders(scene, 1, MRC_MAX_QPS - 1);
}

static const struct row rows[] = {
	{"hint__each_sender_counts_once_and_shares_are_rounded_up",
	 STEPS({.before = advertise, WRITE8(0, 0), PLACED, HINTED(0, 0, 25)},
	       {WRITE8(1, 1), PLACED, HINTED(1, 1, 25)},
	       {WRITE8(0, 0, TO_OTHER_QP), PLACED, HINTED(0, 0, 13)},
	       {WRITE8(2, 2), PLACED, HINTED(2, 2, 13)})},
	{"hint__a_sender_that_is_ending_does_not_count",
	 STEPS({.before = advertise, WRITE8(0, 0, .is_ending = true), PLACED, HINTED(0, 0, 25)},
	       {WRITE8(0, 0, TO_OTHER_QP), PLACED, HINTED(0, 0, 25)})},
	{"hint__but_it_does_in_a_longer_message",
	 STEPS({.before = advertise,
		IN(OP_WRITE, .posn = 1, .length = 3 * MTU, .bytes = MTU, .is_ending = true),
		PLACED,
		HINTED(0, -1, 25)},
	       {WRITE8(0, 0, TO_OTHER_QP), PLACED, HINTED(0, 0, 13)})},
	{"hint__offset_and_cap",
	 STEPS({.before = advertise_with_offset_and_cap, WRITE8(0, 0), PLACED, HINTED(0, 0, 20)},
	       {WRITE8(0, 0, TO_OTHER_QP), PLACED, HINTED(0, 0, 16)})},
	{"hint__no_link_rate_gives_none",
	 STEPS({.before = advertise_no_rate, WRITE8(0, 0), PLACED, HINTED(0, 0, 0)})},
	{"hint__the_previous_interval_still_counts",
	 STEPS({.before = had_five_just_before, WRITE8(0, 0), PLACED, HINTED(0, 0, 5)})},
	{"hint__an_older_one_does_not",
	 STEPS({.before = had_five_long_ago, WRITE8(0, 0), PLACED, HINTED(0, 0, 25)})},
	{"hint__a_cpu_that_lags_keeps_the_count",
	 STEPS({.before = has_four_by_another_cpus_clock, WRITE8(0, 0), PLACED, HINTED(0, 0, 5)})},
	{"hint__is_never_below_one",
	 STEPS({.before = has_the_most, WRITE8(0, 0), PLACED, HINTED(0, 0, 1)})},
	{"hint__a_nak_has_none", STEPS({.before = advertise, WRITE8(0, 0, WRONG_KEY), NO_ACCESS})},
};

TABLE(hint_rows, rows);
