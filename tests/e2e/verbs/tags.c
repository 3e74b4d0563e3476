/* §10.6 */
#include "sides.h"

#define TAG 200
#define TAG_PSN 0xabcd1234

static struct ibv_qp *near_tag, *twin_tag;

static void make_tags(void)
{
	open_sides();
	near.qp = new_qp(&near, INIT(.qp_type = IBV_QPT_DRIVER));
	twin.qp = new_qp(&twin, INIT(.qp_type = IBV_QPT_DRIVER));
	near_tag = try_tag(&near, TAG, ibv_create_cq(near.context, 16, NULL, NULL, 0));
	twin_tag = try_tag(&twin, TAG, ibv_create_cq(twin.context, 16, NULL, NULL, 0));
	assert_true(near_tag && twin_tag);
}

static void connect_tags(void)
{
	make_tags();
	bring_up(near.qp, terms_for_twin());
	bring_up(twin.qp, terms_for_near());
}

static void expect_working_tags(void)
{
	assert_int_equal(try_receive(&twin, twin_tag, 1, 0, 10), 0);
	assert_int_equal(try_work(near_tag, to_twin(2, IBV_WR_SEND, 0, 10)), 0);
	assert_int_equal(expect_wc(twin_tag->recv_cq, 1, IBV_WC_SUCCESS).qp_num, twin_tag->qp_num);
	assert_int_equal(expect_wc(near_tag->send_cq, 2, IBV_WC_SUCCESS).qp_num, near_tag->qp_num);
}

TEST(tag__has_its_own_queues_and_follows_the_pairs_state)
{
	connect_tags();
	assert_int_equal(near_tag->qp_num, (uint32_t)TAG << 24 | near.qp->qp_num);
	assert_int_equal(near_tag->state, IBV_QPS_RTS);
	assert_int_equal(query_qp(near_tag).dest_qp_num, twin.qp->qp_num);
	post_work(to_twin(3, IBV_WR_SEND, 0, 10));
	expect_working_tags();
	expect_no_wc(near.cq);
	assert_int_equal(move_bare(near_tag, IBV_QPS_RESET), 0);
	assert_int_equal(near.qp->state, IBV_QPS_RTS);
	expect_working_tags();
}

TEST(tag__is_refused_when_wrong_or_late)
{
	struct ibv_qp_init_attr_ex attr = {.comp_mask = IBV_QP_INIT_ATTR_CREATE_FLAGS,
					   .create_flags = IBV_QP_CREATE_SOURCE_QPN,
					   .qp_type = IBV_QPT_DRIVER};

	make_tags();
	assert_refused(try_tag(&near, TAG, NULL), EEXIST);
	assert_refused(try_tag(&near, 0, NULL), EEXIST);
	attr.source_qpn = 1u << 24 | 1;
	assert_refused(try_qp(&near, attr), EINVAL);
	attr.source_qpn = 1u << 24 | near.qp->qp_num;
	attr.pd = ibv_alloc_pd(near.context);
	assert_refused(try_qp(&near, attr), EINVAL);
	attr.send_cq = attr.recv_cq = near.cq;
	assert_ptr_equal(ibv_create_qp_ex(near.context, &attr)->pd, near.pd);

	assert_int_equal(move(near.qp, IBV_QPS_INIT, terms_for_twin(), INIT_MASK), 0);
	assert_refused(try_tag(&near, 2, NULL), EINVAL);
	assert_int_equal(move_bare(near.qp, IBV_QPS_RESET), 0);
	assert_non_null(try_tag(&near, 2, NULL));
}

TEST_WITH_LOSS(tag__has_its_own_sequence_numbers_on_the_wire)
{
	struct mroce_sequence sequence = {7, 8, (uint16_t)TAG_PSN, TAG_PSN >> 16};
	struct ibv_qp_attr numbers = {.sq_psn = TAG_PSN, .rq_psn = 0x80007};
	struct mroce_tag *far;

	make_tags();
	renew_qp(&server, QP());
	assert_ok(mroce_tag_create(server.qp, TAG,
				   MROCE_OPTIONS(mroce_tag_options, .sequence = &sequence), &far));
	attach_server(MTU, FAR_PSN, NEAR_PSN);
	assert_int_equal(ibv_modify_qp(near_tag, &numbers, IBV_QP_SQ_PSN | IBV_QP_RQ_PSN), 0);
	assert_int_equal(ibv_modify_qp(near_tag, &numbers, IBV_QP_TIMEOUT), EINVAL);
	assert_int_equal(move(near_tag, IBV_QPS_RTS, (struct ibv_qp_attr){.timeout = 99}, RTS_MASK),
			 EINVAL);
	assert_int_equal(ibv_modify_qp(near.qp, &numbers, IBV_QP_SQ_PSN), 0);
	bring_up(near.qp, terms_for_server());
	numbers.rq_psn++;
	assert_int_equal(ibv_modify_qp(near_tag, &numbers, IBV_QP_RQ_PSN), EINVAL);

	assert_returns(mroce_tag_post_receive(far, &(struct mroce_receive_request){.id = 1}, 1), 1);
	assert_int_equal(try_work(near_tag, to_server(2, IBV_WR_SEND, 0, 0)), 0);
	assert_int_equal(expect_completion(&server, 1, MROCE_STATUS_SUCCESS).tag, TAG);
	expect_wc(near_tag->send_cq, 2, IBV_WC_SUCCESS);
	assert_int_equal(try_receive(&near, near_tag, 3, 0, 0), 0);
	assert_returns(mroce_tag_post_send(far, &(struct mroce_send_request){.id = 4}, 1), 1);
	expect_wc(near_tag->recv_cq, 3, IBV_WC_SUCCESS);
	finish_work(to_server(5, IBV_WR_RDMA_WRITE, 0, 10));
}

TEST(tag__fails_by_itself)
{
	connect_tags();

	struct work work = to_twin(1, IBV_WR_RDMA_WRITE, 0, 10);

	work.wr.wr.rdma.rkey++;
	assert_int_equal(try_work(near_tag, work), 0);
	expect_wc(near_tag->send_cq, 1, IBV_WC_REM_ACCESS_ERR);
	assert_int_equal(query_qp(near_tag).qp_state, IBV_QPS_ERR);
	assert_ptr_equal(expect_async(twin.context, IBV_EVENT_QP_ACCESS_ERR).element.qp, twin_tag);
	assert_int_equal(query_qp(near.qp).qp_state, IBV_QPS_RTS);
	expect_working_pair();
}

TEST(tag__is_flushed_alone_or_with_its_pair)
{
	connect_tags();
	assert_int_equal(try_receive(&near, near_tag, 1, 0, 10), 0);
	assert_int_equal(try_receive(&twin, twin_tag, 2, 0, 10), 0);
	assert_int_equal(move_bare(near_tag, IBV_QPS_ERR), 0);
	expect_wc(near_tag->recv_cq, 1, IBV_WC_WR_FLUSH_ERR);
	expect_working_pair();
	assert_int_equal(move_bare(twin.qp, IBV_QPS_ERR), 0);
	expect_wc(twin_tag->recv_cq, 2, IBV_WC_WR_FLUSH_ERR);
	assert_int_equal(twin_tag->state, IBV_QPS_ERR);
}

TEST(tag__keeps_its_pair_alive)
{
	connect_tags();

	uint64_t qps = statistic(&client, "in_use", "qps");

	give_receive(&near, 1, 0, 10);
	assert_int_equal(ibv_destroy_qp(near.qp), 0);
	expect_working_tags();
	expect_no_wc(near.cq);
	assert_int_equal(ibv_destroy_cq(near.cq), 0);
	expect_working_tags();
	assert_int_equal(ibv_destroy_qp(near_tag), 0);
	assert_int_equal(statistic(&client, "in_use", "qps"), qps - 1);
}

TEST(tag__can_be_made_again_after_a_reset)
{
	connect_tags();

	struct ibv_cq *cq = near_tag->send_cq;

	assert_int_equal(ibv_destroy_qp(near_tag), 0);
	expect_working_pair();
	assert_int_equal(move_bare(near.qp, IBV_QPS_RESET), 0);
	assert_int_equal(move_bare(twin.qp, IBV_QPS_RESET), 0);
	near_tag = try_tag(&near, TAG, cq);
	bring_up(near.qp, terms_for_twin());
	bring_up(twin.qp, terms_for_near());
	expect_working_tags();
}
