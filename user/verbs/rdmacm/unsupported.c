/* What needs datagrams or multicast, and rsockets. */
#include <rdma/rsocket.h>

#include "verbs/rdmacm/device.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(misc-unused-parameters, readability-non-const-parameter)

#define NO_MULTICAST conclude(__func__, FAIL(EOPNOTSUPP, "MetaRoCE has no multicast"))
#define NO_RSOCKETS conclude(__func__, FAIL(EOPNOTSUPP, "mroce has no rsockets"))

int rdma_join_multicast(struct rdma_cm_id *id, struct sockaddr *addr, void *context)
{
	return NO_MULTICAST;
}

int rdma_join_multicast_ex(struct rdma_cm_id *id, struct rdma_cm_join_mc_attr_ex *mc_join_attr,
			   void *context)
{
	return NO_MULTICAST;
}

int rdma_leave_multicast(struct rdma_cm_id *id, struct sockaddr *addr)
{
	return NO_MULTICAST;
}

int rsocket(int domain, int type, int protocol)
{
	return NO_RSOCKETS;
}

int rbind(int socket, const struct sockaddr *addr, socklen_t addrlen)
{
	return NO_RSOCKETS;
}

int rlisten(int socket, int backlog)
{
	return NO_RSOCKETS;
}

int raccept(int socket, struct sockaddr *addr, socklen_t *addrlen)
{
	return NO_RSOCKETS;
}

int rconnect(int socket, const struct sockaddr *addr, socklen_t addrlen)
{
	return NO_RSOCKETS;
}

int rshutdown(int socket, int how)
{
	return NO_RSOCKETS;
}

int rclose(int socket)
{
	return NO_RSOCKETS;
}

ssize_t rrecv(int socket, void *buf, size_t len, int flags)
{
	return NO_RSOCKETS;
}

ssize_t rrecvfrom(int socket, void *buf, size_t len, int flags, struct sockaddr *src_addr,
		  socklen_t *addrlen)
{
	return NO_RSOCKETS;
}

ssize_t rrecvmsg(int socket, struct msghdr *msg, int flags)
{
	return NO_RSOCKETS;
}

ssize_t rsend(int socket, const void *buf, size_t len, int flags)
{
	return NO_RSOCKETS;
}

ssize_t rsendto(int socket, const void *buf, size_t len, int flags,
		const struct sockaddr *dest_addr, socklen_t addrlen)
{
	return NO_RSOCKETS;
}

ssize_t rsendmsg(int socket, const struct msghdr *msg, int flags)
{
	return NO_RSOCKETS;
}

ssize_t rread(int socket, void *buf, size_t count)
{
	return NO_RSOCKETS;
}

ssize_t rreadv(int socket, const struct iovec *iov, int iovcnt)
{
	return NO_RSOCKETS;
}

ssize_t rwrite(int socket, const void *buf, size_t count)
{
	return NO_RSOCKETS;
}

ssize_t rwritev(int socket, const struct iovec *iov, int iovcnt)
{
	return NO_RSOCKETS;
}

/* These two also take ordinary descriptors, and there are no others. */
int rpoll(struct pollfd *fds, nfds_t nfds, int timeout)
{
	return poll(fds, nfds, timeout);
}

int rselect(int nfds, fd_set *readfds, fd_set *writefds, fd_set *exceptfds, struct timeval *timeout)
{
	return select(nfds, readfds, writefds, exceptfds, timeout);
}

int rgetpeername(int socket, struct sockaddr *addr, socklen_t *addrlen)
{
	return NO_RSOCKETS;
}

int rgetsockname(int socket, struct sockaddr *addr, socklen_t *addrlen)
{
	return NO_RSOCKETS;
}

int rsetsockopt(int socket, int level, int optname, const void *optval, socklen_t optlen)
{
	return NO_RSOCKETS;
}

int rgetsockopt(int socket, int level, int optname, void *optval, socklen_t *optlen)
{
	return NO_RSOCKETS;
}

int rfcntl(int socket, int cmd, ...)
{
	return NO_RSOCKETS;
}

off_t riomap(int socket, void *buf, size_t len, int prot, int flags, off_t offset)
{
	return NO_RSOCKETS;
}

int riounmap(int socket, void *buf, size_t len)
{
	return NO_RSOCKETS;
}

size_t riowrite(int socket, const void *buf, size_t count, off_t offset, int flags)
{
	return (size_t)NO_RSOCKETS;
}

// NOLINTEND(misc-unused-parameters, readability-non-const-parameter)
