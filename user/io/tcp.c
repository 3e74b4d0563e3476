#include "io/tcp.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>

#include "base/address.h"
#include "base/channel.h"

/* For all that a connection can ever say: a message for each of its tags. */
#define SEND_BUFFER_BYTES (192 * 1024)

static int set_option(int fd, int level, int name, int value)
{
	return setsockopt(fd, level, name, &value, sizeof(value));
}

static int close_with_errno(int fd)
{
	int error = -errno;

	close_fd(&fd);
	return error;
}

int tcp_set_silence_limit(int fd, uint64_t limit)
{
	return set_option(fd, SOL_TCP, TCP_USER_TIMEOUT, (int)(limit / MILLISECOND));
}

uint64_t tcp_silence(int fd)
{
	struct tcp_info info = {0};
	socklen_t length = sizeof(info);

	if (poll(&(struct pollfd){fd, POLLIN, 0}, 1, 0) > 0)
		return 0;
	getsockopt(fd, SOL_TCP, TCP_INFO, &info, &length);
	return MIN(info.tcpi_last_ack_recv, info.tcpi_last_data_recv) * MILLISECOND;
}

/* Accepted sockets inherit all of this. */
static int open_socket(int family, struct tcp_service service)
{
	int fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0 || set_option(fd, SOL_SOCKET, SO_BINDTOIFINDEX, (int)service.ifindex) ||
	    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1) ||
	    set_option(fd, SOL_TCP, TCP_NODELAY, 1) ||
	    set_option(fd, SOL_TCP, TCP_KEEPIDLE, TCP_PROBE_AFTER_S) ||
	    set_option(fd, SOL_TCP, TCP_KEEPINTVL, TCP_PROBE_INTERVAL_S) ||
	    set_option(fd, SOL_SOCKET, SO_SNDBUF, SEND_BUFFER_BYTES) ||
	    tcp_set_silence_limit(fd, service.silence_limit))
		return close_with_errno(fd);
	return fd;
}

int tcp_bind(uint32_t ip_version, struct tcp_service service)
{
	const uint16_t any_ipv4[2] = {0};
	struct mrc_address any =
		ip_version == 4 ? mrc_address_from_ipv4(any_ipv4) : (struct mrc_address){0};
	union socket_address address;
	socklen_t length = address_to_socket(&address, &any, service.port, 0);
	int fd = open_socket(address.any.sa_family, service);

	if (fd < 0)
		return fd;
	if (set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1) ||
	    (ip_version == 6 && set_option(fd, SOL_IPV6, IPV6_V6ONLY, 1)) ||
	    bind(fd, &address.any, length))
		return close_with_errno(fd);
	return fd;
}

/* The port is left to connect(), which can use one for many peers. */
static int bind_source(int fd, const struct mrc_address *source, uint32_t ifindex)
{
	union socket_address address;
	socklen_t length = address_to_socket(&address, source, 0, ifindex);

	return set_option(fd, SOL_IP, IP_BIND_ADDRESS_NO_PORT, 1) || bind(fd, &address.any, length);
}

int tcp_connect(const struct mrc_address *source, const struct mrc_address *address,
		struct tcp_service service)
{
	union socket_address peer;
	socklen_t length = address_to_socket(&peer, address, service.port, service.ifindex);
	int fd = open_socket(peer.any.sa_family, service);

	if (fd < 0)
		return fd;
	if ((source && bind_source(fd, source, service.ifindex)) ||
	    (connect(fd, &peer.any, length) && errno != EINPROGRESS))
		return close_with_errno(fd);
	return fd;
}

int tcp_result(int fd)
{
	int error = 0;
	socklen_t length = sizeof(error);

	return getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &length) ? -errno : -error;
}

int tcp_addresses(int fd, struct mrc_address *local, struct mrc_address *peer)
{
	union socket_address near = {0};
	union socket_address far = {0};
	socklen_t near_length = sizeof(near);
	socklen_t far_length = sizeof(far);

	if (getsockname(fd, &near.any, &near_length) || getpeername(fd, &far.any, &far_length))
		return -errno;
	*local = address_from_socket(&near.any);
	*peer = address_from_socket(&far.any);
	return 0;
}

uint32_t tcp_path_mtu(int fd, uint32_t ip_version)
{
	uint32_t mtu = UINT32_MAX;
	socklen_t length = sizeof(mtu);

	getsockopt(fd, ip_version == 4 ? SOL_IP : SOL_IPV6, ip_version == 4 ? IP_MTU : IPV6_MTU,
		   &mtu, &length);
	return mtu;
}

/* Connecting a datagram socket looks the route up, and does nothing more. */
int tcp_survey(const struct mrc_address *address, struct tcp_service service,
	       struct mrc_address *local, uint32_t *path_mtu)
{
	union socket_address peer;
	socklen_t length = address_to_socket(&peer, address, service.port, service.ifindex);
	int fd = socket(peer.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	struct mrc_address same;

	if (fd < 0 || set_option(fd, SOL_SOCKET, SO_BINDTOIFINDEX, (int)service.ifindex) ||
	    connect(fd, &peer.any, length) || tcp_addresses(fd, local, &same))
		return close_with_errno(fd);
	*path_mtu = tcp_path_mtu(fd, address_is_ipv4(address) ? 4 : 6);
	close_fd(&fd);
	return 0;
}

void tcp_reset_on_close(int fd)
{
	struct linger linger = {.l_onoff = 1};

	setsockopt(fd, SOL_SOCKET, SO_LINGER, &linger, sizeof(linger));
}
