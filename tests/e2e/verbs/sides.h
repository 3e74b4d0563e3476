/*
 * A verbs program, linked against the system's library and started by `mroce run` on the client's
 * host. Its QPs talk to a twin in the same process, or over the wire to the fixture's server, which
 * uses libmroce and so shows what verbs' attributes come to.
 */
#pragma once

#include <infiniband/verbs.h>
#include <stdlib.h>

#include "../libmroce/fixture.h"
#include "verbs/report.h"

#define ALL_ACCESS                                                                   \
	(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | \
	 IBV_ACCESS_REMOTE_ATOMIC)
#define INIT_MASK (IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS)
#define RTR_MASK                                                                        \
	(IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | \
	 IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER)
#define RTS_MASK                                                                               \
	(IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN | \
	 IBV_QP_MAX_QP_RD_ATOMIC)
/* Each is about to wrap its MSN. */
#define NEAR_PSN 0x12fffe
#define FAR_PSN 0x34fffd

#define assert_refused(call, code) (assert_null(call), assert_int_equal(errno, code))
#define INIT(...) ((struct ibv_qp_init_attr_ex){.comp_mask = 0, __VA_ARGS__})

/* Each has a context of its own. */
struct side {
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	struct ibv_qp *qp;
	struct ibv_mr *mr; /* with ALL_ACCESS */
	uint8_t *bytes; /* REGION_BYTES from malloc(): near's are never zero, and the twin's are */
};

extern struct side near;
extern struct side twin;

struct ibv_context *open_device(void);

/* Opens both, with no QP. They are closed when the test ends. */
void open_sides(void);

/* Fills in what `attr` leaves zero, so that it is an RC pair with room for 256 requests. */
struct ibv_qp *try_qp(const struct side *side, struct ibv_qp_init_attr_ex attr);
struct ibv_qp *new_qp(const struct side *side, struct ibv_qp_init_attr_ex attr);
struct ibv_qp *try_tag(const struct side *side, uint32_t number, struct ibv_cq *cq);

union ibv_gid gid_for(const char *address);

/* What all three transitions need. */
struct ibv_qp_attr terms_for(const char *peer, uint32_t peer_number, uint32_t sq_psn,
			     uint32_t rq_psn);
struct ibv_qp_attr terms_for_twin(void);
struct ibv_qp_attr terms_for_near(void);
struct ibv_qp_attr terms_for_server(void);

/* Returns the call's result. */
int move(struct ibv_qp *qp, enum ibv_qp_state state, struct ibv_qp_attr attr, int mask);
int move_bare(struct ibv_qp *qp, enum ibv_qp_state state);
void bring_up(struct ibv_qp *qp, struct ibv_qp_attr attr);
struct ibv_qp_attr query_qp(struct ibv_qp *qp);

/* These open the sides if need be, and give near and its peer new QPs. */
void pair_with_twin(struct ibv_qp_init_attr_ex attr);
void pair_with_server(struct ibv_qp_init_attr_ex attr);

/* The server's half of that, for a new QP of its own. */
void attach_server(uint32_t mtu, uint32_t sq_psn, uint32_t rq_psn);

/* A signalled request from an offset in near's region to the same one in the peer's. */
struct work {
	struct ibv_send_wr wr;
	struct ibv_sge sge;
};

struct work to_twin(uint64_t id, enum ibv_wr_opcode opcode, size_t offset, uint32_t length);
struct work to_server(uint64_t id, enum ibv_wr_opcode opcode, size_t offset, uint32_t length);
int try_work(struct ibv_qp *qp, struct work work);
void post_work(struct work work);

int try_receive(const struct side *side, struct ibv_qp *qp, uint64_t id, size_t offset,
		uint32_t length);
void give_receive(const struct side *side, uint64_t id, size_t offset, uint32_t length);

struct ibv_wc next_wc(struct ibv_cq *cq);
struct ibv_wc expect_wc(struct ibv_cq *cq, uint64_t id, enum ibv_wc_status status);
void expect_no_wc(struct ibv_cq *cq);

/* Posts a request whose success is near's next completion. */
struct ibv_wc finish_work(struct work work);

/* A Send from near completes at the twin. */
void expect_working_pair(void);

bool is_readable(int fd, int timeout_ms);

/* The next event, which it acknowledges. */
struct ibv_async_event expect_async(struct ibv_context *context, enum ibv_event_type type);
