/* Looking up names. */
#include <netdb.h>
#include <stdlib.h>

#include "verbs/rdmacm/device.h"

static int copy_address(struct sockaddr **copy, socklen_t *copy_length,
			const struct sockaddr *address, socklen_t length)
{
	if (*copy || !address || !length)
		return 0;
	*copy = malloc(length);
	if (!*copy)
		return EAI_MEMORY;
	memcpy(*copy, address, length);
	*copy_length = length;
	return 0;
}

static int look_up(const char *node, const char *service, struct rdma_addrinfo *info)
{
	struct addrinfo wanted = {
		.ai_flags = (info->ai_flags & RAI_PASSIVE ? AI_PASSIVE : 0) |
			    (info->ai_flags & RAI_NUMERICHOST ? AI_NUMERICHOST : 0),
		.ai_family = info->ai_family,
		.ai_socktype = info->ai_qp_type == IBV_QPT_UD ? SOCK_DGRAM : SOCK_STREAM,
	};
	struct addrinfo *found;
	int error = getaddrinfo(node, service, &wanted, &found);

	if (error)
		return error;
	info->ai_family = found->ai_family;
	if (info->ai_flags & RAI_PASSIVE)
		error = copy_address(&info->ai_src_addr, &info->ai_src_len, found->ai_addr,
				     found->ai_addrlen);
	else
		error = copy_address(&info->ai_dst_addr, &info->ai_dst_len, found->ai_addr,
				     found->ai_addrlen);
	freeaddrinfo(found);
	return error;
}

static void take_hints(struct rdma_addrinfo *info, const struct rdma_addrinfo *hints)
{
	bool is_datagram = hints->ai_qp_type == IBV_QPT_UD || hints->ai_port_space == RDMA_PS_UDP ||
			   hints->ai_port_space == RDMA_PS_IPOIB;

	info->ai_flags = hints->ai_flags;
	info->ai_family = hints->ai_family;
	info->ai_qp_type = hints->ai_qp_type;
	info->ai_port_space = hints->ai_port_space;
	if (!info->ai_qp_type)
		info->ai_qp_type = is_datagram ? IBV_QPT_UD : IBV_QPT_RC;
	if (!info->ai_port_space)
		info->ai_port_space = is_datagram ? RDMA_PS_UDP : RDMA_PS_TCP;
}

static void free_entry(struct rdma_addrinfo *info)
{
	free(info->ai_src_addr);
	free(info->ai_dst_addr);
	free(info->ai_src_canonname);
	free(info->ai_dst_canonname);
	free(info->ai_route);
	free(info->ai_connect);
	free(info);
}

/* A name that is not found gives getaddrinfo()'s code, for gai_strerror(). */
int rdma_getaddrinfo(const char *node, const char *service, const struct rdma_addrinfo *hints,
		     struct rdma_addrinfo **res)
{
	static const struct rdma_addrinfo no_hints;

	if (!node && !service && !hints)
		return conclude(__func__, FAIL(EINVAL, "give a node, a service or hints"));
	if (!hints)
		hints = &no_hints;

	struct rdma_addrinfo *info = calloc(1, sizeof(*info));

	if (!info)
		return conclude(__func__, FAIL(ENOMEM, "out of memory"));
	take_hints(info, hints);

	int error = node || service ? look_up(node, service, info) : 0;

	if (!error)
		error = copy_address(&info->ai_src_addr, &info->ai_src_len, hints->ai_src_addr,
				     hints->ai_src_len);
	if (!error && !node && !service)
		error = copy_address(&info->ai_dst_addr, &info->ai_dst_len, hints->ai_dst_addr,
				     hints->ai_dst_len);
	if (!error) {
		*res = info;
		return 0;
	}
	free_entry(info);
	/* For the programs that call perror(). */
	if (error != EAI_SYSTEM)
		errno = error == EAI_MEMORY ? ENOMEM : ENXIO;
	return error;
}

void rdma_freeaddrinfo(struct rdma_addrinfo *res)
{
	for (struct rdma_addrinfo *next; res; res = next) {
		next = res->ai_next;
		free_entry(res);
	}
}
