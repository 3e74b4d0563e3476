/* Gives the heap's free pages back to the kernel, once a busy daemon has become quiet. */
#pragma once

#include "io/loop.h"

struct trimmer {
	struct loop *loop;
	struct alarm alarm;
	/* The process's CPU time at each. */
	uint64_t last_look;
	uint64_t last_trim;
};

void trimmer_start(struct trimmer *trimmer, struct loop *loop);
