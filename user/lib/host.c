#include "lib/host.h"

#include "base/address.h"
#include "base/error.h"

int host_call(struct mroce_context *context, const char *host, const struct host_call *call,
	      struct mrc_response *response)
{
	struct addrinfo *addresses;
	int error = address_resolve(host, &addresses);

	*response = (struct mrc_response){0};
	if (error)
		return error;
	for (const struct addrinfo *address = addresses; address; address = address->ai_next) {
		*call->address = address_from_socket(address->ai_addr);
		error = call->attempt(context, call->request, response);
		if (!error || call->is_final(error, response))
			break;
	}
	freeaddrinfo(addresses);
	return error;
}

bool host_has_route(int error, const struct mrc_response *response UNUSED)
{
	return error != -ENETUNREACH && error != -EHOSTUNREACH;
}
