/* The subcommands of mroce. Each returns the exit status, and has said why if that is not zero. */
#pragma once

#include <getopt.h>

#include "base/error.h"
#include "mroce/mroce.h"

#define EXIT_USAGE 2

int capture_main(int argc, char **argv);
int conform_main(int argc, char **argv);
int conform_run_main(int argc, char **argv);
int doctor_main(int argc, char **argv);
int perf_main(int argc, char **argv);
int ping_main(int argc, char **argv);
int port_main(int argc, char **argv);
int run_main(int argc, char **argv);
int stats_main(int argc, char **argv);
int top_main(int argc, char **argv);

/* Sets the environment for a verbs program as `mroce run` does, given --remap and --profile. */
int run_prepare(bool remap, const char *profile);

/* Prints the current error's line, and returns `status`. */
int cli_fail(int status);

/* The error for what getopt_long_only() returned, with ":" leading its short options. */
int cli_bad_option(const char *command, int option, char **argv);

/* Passes on the result of a libmroce call, and makes its message the current one if it failed. */
static inline int cli_check(int result)
{
	return result < 0 ? FAIL(-result, "%s", mroce_error_message()) : result;
}
