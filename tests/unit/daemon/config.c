#include <stdio.h>
#include <stdlib.h>

#include "../support/configure.h"
#include "../support/scratch.h"
#include "../support/test.h"

/* Every way of writing it must mean this. */
static void assert_means_the_sample(const char *text)
{
	struct profiles *profiles;

	if (configure(&profiles, text))
		fail_msg("%s", error_message());

	const struct profile *far = profiles_find(profiles, "far");

	assert_int_equal(profiles->settings.memory_limit, 4 * MIB);
	assert_string_equal(far->name, "far");
	assert_int_equal(far->settings.min_rto, 300 * MICROSECOND);
	assert_int_equal(profiles->route_count, 2);
	assert_string_equal(prefix_format(&profiles->routes[0].prefix).text, "10.2.0.0/16");
	assert_string_equal(prefix_format(&profiles->routes[1].prefix).text, "fd00::/48");
	profiles_destroy(profiles);
}

static void config_read__takes_what_people_type(void **state UNUSED)
{
	static const char *const texts[] = {
		"[daemon]\nformat = 1\nmemory_limit = 4M\n"
		"[profile far]\nmin_rto = 300us\nprefixes = 10.2.0.0/16, fd00::/48\n",
		"\xef\xbb\xbf[daemon]\r\nmemory_limit=4M\r\n\r\n"
		"[profile far]\r\nmin_rto=0.3ms\r\nprefixes=10.2.0.0/16 fd00::/48",
		"memory_limit:\xc2\xa0 4 MiB\r[profile far]\rmin_rto: 300 us\r"
		"prefixes: 10.2.0.0/16\rprefixes: FD00:0::/48,\r",
		"# one\n; two\n  [ DAEMON ]  # three\n\tMemory-Limit = 4m ; four\n"
		"[Profile \"FAR\"]\n    MIN_RTO = '300US'\t# five\n"
		"    Prefixes = \"10.2.0.0/16,fd00::/48\"   \n",
	};

	for (size_t i = 0; i < ARRAY_LENGTH(texts); i++)
		assert_means_the_sample(texts[i]);
}

static void config_read__a_section_can_be_empty(void **state UNUSED)
{
	struct profiles *profiles;

	assert_int_equal(configure(&profiles, "[profile a]\n[daemon]\n[profile b]"), 0);
	assert_non_null(profiles_find(profiles, "a"));
	assert_non_null(profiles_find(profiles, "b"));
	profiles_destroy(profiles);
	assert_int_equal(configure(&profiles, ""), 0);
	assert_memory_equal(&profiles->settings, &settings_defaults, sizeof(settings_defaults));
	profiles_destroy(profiles);
}

static void config_read__long_lines_are_read_whole_or_refused(void **state UNUSED)
{
	static char text[MIB + 2];
	struct profiles *profiles;
	int length = sprintf(text, "#%100000s\n[profile many]\nprefixes =", "a comment");

	for (int i = 0; i < 2000; i++)
		length += sprintf(text + length, " 10.%d.%d.0/24", i / 256, i % 256);
	assert_int_equal(configure(&profiles, text), 0);
	assert_int_equal(profiles->route_count, 2000);
	profiles_destroy(profiles);
	sprintf(text + length, "%70000s", "10.9.0.0/16");
	assert_refused(text, EINVAL, "test.conf:3: the line has more than 65536 characters");
	memset(text, '\n', MIB + 1);
	assert_refused(text, EFBIG, "larger than the 1 MiB");
}

static void config_read__names_the_line_of_each_fault(void **state UNUSED)
{
	static const struct {
		const char *text;
		int code;
		const char *words;
	} faults[] = {
		{"\n\r\nbrust = 4", EINVAL, ":3: there is no setting 'brust'"},
		{"burst = 400", ERANGE, ":1: burst must be from 1 to"},
		{"min_rto = 200", EINVAL, ":1: min_rto takes a time with a unit"},
		{"link_rate = 25", EINVAL, ":1: link_rate takes bits per second"},
		{"ce_decrease = 0,5", EINVAL, ":1: ce_decrease takes a number"},
		{"burst = 4#5", EINVAL, ":1: burst takes a whole number"},
		{"burst = 4\n[daemon]\nBURST = 4", EINVAL, ":3: BURST was set on line 1 already"},
		{"burst = # none", EINVAL, ":1: burst has no value"},
		{"= 4", EINVAL, ":1: a line is written KEY = VALUE"},
		{"[daemon]\nburst 4", EINVAL, ":2: a line is written KEY = VALUE"},
		{"[profile a]\nprefixes = ::1,\n  fd00::/8", EINVAL, ":3: a line is written"},
		{"[demon]", EINVAL, ":1: a section is [daemon] or [profile NAME]"},
		{"[profile]", EINVAL, ":1: a section is"},
		{"[]", EINVAL, ":1: a section is"},
		{"[profile a", EINVAL, ":1: a heading is"},
		{"[profile a] burst = 4", EINVAL, ":1: a heading is"},
		{"[profile a.b]", EINVAL, ":1: a profile's name is"},
		{"[profile a2345678901234567890123456789012]", EINVAL, ":1: a profile's name is"},
		{"[profile a                                            b]", EINVAL,
		 ":1: a heading"},
		{"[profile a]\n[profile A]", EINVAL, ":2: [profile A] began on line 1 already"},
		{"[profile mroce-wan]", EINVAL, ":1: names that start with mroce- are kept"},
		{"format = 2\n[future]", EINVAL, ":1: this mroced reads format 1, not '2'"},
		{"controller = delay", EINVAL, ":1: controller belongs to a profile"},
		{"default_profile = nope", ENOENT, ":1: there is no profile 'nope'; there are def"},
		{"[profile a]\ndefault_profile = a", EINVAL, ":2: default_profile belongs to the"},
		{"[profile a]\nport = 1", EINVAL, ":2: 'port=1' cannot be set for one profile"},
		{"[profile a]\nselectable = maybe", EINVAL, ":2: selectable takes on or off"},
		{"burst = 4\nmin_rto = 1s\nsack = on", EINVAL, ":2: min_rto is above max_rto"},
		{"min_rto = 5ms\n[profile a]\nmax_rto = 2ms", EINVAL, ":3: min_rto is above"},
		{"max_mtu = 1500", EINVAL, ":1: max_mtu must be 1024, 2048"},
	};

	for (size_t i = 0; i < ARRAY_LENGTH(faults); i++) {
		char words[128];

		snprintf(words, sizeof(words), "/test.conf%s", faults[i].words);
		assert_refused(faults[i].text, faults[i].code, words);
	}
}

static int read_alone(const char *path)
{
	struct config config;

	config_init(&config);

	int error = config_read(&config, path);

	if (!error)
		error = config_read(&config, path);
	config_free(&config);
	return error;
}

static void config_read__refuses_what_is_not_one_text_file(void **state UNUSED)
{
	assert_fails(read_alone(scratch_path("absent")), ENOENT, "cannot open the configuration");
	assert_fails(read_alone(scratch_path(".")), EISDIR, "cannot read the configuration");
	assert_fails(read_alone(scratch_write("wide", "\xff\xfe#\0\n\0", 6)), EINVAL, "as UTF-8");
	assert_fails(read_alone(scratch_write("twice", "", 0)), EINVAL, "only one --config");
}

static void config_set__wins_over_the_file_and_the_last_one_wins(void **state UNUSED)
{
	struct profiles *profiles;

	assert_int_equal(configure(&profiles,
				   "burst = 2\nmin_rto = 1s\ndefault_profile = spec\n"
				   "[profile a]\nburst = 3\nprefixes = 10.0.0.0/8, 11.0.0.0/8",
				   "burst=4", "BURST=5", "max_rto=1s", "A.burst=6",
				   "a.prefixes=12.0.0.0/8", "default_profile=Cloud"),
			 0);
	assert_int_equal(profiles->settings.burst, 5);
	assert_int_equal(profiles_find(profiles, "a")->settings.burst, 6);
	assert_int_equal(profiles->route_count, 1);
	assert_string_equal(prefix_format(&profiles->routes[0].prefix).text, "12.0.0.0/8");
	assert_string_equal(profiles->fallback->name, "cloud");
	profiles_destroy(profiles);
}

static void config_set__refuses_slips(void **state UNUSED)
{
	assert_refused(NULL, EINVAL, "KEY=VALUE", "burst");
	assert_refused(NULL, EINVAL, "KEY=VALUE", "=4");
	assert_refused(NULL, EINVAL, "KEY=VALUE", "cloud.=4");
	assert_refused(NULL, EINVAL, "KEY=VALUE", ".burst=4");
	assert_refused(NULL, EINVAL, "no setting 'format'", "format=1");
	assert_refused(NULL, EINVAL, "write --set PROFILE.controller", "controller=delay");
	assert_refused(NULL, ENOENT, "there is no profile 'clod'", "clod.burst=4");
	assert_refused(NULL, ERANGE, "profile cloud: burst must be", "cloud.burst=0");
}

/* Whatever it is, it is read or refused with its line, and leaks nothing. */
static void config_read__survives_damage(void **state UNUSED)
{
	static const char sample[] = "burst = 4\n[profile a]\nbased_on = cloud # why\n"
				     "controller.target = '1ms'\nprefixes = 10.0.0.0/8, fd00::/8\n";
	static const char letters[] = "[]=:#;\"' \t\r\n./,-a0\xef";
	uint64_t seed = 1;

	for (int round = 0; round < 500; round++) {
		struct profiles *profiles = NULL;
		char text[sizeof(sample)];

		memcpy(text, sample, sizeof(text));
		for (uint32_t left = random_between(&seed, 1, 3); left; left--)
			text[random_between(&seed, 0, sizeof(text) - 2)] =
				letters[random_between(&seed, 0, sizeof(letters) - 2)];
		if (configure(&profiles, text) && !strstr(error_message(), "test.conf:"))
			fail_msg("'%s' for:\n%s", error_message(), text);
		profiles_destroy(profiles);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(config_read__takes_what_people_type),
		TEST(config_read__a_section_can_be_empty),
		TEST(config_read__long_lines_are_read_whole_or_refused),
		TEST(config_read__names_the_line_of_each_fault),
		TEST(config_read__refuses_what_is_not_one_text_file),
		TEST(config_read__survives_damage),
		TEST(config_set__wins_over_the_file_and_the_last_one_wins),
		TEST(config_set__refuses_slips),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
