#!/usr/bin/env bats
# Packets that no mroce would send.

# shellcheck source=lib/harness.sh
. "$BATS_TEST_DIRNAME/lib/harness.sh"

setup() {
	lab up
}

probe() {
	on a "$BUILD_DIR/e2e/probe" "$@"
}

# is_dropped_as COUNTER PROBE-ARGUMENT...: and is neither placed, answered nor counted otherwise.
is_dropped_as() {
	local earlier
	earlier=$(counters b)
	probe "${@:2}"
	eventually has_counted b \
		"del(.handed_over) | with_entries(select(.value != 0)) == {$1: 1}" "$earlier"
}

drops_malformed_packets() {
	is_dropped_as drop_bad_crc "$1" crc_error=1
	is_dropped_as drop_bad_crc "$1" crc_error=0x80000000 payload=4096
	is_dropped_as drop_bad_version "$1" version=1
	is_dropped_as drop_bad_transport "$1" opcode=0x04
	is_dropped_as drop_bad_length "$1" cut=8
	is_dropped_as drop_bad_length "$1" cut=28
	is_dropped_as drop_bad_length "$1" payload=4 pad=5
}

# draws_hrnr ADDRESS
draws_hrnr() {
	holds "$(probe "$1" dest_qp=77 source_qp=88 flow=3 fsn=1234 msn=4321 replies=1)" '
		.crc_is_right and .opcode == 209 and .status >= 32 and .status < 64 and
		.dest_qp == 88 and .source_qp == 77 and .flow == 3 and
		.cumulative_fsn == 1234 and .max_fsn == 1234 and .cdmsn == 4321'
}

@test "malformed: XDP drops a wrong mCRC, version, opcode or length, and counts it by name" {
	daemon_up b
	drops_malformed_packets "$B4"
	drops_malformed_packets "$B6"
	has_counted b '.handed_over == 0'
}

@test "malformed: so does the daemon" {
	daemon_up b --set receive_in_daemon=on
	drops_malformed_packets "$B4"
	has_counted b '.handed_over == 7'
}

@test "unknown QP: XDP answers with an HRNR to port 2766" {
	daemon_up b
	draws_hrnr "$B4"
	draws_hrnr "$B6"
	has_counted b '.drop_unknown_qp == 2 and .hrnrs_sent == 2 and .acks_sent_kernel == 2'
}

@test "unknown QP: so does the daemon" {
	daemon_up b --set receive_in_daemon=on
	draws_hrnr "$B4"
	draws_hrnr "$B6"
	has_counted b '.drop_unknown_qp == 2 and .hrnrs_sent == 2 and .acks_sent_daemon == 2'
}

@test "unknown QP: an acknowledgment is not answered" {
	daemon_up b
	is_dropped_as drop_unknown_qp "$B4" opcode=0xd1 payload=0
}

@test "settings: port, ack_dscp and hrnr_backoff reach the wire" {
	local datapath address
	for datapath in xdp udp; do
		daemon_up_with b "$datapath" --set port=2800 --set ack_dscp=10 --set hrnr_backoff=3
		for address in "$B4" "$B6"; do
			holds "$(probe "$address" port=2800 replies=1)" '.dscp == 10 and .status == 35'
		done
		daemon_down b
	done
}

@test "live QP: a wrong source QP, mCRC or version is counted, and the transfer stays exact" {
	hosts_up
	start_stream run a send "$B4"
	read -r number peer < <(stats b | jq -r '.qps[0] | "\(.number) \(.peer_number)"')
	probe "$B4" dest_qp="$number" source_qp=$((peer ^ 1))
	probe "$B4" dest_qp="$number" source_qp="$peer" crc_error=1
	probe "$B4" dest_qp="$number" source_qp="$peer" version=15
	eventually has_counted b '[.drop_bad_source_qp, .drop_bad_crc, .drop_bad_version] == [1, 1, 1]'
	keeps_delivering a
	finish_stream run
}

@test "set-up port: a stranger's bytes are hung up on, and the daemon goes on serving" {
	hosts_up
	# shellcheck disable=SC2016 # for the inner shell
	run -0 on a bash -c 'exec 4<>"/dev/tcp/$0/2766" && printf "%0320d" 0 >&4 && cat <&4' "$B4"
	matches "$output" ''
	transfer write "$B4" --count 1
}
