/* Changing a QP's settings and a tag's first numbers while it is connected. */
#include "../support/rig.h"

static void configure(struct rig *rig, struct host *host, const char *text)
{
	struct settings settings = host->endpoint.settings;

	/* Assigning checks some that the rig has no use for. */
	settings.max_mtu = MRC_MAX_MTU;
	assert_int_equal(settings_assign_for_qp(&settings, text), 0);
	host->device.now = rig->now;
	endpoint_configure(&host->endpoint, &settings);
}

/* Each acknowledgment of a response has a CDMSN that the responder has yet to reach. */
static void tag_set_sequence__may_come_after_reads_have_been_answered(void **state)
{
	struct rig *rig = rig_connect(*state);

	receiver_prepare_tag(&rig->requester.shared_tags[0], 1000, 2000);
	rig_post(rig, MROCE_OP_READ_IMMEDIATE, 4 * RIG_MTU);
	rig_run_for(rig, RIG_RTO);
	assert_receives(rig->jobs, OK);
	assert_int_equal(rig->responder.counters->drop_ack_unsent_msn, 0);
	assert_true(tag_set_sequence(&rig->responder.tags[0],
				     &(struct mroce_sequence){1000, 2000, 77, 88}));
	jobs_post(&rig->reverse_jobs, (struct job){.opcode = MROCE_OP_SEND, .length = 1});
	rig_post(rig, MROCE_OP_SEND, 1);
	rig_finish(rig);
	assert_requests(rig->reverse_jobs, OK);
	assert_false(tag_set_sequence(&rig->responder.tags[0], &(struct mroce_sequence){0}));
}

static void endpoint_configure__shortens_the_wait_for_a_response(void **state)
{
	struct rig *rig = *state;

	rig->settings.retry_timeout = 86400 * SECOND;
	rig->settings.retry_count = 7;
	rig_connect(rig)->link.responses.drop = ALWAYS;
	rig_post(rig, MROCE_OP_READ, 1);
	rig_run_for(rig, 10 * SECOND);
	assert_requests(rig->jobs, NONE);
	configure(rig, &rig->requester, "retry_timeout=10ms retry_count=0");
	rig_service(rig);
	rig_run_for(rig, 20 * MILLISECOND);
	assert_requests(rig->jobs, MROCE_STATUS_RETRY_EXCEEDED);
}

static void retry_timeout__its_maximum_lasts_eight_days(void **state)
{
	struct rig *rig = rig_connect(*state);

	rig->link.data.drop = ALWAYS;
	configure(rig, &rig->requester, "retry_timeout=86400s retry_count=7 min_rto=1s max_rto=1s");
	rig_post(rig, MROCE_OP_SEND, 1);
	rig_run_for(rig, (8 * 86400 - 2) * SECOND);
	assert_requests(rig->jobs, NONE);
	rig_run_for(rig, 4 * SECOND);
	assert_requests(rig->jobs, MROCE_STATUS_RETRY_EXCEEDED);
}

static void endpoint_configure__lets_waiting_reads_go(void **state)
{
	struct rig *rig = *state;

	rig->settings.max_reads = 1;
	rig->terms.limits.reads = 3;
	rig_post_many(rig_connect(rig), MROCE_OP_READ, 1, 5);
	assert_int_equal(rig_service(rig), 1);
	configure(rig, &rig->requester, "max_reads=4");
	assert_int_equal(rig_service(rig), 2);
	rig_finish(rig);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(tag_set_sequence__may_come_after_reads_have_been_answered),
		RIG_TEST(endpoint_configure__shortens_the_wait_for_a_response),
		RIG_TEST(retry_timeout__its_maximum_lasts_eight_days),
		RIG_TEST(endpoint_configure__lets_waiting_reads_go),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
