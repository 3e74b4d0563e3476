/* An owner that reads payloads later, as a feeder does, gives them up before a buffer is free. */
#include "../support/rig.h"

static struct {
	struct device_ops ops;
	uint32_t held;
	uint32_t recalls;
} owner;

/* It never sends them. */
static bool lend(struct device *device UNUSED, uint32_t lane UNUSED,
		 const struct mrc_envelope *envelope UNUSED, const struct datagram *datagram)
{
	assert_true(datagram->payload_length);
	owner.held++;
	return true;
}

static void recall(struct device *device)
{
	struct mrc_completion_entry completion;

	assert_false(host_poll(CONTAINER_OF(device, struct host, device), HOST_ASKS, &completion));
	owner.held = 0;
	owner.recalls++;
}

static struct rig *connect_lender(void **state)
{
	struct rig *rig = rig_connect(*state);

	owner.held = owner.recalls = 0;
	owner.ops = *rig->requester.device.ops;
	owner.ops.lend = lend;
	owner.ops.recall = recall;
	rig->requester.device.ops = &owner.ops;
	return rig;
}

static struct rig *lend_two_writes(void **state)
{
	struct rig *rig = connect_lender(state);

	rig_post(rig, MROCE_OP_WRITE, RIG_MTU);
	rig_post(rig, MROCE_OP_WRITE, RIG_MTU);
	rig_run_for(rig, RIG_ROUND_TRIP);
	assert_true(owner.held);
	return rig;
}

static void work_complete__recalls_once_before_a_failure(void **state)
{
	struct rig *rig = lend_two_writes(state);

	endpoint_end(&rig->requester.endpoint);
	rig_run_for(rig, RIG_ROUND_TRIP);
	assert_requests(rig->jobs, FLUSHED, FLUSHED);
	assert_int_equal(owner.held, 0);
	assert_int_equal(owner.recalls, 1);
}

static void endpoint_retire__recalls(void **state)
{
	struct rig *rig = lend_two_writes(state);

	endpoint_retire(&rig->requester.endpoint);
	rig->requester.has_retired = true;
	assert_int_equal(owner.held, 0);
}

static void tag_discard__recalls(void **state)
{
	struct rig *rig = lend_two_writes(state);

	tag_discard(&rig->requester.tags[0]);
	assert_int_equal(owner.held, 0);
}

static void transmit__lends_no_copy_of_ordinary_memory(void **state)
{
	struct rig *rig = connect_lender(state);

	jobs_post(&rig->jobs,
		  (struct job){MROCE_OP_WRITE, RIG_MTU, .local_key = HOST_ORDINARY_KEY});
	rig_finish(rig);
	assert_int_equal(owner.held + owner.recalls, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(work_complete__recalls_once_before_a_failure),
		RIG_TEST(endpoint_retire__recalls),
		RIG_TEST(tag_discard__recalls),
		RIG_TEST(transmit__lends_no_copy_of_ordinary_memory),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
