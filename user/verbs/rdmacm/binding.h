/*
 * Ports. The daemon reserves one only by listening on it, so each bound id has a listener. Those of
 * one process may overlap, and their requests are sorted here.
 */
#pragma once

#include "verbs/rdmacm/id.h"

int binding_bind(struct id *id, const struct sockaddr *address);

/* Gives up the id's part in its port, if it has any. */
void binding_leave(struct id *id);
