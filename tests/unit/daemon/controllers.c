#include <math.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../support/configure.h"
#include "../support/scratch.h"
#include "../support/test.h"
#include "daemon/writers.h"

#define EXAMPLE "examples/controllers/hybla.so"
#define STRANGER 54321

static const char *copy_example(const char *name)
{
	static char bytes[MIB];
	FILE *file = fopen(built_path(EXAMPLE), "r");

	assert_non_null(file);

	size_t length = fread(bytes, 1, sizeof(bytes), file);

	assert_true(feof(file));
	fclose(file);
	return scratch_write(name, bytes, length);
}

static int load(const char *name)
{
	struct controllers controllers = {.folder = built_path("lib/mroce/controllers")};
	int error = controllers_load(&controllers, name, &(struct controller){0});

	controllers_unload(&controllers);
	return error;
}

static void controllers_load__the_example_runs_from_beside_the_file(void **state UNUSED)
{
	struct mroce_controller_signals signals = {.min_rtt_ns = 600 * MICROSECOND};
	struct mroce_controller_controls controls = {0};
	struct profiles *profiles;

	assert_int_equal(symlink(copy_example("Hybla.so"), scratch_path("alias.so")), 0);
	assert_int_equal(configure(&profiles, "[profile a]\ncontroller = ./Hybla.so\n"
					      "controller.reference-rtt = 200us\n"
					      "[profile b]\ncontroller = ./alias.so"),
			 0);

	const struct controller *a = profiles_find(profiles, "a")->settings.controller;
	const struct controller *b = profiles_find(profiles, "b")->settings.controller;

	a->code->run(&(struct mroce_controller_call){&signals, &controls, NULL, a->counters,
						     a->parameters});
	assert_float_equal(controls.increase, 9, 1e-6);
	b->code->run(&(struct mroce_controller_call){&signals, &controls, NULL, b->counters,
						     b->parameters});
	assert_float_equal(controls.increase, 36, 1e-6);

	json_t *list = controllers_describe(&profiles->controllers);
	const char *initial;
	int runs;

	assert_int_equal(json_unpack(list, "[{}, {}, {s:[{s:s}!], s:{s:i!}}!]", "parameters",
				     "initial", &initial, "counters", "long_path_runs", &runs),
			 0);
	assert_string_equal(initial, "100us");
	assert_int_equal(runs, 2);
	json_decref(list);
	profiles_destroy(profiles);
}

static void controllers_load__says_what_is_wrong_with_a_file(void **state UNUSED)
{
	assert_fails(load("reno"), ENOENT, "lib/mroce/controllers/reno.so: No such file");
	assert_fails(load("delay.so"), EINVAL, "for a file, write ./delay.so");
	assert_fails(load(scratch_path(".")), EINVAL, "it is not a file");
	assert_fails(load(scratch_write("text.so", "text", 4)), ENOEXEC, "text.so");
	assert_fails(load(built_path("lib/libmroce.so")), ENOEXEC, "not define mroce_controller");
}

static void run_nothing(const struct mroce_controller_call *call UNUSED)
{
}

#define assert_change_refused(change, words)                           \
	do {                                                           \
		struct mroce_controller code = good;                   \
                                                                       \
		change;                                                \
		assert_fails(controllers_check(&code), EINVAL, words); \
	} while (0)

static void controllers_check__refuses_a_faulty_declaration(void **state UNUSED)
{
	const struct mroce_controller good = {
		.version = MROCE_CONTROLLER_VERSION,
		.name = "good",
		.run = run_nothing,
		.counter_names = {[3] = "one", [63] = "two"},
		.parameters = {{"a", NULL, MROCE_PARAMETER_NUMBER, 1, 0, 2},
			       {"b", NULL, MROCE_PARAMETER_TIME, 1, 1, 1}},
	};

	assert_int_equal(controllers_check(&good), 0);
	assert_change_refused(code.version = 0, "version 0 of the interface");
	assert_change_refused(code.version++, "build it with this release's");
	assert_change_refused(code.name = NULL, "needs a name");
	assert_change_refused(code.run = NULL, "no run function");
	assert_change_refused(code.counter_names[63] = "one", "two counters called one");
	assert_change_refused(code.counter_names[0] = "a b", "a counter's name is");
	assert_change_refused(code.parameters[1].name = "A", "two parameters called A");
	assert_change_refused(code.parameters[1].name = "a-b", "a parameter's name is");
	assert_change_refused(code.parameters[1].kind = 9, "unknown kind 9");
	assert_change_refused(code.parameters[0].initial = 3, "min <= initial <= max");
	assert_change_refused(code.parameters[0].initial = NAN, "min <= initial <= max");
	assert_change_refused(code.parameters[0].min = -1, "0 <= min");
	assert_change_refused(code.parameters[1].max = INFINITY, "max <= 2^53");
}

static void controllers_set_parameter__checks_the_name_kind_and_range(void **state UNUSED)
{
	assert_refused(NULL, EINVAL, "has no parameter 'goal'; it has target, ",
		       "cloud.controller.goal=1ms");
	assert_refused(NULL, EINVAL, "target takes a time", "cloud.controller.target=100");
	assert_refused(NULL, ERANGE, "target must be from 1us to 1s", "cloud.controller.target=2s");
	assert_refused(NULL, EINVAL, "gain takes a number", "cloud.controller.gain=0,5");
	assert_refused(NULL, EINVAL, "gain takes a number", "cloud.controller.gain=");
	assert_refused(NULL, ERANGE, "gain must be from", "cloud.controller.gain=2");
	assert_refused(NULL, ERANGE, "gain must be from", "cloud.controller.gain=nan");
}

static void writers_check__looks_at_every_step_of_the_path(void **state UNUSED)
{
	assert_int_equal(mkdir(scratch_path("open"), 0755), 0);
	assert_int_equal(symlink("../safe.so", scratch_path("open/out")), 0);
	assert_int_equal(symlink("open/out", scratch_path("through")), 0);
	assert_int_equal(symlink("loop", scratch_path("loop")), 0);
	scratch_write("safe.so", "", 0);
	assert_int_equal(writers_check(scratch_path("through")), 0);
	assert_fails(writers_check(scratch_path("loop")), ELOOP, "loop of links");

	assert_int_equal(chmod(scratch_path("open"), 0757), 0);
	assert_fails(writers_check(scratch_path("through")), EPERM, "/open; stop that with chmod");
	assert_int_equal(writers_check(scratch_path("safe.so")), 0);
	assert_int_equal(chmod(scratch_path("open"), 01777), 0);
	assert_int_equal(writers_check(scratch_path("through")), 0);
	assert_int_equal(chmod(scratch_path("safe.so"), 01646), 0);
	assert_fails(writers_check(scratch_path("through")), EPERM, "safe.so; stop that");
}

static void controllers_load__only_root_minds_who_could_write_the_object(void **state UNUSED)
{
	const char *path = copy_example("shared.so");

	assert_int_equal(chmod(path, 0666), 0);
	if (geteuid()) {
		assert_int_equal(load(path), 0);
		return;
	}
	assert_fails(load(path), EPERM, "other users can write to");
	assert_int_equal(chmod(path, 0664) || chown(path, 0, STRANGER), 0);
	assert_fails(load(path), EPERM, "other users can write to");
	assert_int_equal(chmod(path, 0644), 0);
	assert_int_equal(load(path), 0);
	assert_int_equal(chown(path, STRANGER, 0), 0);
	assert_fails(load(path), EPERM, "belongs to user 54321");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(controllers_load__the_example_runs_from_beside_the_file),
		TEST(controllers_load__says_what_is_wrong_with_a_file),
		TEST(controllers_load__only_root_minds_who_could_write_the_object),
		TEST(controllers_check__refuses_a_faulty_declaration),
		TEST(controllers_set_parameter__checks_the_name_kind_and_range),
		TEST(writers_check__looks_at_every_step_of_the_path),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
