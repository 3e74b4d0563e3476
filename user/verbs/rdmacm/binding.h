/*
 * Ports. The daemon reserves one only by listening on it, at every address. So each port that the
 * process uses has a listener, and its requests are sorted here.
 */
#pragma once

#include "verbs/rdmacm/id.h"

int binding_bind(struct id *id, const struct sockaddr *address);

/* Gives up the id's part in its port, if it has any. */
void binding_leave(struct id *id);
