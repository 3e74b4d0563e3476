#!/usr/bin/env bats
# mroce ping: what it prints, how it exits, and what a peer says of its QPs.

# shellcheck source=lib/harness.sh
. "$BATS_TEST_DIRNAME/lib/harness.sh"

# No pause between requests, and no reply is taken for lost on a busy machine.
BRISK=(--interval 0 --timeout "$PATIENCE")

setup() {
	lab up
}

# ping_exits STATUS PING-ARGUMENT...: from a. Sets REPORT and ERRORS.
ping_exits() {
	start_job ping a mroce ping "${@:2}"
	await_job ping "$1"
}

has_printed() {
	matches "$(<"$BATS_TEST_TMPDIR/ping.out")" "$1"
}

answers_at_each_size() {
	local address size
	for address in "$B4" "$B6"; do
		for size in 0 4 1400 4096; do
			ping_exits 0 "$address" -c 5 -s $size "${BRISK[@]}" --json
			holds "$REPORT" ".address == \"$address\" and .size == $size and .transmitted == 5 and
				.received == 5 and .loss_percent == 0 and .complaints == 0 and .flows > 0 and
				0 < .min_ms and .min_ms <= .avg_ms and .avg_ms <= .max_ms"
		done
	done
	has_counted a '.echoes_sent == 40'
	has_counted b '.echoes_answered == 40'
}

# Sets QP and SOURCE_QP to the numbers, at b and at a, of a connection that stays up.
connect() {
	hosts_up --set rx_flows=8
	start_stream run a write "$B4" --latency
	read -r QP SOURCE_QP < <(stats b | jq -r '.qps[0] | "\(.number) \(.peer_number)"')
}

# complains WORDS PING-ARGUMENT...
complains() {
	ping_exits 1 "${@:2}" -c 1 "${BRISK[@]}"
	matches "$REPORT" "*seq=1 time=* ms*($1)*1 received, 1 with a complaint, 0% packet loss*"
	is_one_line "$ERRORS" "says: $1; compare with mroce stats"
}

@test "text: a header, a line for each reply, and statistics" {
	daemon_up a
	daemon_up b
	ping_exits 0 "$B4" -c 2 "${BRISK[@]}"
	matches "$REPORT" "PING $B4 ($B4) over MetaRoCE, 56 bytes of data.
56 bytes from $B4: seq=1 time=+([0-9.]) ms*([^(])
56 bytes from $B4: seq=2 time=+([0-9.]) ms*([^(])

--- $B4 ping statistics ---
2 packets transmitted, 2 received, 0% packet loss, time +([0-9])ms
rtt min/avg/max/mdev = +([0-9./]) ms"
	matches "$ERRORS" ''
	ping_exits 0 "$B6" --count 2 --size 8 --quiet "${BRISK[@]}"
	matches "$REPORT" "PING $B6 ($B6) over MetaRoCE, 8 bytes of data.

--- *2 received*mdev*"
}

@test "text: the statistics are those of the replies" {
	daemon_up a
	daemon_up b
	ping_exits 0 "$B4" -c 20 "${BRISK[@]}"
	times=$(grep -oP 'time=\K[0-9.]+' <<<"$REPORT" | paste -sd ,)
	printed=$(grep -oP 'mdev = \K[0-9./]+' <<<"$REPORT" | tr / ,)
	holds "[$times]" "(add / length) as \$mean | length == 20 and (
		[[min, \$mean, max, (map(pow(. - \$mean; 2)) | add / length | sqrt)], [$printed]]
		| transpose | all(.[0] - .[1] | fabs < 0.0011))"
}

@test "sizes: from no payload to a full packet, from udp to xdp" {
	daemon_up_with a udp
	daemon_up_with b xdp
	answers_at_each_size
}

@test "sizes: from no payload to a full packet, from xdp to udp" {
	daemon_up_with a xdp
	daemon_up_with b udp
	answers_at_each_size
}

@test "sizes: an echo larger than the link was when a daemon started does no harm" {
	daemon_up b
	on a ip link set dev eth0 mtu 9000
	on net ip link set dev to-a mtu 9000
	on net ip link set dev to-b mtu 9000
	on b ip link set dev eth0 mtu 9000
	daemon_up a
	run on a mroce ping "$B4" -c 20 -s 8192 -i 0 -W 20ms --quiet
	matches "$output" '*20 packets transmitted*'
	ping_exits 0 "$B4" -c 20 "${BRISK[@]}" --json
	holds "$REPORT" '.received == 20'
}

@test "names: the header shows the address, and -4 and -6 choose it" {
	daemon_up a
	ping_exits 0 localhost -4 -c 1 "${BRISK[@]}"
	# The daemon takes loopback to mean its interface's address.
	matches "$REPORT" 'PING localhost (127.0.0.1)*from 192.0.2.1: seq=1*--- localhost ping*'
	fails_with 2 'no address of that family; leave out' a mroce ping -6 "$B4"
}

@test "SIGINT: ends a pause, with statistics" {
	daemon_up a
	daemon_up b
	start_job ping a mroce ping "$B4" -i 3600 -W "$PATIENCE"
	eventually has_printed '*seq=1*'
	kill -INT "${JOB[ping]}"
	await_job ping 0
	matches "$REPORT" '*1 packets transmitted, 1 received, 0% packet loss*mdev*'
}

@test "SIGINT: ends the wait for a reply, with statistics" {
	daemon_up a
	start_job ping a mroce ping "$B4" -W 3600
	eventually has_counted a '.echoes_sent == 1'
	kill -INT "${JOB[ping]}"
	await_job ping 1
	matches "$REPORT" '*ping statistics*0 received*'
}

@test "loss: each timeout has a line, and no reply at all is status 1" {
	daemon_up a
	ping_exits 1 "$B4" -c 2 -i 0 -W 50ms
	matches "$REPORT" "PING *
no reply from $B4: seq=1 timeout=50 ms
no reply from $B4: seq=2 timeout=50 ms

--- *
2 packets transmitted, 0 received, 100% packet loss, time +([0-9])ms"
	is_one_line "$ERRORS" "$B4 did not answer; check that mroced runs there"
}

@test "loss: some replies are status 0, and the rest are counted" {
	daemon_up a
	daemon_up b
	lab set --loss 10
	ping_exits 0 "$B4" -c 100 -i 0 -W 50ms --json
	holds "$REPORT" '.transmitted == 100 and .received > 0 and .received < 100 and
		.loss_percent == 100 - .received'
	matches "$ERRORS" ''
}

@test "QP: a live one is confirmed, in decimal or hexadecimal" {
	connect
	ping_exits 0 "$B4" -c 1 "${BRISK[@]}" --qp "$QP" --source-qp "$SOURCE_QP" --flow 7
	matches "$REPORT" "*(QP $QP is connected to this host, with tag 0 and flow 7 of 8)*"
	ping_exits 0 "$B4" -c 1 "${BRISK[@]}" --json \
		--qp "$(printf 0x%x "$QP")" --source-qp "$(printf 0X%X "$SOURCE_QP")"
	holds "$REPORT" ".state == 0 and .complaints == 0 and (.answer | startswith(\"QP $QP is\"))"
	finish_stream run
}

@test "QP: a wrong number, tag, flow or address draws a complaint, and does no harm" {
	connect
	known=(--qp "$QP" --source-qp "$SOURCE_QP")
	complains "there is no QP $((QP ^ 1))" "$B4" --qp $((QP ^ 1))
	complains "QP $QP has no tag 9" "$B4" "${known[@]}" --tag 9
	complains "QP $QP has no flow 8" "$B4" "${known[@]}" --flow 8
	complains "QP $QP is not connected to this host's address" "$B6" "${known[@]}"
	on b ip address add 192.0.2.3/24 dev eth0
	complains "flow 0 of QP $QP does not use the address that was asked" 192.0.2.3 "${known[@]}"
	keeps_delivering a
	finish_stream run
}

@test "errors: no daemon, no route, or a payload too large for the link" {
	fails_with 2 'no daemon at*a.sock*; start mroced' a mroce ping "$B4"
	daemon_up a
	fails_with 2 'no route to 198.51.100.2;*add a route' a mroce ping 198.51.100.2 --json
	fails_with 2 'payload of 4140 bytes at most; ' a mroce ping "$B4" -s 8192 --json
}

@test "errors: the daemon goes while it runs" {
	daemon_up a
	daemon_up b
	start_job ping a mroce ping "$B4" -i 10ms -W "$PATIENCE"
	eventually has_printed '*seq=1*'
	daemon_kill a
	await_job ping 2
	matches "$REPORT" '*ping statistics*mdev*'
	is_one_line "$ERRORS" 'mroced has gone; start it again'
}

@test "errors: bad options" {
	while IFS='|' read -r words message; do
		# shellcheck disable=SC2086 # several words
		fails_with 2 "$message" a mroce ping $words
	done <<-END
		|no host was named; run mroce ping HOST
		$B4 $B6|unexpected argument '$B6'; see mroce ping --help
		$B4 -z|unknown option -z; see mroce ping --help
		$B4 -c|-c needs a value; see
		$B4 -c 0|--count must be from 1 to
		$B4 -i soon|--interval takes a time *, not 'soon'
		$B4 -s 57|a multiple of 4 bytes; use --size 60
		$B4 -s 8196|--size must be from 0 to 8K
		$B4 --qp 0x|--qp takes a number *, not '0x'
		$B4 --qp 1a|--qp takes a number *, not '1a'
		$B4 --qp 0x100000000|--qp must be from 1 to 4294967295
		$B4 --qp 1 --tag 256|--tag must be from 0 to 255
		$B4 --flow 1|name it with --qp
	END
}
