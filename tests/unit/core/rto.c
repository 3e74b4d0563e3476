/* The retransmission timeout: its formula (§4.5.2), and the timer that follows it. */
#include "../support/rig.h"

#define US MICROSECOND
#define MS MILLISECOND

static struct settings *formula_settings(void **state)
{
	struct settings *settings = &((struct rig *)*state)->settings;

	settings->min_rto = 100 * US;
	settings->max_rto = 10 * MS;
	settings->rto_offset = 7 * US;
	settings->initial_rtt = 300 * US;
	return settings;
}

static void rto_timeout__formula(void **state)
{
	static const struct {
		struct rtt rtt;
		uint64_t timeout;
	} cases[] = {
		{{200 * US, 200 * US, 30 * US}, 327 * US}, /* srtt + 4 mdev + rho */
		{{10 * US, 10 * US, 1 * US}, 100 * US},	   /* the lower bound */
		{{900 * US, 200 * US, 30 * US}, 900 * US}, /* the latest sample */
		{{1 * MS, 9 * MS, 1 * MS}, 10 * MS},	   /* the upper bound */
		{{50 * MS, 200 * US, 30 * US}, 10 * MS},
		{{UINT32_MAX, UINT32_MAX, UINT32_MAX}, 10 * MS},
		{{0, 0, 0}, 907 * US}, /* as if initial_rtt had been the first sample */
	};

	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
		assert_int_equal(rto_timeout(formula_settings(state), &cases[i].rtt, 0),
				 cases[i].timeout);
}

static void rto_timeout__any_number_of_timeouts_stays_at_the_upper_bound(void **state)
{
	struct rtt rtt = {US, US, US};

	for (uint32_t timeouts = 10; timeouts < 200; timeouts++)
		assert_int_equal(rto_timeout(formula_settings(state), &rtt, timeouts), 10 * MS);
}

/* §4.2.3: the smaller of 2 MaxRTO and MaxAckAge (srtt + mdev). */
static void rto_max_ack_age__formula(void **state)
{
	const struct settings *settings = formula_settings(state);

	assert_int_equal(rto_max_ack_age(settings, &(struct rtt){0, 50 * US, 150 * US}, 0),
			 64 * 200 * US);
	assert_int_equal(rto_max_ack_age(settings, &(struct rtt){0, MS, MS}, 0), 20 * MS);
}

static void rto_max_ack_age__deviation_has_a_floor_that_doubles(void **state)
{
	struct settings *settings = formula_settings(state);
	struct rtt rtt = {3 * US, 3 * US, 0};

	assert_int_equal(rto_max_ack_age(settings, &rtt, 0), 64 * (3 * US + 100 * US));
	assert_int_equal(rto_max_ack_age(settings, &rtt, 1), 64 * (3 * US + 200 * US));
	assert_int_equal(rto_max_ack_age(settings, &rtt, 1000), 20 * MS);
	settings->least_deviation = 7 * US;
	assert_int_equal(rto_max_ack_age(settings, &rtt, 0), 64 * (3 * US + 7 * US));
}

static void round_trip(struct rig *rig, uint64_t duration)
{
	rig->link.delay = duration / 2;
	rig_post(rig, MROCE_OP_WRITE, 1);
	rig_finish(rig);
}

/* Sends a packet that will never arrive. */
static void lose_a_packet(struct rig *rig)
{
	rig->link.data.drop = ALWAYS;
	rig_post(rig, MROCE_OP_WRITE, 1);
	assert_int_equal(rig_service(rig), 1);
}

static uint64_t time_to_next_packet(struct rig *rig)
{
	uint64_t start = rig->now;

	return rig_run_to_next_packet(rig)->time - start;
}

/* RFC 6298: 160 gives srtt 160 and mdev 80; then 320 gives mdev 100 and srtt 180. */
static void sender_deadline__follows_the_measured_round_trips(void **state)
{
	struct rig *rig = *state;

	formula_settings(state);
	round_trip(rig_connect(rig), 160 * US);
	round_trip(rig, 320 * US);
	lose_a_packet(rig);
	assert_int_equal(time_to_next_packet(rig), (180 + 4 * 100 + 7) * US);
}

static void sender_deadline__is_linear_then_doubles_until_there_is_progress(void **state)
{
	static const uint64_t waits[] = {1, 1, 1, 2, 4, 8, 10, 10};
	struct rig *rig = *state;

	rig->settings.max_rto = 10 * MS;
	lose_a_packet(rig_connect(rig));
	for (size_t i = 0; i < ARRAY_LENGTH(waits); i++)
		assert_int_equal(time_to_next_packet(rig), waits[i] * MS);
	rig->link.data.drop = 0;
	rig_finish(rig);
	lose_a_packet(rig);
	assert_int_equal(time_to_next_packet(rig), MS);
}

static void sender_on_deadline__gives_up_after_retry_timeout(void **state)
{
	struct rig *rig = *state;

	rig->settings.retry_timeout = 50 * MS;
	rig->settings.max_rto = 4 * MS;
	round_trip(rig_connect(rig), 10 * US);
	lose_a_packet(rig);
	rig_post_many(rig, MROCE_OP_SEND, 1, 2);
	rig_run_for(rig, 50 * MS - 1);
	assert_int_equal(rig->jobs.sent, 1);
	rig_run_for(rig, 4 * MS);
	jobs_expect_failure(&rig->jobs, 1, MROCE_STATUS_RETRY_EXCEEDED);
	assert_int_equal(rig->deadline, NEVER);
}

static void sender_on_deadline__slow_progress_is_not_silence(void **state)
{
	struct rig *rig = *state;

	rig->settings.retry_timeout = 3 * MS;
	rig->settings.fast_start_burst = 32;
	rig_post_many(rig_connect(rig), MROCE_OP_WRITE, 1, 20);
	rig_service(rig);
	for (uint16_t fsn = 0; fsn < 20; fsn++) {
		link_lose_all(&rig->link);
		rig_run_to_next_packet(rig);
		rig_deliver(rig, 0, fsn);
	}
	rig_finish(rig);
}

static void sender_on_deadline__time_that_the_daemon_was_stopped_is_not_silence(void **state)
{
	struct rig *rig = *state;

	rig->settings.retry_timeout = 50 * MS;
	lose_a_packet(rig_connect(rig));
	rig->link.data.drop = 0;
	rig->busy_until = rig->now + 60 * SECOND;
	rig_finish(rig);
}

static void rto_max_ack_age__an_acknowledgment_held_too_long_is_ignored(void **state)
{
	struct rig *rig = *state;

	rig->settings.max_rto = MS;
	lose_a_packet(rig_connect(rig));

	struct mrc_ack_fields ack = rig_nak_for(rig, 0, MRC_ACK_IN_ORDER);

	rig_run_for(rig, 2 * MS);
	rig_forge(rig, 0, &ack);
	assert_int_equal(rig->requester.counters->drop_ack_too_old, 1);
	assert_int_equal(rig->jobs.sent, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(rto_timeout__formula),
		RIG_TEST(rto_timeout__any_number_of_timeouts_stays_at_the_upper_bound),
		RIG_TEST(rto_max_ack_age__formula),
		RIG_TEST(rto_max_ack_age__deviation_has_a_floor_that_doubles),
		RIG_TEST(sender_deadline__follows_the_measured_round_trips),
		RIG_TEST(sender_deadline__is_linear_then_doubles_until_there_is_progress),
		RIG_TEST(sender_on_deadline__gives_up_after_retry_timeout),
		RIG_TEST(sender_on_deadline__slow_progress_is_not_silence),
		RIG_TEST(sender_on_deadline__time_that_the_daemon_was_stopped_is_not_silence),
		RIG_TEST(rto_max_ack_age__an_acknowledgment_held_too_long_is_ignored),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
