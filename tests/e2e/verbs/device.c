/* The device, its ports and its symbols, and what it refuses. */
#include <dlfcn.h>
#include <infiniband/mlx5dv.h>
#include <net/if.h>

#include "sides.h"

TEST(device__advertises_only_what_it_has)
{
	const uint32_t absent = IBV_DEVICE_XRC | IBV_DEVICE_MEM_WINDOW |
				IBV_DEVICE_MEM_WINDOW_TYPE_2A | IBV_DEVICE_MEM_WINDOW_TYPE_2B |
				IBV_DEVICE_MEM_MGT_EXTENSIONS | IBV_DEVICE_AUTO_PATH_MIG |
				IBV_DEVICE_SRQ_RESIZE | IBV_DEVICE_UD_IP_CSUM;
	struct ibv_device_attr_ex attr;

	open_sides();
	memset(&attr, 0xff, sizeof(attr));
	assert_int_equal(ibv_query_device_ex(near.context, NULL, &attr), 0);
	assert_string_equal(ibv_get_device_name(near.context->device), "mroce0");
	assert_true(attr.orig_attr.node_guid);
	assert_int_equal(attr.orig_attr.node_guid, ibv_get_device_guid(near.context->device));
	assert_int_equal(attr.orig_attr.phys_port_cnt, 1);
	assert_int_equal(attr.orig_attr.device_cap_flags & absent, 0);
	assert_int_equal(
		attr.orig_attr.max_ah | attr.orig_attr.max_mw | attr.orig_attr.max_mcast_grp, 0);
	assert_int_equal(
		attr.odp_caps.general_caps | attr.completion_timestamp_mask | attr.max_dm_size, 0);
}

TEST(device__grants_the_limits_that_it_advertises_and_no_more)
{
	struct ibv_device_attr attr;

	open_sides();
	assert_int_equal(ibv_query_device(near.context, &attr), 0);

	uint32_t depth = (uint32_t)attr.max_qp_wr, buffers = (uint32_t)attr.max_sge;

	new_qp(&near, INIT(.cap = {depth, depth, 1, 1, 0}));
	new_qp(&near, INIT(.cap = {1, 1, buffers, buffers, 1024}));
	assert_refused(try_qp(&near, INIT(.cap.max_send_wr = depth + 1)), EINVAL);
	assert_refused(try_qp(&near, INIT(.cap.max_recv_sge = buffers + 1)), EINVAL);
	assert_refused(try_qp(&near, INIT(.cap.max_inline_data = 1025)), EINVAL);
	assert_refused(ibv_create_cq(near.context, attr.max_cqe + 1, NULL, NULL, 0), EINVAL);
	assert_refused(ibv_create_cq(near.context, 0, NULL, NULL, 0), EINVAL);
	assert_refused(ibv_create_cq(near.context, 1, NULL, NULL, near.context->num_comp_vectors),
		       EINVAL);
}

TEST(device__refuses_what_the_protocol_lacks)
{
	static const enum ibv_qp_type types[] = {IBV_QPT_UC, IBV_QPT_UD, IBV_QPT_RAW_PACKET,
						 IBV_QPT_XRC_SEND, IBV_QPT_XRC_RECV};
	struct ibv_srq_init_attr_ex xrc = {.comp_mask = IBV_SRQ_INIT_ATTR_TYPE,
					   .srq_type = IBV_SRQT_XRC};
	struct ibv_cq_init_attr_ex stamped = {.cqe = 1,
					      .wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP};

	pair_with_twin(INIT());
	for (size_t i = 0; i < ARRAY_LENGTH(types); i++)
		assert_refused(try_qp(&near, INIT(.qp_type = types[i])), EOPNOTSUPP);
	assert_refused(ibv_alloc_mw(near.pd, IBV_MW_TYPE_1), EOPNOTSUPP);
	assert_refused(ibv_open_xrcd(near.context, &(struct ibv_xrcd_init_attr){0}), EOPNOTSUPP);
	assert_refused(ibv_create_srq_ex(near.context, &xrc), EOPNOTSUPP);
	assert_refused(ibv_create_cq_ex(near.context, &stamped), EOPNOTSUPP);
	assert_refused(ibv_create_ah(near.pd, &(struct ibv_ah_attr){0}), EOPNOTSUPP);
	assert_refused(ibv_reg_mr(near.pd, near.bytes, 1, IBV_ACCESS_ON_DEMAND), EOPNOTSUPP);
	assert_int_equal(ibv_attach_mcast(near.qp, &(union ibv_gid){0}, 0), EOPNOTSUPP);
	assert_int_equal(try_work(near.qp, to_twin(1, IBV_WR_BIND_MW, 0, 0)), EOPNOTSUPP);
	assert_int_equal(try_work(near.qp, to_twin(1, IBV_WR_LOCAL_INV, 0, 0)), EOPNOTSUPP);
	expect_working_pair();
}

TEST(device__is_not_taken_for_a_vendors)
{
	void *vendor = dlopen("libmlx5.so.1", RTLD_NOW);

	open_sides();
	assert_non_null(vendor);

	__typeof__(mlx5dv_is_supported) *is_supported = dlsym(vendor, "mlx5dv_is_supported");

	assert_false(is_supported(near.context->device));
}

/* As NCCL does. */
TEST(library__opens_by_its_unversioned_name_with_versioned_symbols)
{
	void *library = dlopen("libibverbs.so", RTLD_NOW);

	assert_non_null(library);
	assert_ptr_equal(dlvsym(library, "ibv_open_device", "IBVERBS_1.1"), ibv_open_device);
	assert_ptr_equal(dlvsym(library, "ibv_reg_mr_iova2", "IBVERBS_1.8"), ibv_reg_mr_iova2);
	assert_null(dlvsym(library, "ibv_open_device", "IBVERBS_1.8"));
	assert_int_equal(dlclose(library), 0);
}

TEST(library__converts_rates_both_ways)
{
	for (enum ibv_rate rate = IBV_RATE_2_5_GBPS; rate <= IBV_RATE_1200_GBPS; rate++) {
		assert_int_equal(mbps_to_ibv_rate(ibv_rate_to_mbps(rate)), rate);
		if (ibv_rate_to_mult(rate) > 0)
			assert_int_equal(mult_to_ibv_rate(ibv_rate_to_mult(rate)), rate);
	}
	assert_int_equal(ibv_rate_to_mult(IBV_RATE_40_GBPS), 16);
	assert_int_equal(mult_to_ibv_rate(-1), IBV_RATE_MAX);
	assert_int_equal(ibv_rate_to_mbps((enum ibv_rate)99), -1);
	assert_string_equal(ibv_wc_status_str((enum ibv_wc_status) - 1), "unknown");
}

TEST(port__is_an_active_ethernet_one)
{
	struct ibv_port_attr attr;
	__be16 pkey;

	open_sides();
	assert_int_equal(ibv_query_port(near.context, 1, &attr), 0);
	assert_int_equal(attr.state, IBV_PORT_ACTIVE);
	assert_int_equal(attr.link_layer, IBV_LINK_LAYER_ETHERNET);
	assert_int_equal(attr.active_mtu, IBV_MTU_4096);
	assert_int_equal(attr.max_msg_sz, 256 * MIB);
	assert_int_equal(ibv_query_port(near.context, 0, &attr), EINVAL);
	assert_int_equal(ibv_query_port(near.context, 2, &attr), EINVAL);
	assert_int_equal(ibv_query_pkey(near.context, 1, 0, &pkey), 0);
	assert_int_equal(ibv_get_pkey_index(near.context, 1, pkey), 0);
	assert_int_equal(ibv_query_pkey(near.context, 1, 1, &pkey), -1);
}

TEST(gids__are_the_addresses_with_a_routable_one_first)
{
	union ibv_gid own = gid_for(client.address), gid;
	struct ibv_gid_entry table[MROCE_MAX_PORT_ADDRESSES], entry;

	open_sides();

	ssize_t count = ibv_query_gid_table(near.context, table, ARRAY_LENGTH(table), 0);

	assert_in_range(count, 2, 3);
	assert_memory_equal(&table[0].gid, &own, sizeof(own));
	assert_int_equal(table[1].gid.raw[0], 0x20);
	for (uint32_t i = 0; i < count; i++) {
		assert_int_equal(ibv_query_gid_ex(near.context, 1, i, &entry, 0), 0);
		assert_memory_equal(&entry, &table[i], sizeof(entry));
		assert_int_equal(entry.gid_type, IBV_GID_TYPE_ROCE_V2);
		assert_int_equal(entry.ndev_ifindex, if_nametoindex("eth0"));
	}
	assert_int_equal(ibv_query_gid_table(near.context, table, 1, 0), -EINVAL);
	assert_int_equal(ibv_query_gid_ex(near.context, 1, 9, &entry, 0), ENODATA);
	assert_int_equal(ibv_query_gid(near.context, 1, 9, &gid), 0);
	assert_zeroed(&gid, sizeof(gid));
	assert_int_equal(ibv_query_gid(near.context, 1, MROCE_MAX_PORT_ADDRESSES, &gid), -1);
}

TEST(objects__cannot_go_while_they_are_in_use)
{
	open_sides();

	struct ibv_comp_channel *channel = ibv_create_comp_channel(near.context);
	struct ibv_cq *cq = ibv_create_cq(near.context, 1, NULL, channel, 0);
	struct ibv_srq *srq =
		ibv_create_srq(near.pd, &(struct ibv_srq_init_attr){.attr = {1, 1, 0}});
	struct ibv_qp *qp = new_qp(&near, INIT(.send_cq = cq, .srq = srq));

	assert_int_equal(ibv_destroy_comp_channel(channel), EBUSY);
	assert_int_equal(ibv_destroy_cq(cq), EBUSY);
	assert_int_equal(ibv_destroy_srq(srq), EBUSY);
	assert_int_equal(ibv_destroy_qp(qp), 0);
	assert_int_equal(ibv_destroy_cq(cq), 0);
	assert_int_equal(ibv_destroy_comp_channel(channel), 0);
	assert_int_equal(ibv_dealloc_pd(near.pd), EBUSY);
	assert_int_equal(ibv_destroy_srq(srq), 0);
	assert_int_equal(ibv_dealloc_pd(near.pd), EBUSY);
	assert_int_equal(ibv_dereg_mr(near.mr), 0);
	assert_int_equal(ibv_dealloc_pd(near.pd), 0);
	assert_refused(try_qp(&twin, INIT(.send_cq = near.cq)), EINVAL);
}

TEST(context__takes_its_objects_with_it_and_leaves_the_others)
{
	pair_with_twin(INIT());

	uint64_t qps = statistic(&client, "in_use", "qps");
	uint64_t regions = statistic(&client, "in_use", "regions");
	struct side third = {.context = open_device()};

	third.pd = ibv_alloc_pd(third.context);
	third.cq = ibv_create_cq(third.context, 1, NULL, NULL, 0);
	new_qp(&third, INIT());
	assert_non_null(ibv_reg_mr(third.pd, near.bytes, 100, 0));
	assert_int_equal(ibv_close_device(third.context), 0);
	assert_int_equal(statistic(&client, "in_use", "qps"), qps);
	assert_int_equal(statistic(&client, "in_use", "regions"), regions);
	expect_working_pair();
}
