/* The state machine, and the attributes of §10.3 to §10.5. */
#include "base/clock.h"
#include "sides.h"

static const enum ibv_qp_state path_up[] = {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS};
static const int masks_up[] = {INIT_MASK, RTR_MASK, RTS_MASK};

static void make_qps(enum ibv_qp_type type)
{
	open_sides();
	near.qp = new_qp(&near, INIT(.qp_type = type));
	twin.qp = new_qp(&twin, INIT(.qp_type = type));
}

TEST(modify__rc_needs_each_required_attribute_and_takes_no_stray_one)
{
	make_qps(IBV_QPT_RC);

	struct ibv_qp_attr attr = terms_for_twin();

	for (size_t i = 0; i < ARRAY_LENGTH(path_up); i++) {
		for (int bit = IBV_QP_STATE << 1; bit <= masks_up[i]; bit <<= 1) {
			if (masks_up[i] & bit)
				assert_int_equal(
					move(near.qp, path_up[i], attr, masks_up[i] & ~bit),
					EINVAL);
		}
		assert_int_equal(move(near.qp, path_up[i], attr, masks_up[i] | IBV_QP_QKEY),
				 EINVAL);
		assert_int_equal(move(near.qp, path_up[i], attr, masks_up[i] | IBV_QP_ALT_PATH),
				 EOPNOTSUPP);
		assert_int_equal(move(near.qp, path_up[i], attr, masks_up[i]), 0);
		assert_int_equal(near.qp->state, path_up[i]);
	}
	bring_up(twin.qp, terms_for_near());
	expect_working_pair();
}

TEST(modify__refuses_to_skip_a_state_or_go_back)
{
	make_qps(IBV_QPT_RC);

	struct ibv_qp_attr attr = terms_for_twin();

	assert_int_equal(move(near.qp, IBV_QPS_RTR, attr, RTR_MASK), EINVAL);
	assert_int_equal(move_bare(near.qp, IBV_QPS_ERR), EINVAL);
	assert_int_equal(move_bare(near.qp, (enum ibv_qp_state)77), EINVAL);
	bring_up(near.qp, attr);
	assert_int_equal(move(near.qp, IBV_QPS_INIT, attr, INIT_MASK), EINVAL);
	assert_int_equal(move_bare(near.qp, IBV_QPS_SQE), EINVAL);
	attr.cur_qp_state = IBV_QPS_RTR;
	assert_int_equal(move(near.qp, IBV_QPS_RTS, attr, IBV_QP_STATE | IBV_QP_CUR_STATE), EINVAL);
	assert_int_equal(move_bare(near.qp, IBV_QPS_ERR), 0);
	assert_int_equal(move_bare(near.qp, IBV_QPS_RTS), EINVAL);
}

TEST(modify__a_bad_value_changes_nothing)
{
	make_qps(IBV_QPT_RC);

	struct ibv_qp_attr good = terms_for_twin(), bad[6] = {good, good, good, good, good, good};

	bad[0].path_mtu = (enum ibv_mtu)7;
	bad[1].ah_attr.grh.sgid_index = 20;
	bad[2].ah_attr.port_num = 2;
	bad[3].ah_attr.grh.dgid = (union ibv_gid){0};
	bad[4].max_dest_rd_atomic = 255;
	bad[5].ah_attr.grh.dgid = gid_for("203.0.113.1");
	assert_int_equal(move(near.qp, IBV_QPS_INIT, good, INIT_MASK), 0);
	for (size_t i = 0; i < ARRAY_LENGTH(bad); i++) {
		assert_int_equal(move(near.qp, IBV_QPS_RTR, bad[i], RTR_MASK),
				 i == 5 ? ENETUNREACH : EINVAL);
		assert_int_equal(query_qp(near.qp).qp_state, IBV_QPS_INIT);
		assert_int_equal(query_qp(near.qp).rq_psn, 0);
	}
	bring_up(near.qp, good);
	bring_up(twin.qp, terms_for_near());
	expect_working_pair();
}

TEST(modify__driver_needs_only_the_essentials)
{
	make_qps(IBV_QPT_DRIVER);

	struct ibv_qp_attr attr[] = {terms_for_twin(), terms_for_near()};
	struct ibv_qp *qps[] = {near.qp, twin.qp};

	for (size_t i = 0; i < 2; i++) {
		assert_int_equal(
			move(qps[i], IBV_QPS_INIT, attr[i],
			     (INIT_MASK & ~IBV_QP_PKEY_INDEX) | IBV_QP_TIMEOUT | IBV_QP_PATH_MTU),
			0);
		assert_int_equal(move(qps[i], IBV_QPS_RTR, attr[i], IBV_QP_STATE | IBV_QP_AV),
				 EINVAL);
		assert_int_equal(move(qps[i], IBV_QPS_RTR, attr[i],
				      IBV_QP_STATE | IBV_QP_AV | IBV_QP_DEST_QPN),
				 0);
		assert_int_equal(move_bare(qps[i], IBV_QPS_RTS), 0);
	}
	expect_working_pair();
}

TEST(query__gives_back_what_was_set)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	pair_with_twin(INIT(.qp_context = &near, .sq_sig_all = 1, .cap = {100, 5, 2, 3, 50}));

	struct ibv_qp_attr given = terms_for_twin();

	assert_int_equal(ibv_query_qp(near.qp, &attr, IBV_QP_CAP, &init), 0);
	assert_memory_equal(&attr.cap, &((struct ibv_qp_cap){128, 8, 2, 3, 50}), sizeof(attr.cap));
	assert_memory_equal(&attr.ah_attr.grh.dgid, &given.ah_attr.grh.dgid, sizeof(union ibv_gid));
	assert_true(attr.qp_state == IBV_QPS_RTS && attr.path_mtu == IBV_MTU_4096 &&
		    attr.port_num == 1);
	assert_true(attr.sq_psn == NEAR_PSN && attr.rq_psn == FAR_PSN &&
		    attr.dest_qp_num == twin.qp->qp_num);
	assert_true(attr.timeout == 14 && attr.retry_cnt == 7 && attr.rnr_retry == 7 &&
		    attr.min_rnr_timer == 12);
	assert_true(attr.max_rd_atomic == 16 && attr.max_dest_rd_atomic == 16 &&
		    attr.qp_access_flags == ALL_ACCESS);
	assert_true(init.qp_context == &near && init.send_cq == near.cq && init.sq_sig_all &&
		    init.qp_type == IBV_QPT_RC);
}

TEST(states__receives_from_init_and_rtr_and_sends_from_rts)
{
	make_qps(IBV_QPT_RC);

	struct ibv_qp_attr attr = terms_for_near();

	assert_int_equal(try_receive(&twin, twin.qp, 1, 0, 10), EINVAL);
	assert_int_equal(move(twin.qp, IBV_QPS_INIT, attr, INIT_MASK), 0);
	give_receive(&twin, 1, 0, 10);
	bring_up(near.qp, terms_for_twin());
	post_work(to_twin(2, IBV_WR_SEND, 0, 10));
	assert_int_equal(move(twin.qp, IBV_QPS_RTR, attr, RTR_MASK), 0);
	expect_wc(twin.cq, 1, IBV_WC_SUCCESS);
	expect_wc(near.cq, 2, IBV_WC_SUCCESS);
	finish_work(to_twin(3, IBV_WR_RDMA_READ, 0, 10));

	struct work back = {{.wr_id = 4, .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED},
			    {0}};

	assert_int_equal(try_work(twin.qp, back), EINVAL);
	assert_int_equal(move(twin.qp, IBV_QPS_RTS, attr, RTS_MASK), 0);
	give_receive(&near, 5, 0, 0);
	assert_int_equal(try_work(twin.qp, back), 0);
	expect_wc(near.cq, 5, IBV_WC_SUCCESS);
}

TEST(states__err_flushes_what_was_and_will_be_posted)
{
	make_qps(IBV_QPT_RC);
	for (int is_connected = 0; is_connected < 2; is_connected++) {
		assert_int_equal(move_bare(near.qp, IBV_QPS_RESET), 0);
		assert_int_equal(move(near.qp, IBV_QPS_INIT, terms_for_twin(), INIT_MASK), 0);
		give_receive(&near, 1, 0, 10);
		if (is_connected)
			bring_up(near.qp, terms_for_twin());
		assert_int_equal(move_bare(near.qp, IBV_QPS_ERR), 0);
		assert_int_equal(expect_wc(near.cq, 1, IBV_WC_WR_FLUSH_ERR).qp_num,
				 near.qp->qp_num);
		post_work(to_twin(2, IBV_WR_SEND, 0, 10));
		expect_wc(near.cq, 2, IBV_WC_WR_FLUSH_ERR);
		give_receive(&near, 3, 0, 10);
		expect_wc(near.cq, 3, IBV_WC_WR_FLUSH_ERR);
	}
	assert_false(is_readable(near.context->async_fd, 0));
}

TEST(states__reset_drops_the_work_and_keeps_the_number)
{
	pair_with_twin(INIT());

	uint32_t number = near.qp->qp_num;

	expect_working_pair();
	give_receive(&near, 1, 0, 10);
	post_work(to_twin(2, IBV_WR_SEND, 0, 10));
	assert_int_equal(move_bare(near.qp, IBV_QPS_RESET), 0);
	assert_int_equal(move_bare(twin.qp, IBV_QPS_RESET), 0);
	assert_int_equal(near.qp->qp_num, number);
	assert_int_equal(query_qp(near.qp).dest_qp_num, 0);
	bring_up(near.qp, terms_for_twin());
	bring_up(twin.qp, terms_for_near());
	expect_working_pair();
	expect_no_wc(near.cq);
}

TEST(states__sqd_finishes_what_has_started_and_holds_the_rest)
{
	pair_with_twin(INIT());
	post_work(to_twin(1, IBV_WR_SEND, 0, 10));
	assert_int_equal(move(near.qp, IBV_QPS_SQD, (struct ibv_qp_attr){.en_sqd_async_notify = 1},
			      IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY),
			 0);
	post_work(to_twin(2, IBV_WR_RDMA_WRITE, 100, 10));
	assert_true(query_qp(near.qp).sq_draining);
	give_receive(&twin, 3, 0, 10);
	assert_ptr_equal(expect_async(near.context, IBV_EVENT_SQ_DRAINED).element.qp, near.qp);
	expect_wc(near.cq, 1, IBV_WC_SUCCESS);
	assert_false(query_qp(near.qp).sq_draining);
	assert_int_equal(
		move(near.qp, IBV_QPS_SQD, (struct ibv_qp_attr){.timeout = 20}, IBV_QP_TIMEOUT), 0);
	assert_zeroed(twin.bytes + 100, 10);
	assert_int_equal(move_bare(near.qp, IBV_QPS_RTS), 0);
	expect_wc(near.cq, 2, IBV_WC_SUCCESS);

	assert_int_equal(move_bare(near.qp, IBV_QPS_SQD), 0);
	post_work(to_twin(4, IBV_WR_RDMA_WRITE, 200, 10));
	assert_int_equal(move_bare(near.qp, IBV_QPS_ERR), 0);
	expect_wc(near.cq, 4, IBV_WC_WR_FLUSH_ERR);
}

TEST(access_flags__are_enforced_and_can_change)
{
	static const struct {
		enum ibv_wr_opcode opcode;
		uint32_t right;
	} rows[] = {{IBV_WR_RDMA_WRITE, IBV_ACCESS_REMOTE_WRITE},
		    {IBV_WR_RDMA_READ, IBV_ACCESS_REMOTE_READ},
		    {IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_ACCESS_REMOTE_ATOMIC}};

	for (size_t i = 0; i < ARRAY_LENGTH(rows); i++) {
		struct ibv_qp_attr attr = {.qp_access_flags = rows[i].right};

		pair_with_twin(INIT());
		assert_int_equal(ibv_modify_qp(twin.qp, &attr, IBV_QP_ACCESS_FLAGS), 0);
		finish_work(to_twin(1, rows[i].opcode, 0, 8));
		attr.qp_access_flags ^= ALL_ACCESS;
		assert_int_equal(ibv_modify_qp(twin.qp, &attr, IBV_QP_ACCESS_FLAGS), 0);
		post_work(to_twin(2, rows[i].opcode, 0, 8));
		expect_wc(near.cq, 2, IBV_WC_REM_ACCESS_ERR);
		assert_ptr_equal(expect_async(twin.context, IBV_EVENT_QP_ACCESS_ERR).element.qp,
				 twin.qp);
	}
}

/* Both ways, so that each of the four numbers has to be right. */
static void exchange_with_server(uint32_t length)
{
	struct mroce_send_request answer = {.id = 4,
					    .buffer = mroce_mr_buffer(server.mr, 0, length)};

	post_receive(&server, 1, 0, length);
	give_receive(&near, 3, length, length);
	finish_work(to_server(2, IBV_WR_SEND, 0, length));
	expect_completion(&server, 1, MROCE_STATUS_SUCCESS);
	assert_returns(mroce_qp_post_send(server.qp, &answer, 1), 1);
	expect_wc(near.cq, 3, IBV_WC_SUCCESS);
	expect_completion(&server, 4, MROCE_STATUS_SUCCESS);
	assert_memory_equal(near.bytes + length, near.bytes, length);
}

static struct ibv_qp_attr make_qps_for_server(enum ibv_qp_type type)
{
	make_qps(type);
	renew_qp(&server, QP());
	return terms_for_server();
}

/* §10.3 */
TEST_WITH_LOSS(psn__is_the_first_csn_and_msn_in_24_bits_for_rc_and_32_for_driver)
{
	for (int is_rc = 0; is_rc < 2; is_rc++) {
		struct ibv_qp_attr attr = make_qps_for_server(is_rc ? IBV_QPT_RC : IBV_QPT_DRIVER);
		uint32_t bits = is_rc ? 0xffffff : UINT32_MAX;

		attr.sq_psn = 0xfffffffe;
		attr.rq_psn = 0x89abcdef;
		attach_server(MTU, attr.rq_psn & bits, attr.sq_psn & bits);
		bring_up(near.qp, attr);
		for (int i = 0; i < 4; i++)
			exchange_with_server(9000);
	}
}

static void expect_mtu(uint32_t code, uint32_t bytes)
{
	struct ibv_qp_attr attr = make_qps_for_server(IBV_QPT_RC);

	attr.path_mtu = (enum ibv_mtu)code;
	attach_server(bytes, FAR_PSN, NEAR_PSN);
	bring_up(near.qp, attr);
	exchange_with_server(30000);
	assert_int_equal(query_qp(near.qp).path_mtu, code);
}

/* §10.5 */
TEST(mtu__is_raised_to_1024_and_refused_above_the_links)
{
	expect_mtu(IBV_MTU_256, 1024);
	expect_mtu(IBV_MTU_2048, 2048);

	struct ibv_qp_attr attr = make_qps_for_server(IBV_QPT_RC);

	attr.path_mtu = (enum ibv_mtu)6;
	assert_int_equal(move(near.qp, IBV_QPS_INIT, attr, INIT_MASK), 0);
	assert_int_equal(move(near.qp, IBV_QPS_RTR, attr, RTR_MASK), EINVAL);
}

TEST_IN(EQUIPPED, mtu__6_is_8192)
{
	expect_mtu(6, 8192);
}

TEST_IN(EQUIPPED, address__a_lid_never_leads_through_a_gateway)
{
	struct ibv_qp_attr attr = make_qps_for_server(IBV_QPT_RC);

	assert_int_equal(system("ip route add 192.0.0.0/16 via 192.0.2.2"), 0);
	attr.ah_attr = (struct ibv_ah_attr){.dlid = 100 << 8 | 2, .port_num = 1};
	assert_int_equal(move(near.qp, IBV_QPS_INIT, attr, INIT_MASK), 0);
	assert_int_equal(move(near.qp, IBV_QPS_RTR, attr, RTR_MASK), ENETUNREACH);
}

TEST(address__can_be_a_lid_or_an_ipv6_gid)
{
	struct ibv_qp_attr attr = make_qps_for_server(IBV_QPT_RC);
	const uint8_t *peer = attr.ah_attr.grh.dgid.raw;

	attr.ah_attr =
		(struct ibv_ah_attr){.dlid = (uint16_t)(peer[14] << 8 | peer[15]), .port_num = 1};
	attach_server(MTU, FAR_PSN, NEAR_PSN);
	bring_up(near.qp, attr);
	exchange_with_server(100);

	attr = make_qps_for_server(IBV_QPT_RC);
	attr.ah_attr.dlid = 0xffff;
	attr.ah_attr.grh.dgid = gid_for("2001:db8::2");
	assert_int_equal(move(near.qp, IBV_QPS_INIT, attr, INIT_MASK), 0);
	assert_int_equal(move(near.qp, IBV_QPS_RTR, attr, RTR_MASK), EINVAL);
	attr.ah_attr.grh.sgid_index = 1;
	attach_server(MTU, FAR_PSN, NEAR_PSN);
	bring_up(near.qp, attr);
	exchange_with_server(100);
}

/* §10.4. With the daemon's own timeout, this would run out of patience. */
TEST(timeout__and_retry_count_bound_the_wait_for_a_silent_peer)
{
	struct ibv_qp_attr attr = make_qps_for_server(IBV_QPT_RC);
	uint64_t started = clock_now();

	attr.ah_attr.grh.dgid = gid_for(silent_address);
	attr.timeout = 1;
	attr.retry_cnt = 1;
	bring_up(near.qp, attr);
	post_work(to_server(1, IBV_WR_RDMA_WRITE, 0, 10));
	assert_true(is_readable(near.context->async_fd, PATIENCE_MS * 9 / 10));
	expect_wc(near.cq, 1, IBV_WC_RETRY_EXC_ERR);
	assert_true(clock_now() - started >= 2 * SECOND);
}

TEST(timeout__can_be_any_of_the_32)
{
	pair_with_twin(INIT());
	assert_int_equal(move_bare(near.qp, IBV_QPS_SQD), 0);
	for (uint8_t timeout = 0; timeout <= 32; timeout++)
		assert_int_equal(ibv_modify_qp(near.qp, &(struct ibv_qp_attr){.timeout = timeout},
					       IBV_QP_TIMEOUT),
				 timeout < 32 ? 0 : EINVAL);
	assert_int_equal(move_bare(near.qp, IBV_QPS_RTS), 0);
	expect_working_pair();
}

TEST(rnr_retry__below_7_bounds_the_wait_for_a_receive)
{
	struct ibv_qp_attr attr = make_qps_for_server(IBV_QPT_RC);

	attr.rnr_retry = 0;
	attach_server(MTU, FAR_PSN, NEAR_PSN);
	bring_up(near.qp, attr);
	post_work(to_server(1, IBV_WR_SEND, 0, 10));
	expect_wc(near.cq, 1, IBV_WC_RNR_RETRY_EXC_ERR);
}
