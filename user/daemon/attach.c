#include "daemon/attach.h"

#include "base/address.h"
#include "base/error.h"
#include "daemon/qp.h"
#include "daemon/rights.h"

static int choose_mtu(struct qp *qp, struct mtu_choice most, uint32_t wanted,
		      struct mtu_choice *choice)
{
	*choice = (struct mtu_choice){wanted ? wanted : MRC_MIN_MTU, "the application's choice"};
	if (settings_check_mtu("a QP's MTU", choice->mtu))
		return -EINVAL;
	if (choice->mtu > qp->max_mtu)
		return FAIL(EINVAL, "an MTU of %u is above the QP's max_mtu of %u", choice->mtu,
			    qp->max_mtu);
	if (choice->mtu > most.mtu)
		return FAIL(EMSGSIZE, "an MTU of %u is more than %s allows; lower it at both ends",
			    choice->mtu, most.reason);
	return 0;
}

static uint32_t at_most(uint32_t given, uint32_t limit)
{
	return given ? MIN(given, limit) : limit;
}

/* Where planes share the address, the route leads to the port with its own number (§7.5.3). */
static int list_ports(const struct mrc_attach_request *request, const struct route *route,
		      struct port_list *ports)
{
	bool is_listed = false;

	*ports = (struct port_list){.count = request->options.peer_port_count};
	if (ports->count > MRC_MAX_PORTS)
		return FAIL(EINVAL, "a peer can have %d ports at most, not %u", MRC_MAX_PORTS,
			    ports->count);
	for (uint32_t i = 0; i < ports->count; i++) {
		ports->addresses[i] = request->ports[i];
		if (address_equals(&request->ports[i], &request->address) &&
		    (!is_listed || i == route->interface->number)) {
			ports->carrier = (uint8_t)i;
			is_listed = true;
		}
	}
	if (ports->count && !is_listed)
		return FAIL(EINVAL, "%s is not among peer_ports; name the peer by one of those",
			    address_format(&request->address).text);
	return 0;
}

static int make_plan(struct daemon *daemon, const struct mrc_attach_request *request,
		     struct pairing_plan *plan)
{
	struct route route;
	struct port_list ports;

	if (request->options.path_count)
		return pairing_plan_exactly(daemon, request->paths, request->options.path_count,
					    plan);

	int error = route_survey(daemon, &request->address, &route);

	error = error ? error : list_ports(request, &route, &ports);
	if (!error)
		pairing_plan(&route, &ports, plan);
	return error;
}

int attach_qp(struct call *call)
{
	const struct mrc_attach_request *request = &call->request->attach;
	const struct mroce_attach_options *options = &request->options;
	struct endpoint_terms terms = {
		.peer_number = request->peer_number,
		.tx_flows = (uint16_t)at_most(options->peer_flows, MRC_MAX_FLOWS),
		.limits = {at_most(options->peer_window, MRC_MESSAGE_WINDOW),
			   at_most(options->peer_reads, UINT32_MAX)},
		.sequence = options->sequence,
	};
	struct mtu_choice mtu;
	struct pairing_plan plan;
	struct qp *qp;
	int error = qp_find_new(call, &qp);

	error = error ? error : rights_check_by_hand(call->client, "attach a QP by hand");
	error = error ? error : make_plan(qp_daemon(qp), request, &plan);
	error = error ? error : qp_choose_profile(qp, &plan.routes[0].peer);
	error = error ? error : choose_mtu(qp, plan.mtu, options->mtu, &mtu);
	error = error ? error : qp_connect(qp, &plan, terms, mtu);
	if (error)
		return error;
	qp_start(qp);
	keepalive_start(qp);
	return qp_query(call);
}
