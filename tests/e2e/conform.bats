#!/usr/bin/env bats
# mroce passes the kit's cases, on both datapaths, both kinds of memory and both versions of IP.

# shellcheck source=lib/conform.sh
. "$BATS_TEST_DIRNAME/lib/conform.sh"

# Each has its own test below.
NEED_SETTINGS=(window-skips-slow-flow sack-waits)

setup() {
	kit_up --ports 2 --mtu 9000
}

# passes_all xdp|udp 4|6 [--remap]: only what is for the other version of IP is skipped.
passes_all() {
	local host fsn_wrap=(--set slow_cases=1)
	# It takes seconds, and the kind of memory means nothing to it, so each datapath runs it once.
	[[ ${3:-} != --remap ]] || fsn_wrap=(--exclude tx-fsn-wraps)
	host=$(lab address b "$2")
	daemon_up_with b "$1"
	agent_up "$host" "${@:3}"
	conform 0 "$host" --json --jobs 4 "${fsn_wrap[@]}" "${NEED_SETTINGS[@]/#/--exclude=}" \
		--set other_address="$(lab address a "$2" 1)" --set other_host="$(lab address b "$2" 1)"
	holds "$(jq '[.cases[] | select(.result != "passed") | {name, message}]' <<<"$REPORT")" \
		"all(.message == \"this run is over IPv$2\")"
	holds "$(jq 'del(.cases)' <<<"$REPORT")" '.passed >= 250 and .failed == 0'
	reports b ".datapath == \"$1\""
	eventually reports b '.in_use.qps == 0 and .in_use.regions == 0'
}

@test "xdp, ordinary memory, IPv4" {
	passes_all xdp 4
	# XDP takes only the few packets that have no bytes to place.
	has_counted b '.rx_data_kernel * 100 < .rx_data_daemon'
}

@test "xdp, remapped memory, IPv6" {
	passes_all xdp 6 --remap
	has_counted b '.rx_data_kernel > .rx_data_daemon and .acks_sent_kernel > 0'
}

@test "udp, ordinary memory, IPv6" {
	passes_all udp 6
	has_counted b '.rx_data_kernel == 0 and .rx_data_daemon > 0'
}

@test "udp, remapped memory, IPv4" {
	passes_all udp 4 --remap
	has_counted b '.rx_data_kernel == 0 and .rx_data_daemon > 0'
}

@test "a slow flow skips its increases, once that is turned on" {
	daemon_up b --set conformance.skip_slow_flows=on
	agent_up "$(lab address b)"
	conform 0 "$(lab address b)" --case window-skips-slow-flow --set skip_slow_flows=1
}

@test "a hole waits for more evidence, once that is turned on" {
	daemon_up b --set conformance.sack_delay=0.5
	agent_up "$(lab address b)"
	conform 0 "$(lab address b)" --case sack-waits --set sack_delay=0.5
	conform 1 "$(lab address b)" --case sack-resends-hole --patience 300ms
}

@test "a target that allows twice the MaxAckAge fails" {
	daemon_up b --set conformance.max_ack_age=127
	agent_up "$(lab address b)"
	conform 1 "$(lab address b)" --case discard-aged-round-trips
	matches "$REPORT" 'FAIL*expected count=0*'
}

# The limit begins at 402 ms here, so one jump to a round trip of 420 ms would be discarded.
@test "the rate cases lengthen the round trip within MaxAckAge" {
	daemon_up b --set conformance.max_ack_age=4 --set conformance.least_deviation=100ms
	agent_up "$(lab address b)"
	printf '%s\n' 'case longer' 'title Longer' 'section 4.2.3' 'level MUST' connect_for_rates |
		install -m 644 /dev/stdin "$SCRATCH/my.cases"
	conform 0 "$(lab address b)" --file my.cases --set max_rto=840ms
}
