/*
 * When bulk is worth giving to the further engine threads: while the first cannot keep up, and, for
 * a spare that nobody asked for, only while it gets a CPU. A thread that shares one with a spinning
 * client stalls its flows for whole time slices.
 */
#pragma once

#include "base/util.h"

/* The CPU time of the first thread and the spare together. */
typedef uint64_t pressure_cpu_fn(void *context);

struct pressure {
	pressure_cpu_fn *read_cpu; /* NULL if there is no spare */
	void *context;
	uint32_t rounds; /* in a row that left packets for the next */
	bool wants_help;
	bool is_sampling;
	uint64_t waiting_at; /* the latest round, if it was; or zero */
	uint64_t pressed_at;
	uint64_t sampled_at;
	uint64_t sampled_cpu;
	/* Of the help since the last verdict. */
	uint64_t wall_time;
	uint64_t cpu_time;
	uint64_t waited; /* by the first thread for the spare */
	uint64_t rest;	 /* the length of the latest, or zero after a good verdict */
	uint64_t rests_until;
	uint64_t rests;
};

/*
 * After each round. It `is_pressed` if it left packets that could have been sent, and `is_waiting`
 * if it was held up by a feeder, which can also be after the last of them.
 */
void pressure_note(struct pressure *pressure, bool is_pressed, bool is_waiting, uint64_t now);
