/* Ranges of addresses, such as 10.2.0.0/16. */
#pragma once

#include "base/address.h"

struct prefix {
	struct mrc_address address;
	uint32_t length; /* in bits, of the address's own family */
};

struct prefix_text {
	char text[INET6_ADDRSTRLEN + sizeof("/128")];
};

/* An address with no length stands for itself alone. */
int prefix_parse(const char *text, struct prefix *prefix);

/* Never true across families: ::/0 holds no IPv4 address. */
bool prefix_contains(const struct prefix *prefix, const struct mrc_address *address);

struct prefix_text prefix_format(const struct prefix *prefix);
