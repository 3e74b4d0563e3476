/* The QP, SRQ and completion queues of an id. */
#pragma once

#include "verbs/rdmacm/id.h"

/* Moves the id's QP, if it has one, to RTS. The peer's greeting must be there. */
int queues_make_ready(struct id *id);
