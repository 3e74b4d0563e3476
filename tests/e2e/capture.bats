#!/usr/bin/env bats
# mroce conform capture on mroce's own traffic, and as a command.

# shellcheck source=lib/harness.sh
. "$BATS_TEST_DIRNAME/lib/harness.sh"

# Send, with immediate and with invalidate; Write, Read and atomics; RNR-Cancel; ack; control.
OPCODES="c0 c1 c2 c3 c4 c6 c7 cc cd cf d0 d1 d2 d4 d5 df"
WRONG_MCRC=d000000200000003000000040300123400000000deadbeef

check() {
	timeout "$PATIENCE" "$BUILD_DIR/bin/mroce" conform capture "$@"
}

# start_capture HOST DUMPCAP-OPTION...
start_capture() {
	CAPTURE=$BATS_TEST_TMPDIR/capture.out
	start_job capture "$1" dumpcap -q -B 64 -a "duration:$((3 * PATIENCE))" -w - "${@:2}"
	eventually test -s "$CAPTURE"
}

has_captured_the_last_echo() {
	on a mroce ping 192.0.2.2 --count 1 --size 776
	has_packet 'udp.length == 816'
}

has_packet() {
	tshark -r "$CAPTURE" -Y "$1" 2>/dev/null | grep -q .
}

# dumpcap loses what it has not yet read when it is stopped.
finish_capture() {
	eventually has_captured_the_last_echo
	kill -TERM "${JOB[capture]}"
	exits_with 0 "${JOB[capture]}"
}

# api PATTERN...: runs those tests of the C API for their traffic.
api() {
	local pattern
	for pattern; do
		on a env CLIENT_SOCKET="$(host_socket "$LAB" a)" CLIENT_ADDRESS="$(lab address a)" \
			SERVER_SOCKET="$(host_socket "$LAB" b)" SERVER_ADDRESS="$B4" \
			"$BUILD_DIR/e2e/api" "$pattern"
	done
}

# is_clean FILE [OPTION...]: sets REPORT.
is_clean() {
	REPORT=$(check "$@" --json) || {
		jq .failures <<<"$REPORT"
		return 1
	}
	holds "$REPORT" '.failed == 0 and .failures == [] and .passed > 0'
}

# every_operation_is_clean xdp|udp
every_operation_is_clean() {
	# Duplication takes the forwarder's packets through tc, where a capture sees them.
	lab up --duplicate 2 --mark 5
	daemon_up_with a "$1"
	daemon_up_with b "$1"
	start_capture net -i any -f 'udp port 2766'
	# These count on no packet being lost.
	api send__draws_brnrs_until_a_receive_is_posted ping__finds_a_connection_in_order
	lab set --loss 5
	api opcodes__work_on_kernel_mapped_memory invalidate__spares_the_writes_before_it \
		atomics__execute_once_each_and_in_order write__has_a_wrong_key
	lab set --loss 0
	finish_capture

	payloads=$(tshark -r "$CAPTURE" -T fields -e udp.payload 2>/dev/null | cut -c 1-38)
	matches "$(cut -c 1-2 <<<"$payloads" | sort -u | xargs)" "$OPCODES"
	is_clean "$CAPTURE"
	# shellcheck disable=SC2016 # for jq
	holds "$REPORT" '.passed >= 40 and (.connections as $all |
		all("retransmissions", "duplicates", "marks", "marks_reported", "rnrs", "naks";
			. as $key | any($all[]; .[$key] > 0)))'
}

@test "capture: every operation under loss, duplication and marks breaks no rule, however it is cut" {
	every_operation_is_clean xdp
	part=$BATS_TEST_TMPDIR/part
	once=$(jq -c '.connections | map(del(.duplicates))' <<<"$REPORT")
	editcap -F pcap -s 200 "$CAPTURE" "$part"
	mergecap -a -w "$part.twice" "$CAPTURE" "$part"
	is_clean "$part.twice"
	holds "$REPORT" "(.connections | map(del(.duplicates))) == $once"
	editcap -s 128 "$CAPTURE" "$part"
	is_clean "$part"
	holds "$REPORT" '.cut_packets > 0'
	# shellcheck disable=SC2046 # each range is an argument
	editcap "$CAPTURE" "$part" 1-150 $(for ((i = 160; i < 5000; i += 23)); do echo "$i-$((i + 6))"; done)
	is_clean "$part"
	tshark -r "$CAPTURE" -Y "ip.src == $B4" -F pcap -w "$part" 2>/dev/null
	truncate --size -5 "$part"
	is_clean - <"$part"
	holds "$REPORT" '.partial_last_record'
}

@test "capture: nor does it on the UDP datapath" {
	every_operation_is_clean udp
}

@test "capture: a host's own view, with offloads, has every byte of an IPv6 transfer" {
	lab up --bridged
	on a ethtool -K eth0 tx on tx-udp-segmentation on
	daemon_up_with a udp
	daemon_up_with b udp
	server_up b
	start_capture a -i eth0
	transfer write "$B6" --size 65536 --count 20
	finish_capture
	is_clean "$CAPTURE"
	holds "$REPORT" '.merged_frames > 0 and .other_frames > 0 and
		any(.connections[]; .destination == "2001:db8::2" and .goodput_gbps > 0 and
			.bytes >= 20 * 65536 and .bytes < 21 * 65536)'
}

# one_packet FILE HEX TEXT2PCAP-OPTION...
one_packet() {
	echo "0 $(fold -w 2 <<<"$2" | xargs)" | text2pcap -q "${@:3}" - "$1"
}

@test "capture: a violation names its frame, rule and section, and fails the command" {
	file=$BATS_TEST_TMPDIR/file
	one_packet "$file" "$WRONG_MCRC" -u 50000,4791
	run -1 check "$file" --port 4791
	matches "$output" '*frame 1: mcrc (§4.1): *Rules: * passed, 1 failed, * not checked'
	run -1 check --json --port 4791 - <"$file"
	holds "$output" '.failed == 1 and .passed + .failed + .skipped == (.rules | length) and
		(.failures | map(del(.message))) == [{frame: 1, rule: "mcrc", section: "4.1"}] and
		all(.rules[]; .result != "skipped" or .reason != null)'
}

@test "capture: a pcapng file may have unlike interfaces, and several sections" {
	cd "$BATS_TEST_TMPDIR"
	one_packet ethernet "$WRONG_MCRC" -u 50000,2766
	one_packet raw "$WRONG_MCRC" -u 50000,2766 -l 101 -m 200
	one_packet radio 00 -l 105
	mergecap -a -I none -w mixed ethernet raw radio raw
	run -1 check --json - < <(cat mixed raw)
	holds "$output" '[.failures[].frame] == [1, 2, 4, 5] and .other_frames == 1'
}

@test "capture: a file with nothing to check does not pass" {
	cd "$BATS_TEST_TMPDIR"
	one_packet whole "$WRONG_MCRC" -u 50000,4791
	run -2 check whole
	matches "$output" '*other frames 1*nothing to check: no MetaRoCE packet goes to UDP port 2766*'
	editcap -s 54 whole short
	run -2 check short --port 4791
	matches "$output" '*nothing to check: every packet is cut within its headers*'
}

@test "capture: what cannot be checked gets one line that says why" {
	cd "$BATS_TEST_TMPDIR"
	one_packet raw 00 -l 101
	one_packet radio 00 -l 105
	cat raw "$BATS_TEST_FILENAME" >damaged
	while IFS='|' read -r arguments words; do
		# shellcheck disable=SC2086 # several arguments
		run -2 check $arguments </dev/null
		is_one_line "$output" "$words"
	done <<-END
		absent|cannot open absent
		.|cannot read .
		-|standard input is empty
		$BATS_TEST_FILENAME|is not a pcap or pcapng file
		damaged|is damaged after frame 1
		radio|has link type 802.11
		|give one capture file
		raw --port 65536|--port takes a number
		raw --colour|unknown option '--colour'
	END
}

@test "capture: the manual has every rule" {
	# shellcheck disable=SC2016 # Markdown's backquotes
	diff <(check --list --json | jq -r '.[].rule') \
		<(sed -n 's/^| `\([a-z-]*\)` | [0-9].*/\1/p' "$PROJECT_ROOT/docs/capture.md")
	matches "$(check --list)" '*una-order *§4.9 *'
}
