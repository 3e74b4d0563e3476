#include "verbs/rdmacm/queues.h"

#include <rdma/rdma_verbs.h>

/* They are given from the start, since data can arrive before the event that says it may. */
#define REMOTE_RIGHTS (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC)

static int check_device(const struct rdma_cm_id *id)
{
	return id->verbs ? 0 : FAIL(EINVAL, "the id has no device yet; resolve an address first");
}

static int describe_init(const struct id *id, struct ibv_qp_attr *attr)
{
	attr->qp_access_flags = REMOTE_RIGHTS;
	attr->port_num = id->public.port_num;
	return IBV_QP_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX | IBV_QP_PORT;
}

/* The daemons choose the sequence numbers and the MTU that are really used. */
static int describe_rtr(const struct id *id, struct ibv_qp_attr *attr)
{
	const struct ibv_sa_path_rec *path = &id->path_record;

	attr->ah_attr = (struct ibv_ah_attr){
		.grh = {.dgid = path->dgid,
			.sgid_index = id->gid_index,
			.hop_limit = path->hop_limit,
			.traffic_class = id->tos},
		.src_path_bits = BRIDGE_PATH_BITS,
		.is_global = 1,
		.port_num = id->public.port_num,
	};
	attr->path_mtu = path->mtu;
	attr->dest_qp_num = be32toh(id->peer.qp_number);
	attr->max_dest_rd_atomic = id->responder_resources;
	return IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
	       IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
}

static int describe_rts(const struct id *id, struct ibv_qp_attr *attr)
{
	attr->timeout = id->ack_timeout;
	attr->retry_cnt = id->retry_count;
	attr->rnr_retry = id->peer.rnr_retry_count;
	attr->max_rd_atomic = id->initiator_depth;
	return IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
	       IBV_QP_MAX_QP_RD_ATOMIC;
}

static int describe(const struct id *id, enum ibv_qp_state state, struct ibv_qp_attr *attr,
		    int *mask)
{
	int error = check_device(&id->public);

	if (error)
		return error;
	if (state != IBV_QPS_INIT && state != IBV_QPS_RTR && state != IBV_QPS_RTS)
		return FAIL(EINVAL, "there are attributes for INIT, RTR and RTS only");
	if (state != IBV_QPS_INIT && !id->peer.version)
		return FAIL(EINVAL, "the peer has not been heard from yet");
	*attr = (struct ibv_qp_attr){.qp_state = state};
	if (state == IBV_QPS_INIT)
		*mask = describe_init(id, attr);
	else
		*mask = state == IBV_QPS_RTR ? describe_rtr(id, attr) : describe_rts(id, attr);
	return 0;
}

int rdma_init_qp_attr(struct rdma_cm_id *id, struct ibv_qp_attr *qp_attr, int *qp_attr_mask)
{
	int error = id_lock(id);

	error = error ? error : describe(id_of(id), qp_attr->qp_state, qp_attr, qp_attr_mask);
	return unlock_and_conclude(__func__, error);
}

static int move_qp(const struct id *id, struct ibv_qp *qp, enum ibv_qp_state state)
{
	struct ibv_qp_attr attr;
	int mask;
	int error = describe(id, state, &attr, &mask);

	return error ? error : from_verbs(ibv_modify_qp(qp, &attr, mask), "change the QP's state");
}

int queues_make_ready(struct id *id)
{
	struct ibv_qp *qp = id->public.qp;

	if (!qp)
		return 0;

	int error = move_qp(id, qp, IBV_QPS_INIT);

	error = error ? error : move_qp(id, qp, IBV_QPS_RTR);
	return error ? error : move_qp(id, qp, IBV_QPS_RTS);
}

static int create_cq(struct rdma_cm_id *id, uint32_t depth, struct ibv_comp_channel **channel,
		     struct ibv_cq **cq)
{
	*channel = ibv_create_comp_channel(id->verbs);
	if (*channel)
		*cq = ibv_create_cq(id->verbs, (int)MIN(MAX(depth, 1), INT_MAX), id, *channel, 0);
	return *cq ? 0 : FAIL_ERRNO("cannot make a completion queue");
}

static void destroy_cq(struct ibv_comp_channel **channel, struct ibv_cq **cq)
{
	if (*cq)
		ibv_destroy_cq(*cq);
	if (*channel)
		ibv_destroy_comp_channel(*channel);
	*cq = NULL;
	*channel = NULL;
}

static void destroy_cqs(struct rdma_cm_id *id)
{
	if (id->send_cq == id->recv_cq)
		id->send_cq = NULL;
	if (id->send_cq_channel == id->recv_cq_channel)
		id->send_cq_channel = NULL;
	destroy_cq(&id->send_cq_channel, &id->send_cq);
	destroy_cq(&id->recv_cq_channel, &id->recv_cq);
}

static uint32_t receive_depth(const struct ibv_qp_init_attr_ex *attr)
{
	struct ibv_srq_attr srq;

	return attr->srq && !ibv_query_srq(attr->srq, &srq) ? srq.max_wr : attr->cap.max_recv_wr;
}

static int supply_cqs(struct rdma_cm_id *id, struct ibv_qp_init_attr_ex *attr)
{
	int error = 0;

	if (!attr->send_cq && !id->send_cq)
		error = create_cq(id, attr->cap.max_send_wr, &id->send_cq_channel, &id->send_cq);
	if (!error && !attr->recv_cq && !id->recv_cq)
		error = create_cq(id, receive_depth(attr), &id->recv_cq_channel, &id->recv_cq);
	if (!attr->send_cq)
		attr->send_cq = id->send_cq;
	if (!attr->recv_cq)
		attr->recv_cq = id->recv_cq;
	return error;
}

static int build_qp(struct rdma_cm_id *id, struct ibv_qp_init_attr_ex *attr)
{
	struct ibv_qp *qp = ibv_create_qp_ex(id->verbs, attr);

	if (!qp)
		return FAIL_ERRNO("cannot make a QP");

	int error = move_qp(id_of(id), qp, IBV_QPS_INIT);

	if (error) {
		ibv_destroy_qp(qp);
		return error;
	}
	id->qp = qp;
	id->pd = qp->pd;
	return 0;
}

/* The caller's attributes change only if it succeeds. */
static int create_qp(struct rdma_cm_id *id, struct ibv_qp_init_attr_ex *given)
{
	struct ibv_qp_init_attr_ex attr = *given;
	int error = check_device(id);

	if (error)
		return error;
	if (id->qp)
		return FAIL(EINVAL, "the id has a QP already");
	if (!(attr.comp_mask & IBV_QP_INIT_ATTR_PD) || !attr.pd)
		attr.pd = id->pd;
	if (attr.pd->context != id->verbs)
		return FAIL(EINVAL, "the protection domain must be of the id's own context");
	attr.comp_mask |= IBV_QP_INIT_ATTR_PD;
	if (!attr.srq)
		attr.srq = id->srq;
	error = supply_cqs(id, &attr);
	error = error ? error : build_qp(id, &attr);
	if (error)
		destroy_cqs(id);
	else
		memcpy(given, &attr, sizeof(struct ibv_qp_init_attr));
	return error;
}

int rdma_create_qp_ex(struct rdma_cm_id *id, struct ibv_qp_init_attr_ex *qp_init_attr)
{
	int error = id_lock(id);

	return unlock_and_conclude(__func__, error ? error : create_qp(id, qp_init_attr));
}

int rdma_create_qp(struct rdma_cm_id *id, struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
	struct ibv_qp_init_attr_ex attr = {0};
	int error = id_lock(id);

	memcpy(&attr, qp_init_attr, sizeof(*qp_init_attr));
	attr.comp_mask = IBV_QP_INIT_ATTR_PD;
	attr.pd = pd;
	error = error ? error : create_qp(id, &attr);
	memcpy(qp_init_attr, &attr, sizeof(*qp_init_attr));
	return unlock_and_conclude(__func__, error);
}

/* Destroying waits for acks of the queues' events, and so is done without the lock. */
void rdma_destroy_qp(struct rdma_cm_id *id)
{
	mroce_verbs_lock();

	struct ibv_qp *qp = id->qp;

	id->qp = NULL;
	mroce_verbs_unlock();
	if (qp)
		ibv_destroy_qp(qp);
	destroy_cqs(id);
}

static int create_srq(struct rdma_cm_id *id, struct ibv_pd *pd, struct ibv_srq_init_attr *attr)
{
	int error = check_device(id);

	if (error)
		return error;
	if (id->srq)
		return FAIL(EINVAL, "the id has an SRQ already");
	id->srq = ibv_create_srq(pd ? pd : id->pd, attr);
	if (!id->srq)
		return FAIL_ERRNO("cannot make an SRQ");
	if (!id->qp)
		id->pd = id->srq->pd;
	return 0;
}

int rdma_create_srq(struct rdma_cm_id *id, struct ibv_pd *pd, struct ibv_srq_init_attr *attr)
{
	int error = id_lock(id);

	return unlock_and_conclude(__func__, error ? error : create_srq(id, pd, attr));
}

int rdma_create_srq_ex(struct rdma_cm_id *id, struct ibv_srq_init_attr_ex *attr)
{
	struct ibv_srq_init_attr basic = {attr->srq_context, attr->attr};
	struct ibv_pd *pd = attr->comp_mask & IBV_SRQ_INIT_ATTR_PD ? attr->pd : NULL;
	int error = id_lock(id);

	if (!error && attr->comp_mask & IBV_SRQ_INIT_ATTR_TYPE && attr->srq_type != IBV_SRQT_BASIC)
		error = FAIL(EOPNOTSUPP, "MetaRoCE has neither XRC nor tag matching");
	error = error ? error : create_srq(id, pd, &basic);
	attr->attr = basic.attr;
	return unlock_and_conclude(__func__, error);
}

void rdma_destroy_srq(struct rdma_cm_id *id)
{
	if (id->srq && !ibv_destroy_srq(id->srq))
		id->srq = NULL;
}
