#!/usr/bin/env bats
# What the transport does on small clusters. Every run checks each byte where it lands.

setup() {
	# shellcheck source=helpers.bash
	. "$BATS_TEST_DIRNAME/helpers.bash"
}

@test "every pattern delivers each byte once, through loss, full queues and a failing spine" {
	local profile rough=(--size 300001 --message 50001 --depth 3 --planes 2 --loss 3 --queue 32K
		--mark 16K --fault "spine=1,silent,from=5us,until=300us")
	for profile in default hardware; do
		holds 'map(.bytes) == [16 * 300001, 15 * 300001, 240 * 300001, 16 * 30 * 18751] and
			all(.checked_bytes == .bytes and .retransmits > 0 and .fault_drops > 0)' \
			"$(for pattern in permutation incast all-to-all all-reduce; do
				cluster --profile $profile --pattern $pattern "${rough[@]}"
			done)"
	done
}

@test "marks keep a queue short that would otherwise overflow" {
	local incast=(--profile spec --pattern incast --senders 8 --rate 25G --queue 256K --duration 20ms
		--timeline 10ms --set advertise_rate=off)
	holds 'all(.gbps > 0.95 * .ideal_gbps) and (map(.timeline[1]) |
		.[0].drops == 0 and .[0].peak_queue < 131072 and .[1].drops > 0)' \
		"$(cluster "${incast[@]}" --mark 64K)" "$(cluster "${incast[@]}" --mark 0)"
}

@test "with no marks, the receiver's rate keeps an incast's queue short" {
	local incast=(--pattern incast --mark 0 --duration 2ms --timeline 1ms)
	holds '.[0].fairness > 0.99 and (map(.timeline[1]) |
		.[0].gbps > 380 and .[0].drops == 0 and .[0].peak_queue < 262144 and .[1].drops > 0)' \
		"$(cluster "${incast[@]}")" "$(cluster "${incast[@]}" --set advertise_rate=off)"
}

@test "with no marks, the delay controller keeps a queue short" {
	local narrow=(--senders 1 --spines 1 --rate 10G --spine-rate 1G --queue 2M --mark 0 --duration 400ms
		--timeline 200ms)
	holds 'all(.gbps > 0.95 * .ideal_gbps) and (map(.timeline[1].peak_queue) | .[0] < .[1] / 2)' \
		"$(cluster --profile cloud "${narrow[@]}")" "$(cluster --profile spec "${narrow[@]}" \
			--set advertise_rate=off)"
}

@test "many flows beat one in a permutation" {
	holds '.[0].slowdown < 1.15 and .[0].fairness > 0.99 and .[1].slowdown > 1.9' \
		"$(cluster --size 16M)" "$(cluster --size 16M --set tx_flows=1)"
}

@test "one connection fills parallel links, even if one is slow" {
	local links=(--senders 1 --spine-rate 50G --duration 4ms --timeline 2ms)
	holds 'map(.timeline[1].gbps / .ideal_gbps) | .[0] > 0.95 and .[1] > 0.9 * 13 / 16 and
		.[1] < 13.1 / 16 and .[2] < 0.26' \
		"$(cluster "${links[@]}")" "$(cluster "${links[@]}" --fault spine=0,rate=12.5G)" \
		"$(cluster "${links[@]}" --set tx_flows=1)"
}

@test "a connection keeps 86% of its throughput at 1% loss" {
	holds '.[1].gbps >= 0.86 * .[0].gbps' "$(cluster --senders 1)" "$(cluster --senders 1 --loss 1)"
}

@test "a connection scales with the planes" {
	holds '.[1].gbps >= 3.6 * .[0].gbps and .[2].gbps >= 7.2 * .[0].gbps and .[3].slowdown < 1.1' \
		"$(for planes in 1 4 8 16; do cluster --senders 1 --planes $planes; done)"
}

@test "a 255-to-1 incast ends within 1.15 times the ideal" {
	holds '.connections == 255 and .slowdown <= 1.15 and .fairness > 0.95' \
		"$(cluster --pattern incast --hosts 256 --leaves 16 --spines 16)"
}

@test "the timeouts of a large incast do not keep overflowing its queue" {
	holds '.slowdown <= 1.15 and .longest_stall_us < 10000' \
		"$(cluster --pattern incast --hosts 256 --leaves 16 --spines 16 --set tx_flows=32 \
			--set rto_burst=2 --set min_rto=100us --set max_rto=10ms)"
}

# fails_over FAULT OPTION...: the fault takes a quarter of the capacity, from 2 to 6 ms.
# shellcheck disable=SC2016 # a variable of jq
fails_over() {
	holds '.longest_stall_us < 500 and (.ideal_gbps as $all | .timeline | map(.gbps / $all) |
		.[0] > 0.9 and .[2] > 0.85 * 0.75 and .[2] < 0.76 and .[-1] > 0.9)' \
		"$(cluster --senders 1 --fault "$1,from=2ms,until=6ms" --duration 24ms --timeline 2ms "${@:2}")"
}

@test "traffic leaves a spine that goes silent or down, and returns" {
	fails_over spine=2,silent --spine-rate 25G
	fails_over spine=2,down --spine-rate 25G
}

@test "traffic leaves a plane that goes silent or down, and returns" {
	fails_over plane=1,silent --planes 4 --rate 25G
	fails_over plane=1,down --planes 4 --rate 25G
}

@test "traffic avoids a port that is down at the receiver alone" {
	fails_over host=0,plane=3,down --pattern incast --planes 4 --rate 25G
}
