#!/usr/bin/env bats
# What mroce perf and mroce stats print, and who may run them.

# shellcheck source=lib/harness.sh
. "$BATS_TEST_DIRNAME/lib/harness.sh"

setup() {
	lab up
	hosts_up
}

# invert_byte PID ADDRESS
invert_byte() {
	local value where=(bs=1 count=1 status=none)
	value=$(dd if="/proc/$1/mem" skip="$2" "${where[@]}" | od -An -tu1)
	printf %b "\\0$(printf %o $((255 - value)))" |
		dd of="/proc/$1/mem" seek="$2" conv=notrunc "${where[@]}"
}

# spoil_server OFFSET: inverts a byte of the server's region, which is the first thing it allocates.
spoil_server() {
	invert_byte "$SERVER" $((0x$(grep -m 1 bpf-map "/proc/$SERVER/maps" | cut -d - -f 1) + $1))
}

executes_no_atomics() {
	has_counted b '.atomics_executed == 0' "$(counters b)"
}

# detects_wrong_byte write|send: once a stopped server is out of receives, most of its memory holds
# messages that it has yet to compare.
detects_wrong_byte() {
	local range address
	start_stream run a "$1" "$B4"
	freeze "$SERVER"
	eventually has_counted b '.brnrs_sent > 0' "$(counters b)"
	range=$(grep -m 1 bpf-map "/proc/$SERVER/maps" | cut -d ' ' -f 1)
	for ((address = 0x${range%-*} + 1000; address < 0x${range#*-} - (1 << 20); address += 8 << 20)); do
		invert_byte "$SERVER" "$address"
	done
	kill -CONT "$SERVER"
	stream_fails_with run 'is wrong at byte * of 1048576'
	holds "$REPORT" '.verified == false'
}

@test "perf --json: has the fixed keys, and figures that agree" {
	report=$(on a mroce perf write "$B4" --size 64K --seconds 0.2 --qps 2 --memory mapped --json)
	holds "$report" '[.gbps, .ops_per_s, .retransmits, .longest_stall_ms] | all(type == "number")'
	holds "$report" '.gbps * 1e9 / (.ops_per_s * 65536 * 8) | . > 0.999 and . < 1.001'
	holds "$report" '.longest_stall_ms > 0 and .longest_stall_ms <= .seconds * 1000'
	holds "$report" 'has("verified") or has("p50_us") | not'
	has_counted b ".rx_bytes == $(jq .bytes <<<"$report")"
}

@test "perf --latency: gives percentiles" {
	for operation in write send read atomic; do
		transfer $operation "$B4" --latency --count 200
		holds "$REPORT" '.messages == 200 and .p50_us > 0 and .p50_us <= .p99_us'
	done
	run -0 on a mroce perf send "$B4" --latency --count 10
	matches "$output" '*latency*p50 * us, p99 * us*'
}

@test "perf: progress shows on a terminal" {
	run -0 on a script --quiet --return --command "mroce perf write $B4 --seconds 0.6" /dev/null
	matches "$output" '*Gb/s*done*goodput*'
}

@test "perf: prints only its report anywhere else" {
	start_job run a mroce perf write "$B4" --seconds 0.6 --verify
	await_job run 0
	matches "$REPORT" "write to $B4: *goodput*retransmits*verified*every byte, at the server"
	matches "$ERRORS" ''
}

@test "perf: SIGINT ends a run with a report" {
	start_job run a mroce perf send "$B4" --seconds 600 --json
	keeps_delivering a
	kill -INT "${JOB[run]}"
	await_job run 0
	has_counted b ".rx_messages == $(jq .messages <<<"$REPORT")"
}

@test "perf serve: takes --port, and ends on SIGTERM" {
	start_job server b mroce perf serve --port 3000
	eventually is_listening "$LAB" b 3000
	transfer write "$B4" --port 3000 --count 3
	kill -TERM "${JOB[server]}"
	await_job server 0
	matches "$ERRORS" '*3 writes of 1048576 bytes, verified*'
}

@test "perf --verify: finds a wrong byte in a Write" {
	detects_wrong_byte write
}

@test "perf --verify: finds a wrong byte in a Send" {
	detects_wrong_byte send
}

@test "perf --verify: finds a wrong byte in a Read" {
	start_stream run a read "$B4"
	spoil_server $(((1 << 20) - 1))
	stream_fails_with run 'is wrong at byte * of 1048576'
	holds "$REPORT" '.verified == false'
}

@test "perf --verify: finds a wrong result of an atomic" {
	start_stream run a atomic "$B4"
	# Or the daemon might overwrite the byte in the middle of an atomic.
	freeze "${JOB[run]}"
	eventually executes_no_atomics
	spoil_server 0
	kill -CONT "${JOB[run]}"
	stream_fails_with run 'message * of QP 0 returned 0x*, not 0x'
	holds "$REPORT" '.verified == false'
}

@test "perf --verify: checks the server's memory after the last atomic" {
	start_stream run a atomic "$B4" --qps 2
	spoil_server 80 # just past the second QP's word
	kill -INT "${JOB[run]}"
	stream_fails_with run 'the server says: a buffer of QP 1 was overrun'
	holds "$REPORT" '.verified == false'
}

@test "perf --memory: ordinary memory is copied by both daemons, and mapped by neither" {
	for operation in write send read; do
		transfer $operation "$B4" --count 4 --memory mapped
		holds "$REPORT" ".operation == \"$operation\" and .memory == \"mapped\""
	done
	has_counted a '.ordinary_bytes == 0'
	has_counted b '.ordinary_bytes == 0'
	for operation in write send read; do
		transfer $operation "$B4" --count 4 --memory ordinary
		holds "$REPORT" '.memory == "ordinary"'
	done
	has_counted a '.ordinary_bytes >= 12 * 1048576'
	has_counted b '.ordinary_bytes >= 12 * 1048576'
}

@test "perf read: takes any size, and counts the server's packets" {
	for size in 0 1 4095 4097; do
		transfer read "$B4" --size $size --count 300 --qps 3
		holds "$REPORT" ".messages == 900 and .bytes == 900 * $size"
	done
	transfer read "$B4" --count 4
	holds "$REPORT" '.packets >= 4 + 4 * 256'
}

@test "perf read: --flows reaches the server, which sends the data" {
	start_stream run a read "$B4" --flows 3
	reports b '.qps[0].flows == 3'
	finish_stream run
}

@test "stats --json: has the fixed keys" {
	reports a '.datapath == "xdp"'
	has_counted a '[.rx_data_kernel, .rx_data_daemon, .acks_sent_kernel, .losses_found_kernel,
		.drop_bad_crc, .drop_bad_version] | all(. == 0)'
}

@test "stats: shows the datapath, connections, and counters that are not zero" {
	start_stream run a write "$B4"
	run -0 on b mroce stats
	matches "$output" '*datapath xdp*native*copy*4096*connected*192.0.2.1*rx_data_kernel*'
	[[ $output != *drop_bad_crc* ]]
	run -0 on b mroce stats --all
	matches "$output" '*drop_bad_crc*retry_timeout*'
	finish_stream run
}

@test "stats: --all shows every counter, in columns" {
	run -0 on a mroce stats --all
	for name in $(counters a | jq -r 'keys[]'); do
		grep -qx "$(printf '%-25s %14d' "$name" 0)  [A-Za-z].*" <<<"$output"
	done
}

@test "privilege: both ends of a transfer need none" {
	publish_build
	start_job server b "${AS_NOBODY[@]}" "$PUBLIC/bin/mroce" perf serve --port 3000
	eventually is_listening "$LAB" b 3000
	for operation in write send read atomic; do
		for memory in mapped ordinary; do
			REPORT=$(on a "${AS_NOBODY[@]}" "$PUBLIC/bin/mroce" perf $operation "$B4" --port 3000 \
				--memory $memory --count 8 --verify --json)
			is_exact
		done
	done
}

@test "privilege: a user does not see another's QPs" {
	publish_build
	start_stream run a write "$B4"
	holds "$(on a "${AS_NOBODY[@]}" "$PUBLIC/bin/mroce" stats --json)" '.in_use.qps == 1 and .qps == []'
	finish_stream run
}
