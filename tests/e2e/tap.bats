#!/usr/bin/env bats
# mroce capture.

# shellcheck source=lib/harness.sh
. "$BATS_TEST_DIRNAME/lib/harness.sh"

# start_tap NAME HOST [OPTION...]: writes NAME.out.
start_tap() {
	start_job "$1" "$2" mroce capture "${@:3}"
	eventually grep -q capturing "$BATS_TEST_TMPDIR/$1.err"
}

# await_tap NAME STATUS: sets FILE, ERRORS, CAPTURED and DROPPED.
await_tap() {
	exits_with "$2" "${JOB[$1]}"
	FILE=$BATS_TEST_TMPDIR/$1.out ERRORS=$(<"$BATS_TEST_TMPDIR/$1.err")
	echo "$ERRORS"
	[[ $ERRORS =~ ([0-9]+)\ frames\ captured,\ ([0-9]+)\ dropped ]]
	CAPTURED=${BASH_REMATCH[1]} DROPPED=${BASH_REMATCH[2]}
}

finish_tap() {
	kill -TERM "${JOB[$1]}"
	await_tap "$1" 0
}

# The last capture breaks no rule, and is all MetaRoCE. Sets CHECKED.
is_clean() {
	CHECKED=$("$BUILD_DIR/bin/mroce" conform capture "$FILE" --json) || true
	holds "$(jq 'del(.rules)' <<<"$CHECKED")" ".failed == 0 and .frames == $CAPTURED and .packets == .frames"
}

# fields FIELD...: of the last capture, by tshark and mroce's dissector.
fields() {
	tshark -r "$FILE" -X "lua_script:$PROJECT_ROOT/scripts/wireshark/metaroce.lua" -T fields \
		"${@/#/-e}" 2>/dev/null
}

# traffic HOST frames|bytes: received and sent, on all interfaces.
traffic() {
	stats "$1" | jq "[.interfaces[] | .$2_received + .$2_sent] | add"
}

# XDP places and acknowledges the first Reads, and hands the others over.
mixed_traffic() {
	transfer write "$1" --size 64K --count 8
	transfer read "$1" --size 64K --count 8
	transfer read "$1" --size 64K --count 8 --memory ordinary
	transfer send "$1" --size 3000 --count 8 --memory ordinary
	eventually reports a '.in_use.qps == 0'
	eventually reports b '.in_use.qps == 0'
}

# has_every_frame_once HOST: in the order of time.
has_every_frame_once() {
	finish_tap "$1"
	matches "$CAPTURED $DROPPED" "$(traffic "$1" frames) 0"
	is_clean
	holds "$CHECKED" "([.connections[].bytes] | add) == 24 * 65536 + 8 * 3000 and
		all(.connections[]; .duplicates == 0) and .cut_packets == 0"
}

@test "capture: has every frame once and in order, under XDP with two threads and under UDP" {
	lab up --queues 2
	daemon_up_with a xdp --set engine_threads=2 --set max_flow_window=1
	daemon_up_with b udp
	server_up b
	start_tap a a
	start_tap b b
	mixed_traffic "$B4"
	has_every_frame_once b
	has_every_frame_once a
	reports a 'all(.engine_threads[]; .frames_sent > 0) and
		(.counters | .handed_over > 0 and .acks_sent_kernel > 0 and .rx_data_kernel > 0)'
	fields frame.time_epoch frame.len frame.protocols >"$BATS_TEST_TMPDIR/fields"
	sort --check -s -k1,1 "$BATS_TEST_TMPDIR/fields"
	matches "$(awk -v now="$EPOCHSECONDS" '$3 ~ /:udp:metaroce/ && $1 > now - 600 && $1 < now + 1 {
		n++; bytes += $2 } END { print n, bytes }' "$BATS_TEST_TMPDIR/fields")" "$CAPTURED $(traffic a bytes)"
}

@test "capture: has the frames between two QPs of one host, and whole jumbo frames over IPv6" {
	lab up --mtu 9000
	hosts_up
	server_up a
	start_tap own a --peer 192.0.2.1
	transfer write 192.0.2.1 --size 64K --count 4
	finish_tap own
	is_clean
	holds "$CHECKED" '.connections | any(.bytes == 4 * 65536 and .acks > 0 and .duplicates == 0)'
	start_tap jumbo b
	transfer write "$B6" --size 64K --count 4
	finish_tap jumbo
	is_clean
	holds "$CHECKED" '.cut_packets == 0 and any(.connections[]; .bytes == 4 * 65536 and .acks > 0)'
}

# sees_only_the_echo_on_port_1 OPTION...
sees_only_the_echo_on_port_1() {
	local port
	eventually reports a '.in_use.qps == 0'
	eventually reports b '.in_use.qps == 0'
	start_tap "by$1" a "$@"
	for port in 0 1; do
		on a mroce ping "$(lab address b 4 $port)" -c 1 --timeout "$PATIENCE"
	done
	finish_tap "by$1"
	matches "$(fields ip.src | xargs)" "$(lab address a 4 1) $(lab address b 4 1)"
}

@test "capture: stops at a count or a time, cuts frames, and filters by QP, peer and interface" {
	lab up --ports 2
	hosts_up --set max_rate=20M
	start_stream run a write "$(lab address b)" --qps 2 --size 64K --depth 2
	local host number file=$BATS_TEST_TMPDIR/file.pcap
	for host in a b; do
		number=$(stats "$host" | jq '.qps[1].number')
		start_tap "qp-$host" "$host" --qp "$number" -c 60 -s 160
		await_tap "qp-$host" 0
		is_clean
		holds "$CHECKED" ".frames == 60 and .cut_packets > 0 and
			all(.connections[]; .source_qp == $number or .destination_qp == $number)"
		(($(stat -c %s "$FILE") <= 24 + 60 * (16 + 160)))
	done
	finish_stream run
	sees_only_the_echo_on_port_1 -i eth1
	sees_only_the_echo_on_port_1 --peer "$(lab address b 4 1)"
	start_tap none a --peer 203.0.113.9 --seconds 0.1 -w "$file"
	await_tap none 0
	matches "$CAPTURED $(stat -c '%s %a' "$file")" '0 24 600'
}

@test "capture: a reader that stalls holds nothing up, and learns how much it lost" {
	lab up
	hosts_up
	start_tap slow a --buffer 64K
	freeze "${JOB[slow]}"
	mixed_traffic "$B4"
	kill -CONT "${JOB[slow]}"
	eventually test -s "$BATS_TEST_TMPDIR/slow.out"
	mixed_traffic "$B4"
	finish_tap slow
	((DROPPED > 0))
	matches "$((CAPTURED + DROPPED))" "$(traffic a frames)"
	is_clean
}

is_off() {
	reports a '.capturing == false' &&
		holds "$(dump_map a "$(map_ids a mroce_config)")" '.[0].value.tap.snap_length == 0' &&
		matches "$(dump_map a "$(tap_map)")" '*Found 0 elements' &&
		! grep -q mroce-capture "/proc/${DAEMON[a]}/maps"
}

# A map of maps has no BTF for map_ids to go by.
tap_map() {
	on a bpftool --json map show | jq --argjson program "$(on a bpftool --json prog show id "$(program_id a)")" \
		'.[] | select(.name == "mroce_tap" and IN(.id; $program.map_ids[])).id'
}

@test "capture: ends with its reader, its pipe or its daemon, and leaves no buffer" {
	lab up
	hosts_up --set max_rate=20M
	start_stream run a write "$B4" --size 64K --depth 2
	start_tap killed a
	run ! is_off
	fails_with 1 "process ${JOB[killed]} is capturing already" a mroce capture
	kill -KILL "${JOB[killed]}"
	eventually is_off
	on a bash -o pipefail -c 'mroce capture | head -c 10000 >/dev/null'
	eventually is_off
	finish_stream run
	start_tap orphan a
	transfer write "$B4" --size 64K --count 1
	daemon_kill a
	await_tap orphan 1
	matches "$ERRORS" '*mroced has gone'
	is_clean
	((CAPTURED > 16))
}

@test "capture: a new daemon removes the tap that a killed one left in an adopted program" {
	lab up
	attach a
	daemon_up a
	start_tap orphan a
	daemon_kill a
	await_tap orphan 1
	matches "$(dump_map a "$(tap_map)")" '*Found 1 element'
	daemon_up a
	is_off
}

@test "capture: is refused to other users and for bad options, and spares an existing file" {
	lab up
	daemon_up_with a xdp
	daemon_up_with b udp
	publish_build
	local nobody=("${AS_NOBODY[@]}" "$PUBLIC/bin/mroce") file=$BATS_TEST_TMPDIR/kept
	fails_with 1 'only root and the daemon*use sudo' a "${nobody[@]}" capture
	on b "${nobody[@]}" capture --seconds 0.01 >/dev/null
	echo kept >"$file"
	fails_with 1 'does not serve eth7' a mroce capture -i eth7 -w "$file"
	matches "$(<"$file")" kept
	fails_with 1 'cannot write /nowhere/x' a mroce capture -w /nowhere/x
	fails_with 2 '--buffer' a mroce capture --buffer 1K
	fails_with 2 "unexpected argument 'udp'" a mroce capture udp
	run -1 on a mroce capture -w /dev/full
	matches "$output" '*No space left*'
}
