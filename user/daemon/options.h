/* How the host is served. One table gives the options, their help and the keys of [daemon]. */
#pragma once

#include <getopt.h>

#include "daemon/daemon.h"

#define OPTIONS_MAX 32
#define OPTIONS_FIRST_CODE 256 /* what getopt returns for the first row */

/* Writes the table's rows for getopt, and a row of zeros after them. */
void options_list(struct option known[OPTIONS_MAX + 1]);

/* Keeps what the command line says, for options_take(). A switch's `value` can be NULL. */
int options_note(struct config *config, int code, const char *value);

/*
 * Applies the file's keys and then the command line's, and marks them as taken. `options` points
 * into `config` afterwards.
 */
int options_take(struct daemon_options *options, struct config *config);

void options_print_help(void);

/* The keys that count, as lines of a file. */
void options_print(const struct daemon_options *options, const struct config *config);
