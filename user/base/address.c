#include "base/address.h"

#include <arpa/inet.h>
#include <string.h>

#include "base/error.h"

static struct in6_addr as_in6(const struct mrc_address *address)
{
	struct in6_addr in6;

	memcpy(&in6, address, sizeof(in6));
	return in6;
}

bool address_is_ipv4(const struct mrc_address *address)
{
	struct in6_addr in6 = as_in6(address);

	return IN6_IS_ADDR_V4MAPPED(&in6);
}

bool address_is_link_local(const struct mrc_address *address)
{
	struct in6_addr in6 = as_in6(address);

	return IN6_IS_ADDR_LINKLOCAL(&in6);
}

bool address_is_loopback(const struct mrc_address *address)
{
	size_t length;
	const uint8_t *bytes = address_bytes(address, &length);

	return address_is_ipv4(address) ? bytes[0] == IN_LOOPBACKNET
					: !memcmp(bytes, &in6addr_loopback, length);
}

bool address_is_wildcard(const struct mrc_address *address)
{
	size_t length;
	const void *bytes = address_bytes(address, &length);

	return !memcmp(bytes, &in6addr_any, length);
}

bool address_equals(const struct mrc_address *a, const struct mrc_address *b)
{
	return !memcmp(a, b, sizeof(*a));
}

const void *address_bytes(const struct mrc_address *address, size_t *length)
{
	*length = address_is_ipv4(address) ? sizeof(struct in_addr) : sizeof(*address);
	return (const uint8_t *)(address + 1) - *length;
}

struct mrc_address address_from_bytes(const void *bytes, size_t length)
{
	struct mrc_address address = {0};

	if (length == sizeof(struct in_addr)) {
		uint16_t words[2];

		memcpy(words, bytes, sizeof(words));
		address = mrc_address_from_ipv4(words);
	} else if (length == sizeof(address)) {
		memcpy(&address, bytes, sizeof(address));
	}
	return address;
}

struct mrc_address address_from_socket(const struct sockaddr *socket_address)
{
	const struct sockaddr_in *v4 = (const void *)socket_address;
	const struct sockaddr_in6 *v6 = (const void *)socket_address;

	if (socket_address->sa_family == AF_INET)
		return address_from_bytes(&v4->sin_addr, sizeof(v4->sin_addr));
	return address_from_bytes(&v6->sin6_addr, sizeof(v6->sin6_addr));
}

socklen_t address_to_socket(union socket_address *out, const struct mrc_address *address,
			    uint16_t port, uint32_t ifindex)
{
	if (address_is_ipv4(address)) {
		out->v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port)};
		memcpy(&out->v4.sin_addr, &address->word[6], sizeof(out->v4.sin_addr));
		return sizeof(out->v4);
	}
	out->v6 = (struct sockaddr_in6){
		.sin6_family = AF_INET6,
		.sin6_port = htons(port),
		.sin6_addr = as_in6(address),
		.sin6_scope_id = address_is_link_local(address) ? ifindex : 0,
	};
	return sizeof(out->v6);
}

int address_resolve(const char *host, struct addrinfo **addresses)
{
	struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
	int error = getaddrinfo(host, NULL, &hints, addresses);

	if (error)
		return FAIL(ENXIO,
			    "cannot find the host '%s': %s; check the name, or use an address",
			    host ? host : "", gai_strerror(error));
	return 0;
}

struct address_text address_format(const struct mrc_address *address)
{
	struct address_text out = {""};
	size_t length;

	inet_ntop(address_is_ipv4(address) ? AF_INET : AF_INET6, address_bytes(address, &length),
		  out.text, sizeof(out.text));
	return out;
}
