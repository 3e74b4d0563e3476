#!/usr/bin/env bats
# The programs of perftest. Each spends most of its time asleep or timing the CPU, so those of one
# operation run at once.

# shellcheck source=lib/programs.sh
. "$BATS_TEST_DIRNAME/lib/programs.sh"

FIRST_PORT=18515
ROUNDS=32
SIZE=32768
declare -gA ROW=()

# add_perftest OPERATION bw|lat QPS [OPTION...]
add_perftest() {
	local port=$((FIRST_PORT + ${#CLIENTS[@]})) size=8 options=(--iters "$ROUNDS" --CPU-freq "${@:4}")
	[[ $1 == atomic ]] || size=$SIZE options+=(--size "$SIZE")
	(($3 == 1)) || options+=(-q "$3")
	add_pair $port "ib_$1_$2" "ib_$1_$2 $B4" --port $port "${options[@]}"
	ROW[$port]="^ $size +$(($3 * ROUNDS))"
}

# Each client must print its size, its count of messages and its figures. It has none of those last
# if it was preempted while it timed the CPU's clock, and says so.
run_perftests() {
	local port figures
	run_pairs
	for port in "${!ROW[@]}"; do
		figures='(\s+[0-9]+\.[0-9]+){3,}\s*$'
		[[ ${SAID[$port-a]} != *'Correlation coefficient'* ]] || figures='\s'
		matches "$(grep -cE "${ROW[$port]}$figures" <<<"${SAID[$port-a]}")" 1
	done
	ROW=()
}

# has_served HOST OPERATION MESSAGES: with -R the programs talk by Sends too, but in far fewer bytes
# than one message has.
has_served() {
	local filter="(.rx_bytes / $SIZE | floor) == $3"
	[[ $2 != read ]] || filter=".reads_served == $3"
	[[ $2 != atomic ]] || filter=".atomics_executed == $3"
	pairs_counted "$1" "$filter"
}

bandwidth_tests_work() {
	local operation
	for operation in write read send atomic; do
		add_perftest $operation bw 1
		add_perftest $operation bw 1 -R
		add_perftest $operation bw 1 -b
		add_perftest $operation bw 16
		run_perftests
		has_served a $operation $ROUNDS
		has_served b $operation $((19 * ROUNDS))
	done
}

latency_tests_work() {
	local operation
	for operation in write read send atomic; do
		add_perftest $operation lat 1
		add_perftest $operation lat 1 -R
		run_perftests
		has_served b $operation $((2 * ROUNDS))
	done
}

@test "bandwidth: with no loss" {
	programs_up xdp
	bandwidth_tests_work
}

@test "bandwidth: with 1% loss" {
	programs_up xdp --loss 1
	bandwidth_tests_work
	has_repaired_loss
}

@test "latency: with no loss" {
	programs_up xdp
	latency_tests_work
}

@test "latency: with 1% loss" {
	programs_up xdp --loss 1
	latency_tests_work
	has_counted b '.rx_retransmit_needed + .retransmits > 0'
}

@test "--remap: XDP places Writes, Sends and the responses to Reads" {
	local operation
	programs_up xdp --loss 1
	RUN_OPTIONS=(--remap)
	for operation in write read send; do
		add_perftest $operation bw 4 -b
	done
	run_perftests
	both_counted ".rx_bytes == 3 * 4 * $ROUNDS * $SIZE and .rx_data_kernel > 3 * .rx_data_daemon"
}

@test "--ordered: a Write's last byte travels apart from the rest" {
	programs_up xdp --loss 1
	RUN_OPTIONS=(--ordered)
	add_perftest write lat 1
	add_perftest write bw 1 -R -b
	run_perftests
	has_served b write $((2 * ROUNDS))
	both_counted ".rx_messages >= 2 * 2 * $ROUNDS"
}
