#include "daemon/door.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/group.h"

static bool try_group(const char *path, uid_t owner, const char *group, gid_t *gid)
{
	return group && !group_find(group, gid) && !lchown(path, owner, *gid);
}

static int give(const char *path, struct account owner, const char *group, gid_t *gid)
{
	*gid = owner.gid;
	if (group && group_find(group, gid))
		return -EINVAL;
	if (!group) {
		if (try_group(path, owner.uid, DOOR_DEFAULT_GROUP, gid) ||
		    try_group(path, owner.uid, getuid() ? NULL : getenv("SUDO_GID"), gid))
			return 0;
		*gid = owner.gid;
	}
	if (!lchown(path, owner.uid, *gid))
		return 0;

	int error = errno;
	struct group_text name = group_format(*gid);

	errno = error;
	return FAIL(error,
		    "cannot give the socket %s to user %u and group %s: %m; start mroced as root, "
		    "or as that user and in that group",
		    path, owner.uid, name.text);
}

int door_admit(const char *path, struct account owner, const char *group, gid_t *chosen)
{
	int error = give(path, owner, group, chosen);

	if (!error && fchmodat(AT_FDCWD, path, 0660, AT_SYMLINK_NOFOLLOW))
		return FAIL_ERRNO("cannot open the socket %s to its group", path);
	return error;
}
