#include "verbs/ibverbs/transitions.h"

#include "verbs/ibverbs/port.h"

#define FOR_INIT (IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS)
#define FOR_RTR                                                          \
	(IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | \
	 IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER)
#define RETRIES (IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC)
#define FOR_RTS (RETRIES | IBV_QP_SQ_PSN)
#define WHILE_SENDING (IBV_QP_ACCESS_FLAGS | IBV_QP_MIN_RNR_TIMER | IBV_QP_PATH_MIG_STATE)
/* A DRIVER pair has defaults for the rest. */
#define ESSENTIAL \
	(IBV_QP_PORT | IBV_QP_ACCESS_FLAGS | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN)
#define MAX_TIMER_CODE 31
#define MAX_RETRY_COUNT 7

/* RC's, and in the calls that keep the state, §10.3's sequence numbers and §10.8's addresses. */
static const struct transition {
	enum ibv_qp_state from;
	enum ibv_qp_state to;
	uint32_t required;
	uint32_t optional;
	uint32_t early; /* what a DRIVER pair may be given ahead of the state that needs it */
} transitions[] = {
	{IBV_QPS_RESET, IBV_QPS_INIT, FOR_INIT, 0, FOR_RTR | FOR_RTS},
	{IBV_QPS_INIT, IBV_QPS_INIT, 0, FOR_INIT | IBV_QP_AV | IBV_QP_RQ_PSN | IBV_QP_SQ_PSN,
	 FOR_RTR | FOR_RTS},
	{IBV_QPS_INIT, IBV_QPS_RTR, FOR_RTR, IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX, FOR_RTS},
	{IBV_QPS_RTR, IBV_QPS_RTR, 0, IBV_QP_SQ_PSN, FOR_RTS},
	{IBV_QPS_RTR, IBV_QPS_RTS, FOR_RTS, WHILE_SENDING, 0},
	{IBV_QPS_RTS, IBV_QPS_RTS, 0, WHILE_SENDING, 0},
	{IBV_QPS_RTS, IBV_QPS_SQD, 0, IBV_QP_EN_SQD_ASYNC_NOTIFY, 0},
	{IBV_QPS_SQD, IBV_QPS_SQD, 0,
	 WHILE_SENDING | RETRIES | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_PKEY_INDEX, 0},
	{IBV_QPS_SQD, IBV_QPS_RTS, 0, WHILE_SENDING, 0},
};

static const char *state_name(enum ibv_qp_state state)
{
	static const char *const names[] = {"RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR"};

	return (uint32_t)state < ARRAY_LENGTH(names) ? names[state] : "an unknown state";
}

static const struct transition *find_transition(enum ibv_qp_state from, enum ibv_qp_state to)
{
	static const struct transition bare;

	if (to == IBV_QPS_RESET || (to == IBV_QPS_ERR && from != IBV_QPS_RESET))
		return &bare;
	for (size_t i = 0; i < ARRAY_LENGTH(transitions); i++) {
		if (transitions[i].from == from && transitions[i].to == to)
			return &transitions[i];
	}
	return NULL;
}

static int check_mask(struct qp *qp, enum ibv_qp_state to, uint32_t mask)
{
	const struct pair *pair = qp->pair;
	const struct transition *transition = find_transition(pair->state, to);
	bool is_driver = qp_ibv(qp)->qp_type == IBV_QPT_DRIVER;

	if (!transition)
		return FAIL(EINVAL, "a QP cannot go from %s to %s", state_name(pair->state),
			    state_name(to));

	uint32_t missing =
		transition->required & (is_driver ? ESSENTIAL : UINT32_MAX) & ~(mask | pair->given);
	uint32_t surplus = mask & ~(IBV_QP_STATE | IBV_QP_CUR_STATE | transition->required |
				    transition->optional | (is_driver ? transition->early : 0));

	if (missing || surplus)
		return FAIL(EINVAL, "from %s to %s, the attribute mask %s %#x",
			    state_name(pair->state), state_name(to),
			    missing ? "lacks" : "cannot have", missing ? missing : surplus);
	return 0;
}

int transition_check_values(const struct ibv_qp_attr *attr, uint32_t mask)
{
	const struct {
		uint32_t bit;
		const char *name;
		uint32_t value;
		uint32_t min;
		uint32_t max;
	} ranges[] = {
		{IBV_QP_STATE, "qp_state", attr->qp_state, IBV_QPS_RESET, IBV_QPS_ERR},
		{IBV_QP_PKEY_INDEX, "pkey_index", attr->pkey_index, 0, 0},
		{IBV_QP_PATH_MTU, "path_mtu", attr->path_mtu, IBV_MTU_256, MTU_8192},
		{IBV_QP_TIMEOUT, "timeout", attr->timeout, 0, MAX_TIMER_CODE},
		{IBV_QP_MIN_RNR_TIMER, "min_rnr_timer", attr->min_rnr_timer, 0, MAX_TIMER_CODE},
		{IBV_QP_RETRY_CNT, "retry_cnt", attr->retry_cnt, 0, MAX_RETRY_COUNT},
		{IBV_QP_RNR_RETRY, "rnr_retry", attr->rnr_retry, 0, MAX_RETRY_COUNT},
		{IBV_QP_MAX_QP_RD_ATOMIC, "max_rd_atomic", attr->max_rd_atomic, 0, QP_MAX_READS},
		{IBV_QP_MAX_DEST_RD_ATOMIC, "max_dest_rd_atomic", attr->max_dest_rd_atomic, 0,
		 QP_MAX_READS},
		{IBV_QP_PATH_MIG_STATE, "path_mig_state", attr->path_mig_state, IBV_MIG_MIGRATED,
		 IBV_MIG_MIGRATED},
	};

	for (size_t i = 0; i < ARRAY_LENGTH(ranges); i++) {
		if (mask & ranges[i].bit &&
		    (ranges[i].value < ranges[i].min || ranges[i].value > ranges[i].max))
			return FAIL(EINVAL, "%s must be from %u to %u, not %u", ranges[i].name,
				    ranges[i].min, ranges[i].max, ranges[i].value);
	}
	return 0;
}

int transition_check(struct qp *qp, enum ibv_qp_state state, const struct ibv_qp_attr *attr,
		     uint32_t mask)
{
	if (mask & (IBV_QP_ALT_PATH | IBV_QP_CAP | IBV_QP_RATE_LIMIT))
		return FAIL(EOPNOTSUPP,
			    "a QP has no alternate path and no rate limit, and cannot be resized");
	if (mask & IBV_QP_CUR_STATE && attr->cur_qp_state != qp->pair->state)
		return FAIL(EINVAL, "the QP is in %s, not in %s", state_name(qp->pair->state),
			    state_name(attr->cur_qp_state));

	int error = check_mask(qp, state, mask);

	error = error ? error : transition_check_values(attr, mask);
	return error || !(mask & IBV_QP_PORT) ? error
					      : port_check(qp_ibv(qp)->context, attr->port_num);
}
