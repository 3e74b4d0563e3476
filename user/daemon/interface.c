#include "daemon/interface.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "core/datagram.h"
#include "daemon/daemon.h"
#include "daemon/path.h"

/* A list that changes while it is read has to be read again. */
#define LIST_TRIES 5
/* The kernel sends no notice when a BPF link is detached. */
#define CHECK_INTERVAL SECOND

struct address_list {
	uint32_t ifindex;
	uint32_t count;
	struct mrc_local_address addresses[MRC_MAX_ADDRESSES];
};

int interface_find(struct daemon *daemon, const char *name)
{
	struct interface *interface = &daemon->interface;

	interface->index = if_nametoindex(name);
	if (!interface->index ||
	    netlink_get_link(&daemon->netlink, interface->index, &interface->link))
		return FAIL(ENODEV, "there is no interface '%s'; ip link lists them", name);
	snprintf(interface->name, sizeof(interface->name), "%s", name);
	if (!interface->link.is_up)
		return FAIL(ENETDOWN, "%s is down; bring it up with: ip link set dev %s up", name,
			    name);
	return 0;
}

static void add_address(void *context, const struct mrc_address *address)
{
	struct address_list *list = context;

	if (list->count < ARRAY_LENGTH(list->addresses))
		list->addresses[list->count++] =
			(struct mrc_local_address){list->ifindex, *address};
}

static int publish_addresses(struct daemon *daemon)
{
	struct address_list list = {.ifindex = daemon->interface.index};
	int error = -EINTR;

	for (uint32_t tries = 0; error == -EINTR && tries < LIST_TRIES; tries++) {
		list.count = 0;
		error = netlink_list_addresses(&daemon->netlink, list.ifindex, add_address, &list);
	}
	if (error)
		return FAIL(-error, "cannot list the addresses of %s: %s", daemon->interface.name,
			    error_message());
	return maps_set_addresses(&daemon->maps, 0, list.addresses, list.count);
}

static int reread_link(struct daemon *daemon)
{
	struct interface *interface = &daemon->interface;

	if (netlink_get_link(&daemon->netlink, interface->index, &interface->link))
		return FAIL(ENODEV, "%s has gone; start mroced again when it is back",
			    interface->name);
	return datapath_check(daemon);
}

static void on_neighbour(void *context, const struct mrc_address *address)
{
	paths_refresh(context, address);
}

static void on_notices(struct watch *watch, uint32_t events UNUSED)
{
	struct daemon *daemon = CONTAINER_OF(watch, struct daemon, interface.notice_watch);
	struct netlink_changes changes = netlink_read_notices(
		&daemon->netlink, daemon->interface.index, on_neighbour, daemon);
	int error = changes.links ? reread_link(daemon) : 0;

	if (error) {
		daemon_abort(daemon, error);
		return;
	}
	if (changes.addresses && publish_addresses(daemon))
		log_line("%s", error_message());
	if (changes.links || changes.addresses || changes.routes)
		paths_refresh(daemon, NULL);
}

static void on_check_due(struct alarm *alarm)
{
	struct daemon *daemon = CONTAINER_OF(alarm, struct daemon, interface.check);
	int error = datapath_check(daemon);

	if (error)
		daemon_abort(daemon, error);
	loop_set_alarm(&daemon->loop, alarm, clock_now() + CHECK_INTERVAL);
}

int interface_follow(struct daemon *daemon)
{
	struct watch *watch = &daemon->interface.notice_watch;
	int error = publish_addresses(daemon);

	daemon->interface.check.on_due = on_check_due;
	if (daemon->datapath.kind == DATAPATH_XDP)
		loop_set_alarm(&daemon->loop, &daemon->interface.check,
			       clock_now() + CHECK_INTERVAL);
	*watch = (struct watch){netlink_notice_fd(&daemon->netlink), on_notices};
	return error ? error : loop_add(&daemon->loop, watch, EPOLLIN);
}

void mtu_choice_limit(struct mtu_choice *choice, uint32_t mtu, const char *reason)
{
	if (mtu < choice->mtu)
		*choice = (struct mtu_choice){mtu, reason};
}

struct mtu_choice interface_mtu(const struct daemon *daemon, uint32_t ip_version)
{
	struct mtu_choice choice = {MRC_MAX_MTU, "the largest there is"};
	uint32_t frame_mtu = daemon->port.max_frame - (uint32_t)sizeof(struct mrc_ethernet);

	mtu_choice_limit(&choice, (uint32_t)daemon->settings.max_mtu, "the max_mtu setting");
	mtu_choice_limit(&choice, datagram_largest_mtu(daemon->interface.link.mtu, ip_version),
			 "the link's MTU");
	mtu_choice_limit(&choice, datagram_largest_mtu(frame_mtu, ip_version),
			 daemon->port.lacks_multi_buffer
				 ? "AF_XDP has no multi-buffer before Linux 6.6"
				 : "the link's MTU when mroced started");
	return choice;
}
