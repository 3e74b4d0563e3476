#!/usr/bin/env bats
# The simulator itself: its links and queues against arithmetic, its options and its script.

bats_require_minimum_version 1.5.0

setup() {
	# shellcheck source=helpers.bash
	. "$BATS_TEST_DIRNAME/helpers.bash"
}

@test "a packet and its acknowledgment take the round trip, and their time on four links" {
	# 4214 and 102 bytes on the wire, of 8 ns each. The start is within one frame's time.
	holds '.ideal_us == 1033.71 and (.time_us - 1000 - 4 * 0.008 * (4214 + 102) | . >= 0 and . < 32.8)' \
		"$(cluster --profile default --set initial_rtt=5ms --senders 1 --size 4K --rate 1G --rtt 1ms)"
}

@test "a link carries its rate, less headers and framing" {
	holds '(.ideal_gbps - 400 * 4096 / 4214 | fabs) < 0.001 and
		(.timeline[1].gbps / .ideal_gbps - 1 | fabs) < 0.001' \
		"$(cluster --senders 1 --duration 400us --timeline 200us)"
}

@test "the ideal time follows the busiest links" {
	local sending='256 * 4214 * 8 / 400e3'
	# For each run: the connections on its busiest link, and its shortest round trip.
	holds "[., [1, 15, 15, 2, 0.25], [10, 5, 5, 10, 10]] | transpose |
		all((.[0].ideal_us - .[1] * $sending - .[2] | fabs) < 0.01 and .[0].slowdown >= 1)" \
		"$(cluster --size 1M)" "$(cluster --size 1M --pattern incast)" \
		"$(cluster --size 1M --pattern all-to-all)" "$(cluster --size 1M --spines 2)" \
		"$(cluster --size 1M --planes 4)"
}

@test "each step of an all-reduce waits for the one before" {
	# 30 steps of one packet, each half a round trip.
	holds '.packets == 16 * 30 and .ideal_us > 150 and .slowdown >= 1 and .slowdown < 1.1' \
		"$(cluster --pattern all-reduce --size 64K)"
}

@test "a queue holds no more than its room, and every drop is made good" {
	holds '.peak_queue <= 65536 and .peak_queue > 61000 and .marks == 0 and .queue_drops > 0 and
		.packets == .counters.rx_data + .counters.rx_duplicate + .queue_drops' \
		"$(cluster --pattern incast --size 1M --queue 64K --mark 0)"
}

@test "every mark reaches a receiver, and a ramp marks less" {
	holds 'all(.marks > 0 and .marks == .counters.rx_ce_marked) and .[1].marks < .[0].marks / 2' \
		"$(cluster --pattern incast --senders 2 --size 512K --mark 32K)" \
		"$(cluster --pattern incast --senders 2 --size 512K --mark 32K --mark-ramp 900K)"
}

@test "loss strikes data and acknowledgments at the given rate" {
	holds '.random_drops / (.packets + .counters.acks_sent) | . > 0.045 and . < 0.055' \
		"$(cluster --size 4M --loss 5)"
}

@test "acknowledgments overtake data" {
	# Both ways are full, so in the class of data they would wait in its queue.
	local both=(--hosts 2 --leaves 2 --spines 1 --spine-rate 100G --mark 0 --message 4K --depth 61
		--duration 2ms)
	holds '.[0].gbps > 0.95 * .[0].ideal_gbps and .[1].gbps < 0.95 * .[0].gbps' \
		"$(cluster "${both[@]}")" "$(cluster "${both[@]}" --set ack_dscp=0)"
}

@test "a seed decides everything" {
	local options=(--size 1M --loss 2 --planes 2 --wake 2us --stall 20us --stall-interval 50us)
	holds '.[0] == .[1] and .[0].time_us != .[2].time_us' \
		"$(cluster "${options[@]}")" "$(cluster "${options[@]}")" "$(cluster "${options[@]}" --seed 2)"
}

@test "a host that wakes late or stalls is slower" {
	holds '.[0].gbps > 1.1 * .[1].gbps and .[2].longest_stall_us > 100 and .[0].longest_stall_us < 12' \
		"$(cluster --senders 1 --size 16M)" "$(cluster --senders 1 --size 16M --wake 200us)" \
		"$(cluster --senders 1 --size 16M --stall 1ms --stall-interval 20us)"
}

@test "a request that fails ends the run" {
	run -1 cluster --senders 1 --fault silent,from=20us --set retry_timeout=5ms
	[[ $output == "cluster: after "*" failed: "* ]]
}

@test "a bad option gets one line that names it" {
	local words options
	while IFS='|' read -r words options; do
		# shellcheck disable=SC2086 # several options
		run -2 cluster $options
		echo "$options: $output"
		[[ ${#lines[@]} == 1 && $output == *"$words"* ]]
	done <<-EOF
		no option --bogus|--bogus
		--size needs a value|--size
		'stray' is not an option|stray
		--planes must be from 1 to 16|--planes 17
		multiple of --leaves|--hosts 15
		could reach --mark|--queue 64K
		--mtu must be|--mtu 3000
		--pattern takes|--pattern star
		only 15 hosts can send|--pattern incast --senders 16
		leave out --senders|--pattern all-to-all --senders 2
		leave out --duration|--pattern all-reduce --duration 1ms
		lower --hosts|--pattern all-to-all --hosts 1024
		spine must be from 0 to 3|--fault spine=4,down
		exactly one of|--fault spine=1
		does not take 'loud'|--fault loud
		give it twice|--fault host=1,leaf=1,down
		ends before it begins|--fault down,from=2ms,until=1ms
		no setting 'nothing'|--set nothing=1
		no profile 'nothing'|--profile nothing
	EOF
}

@test "scripts/cluster targets fails on a miss, and patterns prints all eight runs" {
	local small=(--hosts 4 --leaves 2 --spines 2 --size 256K)
	# So little data is all round trip, which more planes do not shorten.
	run -1 "$PROJECT_ROOT/scripts/cluster" targets "${small[@]}"
	[[ ${lines[0]} == SIMULATION* && $output =~ connection,\ 8\ planes\ /\ 1\ plane[\ 0-9.\>=]+MISSED ]]
	[[ $output =~ permutation,\ 8\ planes\ /\ 1\ plane[\ 0-9.]+none ]]
	[[ ${lines[-1]} == "cluster: a target was missed" ]]
	run -0 "$PROJECT_ROOT/scripts/cluster" patterns "${small[@]}"
	[[ $(grep -cE '^[a-z-]+, [0-9]+ flows? ' <<<"$output") == 8 ]]
}
