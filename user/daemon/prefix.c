#include "daemon/prefix.h"

#include <arpa/inet.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/quantity.h"

/* With the bits past `length` cleared. */
static struct mrc_address network_of(const struct mrc_address *address, uint32_t length)
{
	uint8_t bytes[sizeof(*address)];
	size_t count;
	const uint8_t *whole = address_bytes(address, &count);

	for (size_t i = 0; i < count; i++) {
		uint32_t kept = MIN(length, CHAR_BIT);

		bytes[i] = (uint8_t)(whole[i] & 0xff00u >> kept);
		length -= kept;
	}
	return address_from_bytes(bytes, count);
}

int prefix_parse(const char *text, struct prefix *prefix)
{
	const char *slash = strchrnul(text, '/');
	bool is_ipv6 = strchr(text, ':');
	uint8_t bytes[sizeof(struct in6_addr)];
	size_t count = is_ipv6 ? sizeof(struct in6_addr) : sizeof(struct in_addr);
	uint64_t length = count * CHAR_BIT;
	char host[INET6_ADDRSTRLEN + 1];

	snprintf(host, sizeof(host), "%.*s", (int)(slash - text), text);
	if (inet_pton(is_ipv6 ? AF_INET6 : AF_INET, host, bytes) != 1 ||
	    (*slash && quantity_parse("", slash + 1,
				      (struct quantity_range){QUANTITY_COUNT, 0, length}, &length)))
		return FAIL(EINVAL, "a prefix is written like 10.2.0.0/16 or fd00::/48, not '%s'",
			    text);

	struct mrc_address address = address_from_bytes(bytes, count);

	if (is_ipv6 && address_is_ipv4(&address))
		return FAIL(EINVAL, "%s is an IPv4 prefix; write it as one", text);
	*prefix = (struct prefix){network_of(&address, (uint32_t)length), (uint32_t)length};
	if (!address_equals(&prefix->address, &address))
		return FAIL(EINVAL, "%s has bits set past its length; write %s, or %s for one host",
			    text, prefix_format(prefix).text, host);
	return 0;
}

bool prefix_contains(const struct prefix *prefix, const struct mrc_address *address)
{
	struct mrc_address network = network_of(address, prefix->length);

	return address_is_ipv4(address) == address_is_ipv4(&prefix->address) &&
	       address_equals(&network, &prefix->address);
}

struct prefix_text prefix_format(const struct prefix *prefix)
{
	struct prefix_text out;

	snprintf(out.text, sizeof(out.text), "%s/%u", address_format(&prefix->address).text,
		 (uint8_t)prefix->length);
	return out;
}
