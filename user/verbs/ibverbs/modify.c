/* ibv_modify_qp(). A call that fails leaves the pair as it was. */
#include <inttypes.h>
#include <stdio.h>

#include "verbs/ibverbs/port.h"
#include "verbs/ibverbs/transitions.h"

/* §10.4 lets a device raise short timeouts. A daemon can be kept from its CPU for many
 * milliseconds. */
#define MIN_TIMEOUT_CODE 18
#define TIMEOUT_UNIT_NS ((uint64_t)4096)
#define NO_TIMEOUT (86400 * SECOND)
/* The peer's RNR timer is not known, so each retry counts as the longest that it could be. */
#define LONGEST_RNR_TIMER (655360 * MICROSECOND)
#define RNR_RETRY_FOR_EVER 7
#define SEQUENCE_NUMBERS (IBV_QP_RQ_PSN | IBV_QP_SQ_PSN)
#define FIELD(bit, name)                                          \
	{                                                         \
		IBV_QP_##bit, offsetof(struct ibv_qp_attr, name), \
			sizeof(((struct ibv_qp_attr *)0)->name)   \
	}

/* What a pair would be after the call. */
struct change {
	struct ibv_qp_attr attr;
	uint32_t given;
};

static struct change merge(const struct pair *pair, const struct ibv_qp_attr *attr, uint32_t mask)
{
	static const struct {
		uint32_t bit;
		size_t offset;
		size_t bytes;
	} fields[] = {
		FIELD(EN_SQD_ASYNC_NOTIFY, en_sqd_async_notify),
		FIELD(ACCESS_FLAGS, qp_access_flags),
		FIELD(PORT, port_num),
		FIELD(AV, ah_attr),
		FIELD(PATH_MTU, path_mtu),
		FIELD(TIMEOUT, timeout),
		FIELD(RETRY_CNT, retry_cnt),
		FIELD(RNR_RETRY, rnr_retry),
		FIELD(MAX_QP_RD_ATOMIC, max_rd_atomic),
		FIELD(MIN_RNR_TIMER, min_rnr_timer),
		FIELD(MAX_DEST_RD_ATOMIC, max_dest_rd_atomic),
		FIELD(DEST_QPN, dest_qp_num),
	};
	struct change change = {pair->attr, pair->given | mask};

	for (size_t i = 0; i < ARRAY_LENGTH(fields); i++) {
		if (mask & fields[i].bit)
			memcpy((uint8_t *)&change.attr + fields[i].offset,
			       (const uint8_t *)attr + fields[i].offset, fields[i].bytes);
	}
	return change;
}

static void write_settings(const struct change *change, char text[QP_SETTINGS_BYTES])
{
	const struct ibv_qp_attr *attr = &change->attr;
	uint32_t access = attr->qp_access_flags;
	const struct {
		uint32_t bit;
		const char *name;
		uint64_t value;
		const char *unit;
	} settings[] = {
		{IBV_QP_STATE, "overflow_fails_tag", 1, ""},
		{IBV_QP_ACCESS_FLAGS, "remote_write", !!(access & IBV_ACCESS_REMOTE_WRITE), ""},
		{IBV_QP_ACCESS_FLAGS, "remote_read", !!(access & IBV_ACCESS_REMOTE_READ), ""},
		{IBV_QP_ACCESS_FLAGS, "remote_atomic", !!(access & IBV_ACCESS_REMOTE_ATOMIC), ""},
		{IBV_QP_TIMEOUT, "retry_timeout",
		 attr->timeout ? TIMEOUT_UNIT_NS << MAX(attr->timeout, MIN_TIMEOUT_CODE)
			       : NO_TIMEOUT,
		 "ns"},
		{IBV_QP_RETRY_CNT, "retry_count", attr->retry_cnt, ""},
		{IBV_QP_RNR_RETRY, "rnr_timeout",
		 attr->rnr_retry == RNR_RETRY_FOR_EVER ? 0
						       : (attr->rnr_retry + 1u) * LONGEST_RNR_TIMER,
		 "ns"},
		{IBV_QP_MAX_QP_RD_ATOMIC, "max_reads", MAX(attr->max_rd_atomic, 1u), ""},
	};
	size_t length = 0;

	text[0] = '\0';
	for (size_t i = 0; i < ARRAY_LENGTH(settings); i++) {
		if (change->given & settings[i].bit)
			length += (size_t)snprintf(text + length, QP_SETTINGS_BYTES - length,
						   "%s=%" PRIu64 "%s ", settings[i].name,
						   settings[i].value, settings[i].unit);
	}
}

static int configure(struct pair *pair, const struct change *change)
{
	char text[QP_SETTINGS_BYTES];

	write_settings(change, text);
	if (!strcmp(text, pair->settings))
		return 0;

	int error = from_mroce(mroce_qp_configure(pair->mroce, text));

	if (!error)
		memcpy(pair->settings, text, sizeof(text));
	return error;
}

static bool is_left_to_cm(const struct pair *pair, const struct ibv_qp_attr *attr)
{
	return !pair->is_attached &&
	       (pair->claimant || attr->ah_attr.src_path_bits == BRIDGE_PATH_BITS);
}

/* §10.3. An RC pair's PSNs have 24 bits, and programs rely on the rest being dropped. */
static struct mroce_sequence merge_sequence(struct qp *qp, const struct ibv_qp_attr *attr,
					    uint32_t mask)
{
	uint32_t bits = qp_ibv(qp)->qp_type == IBV_QPT_RC ? QP_NUMBER_MASK : UINT32_MAX;
	struct mroce_sequence sequence = qp->sequence;

	if (mask & IBV_QP_SQ_PSN) {
		sequence.send_msn = (uint16_t)attr->sq_psn;
		sequence.send_csn = (uint16_t)((attr->sq_psn & bits) >> 16);
	}
	if (mask & IBV_QP_RQ_PSN) {
		sequence.receive_msn = (uint16_t)attr->rq_psn;
		sequence.receive_csn = (uint16_t)((attr->rq_psn & bits) >> 16);
	}
	return sequence;
}

/* The daemons choose the numbers of a connection that they make. */
static int set_sequence(struct qp *qp, struct mroce_sequence sequence, bool is_for_cm)
{
	bool is_new = memcmp(&sequence, &qp->sequence, sizeof(sequence)) != 0;
	int error =
		is_new && !is_for_cm ? from_mroce(mroce_tag_set_sequence(qp->tag, &sequence)) : 0;

	if (!error)
		qp->sequence = sequence;
	return error == -EBUSY ? -EINVAL : error;
}

/* MetaRoCE has no MTU below 1024, and both ends raise theirs alike. */
static int attach(struct pair *pair, const struct ibv_qp_attr *attr)
{
	struct mroce_path paths[MROCE_MAX_PATHS];
	int count = paths_list(&pair->paths, paths);

	if (count <= 0)
		return count ? count : FAIL(EINVAL, "one of the two pools of GIDs is empty");

	int error = from_mroce(
		mroce_qp_attach(pair->mroce, NULL, attr->dest_qp_num & QP_NUMBER_MASK,
				MROCE_OPTIONS(mroce_attach_options,
					      .mtu = mtu_bytes(MAX(attr->path_mtu, IBV_MTU_1024)),
					      .path_count = (uint32_t)count, .paths = paths)));

	if (error)
		return error;
	pair->is_attached = true;
	paths_clear(&pair->paths);
	return 0;
}

static int apply(struct qp *qp, enum ibv_qp_state state, const struct ibv_qp_attr *attr,
		 uint32_t mask)
{
	struct pair *pair = qp->pair;
	struct change change = merge(pair, attr, mask);
	struct mroce_sequence sequence = qp->sequence;
	uint32_t vectors = pair->paths.count;
	bool is_for_cm = is_left_to_cm(pair, &change.attr);
	int error = mask & IBV_QP_AV && !is_for_cm
			    ? paths_add(&pair->paths, qp_ibv(qp)->context, &attr->ah_attr)
			    : 0;

	error = error ? error : configure(pair, &change);
	error = error ? error : set_sequence(qp, merge_sequence(qp, attr, mask), is_for_cm);
	if (!error && pair->state == IBV_QPS_INIT && state == IBV_QPS_RTR && !is_for_cm)
		error = attach(pair, &change.attr);
	if (error) {
		/* The next call brings the settings up to date, before they can matter. */
		pair->paths.count = vectors;
		set_sequence(qp, sequence, is_for_cm);
		return error;
	}
	pair->attr = change.attr;
	pair->given = change.given;
	return 0;
}

static int flush(struct pair *pair)
{
	int error = from_mroce(mroce_qp_flush(pair->mroce));

	return error == -EPIPE ? 0 : error;
}

static int reset(struct pair *pair)
{
	struct qp *qp;
	int error = mroce_qp_reset(pair->mroce, MROCE_RESET_KEEP_NUMBER);

	/* It is connecting. */
	if (error == -EBUSY && !flush(pair))
		error = mroce_qp_reset(pair->mroce, MROCE_RESET_KEEP_NUMBER);
	if (from_mroce(error))
		return error;
	pair->attr = (struct ibv_qp_attr){0};
	pair->given = 0;
	pair->is_attached = false;
	paths_clear(&pair->paths);
	LIST_FOREACH(qp, &pair->tags, link) {
		qp->sequence = (struct mroce_sequence){0};
		__atomic_store_n(&qp->in_send_cq.unpolled, 0, __ATOMIC_RELAXED);
	}
	return 0;
}

static int modify_pair(struct qp *qp, const struct ibv_qp_attr *attr, uint32_t mask)
{
	struct pair *pair = qp->pair;
	enum ibv_qp_state from = pair->state;
	enum ibv_qp_state to = mask & IBV_QP_STATE ? attr->qp_state : from;
	int error = transition_check(qp, to, attr, mask);

	if (!error)
		error = to == IBV_QPS_RESET ? reset(pair)
			: to == IBV_QPS_ERR ? flush(pair)
					    : apply(qp, to, attr, mask);
	if (error)
		return error;
	if ((from == IBV_QPS_SQD && to == IBV_QPS_RTS) || to == IBV_QPS_SQD)
		pair_hold_sends(pair, to == IBV_QPS_SQD);
	if (mask & IBV_QP_EN_SQD_ASYNC_NOTIFY && attr->en_sqd_async_notify)
		session_start_watch(qp->object.context->session, &pair->drain_watch);
	pair_set_state(pair, to);
	if (to == IBV_QPS_RESET)
		pair_end_claim(pair);
	return 0;
}

static int flush_tag(struct qp *qp)
{
	int error = qp_state(qp) == IBV_QPS_ERR ? 0 : from_mroce(mroce_tag_flush(qp->tag));

	if (!error)
		qp_note_failure(qp);
	return error == -ENOTCONN ? -EINVAL : error;
}

/*
 * §10.6.3: a tag has only its sequence numbers, and its error state. A further one may be given a
 * whole transition, as if it were a QP, but the rest of that is left to tag 0's call.
 */
static int modify_tag(struct qp *qp, const struct ibv_qp_attr *attr, uint32_t mask)
{
	struct pair *pair = qp->pair;
	struct mroce_sequence sequence = merge_sequence(qp, attr, mask);
	int error = transition_check_values(attr, mask);

	if (error)
		return error;
	if (mask & IBV_QP_STATE && attr->qp_state == IBV_QPS_ERR)
		return flush_tag(qp);
	if (!(mask & IBV_QP_STATE) && mask & ~(uint32_t)SEQUENCE_NUMBERS)
		return FAIL(EINVAL,
			    "a further tag has only its PSNs; give the other attributes to tag 0");
	if (pair->is_attached && (sequence.receive_msn != qp->sequence.receive_msn ||
				  sequence.receive_csn != qp->sequence.receive_csn))
		return FAIL(EINVAL, "a tag's rq_psn must be set before tag 0 goes to RTR");
	return set_sequence(qp, sequence, is_left_to_cm(pair, &pair->attr));
}

static int modify(struct qp *qp, const struct ibv_qp_attr *attr, uint32_t mask)
{
	bool is_early_numbering =
		qp->pair->state == IBV_QPS_RESET && !(mask & ~(uint32_t)SEQUENCE_NUMBERS);

	if (!qp_tag_number(qp) && !is_early_numbering)
		return modify_pair(qp, attr, mask);

	int error = modify_tag(qp, attr, mask);

	if (!error && !qp_tag_number(qp))
		qp->pair->given |= mask;
	return error;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
	int error = session_enter(qp->context);

	error = error ? error : modify(qp_of(qp), attr, (uint32_t)attr_mask);
	mroce_verbs_unlock();
	return report_verb(__func__, error);
}
