/* The command line of mroce conform run. */
#pragma once

#include "conform/run/syntax.h"

#define JOBS_MAX 32

struct run_options {
	char host[256];
	char agent_port[8];
	uint64_t udp_port;
	uint64_t tolerance;
	uint64_t patience;
	uint64_t jobs;
	const char *junit;
	const char *pcap_folder;
	bool json;
	bool list;
	bool verbose;
	bool help;
	/* Lists of text. */
	json_t *names;
	json_t *excluded;
	json_t *sections;
	json_t *levels;
	json_t *files;
	json_t *settings;
};

extern const char run_help[];

/* They are to be freed even if this fails. */
int run_options_read(struct run_options *options, int argc, char **argv);
void run_options_free(struct run_options *options);

bool run_options_choose(const struct run_options *options, const struct test_case *test);
/* Fails if a filter matches no case by itself, which is likely a slip. */
int run_options_check_filters(const struct run_options *options, const struct library *library);
int run_options_apply_settings(const struct run_options *options, json_t *parameters);
