/* What mroce.h promises, held against the completions and the memory that programs see. */
#pragma once

#include "report.h"
#include "world.h"

#define EXPECT(operation, condition, what) ((condition) ? (void)0 : model_fail(operation, what))

_Noreturn void model_fail(const struct operation *operation, const char *what);

/* Takes and judges all that is new for the app. */
void model_observe(struct app *app);

/* After the side was destroyed: its work gets no completions, and its buffers are free. */
void model_abandon(struct side *side);

/* A request that still awaits something, or NULL. */
const struct operation *model_find_unfinished(const struct world *world);

/* Once every QP has ended and nothing moves. */
void model_conclude(const struct world *world);

/* For the model's own files. */

/* Whether something has been done that can end the tag, at either end. */
bool model_is_doomed(const struct lane *lane);
bool model_may_fail(const struct operation *operation);
bool model_must_fail(const struct operation *operation);

/* Whether something other than the lane's own faulty request can end it. */
bool model_is_disturbed(const struct lane *lane);

/* Expects that the peer has all of the tag's messages before this one, and may act on it. */
void model_expect_turn(const struct operation *operation);

/* Expects all of a Write in its target, which is then released. */
void model_expect_landed(struct operation *write);

/* The receive that a request has met, or NULL. */
struct receive *model_find_receive(const struct operation *operation);

void model_take_receive(struct lane *lane, const struct mrc_completion_entry *completion);
void model_abandon_receives(struct lane *lane);
void model_conclude_receives(const struct world *world);
