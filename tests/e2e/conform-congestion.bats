#!/usr/bin/env bats
# Cases of the kit that can show a fault only in a target with other settings than the suggested ones.

# shellcheck source=lib/conform.sh
. "$BATS_TEST_DIRNAME/lib/conform.sh"

# target_up SETTING...: with those changes to the profile `conformance`.
target_up() {
	local setting options=()
	for setting; do
		options+=(--set "conformance.$setting")
	done
	kit_up --mtu 4200
	daemon_up b "${options[@]}"
	agent_up "$B4"
}

# passes COUNT RUN-OPTION...
passes() {
	conform 0 "$B4" --json "${@:2}"
	holds "$REPORT" ".passed == $1 and .skipped == 0"
}

@test "slow start, QWND_min and the link's rate are kept to where they bind" {
	target_up window_increase=32 min_window=12 flow_window_floor=1
	passes 4 --set epsilon=32 --set qwnd_min=12 --set fwnd_floor=1 --set link_gbps=10 \
		--case window-slow-start --case window-minimum --case rate-keeps-minimum \
		--case desired-rate-at-most-the-link
}

@test "a paced target leaves fast start on an acknowledgment, and after a round trip" {
	target_up max_rate=5M
	passes 2 --case fast-start-exit-on-ack --case fast-start-exit-after-rtt
}
