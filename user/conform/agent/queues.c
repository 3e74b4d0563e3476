#include "queues.h"

#include <string.h>

#include "commands.h"
#include "objects.h"

#define CQ_DEPTH 4096
#define SRQ_DEPTH 256
#define QP_DEPTH 512
#define SGES 4
#define MAX_INLINE 4096
/* About what a device needs for an entry of a queue, without its buffers. */
#define ENTRY_BYTES 64
#define TAG_SHIFT 24
#define QP_NUMBER_MASK 0xffffff

static size_t queue_bytes(size_t depth, size_t sges, size_t inline_bytes)
{
	return depth * (ENTRY_BYTES + sges * sizeof(struct ibv_sge) + inline_bytes);
}

static uint32_t within(uint32_t wish, int limit)
{
	return limit > 0 && (uint32_t)limit < wish ? (uint32_t)limit : wish;
}

static struct object *make_pd(struct session *session, const char *name)
{
	struct object *object = object_begin(session, name, KIND_PD, 0);

	if (!object)
		return NULL;
	return object_finish(session, object, "ibv_alloc_pd", ibv_alloc_pd(session->context));
}

static struct object *make_cq(struct session *session, const char *name, uint32_t depth)
{
	struct object *object = object_begin(session, name, KIND_CQ, queue_bytes(depth, 0, 0));

	if (!object)
		return NULL;
	return object_finish(session, object, "ibv_create_cq",
			     ibv_create_cq(session->context, (int)depth, NULL, NULL, 0));
}

static bool is_missing_default(const struct session *session, const char *name, const char *usual)
{
	return !strcmp(name, usual) && !object_look_up(session, name);
}

struct ibv_pd *queues_find_pd(struct session *session)
{
	const char *name = request_text(&session->request, "pd", "pd");
	struct object *object = is_missing_default(session, name, "pd")
					? make_pd(session, name)
					: object_find(session, name, KIND_PD);

	return object ? object->pd : NULL;
}

struct ibv_cq *queues_find_cq(struct session *session, const char *name)
{
	struct object *object =
		is_missing_default(session, name, "cq")
			? make_cq(session, name, within(CQ_DEPTH, session->limits.max_cqe))
			: object_find(session, name, KIND_CQ);

	return object ? object->cq : NULL;
}

void command_pd(struct session *session, struct request *request)
{
	const char *name = request_text(request, "name", "pd");

	if (request_is_sound(request))
		make_pd(session, name);
}

void command_cq(struct session *session, struct request *request)
{
	const char *name = request_text(request, "name", "cq");
	uint32_t depth = request_amount(request, "depth", within(CQ_DEPTH, session->limits.max_cqe),
					MAX_DEPTH);
	struct object *object = request_is_sound(request) ? make_cq(session, name, depth) : NULL;

	if (object)
		request_answer(request, " depth=%d", object->cq->cqe);
}

/* ibv_create_srq() ignores a limit, so that takes a second call. */
static struct ibv_srq *create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *init, uint32_t limit)
{
	struct ibv_srq *srq = ibv_create_srq(pd, init);
	struct ibv_srq_attr attr = {.srq_limit = limit};
	int error = srq && limit ? ibv_modify_srq(srq, &attr, IBV_SRQ_LIMIT) : 0;

	if (!error)
		return srq;
	ibv_destroy_srq(srq);
	errno = error;
	return NULL;
}

void command_srq(struct session *session, struct request *request)
{
	const char *name = request_text(request, "name", "srq");
	struct ibv_pd *pd = queues_find_pd(session);
	uint32_t limit = request_amount(request, "limit", 0, MAX_DEPTH);
	struct ibv_srq_init_attr init = {0};

	init.attr.max_wr = request_amount(request, "depth", SRQ_DEPTH, MAX_DEPTH);
	init.attr.max_sge = request_amount(request, "sges",
					   within(SGES, session->limits.max_srq_sge), MAX_SGES);
	if (request_is_sound(request) && !session->limits.max_srq)
		request_fail(request, EOPNOTSUPP, "the device has no SRQs");

	struct object *object = object_begin(session, name, KIND_SRQ,
					     queue_bytes(init.attr.max_wr, init.attr.max_sge, 0));

	if (object &&
	    object_finish(session, object, "ibv_create_srq", create_srq(pd, &init, limit)))
		request_answer(request, " depth=%u", init.attr.max_wr);
}

static void read_qp(struct session *session, struct request *request,
		    struct ibv_qp_init_attr_ex *init)
{
	static const struct word types[] = {{"driver", IBV_QPT_DRIVER}, {"rc", IBV_QPT_RC}, {0}};
	const char *cq = request_text(request, "cq", "cq");
	struct object *srq = request_has(request, "srq") ? object_named(session, KIND_SRQ) : NULL;
	uint32_t depth = within(QP_DEPTH, session->limits.max_qp_wr);
	struct ibv_qp_cap *cap = &init->cap;

	init->qp_type = (enum ibv_qp_type)request_word(request, "type", (int)init->qp_type, types);
	init->comp_mask |= IBV_QP_INIT_ATTR_PD;
	if (!init->pd || request_has(request, "pd"))
		init->pd = queues_find_pd(session);
	init->send_cq = queues_find_cq(session, request_text(request, "send_cq", cq));
	init->recv_cq = queues_find_cq(session, request_text(request, "recv_cq", cq));
	init->srq = srq ? srq->srq : NULL;
	init->sq_sig_all = request_switch(request, "signal_all", false);
	cap->max_send_wr = request_amount(request, "send_depth", depth, MAX_DEPTH);
	cap->max_recv_wr = request_amount(request, "recv_depth", srq ? 0 : depth, MAX_DEPTH);
	cap->max_send_sge =
		request_amount(request, "sges", within(SGES, session->limits.max_sge), MAX_SGES);
	cap->max_recv_sge = srq ? 0 : cap->max_send_sge;
	cap->max_inline_data = request_amount(request, "inline", 0, MAX_INLINE);
}

static void make_qp(struct session *session, struct request *request,
		    struct ibv_qp_init_attr_ex *init)
{
	const char *name = request_text(request, "name", request->verb);
	const struct ibv_qp_cap *cap = &init->cap;

	read_qp(session, request, init);
	if (!request_is_sound(request))
		return;

	struct object *object = object_begin(
		session, name, KIND_QP,
		queue_bytes(cap->max_send_wr, cap->max_send_sge, cap->max_inline_data) +
			queue_bytes(cap->max_recv_wr, cap->max_recv_sge, 0));

	if (object && object_finish(session, object, "ibv_create_qp_ex",
				    ibv_create_qp_ex(session->context, init)))
		request_answer(request, " qpn=%u send_depth=%u recv_depth=%u inline=%u",
			       object->qp->qp_num, cap->max_send_wr, cap->max_recv_wr,
			       cap->max_inline_data);
}

void command_qp(struct session *session, struct request *request)
{
	make_qp(session, request, &(struct ibv_qp_init_attr_ex){.qp_type = IBV_QPT_DRIVER});
}

/* §10.6.1 */
void command_tag(struct session *session, struct request *request)
{
	uint32_t tag = (uint32_t)request_number(request, "tag", 1, UINT8_MAX);
	struct object *first = request_has(request, "qpn") ? NULL : object_named(session, KIND_QP);
	uint32_t number = first ? first->qp->qp_num & QP_NUMBER_MASK
				: (uint32_t)request_number(request, "qpn", 0, QP_NUMBER_MASK);
	struct ibv_qp_init_attr_ex init = {
		.qp_type = first ? first->qp->qp_type : IBV_QPT_DRIVER,
		.pd = first ? first->qp->pd : NULL,
		.comp_mask = IBV_QP_INIT_ATTR_CREATE_FLAGS,
		.create_flags = IBV_QP_CREATE_SOURCE_QPN,
		.source_qpn = tag << TAG_SHIFT | number,
	};

	make_qp(session, request, &init);
}
