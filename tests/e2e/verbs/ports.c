/* §10.8 and the events of ports, on a lab whose hosts have three ports that all reach each other.
 */
#include <stdio.h>

#include "base/clock.h"
#include "sides.h"

#define PORTS 3

static union ibv_gid server_gid(uint32_t port)
{
	char text[32];

	snprintf(text, sizeof(text), "198.18.%u.2", port);
	return gid_for(text);
}

static int add_vector(uint8_t port_num, uint8_t sgid_index, union ibv_gid dgid)
{
	struct ibv_qp_attr attr = {.ah_attr = {.grh = {.dgid = dgid, .sgid_index = sgid_index},
					       .is_global = 1,
					       .port_num = port_num}};

	return ibv_modify_qp(near.qp, &attr, IBV_QP_AV);
}

static int add_local(uint8_t port_num)
{
	return add_vector(port_num, 0, (union ibv_gid){.global = {UINT64_MAX, UINT64_MAX}});
}

static int add_peer(union ibv_gid dgid)
{
	return add_vector(UINT8_MAX, UINT8_MAX, dgid);
}

static void begin(void)
{
	open_sides();
	near.qp = new_qp(&near, INIT(.qp_type = IBV_QPT_DRIVER));
	renew_qp(&server, QP());
	attach_server(MTU, FAR_PSN, NEAR_PSN);
	assert_int_equal(move(near.qp, IBV_QPS_INIT, terms_for_server(), INIT_MASK), 0);
}

static int finish(void)
{
	int code = move(near.qp, IBV_QPS_RTR, terms_for_server(), RTR_MASK & ~IBV_QP_AV);

	return code ? code : move(near.qp, IBV_QPS_RTS, terms_for_server(), RTS_MASK);
}

/* Each pair as "local>peer", by the third and fourth bytes of the addresses, if it has sent. */
static void describe_pairs(char *text, size_t size)
{
	json_t *stats = read_stats(&client), *qp, *pair;
	size_t i, j, length = 0;

	*text = '\0';
	json_array_foreach(json_object_get(stats, "qps"), i, qp) {
		if (json_integer_value(json_object_get(qp, "number")) != near.qp->qp_num)
			continue;
		json_array_foreach(json_object_get(qp, "pairs"), j, pair) {
			length += (size_t)snprintf(
				text + length, size - length, "%s>%s%s ",
				json_string_value(json_object_get(pair, "address")) +
					strlen("198.18."),
				json_string_value(json_object_get(pair, "peer")) +
					strlen("198.18."),
				json_integer_value(json_object_get(pair, "packets_sent"))
					? ""
					: "(idle)");
		}
	}
	json_decref(stats);
}

static void expect_traffic_on(const char *pairs)
{
	uint64_t deadline = clock_deadline(PATIENCE_MS);
	char text[512];

	do {
		finish_work(to_server(1, IBV_WR_RDMA_WRITE, 0, REGION_BYTES));
		describe_pairs(text, sizeof(text));
	} while (strstr(text, "idle") && clock_now() < deadline);
	assert_string_equal(text, pairs);
	assert_memory_equal(server.bytes, near.bytes, REGION_BYTES);
}

TEST_IN(PLANES, gid_pairs__are_appended_once_each_and_all_carry_data)
{
	begin();
	for (uint8_t i = 0; i < 2 * PORTS; i++)
		assert_int_equal(add_vector(i % PORTS + 1, 0, server_gid(i % PORTS)), 0);
	assert_int_equal(add_vector(PORTS + 1, 0, server_gid(0)), EINVAL);
	assert_int_equal(finish(), 0);
	expect_traffic_on("0.1>0.2 1.1>1.2 2.1>2.2 ");
	assert_int_equal(add_vector(1, 0, server_gid(0)), EINVAL);
}

TEST_IN(PLANES, gid_pairs__one_vector_uses_only_its_port)
{
	begin();
	assert_int_equal(add_vector(2, 0, server_gid(1)), 0);
	assert_int_equal(finish(), 0);
	expect_traffic_on("1.1>1.2 ");
}

TEST_IN(PLANES, gid_pools__need_both_and_hold_64_pairs)
{
	union ibv_gid peer = server_gid(0);

	begin();
	assert_int_equal(add_local(1), 0);
	assert_int_equal(finish(), EINVAL);
	assert_int_equal(add_local(2), 0);
	for (peer.raw[15] = 10; peer.raw[15] < 42; peer.raw[15]++)
		assert_int_equal(add_peer(peer), 0);
	assert_int_equal(add_peer(peer), EINVAL);
	assert_int_equal(add_local(3), EINVAL);
}

static void run_here(const char *command)
{
	assert_int_equal(system(command), 0);
}

TEST_IN(PLANES, gid_pools__join_every_local_gid_to_every_peers)
{
	begin();
	assert_int_equal(add_peer(server_gid(0)), 0);
	assert_int_equal(add_local(1), 0);
	assert_int_equal(add_peer(server_gid(2)), 0);
	assert_int_equal(add_local(2), 0);
	assert_int_equal(finish(), 0);
	expect_traffic_on("0.1>0.2 0.1>2.2 1.1>0.2 1.1>2.2 ");
}

static void expect_port_event(enum ibv_event_type type, enum ibv_port_state state)
{
	struct ibv_port_attr attr;

	assert_int_equal(expect_async(near.context, type).element.port_num, 3);
	assert_int_equal(ibv_query_port(near.context, 3, &attr), 0);
	assert_int_equal(attr.state, state);
}

TEST_IN(PLANES, ports__report_their_links_and_addresses)
{
	open_sides();
	run_here("ip address add 198.19.0.1/24 dev eth2");
	expect_port_event(IBV_EVENT_GID_CHANGE, IBV_PORT_ACTIVE);
	run_here("$LAB_SET --link a.2 --state down");
	expect_port_event(IBV_EVENT_PORT_ERR, IBV_PORT_DOWN);
	run_here("$LAB_SET --link a.2 --state up");
	expect_port_event(IBV_EVENT_PORT_ACTIVE, IBV_PORT_ACTIVE);
}
