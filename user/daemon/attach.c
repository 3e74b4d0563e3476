#include "daemon/attach.h"

#include "base/address.h"
#include "base/error.h"
#include "daemon/qp.h"

static int choose_mtu(struct qp *qp, const struct route *route, uint32_t wanted,
		      struct mtu_choice *choice)
{
	struct mtu_choice most = path_mtu_choice(qp_daemon(qp), route);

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
	struct route route;
	struct qp *qp;
	int error = qp_find_new(call, &qp);

	error = error ? error : path_survey(qp_daemon(qp), &request->address, &route);
	error = error ? error : choose_mtu(qp, &route, options->mtu, &mtu);
	error = error ? error : qp_connect(qp, &route.local, &route.peer, terms, mtu);
	if (error)
		return error;
	qp_start(qp);
	return qp_query(call);
}
