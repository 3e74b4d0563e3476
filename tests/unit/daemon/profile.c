#include <stdio.h>

#include "../support/configure.h"
#include "../support/test.h"
#include "daemon/profile_table.h"

static int choose(const struct profiles *profiles, const char *name, const char *host,
		  const char *own, const struct profile **profile, struct settings *settings)
{
	struct prefix peer;

	assert_true(!host || !prefix_parse(host, &peer));
	return profiles_choose(profiles,
			       (struct profile_query){name, host ? &peer.address : NULL, own},
			       profile, settings);
}

static const char *chosen(const struct profiles *profiles, const char *name, const char *host)
{
	const struct profile *profile;
	struct settings settings;

	assert_int_equal(choose(profiles, name, host, NULL, &profile, &settings), 0);
	return profile->name;
}

static void profiles_create__every_shipped_profile_is_usable(void **state UNUSED)
{
	struct profiles *profiles;

	assert_int_equal(configure(&profiles, NULL), 0);
	for (size_t i = 0; i < shipped_profile_count; i++) {
		const struct profile *profile = profiles_find(profiles, shipped_profiles[i].name);

		assert_string_equal(profile->problem, "");
		assert_int_equal(profile->state, PROFILE_READY);
	}
	assert_string_equal(profiles->fallback->name, "default");
	assert_memory_equal(&profiles->fallback->settings, &settings_defaults,
			    sizeof(settings_defaults));
	assert_string_equal(profiles_find(profiles, "cloud")->settings.controller->code->name,
			    "delay");
	assert_string_equal(profiles_find(profiles, "share")->settings.controller->code->name,
			    "cubic");
	profiles_destroy(profiles);
}

static void profiles_choose__takes_the_name_then_the_longest_prefix(void **state UNUSED)
{
	struct profiles *profiles;

	assert_int_equal(configure(&profiles, "default_profile = spec\n"
					      "[profile host]\nprefixes = 10.2.3.4 fd00::1\n"
					      "[profile wide]\nprefixes = 10.0.0.0/8 ::/0\n"
					      "[profile near]\nprefixes = 10.2.0.0/15 fd00::/63\n"),
			 0);
	assert_string_equal(chosen(profiles, NULL, "10.2.3.4"), "host");
	assert_string_equal(chosen(profiles, NULL, "10.2.3.5"), "near");
	assert_string_equal(chosen(profiles, "", "10.3.255.255"), "near");
	assert_string_equal(chosen(profiles, NULL, "10.4.0.0"), "wide");
	assert_string_equal(chosen(profiles, NULL, "11.0.0.1"), "spec");
	assert_string_equal(chosen(profiles, NULL, "fd00::1"), "host");
	assert_string_equal(chosen(profiles, NULL, "fd00:0:0:1::1"), "near");
	assert_string_equal(chosen(profiles, NULL, "fd00:0:0:2::1"), "wide");
	assert_string_equal(chosen(profiles, NULL, NULL), "spec");
	assert_string_equal(chosen(profiles, "Cloud", "10.2.3.4"), "cloud");
	profiles_destroy(profiles);
	assert_int_equal(configure(&profiles, "[profile all]\nprefixes = 0.0.0.0/0"), 0);
	assert_string_equal(chosen(profiles, NULL, "200.1.1.1"), "all");
	assert_string_equal(chosen(profiles, NULL, "::1"), "default");
	profiles_destroy(profiles);
}

static void profiles_create__refuses_doubtful_prefixes(void **state UNUSED)
{
	static const char *const malformed[] = {"10.2/16",	 "10.0.0.0/33", "fd00::/129",
						"10.0.0.0/",	 "010.0.0.0/8", "example.org",
						"fe80::%eth0/64"};
	char text[128];

	for (size_t i = 0; i < ARRAY_LENGTH(malformed); i++) {
		snprintf(text, sizeof(text), "[profile a]\nprefixes = %s", malformed[i]);
		assert_refused(text, EINVAL, ":2: a prefix is written like");
	}
	assert_refused("[profile a]\nprefixes = 10.2.3.4/16", EINVAL,
		       "write 10.2.0.0/16, or 10.2.3.4 for one host");
	assert_refused("[profile a]\nprefixes = ::ffff:10.0.0.0/104", EINVAL, "an IPv4 prefix");
	assert_refused("[profile a]\nprefixes = ::1\n[profile b]\nprefixes = 0::1/128", EINVAL,
		       ":4: the profile a has 0::1/128 already");
}

static void profiles_choose__lays_the_settings_in_order(void **state UNUSED)
{
	struct profiles *profiles;
	const struct profile *profile;
	struct settings settings;

	assert_int_equal(configure(&profiles,
				   "burst = 2\ntx_flows = 2\nmax_reads = 2\nrto_burst = 7\n"
				   "[profile top]\nbased_on = base\ntx_flows = 4\nmax_reads = 4\n"
				   "[profile base]\nburst = 3\ntx_flows = 3\nprefixes = ::1",
				   "burst=9"),
			 0);
	assert_int_equal(choose(profiles, "top", NULL, "max_reads=5", &profile, &settings), 0);
	assert_int_equal(settings.rto_burst, 7);
	assert_int_equal(settings.burst, 3);
	assert_int_equal(settings.tx_flows, 4);
	assert_int_equal(settings.max_reads, 5);
	assert_int_equal(profile->settings.max_reads, 4);
	assert_string_equal(chosen(profiles, NULL, "::1"), "base");
	profiles_destroy(profiles);
}

static void profiles_create__set_wins_over_the_default_profile(void **state UNUSED)
{
	struct profiles *profiles;

	assert_int_equal(configure(&profiles,
				   "default_profile = a\n[profile a]\nburst = 3\nsack = 1",
				   "a.sack=on", "burst=9", "sack=off"),
			 0);
	assert_int_equal(profiles->fallback->settings.burst, 9);
	assert_true(profiles->fallback->settings.sack);
	profiles_destroy(profiles);
}

static void profiles_choose__refuses_and_changes_nothing(void **state UNUSED)
{
	struct profiles *profiles;
	const struct profile *profile = NULL;
	struct settings settings = {0};

	assert_int_equal(configure(&profiles, "[profile harsh]\nselectable = no\nmax_rto = 1ms\n"
					      "prefixes = ::1\n[profile heir]\nbased_on = harsh"),
			 0);
	assert_fails(choose(profiles, "harsh", "::1", NULL, &profile, &settings), EACCES,
		     "--set harsh.selectable=on");
	assert_fails(choose(profiles, "heir", NULL, NULL, &profile, &settings), EACCES, "may not");
	assert_fails(choose(profiles, "./delay.so", NULL, NULL, &profile, &settings), ENOENT,
		     "there are default, spec, cloud");
	assert_fails(choose(profiles, NULL, NULL, "controller=delay", &profile, &settings), EINVAL,
		     "no setting 'controller'");
	assert_fails(choose(profiles, NULL, "::1", "min_rto=2ms", &profile, &settings), EINVAL,
		     "under the profile harsh, min_rto is above max_rto");
	assert_null(profile);
	assert_int_equal(settings.burst, 0);
	assert_string_equal(chosen(profiles, NULL, "::1"), "harsh");
	profiles_destroy(profiles);
}

static void profiles_create__refuses_a_missing_or_circular_base(void **state UNUSED)
{
	assert_refused("[profile a]\nbased_on = b", ENOENT, ":2: there is no profile 'b'");
	assert_refused("[profile a]\nbased_on = a", EINVAL, ":2: based_on leads from a back");
	assert_refused("[profile a]\nbased_on = b\n[profile b]\nbased_on = a", EINVAL,
		       ":4: based_on leads from b back");
}

static const char *text_at(const json_t *object, const char *key, const char *inner_key)
{
	const json_t *value = json_object_get(object, key);

	return json_string_value(inner_key ? json_object_get(value, inner_key) : value);
}

static void profiles_create__parameters_last_as_long_as_their_controller(void **state UNUSED)
{
	struct profiles *profiles;

	assert_int_equal(
		configure(&profiles,
			  "[profile cloud]\ncontroller.target = 7ms\n"
			  "[profile a]\nbased_on = cloud\ncontroller.gain = 0.123\n"
			  "controller = DELAY\nburst = 1\nprefixes = ::/0\n"
			  "[profile b]\ncontroller.curve = 2\nbased_on = a\ncontroller = cubic\n"
			  "[profile c]\nbased_on = a\ncontroller = none\n"),
		0);

	const struct controller *cloud = profiles_find(profiles, "cloud")->settings.controller;
	const struct controller *a = profiles_find(profiles, "a")->settings.controller;
	json_t *report = profiles_describe(profiles);
	const json_t *list = json_object_get(report, "profiles");
	const json_t *of_a = json_array_get(list, shipped_profile_count);
	const json_t *of_b = json_array_get(list, shipped_profile_count + 1);

	assert_ptr_equal(a->counters, cloud->counters);
	assert_memory_not_equal(a->parameters, cloud->parameters, sizeof(a->parameters));
	assert_null(profiles_find(profiles, "c")->settings.controller);
	assert_string_equal(text_at(report, "default_profile", NULL), "default");
	assert_string_equal(text_at(of_a, "based_on", NULL), "cloud");
	assert_string_equal(text_at(of_a, "parameters", "target"), "7ms");
	assert_string_equal(text_at(of_a, "parameters", "gain"), "0.123");
	assert_string_equal(text_at(of_a, "settings", "burst"), "1");
	assert_null(text_at(of_a, "settings", "port"));
	assert_int_equal(json_array_size(json_object_get(of_a, "prefixes")), 1);
	assert_string_equal(text_at(of_b, "controller", NULL), "cubic");
	assert_string_equal(text_at(of_b, "parameters", "curve"), "2");
	assert_string_equal(text_at(of_b, "parameters", "decrease"), "0.3");
	assert_int_equal(json_array_size(json_object_get(report, "controllers")), 2);
	json_decref(report);
	profiles_destroy(profiles);
	assert_refused("[profile a]\ncontroller.gain = 1", EINVAL, ":2: controller.gain needs a");
}

static int create_without_controllers(const char *assignment, struct profiles **profiles)
{
	struct config config;

	config_init(&config);
	assert_int_equal(config_set(&config, assignment), 0);

	int error = profiles_create(&config, "/nonexistent", profiles);

	config_free(&config);
	return error;
}

static void profiles_create__a_missing_controller_matters_only_when_wanted(void **state UNUSED)
{
	static const char words[] =
		"profile cloud: cannot load the controller /nonexistent/delay.so";
	struct profiles *profiles;
	const struct profile *profile;
	struct settings settings;

	assert_fails(create_without_controllers("default_profile=cloud", &profiles), ENOENT, words);
	assert_fails(create_without_controllers("cloud.prefixes=::/0", &profiles), ENOENT, words);
	assert_fails(create_without_controllers("spec.based_on=cloud", &profiles), ENOENT, words);
	assert_int_equal(create_without_controllers("burst=1", &profiles), 0);
	assert_fails(choose(profiles, "cloud", NULL, NULL, &profile, &settings), ENOTSUP, words);

	json_t *report = profiles_describe(profiles);

	assert_non_null(
		text_at(json_array_get(json_object_get(report, "profiles"), 2), "problem", NULL));
	json_decref(report);
	profiles_destroy(profiles);
}

static void profiles_create__survives_each_failed_allocation(void **state UNUSED)
{
	struct profiles *profiles;
	uint32_t nth = 0;
	int error;

	do {
		heap_fail_allocation(++nth);
		error = configure(&profiles, "[profile a]\ncontroller = delay\nprefixes = ::1 ::2",
				  "burst=1");
		assert_true(!error || (error == -ENOMEM && !heap_blocks()));
	} while (error);
	heap_fail_allocation(0);
	assert_true(nth > shipped_profile_count);
	assert_int_equal(profiles->route_count, 2);
	profiles_destroy(profiles);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(profiles_create__every_shipped_profile_is_usable),
		TEST(profiles_create__refuses_doubtful_prefixes),
		TEST(profiles_create__refuses_a_missing_or_circular_base),
		TEST(profiles_create__set_wins_over_the_default_profile),
		TEST(profiles_create__parameters_last_as_long_as_their_controller),
		TEST(profiles_create__a_missing_controller_matters_only_when_wanted),
		TEST(profiles_create__survives_each_failed_allocation),
		TEST(profiles_choose__takes_the_name_then_the_longest_prefix),
		TEST(profiles_choose__lays_the_settings_in_order),
		TEST(profiles_choose__refuses_and_changes_nothing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
