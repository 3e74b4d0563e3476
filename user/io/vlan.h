/* What XDP on a VLAN's parent needs, and the tag that the VLAN's frames bear. */
#pragma once

#include "io/netlink.h"

struct vlan_parent {
	struct link_info link;
	char cure[64]; /* after a failure, a shell command that mends it, or empty */
};

/*
 * Fails, with the cause alone as the message, if XDP on the parent could not tell this VLAN's
 * frames from others. Needs no root.
 */
int vlan_survey(struct netlink *netlink, const char *ifname, const struct vlan_info *vlan,
		struct vlan_parent *parent);

/* The tag that the kernel gives to a socket's packets of that kind. */
struct mrc_vlan_tag vlan_tag(const struct vlan_info *vlan, const struct mrc_envelope *envelope);
