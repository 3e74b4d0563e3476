#!/usr/bin/env bats
# Every byte arrives, once and in its place, through loss, duplication and corruption.

# shellcheck source=lib/harness.sh
. "$BATS_TEST_DIRNAME/lib/harness.sh"

setup() {
	lab up "${FAULTS[@]}"
}

# survives_faults write|send ADDRESS SIZE COUNT [PERF-OPTION...]: the count must make a thousand
# packets or more, for every kind of fault to be sure to strike.
survives_faults() {
	local earlier
	earlier=$(counters b)
	transfer "$1" "$2" --size "$3" --count "$4" "${@:5}"
	holds "$REPORT" ".mtu == 4096 and .messages == $4 and .retransmits > 0"
	has_counted b ".rx_bytes == $3 * $4" "$earlier"
	met_every_fault "$earlier"
}

# met_every_fault [EARLIER-COUNTERS]
met_every_fault() {
	has_counted b '.rx_retransmit_needed > 0 and .rx_duplicate > 0 and .drop_bad_crc > 0' "$@"
	holds "$(lab stats)" '.dropped > 0 and .duplicated > 0 and .corrupted > 0'
}

# survives_at_each_size write|send ADDRESS
survives_at_each_size() {
	local size
	for size in 1 4095 4096 4097; do
		survives_faults "$@" "$size" 2000
	done
	survives_faults "$@" $((1 << 20)) 16
}

every_flow_has_wrapped() {
	holds "$(live_qps b "$1" | jq -c '[.[0].rx_flows[:8][].packets]')" 'min > 65536 + 256'
}

@test "write: 1 byte, MTU - 1, MTU, MTU + 1 and 1 MiB over IPv4" {
	hosts_up
	survives_at_each_size write "$B4"
}

@test "write: 1 byte, MTU - 1, MTU, MTU + 1 and 1 MiB over IPv6" {
	hosts_up
	survives_at_each_size write "$B6"
}

@test "send: 1 byte, MTU - 1, MTU, MTU + 1 and 1 MiB over IPv4" {
	hosts_up
	survives_at_each_size send "$B4"
}

@test "send: 1 byte, MTU - 1, MTU, MTU + 1 and 1 MiB over IPv6" {
	hosts_up
	survives_at_each_size send "$B6"
}

@test "write: 256 MiB over IPv4 and IPv6" {
	hosts_up
	survives_faults write "$B4" $((256 << 20)) 1
	survives_faults write "$B6" $((256 << 20)) 1
}

@test "send: 256 MiB over IPv4 and IPv6" {
	hosts_up
	survives_faults send "$B4" $((256 << 20)) 1
	survives_faults send "$B6" $((256 << 20)) 1
}

@test "read: 1 byte, MTU + 1, 1 MiB and 256 MiB" {
	hosts_up
	for shape in '1 2000' '4097 2000' '1048576 16' '268435456 1'; do
		read -r size count <<<"$shape"
		earlier=$(counters a) served=$(counters b)
		transfer read "$B4" --size "$size" --count "$count"
		has_counted a ".rx_bytes == $size * $count and .rx_retransmit_needed > 0 and
			.rx_duplicate > 0 and .drop_bad_crc > 0" "$earlier"
		has_counted b ".reads_served == $count" "$served"
	done
}

@test "atomic: each executes once, across the wrap of the MSN" {
	hosts_up
	transfer atomic "$B6" --count 67000
	has_counted b '.atomics_executed == 67000'
	met_every_fault
}

@test "send: no bytes" {
	hosts_up
	survives_faults send "$B4" 0 2000
}

# Wherever a 16-bit number starts, more than 65,536 steps take it across its wrap.
@test "wrap: MSN, CSN and a single flow's FSN, with Sends" {
	hosts_up
	survives_faults send "$B4" 61 67000 --flows 1
}

@test "wrap: MSN and CSN, with Writes on many flows" {
	hosts_up
	survives_faults write "$B6" 61 67000
}

@test "wrap: the FSN of every flow" {
	hosts_up
	start_stream run a write "$B4" --mtu 1024 --flows 8
	reports a '.qps[0].flows == 8'
	eventually every_flow_has_wrapped "$(map_ids b mroce_qps)"
	finish_stream run
	met_every_fault
}

@test "receive_in_daemon: both ends leave every packet to the daemon" {
	hosts_up --set receive_in_daemon=on
	survives_faults write "$B4" $((1 << 20)) 16
	survives_faults send "$B6" 4097 2000
	has_counted b '.rx_data_kernel == 0 and .acks_sent_kernel == 0 and .rx_data_daemon > 0'
	has_counted a '.acks_received_kernel == 0 and .losses_found_daemon > 0'
}
