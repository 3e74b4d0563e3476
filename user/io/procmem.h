/*
 * A client's memory, through the /proc/self/mem that it opened. Unlike a process ID, that can never
 * lead to memory which the client could not reach itself. Every call can block for any time.
 */
#pragma once

#include "core/space.h"

/* The daemon's privilege must not be used to write to anything else. */
bool procmem_is_genuine(int fd);

/* Carries out the copies in their order, and sets `has_failed` in those that do. */
void procmem_copy(int fd, struct copy *copies, uint32_t count);
