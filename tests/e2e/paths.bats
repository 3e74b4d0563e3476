#!/usr/bin/env bats
# Links of different sizes, gateways and congestion marks.

# shellcheck source=lib/harness.sh
. "$BATS_TEST_DIRNAME/lib/harness.sh"

# chooses_mtu QP-MTU [PERF-OPTION...]: the size fills packets and leaves a short last one.
chooses_mtu() {
	transfer write "$B4" --size 100001 --count 20 "${@:2}"
	holds "$REPORT" ".mtu == $1"
	transfer send "$B6" --size 100001 --count 20 "${@:2}"
	holds "$REPORT" ".mtu == $1"
}

# survives_flush 4|6
survives_flush() {
	start_stream run a write "$(lab address b "$1")"
	on a ip neighbour flush dev eth0
	keeps_delivering a 100
	matches "$(on a ip "-$1" neighbour show dev eth0)" '*254 lladdr*'
	finish_stream run
}

@test "MTU: a link of 1500 gives 1024" {
	lab up --mtu 1500
	hosts_up
	chooses_mtu 1024
	reports a '.interfaces[0] | .max_qp_mtu == 1024 and (.max_qp_mtu_reason | test("link"))'
}

@test "MTU: a link of 3000 gives 2048" {
	lab up --mtu 3000
	hosts_up
	chooses_mtu 2048
}

@test "MTU: a link of 9000 gives 8192, or less if the application or a setting says so" {
	lab up --mtu 9000
	hosts_up
	chooses_mtu 8192
	chooses_mtu 4096 --mtu 4096
	chooses_mtu 1024 --mtu 1024
	daemon_down b
	daemon_up b --set max_mtu=2048
	chooses_mtu 2048
}

@test "MTU: the largest packet just fits a link of 4180 over IPv4, but not over IPv6" {
	lab up --mtu 4180
	hosts_up
	transfer write "$B4" --count 2
	holds "$REPORT" '.mtu == 4096'
	transfer write "$B6" --count 2
	holds "$REPORT" '.mtu == 2048'
}

@test "MTU: the server's link is the smaller" {
	lab up
	on b ip link set dev eth0 mtu 1500
	hosts_up
	chooses_mtu 1024
	start_stream run a write "$B4"
	reports a '.qps[0].mtu_reason | test("peer")'
	finish_stream run
}

@test "MTU: the client's link becomes the smaller while its daemon runs" {
	lab up
	hosts_up
	on a ip link set dev eth0 mtu 3000
	eventually reports a '.interfaces[0].link_mtu == 3000'
	chooses_mtu 2048
}

@test "gateway: Writes and Sends go through it, with loss" {
	lab up --routed --loss 2
	hosts_up
	transfer write "$(lab address b 4)" --count 16
	transfer send "$(lab address b 6)" --count 16
	holds "$(lab stats)" '.forwarded > 8192 and .dropped > 0 and .refused == 0'
}

@test "gateway: its neighbour entry is flushed in mid-transfer" {
	lab up --routed
	hosts_up
	survives_flush 4
	survives_flush 6
}

@test "gateway: the route goes away in mid-transfer, and comes back" {
	lab up --routed
	hosts_up
	start_stream run a write "$(lab address b 4)"
	on a ip route delete default
	eventually has_counted a '.tx_no_next_hop > 0'
	on a ip route add default via 192.0.2.254
	keeps_delivering a 100
	finish_stream run
}

@test "ECN: marks are counted and reported to the sender" {
	lab up --mark 10
	hosts_up
	for address in "$B4" "$B6"; do
		earlier=$(counters b)
		transfer write "$address" --count 8
		has_counted b '.rx_ce_marked > 0 and .acks_sent_with_ce > 0' "$earlier"
	done
	has_counted b ".rx_ce_marked <= $(lab stats | jq .marked)"
}

@test "queues: a NIC has more that receive than that transmit" {
	lab up --queues 2
	on a ethtool --set-channels eth0 tx 1
	hosts_up
	transfer write "$B4" --count 20
	has_counted a '.tx_queue_stuck == 0'
}

@test "frames: sizes around the end of an AF_XDP chunk" {
	local size
	lab up
	hosts_up
	for size in 4000 4004 4016 4040; do
		transfer write "$B4" --size "$size" --count 10
	done
}

@test "MTU: a link of 4180 gives 4096 over IPv4 and 2048 over IPv6, as stats says" {
	lab up --mtu 4180
	hosts_up
	reports a '.interfaces[0] | .max_qp_mtu == 4096 and .max_qp_mtu_ipv6 == 2048'
	transfer write "$B4" --count 2
	holds "$REPORT" '.mtu == 4096'
	transfer write "$B6" --count 2
	holds "$REPORT" '.mtu == 2048'
}
