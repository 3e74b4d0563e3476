#include "io/vlan.h"

#include <linux/pkt_sched.h>
#include <stdio.h>

#include "base/error.h"
#include "io/ethtool.h"

int vlan_survey(struct netlink *netlink, const char *ifname, const struct vlan_info *vlan,
		struct vlan_parent *parent)
{
	*parent = (struct vlan_parent){0};
	if (!vlan->parent)
		return FAIL(EINVAL, "the parent of %s is in another network namespace", ifname);
	if (netlink_get_link(netlink, vlan->parent, &parent->link))
		return FAIL(ENODEV, "the parent of %s has gone", ifname);
	if (!vlan->is_802_1q || parent->link.is_vlan)
		return FAIL(EINVAL, "%s is QinQ or 802.1ad, and XDP takes a single 802.1Q tag",
			    ifname);
	if (!vlan->id)
		return FAIL(EINVAL, "%s has VLAN ID 0, whose frames are its parent's", ifname);
	if (!ethtool_has_feature(parent->link.name, "rx-vlan-hw-parse"))
		return 0;
	snprintf(parent->cure, sizeof(parent->cure), "ethtool -K %s rxvlan off", parent->link.name);
	return FAIL(EINVAL, "%s strips VLAN tags before XDP sees them", parent->link.name);
}

/* As rt_tos2priority() of Linux, which IPv6 does not use. */
static uint8_t socket_priority(const struct mrc_envelope *envelope)
{
	static const uint8_t by_service[] = {TC_PRIO_BESTEFFORT, TC_PRIO_BULK, TC_PRIO_INTERACTIVE,
					     TC_PRIO_INTERACTIVE_BULK};

	return envelope->ip_version == 4 ? by_service[envelope->traffic_class >> 3 & 3]
					 : TC_PRIO_BESTEFFORT;
}

struct mrc_vlan_tag vlan_tag(const struct vlan_info *vlan, const struct mrc_envelope *envelope)
{
	return mrc_make_vlan_tag(vlan->id, vlan->egress_priority[socket_priority(envelope)]);
}
