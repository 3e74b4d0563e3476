/* Making, resizing and destroying completion queues. */
#include "verbs/ibverbs/cq.h"

#include "verbs/ibverbs/async.h"

static void release_cq(struct object *object)
{
	struct cq *cq = CONTAINER_OF(object, struct cq, object);

	if (cq->ibv.channel)
		channel_remove_cq(cq);
	mroce_cq_destroy(cq->mroce);
}

static int check_depth(uint32_t depth)
{
	if (!depth || depth > MROCE_MAX_CQ_DEPTH)
		return FAIL(EINVAL, "a completion queue has 1 to %d entries, not %d",
			    MROCE_MAX_CQ_DEPTH, (int)depth);
	return 0;
}

static int check_attributes(struct ibv_context *context, const struct ibv_cq_init_attr_ex *attr)
{
	if (attr->comp_vector >= (uint32_t)context->num_comp_vectors)
		return FAIL(EINVAL, "the only completion vector is 0");
	if (attr->wc_flags & ~(uint64_t)IBV_WC_STANDARD_FLAGS)
		return FAIL(EOPNOTSUPP,
			    "completions have only the standard fields, and no timestamp");
	if (attr->comp_mask & ~(uint32_t)IBV_CQ_INIT_ATTR_MASK_FLAGS ||
	    (attr->comp_mask && attr->flags & ~(uint32_t)IBV_CREATE_CQ_ATTR_SINGLE_THREADED))
		return FAIL(EOPNOTSUPP,
			    "a completion queue cannot have a parent domain, or ignore an overrun");
	return check_depth(attr->cqe);
}

static int set_up(struct cq *cq, struct ibv_context *context,
		  const struct ibv_cq_init_attr_ex *attr)
{
	cq->ibv = (struct ibv_cq){
		.context = context,
		.cq_context = attr->cq_context,
		.cqe = (int)round_up_to_power_of_two(attr->cqe),
		.mutex = PTHREAD_MUTEX_INITIALIZER,
		.cond = PTHREAD_COND_INITIALIZER,
	};
	cq->members.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	cq_extend(cq);

	int error = from_mroce(
		mroce_cq_create(session_of(context)->mroce,
				MROCE_OPTIONS(mroce_cq_options, .depth = attr->cqe,
					      .flags = attr->channel ? 0 : MROCE_CQ_POLL_ONLY),
				&cq->mroce));

	return error || !attr->channel ? error : channel_add_cq(attr->channel, cq);
}

struct ibv_cq_ex *cq_create_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr)
{
	int error = session_enter(context);

	error = error ? error : check_attributes(context, attr);

	struct cq *cq = error ? NULL : OBJECT_CREATE(context, OBJECT_CQ, struct cq, release_cq);

	if (!cq) {
		session_leave("ibv_create_cq", error ? error : -ENOMEM);
		return NULL;
	}
	return object_leave("ibv_create_cq", &cq->object, set_up(cq, context, attr)) ? &cq->extended
										     : NULL;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
			     struct ibv_comp_channel *channel, int comp_vector)
{
	return ibv_cq_ex_to_cq(cq_create_ex(
		context, &(struct ibv_cq_init_attr_ex){.cqe = (uint32_t)cqe,
						       .cq_context = cq_context,
						       .channel = channel,
						       .comp_vector = (uint32_t)comp_vector}));
}

/* A queue never shrinks, which ibv_resize_cq(3) allows. */
int ibv_resize_cq(struct ibv_cq *cq, int cqe)
{
	int error = session_enter(cq->context);

	error = error ? error : check_depth((uint32_t)cqe);
	error = error ? error : from_mroce(mroce_cq_grow(cq_of(cq)->mroce, (uint32_t)cqe));
	if (!error && cqe > cq->cqe)
		cq->cqe = (int)round_up_to_power_of_two((uint32_t)cqe);
	return session_leave(__func__, error);
}

int ibv_destroy_cq(struct ibv_cq *cq)
{
	struct cq *self = cq_of(cq);

	if (!session_enter(cq->context) && cq->channel && !self->object.users)
		channel_mute_cq(self);
	mroce_verbs_unlock();
	return object_destroy(__func__, &self->object);
}

/* The wire has no bit for a solicited event, so every completion counts as one. */
int cq_notify(struct ibv_cq *cq, int solicited_only UNUSED)
{
	int error = session_check(cq->context);

	if (!error && cq->channel)
		error = from_mroce(mroce_cq_notify(cq_of(cq)->mroce));
	return error ? report("ibv_req_notify_cq", error) : 0;
}

void ibv_ack_cq_events(struct ibv_cq *cq, unsigned int nevents)
{
	object_acknowledge(&cq_of(cq)->object, nevents);
}

void cq_on_overflow(struct session *session, const struct mroce_cq *overflowed)
{
	struct context *context;
	struct object *object;

	LIST_FOREACH(context, &session->contexts, link) {
		LIST_FOREACH(object, &context->objects, link) {
			struct cq *cq = object->memory;

			if (object->kind == OBJECT_CQ && cq->mroce == overflowed)
				async_raise(object, IBV_EVENT_CQ_ERR, &cq->ibv);
		}
	}
}
