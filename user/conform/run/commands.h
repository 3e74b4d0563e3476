/* The statements: how each is written, and what runs it. */
#pragma once

#include "conform/run/evaluate.h"

/* What follows the keyword. */
enum form {
	FORM_NOTHING,
	FORM_TEXT,
	FORM_EXPRESSION,
	FORM_EXPRESSIONS,
	FORM_LOOP,    /* NAME in LIST */
	FORM_KEYS,    /* any keys */
	FORM_OPTIONS, /* only its own */
	FORM_VERB,    /* a verb of the agent, and keys */
	FORM_PACKET,  /* a packet or a kind, and fields */
	FORM_FILTER,
	FORM_SERVE, /* fields, and then perhaps `target`, a verb and keys */
};

enum block {
	BLOCK_NONE,
	BLOCK_BRANCH,
	BLOCK_LOOP,
};

/* What a statement returns, besides 0 and an error. */
enum {
	FLOW_BREAK = 1,
	FLOW_RETURN,
};

struct run;

typedef int command_function(struct run *run, const struct statement *statement);

struct command {
	const char *name;
	command_function *run;
	enum form form;
	enum block block;
	bool gives; /* a value, for `as` and `=>` */
	const char *options;
};

const struct command *command_find(const char *name);

/* ask.c */
command_function run_target, run_try;
/* sender.c */
command_function run_peer, run_use, run_next, run_send, run_build;
/* expect.c */
command_function run_expect, run_quiet, run_collect, run_drain, run_timeouts, run_wait;
/* receiver.c */
command_function run_ack, run_refuse, run_nak, run_serve;
