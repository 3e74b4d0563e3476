#include "verbs/rdmacm/carrier.h"

static int create_hidden(struct id *id)
{
	struct device *device = id->device;
	int error = 0;

	if (!device->hidden_cq)
		error = mroce_cq_create(
			device->context,
			MROCE_OPTIONS(mroce_cq_options, .depth = 1, .flags = MROCE_CQ_POLL_ONLY),
			&device->hidden_cq);
	if (!error)
		error = mroce_qp_create(device->context,
					MROCE_OPTIONS(mroce_qp_options,
						      .send_cq = device->hidden_cq,
						      .user = &id->owner, .send_depth = 1,
						      .receive_depth = 1, .flows = 1),
					&id->carrier);
	return from_mroce(error);
}

int carrier_take(struct id *id, uint32_t qp_number)
{
	id->claimed = mroce_verbs_claim(id->device->verbs, qp_number, &id->owner, &id->carrier);
	if (id->claimed)
		return 0;
	id->carrier = NULL;
	if (id->public.qp)
		return FAIL(EINVAL, "the id's QP has been connected before; reset it");
	return create_hidden(id);
}

void carrier_end(struct id *id)
{
	struct ibv_qp_attr failed = {.qp_state = IBV_QPS_ERR};

	/* Verbs has no way from RESET to ERR. */
	if (id->carrier && (!id->claimed || ibv_modify_qp(id->claimed, &failed, IBV_QP_STATE)))
		mroce_qp_flush(id->carrier);
}

void carrier_release(struct id *id)
{
	if (id->claimed)
		mroce_verbs_release(id->claimed);
	else
		mroce_qp_destroy(id->carrier);
	id->claimed = NULL;
	id->carrier = NULL;
}
