/* What an id does after a while. A thread runs as long as any id is waiting. */
#pragma once

#include "verbs/rdmacm/id.h"

/* Replaces the id's timer. `on_due` must not destroy an id. Returns false if it cannot be set. */
bool timer_set(struct id *id, uint64_t delay, void (*on_due)(struct id *id));
