#!/usr/bin/env bats
# Every operation is exact at 5% loss: between any two datapaths, in either kind of memory, over
# IPv4 and IPv6, and at the smallest and the largest QP MTU.

# shellcheck source=lib/harness.sh
. "$BATS_TEST_DIRNAME/lib/harness.sh"

QPS=2
# On each QP.
MESSAGES=100
ATOMICS=500
# Five packets at the largest MTU, of which the last is short and padded.
SIZE=40001

# start_runs OPERATION
start_runs() {
	local memory address shape=(--size "$SIZE" --count "$MESSAGES")
	[[ $1 != atomic ]] || shape=(--count "$ATOMICS")
	for memory in mapped ordinary; do
		for address in "$B4" "$B6"; do
			start_job "$1-$memory-$address" a mroce perf "$1" "$address" "${shape[@]}" \
				--memory $memory --qps $QPS --verify --json
		done
	done
}

# run_everything QP-MTU: all at once, since most of a run's time is spent waiting for TCP, which
# sets it up, to recover from the loss.
run_everything() {
	local operation name
	for operation in write send read atomic; do
		start_runs "$operation"
	done
	((${#JOB[@]} == 16))
	for name in "${!JOB[@]}"; do
		await_job "$name" 0
		# With 1,000 packets or more, each run is sure to lose some.
		holds "$REPORT" ".verified == true and .mtu == $1 and
			.packets >= 1000 and .retransmits >= 10 and
			.messages == $QPS * if .operation == \"atomic\" then $ATOMICS else $MESSAGES end"
	done
}

# is_exact_between CLIENT-DATAPATH SERVER-DATAPATH LINK-MTU QP-MTU
is_exact_between() {
	local host bytes=$((QPS * MESSAGES * SIZE))
	lab up --mtu "$3" --loss 5
	daemon_up_with a "$1"
	daemon_up_with b "$2"
	server_up b
	reports a ".datapath == \"$1\""
	reports b ".datapath == \"$2\""
	run_everything "$4"
	for host in a b; do
		has_counted $host ".rx_retransmit_needed >= 200 and .ordinary_bytes >= 6 * $bytes"
	done
	has_counted b ".rx_bytes == 8 * $bytes and .reads_served == 4 * $QPS * $MESSAGES and
		.atomics_executed == 4 * $QPS * $ATOMICS"
	holds "$(lab stats)" '.dropped / (.dropped + .forwarded) | . > 0.04 and . < 0.06'
}

@test "xdp to xdp: link MTU 1500" {
	is_exact_between xdp xdp 1500 1024
}

@test "xdp to xdp: link MTU 9000" {
	is_exact_between xdp xdp 9000 8192
}

@test "xdp to udp: link MTU 1500" {
	is_exact_between xdp udp 1500 1024
}

@test "xdp to udp: link MTU 9000" {
	is_exact_between xdp udp 9000 8192
}

@test "udp to xdp: link MTU 1500" {
	is_exact_between udp xdp 1500 1024
}

@test "udp to xdp: link MTU 9000" {
	is_exact_between udp xdp 9000 8192
}

@test "udp to udp: link MTU 1500" {
	is_exact_between udp udp 1500 1024
}

@test "udp to udp: link MTU 9000" {
	is_exact_between udp udp 9000 8192
}
