#!/usr/bin/env bats
# The kit's cases that need a second port, or that say more of a target with other settings.

# shellcheck source=lib/harness.sh
. "$BATS_TEST_DIRNAME/lib/harness.sh"

TARGET=198.18.0.2

agent_listens() {
	is_listening "$1" "$2" 2768
}

# target_up xdp|udp [SETTING...]: with two ports, and those changes to the profile `conformance`.
target_up() {
	local setting options=()
	for setting in "${@:2}"; do
		options+=(--set "conformance.$setting")
	done
	lab up --ports 2
	daemon_up_with b "$1" "${options[@]}"
	start_on_host "$LAB" b agent agent_listens mroce conform agent --listen "$TARGET"
}

# passes COUNT RUN-OPTION...
passes() {
	run on a mroce conform run "$TARGET" --json --pcaps "$BATS_TEST_TMPDIR" "${@:2}"
	holds "$output" ".passed == $1 and .failed == 0 and .skipped == 0"
}

passes_on_two_ports() {
	target_up "$1"
	passes 6 --case 'ports-*' --set other_address=198.18.1.1 --set other_host=198.18.1.2
}

@test "the multi-port cases pass on XDP" {
	passes_on_two_ports xdp
}

@test "the multi-port cases pass on UDP" {
	passes_on_two_ports udp
}

@test "slow start and QWND_min hold with other constants, and slow flows skip their increase" {
	target_up xdp window_increase=32 min_window=12 flow_window_floor=1 skip_slow_flows=on
	passes 5 --set epsilon=32 --set qwnd_min=12 --set fwnd_floor=1 --set skip_slow_flows=1 \
		--set link_gbps=10 --case window-slow-start --case window-minimum \
		--case window-skips-slow-flow --case rate-keeps-minimum --case desired-rate-at-most-the-link
}

@test "a paced target leaves fast start on an acknowledgment, and after a round trip" {
	target_up xdp max_rate=5M
	passes 2 --case fast-start-exit-on-ack --case fast-start-exit-after-rtt
}
