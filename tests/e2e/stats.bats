#!/usr/bin/env bats
# mroce stats for each QP and flow, in each of its forms.

# shellcheck source=lib/harness.sh
. "$BATS_TEST_DIRNAME/lib/harness.sh"
# shellcheck source=lib/names.sh
. "$BATS_TEST_DIRNAME/lib/names.sh"

# Debian's package would start a server, so only the one program is taken from it.
setup_file() {
	local tools=$BUILD_DIR/tools
	export PATH=$PATH:$tools
	command -v promtool >/dev/null && return
	cd "$BATS_FILE_TMPDIR" && quietly apt-get download prometheus
	as_build_owner mkdir -p "$tools"
	dpkg-deb --fsys-tarfile prometheus_*.deb |
		as_build_owner tar -x -C "$tools" --strip-components 3 ./usr/bin/promtool
}

gentle_hosts_up() {
	lab up
	hosts_up --set max_rate=20M
}

# Stops the stream's client, and waits until all that it had posted is delivered.
pause_stream() {
	freeze "${JOB[$1]}"
	eventually is_at_rest
}

is_at_rest() {
	local before
	before=$(counters a)
	sleep 0.1
	reports a 'all(.qps[]; .in_flight == 0)' && has_counted a '.tx_data == 0' "$before"
}

resume_and_finish() {
	kill -CONT "${JOB[$1]}"
	finish_stream "$1"
}

# sample METRICS SERIES
sample() {
	awk -v series="$2" '$1 == series { print $2 }' <<<"$1"
}

@test "stats: flows add up to their QP, and QPs to the device, at both ends" {
	gentle_hosts_up
	start_stream run a write "$B4" --qps 2 --size 64K --depth 2
	lab set --loss 3 --mark 10
	eventually reports a 'all(.qps[]; .retransmits > 0 and .marks > 0)'
	pause_stream run
	# shellcheck disable=SC2016 # jq's variables
	local sums='def agree($flows; $key; $counter): ([.qps[][$key]] | add) == $counter and
		$counter > 0 and all(.qps[]; ([.[$flows][][$key]] | add) == .[$key]);'
	holds "$(on a mroce stats --json --flows)" "$sums"'
		agree("tx_flows"; "packets_sent"; .counters.tx_data) and
		agree("tx_flows"; "bytes_sent"; .counters.tx_bytes) and
		agree("tx_flows"; "retransmits"; .counters.retransmits) and
		agree("tx_flows"; "marks"; .counters.tx_ce_marked) and
		([.qps[].timeouts] | add) == .counters.timeouts and
		all(.qps[]; ([.tx_flows[].window] | add) == .window and .rtt_ns > 0) and
		([.qps[].rtt_histogram[]] | add) ==
			([.counters | to_entries[] | select(.key | startswith("rtt_")).value] | add)'
	holds "$(on b mroce stats --json --flows)" "$sums"'
		agree("rx_flows"; "packets_received"; .counters | .rx_data_kernel + .rx_data_daemon) and
		agree("rx_flows"; "bytes_received"; .counters.rx_bytes) and
		agree("rx_flows"; "marks_received"; .counters.rx_ce_marked)'

	local number
	number=$(stats a | jq '.qps[1].number')
	holds "$(on a mroce stats --json --qp "$number")" "[.qps[] | .number, has(\"tx_flows\")] == [$number, true]"
	matches "$(on a mroce stats --qp "$number")" "*$number*user root, process 'mroce'*TX FLOW*eth0*round trips: *up to*10us*above*100ms*"
	matches "$(on b mroce stats --flows)" '*RX FLOW*RX FLOW*rx_data_kernel*'
	holds "$(on a mroce stats --json --no-qps)" '.qps == [] and .in_use.qps == 2'
	resume_and_finish run
}

@test "stats --prometheus: is valid, has the JSON's values and a cumulative histogram, and no QP number" {
	gentle_hosts_up
	start_stream run a write "$B4" --size 64K --depth 2
	keeps_delivering a 4
	pause_stream run
	local metrics json id
	metrics=$(on a mroce stats --prometheus --flows) json=$(stats a) id=$(jq '.qps[0].id' <<<"$json")
	promtool check metrics <<<"$metrics"
	matches "$(grep -v '^#' <<<"$metrics" | cut -d' ' -f1 | sort | uniq -d)" ''
	holds "$json" ".counters.tx_bytes == $(sample "$metrics" mroce_tx_bytes_total) and
		.counters.acks_received_kernel == $(sample "$metrics" 'mroce_acks_received_total{by="kernel"}') and
		.qps[0].bytes_sent == $(sample "$metrics" "mroce_qp_sent_bytes_total{id=\"$id\"}") and
		(.qps[0].rtt_ns - 1e9 * $(sample "$metrics" "mroce_qp_smoothed_rtt_seconds{id=\"$id\"}") | fabs) < 1"
	holds "$json" "[foreach (.qps[0].rtt_histogram | del(.rtt_sum_us)[]) as \$n (0; . + \$n)] as \$sums |
		\$sums == [$(awk '/^mroce_rtt_seconds_bucket/ { print $2 }' <<<"$metrics" | paste -sd,)] and
		\$sums[5] == $(sample "$metrics" "mroce_qp_rtt_seconds_bucket{id=\"$id\",le=\"0.003\"}") and
		\$sums[-1] == $(sample "$metrics" 'mroce_rtt_seconds_bucket{le="+Inf"}') and
		\$sums[-1] == $(sample "$metrics" mroce_rtt_seconds_count) and \$sums[-1] > 0 and
		(.counters.rtt_sum_us - 1e6 * $(sample "$metrics" mroce_rtt_seconds_sum) | fabs) < 1"
	matches "$metrics" "*mroce_flow_window_packets{id=\"$id\",flow=*"
	run -1 grep -E "\"($(jq -r '.qps[0] | "\(.number)|\(.peer_number)"' <<<"$json"))\"" <<<"$metrics"
	resume_and_finish run
}

@test "stats: a process's name is escaped as text, as JSON and for Prometheus" {
	gentle_hosts_up
	start_wild_stream run --size 64K --depth 2
	shows_tamed "$(on a mroce stats)"
	shows_tamed "$(on a mroce stats --json)" "${TAMED_NAME//\\/\\\\}"
	shows_tamed "$(stats a | jq -r '.qps[0].process')"
	shows_tamed "$(on a mroce stats --prometheus)" "process=\"${TAMED_NAME//\\/\\\\}\"}"
	on a mroce stats --prometheus | promtool check metrics
	finish_stream run
}

@test "stats: an interface's name is escaped too" {
	lab up
	local name=$'e"\e\xff' tamed='e\x22\x1b\xff'
	on a ip link add "$name" up type veth peer name far
	daemon_up a --iface "$name" --datapath udp
	shows_tamed "$(on a mroce stats)" "$tamed"
	shows_tamed "$(on a mroce stats --prometheus)" "interface=\"${tamed//\\/\\\\}\""
	shows_tamed "$(<"/run/mroce-lab/$LAB/a-mroced.log")" 'e"\x1b\xff'
}

@test "errors: what the daemon repeats of a client's words is escaped" {
	gentle_hosts_up
	run --separate-stderr -1 on a mroce perf write "$B4" --profile $'x\e[2J\n\xff'
	# shellcheck disable=SC2154 # run sets it
	shows_tamed "$stderr" 'x\x1b[2J\x0a\xff'
}

@test "stats: a report of many parts has each QP once, and a user gets none of another's" {
	gentle_hosts_up
	publish_build
	start_stream run a write "$B4" --qps 64 --size 64 --depth 1
	freeze "${JOB[run]}"
	for flows in '' --flows; do
		holds "$(on a mroce stats --json $flows)" '[.qps[].id] | . == unique and length == 64'
	done
	local nobody=("${AS_NOBODY[@]}" "$PUBLIC/bin/mroce")
	fails_with 1 'you have no QP' a "${nobody[@]}" stats --qp "$(stats a | jq '.qps[0].number')"
	run -0 on a "${nobody[@]}" stats --prometheus --flows
	[[ $output == *'mroce_qps 64'* && $output != *'{id='* ]]
	resume_and_finish run
}

@test "stats: options that contradict each other are refused" {
	lab up
	fails_with 2 'choose one of' a mroce stats --json --prometheus
	fails_with 2 '--no-qps cannot go with' a mroce stats --no-qps --flows
	fails_with 2 '--qp' a mroce stats --qp seven
}
