/* The Unix socket that clients connect to, and the dispatch of their requests. */
#pragma once

#include "daemon/daemon.h"

/* Fails if another daemon is behind the path, or if something else is in the way. */
int server_check_path(const char *path);

/* `group` is as for door_admit(). */
int server_open(struct daemon *daemon, const char *path, struct account owner, const char *group);

/* Closes every client too. */
void server_close(struct daemon *daemon);

/* Serves again the clients whose requests were waiting for a copy to end. */
void server_resume(struct daemon *daemon);
