#include "base/group.h"

#include <ctype.h>
#include <grp.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"

/* An entry lists all the members. */
#define ENTRY_BYTES MIB

bool id_parse(const char *text, uint32_t *id)
{
	char *end;
	unsigned long long number = strtoull(text, &end, 10);

	*id = (uint32_t)number;
	return isdigit((unsigned char)*text) && !*end && number < UINT32_MAX;
}

int group_find(const char *name, gid_t *gid)
{
	char *room = malloc(ENTRY_BYTES);
	struct group entry;
	struct group *found = NULL;

	if (room)
		getgrnam_r(name, &entry, room, ENTRY_BYTES, &found);
	free(room);
	if (found)
		*gid = entry.gr_gid;
	else if (!id_parse(name, gid))
		return FAIL(EINVAL, "there is no group '%s'; make it with: groupadd --system %s",
			    name, name);
	return 0;
}

struct group_text group_format(gid_t gid)
{
	char *room = malloc(ENTRY_BYTES);
	struct group entry;
	struct group *found = NULL;
	struct group_text out;

	if (room)
		getgrgid_r(gid, &entry, room, ENTRY_BYTES, &found);
	if (found)
		snprintf(out.text, sizeof(out.text), "%s", entry.gr_name);
	else
		snprintf(out.text, sizeof(out.text), "%u", gid);
	free(room);
	return out;
}
