/* What the programs do: they post the planned requests, and receives for their peers'. */
#pragma once

#include "world.h"

/* Each lets it post what it has room for, after a pause. */
void workload_wake_lane(struct lane *lane);
void workload_wake_inbox(struct inbox *inbox);

/* Wakes the inboxes whose rings were full. */
void workload_retry(struct app *app);
