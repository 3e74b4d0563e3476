/* IP addresses between the protocol's form, the socket calls' and text. */
#pragma once

#include <netdb.h>
#include <netinet/in.h>

#include "proto/frame.h"

union socket_address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

struct address_text {
	char text[INET6_ADDRSTRLEN];
};

bool address_is_ipv4(const struct mrc_address *address);
bool address_is_link_local(const struct mrc_address *address);
bool address_is_loopback(const struct mrc_address *address);
bool address_is_wildcard(const struct mrc_address *address); /* :: or 0.0.0.0 */
bool address_equals(const struct mrc_address *a, const struct mrc_address *b);

/* The 4 or 16 bytes that the kernel knows the address by. */
const void *address_bytes(const struct mrc_address *address, size_t *length);
struct mrc_address address_from_bytes(const void *bytes, size_t length);

struct mrc_address address_from_socket(const struct sockaddr *socket_address);

/* `ifindex` is the scope of a link-local address. Returns the length. */
socklen_t address_to_socket(union socket_address *out, const struct mrc_address *address,
			    uint16_t port, uint32_t ifindex);

/* Looks up a name or address. The caller frees the list with freeaddrinfo(). Errors: -ENXIO. */
int address_resolve(const char *host, struct addrinfo **addresses);

struct address_text address_format(const struct mrc_address *address);
