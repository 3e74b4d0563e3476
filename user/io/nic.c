#include "io/nic.h"

#include <dirent.h>
#include <fcntl.h>
#include <libmnl/libmnl.h>
#include <linux/ethtool_netlink.h>
#include <linux/genetlink.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/channel.h"
#include "base/error.h"
#include "io/drivers.h"
#include "io/ethtool.h"
#include "io/xsk.h"

/* From linux/netdev.h. */
#define NETDEV_GET 1
#define NETDEV_IFINDEX 1
#define NETDEV_XDP_FEATURES 3
#define NETDEV_ZERO_COPY_SEGMENTS 4

union message {
	struct nlmsghdr header;
	uint8_t bytes[8192];
};

static void begin(union message *message, uint16_t family, uint8_t command)
{
	struct nlmsghdr *header = mnl_nlmsg_put_header(message);

	header->nlmsg_type = family;
	header->nlmsg_flags = NLM_F_REQUEST;
	*(struct genlmsghdr *)mnl_nlmsg_put_extra_header(header, GENL_HDRLEN) =
		(struct genlmsghdr){.cmd = command, .version = 1};
}

/* The kernel has answered by the time that send() returns. */
static bool exchange(int fd, union message *message)
{
	return send(fd, message, message->header.nlmsg_len, 0) > 0 &&
	       recv(fd, message, sizeof(*message), 0) > 0 &&
	       message->header.nlmsg_type != NLMSG_ERROR;
}

static const struct nlattr *find_among(const void *first, const void *end, uint16_t type)
{
	for (const struct nlattr *each = first;
	     mnl_attr_ok(each, (int)((const char *)end - (const char *)each));
	     each = mnl_attr_next(each)) {
		if (mnl_attr_get_type(each) == type)
			return each;
	}
	return NULL;
}

static const struct nlattr *find(const union message *message, uint16_t type)
{
	return find_among(mnl_nlmsg_get_payload_offset(&message->header, GENL_HDRLEN),
			  mnl_nlmsg_get_payload_tail(&message->header), type);
}

static const struct nlattr *find_inside(const struct nlattr *nest, uint16_t type)
{
	return nest ? find_among(mnl_attr_get_payload(nest), mnl_attr_next(nest), type) : NULL;
}

static int open_generic_netlink(void)
{
	return socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_GENERIC);
}

static bool describe_family(int fd, union message *message, const char *name)
{
	begin(message, GENL_ID_CTRL, CTRL_CMD_GETFAMILY);
	mnl_attr_put_strz(&message->header, CTRL_ATTR_FAMILY_NAME, name);
	return exchange(fd, message) && find(message, CTRL_ATTR_FAMILY_ID);
}

static void read_xdp_features(struct nic *nic, int fd, uint32_t ifindex)
{
	union message message;

	if (!describe_family(fd, &message, "netdev"))
		return;
	begin(&message, mnl_attr_get_u16(find(&message, CTRL_ATTR_FAMILY_ID)), NETDEV_GET);
	mnl_attr_put_u32(&message.header, NETDEV_IFINDEX, ifindex);
	if (!exchange(fd, &message) || !find(&message, NETDEV_XDP_FEATURES))
		return;

	const struct nlattr *segments = find(&message, NETDEV_ZERO_COPY_SEGMENTS);

	nic->tells_features = true;
	nic->features = mnl_attr_get_u64(find(&message, NETDEV_XDP_FEATURES));
	nic->zero_copy_buffers = segments ? mnl_attr_get_u32(segments) : 1;
}

int nic_watch_changes(void)
{
	int fd = open_generic_netlink();
	const struct nlattr *id = NULL;
	union message message;

	/* Its one group is the monitor's. */
	if (describe_family(fd, &message, ETHTOOL_GENL_NAME))
		id = find_inside(find_inside(find(&message, CTRL_ATTR_MCAST_GROUPS), 1),
				 CTRL_ATTR_MCAST_GRP_ID);
	if (id && !setsockopt(fd, SOL_NETLINK, NETLINK_ADD_MEMBERSHIP, mnl_attr_get_payload(id),
			      sizeof(uint32_t)))
		return fd;
	close_fd(&fd);
	return -EOPNOTSUPP;
}

void nic_skip_changes(int fd)
{
	while (recv(fd, NULL, 0, MSG_TRUNC) >= 0 || errno == ENOBUFS)
		continue;
}

static int open_in_sysfs(const char *ifname, const char *entry)
{
	char path[64];

	snprintf(path, sizeof(path), "/sys/class/net/%s/%s", ifname, entry);
	return open(path, O_RDONLY | O_CLOEXEC);
}

/* Leaves zeros if sysfs is missing, or is that of another network namespace. */
static int count_in_sysfs(const char *ifname, uint32_t ifindex, struct nic_queues *queues)
{
	char text[16] = "";
	int fd = open_in_sysfs(ifname, "ifindex");

	if (fd >= 0) {
		bool is_same =
			read(fd, text, sizeof(text) - 1) > 0 && strtoul(text, NULL, 10) == ifindex;

		close_fd(&fd);
		if (!is_same)
			return 0;
		fd = open_in_sysfs(ifname, "queues");
	}

	DIR *folder = fd < 0 ? NULL : fdopendir(fd);

	if (!folder) {
		int error = errno == EMFILE || errno == ENFILE || errno == ENOMEM ? -errno : 0;

		close_fd(&fd);
		return error;
	}
	for (const struct dirent *entry; (entry = readdir(folder));) {
		queues->rx += !strncmp(entry->d_name, "rx-", 3);
		queues->tx += !strncmp(entry->d_name, "tx-", 3);
	}
	closedir(folder);
	return 0;
}

static uint32_t count_without_sysfs(const char *ifname, uint32_t channels)
{
	struct ethtool_drvinfo info = {.cmd = ETHTOOL_GDRVINFO};

	ethtool_ask(ifname, &info);
	return driver_sure_tx_queues(info.driver, channels, (uint32_t)get_nprocs_conf());
}

/*
 * Some drivers do not answer ethtool. And virtio-net counts there the queues that it adds for
 * XDP_TX, on which AF_XDP can receive but not send.
 */
int nic_count_queues(const char *ifname, uint32_t ifindex, struct nic_queues *queues)
{
	struct ethtool_channels channels = {.cmd = ETHTOOL_GCHANNELS};
	struct nic_queues listed = {0};
	int error = ethtool_ask(ifname, &channels);

	if (!error || error == -EOPNOTSUPP)
		error = count_in_sysfs(ifname, ifindex, &listed);
	if (error)
		return FAIL(-error, "cannot count the queues of %s: %s", ifname, strerror(-error));

	uint32_t rx = channels.combined_count + channels.rx_count;
	uint32_t tx = channels.combined_count + channels.tx_count;

	if (!listed.tx)
		tx = count_without_sysfs(ifname, tx);
	else if (!tx || listed.tx < tx)
		tx = listed.tx;
	queues->rx = MAX(rx ? rx : listed.rx, 1);
	queues->tx = MIN(MAX(tx, 1), queues->rx);
	return 0;
}

static void read_kernel_version(struct nic *nic)
{
	struct utsname system = {0};
	char *rest;

	uname(&system);

	unsigned long major = strtoul(system.release, &rest, 10);
	unsigned long minor = strtoul(rest + (*rest == '.'), &rest, 10);

	nic->kernel = LINUX(major, (uint32_t)minor);
	nic->kernel_patch = *rest == '.' ? (uint32_t)strtoul(rest + 1, NULL, 10) : 0;
}

/*
 * Distributions add features to old kernels, so the version is only for those who may not ask.
 * bind() looks at its flags before it looks for the interface, and none has the index zero.
 */
static void probe_af_xdp(struct nic *nic)
{
	struct sockaddr_xdp nowhere = {.sxdp_family = AF_XDP, .sxdp_flags = XDP_USE_SG};
	int fd = socket(AF_XDP, SOCK_RAW | SOCK_CLOEXEC, 0);

	nic->has_af_xdp = fd >= 0 || errno != EAFNOSUPPORT;
	nic->has_multi_buffer = nic->kernel >= LINUX(6, 6);
	if (fd >= 0 && bind(fd, (struct sockaddr *)&nowhere, sizeof(nowhere)))
		nic->has_multi_buffer = errno != EINVAL;
	close_fd(&fd);
}

int nic_survey(struct nic *nic, const char *ifname, uint32_t ifindex)
{
	struct ethtool_drvinfo info = {.cmd = ETHTOOL_GDRVINFO};
	struct ethtool_ringparam rings = {.cmd = ETHTOOL_GRINGPARAM};
	int fd = open_generic_netlink();

	*nic = (struct nic){
		.page_bytes = (uint32_t)getpagesize(),
		.cpus = (uint32_t)get_nprocs_conf(),
		.zero_copy_buffers = 1,
		.channels.cmd = ETHTOOL_GCHANNELS,
		.has_lro = ethtool_has_feature(ifname, "rx-lro"),
		.has_hardware_gro = ethtool_has_feature(ifname, "rx-gro-hw"),
	};
	read_kernel_version(nic);
	read_xdp_features(nic, fd, ifindex);
	close_fd(&fd);
	probe_af_xdp(nic);
	ethtool_ask(ifname, &info);
	ethtool_ask(ifname, &rings);
	ethtool_ask(ifname, &nic->channels);
	snprintf(nic->name, sizeof(nic->name), "%s", ifname);
	snprintf(nic->driver, sizeof(nic->driver), "%.31s", info.driver);
	nic->rx_ring = rings.rx_pending;
	return nic_count_queues(ifname, ifindex, &nic->queues);
}
