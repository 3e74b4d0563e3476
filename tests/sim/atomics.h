/* The model of atomics: each is executed once, in its turn, and returns what it found. */
#pragma once

#include "world.h"

/* Gives the atomic its place in one of the app's words, and returns that word's buffer. */
struct buffer *atomics_assign(struct operation *atomic, struct app *app);

/* Judges the executions that the app's memory shows since the last call. */
void atomics_observe(struct app *app);

/* Whether it has been executed, as far as memory can tell. */
bool atomics_may_have_run(const struct operation *atomic);

/* For one that has its response. */
void atomics_check_result(struct operation *atomic);

/* At the end of the run. */
void atomics_check_word(const struct operation *atomic);
