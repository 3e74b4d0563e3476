#include "by_hand.h"

int try_attach(const struct end *end, const struct mroce_attach_options *options)
{
	const struct end *peer = end == &client ? &server : &client;

	return mroce_qp_attach(end->qp, peer->address, mroce_qp_number(peer->qp), options);
}

void attach_both(const struct mroce_attach_options *at_client,
		 const struct mroce_attach_options *at_server)
{
	assert_ok(try_attach(&server, at_server));
	assert_ok(try_attach(&client, at_client));
}
