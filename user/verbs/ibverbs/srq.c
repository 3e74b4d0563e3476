#include "verbs/ibverbs/srq.h"

#include "verbs/ibverbs/async.h"
#include "verbs/ibverbs/memory.h"

static void release_srq(struct object *object)
{
	struct srq *srq = CONTAINER_OF(object, struct srq, object);

	session_stop_watch(&srq->limit_watch);
	mroce_srq_destroy(srq->mroce);
	pd_of(srq->ibv.pd)->object.users--;
}

static bool is_below_limit(struct srq *srq)
{
	uint32_t limit = __atomic_load_n(&srq->attr.srq_limit, __ATOMIC_RELAXED);

	return limit && mroce_srq_count(srq->mroce) < limit;
}

static void set_limit(struct srq *srq, uint32_t limit)
{
	__atomic_store_n(&srq->attr.srq_limit, limit, __ATOMIC_RELAXED);
	if (limit)
		session_start_watch(session_of(srq->ibv.context), &srq->limit_watch);
	else
		session_stop_watch(&srq->limit_watch);
}

void srq_check_limit(struct srq *srq)
{
	if (!is_below_limit(srq))
		return;
	mroce_verbs_lock();
	if (is_below_limit(srq)) {
		set_limit(srq, 0);
		async_raise(&srq->object, IBV_EVENT_SRQ_LIMIT_REACHED, &srq->ibv);
	}
	mroce_verbs_unlock();
}

static void check_limit(struct watch *watch)
{
	srq_check_limit(CONTAINER_OF(watch, struct srq, limit_watch));
}

static int set_up(struct srq *srq, struct ibv_pd *pd, struct ibv_srq_init_attr *init)
{
	struct mroce_srq_options options = {sizeof(options), MAX(init->attr.max_wr, 1),
					    MAX(init->attr.max_sge, 1)};

	srq->ibv = (struct ibv_srq){
		.context = pd->context,
		.srq_context = init->srq_context,
		.pd = pd,
		.mutex = PTHREAD_MUTEX_INITIALIZER,
		.cond = PTHREAD_COND_INITIALIZER,
	};
	srq->limit_watch.check = check_limit;
	pd_of(pd)->object.users++;

	int error =
		from_mroce(mroce_srq_create(session_of(pd->context)->mroce, &options, &srq->mroce));

	if (error)
		return error;
	init->attr.max_wr = srq->attr.max_wr = round_up_to_power_of_two(options.depth);
	init->attr.max_sge = srq->attr.max_sge = options.max_buffers;
	return 0;
}

struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *srq_init_attr)
{
	int error = session_enter(pd->context);
	struct srq *srq =
		error ? NULL : OBJECT_CREATE(pd->context, OBJECT_SRQ, struct srq, release_srq);

	if (!srq) {
		session_leave(__func__, error ? error : -ENOMEM);
		return NULL;
	}
	return object_leave(__func__, &srq->object, set_up(srq, pd, srq_init_attr)) ? &srq->ibv
										    : NULL;
}

static int check_extended(struct ibv_context *context, const struct ibv_srq_init_attr_ex *attr)
{
	if (attr->comp_mask & ~(uint32_t)(IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD) ||
	    (attr->comp_mask & IBV_SRQ_INIT_ATTR_TYPE && attr->srq_type != IBV_SRQT_BASIC))
		return FAIL(EOPNOTSUPP, "MetaRoCE has no XRC and no tag matching");
	if (!(attr->comp_mask & IBV_SRQ_INIT_ATTR_PD) || !attr->pd)
		return FAIL(EINVAL, "an SRQ needs a protection domain");
	return object_check_context(&pd_of(attr->pd)->object, context, "protection domain");
}

struct ibv_srq *srq_create_ex(struct ibv_context *context, struct ibv_srq_init_attr_ex *attr)
{
	if (report("ibv_create_srq_ex", check_extended(context, attr)))
		return NULL;
	/* The one struct starts with the other. */
	return ibv_create_srq(attr->pd, (struct ibv_srq_init_attr *)attr);
}

static int modify(struct srq *srq, const struct ibv_srq_attr *attr, int mask)
{
	if (mask & IBV_SRQ_MAX_WR)
		return FAIL(EOPNOTSUPP, "an SRQ cannot be resized");
	if (mask & ~IBV_SRQ_LIMIT || (mask && attr->srq_limit > srq->attr.max_wr))
		return FAIL(EINVAL, "the mask has an unknown bit, or the limit is above max_wr");
	if (mask)
		set_limit(srq, attr->srq_limit);
	return 0;
}

int ibv_modify_srq(struct ibv_srq *srq, struct ibv_srq_attr *srq_attr, int srq_attr_mask)
{
	int error = session_enter(srq->context);

	return session_leave(__func__,
			     error ? error : modify(srq_of(srq), srq_attr, srq_attr_mask));
}

int ibv_query_srq(struct ibv_srq *srq, struct ibv_srq_attr *srq_attr)
{
	int error = session_enter(srq->context);

	*srq_attr = srq_of(srq)->attr;
	return session_leave(__func__, error);
}

int ibv_destroy_srq(struct ibv_srq *srq)
{
	return object_destroy(__func__, &srq_of(srq)->object);
}
