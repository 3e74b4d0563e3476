#!/usr/bin/env bats
# mroce doctor and the daemon agree on virtio-net and on VLANs, under Debian's kernels.

# shellcheck source=../../scripts/lib/common.sh
. "$BATS_TEST_DIRNAME/../../scripts/lib/common.sh"

# boot KERNEL: sets STEPS.
boot() {
	local script=$BATS_TEST_DIRNAME/in-guest.sh ethtool
	ethtool=$(command -v ethtool)
	STEPS=$("$PROJECT_ROOT/scripts/guest" --kernel "$1" --queues 4 --timeout 300 --file "$script" \
		--file "$BUILD_DIR/bin" --file "$BUILD_DIR/lib" --file "$ethtool" \
		-- sh "$script" "$BUILD_DIR/bin:${ethtool%/*}" "$1")
	STEPS=$(jq --slurp 'add | map_values((objects | select(.interfaces) |
		{datapath} + .interfaces[0]) // .)' <<<"$STEPS")
	jq -c 'to_entries[]' <<<"$STEPS"
}

shows() {
	jq -e "$1" <<<"$STEPS" >/dev/null
}

agrees() {
	local step
	for step in standard jumbo stripped tagged; do
		shows "[.$step, .${step}_foreseen] | map({datapath, xdp_mode, af_xdp_mode, queues,
			tx_queues, locked_bytes, max_qp_mtu, max_qp_mtu_ipv6}) | .[0] == .[1]"
	done
	shows '.standard | .xdp_mode == "native" and .queues == 4 and .tx_queues == 2'
	shows '[.standard_foreseen.findings[].id | select(. != "mtu-small")] == ["rss"]'
	shows '.stripped.datapath == "udp" and .tagged.datapath == "xdp"'
}

@test "Linux 6.1: a large MTU costs native XDP and the QP MTU" {
	boot 6.1
	agrees
	shows '.jumbo | .xdp_mode == "generic" and (.xdp_mode_reason | test("3506")) and .max_qp_mtu == 2048'
	shows '.strict | test("cannot have a QP MTU of 8192.*--set max_mtu=2048")'
	shows '.lowered.xdp_mode == "native"'
}

@test "Linux 6.12: it costs neither" {
	boot 6.12
	agrees
	shows '.jumbo | .xdp_mode == "native" and .max_qp_mtu == 8192'
}
