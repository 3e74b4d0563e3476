/* Completions. */
#include <arpa/inet.h>
#include <inttypes.h>

#include "commands.h"
#include "objects.h"
#include "queues.h"

#define MAX_COMPLETIONS 256
#define TIMEOUT_MS 2000

enum column {
	ID,
	STATUS,
	OP,
	LENGTH,
	IMM,
	INVALIDATED,
	QP,
	QPN,
	COLUMNS
};

static const char *const column_names[COLUMNS] = {
	"id", "status", "op", "length", "imm", "invalidated", "qp", "qpn",
};

static const struct word statuses[] = {
	{"success", IBV_WC_SUCCESS},
	{"loc_len_err", IBV_WC_LOC_LEN_ERR},
	{"loc_qp_op_err", IBV_WC_LOC_QP_OP_ERR},
	{"loc_eec_op_err", IBV_WC_LOC_EEC_OP_ERR},
	{"loc_prot_err", IBV_WC_LOC_PROT_ERR},
	{"wr_flush_err", IBV_WC_WR_FLUSH_ERR},
	{"mw_bind_err", IBV_WC_MW_BIND_ERR},
	{"bad_resp_err", IBV_WC_BAD_RESP_ERR},
	{"loc_access_err", IBV_WC_LOC_ACCESS_ERR},
	{"rem_inv_req_err", IBV_WC_REM_INV_REQ_ERR},
	{"rem_access_err", IBV_WC_REM_ACCESS_ERR},
	{"rem_op_err", IBV_WC_REM_OP_ERR},
	{"retry_exc_err", IBV_WC_RETRY_EXC_ERR},
	{"rnr_retry_exc_err", IBV_WC_RNR_RETRY_EXC_ERR},
	{"loc_rdd_viol_err", IBV_WC_LOC_RDD_VIOL_ERR},
	{"rem_inv_rd_req_err", IBV_WC_REM_INV_RD_REQ_ERR},
	{"rem_abort_err", IBV_WC_REM_ABORT_ERR},
	{"inv_eecn_err", IBV_WC_INV_EECN_ERR},
	{"inv_eec_state_err", IBV_WC_INV_EEC_STATE_ERR},
	{"fatal_err", IBV_WC_FATAL_ERR},
	{"resp_timeout_err", IBV_WC_RESP_TIMEOUT_ERR},
	{"general_err", IBV_WC_GENERAL_ERR},
	{0},
};

static const struct word operations[] = {
	{"send", IBV_WC_SEND},
	{"write", IBV_WC_RDMA_WRITE},
	{"read", IBV_WC_RDMA_READ},
	{"fetch_add", IBV_WC_FETCH_ADD},
	{"compare_swap", IBV_WC_COMP_SWAP},
	{"recv", IBV_WC_RECV},
	{"recv_write_imm", IBV_WC_RECV_RDMA_WITH_IMM},
	{"recv_read_imm", IBV_WC_DRIVER1},
	{0},
};

static void answer_cell(struct session *session, const struct ibv_wc *wc, enum column column)
{
	struct request *request = &session->request;
	bool is_good = wc->status == IBV_WC_SUCCESS;

	if (column == ID)
		request_answer(request, "%" PRIu64, wc->wr_id);
	else if (column == STATUS)
		request_answer(request, "%s", word_name(statuses, (int)wc->status));
	else if (column == QP)
		request_answer(request, "%s", object_name_of_qp(session, wc->qp_num));
	else if (column == QPN)
		request_answer(request, "%u", wc->qp_num);
	else if (column == OP && is_good)
		request_answer(request, "%s", word_name(operations, (int)wc->opcode));
	else if (column == LENGTH && is_good)
		request_answer(request, "%u", wc->byte_len);
	else if (column == IMM && is_good && wc->wc_flags & IBV_WC_WITH_IMM)
		request_answer(request, "0x%x", ntohl(wc->imm_data));
	else if (column == INVALIDATED && is_good && wc->wc_flags & IBV_WC_WITH_INV)
		request_answer(request, "0x%x", wc->invalidated_rkey);
	else
		request_answer(request, "none");
}

static void answer_completions(struct session *session, const struct ibv_wc *wcs, int count)
{
	request_answer(&session->request, " count=%d", count);
	for (enum column column = 0; count && column < COLUMNS; column++) {
		request_answer(&session->request, " %s=", column_names[column]);
		for (int i = 0; i < count; i++) {
			request_answer(&session->request, "%s", i ? "," : "");
			answer_cell(session, &wcs[i], column);
		}
	}
}

void command_poll(struct session *session, struct request *request)
{
	struct ibv_cq *cq = queues_find_cq(session, request_text(request, "cq", "cq"));
	int wanted = (int)request_amount(request, "count", 1, MAX_COMPLETIONS);
	struct wait wait = wait_start(request, TIMEOUT_MS);
	struct ibv_wc wcs[MAX_COMPLETIONS];
	int count = 0;
	int more;

	if (!cq || !request_is_sound(request))
		return;
	do {
		more = ibv_poll_cq(cq, wanted - count, wcs + count);
		count += more > 0 ? more : 0;
	} while (more >= 0 && count < wanted && (more || wait_more(session, &wait)));
	if (more < 0 && !count)
		request_fail(request, EIO, "ibv_poll_cq returned %d", more);
	answer_completions(session, wcs, count);
}
