#include "daemon/vlans.h"

#include <string.h>

#include "base/error.h"
#include "daemon/daemon.h"
#include "io/vlan.h"

static void keep_sockets(struct port *port UNUSED)
{
}

static const struct port_backend borrowed = {.close = keep_sockets, .needs_neighbours = true};

bool vlans_borrows(const struct interface *interface)
{
	return interface->link.is_vlan && interface->daemon->datapath.kind == DATAPATH_XDP;
}

static int survey(const struct interface *vlan, struct vlan_parent *parent)
{
	int error = vlan_survey(&vlan->daemon->netlink, vlan->name, &vlan->link.vlan, parent);

	if (error && *parent->cure)
		return FAIL(-error, "%s; run %s", error_message(), parent->cure);
	return error;
}

int vlans_check(const struct interface *vlan)
{
	return survey(vlan, &(struct vlan_parent){0});
}

static struct interface *find_link(struct daemon *daemon, uint32_t ifindex)
{
	FOR_EACH_LINK(link, daemon) {
		if (link->index == ifindex && (ifindex || !interface_is_port(link)))
			return link;
	}
	return NULL;
}

/* In the place of one that has gone, if there is any. */
static struct interface *add_parent(struct daemon *daemon, uint32_t ifindex,
				    const struct link_info *info)
{
	struct interface *link = find_link(daemon, 0);

	if (!link && daemon->interface_count + daemon->parent_count == MRC_MAX_PORTS)
		return NULL;
	link = link ? link : &daemon->interfaces[daemon->interface_count + daemon->parent_count++];
	link->daemon = daemon;
	link->number = (uint32_t)(link - daemon->interfaces);
	link->index = ifindex;
	link->link = *info;
	link->attachment = ATTACHMENT_INIT;
	memcpy(link->name, info->name, sizeof(link->name));
	return link;
}

int vlans_find_parent(struct interface *vlan)
{
	uint32_t ifindex = vlan->link.vlan.parent;
	struct vlan_parent found;
	int error = survey(vlan, &found);

	if (error)
		return error;
	vlan->parent = find_link(vlan->daemon, ifindex);
	if (!vlan->parent)
		vlan->parent = add_parent(vlan->daemon, ifindex, &found.link);
	if (!vlan->parent)
		return FAIL(
			E2BIG,
			"mroced takes %d interfaces, and %s counts as the parent of %s; name fewer",
			MRC_MAX_PORTS, found.link.name, vlan->name);
	return 0;
}

/* Zero if the parent has no sockets. */
static uint32_t longest_frame(const struct interface *vlan)
{
	const struct port *port = &vlan->parent->port;

	return port_is_open(port) ? port->max_frame - MRC_VLAN_TAG_BYTES : 0;
}

int vlans_open_port(struct interface *vlan)
{
	int error = vlans_find_parent(vlan);

	if (error)
		return error;

	const struct interface *parent = vlan->parent;

	if (!port_is_open(&parent->port))
		return *parent->failure
			       ? FAIL(EIO, "%s", parent->failure)
			       : FAIL(ENETDOWN, "its parent %s is not ready", parent->name);
	vlan->port = (struct port){.backend = &borrowed,
				   .max_frame = longest_frame(vlan),
				   .lacks_multi_buffer = parent->port.lacks_multi_buffer};
	return 0;
}

bool vlans_is_outdated(const struct interface *vlan)
{
	if (vlans_check(vlan))
		return port_is_open(&vlan->port);
	return !vlan->parent || vlan->parent->index != vlan->link.vlan.parent ||
	       vlan->port.max_frame != longest_frame(vlan);
}

const char *vlans_port_name(const struct interface *link)
{
	FOR_EACH_INTERFACE(vlan, link->daemon) {
		if (vlan->parent == link && !interface_is_port(link))
			return vlan->name;
	}
	return link->name;
}
