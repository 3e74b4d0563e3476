/* Queue pairs. Each struct ibv_qp is one tag of a pair (§10.6), and most pairs have only tag 0. */
#pragma once

#include "verbs/ibverbs/members.h"
#include "verbs/ibverbs/object.h"
#include "verbs/ibverbs/paths.h"

#define QP_MAX_READS 128
#define QP_NUMBER_BITS 24
#define QP_NUMBER_MASK ((1u << QP_NUMBER_BITS) - 1)
#define QP_SETTINGS_BYTES 256

/* What a pair's tags share (table 10.1). */
struct pair {
	struct bridge_owner owner;
	struct mroce_qp *mroce;
	LIST_HEAD(, qp) tags;
	enum ibv_qp_state state;
	/* Since it was last reset. */
	struct ibv_qp_attr attr;
	uint32_t given; /* enum ibv_qp_attr_mask */
	struct paths paths;
	char settings[QP_SETTINGS_BYTES]; /* as the daemon has them */
	bool is_attached;
	struct bridge_owner *claimant;
	struct watch drain_watch;
};

struct qp {
	struct ibv_qp_ex extended;
	struct object object;
	LIST_ENTRY(qp) link;
	struct pair *pair;
	struct mroce_tag *tag;
	uint64_t key; /* its qp_num, in the session's registry; zero until it is there */
	struct member in_send_cq;
	struct member in_receive_cq; /* if that is another */
	struct ibv_qp_cap cap;
	struct mroce_sequence sequence;
	bool signals_all;
	struct batch *batch; /* if it was made for the ibv_wr_ calls */
};

static inline struct qp *qp_of(struct ibv_qp *qp)
{
	return CONTAINER_OF(qp, struct qp, extended.qp_base);
}

static inline struct ibv_qp *qp_ibv(struct qp *qp)
{
	return &qp->extended.qp_base;
}

static inline uint32_t make_qp_num(uint32_t number, uint32_t tag)
{
	return tag << QP_NUMBER_BITS | number;
}

static inline uint32_t qp_tag_number(struct qp *qp)
{
	return qp_ibv(qp)->qp_num >> QP_NUMBER_BITS;
}

/* Posting reads it with no lock. */
static inline enum ibv_qp_state qp_state(struct qp *qp)
{
	return __atomic_load_n(&qp_ibv(qp)->state, __ATOMIC_ACQUIRE);
}

struct ibv_qp *qp_create_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr);

/* The rest need the lock. */

/* NULL if the process has none. */
struct qp *qp_find(struct session *session, uint32_t qp_num);

/* Sets the functions by which a new pair hears of what happens to it. */
void pair_listen(struct pair *pair);

/* Records a state that the daemon has reached, for every tag that has not failed by itself. */
void pair_set_state(struct pair *pair, enum ibv_qp_state state);
void qp_note_failure(struct qp *qp);

/* Catches up with a failure whose event has not been read yet. */
int pair_refresh(struct pair *pair);

/* For SQD. Returns whether requests from before are unfinished. */
bool pair_hold_sends(struct pair *pair, bool is_held);

/* Tells the claimant, if there is one, that the connection has been taken from it. */
void pair_end_claim(struct pair *pair);

void qps_on_daemon_lost(struct context *context);
