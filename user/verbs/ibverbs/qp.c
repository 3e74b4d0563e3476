/* Making, describing and destroying queue pairs and their tags. */
#include "verbs/ibverbs/qp.h"

#include <stdlib.h>

#include "verbs/ibverbs/batch.h"
#include "verbs/ibverbs/cq.h"
#include "verbs/ibverbs/memory.h"
#include "verbs/ibverbs/srq.h"

#define KNOWN_ATTRIBUTES \
	(IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_CREATE_FLAGS | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS)
/* How many receives a tag may hold of an SRQ's: one for each message that it can track. */
#define DRAWN_RECEIVES 512

struct qp *qp_find(struct session *session, uint32_t qp_num)
{
	uint64_t *key = registry_find(&session->qps, qp_num);

	return key ? CONTAINER_OF(key, struct qp, key) : NULL;
}

static void count_uses(const struct ibv_qp *qp, uint32_t change)
{
	pd_of(qp->pd)->object.users += change;
	cq_of(qp->send_cq)->object.users += change;
	cq_of(qp->recv_cq)->object.users += change;
	if (qp->srq)
		srq_of(qp->srq)->object.users += change;
}

/* §10.6.3: the pair goes with the last of its tags. */
static void leave_pair(struct qp *qp)
{
	struct pair *pair = qp->pair;

	LIST_REMOVE(qp, link);
	if (!qp_tag_number(qp))
		pair_end_claim(pair);
	if (!LIST_EMPTY(&pair->tags)) {
		/* A tag cannot be taken from a QP that is connecting, which nobody now waits for.
		 */
		if (mroce_tag_destroy(qp->tag) == -EBUSY && !mroce_qp_flush(pair->mroce)) {
			pair_set_state(pair, IBV_QPS_ERR);
			mroce_tag_destroy(qp->tag);
		}
		return;
	}
	session_stop_watch(&pair->drain_watch);
	mroce_qp_destroy(pair->mroce);
	paths_clear(&pair->paths);
	free(pair);
}

static void release_qp(struct object *object)
{
	struct qp *qp = CONTAINER_OF(object, struct qp, object);

	if (qp->key)
		registry_remove(&object->context->session->qps, &qp->key);
	if (qp->pair)
		leave_pair(qp);
	members_remove(&cq_of(qp_ibv(qp)->send_cq)->members, &qp->in_send_cq);
	members_remove(&cq_of(qp_ibv(qp)->recv_cq)->members, &qp->in_receive_cq);
	batch_destroy(qp->batch);
	count_uses(qp_ibv(qp), (uint32_t)-1);
}

static uint32_t create_flags(const struct ibv_qp_init_attr_ex *attr)
{
	return attr->comp_mask & IBV_QP_INIT_ATTR_CREATE_FLAGS ? attr->create_flags : 0;
}

static int check_kind(const struct ibv_qp_init_attr_ex *attr)
{
	if (attr->qp_type != IBV_QPT_RC && attr->qp_type != IBV_QPT_DRIVER)
		return FAIL(EOPNOTSUPP, "MetaRoCE has only RC and DRIVER queue pairs, and no UD, "
					"UC, XRC or raw ones");
	if (attr->comp_mask & ~(uint32_t)KNOWN_ATTRIBUTES ||
	    create_flags(attr) & ~(uint32_t)IBV_QP_CREATE_SOURCE_QPN)
		return FAIL(EOPNOTSUPP, "comp_mask or create_flags asks for what MetaRoCE lacks");
	return 0;
}

/* §10.6.1: finds the pair that a further tag is for. Any of its tags may be all that is left. */
static int find_pair(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr,
		     struct pair **pair)
{
	uint32_t number = attr->source_qpn & QP_NUMBER_MASK;
	struct qp *other = NULL;

	for (uint32_t tag = 0; tag < MROCE_MAX_TAGS && !other; tag++)
		other = qp_find(session_of(context), make_qp_num(number, tag));
	if (!other || qp_ibv(other)->context != context)
		return FAIL(EINVAL, "source_qpn names QP %#x, which this ibv_context does not have",
			    number);
	if (attr->comp_mask & IBV_QP_INIT_ATTR_PD && attr->pd != qp_ibv(other)->pd)
		return FAIL(EINVAL, "a tag must have its QP's protection domain");
	if (attr->qp_type != qp_ibv(other)->qp_type)
		return FAIL(EINVAL, "a tag must have its QP's type");
	if (other->pair->state != IBV_QPS_RESET)
		return FAIL(EINVAL, "tags can be added only in the RESET state");
	if (qp_find(session_of(context), attr->source_qpn))
		return FAIL(EEXIST, "the QP has tag %u already",
			    attr->source_qpn >> QP_NUMBER_BITS);
	attr->comp_mask |= IBV_QP_INIT_ATTR_PD;
	attr->pd = qp_ibv(other)->pd;
	*pair = other->pair;
	return 0;
}

static int check_parts(struct ibv_context *context, const struct ibv_qp_init_attr_ex *attr)
{
	if (!(attr->comp_mask & IBV_QP_INIT_ATTR_PD) || !attr->pd || !attr->send_cq ||
	    !attr->recv_cq)
		return FAIL(EINVAL, "a QP needs a protection domain, a send_cq and a recv_cq");
	if (attr->pd->context != context || attr->send_cq->context != context ||
	    attr->recv_cq->context != context)
		return FAIL(EINVAL, "the protection domain or a completion queue belongs to "
				    "another ibv_context");
	if (attr->srq && attr->srq->pd != attr->pd)
		return FAIL(EINVAL, "a QP and its SRQ must have the same protection domain");
	return 0;
}

static uint32_t queue_flags(const struct ibv_qp *qp)
{
	return MROCE_QUEUE_EMPTY_WRITES |
	       (qp->qp_type == IBV_QPT_RC ? MROCE_QUEUE_ORDERED_DATA : 0u) |
	       (session_of(qp->context)->is_ordered ? MROCE_QUEUE_SERIAL_WRITES : 0u);
}

static struct mroce_tag_options tag_options(const struct ibv_qp *qp, const struct ibv_qp_cap *cap)
{
	uint32_t send_buffers = MAX(cap->max_send_sge, 1);

	return (struct mroce_tag_options){
		.size = sizeof(struct mroce_tag_options),
		.send_cq = cq_of(qp->send_cq)->mroce,
		.receive_cq = cq_of(qp->recv_cq)->mroce,
		.srq = qp->srq ? srq_of(qp->srq)->mroce : NULL,
		.send_depth = MAX(cap->max_send_wr, 1),
		.receive_depth = qp->srq ? DRAWN_RECEIVES : MAX(cap->max_recv_wr, 1),
		.flags = queue_flags(qp),
		.max_send_buffers = send_buffers,
		.max_receive_buffers = qp->srq ? 1 : MAX(cap->max_recv_sge, 1),
		/* Inline bytes lie where the buffers' descriptions would. */
		.max_inline =
			MAX(cap->max_inline_data, send_buffers * (uint32_t)sizeof(struct ibv_sge)),
	};
}

static struct ibv_qp_cap granted(const struct mroce_tag_options *options)
{
	return (struct ibv_qp_cap){
		.max_send_wr = round_up_to_power_of_two(options->send_depth),
		.max_recv_wr = options->srq ? 0 : round_up_to_power_of_two(options->receive_depth),
		.max_send_sge = options->max_send_buffers,
		.max_recv_sge = options->srq ? 0 : options->max_receive_buffers,
		.max_inline_data = options->max_inline,
	};
}

static int create_pair(struct qp *qp, const struct mroce_tag_options *tag, struct pair **created)
{
	struct pair *pair = calloc(1, sizeof(*pair));

	if (!pair)
		return FAIL(ENOMEM, "out of memory");

	struct mroce_qp_options options = {
		.size = sizeof(options),
		.send_cq = tag->send_cq,
		.receive_cq = tag->receive_cq,
		.user = &pair->owner,
		.send_depth = tag->send_depth,
		.receive_depth = tag->receive_depth,
		.srq = tag->srq,
		.flags = tag->flags,
		.max_send_buffers = tag->max_send_buffers,
		.max_receive_buffers = tag->max_receive_buffers,
		.max_inline = tag->max_inline,
		.profile = getenv(VERBS_PROFILE),
		.domain = qp_ibv(qp)->pd->handle,
		.number_bits = (uint32_t)__builtin_popcount(QP_NUMBER_MASK),
	};
	int error = from_mroce(
		mroce_qp_create(qp->object.context->session->mroce, &options, &pair->mroce));

	if (error) {
		free(pair);
		return error;
	}
	pair_listen(pair);
	qp->tag = mroce_qp_first_tag(pair->mroce);
	*created = pair;
	return 0;
}

static int enlist(struct qp *qp)
{
	const struct ibv_qp *ibv = qp_ibv(qp);
	int error = members_add(&cq_of(ibv->send_cq)->members, &qp->in_send_cq, ibv->qp_num);

	if (!error && ibv->recv_cq != ibv->send_cq)
		error = members_add(&cq_of(ibv->recv_cq)->members, &qp->in_receive_cq, ibv->qp_num);
	qp->key = ibv->qp_num;
	error = error ? error : registry_add(&session_of(ibv->context)->qps, &qp->key);
	if (error)
		qp->key = 0;
	return error;
}

static int set_up(struct qp *qp, struct pair *pair, const struct ibv_qp_init_attr_ex *attr)
{
	struct ibv_qp *ibv = qp_ibv(qp);
	uint32_t tag = pair ? attr->source_qpn >> QP_NUMBER_BITS : 0;

	*ibv = (struct ibv_qp){
		.context = attr->pd->context,
		.qp_context = attr->qp_context,
		.pd = attr->pd,
		.send_cq = attr->send_cq,
		.recv_cq = attr->recv_cq,
		.srq = attr->srq,
		.qp_type = attr->qp_type,
		.mutex = PTHREAD_MUTEX_INITIALIZER,
		.cond = PTHREAD_COND_INITIALIZER,
	};
	count_uses(ibv, 1);

	struct mroce_tag_options options = tag_options(ibv, &attr->cap);
	int error = pair ? from_mroce(mroce_tag_create(pair->mroce, tag, &options, &qp->tag))
			 : create_pair(qp, &options, &pair);

	if (error)
		return error;
	qp->pair = pair;
	LIST_INSERT_HEAD(&pair->tags, qp, link);
	qp->cap = granted(&options);
	qp->signals_all = attr->sq_sig_all;
	ibv->handle = ibv->qp_num = make_qp_num(mroce_qp_number(pair->mroce), tag);
	error = enlist(qp);
	if (!error && attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS)
		error = batch_create(qp, attr->send_ops_flags);
	return error;
}

/* A program with older headers has a shorter struct, so only the fields that it names are read. */
static struct ibv_qp_init_attr_ex read_attributes(const struct ibv_qp_init_attr_ex *attr)
{
	struct ibv_qp_init_attr_ex known = {.comp_mask = attr->comp_mask};

	*(struct ibv_qp_init_attr *)&known = *(const struct ibv_qp_init_attr *)attr;
	known.comp_mask = attr->comp_mask;
	known.pd = attr->comp_mask & IBV_QP_INIT_ATTR_PD ? attr->pd : NULL;
	known.create_flags = create_flags(attr);
	known.source_qpn = known.create_flags & IBV_QP_CREATE_SOURCE_QPN ? attr->source_qpn : 0;
	known.send_ops_flags =
		attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS ? attr->send_ops_flags : 0;
	return known;
}

struct ibv_qp *qp_create_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
	struct ibv_qp_init_attr_ex known = read_attributes(attr);
	struct pair *pair = NULL;
	int error = session_enter(context);

	error = error ? error : check_kind(&known);
	if (!error && known.create_flags & IBV_QP_CREATE_SOURCE_QPN)
		error = find_pair(context, &known, &pair);
	error = error ? error : check_parts(context, &known);

	struct qp *qp = error ? NULL : OBJECT_CREATE(context, OBJECT_QP, struct qp, release_qp);

	if (!qp) {
		session_leave("ibv_create_qp", error ? error : -ENOMEM);
		return NULL;
	}
	if (!object_leave("ibv_create_qp", &qp->object, set_up(qp, pair, &known)))
		return NULL;
	attr->cap = qp->cap;
	return qp_ibv(qp);
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
	struct ibv_qp_init_attr_ex attr = {0};

	*(struct ibv_qp_init_attr *)&attr = *qp_init_attr;
	attr.comp_mask = IBV_QP_INIT_ATTR_PD;
	attr.pd = pd;

	struct ibv_qp *qp = qp_create_ex(pd->context, &attr);

	qp_init_attr->cap = attr.cap;
	return qp;
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
	return object_destroy(__func__, &qp_of(qp)->object);
}

struct ibv_qp_ex *ibv_qp_to_qp_ex(struct ibv_qp *qp)
{
	return qp_of(qp)->batch ? &qp_of(qp)->extended : NULL;
}

static void describe(struct qp *qp, struct ibv_qp_attr *attr, struct ibv_qp_init_attr *init_attr)
{
	const struct ibv_qp *ibv = qp_ibv(qp);
	const struct mroce_sequence *sequence = &qp->sequence;

	*attr = qp->pair->attr;
	attr->qp_state = attr->cur_qp_state = ibv->state;
	attr->sq_psn = (uint32_t)sequence->send_csn << 16 | sequence->send_msn;
	attr->rq_psn = (uint32_t)sequence->receive_csn << 16 | sequence->receive_msn;
	attr->cap = qp->cap;
	attr->sq_draining = ibv->state == IBV_QPS_SQD && pair_hold_sends(qp->pair, true);
	if (init_attr)
		*init_attr = (struct ibv_qp_init_attr){ibv->qp_context, ibv->send_cq, ibv->recv_cq,
						       ibv->srq,	qp->cap,      ibv->qp_type,
						       qp->signals_all};
}

int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask UNUSED,
		 struct ibv_qp_init_attr *init_attr)
{
	int error = session_enter(qp->context);

	error = error ? error : pair_refresh(qp_of(qp)->pair);
	if (!error)
		describe(qp_of(qp), attr, init_attr);
	return session_leave(__func__, error);
}

/* Even with `mroce run --ordered`, only a Write's end lands in order. */
int ibv_query_qp_data_in_order(struct ibv_qp *qp UNUSED, enum ibv_wr_opcode op UNUSED,
			       uint32_t flags UNUSED)
{
	return 0;
}
