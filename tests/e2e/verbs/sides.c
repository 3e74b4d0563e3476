#include "sides.h"

#include <poll.h>

#include "base/address.h"
#include "base/clock.h"

#define DEPTH 256

struct side near;
struct side twin;

struct ibv_context *open_device(void)
{
	int count;
	struct ibv_device **list = ibv_get_device_list(&count);

	assert_int_equal(count, 1);

	struct ibv_context *context = ibv_open_device(list[0]);

	ibv_free_device_list(list);
	assert_non_null(context);
	return context;
}

static void open_side(struct side *side)
{
	side->context = open_device();
	side->bytes = calloc(REGION_BYTES, 1);
	side->pd = ibv_alloc_pd(side->context);
	side->cq = ibv_create_cq(side->context, 4 * DEPTH, side, NULL, 0);
	assert_true(side->bytes && side->pd && side->cq);
	side->mr = ibv_reg_mr(side->pd, side->bytes, REGION_BYTES, ALL_ACCESS);
	assert_non_null(side->mr);
}

static void close_side(struct side *side)
{
	if (side->context)
		assert_int_equal(ibv_close_device(side->context), 0);
	free(side->bytes);
	*side = (struct side){0};
}

static void close_sides(void)
{
	close_side(&near);
	close_side(&twin);
}

void open_sides(void)
{
	if (near.context)
		return;
	undo_later(close_sides);
	open_side(&near);
	open_side(&twin);
	memcpy(near.bytes, client.bytes, REGION_BYTES);
}

struct ibv_qp *try_qp(const struct side *side, struct ibv_qp_init_attr_ex attr)
{
	attr.comp_mask |= IBV_QP_INIT_ATTR_PD;
	attr.pd = attr.pd ? attr.pd : side->pd;
	attr.send_cq = attr.send_cq ? attr.send_cq : side->cq;
	attr.recv_cq = attr.recv_cq ? attr.recv_cq : attr.send_cq;
	attr.qp_type = attr.qp_type ? attr.qp_type : IBV_QPT_RC;
	attr.cap.max_send_wr = attr.cap.max_send_wr ? attr.cap.max_send_wr : DEPTH;
	attr.cap.max_recv_wr = attr.cap.max_recv_wr ? attr.cap.max_recv_wr : DEPTH;
	return ibv_create_qp_ex(side->context, &attr);
}

struct ibv_qp *new_qp(const struct side *side, struct ibv_qp_init_attr_ex attr)
{
	struct ibv_qp *qp = try_qp(side, attr);

	assert_non_null(qp);
	return qp;
}

struct ibv_qp *try_tag(const struct side *side, uint32_t number, struct ibv_cq *cq)
{
	return try_qp(side, (struct ibv_qp_init_attr_ex){
				    .comp_mask = IBV_QP_INIT_ATTR_CREATE_FLAGS,
				    .create_flags = IBV_QP_CREATE_SOURCE_QPN,
				    .source_qpn = number << 24 | side->qp->qp_num,
				    .qp_type = side->qp->qp_type,
				    .send_cq = cq,
			    });
}

union ibv_gid gid_for(const char *address)
{
	struct addrinfo *found;
	union ibv_gid gid;

	assert_int_equal(address_resolve(address, &found), 0);

	struct mrc_address own = address_from_socket(found->ai_addr);

	freeaddrinfo(found);
	memcpy(&gid, &own, sizeof(gid));
	return gid;
}

/* The server's QPs are libmroce's, and verbs has to name them. */
__attribute__((constructor)) static void shorten_numbers(void)
{
	number_bits = 24;
}

struct ibv_qp_attr terms_for(const char *peer, uint32_t peer_number, uint32_t sq_psn,
			     uint32_t rq_psn)
{
	return (struct ibv_qp_attr){
		.path_mtu = IBV_MTU_4096,
		.sq_psn = sq_psn,
		.rq_psn = rq_psn,
		.dest_qp_num = peer_number,
		.qp_access_flags = ALL_ACCESS,
		.ah_attr = {.grh.dgid = gid_for(peer), .is_global = 1, .port_num = 1},
		.max_rd_atomic = 16,
		.max_dest_rd_atomic = 16,
		.min_rnr_timer = 12,
		.port_num = 1,
		.timeout = 14,
		.retry_cnt = 7,
		.rnr_retry = 7,
	};
}

struct ibv_qp_attr terms_for_twin(void)
{
	return terms_for(client.address, twin.qp->qp_num, NEAR_PSN, FAR_PSN);
}

struct ibv_qp_attr terms_for_near(void)
{
	return terms_for(client.address, near.qp->qp_num, FAR_PSN, NEAR_PSN);
}

struct ibv_qp_attr terms_for_server(void)
{
	return terms_for(server.address, mroce_qp_number(server.qp), NEAR_PSN, FAR_PSN);
}

int move(struct ibv_qp *qp, enum ibv_qp_state state, struct ibv_qp_attr attr, int mask)
{
	attr.qp_state = state;
	return ibv_modify_qp(qp, &attr, mask);
}

int move_bare(struct ibv_qp *qp, enum ibv_qp_state state)
{
	return move(qp, state, (struct ibv_qp_attr){0}, IBV_QP_STATE);
}

void bring_up(struct ibv_qp *qp, struct ibv_qp_attr attr)
{
	if (qp->state == IBV_QPS_RESET)
		assert_int_equal(move(qp, IBV_QPS_INIT, attr, INIT_MASK), 0);
	assert_int_equal(move(qp, IBV_QPS_RTR, attr, RTR_MASK), 0);
	assert_int_equal(move(qp, IBV_QPS_RTS, attr, RTS_MASK), 0);
}

struct ibv_qp_attr query_qp(struct ibv_qp *qp)
{
	struct ibv_qp_init_attr init_attr;
	struct ibv_qp_attr attr;

	assert_int_equal(ibv_query_qp(qp, &attr, IBV_QP_STATE, &init_attr), 0);
	return attr;
}

void pair_with_twin(struct ibv_qp_init_attr_ex attr)
{
	open_sides();
	near.qp = new_qp(&near, attr);
	twin.qp = new_qp(&twin, INIT(.qp_type = attr.qp_type, .cap = attr.cap));
	bring_up(near.qp, terms_for_twin());
	bring_up(twin.qp, terms_for_near());
}

void attach_server(uint32_t mtu, uint32_t sq_psn, uint32_t rq_psn)
{
	struct mroce_sequence sequence = {(uint16_t)sq_psn, (uint16_t)(sq_psn >> 16),
					  (uint16_t)rq_psn, (uint16_t)(rq_psn >> 16)};

	assert_ok(mroce_qp_attach(
		server.qp, client.address, near.qp->qp_num,
		MROCE_OPTIONS(mroce_attach_options, .sequence = sequence, .mtu = mtu)));
}

void pair_with_server(struct ibv_qp_init_attr_ex attr)
{
	open_sides();
	near.qp = new_qp(&near, attr);
	renew_qp(&server, QP());
	attach_server(MTU, FAR_PSN, NEAR_PSN);
	bring_up(near.qp, terms_for_server());
}

static struct work make_work(uint64_t id, enum ibv_wr_opcode opcode, struct ibv_sge sge,
			     const uint8_t *target, uint32_t rkey)
{
	struct work work = {
		{.wr_id = id, .num_sge = 1, .opcode = opcode, .send_flags = IBV_SEND_SIGNALED},
		sge};

	work.wr.wr.rdma.remote_addr = (uintptr_t)target;
	if (opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		work.wr.wr.atomic.rkey = rkey;
	else
		work.wr.wr.rdma.rkey = rkey;
	return work;
}

static struct ibv_sge part_of(const struct side *side, size_t offset, uint32_t length)
{
	return (struct ibv_sge){(uintptr_t)side->bytes + offset, length, side->mr->lkey};
}

struct work to_twin(uint64_t id, enum ibv_wr_opcode opcode, size_t offset, uint32_t length)
{
	return make_work(id, opcode, part_of(&near, offset, length), twin.bytes + offset,
			 twin.mr->rkey);
}

struct work to_server(uint64_t id, enum ibv_wr_opcode opcode, size_t offset, uint32_t length)
{
	return make_work(id, opcode, part_of(&near, offset, length), server.bytes + offset,
			 mroce_mr_key(server.mr));
}

int try_work(struct ibv_qp *qp, struct work work)
{
	struct ibv_send_wr *bad = NULL;

	work.wr.sg_list = work.wr.sg_list ? work.wr.sg_list : &work.sge;

	int code = ibv_post_send(qp, &work.wr, &bad);

	assert_ptr_equal(bad, code ? &work.wr : NULL);
	return code;
}

void post_work(struct work work)
{
	assert_int_equal(try_work(near.qp, work), 0);
}

int try_receive(const struct side *side, struct ibv_qp *qp, uint64_t id, size_t offset,
		uint32_t length)
{
	struct ibv_sge sge = part_of(side, offset, length);
	struct ibv_recv_wr wr = {.wr_id = id, .sg_list = &sge, .num_sge = 1}, *bad = NULL;
	int code = qp->srq ? ibv_post_srq_recv(qp->srq, &wr, &bad) : ibv_post_recv(qp, &wr, &bad);

	assert_ptr_equal(bad, code ? &wr : NULL);
	return code;
}

void give_receive(const struct side *side, uint64_t id, size_t offset, uint32_t length)
{
	assert_int_equal(try_receive(side, side->qp, id, offset, length), 0);
}

struct ibv_wc next_wc(struct ibv_cq *cq)
{
	uint64_t deadline = clock_deadline(PATIENCE_MS);
	struct ibv_wc wc;
	int count;

	while (!(count = ibv_poll_cq(cq, 1, &wc)) && clock_now() < deadline)
		continue;
	assert_int_equal(count, 1);
	return wc;
}

struct ibv_wc expect_wc(struct ibv_cq *cq, uint64_t id, enum ibv_wc_status status)
{
	struct ibv_wc wc = next_wc(cq);

	assert_string_equal(ibv_wc_status_str(wc.status), ibv_wc_status_str(status));
	assert_int_equal(wc.wr_id, id);
	return wc;
}

void expect_no_wc(struct ibv_cq *cq)
{
	struct ibv_wc wc;

	assert_int_equal(ibv_poll_cq(cq, 1, &wc), 0);
}

struct ibv_wc finish_work(struct work work)
{
	post_work(work);
	return expect_wc(near.qp->send_cq, work.wr.wr_id, IBV_WC_SUCCESS);
}

void expect_working_pair(void)
{
	const uint32_t length = 100;
	const size_t offset = REGION_BYTES - length;

	memset(twin.bytes + offset, 0, length);
	give_receive(&twin, UINT64_MAX, offset, length);
	finish_work(to_twin(UINT64_MAX, IBV_WR_SEND, offset, length));
	expect_wc(twin.qp->recv_cq, UINT64_MAX, IBV_WC_SUCCESS);
	assert_memory_equal(twin.bytes + offset, near.bytes + offset, length);
}

bool is_readable(int fd, int timeout_ms)
{
	return poll(&(struct pollfd){fd, POLLIN, 0}, 1, timeout_ms) == 1;
}

struct ibv_async_event expect_async(struct ibv_context *context, enum ibv_event_type type)
{
	struct ibv_async_event event;

	assert_true(is_readable(context->async_fd, PATIENCE_MS));
	assert_int_equal(ibv_get_async_event(context, &event), 0);
	ibv_ack_async_event(&event);
	assert_string_equal(ibv_event_type_str(event.event_type), ibv_event_type_str(type));
	return event;
}
