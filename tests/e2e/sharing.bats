#!/usr/bin/env bats
# Many connections through one pair of daemons.

# shellcheck source=lib/harness.sh
. "$BATS_TEST_DIRNAME/lib/harness.sh"

setup() {
	lab up
	hosts_up
}

@test "QPs: 200 in one client, with loss" {
	start_stream run a send "$B4" --qps 200 --size 9000
	lab set --loss 2
	reports b '.in_use.qps == 200'
	eventually reports a 'all(.qps[]; .retransmits > 0)'
	finish_stream run
}

@test "clients: two at once" {
	lab set --loss 1
	start_stream first a write "$B4"
	start_stream second a send "$B6" --size 10001
	eventually reports a '.qps | length == 2 and all(.packets_sent > 10000)'
	finish_stream first
	keeps_delivering a
	finish_stream second
}

@test "directions: both at once" {
	server_up a
	lab set --loss 1
	start_stream out a write "$B4"
	start_stream back b send "$(lab address a)"
	keeps_delivering a 50
	keeps_delivering b 50
	finish_stream out
	finish_stream back
}
