/*
 * The QP that carries an id's connection between the daemons. That is the program's, which so gets
 * every plane and learns of the peer's death, or else a hidden one that carries nothing more.
 */
#pragma once

#include "verbs/rdmacm/id.h"

/* Its events go to the id's `owner`. */
int carrier_take(struct id *id, uint32_t qp_number);

/* Flushes it, which ends its connection or its attempt at one. Does nothing if there is none. */
void carrier_end(struct id *id);

/* Leaves a program's QP as it is. Does nothing if there is none. */
void carrier_release(struct id *id);
