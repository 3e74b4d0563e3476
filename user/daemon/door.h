/* The file of the Unix socket, whose group decides who may connect. */
#pragma once

#include "daemon/privilege.h"

#define DOOR_DEFAULT_GROUP "mroce"

/*
 * Gives the socket, which only its owner can open so far, to `owner` and a group. With no `group`
 * that is the first of these that can be had: DOOR_DEFAULT_GROUP, that of the user who ran sudo,
 * and the owner's.
 */
int door_admit(const char *path, struct account owner, const char *group, gid_t *chosen);
