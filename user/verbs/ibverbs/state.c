/* A pair's state as the program sees it, and what changes that from outside. */
#include <stdio.h>

#include "verbs/ibverbs/async.h"
#include "verbs/ibverbs/port.h"
#include "verbs/ibverbs/qp.h"

static void store_state(struct qp *qp, enum ibv_qp_state state)
{
	__atomic_store_n(&qp_ibv(qp)->state, state, __ATOMIC_RELEASE);
}

void qp_note_failure(struct qp *qp)
{
	if (qp_state(qp) == IBV_QPS_ERR)
		return;
	store_state(qp, IBV_QPS_ERR);
	mroce_tag_hold_sends(qp->tag, false);
	if (qp_ibv(qp)->srq)
		async_raise(&qp->object, IBV_EVENT_QP_LAST_WQE_REACHED, qp_ibv(qp));
}

static void record_state(struct pair *pair, enum ibv_qp_state state)
{
	struct qp *qp;

	pair->state = state;
	if (state != IBV_QPS_SQD)
		session_stop_watch(&pair->drain_watch);
	LIST_FOREACH(qp, &pair->tags, link) {
		if (state == IBV_QPS_ERR)
			qp_note_failure(qp);
		else if (state == IBV_QPS_RESET || qp_state(qp) != IBV_QPS_ERR)
			store_state(qp, state);
	}
}

/* Only the program's own calls come here, and the daemon has no event for those. */
void pair_set_state(struct pair *pair, enum ibv_qp_state state)
{
	record_state(pair, state);
	if (state == IBV_QPS_ERR && pair->claimant)
		pair->claimant->on_qp_flushed(pair->claimant);
}

/* A program that has yet to move its QP to RTS does not expect the peer to make that fail. */
static void note_end_by_peer(struct pair *pair)
{
	if (!pair->claimant || pair->state >= IBV_QPS_RTS)
		record_state(pair, IBV_QPS_ERR);
}

int pair_refresh(struct pair *pair)
{
	struct mroce_qp_info info = {.size = sizeof(info)};
	struct qp *qp;

	if (pair->state == IBV_QPS_RESET || pair->state == IBV_QPS_ERR)
		return 0;

	int error = from_mroce(mroce_qp_query(pair->mroce, &info));

	if (error == -EPIPE)
		record_state(pair, IBV_QPS_ERR);
	else if (info.state >= MROCE_QP_CLOSED)
		note_end_by_peer(pair);
	LIST_FOREACH(qp, &pair->tags, link) {
		if (info.ended_tags[qp_tag_number(qp) / 64] >> qp_tag_number(qp) % 64 & 1)
			qp_note_failure(qp);
	}
	/* The daemons have chosen it. */
	if (info.mtu && !pair->is_attached)
		pair->attr.path_mtu = (enum ibv_mtu)(__builtin_ctz(info.mtu / mtu_bytes(0)));
	return error == -EPIPE ? 0 : error;
}

bool pair_hold_sends(struct pair *pair, bool is_held)
{
	uint32_t unfinished = 0;
	struct qp *qp;

	LIST_FOREACH(qp, &pair->tags, link) {
		if (qp_state(qp) != IBV_QPS_ERR)
			unfinished += mroce_tag_hold_sends(qp->tag, is_held);
	}
	return unfinished;
}

static void check_drained(struct watch *watch)
{
	struct pair *pair = CONTAINER_OF(watch, struct pair, drain_watch);
	struct qp *qp;

	if (pair_hold_sends(pair, true))
		return;
	session_stop_watch(watch);
	LIST_FOREACH(qp, &pair->tags, link)
		async_raise(&qp->object, IBV_EVENT_SQ_DRAINED, qp_ibv(qp));
}

static enum ibv_event_type failure_type(const struct mroce_event *event)
{
	if (event->flags & MROCE_EVENT_REMOTE_ACCESS)
		return IBV_EVENT_QP_ACCESS_ERR;
	return event->flags & MROCE_EVENT_INVALID_REQUEST ? IBV_EVENT_QP_REQ_ERR
							  : IBV_EVENT_QP_FATAL;
}

static void on_failure(struct pair *pair, const struct mroce_event *event)
{
	struct qp *qp;

	if (report_is_switched_on(VERBS_VERBOSE))
		report_line("QP %#x: %s", mroce_qp_number(pair->mroce), event->message);
	LIST_FOREACH(qp, &pair->tags, link) {
		bool is_cause = qp_tag_number(qp) == event->tag;

		if (!is_cause && event->type == MROCE_EVENT_TAG_ERROR)
			continue;
		async_raise(&qp->object, is_cause ? failure_type(event) : IBV_EVENT_QP_FATAL,
			    qp_ibv(qp));
		qp_note_failure(qp);
	}
}

static void on_event(struct bridge_owner *owner, const struct mroce_event *event)
{
	struct pair *pair = CONTAINER_OF(owner, struct pair, owner);

	if (event->type == MROCE_EVENT_QP_ERROR || event->type == MROCE_EVENT_TAG_ERROR)
		on_failure(pair, event);
	if (event->type == MROCE_EVENT_QP_ERROR)
		record_state(pair, IBV_QPS_ERR);
	if (event->type == MROCE_EVENT_DISCONNECTED || event->type == MROCE_EVENT_PEER_LOST)
		note_end_by_peer(pair);
	if (pair->claimant)
		pair->claimant->on_event(pair->claimant, event);
}

void pair_listen(struct pair *pair)
{
	pair->owner.on_event = on_event;
	pair->drain_watch.check = check_drained;
}

void qps_on_daemon_lost(struct context *context)
{
	struct mroce_event event = {.size = sizeof(event), .type = MROCE_EVENT_PEER_LOST};
	struct object *object;

	snprintf(event.message, sizeof(event.message), "this host's mroced has gone");
	LIST_FOREACH(object, &context->objects, link) {
		struct qp *qp = object->memory;

		if (object->kind != OBJECT_QP)
			continue;
		event.qp = qp->pair->mroce;
		record_state(qp->pair, IBV_QPS_ERR);
		if (!qp_tag_number(qp))
			on_event(&qp->pair->owner, &event);
	}
}

static void set_claimant(struct pair *pair, struct bridge_owner *claimant)
{
	__atomic_store_n(&pair->claimant, claimant, __ATOMIC_RELEASE);
}

struct ibv_qp *mroce_verbs_claim(struct ibv_context *context, uint32_t qp_num,
				 struct bridge_owner *owner, struct mroce_qp **qp)
{
	struct qp *found = session_check(context) ? NULL : qp_find(session_of(context), qp_num);

	if (!found || qp_tag_number(found) || found->pair->claimant || found->pair->is_attached)
		return NULL;
	set_claimant(found->pair, owner);
	*qp = found->pair->mroce;
	return qp_ibv(found);
}

void mroce_verbs_release(struct ibv_qp *qp)
{
	set_claimant(qp_of(qp)->pair, NULL);
}

void pair_end_claim(struct pair *pair)
{
	struct bridge_owner *claimant = pair->claimant;

	set_claimant(pair, NULL);
	if (claimant)
		claimant->on_qp_gone(claimant);
}
