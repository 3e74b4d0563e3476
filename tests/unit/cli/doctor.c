/* What mroce doctor makes of NICs that no lab has. */
#include <stdio.h>
#include <string.h>

#include "../support/test.h"
#include "cli/doctor/findings.h"
#include "cli/fields.h"

#define WITH_XDP (NIC_XDP_BASIC | NIC_XDP_REDIRECT)

static struct facts host(const char *driver, uint32_t mtu, uint64_t features)
{
	struct facts facts = {
		.link = {"eth0", mtu, .is_ethernet = true, .is_up = true, .has_carrier = true,
			 .max_mtu = 9216},
		.address_count = 1,
		.nic = {"eth0", .kernel = LINUX(6, 12), .page_bytes = 4096, .cpus = 2,
			.has_af_xdp = true, .has_multi_buffer = true, .tells_features = true,
			.features = features, .zero_copy_buffers = 1,
			.channels = {.max_combined = 4, .combined_count = 2}, .queues = {2, 2}},
		.hashes_ports = {ANSWER_YES, ANSWER_YES},
		.may_use_xdp = true,
		.lock_limit = UINT64_MAX,
		.receive_buffer_limit = UINT64_MAX,
	};

	facts.nic_link = facts.link;
	snprintf(facts.nic.driver, sizeof(facts.nic.driver), "%s", driver);
	return facts;
}

static struct facts old_host(const char *driver, uint32_t mtu)
{
	struct facts facts = host(driver, mtu, 0);

	facts.nic.kernel = LINUX(6, 1);
	facts.nic.tells_features = facts.nic.has_multi_buffer = false;
	return facts;
}

/* `expected` is the modes, the QP MTU, and each finding with its fix. */
static void check(struct facts facts, const char *expected)
{
	struct outlook outlook = outlook_of(&facts);
	json_t *keys = outlook_describe(&facts, &outlook);
	json_t *findings = findings_list(&facts, &outlook);
	const json_t *finding;
	char text[1024];
	size_t i;

	snprintf(text, sizeof(text), "%s %s %jd", text_of(keys, "xdp_mode"),
		 text_of(keys, "af_xdp_mode"), number_of(keys, "max_qp_mtu"));
	json_array_foreach(findings, i, finding)
		snprintf(text + strlen(text), sizeof(text) - strlen(text), "; %s: %s",
			 text_of(finding, "id"), text_of(finding, "fix"));
	json_decref(keys);
	json_decref(findings);
	assert_string_equal(text, expected);
}

static void doctor__ena_wants_half_its_queues_and_a_small_mtu(void **state UNUSED)
{
	struct facts facts = host("ena", 9001, 0);

	facts.nic.channels.combined_count = 4;
	check(facts, "generic copy 8192; generic-xdp: ethtool -L eth0 combined 2 && "
		     "ip link set dev eth0 mtu 3498");
	check(host("ena", 3498, WITH_XDP), "native copy 2048");
}

static void doctor__gve_counts_each_direction_and_has_xdp_only_in_one_format(void **state UNUSED)
{
	struct facts facts = host("gve", 1460, WITH_XDP | NIC_XDP_ZERO_COPY);

	facts.nic.channels =
		(struct ethtool_channels){.max_rx = 2, .max_tx = 2, .rx_count = 2, .tx_count = 2};
	check(facts, "generic copy 1024; generic-xdp: ethtool -L eth0 rx 1 tx 1");
	facts.nic.features = 0;
	facts.link.mtu = facts.nic_link.mtu = 8896;
	check(facts, "generic copy 8192; generic-xdp: -");
}

static void doctor__zero_copy_without_multi_buffer(void **state UNUSED)
{
	const uint64_t features = WITH_XDP | NIC_XDP_ZERO_COPY | NIC_XDP_MULTI_BUFFER;
	struct facts facts = host("ice", 9000, features);

	check(host("mlx5_core", 9000, features),
	      "native copy 8192; copy-mode: ip link set dev eth0 mtu 3498");
	check(host("mlx5_core", 3498, features), "native zero-copy 2048");
	facts.nic.zero_copy_buffers = 8;
	check(facts, "native zero-copy 8192");
}

static void doctor__zero_copy_that_would_crash_the_kernel_is_not_tried(void **state UNUSED)
{
	struct facts facts = host("ice", 4200, WITH_XDP | NIC_XDP_ZERO_COPY | NIC_XDP_MULTI_BUFFER);

	facts.nic.zero_copy_buffers = 8;
	facts.nic.kernel = LINUX(6, 6);
	facts.nic.kernel_patch = 14;
	check(facts, "native copy 4096; copy-mode: ip link set dev eth0 mtu 3046");
	assert_true(driver_forecast_zero_copy(&facts.nic, 4200).is_final);
	assert_int_equal(driver_forecast_zero_copy(&facts.nic, 3046).answer, ANSWER_YES);
	facts.nic.kernel_patch = 15;
	check(facts, "native zero-copy 4096");
	facts.nic.kernel = LINUX(6, 7);
	facts.nic.kernel_patch = 2;
	assert_true(driver_forecast_zero_copy(&facts.nic, 4200).is_final);
}

static void doctor__offloads_and_hashing(void **state UNUSED)
{
	struct facts facts = host("mlx5_core", 4200, WITH_XDP | NIC_XDP_MULTI_BUFFER);

	facts.nic.has_hardware_gro = facts.merges_udp = true;
	facts.hashes_ports[1] = ANSWER_NO;
	check(facts, "generic copy 4096; generic-xdp: ethtool -K eth0 rx-gro-hw off; udp-gro: "
		     "ethtool -K eth0 rx-gro-list off rx-udp-gro-forwarding off; lro: -; rss-ipv6: "
		     "ethtool -N eth0 rx-flow-hash udp6 sdfn");
}

static void doctor__linux_6_1_has_only_the_table(void **state UNUSED)
{
	check(old_host("i40e", 1500), "native zero-copy 1024");
	check(old_host("i40e", 9000),
	      "generic copy 2048; no-multi-buffer: -; generic-xdp: ip link set dev eth0 mtu 3046");
	check(old_host("novel", 1500), "unknown unknown 1024; xdp-mode: -");
}

static void doctor__xdp_that_cannot_redirect_is_not_tried(void **state UNUSED)
{
	struct facts facts = host("novel", 9000, NIC_XDP_BASIC | NIC_XDP_MULTI_BUFFER);

	check(facts, "generic copy 8192; generic-xdp: -");
	assert_true(driver_forecast_native(&facts.nic, 9000).is_final);
	facts = old_host("ixgbevf", 1500);
	check(facts, "generic copy 1024; generic-xdp: -");
	assert_true(driver_forecast_native(&facts.nic, 1500).is_final);
}

static void doctor__without_privilege(void **state UNUSED)
{
	struct facts facts = host("virtio_net", 9000, WITH_XDP | NIC_XDP_MULTI_BUFFER);

	facts.may_use_xdp = false;
	facts.receive_buffer_limit = 212992;
	check(facts, "- - 8192; rmem-max: sysctl -w net.core.rmem_max=16777216; privileges: sudo "
		     "mroced --iface eth0");
}

static void doctor__a_name_that_a_shell_would_run_gets_no_command(void **state UNUSED)
{
	struct facts facts = host("veth", 9000, WITH_XDP | NIC_XDP_MULTI_BUFFER);

	facts.peer = (struct veth_peer){"far", "box"};
	check(facts, "native copy 8192; veth-peer: ip netns exec box ethtool -K far gro on");
	facts.peer = (struct veth_peer){"x;reboot", "box"};
	check(facts, "native copy 8192; veth-peer: -");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(doctor__ena_wants_half_its_queues_and_a_small_mtu),
		TEST(doctor__gve_counts_each_direction_and_has_xdp_only_in_one_format),
		TEST(doctor__zero_copy_without_multi_buffer),
		TEST(doctor__zero_copy_that_would_crash_the_kernel_is_not_tried),
		TEST(doctor__offloads_and_hashing),
		TEST(doctor__linux_6_1_has_only_the_table),
		TEST(doctor__xdp_that_cannot_redirect_is_not_tried),
		TEST(doctor__without_privilege),
		TEST(doctor__a_name_that_a_shell_would_run_gets_no_command),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
