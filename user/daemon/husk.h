/*
 * Descriptors that a client has been sent and has not read count against the daemon's ulimit -n,
 * even once it has closed its end. So such a socket stays on its user's bill until they are gone.
 */
#pragma once

#include "daemon/daemon.h"

/* Whether the other end of a Unix socket has yet to read something. */
bool socket_has_unread(int fd);

/* Takes the bill over, and a copy of `fd`, if the socket has something unread. */
void husk_keep(struct daemon *daemon, int fd, struct bill *bill);

void husks_close(struct daemon *daemon);
