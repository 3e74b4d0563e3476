/* A QP's attributes and states (§10.3 to §10.5, §10.8). */
#include <string.h>

#include "commands.h"
#include "device.h"
#include "objects.h"

#define READS 16
#define POOL UINT8_MAX

#define TO_INIT (IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS)
#define TO_RTR                                                           \
	(IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | \
	 IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER)
#define TO_RTS                                                                  \
	(IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | \
	 IBV_QP_MAX_QP_RD_ATOMIC)

static const struct word states[] = {
	{"reset", IBV_QPS_RESET}, {"init", IBV_QPS_INIT},
	{"rtr", IBV_QPS_RTR},	  {"rts", IBV_QPS_RTS},
	{"sqd", IBV_QPS_SQD},	  {"sqe", IBV_QPS_SQE},
	{"err", IBV_QPS_ERR},	  {0},
};

static const struct word mtus[] = {
	{"256", IBV_MTU_256},
	{"512", IBV_MTU_512},
	{"1024", IBV_MTU_1024},
	{"2048", IBV_MTU_2048},
	{"4096", IBV_MTU_4096},
	{"8192", IBV_MTU_4096 + 1},
	{0},
};

static const struct word attribute_keys[] = {
	{"state", IBV_QP_STATE},
	{"access", IBV_QP_ACCESS_FLAGS},
	{"port", IBV_QP_PORT},
	{"pkey_index", IBV_QP_PKEY_INDEX},
	{"dest_qpn", IBV_QP_DEST_QPN},
	{"mtu", IBV_QP_PATH_MTU},
	{"sq_psn", IBV_QP_SQ_PSN},
	{"sq_msn", IBV_QP_SQ_PSN},
	{"sq_csn", IBV_QP_SQ_PSN},
	{"rq_psn", IBV_QP_RQ_PSN},
	{"rq_msn", IBV_QP_RQ_PSN},
	{"rq_csn", IBV_QP_RQ_PSN},
	{"timeout", IBV_QP_TIMEOUT},
	{"retry_cnt", IBV_QP_RETRY_CNT},
	{"rnr_retry", IBV_QP_RNR_RETRY},
	{"min_rnr_timer", IBV_QP_MIN_RNR_TIMER},
	{"max_rd_atomic", IBV_QP_MAX_QP_RD_ATOMIC},
	{"max_dest_rd_atomic", IBV_QP_MAX_DEST_RD_ATOMIC},
	{"notify", IBV_QP_EN_SQD_ASYNC_NOTIFY},
	{"dgid", IBV_QP_AV},
	{"sgid", IBV_QP_AV},
	{"sgid_index", IBV_QP_AV},
	{"sgid_port", IBV_QP_AV},
	{"traffic_class", IBV_QP_AV},
	{"hop_limit", IBV_QP_AV},
	{"flow_label", IBV_QP_AV},
	{0},
};

static uint8_t read_byte(struct request *request, const char *key, int fallback)
{
	return (uint8_t)request_number(request, key, (uint64_t)fallback, UINT8_MAX);
}

static uint32_t read_psn(struct request *request, const char *psn, const char *msn, const char *csn)
{
	if (request_has(request, psn))
		return (uint32_t)request_number(request, psn, 0, UINT32_MAX);
	return (uint32_t)(request_number(request, csn, 0, UINT16_MAX) << 16 |
			  request_number(request, msn, 0, UINT16_MAX));
}

static union ibv_gid read_destination(const struct session *session, struct request *request)
{
	const char *text = request_text(request, "dgid", "tester");
	union ibv_gid gid = session->tester;

	if (!strcmp(text, "pool"))
		memset(&gid, POOL, sizeof(gid));
	else if (strcmp(text, "tester") != 0 && !gid_parse(text, &gid))
		request_fail(request, BAD_LINE, "dgid takes an address, tester or pool");
	return gid;
}

static struct source read_source(const struct session *session, struct request *request)
{
	const char *text = request_text(request, "sgid", "reached");
	struct source source = session->source;
	union ibv_gid gid;

	if (!strcmp(text, "pool"))
		source = (struct source){.port = POOL, .index = POOL};
	else if (gid_parse(text, &gid) && !device_find_source(session->context, &gid, &source))
		request_fail(request, EADDRNOTAVAIL, "the device does not have %s", text);
	else if (!gid_parse(text, &gid) && strcmp(text, "reached") != 0)
		request_fail(request, BAD_LINE, "sgid takes an address, reached or pool");
	source.port = read_byte(request, "sgid_port", source.port);
	source.index = read_byte(request, "sgid_index", source.index);
	return source;
}

static struct ibv_ah_attr read_vector(const struct session *session, struct request *request)
{
	struct source source = read_source(session, request);
	struct ibv_ah_attr vector = {.is_global = 1, .port_num = source.port};

	vector.grh.sgid_index = source.index;
	vector.grh.dgid = read_destination(session, request);
	vector.grh.traffic_class = read_byte(request, "traffic_class", 0);
	vector.grh.hop_limit = read_byte(request, "hop_limit", 64);
	vector.grh.flow_label = (uint32_t)request_number(request, "flow_label", 0, 0xfffff);
	return vector;
}

static int reads_within(int limit)
{
	return limit < READS ? limit : READS;
}

static struct ibv_qp_attr read_attributes(const struct session *session, struct request *request)
{
	const struct ibv_device_attr *limits = &session->limits;
	struct ibv_qp_attr attr = {.ah_attr = read_vector(session, request)};

	attr.qp_state = (enum ibv_qp_state)request_word(request, "state", IBV_QPS_RTS, states);
	attr.qp_access_flags = request_access(request);
	attr.port_num = read_byte(request, "port", session->source.port);
	attr.pkey_index = (uint16_t)request_number(request, "pkey_index", 0, UINT16_MAX);
	attr.dest_qp_num = (uint32_t)request_number(request, "dest_qpn", 0, UINT32_MAX);
	attr.path_mtu = (enum ibv_mtu)request_word(request, "mtu", IBV_MTU_1024, mtus);
	attr.sq_psn = read_psn(request, "sq_psn", "sq_msn", "sq_csn");
	attr.rq_psn = read_psn(request, "rq_psn", "rq_msn", "rq_csn");
	attr.timeout = read_byte(request, "timeout", 20);
	attr.retry_cnt = read_byte(request, "retry_cnt", 7);
	attr.rnr_retry = read_byte(request, "rnr_retry", 7);
	attr.min_rnr_timer = read_byte(request, "min_rnr_timer", 12);
	attr.max_rd_atomic =
		read_byte(request, "max_rd_atomic", reads_within(limits->max_qp_init_rd_atom));
	attr.max_dest_rd_atomic =
		read_byte(request, "max_dest_rd_atomic", reads_within(limits->max_qp_rd_atom));
	attr.en_sqd_async_notify = request_switch(request, "notify", false);
	return attr;
}

void command_modify(struct session *session, struct request *request)
{
	struct object *object = object_named(session, KIND_QP);
	struct ibv_qp_attr attr = read_attributes(session, request);
	int mask = 0;

	for (const struct word *key = attribute_keys; key->name; key++)
		mask |= request_has(request, key->name) ? key->value : 0;
	if (object && request_is_sound(request))
		request_check(request, "ibv_modify_qp", ibv_modify_qp(object->qp, &attr, mask));
}

static bool query(struct request *request, struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	struct ibv_qp_init_attr init;

	return request_check(request, "ibv_query_qp", ibv_query_qp(qp, attr, mask, &init));
}

void command_connect(struct session *session, struct request *request)
{
	static const struct word steps[] = {
		[IBV_QPS_INIT] = {"ibv_modify_qp to INIT", TO_INIT},
		[IBV_QPS_RTR] = {"ibv_modify_qp to RTR", TO_RTR},
		[IBV_QPS_RTS] = {"ibv_modify_qp to RTS", TO_RTS},
	};
	struct object *object = object_named(session, KIND_QP);
	struct ibv_qp_attr attr = read_attributes(session, request);
	enum ibv_qp_state goal = attr.qp_state;
	struct ibv_qp_attr now;

	if (!object || !request_is_sound(request) ||
	    !query(request, object->qp, &now, IBV_QP_STATE))
		return;
	if (goal > IBV_QPS_RTS || goal <= now.qp_state)
		request_fail(request, BAD_LINE, "connect cannot go from %s to %s; use modify",
			     word_name(states, (int)now.qp_state), word_name(states, (int)goal));
	else if (now.qp_state < IBV_QPS_RTR && goal >= IBV_QPS_RTR &&
		 !request_has(request, "dest_qpn"))
		request_fail(request, BAD_LINE, "connect needs dest_qpn");
	for (attr.qp_state = now.qp_state; !request->has_failed && attr.qp_state < goal;) {
		const struct word *step = &steps[++attr.qp_state];

		request_check(request, step->name,
			      ibv_modify_qp(object->qp, &attr, IBV_QP_STATE | step->value));
	}
}

void command_query(struct session *session, struct request *request)
{
	struct object *object = object_named(session, KIND_QP);
	struct ibv_qp_attr attr = {0};

	if (!object || !request_is_sound(request) ||
	    !query(request, object->qp, &attr, IBV_QP_STATE | TO_INIT | TO_RTR | TO_RTS))
		return;
	request_answer(request, " state=%s qpn=%u dest_qpn=%u mtu=%s sq_psn=%u rq_psn=%u",
		       word_name(states, (int)attr.qp_state), object->qp->qp_num, attr.dest_qp_num,
		       word_name(mtus, (int)attr.path_mtu), attr.sq_psn, attr.rq_psn);
	request_answer(
		request,
		" timeout=%u retry_cnt=%u rnr_retry=%u max_rd_atomic=%u max_dest_rd_atomic=%u",
		attr.timeout, attr.retry_cnt, attr.rnr_retry, attr.max_rd_atomic,
		attr.max_dest_rd_atomic);
}
