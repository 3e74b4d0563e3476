#include "daemon/interface.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "core/datagram.h"
#include "daemon/daemon.h"
#include "daemon/misfits.h"
#include "daemon/neighbours.h"
#include "daemon/path.h"
#include "daemon/port_info.h"
#include "daemon/switchboard.h"
#include "daemon/vlans.h"
#include "io/ethtool.h"

/* The kernel sends no notice when a BPF link is detached, or a driver changes its queues. */
#define CHECK_INTERVAL SECOND

enum interface_state interface_state(const struct interface *interface)
{
	if (!interface->index)
		return INTERFACE_GONE;
	if (!interface->link.is_up)
		return INTERFACE_DOWN;
	if (!port_is_open(&interface->port))
		return INTERFACE_FAILED;
	if (!interface->link.has_carrier)
		return INTERFACE_NO_CARRIER;
	return interface->is_drained ? INTERFACE_DRAINED : INTERFACE_READY;
}

const char *interface_state_name(const struct interface *interface)
{
	static const char *const names[] = {
		[INTERFACE_READY] = "ready",
		[INTERFACE_DRAINED] = "drained",
		[INTERFACE_NO_CARRIER] = "no-carrier",
		[INTERFACE_DOWN] = "down",
		[INTERFACE_GONE] = "gone",
		[INTERFACE_FAILED] = "failed",
	};

	return names[interface_state(interface)];
}

bool interface_is_port(const struct interface *interface)
{
	return interface->number < interface->daemon->interface_count;
}

bool interface_is_live(const struct interface *interface)
{
	return interface_state(interface) <= INTERFACE_DRAINED;
}

uint64_t interface_rate(const struct interface *interface)
{
	uint64_t setting = interface->daemon->settings.link_rate;

	return setting ? setting : interface->driver_rate;
}

struct interface *interface_by_index(struct daemon *daemon, uint32_t ifindex)
{
	FOR_EACH_INTERFACE(interface, daemon) {
		if (ifindex && interface->index == ifindex)
			return interface;
	}
	return NULL;
}

int interface_by_number(struct daemon *daemon, uint32_t number, struct interface **found)
{
	if (number >= daemon->interface_count)
		return FAIL(ENODEV, "mroced has no port %u; mroce port list shows those it has",
			    number);
	*found = &daemon->interfaces[number];
	return 0;
}

struct interface_names interface_names(const struct daemon *daemon)
{
	struct interface_names names = {""};
	size_t length = 0;

	FOR_EACH_INTERFACE(interface, daemon)
		length += (size_t)snprintf(names.text + length, sizeof(names.text) - length, "%s%s",
					   length ? ", " : "", interface->name);
	return names;
}

static int add_interface(struct daemon *daemon, const char *name)
{
	struct interface *interface = &daemon->interfaces[daemon->interface_count];
	uint32_t index = if_nametoindex(name);

	if (!index || netlink_get_link(&daemon->netlink, index, &interface->link))
		return FAIL(ENODEV, "there is no interface '%s'; ip link lists them", name);
	if (interface_by_index(daemon, index))
		return FAIL(EINVAL, "%s is named twice; give each interface once", name);
	snprintf(interface->name, sizeof(interface->name), "%s", name);
	interface->daemon = daemon;
	interface->number = daemon->interface_count++;
	interface->index = index;
	interface->attachment = ATTACHMENT_INIT;
	return 0;
}

int interfaces_find(struct daemon *daemon, const char *const *names, uint32_t count)
{
	int error = 0;

	for (uint32_t i = 0; !error && i < count; i++)
		error = add_interface(daemon, names[i]);
	if (!error && count == 1 && !daemon->interfaces[0].link.is_up)
		return FAIL(ENETDOWN, "%s is down; bring it up with: ip link set dev %s up",
			    names[0], names[0]);
	return error;
}

static void tell_core(struct daemon *daemon)
{
	struct port_status status = {.count = daemon->interface_count};

	FOR_EACH_INTERFACE(interface, daemon) {
		if (interface_state(interface) == INTERFACE_READY)
			status.ready |= (uint16_t)(1u << interface->number);
		status.rate[interface->number] = interface_rate(interface);
	}
	engine_lock(&daemon->engine);
	device_set_ports(&daemon->engine.device, &status);
	engine_unlock(&daemon->engine);
}

static void log_changes(struct daemon *daemon)
{
	FOR_EACH_INTERFACE(interface, daemon) {
		enum interface_state state = interface_state(interface);

		if (state != interface->logged_state)
			log_line("%s: %s%s%s", interface->name, interface_state_name(interface),
				 *interface->failure ? ": " : "", interface->failure);
		interface->logged_state = state;
	}
}

/* Its port has just been opened. */
static int give_to_engine(struct interface *interface)
{
	struct engine *engine = &interface->daemon->engine;
	int error = 0;

	engine_lock(engine);
	if (interface->parent)
		outlet_divert(&engine->outlet, interface->number, interface->parent->number);
	else
		error = engine_add_port(engine, interface->number, &interface->port);
	engine_unlock(engine);

	return error;
}

static int serve(struct interface *interface)
{
	int error = give_to_engine(interface);

	return error || !interface_is_port(interface) ? error : switchboard_listen(interface);
}

/* The program stays: taking it off resets many a NIC, under everybody's traffic. */
static void close_sockets(struct interface *interface)
{
	struct engine *engine = &interface->daemon->engine;

	engine_lock(engine);
	engine_remove_port(engine, interface->number);
	engine_unlock(engine);
	port_close(&interface->port);
}

static void close_port(struct interface *interface)
{
	close_sockets(interface);
	switchboard_stop_listening(interface);
	datapath_close_port(interface->daemon, interface);
}

/* The current message says why. It is tried again when it is enabled, changed, or has been down. */
static void fail(struct interface *interface)
{
	snprintf(interface->failure, sizeof(interface->failure), "%s", error_message());
	close_sockets(interface);
	switchboard_stop_listening(interface);
}

static void read_link(struct interface *interface)
{
	struct daemon *daemon = interface->daemon;
	struct link_info link;

	if (interface->index && !netlink_get_link(&daemon->netlink, interface->index, &link))
		interface->link = link;
	else
		interface->index = 0;
}

/* Lets go of an interface that has gone, and takes up another of the same name. */
static void look_for_successor(struct interface *interface)
{
	uint32_t index = if_nametoindex(interface->name);

	close_port(interface);
	interface->link.is_up = interface->link.has_carrier = false;
	interface->failure[0] = '\0';
	interface->index = interface_by_index(interface->daemon, index) ? 0 : index;
	read_link(interface);
}

/* An interface that is being deleted loses its program too. */
static bool is_detached(struct interface *interface)
{
	if (!interface->index || !datapath_is_detached(interface->daemon, interface))
		return false;
	read_link(interface);
	return interface->index;
}

/* One that is renamed has gone. Asking takes a descriptor, which there may not be. */
static bool has_lost_its_name(const struct interface *interface)
{
	uint32_t index = if_nametoindex(interface->name);

	return index ? index != interface->index : errno == ENODEV;
}

/* Peers that connect while a port is opened anew only have to wait. */
static void open_port(struct interface *interface)
{
	struct daemon *daemon = interface->daemon;
	bool is_listening = port_is_open(&interface->port);

	interface->failure[0] = '\0';
	close_sockets(interface);
	if (datapath_open_port(daemon, interface) ||
	    (is_listening ? give_to_engine(interface) : serve(interface)))
		fail(interface);
	else
		log_line("%s: %s", interface->name, datapath_summarize(daemon, interface).text);
}

/* A VLAN that has come back may have a parent that is new to the daemon. */
static void open_parent(struct interface *vlan)
{
	if (vlans_borrows(vlan) && !vlans_find_parent(vlan) &&
	    interface_state(vlan->parent) == INTERFACE_FAILED && !*vlan->parent->failure)
		open_port(vlan->parent);
}

static bool needs_opening(const struct interface *interface)
{
	return (!port_is_open(&interface->port) && !*interface->failure) ||
	       datapath_is_outdated(interface->daemon, interface);
}

static int mend(struct interface *interface)
{
	struct daemon *daemon = interface->daemon;

	if (has_lost_its_name(interface))
		interface->index = 0;
	if (is_detached(interface)) {
		/* Whoever does that to the only interface wants mroce gone. */
		if (daemon->interface_count == 1)
			return FAIL(ENOLINK, "the XDP program was taken off %s; start mroced again",
				    interface->name);
		error_set("the XDP program was taken off; put it back with: mroce port enable %s",
			  vlans_port_name(interface));
		fail(interface);
		datapath_close_port(daemon, interface);
	}
	if (!interface->index)
		look_for_successor(interface);
	if (!interface->link.is_up) {
		interface->failure[0] = '\0';
	} else if (needs_opening(interface)) {
		open_parent(interface);
		open_port(interface);
	}
	return 0;
}

/* A VLAN comes after its parent. */
static int mend_all(struct daemon *daemon)
{
	int error = 0;

	FOR_EACH_LINK(link, daemon)
		error = error || vlans_borrows(link) ? error : mend(link);
	FOR_EACH_INTERFACE(vlan, daemon)
		error = error || !vlans_borrows(vlan) ? error : mend(vlan);
	return error;
}

static void read_rates(struct daemon *daemon)
{
	FOR_EACH_INTERFACE(interface, daemon) {
		if (interface->link.has_carrier)
			interface->driver_rate = ethtool_link_rate(interface->name);
	}
}

static void follow_addresses(struct daemon *daemon)
{
	if (addresses_refresh(daemon))
		log_line("%s", error_message());
}

static void follow_links(struct daemon *daemon)
{
	/* The core hears of a loss before anything slow is done about it. */
	FOR_EACH_LINK(interface, daemon)
		read_link(interface);
	tell_core(daemon);

	int error = mend_all(daemon);

	if (error) {
		daemon_abort(daemon, error);
		return;
	}
	read_rates(daemon);
	FOR_EACH_LINK(interface, daemon)
		sending_review(interface);
	follow_addresses(daemon);
	tell_core(daemon);
	log_changes(daemon);
	paths_refresh(daemon, NULL);
	misfits_fail(daemon);
	port_info_announce(daemon);
}

/* One that has gone may come back under any index. */
static bool is_followed(void *context, uint32_t ifindex)
{
	struct daemon *daemon = context;

	FOR_EACH_LINK(interface, daemon) {
		if (interface->index == ifindex || !interface->index)
			return true;
	}
	return false;
}

static void on_neighbour(void *context, const struct mrc_address *address)
{
	paths_refresh(context, address);
}

static void on_notices(struct watch *watch, uint32_t events UNUSED)
{
	struct daemon *daemon = CONTAINER_OF(watch, struct daemon, notice_watch);
	struct netlink_changes changes = netlink_read_notices(
		&daemon->netlink, &(struct netlink_listener){is_followed, on_neighbour, daemon});

	if (changes.links) {
		follow_links(daemon);
		return;
	}
	if (changes.addresses)
		follow_addresses(daemon);
	if (changes.addresses || changes.routes)
		paths_refresh(daemon, NULL);
	if (changes.addresses)
		port_info_announce(daemon);
}

static void check_datapath(struct daemon *daemon)
{
	bool has_changed = false;

	FOR_EACH_LINK(interface, daemon)
		has_changed |= datapath_is_detached(daemon, interface) ||
			       datapath_is_outdated(daemon, interface);
	if (has_changed)
		follow_links(daemon);
}

static void on_check_due(struct alarm *alarm)
{
	struct daemon *daemon = CONTAINER_OF(alarm, struct daemon, attachment_check);

	check_datapath(daemon);
	neighbours_check(daemon);
	loop_set_alarm(&daemon->loop, alarm, clock_now() + CHECK_INTERVAL);
}

static void on_ethtool_change(struct watch *watch, uint32_t events UNUSED)
{
	nic_skip_changes(watch->fd);
	check_datapath(CONTAINER_OF(watch, struct daemon, ethtool_watch));
}

static int watch_datapath(struct daemon *daemon)
{
	if (daemon->datapath.kind != DATAPATH_XDP)
		return 0;

	int fd = nic_watch_changes();

	daemon->attachment_check.on_due = on_check_due;
	loop_set_alarm(&daemon->loop, &daemon->attachment_check, clock_now() + CHECK_INTERVAL);
	if (fd < 0)
		return 0;
	daemon->ethtool_watch = (struct watch){fd, on_ethtool_change};
	return loop_add(&daemon->loop, &daemon->ethtool_watch, EPOLLIN);
}

int interfaces_follow(struct daemon *daemon)
{
	int error = addresses_refresh(daemon);

	FOR_EACH_LINK(interface, daemon) {
		if (!error && port_is_open(&interface->port))
			error = serve(interface);
		interface->logged_state = interface_state(interface);
	}
	if (error)
		return error;
	read_rates(daemon);
	tell_core(daemon);
	port_info_announce(daemon);
	daemon->notice_watch = (struct watch){netlink_notice_fd(&daemon->netlink), on_notices};
	error = loop_add(&daemon->loop, &daemon->notice_watch, EPOLLIN);
	return error ? error : watch_datapath(daemon);
}

void interface_drain(struct interface *interface)
{
	interface->is_drained = true;
	tell_core(interface->daemon);
	log_changes(interface->daemon);
	port_info_announce(interface->daemon);
}

int interface_enable(struct interface *interface)
{
	interface->is_drained = false;
	if (interface->parent)
		interface->parent->failure[0] = '\0';
	interface->failure[0] = '\0';
	follow_links(interface->daemon);
	return *interface->failure ? FAIL(EIO, "%s", interface->failure) : 0;
}

void mtu_choice_limit(struct mtu_choice *choice, uint32_t mtu, const char *reason)
{
	if (mtu < choice->mtu)
		*choice = (struct mtu_choice){mtu, reason};
}

struct mtu_choice interface_mtu(const struct interface *interface, uint32_t ip_version)
{
	const struct port *port = &interface->port;
	struct mtu_choice choice = {MRC_MAX_MTU, "the largest there is"};
	uint32_t frame_mtu = port->max_frame - (uint32_t)sizeof(struct mrc_ethernet);

	mtu_choice_limit(&choice, (uint32_t)interface->daemon->settings.max_mtu,
			 "the max_mtu setting");
	mtu_choice_limit(&choice, datagram_largest_mtu(interface->link.mtu, ip_version),
			 "the link's MTU");
	if (port_is_open(port))
		mtu_choice_limit(&choice, datagram_largest_mtu(frame_mtu, ip_version),
				 port->lacks_multi_buffer
					 ? "AF_XDP has no multi-buffer before Linux 6.6"
					 : "the size of the port's buffers");
	return choice;
}
