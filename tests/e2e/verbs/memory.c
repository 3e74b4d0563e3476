/* Regions and protection domains. */
#include "sides.h"

#define IOVA 0x7000000010

static void expect_failure(struct work work, enum ibv_wc_status status)
{
	post_work(work);
	expect_wc(near.cq, work.wr.wr_id, status);
	assert_zeroed(twin.bytes, REGION_BYTES);
}

TEST(region__is_named_by_its_iova_at_both_ends)
{
	pair_with_twin(INIT());

	struct ibv_mr *source = ibv_reg_mr_iova(near.pd, near.bytes + 16, 20000, IOVA, 0);
	struct ibv_mr *target =
		ibv_reg_mr(twin.pd, twin.bytes + 16, 20000, ALL_ACCESS | IBV_ACCESS_ZERO_BASED);
	struct work work = to_twin(1, IBV_WR_RDMA_WRITE, 0, 0);

	work.sge = (struct ibv_sge){IOVA + 100, 19900, source->lkey};
	work.wr.wr.rdma.remote_addr = 100;
	work.wr.wr.rdma.rkey = target->rkey;
	finish_work(work);
	assert_zeroed(twin.bytes, 116);
	assert_memory_equal(twin.bytes + 116, near.bytes + 116, 19900);
	work.wr.wr.rdma.remote_addr = (uintptr_t)twin.bytes + 116;
	post_work(work);
	expect_wc(near.cq, 1, IBV_WC_REM_ACCESS_ERR);
}

TEST(region__is_of_no_use_in_another_domain)
{
	pair_with_twin(INIT());

	struct work work = to_twin(1, IBV_WR_RDMA_WRITE, 0, 100);

	work.wr.wr.rdma.rkey =
		ibv_reg_mr(ibv_alloc_pd(twin.context), twin.bytes, 100, ALL_ACCESS)->rkey;
	expect_failure(work, IBV_WC_REM_ACCESS_ERR);
	pair_with_twin(INIT());
	work = to_twin(2, IBV_WR_RDMA_WRITE, 0, 100);
	work.sge.lkey = ibv_reg_mr(ibv_alloc_pd(near.context), near.bytes, 100, 0)->lkey;
	expect_failure(work, IBV_WC_LOC_PROT_ERR);
}

TEST(region__has_only_the_rights_that_it_was_given)
{
	pair_with_twin(INIT());
	assert_refused(ibv_reg_mr(twin.pd, twin.bytes, 100, IBV_ACCESS_REMOTE_WRITE), EINVAL);
	twin.mr = ibv_reg_mr(twin.pd, twin.bytes, 100,
			     IBV_ACCESS_REMOTE_READ | IBV_ACCESS_RELAXED_ORDERING);
	finish_work(to_twin(1, IBV_WR_RDMA_READ, 0, 50));
	assert_zeroed(near.bytes, 50);
	expect_failure(to_twin(2, IBV_WR_RDMA_WRITE, 50, 50), IBV_WC_REM_ACCESS_ERR);
}

TEST(region__can_be_read_only_memory_unless_it_is_to_be_written)
{
	static const char text[] = "in a segment that cannot be written";

	pair_with_twin(INIT());
	assert_refused(ibv_reg_mr(near.pd, (void *)text, sizeof(text), IBV_ACCESS_LOCAL_WRITE),
		       EFAULT);

	struct work work = to_twin(1, IBV_WR_RDMA_WRITE, 0, 0);

	work.sge = (struct ibv_sge){(uintptr_t)text, sizeof(text),
				    ibv_reg_mr(near.pd, (void *)text, sizeof(text), 0)->lkey};
	finish_work(work);
	assert_string_equal((char *)twin.bytes, text);
}

TEST(region__is_registered_again_or_stays_as_it_was)
{
	pair_with_twin(INIT());
	assert_int_equal(ibv_rereg_mr(twin.mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, NULL, 100, 0),
			 IBV_REREG_MR_ERR_INPUT);
	expect_working_pair();
	memset(twin.bytes, 0, REGION_BYTES);
	assert_int_equal(ibv_rereg_mr(twin.mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL,
				      twin.bytes + 1000, 100, 0),
			 0);
	assert_int_equal(twin.mr->length, 100);
	finish_work(to_twin(1, IBV_WR_RDMA_READ, 1000, 100));
	assert_int_equal(ibv_rereg_mr(twin.mr, IBV_REREG_MR_CHANGE_PD, ibv_alloc_pd(twin.context),
				      NULL, 0, 0),
			 0);
	expect_failure(to_twin(2, IBV_WR_RDMA_READ, 1000, 100), IBV_WC_REM_ACCESS_ERR);
}

TEST_IN(getenv(VERBS_REMAP) ? PLAIN : 0, remap__lets_xdp_place_all_but_the_edges)
{
	pair_with_server(INIT());

	uint64_t by_kernel = counter(&client, "rx_data_kernel");
	uint64_t by_daemon = counter(&client, "rx_data_daemon");

	finish_work(to_server(1, IBV_WR_RDMA_READ, 0, REGION_BYTES));
	assert_int_equal(ibv_dereg_mr(near.mr), 0);
	assert_zeroed(near.bytes, REGION_BYTES);
	assert_int_equal(counter(&client, "rx_data_kernel") - by_kernel +
				 counter(&client, "rx_data_daemon") - by_daemon,
			 REGION_BYTES / MTU);
	assert_in_range(counter(&client, "rx_data_kernel") - by_kernel, REGION_BYTES / MTU * 9 / 10,
			REGION_BYTES / MTU);
}
