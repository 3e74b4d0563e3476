/* Connecting a QP by hand. */
#include <string.h>

#include "base/address.h"
#include "base/error.h"
#include "lib/host.h"
#include "lib/qp.h"
#include "lib/sized.h"

/* A name stands for its first address of the same IP version as the peer's. */
static int resolve_port(const char *name, const struct mrc_address *peer, struct mrc_address *port)
{
	struct addrinfo *addresses;
	const struct addrinfo *found;
	int error = address_resolve(name, &addresses);

	if (error)
		return error;
	for (found = addresses; found; found = found->ai_next) {
		*port = address_from_socket(found->ai_addr);
		if (address_is_ipv4(port) == address_is_ipv4(peer))
			break;
	}
	freeaddrinfo(addresses);
	return found ? 0
		     : FAIL(ENETUNREACH,
			    "%s is not of the IP version of %s; give all ports the same", name,
			    address_format(peer).text);
}

static int try_attach(struct mroce_context *context, struct mrc_request *request,
		      struct mrc_response *response)
{
	struct mrc_request resolved = *request;
	struct mrc_attach_request *attach = &resolved.attach;
	const char *const *names = attach->options.peer_ports;
	int error = 0;

	attach->options.peer_ports = NULL;
	attach->options.paths = NULL;
	for (uint32_t i = 0; !error && i < attach->options.peer_port_count; i++)
		error = names[i] ? resolve_port(names[i], &attach->address, &attach->ports[i]) : 0;
	return error ? error : context_call(context, &resolved, response, NULL, 0);
}

static int read_attach_options(struct mroce_attach_options *known,
			       const struct mroce_attach_options *options)
{
	int error = sized_read(known, sizeof(*known), options);

	if (error)
		return error;
	if (known->peer_port_count > MROCE_MAX_PORTS)
		return FAIL(EINVAL, "a peer can have %d ports at most, not %u", MROCE_MAX_PORTS,
			    known->peer_port_count);
	if (known->peer_port_count && !known->peer_ports)
		return FAIL(EINVAL, "peer_port_count is set, but peer_ports is NULL");
	if (known->path_count > MROCE_MAX_PATHS)
		return FAIL(EINVAL, "a QP can have %d paths at most, not %u", MROCE_MAX_PATHS,
			    known->path_count);
	if (known->path_count && !known->paths)
		return FAIL(EINVAL, "path_count is set, but paths is NULL");
	if (known->path_count && known->peer_port_count)
		return FAIL(EINVAL, "both paths and peer_ports are set; give one of them");
	return 0;
}

static int attach_by_paths(struct mroce_context *context, struct mrc_request *request,
			   struct mrc_response *response)
{
	struct mroce_attach_options *options = &request->attach.options;

	memcpy(request->attach.paths, options->paths,
	       options->path_count * sizeof(*options->paths));
	return try_attach(context, request, response);
}

int mroce_qp_attach(struct mroce_qp *qp, const char *host, uint32_t peer_number,
		    const struct mroce_attach_options *options)
{
	struct mrc_request request = {.type = MRC_REQUEST_QP_ATTACH,
				      .object = qp->handle.id,
				      .attach.peer_number = peer_number};
	struct host_call call = {&request, &request.attach.address, try_attach, host_has_route};
	struct mrc_response response;
	int error = read_attach_options(&request.attach.options, options);

	if (!error && request.attach.options.path_count)
		error = attach_by_paths(qp->handle.context, &request, &response);
	else if (!error)
		error = host_call(qp->handle.context, host, &call, &response);
	if (!error)
		mrc_store(&qp->max_message, response.qp.max_message);
	return error;
}
