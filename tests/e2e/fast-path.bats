#!/usr/bin/env bats
# XDP, and not the daemon, receives and acknowledges.

# shellcheck source=lib/harness.sh
. "$BATS_TEST_DIRNAME/lib/harness.sh"

is_done_by_xdp() {
	has_counted b '.rx_data_kernel > 50000 and .rx_data_kernel >= 99 * .rx_data_daemon'
	has_counted b '.acks_sent_kernel > 0 and .acks_sent_kernel >= 99 * .acks_sent_daemon'
	has_counted a '.acks_received_kernel >= 99 * .acks_received_daemon'
}

# outlives_stopped_daemon write|send: 200 messages are several times the receives that the server
# keeps posted, so it too has to go on working.
outlives_stopped_daemon() {
	local placed earlier
	lab up
	hosts_up
	start_stream run a "$1" "$B4"
	lab set --loss 2
	freeze "${DAEMON[b]}"
	placed=$(placed_by_cpu b | jq add) earlier=$(counters a)
	keeps_delivering a 200
	finish_stream run
	is_stopped "${DAEMON[b]}"
	holds "$(placed_by_cpu b)" "add - $placed >= 80 * 256"
	has_counted a '.retransmits_sack > 0 and .losses_found_kernel > 0' "$earlier"
}

# both_cpus_placed_data EARLIER-COUNTS
both_cpus_placed_data() {
	holds "[$1, $(placed_by_cpu b)]" 'transpose | map(select(.[1] - .[0] > 1000)) | length == 2'
}

# is_exact_on_two_cpus write|send SIZE MESSAGES: windows move to the flows of whichever CPU answers
# sooner, so the transfer goes on until the other has had its part too.
is_exact_on_two_cpus() {
	local earlier
	earlier=$(placed_by_cpu b)
	start_stream run a "$1" "$B4" --size "$2"
	keeps_delivering a $((2 * $3)) # a verified Write is two messages
	eventually both_cpus_placed_data "$earlier"
	finish_stream run
	holds "$REPORT" ".messages >= $3"
}

@test "bulk: XDP places 99% of Writes' packets and sends 99% of acknowledgments" {
	lab up
	hosts_up
	transfer write "$B4" --count 256
	is_done_by_xdp
}

@test "bulk: so it does for Sends, with loss" {
	lab up --loss 1
	hosts_up
	transfer send "$B6" --count 256
	is_done_by_xdp
	has_counted a '.losses_found_kernel > 0 and .losses_found_kernel >= 99 * .losses_found_daemon'
}

@test "SIGSTOP: Writes go on to an exact end while the receiving daemon is stopped" {
	outlives_stopped_daemon write
}

@test "SIGSTOP: Sends go on to an exact end while the receiving daemon is stopped" {
	outlives_stopped_daemon send
}

@test "CPUs: one QP's flows arrive on two at once" {
	(($(nproc) > 1)) || skip "there is one CPU"
	run lab up --queues 2 --threaded
	[[ $output != *"NAPI threads"* ]] || skip "the kernel's threads cannot be seen from here"
	matches "$status $output" '0 *'
	hosts_up
	is_exact_on_two_cpus write 1M 128
	is_exact_on_two_cpus send 5000 20000
	lab set --loss 2 --corrupt 1
	is_exact_on_two_cpus write 5000 10000
	is_exact_on_two_cpus send 1M 64
}
