#include "core/settings.h"

#include <stdio.h>

#include "../support/test.h"

static int assign(struct settings *settings, const struct setting_info *info, uint64_t value)
{
	char text[128];

	snprintf(text, sizeof(text), "%s=%s", info->name,
		 quantity_format(info->range.kind, value).text);
	return settings_assign(settings, text);
}

static void settings_defaults__are_in_range_and_print_as_they_are_read(void **state UNUSED)
{
	struct settings settings = {0};
	char text[128];

	assert_int_equal(settings_check(&settings_defaults), 0);
	for (size_t i = 0; i < settings_count; i++) {
		snprintf(text, sizeof(text), "%s=%s", settings_list[i].name,
			 settings_format(&settings_defaults, &settings_list[i]).text);
		assert_int_equal(settings_assign(&settings, text), 0);
	}
	assert_memory_equal(&settings, &settings_defaults, sizeof(settings));
}

static void settings_assign__every_range_is_enforced(void **state UNUSED)
{
	for (size_t i = 0; i < settings_count; i++) {
		const struct setting_info *info = &settings_list[i];
		struct settings settings = {0};

		assert_int_equal(assign(&settings, info, info->range.min), 0);
		assert_int_equal(assign(&settings, info, info->range.max), 0);
		if (info->range.min)
			assert_fails(assign(&settings, info, info->range.min - 1), ERANGE,
				     info->name);
		if (info->range.kind != QUANTITY_SWITCH && info->range.kind != QUANTITY_RIGHT)
			assert_fails(assign(&settings, info, info->range.max + 1), ERANGE,
				     info->name);
	}
}

static void settings_assign__changes_only_the_named_field(void **state UNUSED)
{
	struct settings settings = {0};
	struct settings expected = {.min_rto = 250000};

	assert_int_equal(settings_assign(&settings, "MIN_RTO=250us"), 0);
	assert_memory_equal(&settings, &expected, sizeof(settings));
}

static void settings_assign__bad_input(void **state UNUSED)
{
	struct settings settings = settings_defaults;

	assert_fails(settings_assign(&settings, ""), EINVAL, "KEY=VALUE");
	assert_fails(settings_assign(&settings, "burst"), EINVAL, "KEY=VALUE");
	assert_fails(settings_assign(&settings, "=1"), EINVAL, "no setting ''");
	assert_fails(settings_assign(&settings, "burs=1"), EINVAL, "no setting 'burs'");
	assert_fails(settings_assign(&settings, "bursts=1"), EINVAL, "no setting 'bursts'");
	assert_fails(settings_assign(&settings, "burst="), EINVAL, "burst takes");
	assert_fails(settings_assign(&settings, "min_rto=5"), EINVAL, "with a unit");
	assert_memory_equal(&settings, &settings_defaults, sizeof(settings));
}

static void settings_assign_for_qp__takes_a_list(void **state UNUSED)
{
	struct settings settings = settings_defaults;
	struct settings expected = settings_defaults;

	assert_int_equal(settings_assign_for_qp(&settings, ""), 0);
	assert_int_equal(settings_assign_for_qp(&settings, " ,\t\n"), 0);
	assert_memory_equal(&settings, &expected, sizeof(settings));
	expected.max_reads = 5;
	expected.retry_timeout = 2 * SECOND;
	expected.rnr_backoff = 15;
	assert_int_equal(settings_assign_for_qp(&settings, " max_reads=4,RETRY_TIMEOUT=2s ,\n"
							   "rnr_backoff=15 max_reads=5 "),
			 0);
	assert_memory_equal(&settings, &expected, sizeof(settings));
}

static void settings_assign_for_qp__nothing_of_the_host_or_its_share(void **state UNUSED)
{
	static const char allowed[] =
		" initial_rtt rto_offset linear_timeouts max_ack_age "
		"min_rto max_rto sack sack_delay tail_probe entropy_timeouts qp_rtt_gain "
		"retry_timeout retry_count work_timeout rnr_timeout hrnr_timeout rnr_backoff "
		"max_reads max_served_reads send_last overflow_fails_tag "
		"keepalive borrow_paths port_timeouts remote_write remote_read remote_atomic ";

	for (size_t i = 0; i < settings_count; i++) {
		struct settings settings = settings_defaults;
		char name[64];
		char text[128];

		snprintf(name, sizeof(name), " %s ", settings_list[i].name);
		snprintf(text, sizeof(text), "%s=%s", settings_list[i].name,
			 settings_format(&settings, &settings_list[i]).text);
		if (strstr(allowed, name))
			assert_int_equal(settings_assign_for_qp(&settings, text), 0);
		else
			assert_fails(settings_assign_for_qp(&settings, text), EINVAL,
				     "cannot be set for one QP");
	}
}

static void settings_assign_for_qp__bad_input(void **state UNUSED)
{
	struct settings settings = settings_defaults;
	char long_word[200] = {0};

	memset(long_word, 'x', sizeof(long_word) - 1);
	assert_fails(settings_assign_for_qp(&settings, long_word), EINVAL, "too long");
	assert_fails(settings_assign_for_qp(&settings, "max_reads=4 sack"), EINVAL, "KEY=VALUE");
	assert_fails(settings_assign_for_qp(&settings, "max_read=4"), EINVAL, "no setting");
	assert_fails(settings_assign_for_qp(&settings, "max_reads=0"), ERANGE, "max_reads");
	assert_fails(settings_assign_for_qp(&settings, "min_rto=1s"), EINVAL, "above max_rto");
	/* Only the whole list must be free of contradictions. */
	settings = settings_defaults;
	assert_int_equal(settings_assign_for_qp(&settings, "min_rto=1s max_rto=1s"), 0);
}

static void settings_check__contradictions(void **state UNUSED)
{
	struct settings settings = settings_defaults;

	settings.min_rto = settings.max_rto = MILLISECOND;
	assert_int_equal(settings_check(&settings), 0);
	settings.min_rto++;
	assert_fails(settings_check(&settings), EINVAL, "min_rto is above max_rto");
	settings.min_rto--;
	settings.max_mtu = 1500;
	assert_fails(settings_check(&settings), EINVAL, "max_mtu must be");
}

static void settings_check_mtu__only_four_values(void **state UNUSED)
{
	for (uint64_t mtu = 0; mtu <= 16384; mtu++)
		assert_int_equal(
			settings_check_mtu("it", mtu),
			mtu == 1024 || mtu == 2048 || mtu == 4096 || mtu == 8192 ? 0 : -EINVAL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(settings_defaults__are_in_range_and_print_as_they_are_read),
		TEST(settings_assign__every_range_is_enforced),
		TEST(settings_assign__changes_only_the_named_field),
		TEST(settings_assign__bad_input),
		TEST(settings_assign_for_qp__takes_a_list),
		TEST(settings_assign_for_qp__nothing_of_the_host_or_its_share),
		TEST(settings_assign_for_qp__bad_input),
		TEST(settings_check__contradictions),
		TEST(settings_check_mtu__only_four_values),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
