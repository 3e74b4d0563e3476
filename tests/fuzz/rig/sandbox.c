/* Inputs name any address they like, so nothing that the daemon sends may have a way out. */
#include <fcntl.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <net/route.h>
#include <netinet/in.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/channel.h"
#include "base/log.h"
#include "system.h"

static void refuse(const char *what)
{
	log_line("refusing to run: cannot %s: %m; run it as root, or allow user namespaces", what);
	exit(EXIT_FAILURE);
}

static bool write_file(const char *path, const char *text)
{
	int fd = open(path, O_WRONLY | O_CLOEXEC);
	bool is_written = fd >= 0 && write(fd, text, strlen(text)) >= 0;

	close_fd(&fd);
	return is_written;
}

static bool unshare_as_user(void)
{
	char users[32];
	char groups[32];

	snprintf(users, sizeof(users), "0 %u 1", geteuid());
	snprintf(groups, sizeof(groups), "0 %u 1", getegid());
	return !unshare(CLONE_NEWUSER | CLONE_NEWNET) && write_file("/proc/self/uid_map", users) &&
	       write_file("/proc/self/setgroups", "deny") &&
	       write_file("/proc/self/gid_map", groups);
}

/* Tunnel modules put a device of theirs into every new namespace, but leave it down. */
static bool is_all_down(void)
{
	struct ifaddrs *list;
	bool has_live = false;

	if (getifaddrs(&list))
		return false;
	for (const struct ifaddrs *entry = list; entry; entry = entry->ifa_next)
		has_live |= entry->ifa_flags & IFF_UP;
	freeifaddrs(list);
	return !has_live;
}

static bool raise_loopback(void)
{
	struct ifreq request = {.ifr_name = "lo", .ifr_flags = IFF_UP};
	int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	bool is_up = fd >= 0 && !ioctl(fd, SIOCSIFFLAGS, &request);

	close_fd(&fd);
	return is_up;
}

/* What is sent there comes back in, and is dropped as being for another host. */
static bool route_dead_end(void)
{
	struct rtentry route = {.rt_flags = RTF_UP, .rt_dev = (char[]){"lo"}};
	int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	*(struct sockaddr_in *)&route.rt_dst =
		(struct sockaddr_in){AF_INET, .sin_addr.s_addr = htonl(SANDBOX_DEAD_END)};
	*(struct sockaddr_in *)&route.rt_genmask =
		(struct sockaddr_in){AF_INET, .sin_addr.s_addr = htonl(IN_CLASSC_NET)};

	bool is_added = fd >= 0 && !ioctl(fd, SIOCADDRT, &route);

	close_fd(&fd);
	return is_added;
}

void sandbox_enter(void)
{
	if (unshare(CLONE_NEWNET) && !unshare_as_user())
		refuse("make a network namespace");
	if (!is_all_down())
		refuse("see that the new network namespace is empty");
	if (!raise_loopback() || !route_dead_end())
		refuse("bring up the new network namespace's loopback");
	/* Where this is read-only, connections of earlier inputs merely linger in TIME_WAIT. */
	write_file("/proc/sys/net/ipv4/tcp_max_tw_buckets", "0");
}
