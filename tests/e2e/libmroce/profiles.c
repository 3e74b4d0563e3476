/* Profiles that the application names. */
#include "exercise.h"

static int try_profile(const char *profile)
{
	struct mroce_qp *qp;

	return mroce_qp_create(
		client.context,
		MROCE_OPTIONS(mroce_qp_options, .send_cq = client.cq, .profile = profile), &qp);
}

TEST(profile__that_is_not_on_offer_is_refused)
{
	assert_returns(try_profile("no_such_thing"), -ENOENT);
	assert_contains(mroce_error_message(), "default, spec, cloud");
	assert_returns(try_profile("./delay.so"), -ENOENT);
	assert_returns(try_profile("hardware"), -EACCES);
	assert_contains(mroce_error_message(), "hardware.selectable=on");
	assert_returns(try_profile("a_name_that_has_32_characters_.."), -EINVAL);
	assert_int_equal(statistic(&client, "in_use", "qps"), 1);
	assert_ok(try_profile(""));
}

TEST(profile__brings_its_controller_under_the_qp_s_own_settings)
{
	uint64_t runs = counter(&client, "controller_runs");

	reconnect(QP(.profile = "Cloud", .settings = "max_reads=3"), QP());
	assert_int_equal(query(&client).max_reads, 3);
	post(request_for(1, MROCE_OP_WRITE, 0, REGION_BYTES));
	expect_completion(&client, 1, MROCE_STATUS_SUCCESS);
	await_counter(&client, "controller_runs", runs, 1);
}
