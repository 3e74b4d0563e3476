#include "daemon/rights.h"

#include <limits.h>
#include <stdlib.h>

#include "base/error.h"

static bool is_in_group(int fd, gid_t wanted)
{
	socklen_t bytes = NGROUPS_MAX * sizeof(gid_t);
	gid_t *groups = malloc(bytes);
	bool is_member = false;

	if (!groups || getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, groups, &bytes))
		bytes = 0;
	for (size_t i = 0; i < bytes / sizeof(gid_t); i++)
		is_member |= groups[i] == wanted;
	free(groups);
	return is_member;
}

bool rights_allow_by_hand(const struct settings *settings, int fd, const struct ucred *peer)
{
	uint64_t right = settings->attach_by_hand;
	gid_t group = (gid_t)(right - RIGHT_OF_GROUP);

	if (!peer->uid || right < RIGHT_OF_GROUP)
		return !peer->uid || right == RIGHT_ON;
	return peer->gid == group || is_in_group(fd, group);
}

int rights_check_by_hand(const struct client *client, const char *deed)
{
	if (client->may_attach)
		return 0;
	return FAIL(EPERM,
		    "user %u may not %s, since mroced has attach_by_hand = %s; ask its operator, "
		    "or connect to a listener",
		    client->uid, deed,
		    quantity_format(QUANTITY_RIGHT, client->daemon->settings.attach_by_hand).text);
}
