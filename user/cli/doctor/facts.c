#include "cli/doctor/facts.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <dirent.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/address.h"
#include "base/channel.h"
#include "base/error.h"
#include "base/install.h"
#include "cli/fields.h"
#include "daemon/privilege.h"
#include "io/ethtool.h"
#include "io/program.h"
#include "io/tcp.h"
#include "io/udp_socket.h"

/* The current message, without the cure that follows its cause. */
static void keep_cause(char cause[CAUSE_BYTES])
{
	snprintf(cause, CAUSE_BYTES, "%.*s", (int)strcspn(error_message(), ";"), error_message());
}

static void count_address(void *count, const struct link_address *found)
{
	*(uint32_t *)count += !address_is_link_local(&found->address);
}

static uint32_t find_link_id(uint32_t ifindex, uint32_t program_id)
{
	for (uint32_t id = 0; !bpf_link_get_next_id(id, &id);) {
		struct bpf_link_info info = {0};
		uint32_t bytes = sizeof(info);
		int fd = bpf_link_get_fd_by_id(id);

		bpf_obj_get_info_by_fd(fd, &info, &bytes);
		close_fd(&fd);
		if (info.type == BPF_LINK_TYPE_XDP && info.xdp.ifindex == ifindex &&
		    info.prog_id == program_id)
			return id;
	}
	return 0;
}

static void find_program(struct found_program *found, const char *ifname, uint32_t ifindex)
{
	LIBBPF_OPTS(bpf_xdp_query_opts, query);
	struct program program = PROGRAM_INIT;
	int error = program_find(&program, ifname, ifindex);

	keep_cause(found->cause);
	program_close(&program);
	bpf_xdp_query((int)ifindex, 0, &query);
	found->id = query.drv_prog_id ? query.drv_prog_id : query.skb_prog_id;
	if (!found->id)
		return;
	found->is_generic = !query.drv_prog_id;
	found->link_id = find_link_id(ifindex, found->id);
	if (error == -EBUSY || error == -EPROTO)
		found->owner = PROGRAM_FOREIGN;
	else
		found->owner = error ? PROGRAM_UNSEEN : PROGRAM_MROCE;
}

/* The program goes again at once, and is never attached. */
static void try_loading(struct facts *facts)
{
	struct program program = PROGRAM_INIT;
	char path[PATH_MAX];

	install_find(path, "mroce.bpf.o");
	if (program_load_checked(&program, path))
		snprintf(facts->load_failure, sizeof(facts->load_failure), "%s", error_message());
	program_close(&program);
}

static bool name_namespace(struct netlink *netlink, int32_t id, struct veth_peer *peer)
{
	DIR *folder = opendir("/run/netns");
	const struct dirent *entry;

	while (folder && !*peer->netns && (entry = readdir(folder))) {
		int fd = openat(dirfd(folder), entry->d_name, O_RDONLY | O_CLOEXEC);

		if (fd >= 0 && strlen(entry->d_name) < sizeof(peer->netns) &&
		    netlink_namespace_id(netlink, fd) == id)
			memcpy(peer->netns, entry->d_name, strlen(entry->d_name));
		close_fd(&fd);
	}
	if (folder)
		closedir(folder);
	return *peer->netns;
}

static void find_peer(struct facts *facts, struct netlink *netlink)
{
	const struct link_info *link = &facts->nic_link;
	struct link_info peer;

	if (strcmp(facts->nic.driver, "veth") != 0 || netlink_get_peer(netlink, link, &peer))
		return;
	if (link->peer_namespace < 0 || name_namespace(netlink, link->peer_namespace, &facts->peer))
		memcpy(facts->peer.name, peer.name, sizeof(peer.name));
}

static enum answer hashes_ports(const char *ifname, uint32_t flow_type)
{
	struct ethtool_rxnfc hash = {.cmd = ETHTOOL_GRXFH, .flow_type = flow_type};

	/* A virtio-net whose host steers the flows says that it hashes nothing. */
	if (ethtool_ask(ifname, &hash) || !hash.data)
		return ANSWER_UNKNOWN;
	return hash.data & RXH_L4_B_0_1 ? ANSWER_YES : ANSWER_NO;
}

static int study_nic(struct facts *facts, struct netlink *netlink, uint32_t ifindex)
{
	const char *name = facts->nic_link.name;
	int error = nic_survey(&facts->nic, name, ifindex);

	find_program(&facts->program, name, ifindex);
	find_peer(facts, netlink);
	facts->hashes_ports[0] = hashes_ports(name, UDP_V4_FLOW);
	facts->hashes_ports[1] = hashes_ports(name, UDP_V6_FLOW);
	facts->merges_udp = ethtool_has_feature(name, "rx-gro") &&
			    (ethtool_has_feature(name, "rx-gro-list") ||
			     ethtool_has_feature(name, "rx-udp-gro-forwarding"));
	return error;
}

static int study_link(struct facts *facts, struct netlink *netlink, const char *ifname,
		      uint32_t ifindex)
{
	struct link_info *link = &facts->link;
	struct vlan_parent parent;

	if (!ifindex || netlink_get_link(netlink, ifindex, link))
		return FAIL(ENODEV, "there is no interface '%s'; ip link lists them", ifname);
	netlink_list_addresses(netlink, ifindex, count_address, &facts->address_count);
	if (link->master)
		if_indextoname(link->master, facts->master);
	facts->nic_link = *link;
	if (!link->is_vlan)
		return study_nic(facts, netlink, ifindex);
	if (vlan_survey(netlink, link->name, &link->vlan, &parent)) {
		keep_cause(facts->vlan_obstacle);
		memcpy(facts->vlan_cure, parent.cure, sizeof(parent.cure));
		if (!*parent.cure)
			return study_nic(facts, netlink, ifindex);
	}
	facts->nic_link = parent.link;
	return study_nic(facts, netlink, link->vlan.parent);
}

static uint64_t read_number(const char *path, uint64_t otherwise)
{
	char text[32] = "";
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	bool is_read = read(fd, text, sizeof(text) - 1) > 0;

	close_fd(&fd);
	return is_read ? strtoull(text, NULL, 10) : otherwise;
}

static void study_limits(struct facts *facts)
{
	struct rlimit locked = {RLIM_INFINITY, RLIM_INFINITY};

	facts->may_use_xdp = privilege_allows_xdp() && program_is_allowed();
	if (!privilege_has(CAP_IPC_LOCK))
		getrlimit(RLIMIT_MEMLOCK, &locked);
	facts->lock_limit = locked.rlim_cur;
	facts->receive_buffer_limit =
		facts->may_use_xdp ? UINT64_MAX
				   : read_number("/proc/sys/net/core/rmem_max", UINT64_MAX);
}

static bool was_taken(int fd)
{
	bool is_taken = fd == -EADDRINUSE;

	close_fd(&fd);
	return is_taken;
}

/* Only binding tells whether a socket on another interface or address is in the way. */
static void try_ports(struct facts *facts, uint32_t ifindex)
{
	for (uint8_t version = 4; version <= 6; version += 2) {
		facts->is_tcp_port_taken |=
			was_taken(tcp_bind(version, (struct tcp_service){ifindex, facts->port, 0}));
		facts->is_udp_port_taken |= was_taken(udp_open_send_only(
			(struct udp_binding){ifindex, facts->port, version, false}));
	}
}

/* One in another network namespace may have an interface of the same name. */
static void ask_daemon(struct facts *facts)
{
	const struct mroce_stats_options options = {sizeof(options), MROCE_STATS_NO_QPS, 0};
	const json_t *interface;
	size_t i;

	if (stats_fetch(&options, &facts->stats))
		return;
	json_array_foreach(json_object_get(facts->stats, "interfaces"), i, interface) {
		intmax_t program_id = number_of(interface, "program_id");

		if (!strcmp(text_of(interface, "name"), facts->link.name) &&
		    (!program_id || program_id == facts->program.id))
			facts->served = interface;
	}
}

int facts_gather(struct facts *facts, const char *ifname, uint16_t port)
{
	uint32_t ifindex = if_nametoindex(ifname);
	struct netlink netlink = {0};
	int error = netlink_open(&netlink);

	*facts = (struct facts){.port = port};
	error = error ? error : study_link(facts, &netlink, ifname, ifindex);
	netlink_close(&netlink);
	if (error)
		return error;
	study_limits(facts);
	ask_daemon(facts);

	const json_t *udp = json_object_get(facts->served, "udp");

	/* The kernel has doubled it. */
	if (udp)
		facts->receive_buffer_limit = (uint64_t)number_of(udp, "receive_buffer_bytes") / 2;
	if (facts->served)
		return 0;
	try_ports(facts, ifindex);
	if (facts->may_use_xdp && facts->link.is_ethernet && !facts->program.id)
		try_loading(facts);
	return 0;
}

void facts_free(struct facts *facts)
{
	json_decref(facts->stats);
}
