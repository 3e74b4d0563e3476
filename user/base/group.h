/* Unix groups, as people name them. */
#pragma once

#include <sys/types.h>

#include "base/util.h"

struct group_text {
	char text[64];
};

/* A user's or group's number, in decimal. */
bool id_parse(const char *text, uint32_t *id);

/* By name or number. Errors: -EINVAL. */
int group_find(const char *name, gid_t *gid);

/* Its name, or else its number. */
struct group_text group_format(gid_t gid);
