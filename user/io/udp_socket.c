#include "io/udp_socket.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/sock_diag.h>
#include <netinet/udp.h>

#include "base/address.h"
#include "base/channel.h"

/* One flow's window. The kernel doubles it. */
#define SEND_BUFFER_BYTES (1 << 20)

static int set_option(int fd, int level, int name, int value)
{
	return setsockopt(fd, level, name, &value, sizeof(value));
}

/* Without privilege the kernel grants as much of it as its limit allows. */
static void enlarge_buffer(int fd, int forcing_name, int name, int bytes)
{
	if (set_option(fd, SOL_SOCKET, forcing_name, bytes))
		set_option(fd, SOL_SOCKET, name, bytes);
}

static int mimic_frames(int fd, uint8_t ip_version)
{
	if (ip_version == 4)
		return set_option(fd, SOL_IP, IP_TTL, MRC_HOP_LIMIT);
	return set_option(fd, SOL_IPV6, IPV6_UNICAST_HOPS, MRC_HOP_LIMIT) ||
	       set_option(fd, SOL_IPV6, IPV6_AUTOFLOWLABEL, 0);
}

/* PROBE sets DF, and ignores what ICMP claims of the path: a QP's MTU cannot change. */
static int prepare_to_send(int fd, struct udp_binding binding)
{
	enlarge_buffer(fd, SO_SNDBUFFORCE, SO_SNDBUF, SEND_BUFFER_BYTES);
	if (set_option(fd, SOL_SOCKET, SO_BINDTOIFINDEX, (int)binding.ifindex) ||
	    (binding.mimics_frames && mimic_frames(fd, binding.ip_version)))
		return -1;
	if (binding.ip_version == 4)
		return set_option(fd, SOL_IP, IP_MTU_DISCOVER, IP_PMTUDISC_PROBE);
	return set_option(fd, SOL_IPV6, IPV6_V6ONLY, 1) ||
	       set_option(fd, SOL_IPV6, IPV6_MTU_DISCOVER, IPV6_PMTUDISC_PROBE) ||
	       set_option(fd, SOL_IPV6, IPV6_DONTFRAG, 1);
}

static int prepare_to_receive(int fd, struct udp_binding binding)
{
	enlarge_buffer(fd, SO_RCVBUFFORCE, SO_RCVBUF, UDP_RECEIVE_BUFFER_BYTES);
	set_option(fd, SOL_UDP, UDP_GRO, 1);
	if (binding.ip_version == 4)
		return set_option(fd, SOL_IP, IP_PKTINFO, 1) ||
		       set_option(fd, SOL_IP, IP_RECVTOS, 1);
	return set_option(fd, SOL_IPV6, IPV6_RECVPKTINFO, 1) ||
	       set_option(fd, SOL_IPV6, IPV6_RECVTCLASS, 1) ||
	       set_option(fd, SOL_UDP, UDP_NO_CHECK6_RX, 1);
}

static int refuse_input(int fd, struct udp_binding binding UNUSED)
{
	struct sock_filter drop = BPF_STMT(BPF_RET | BPF_K, 0);
	struct sock_fprog filter = {.len = 1, .filter = &drop};

	return setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof(filter));
}

/* A socket that is not connected and does not ask for them hears of no ICMP errors. */
static int open_bound(struct udp_binding binding, int (*prepare_input)(int, struct udp_binding))
{
	const uint16_t any_ipv4[2] = {0};
	struct mrc_address any =
		binding.ip_version == 4 ? mrc_address_from_ipv4(any_ipv4) : (struct mrc_address){0};
	union socket_address address;
	socklen_t length = address_to_socket(&address, &any, binding.port, 0);
	int fd = socket(address.any.sa_family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd >= 0 && !prepare_to_send(fd, binding) && !prepare_input(fd, binding) &&
	    !bind(fd, &address.any, length))
		return fd;

	int error = -errno;

	close_fd(&fd);
	return error;
}

int udp_open_receiver(struct udp_binding binding)
{
	return open_bound(binding, prepare_to_receive);
}

int udp_open_send_only(struct udp_binding binding)
{
	return open_bound(binding, refuse_input);
}

bool udp_can_segment(int fd)
{
	return !set_option(fd, SOL_UDP, UDP_SEGMENT, 0);
}

bool udp_is_coalescing(int fd)
{
	int is_on = 0;
	socklen_t length = sizeof(is_on);

	return !getsockopt(fd, SOL_UDP, UDP_GRO, &is_on, &length) && is_on;
}

struct udp_socket_usage udp_socket_usage(int fd)
{
	uint32_t values[SK_MEMINFO_VARS] = {0};
	socklen_t length = sizeof(values);

	getsockopt(fd, SOL_SOCKET, SO_MEMINFO, values, &length);
	return (struct udp_socket_usage){values[SK_MEMINFO_RCVBUF], values[SK_MEMINFO_DROPS]};
}
