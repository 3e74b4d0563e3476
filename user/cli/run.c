/* mroce run */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/channel.h"
#include "base/install.h"
#include "cli/cli.h"
#include "verbs/report.h"

/* As env(1) has them, since every lower status may be the program's. */
#define EXIT_NOT_STARTED 125
#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

#define SEARCH_PATH "LD_LIBRARY_PATH"
#define SEPARATORS ":;"

static const char help[] =
	"Usage: mroce run [OPTIONS] [--] PROGRAM [ARGUMENT...]\n"
	"\n"
	"Runs a program that is written for libibverbs or librdmacm on this host's daemon.\n"
	"\n"
	"  --remap         map kernel memory over the buffers that it registers, so that XDP\n"
	"                  places their data; no other thread may write to a buffer's pages\n"
	"                  while it is being registered or deregistered\n"
	"  --ordered       make it safe to poll a Write's last byte, or a flag that is\n"
	"                  written after it, at a cost in speed\n"
	"  --profile NAME  one of the daemon's profiles, for all of its QPs\n"
	"  --verbose       say why each call that fails has failed\n"
	"\n"
	"The program's children inherit these. Exits with the program's status, or with 125 if\n"
	"it was not started, 126 if it cannot be run, and 127 if it was not found.\n";

static int set_variable(const char *name, const char *value)
{
	return setenv(name, value, 1) ? FAIL_ERRNO("cannot set %s", name) : 0;
}

static int choose_profile(const char *name)
{
	if (!*name)
		return FAIL(EINVAL, "--profile needs a name; mroce stats --all lists them");
	return set_variable(VERBS_PROFILE, name);
}

/* Returns 1 if there is nothing more to do. */
static int apply_option(int option, char **argv)
{
	switch (option) {
	case 'r':
		return set_variable(VERBS_REMAP, "1");
	case 'o':
		return set_variable(VERBS_ORDERED, "1");
	case 'v':
		return set_variable(VERBS_VERBOSE, "1");
	case 'p':
		return choose_profile(optarg);
	case 'h':
		fputs(help, stdout);
		return 1;
	default:
		return cli_bad_option("run", option, argv);
	}
}

static int read_options(int argc, char **argv)
{
	static const struct option known[] = {
		{"remap", no_argument, NULL, 'r'},	   {"ordered", no_argument, NULL, 'o'},
		{"profile", required_argument, NULL, 'p'}, {"verbose", no_argument, NULL, 'v'},
		{"help", no_argument, NULL, 'h'},	   {0},
	};

	for (int option; (option = getopt_long_only(argc, argv, "+:h", known, NULL)) != -1;) {
		int result = apply_option(option, argv);

		if (result)
			return result;
	}
	return optind < argc ? 0 : FAIL(EINVAL, "no program was named; run mroce run -- PROGRAM");
}

/* Or the loader would quietly take the system's library, which finds no device. */
static int check_stand_in(const char *folder, const char *name)
{
	char path[PATH_MAX + NAME_MAX];

	snprintf(path, sizeof(path), "%s/%s", folder, name);
	if (access(path, R_OK))
		return FAIL(errno, "cannot read %s: %m; build or install mroce again", path);
	return 0;
}

static int find_stand_ins(char folder[PATH_MAX])
{
	install_find(folder, "verbs");

	/* The loader replaces $LIB and the like, and has no way to quote. */
	const char *special = strpbrk(folder, SEPARATORS "$");

	if (special)
		return FAIL(EINVAL, SEARCH_PATH " cannot name a folder with '%c' in it; move %s",
			    *special, folder);

	int error = check_stand_in(folder, "libibverbs.so.1");

	return error ? error : check_stand_in(folder, "librdmacm.so.1");
}

/* An empty entry means the working folder, so none is added and none is dropped. */
static int search_first(const char *folder)
{
	const char *old = getenv(SEARCH_PATH);

	if (!old || !*old)
		return set_variable(SEARCH_PATH, folder);

	char *list = malloc(strlen(folder) + strlen(":") + strlen(old) + 1);

	if (!list)
		return FAIL(ENOMEM, "out of memory");

	char *end = stpcpy(list, folder);

	do {
		size_t length = strcspn(old, SEPARATORS);

		if (length != strlen(folder) || strncmp(old, folder, length) != 0)
			end += sprintf(end, ":%.*s", (int)length, old);
		old += length;
	} while (*old++);

	int error = set_variable(SEARCH_PATH, list);

	free(list);
	return error;
}

/* The program may change its working folder before it opens a device. */
static int anchor_socket(void)
{
	const char *path = channel_default_path();
	char folder[PATH_MAX];
	char *whole;

	if (*path == '/')
		return 0;
	if (!getcwd(folder, sizeof(folder)))
		return FAIL_ERRNO("cannot find the working folder, where MROCE_SOCKET starts");
	if (asprintf(&whole, "%s/%s", folder[1] ? folder : "", path) < 0)
		return FAIL(ENOMEM, "out of memory");

	int error = set_variable("MROCE_SOCKET", whole);

	free(whole);
	return error;
}

/* Making a QP also shows whether applications may choose it, and whether its controller is there.
 */
static int check_profile(struct mroce_context *context, const char *profile)
{
	struct mroce_cq *cq;
	struct mroce_qp *qp;
	int error = cli_check(mroce_cq_create(context, NULL, &cq));

	if (error)
		return error;
	return cli_check(mroce_qp_create(
		context, MROCE_OPTIONS(mroce_qp_options, .send_cq = cq, .profile = profile), &qp));
}

static int check_daemon(void)
{
	const char *profile = getenv(VERBS_PROFILE);
	struct mroce_context *context = NULL;
	int error = cli_check(mroce_context_open(NULL, &context));

	if (!error && profile && *profile)
		error = check_profile(context, profile);
	mroce_context_close(context);
	return error;
}

static int become(char **command)
{
	execvp(command[0], command);
	error_set("cannot run %s: %m", command[0]);
	return cli_fail(errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

static int use_stand_ins(void)
{
	char folder[PATH_MAX];
	int error = find_stand_ins(folder);

	if (!error)
		error = search_first(folder);
	if (!error)
		error = anchor_socket();
	return error ? error : check_daemon();
}

int run_prepare(bool remap, const char *profile)
{
	int error = set_variable(VERBS_REMAP, remap ? "1" : "0");

	if (!error)
		error = choose_profile(profile);
	return error ? error : use_stand_ins();
}

int run_main(int argc, char **argv)
{
	int result = read_options(argc, argv);

	if (result > 0)
		return EXIT_SUCCESS;
	if (result || use_stand_ins())
		return cli_fail(EXIT_NOT_STARTED);
	return become(argv + optind);
}
