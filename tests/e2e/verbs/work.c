/* Posting, in both ways, and what the peer and the completions show. */
#include "sides.h"

#define IMMEDIATE 0x01020304
#define ALL_OPERATIONS                                                                          \
	(IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM | IBV_QP_EX_WITH_SEND | \
	 IBV_QP_EX_WITH_SEND_WITH_IMM | IBV_QP_EX_WITH_RDMA_READ |                              \
	 IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD)

static uint64_t word_at(const uint8_t *bytes)
{
	uint64_t word;

	memcpy(&word, bytes, sizeof(word));
	return word;
}

static struct work with_immediate(struct work work)
{
	work.wr.imm_data = IMMEDIATE;
	return work;
}

static void expect_receive(uint64_t id, enum ibv_wc_opcode opcode, uint32_t length,
			   bool has_immediate)
{
	struct ibv_wc wc = expect_wc(twin.cq, id, IBV_WC_SUCCESS);

	assert_int_equal(wc.opcode, opcode);
	assert_int_equal(wc.byte_len, length);
	assert_int_equal(wc.qp_num, twin.qp->qp_num);
	assert_int_equal(wc.wc_flags, has_immediate ? IBV_WC_WITH_IMM : 0);
	assert_int_equal(wc.imm_data, has_immediate ? IMMEDIATE : 0);
}

TEST(post__sends_and_writes)
{
	pair_with_twin(INIT());
	give_receive(&twin, 11, 0, 20000);
	give_receive(&twin, 12, 10000, 20000);
	give_receive(&twin, 13, 0, 0);
	assert_int_equal(finish_work(to_twin(1, IBV_WR_SEND, 0, 10000)).opcode, IBV_WC_SEND);
	assert_int_equal(
		finish_work(with_immediate(to_twin(2, IBV_WR_SEND_WITH_IMM, 10000, 10000))).opcode,
		IBV_WC_SEND);
	assert_int_equal(finish_work(to_twin(3, IBV_WR_RDMA_WRITE, 20000, 10000)).opcode,
			 IBV_WC_RDMA_WRITE);
	assert_int_equal(
		finish_work(with_immediate(to_twin(4, IBV_WR_RDMA_WRITE_WITH_IMM, 30000, 9999)))
			.opcode,
		IBV_WC_RDMA_WRITE);
	expect_receive(11, IBV_WC_RECV, 10000, false);
	expect_receive(12, IBV_WC_RECV, 10000, true);
	expect_receive(13, IBV_WC_RECV_RDMA_WITH_IMM, 9999, true);
	assert_memory_equal(twin.bytes, near.bytes, 39999);
	assert_zeroed(twin.bytes + 39999, 100);
}

TEST_WITH_LOSS(post__reads_and_atomics_over_the_wire)
{
	pair_with_server(INIT());

	struct work add = to_server(1, IBV_WR_ATOMIC_FETCH_AND_ADD, 8, 8);
	struct work swap = to_server(2, IBV_WR_ATOMIC_CMP_AND_SWP, 8, 8);

	add.wr.wr.atomic.compare_add = swap.wr.wr.atomic.compare_add = 5;
	swap.wr.wr.atomic.swap = 77;
	assert_int_equal(finish_work(add).opcode, IBV_WC_FETCH_ADD);
	assert_int_equal(word_at(near.bytes + 8), 0);
	assert_int_equal(finish_work(swap).opcode, IBV_WC_COMP_SWAP);
	assert_int_equal(word_at(near.bytes + 8), 5);

	struct ibv_wc wc = finish_work(to_server(3, IBV_WR_RDMA_READ, 0, 100000));

	assert_int_equal(wc.opcode, IBV_WC_RDMA_READ);
	assert_int_equal(wc.byte_len, 100000);
	assert_int_equal(word_at(near.bytes + 8), 77);
	assert_memory_equal(near.bytes, server.bytes, 100000);
}

/* §10.7 */
TEST(post__read_with_immediate)
{
	pair_with_twin(INIT(.qp_type = IBV_QPT_DRIVER));
	post_work(with_immediate(to_twin(1, IBV_WR_DRIVER1, 0, 9000)));
	give_receive(&twin, 2, 0, 0);

	struct ibv_wc wc = expect_wc(near.cq, 1, IBV_WC_SUCCESS);

	assert_int_equal(wc.opcode, IBV_WC_RDMA_READ);
	assert_int_equal(wc.wc_flags, 0);
	assert_zeroed(near.bytes, 9000);
	expect_receive(2, IBV_WC_DRIVER1, 9000, true);
}

TEST(post__send_with_invalidate)
{
	pair_with_server(INIT());

	struct work work = to_server(1, IBV_WR_SEND_WITH_INV, 0, 10);

	work.wr.invalidate_rkey =
		mroce_mr_key(new_region(server.context, 64, MROCE_ACCESS_REMOTE_INVALIDATE));
	post_receive(&server, 2, 0, 10);
	finish_work(work);
	assert_int_equal(expect_completion(&server, 2, MROCE_STATUS_SUCCESS).invalidated_key,
			 work.wr.invalidate_rkey);
}

TEST_WITH_LOSS(post__an_empty_write_succeeds_whatever_its_key)
{
	pair_with_server(INIT());

	struct work work = to_server(1, IBV_WR_RDMA_WRITE, 0, 0);

	work.wr.wr.rdma.rkey = 0;
	work.wr.num_sge = 0;
	assert_int_equal(finish_work(work).opcode, IBV_WC_RDMA_WRITE);
	finish_work(to_server(2, IBV_WR_RDMA_WRITE, 0, 1));
	assert_int_equal(query(&server).state, MROCE_QP_CONNECTED);
}

TEST(post__gathers_and_copies_inline_data_at_once)
{
	char text[] = "inline, from memory with no key";

	pair_with_twin(INIT(.cap = {.max_send_sge = 2, .max_inline_data = 40}));

	struct ibv_sge list[] = {
		{(uintptr_t)text, 8, 0}, {(uintptr_t)text + 8, sizeof(text) - 8, 0}, {0}};
	struct work work = to_twin(1, IBV_WR_SEND, 0, 0);

	work.wr.sg_list = list;
	work.wr.num_sge = 2;
	work.wr.send_flags |= IBV_SEND_INLINE;
	post_work(work);
	memset(text, 0, sizeof(text));
	give_receive(&twin, 2, 0, 100);
	expect_receive(2, IBV_WC_RECV, sizeof(text), false);
	assert_string_equal((char *)twin.bytes, "inline, from memory with no key");
	work.wr.num_sge = 3;
	assert_int_equal(try_work(near.qp, work), EINVAL);
	work = to_twin(3, IBV_WR_SEND, 0, 41);
	work.wr.send_flags |= IBV_SEND_INLINE;
	assert_int_equal(try_work(near.qp, work), EINVAL);
}

TEST(post__signals_what_the_request_or_the_qp_asks_for)
{
	pair_with_twin(INIT());

	struct work quiet = to_twin(1, IBV_WR_RDMA_WRITE, 0, 8);

	quiet.wr.send_flags = 0;
	post_work(quiet);
	finish_work(to_twin(2, IBV_WR_RDMA_WRITE, 8, 8));
	pair_with_twin(INIT(.sq_sig_all = 1));
	finish_work(quiet);
}

TEST(post__takes_a_list_up_to_its_first_bad_request)
{
	struct work list[40];
	struct ibv_send_wr *bad;

	pair_with_twin(INIT());
	for (uint32_t i = 0; i < ARRAY_LENGTH(list); i++) {
		list[i] = to_twin(i, i == 35 ? IBV_WR_TSO : IBV_WR_RDMA_WRITE, i, 1);
		list[i].wr.sg_list = &list[i].sge;
		list[i].wr.next = i + 1 < ARRAY_LENGTH(list) ? &list[i + 1].wr : NULL;
	}
	assert_int_equal(ibv_post_send(near.qp, &list[0].wr, &bad), EOPNOTSUPP);
	assert_ptr_equal(bad, &list[35].wr);
	for (uint32_t i = 0; i < 35; i++)
		expect_wc(near.cq, i, IBV_WC_SUCCESS);
	expect_working_pair();
	assert_zeroed(twin.bytes + 35, 5);
}

TEST(post__a_full_queue_is_enomem)
{
	pair_with_twin(INIT(.cap = {.max_send_wr = 3, .max_recv_wr = 3}));

	struct ibv_qp_cap cap = query_qp(near.qp).cap;
	uint32_t posted = 0;
	int code;

	for (uint32_t i = 0; i < cap.max_recv_wr; i++)
		give_receive(&near, i, 0, 1);
	assert_int_equal(try_receive(&near, near.qp, 9, 0, 1), ENOMEM);
	while (posted < 100 && !(code = try_work(near.qp, to_twin(posted, IBV_WR_SEND, 0, 1))))
		posted++;
	assert_in_range(posted, cap.max_send_wr, 99);
	assert_int_equal(code, ENOMEM);
}

TEST(post__a_signalled_request_keeps_its_place_until_it_is_polled)
{
	pair_with_twin(INIT(.cap.max_send_wr = 4));
	for (uint64_t id = 0; id < 4; id++) {
		give_receive(&twin, id, 0, 1);
		post_work(to_twin(id, IBV_WR_SEND, 0, 1));
		expect_wc(twin.cq, id, IBV_WC_SUCCESS);
	}
	assert_int_equal(try_work(near.qp, to_twin(4, IBV_WR_SEND, 0, 1)), ENOMEM);
	expect_wc(near.cq, 0, IBV_WC_SUCCESS);
	post_work(to_twin(4, IBV_WR_SEND, 0, 1));
	assert_int_equal(try_work(near.qp, to_twin(5, IBV_WR_SEND, 0, 1)), ENOMEM);
}

TEST(post__a_send_that_is_too_long_fails_both_ends)
{
	pair_with_twin(INIT());
	give_receive(&twin, 1, 0, 100);
	post_work(to_twin(2, IBV_WR_SEND, 0, 200));
	post_work(to_twin(3, IBV_WR_SEND, 0, 1));
	expect_wc(twin.cq, 1, IBV_WC_LOC_LEN_ERR);
	expect_wc(near.cq, 2, IBV_WC_REM_INV_REQ_ERR);
	expect_wc(near.cq, 3, IBV_WC_WR_FLUSH_ERR);
	assert_int_equal(query_qp(near.qp).qp_state, IBV_QPS_ERR);
	assert_int_equal(query_qp(twin.qp).qp_state, IBV_QPS_ERR);
}

static struct ibv_qp_ex *pair_for_batches(uint32_t depth)
{
	pair_with_twin((struct ibv_qp_init_attr_ex){
		.comp_mask = IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.send_ops_flags = ALL_OPERATIONS,
		.cap = {.max_send_wr = depth, .max_send_sge = 2, .max_inline_data = 40},
	});
	assert_null(ibv_qp_to_qp_ex(twin.qp));

	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(near.qp);

	qp->wr_flags = IBV_SEND_SIGNALED;
	return qp;
}

static void set_near(struct ibv_qp_ex *qp, size_t offset, uint32_t length)
{
	ibv_wr_set_sge(qp, near.mr->lkey, (uintptr_t)near.bytes + offset, length);
	qp->wr_id++;
}

static void add_write(struct ibv_qp_ex *qp, size_t offset, uint32_t length)
{
	ibv_wr_rdma_write(qp, twin.mr->rkey, (uintptr_t)twin.bytes + offset);
	set_near(qp, offset, length);
}

TEST(batch__has_every_operation)
{
	static const enum ibv_wc_opcode opcodes[] = {
		IBV_WC_RDMA_WRITE, IBV_WC_RDMA_WRITE, IBV_WC_SEND, IBV_WC_FETCH_ADD,
		IBV_WC_COMP_SWAP,  IBV_WC_RDMA_READ,  IBV_WC_SEND};
	struct ibv_qp_ex *qp = pair_for_batches(8);
	uintptr_t target = (uintptr_t)twin.bytes;
	char text[] = "two parts";

	give_receive(&twin, 11, 0, 0);
	give_receive(&twin, 12, 6000, 100);
	give_receive(&twin, 13, 7000, 100);
	ibv_wr_start(qp);
	add_write(qp, 0, 5000);
	ibv_wr_rdma_write_imm(qp, twin.mr->rkey, target + 5000, IMMEDIATE);
	set_near(qp, 5000, 1000);
	ibv_wr_send(qp);
	set_near(qp, 6000, 100);
	ibv_wr_atomic_fetch_add(qp, twin.mr->rkey, target + 8000, 5);
	set_near(qp, 8000, 8);
	ibv_wr_atomic_cmp_swp(qp, twin.mr->rkey, target + 8000, 5, 77);
	set_near(qp, 8008, 8);
	ibv_wr_rdma_read(qp, twin.mr->rkey, target + 8000);
	set_near(qp, 8016, 8);
	ibv_wr_send_imm(qp, IMMEDIATE);
	ibv_wr_set_inline_data_list(qp, 2, (struct ibv_data_buf[]){{text, 4}, {text + 4, 6}});
	memset(text, 0, sizeof(text));
	assert_int_equal(ibv_wr_complete(qp), 0);
	for (uint32_t i = 0; i < ARRAY_LENGTH(opcodes); i++)
		assert_int_equal(expect_wc(near.cq, i, IBV_WC_SUCCESS).opcode, opcodes[i]);
	expect_receive(11, IBV_WC_RECV_RDMA_WITH_IMM, 1000, true);
	expect_receive(12, IBV_WC_RECV, 100, false);
	expect_receive(13, IBV_WC_RECV, 10, true);
	assert_memory_equal(twin.bytes, near.bytes, 6100);
	assert_string_equal((char *)twin.bytes + 7000, "two parts");
	assert_memory_equal(near.bytes + 8000, ((uint64_t[]){0, 5, 77}), 24);
}

TEST(batch__posts_nothing_if_it_is_aborted_wrong_or_too_long)
{
	struct ibv_qp_ex *qp = pair_for_batches(4);

	ibv_wr_start(qp);
	add_write(qp, 0, 8);
	ibv_wr_abort(qp);

	ibv_wr_start(qp);
	add_write(qp, 0, 8);
	ibv_wr_send(qp);
	ibv_wr_set_inline_data(qp, near.bytes, 41);
	assert_int_equal(ibv_wr_complete(qp), EINVAL);

	ibv_wr_start(qp);
	add_write(qp, 0, 8);
	ibv_wr_atomic_fetch_add(qp, twin.mr->rkey, (uintptr_t)twin.bytes + 1, 1);
	set_near(qp, 0, 8);
	assert_int_equal(ibv_wr_complete(qp), EINVAL);

	ibv_wr_start(qp);
	add_write(qp, 0, 8);
	ibv_wr_local_inv(qp, 1);
	assert_int_equal(ibv_wr_complete(qp), EOPNOTSUPP);

	ibv_wr_start(qp);
	for (uint32_t i = 0; i < 5; i++)
		add_write(qp, 0, 8);
	assert_int_equal(ibv_wr_complete(qp), ENOMEM);

	for (uint64_t id = 0; id < 3; id++)
		post_work(to_twin(id, IBV_WR_RDMA_WRITE, 8, 8));
	ibv_wr_start(qp);
	add_write(qp, 0, 8);
	add_write(qp, 0, 8);
	assert_int_equal(ibv_wr_complete(qp), ENOMEM);
	for (uint64_t id = 0; id < 3; id++)
		expect_wc(near.cq, id, IBV_WC_SUCCESS);
	expect_working_pair();
	assert_zeroed(twin.bytes, 8);
	assert_refused(
		try_qp(&near,
		       (struct ibv_qp_init_attr_ex){.comp_mask = IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
						    .send_ops_flags = IBV_QP_EX_WITH_BIND_MW}),
		EOPNOTSUPP);
}
