#!/usr/bin/env bats
# The XDP object on its own, and how daemons come to it and leave it.

# shellcheck source=lib/harness.sh
. "$BATS_TEST_DIRNAME/lib/harness.sh"

setup() {
	lab up
}

passes_ping_and_tcp() {
	local address
	for address in "$B4" "$B6"; do
		on a ping -q -c 1 -W 10 -s 4000 "$address"
		start_on_host "$LAB" b iperf3 iperf_listens iperf3 --server --one-off
		on a iperf3 --client "$address" --bytes 4M --interval 0.1 >/dev/null
		exits_with 0 "$STARTED_PID"
	done
}

# flows_have_moved HOST MAP-ID FILTER EARLIER: each number that the filter picks from each QP.
flows_have_moved() {
	holds "[$4, $(live_qps "$1" "$2" | jq -c "map($3)")]" \
		'map(flatten) | transpose | length > 0 and all(.[0] != .[1])'
}

# shows_moving_flows HOST MAP-ID FILTER
shows_moving_flows() {
	local qps
	qps=$(live_qps "$1" "$2")
	reports "$1" "$(jq -c 'map(.number)' <<<"$qps") - [.qps[].number] == []"
	eventually flows_have_moved "$@" "$(jq -c "map($3)" <<<"$qps")"
}

@test "object: with no daemon, ping and TCP pass" {
	attach a
	attach b
	passes_ping_and_tcp
}

@test "adoption: the daemon uses the attached program, and ping and TCP still pass" {
	attach a
	attach b
	id=$(program_id b)
	hosts_up
	reports b ".interfaces[0] | .adopted and .program_id == $id and .xdp_mode == \"native\""
	matches "$(program_id b)" "$id"
	passes_ping_and_tcp
	transfer write "$B4" --count 4
	holds "$(placed_by_cpu b)" 'add >= 1024'
}

@test "adoption: a program in generic mode" {
	attach a xdpgeneric
	attach b xdpgeneric
	id=$(program_id b)
	hosts_up
	reports b ".interfaces[0] | .adopted and .program_id == $id and .xdp_mode == \"generic\""
	transfer write "$B4" --count 8
	transfer send "$B6" --count 8
	has_counted b '.rx_data_kernel >= 4096 and .acks_sent_kernel > 0'
}

@test "maps: bpftool shows a live connection's flows by name" {
	attach a
	attach b
	# A fast QP would otherwise keep fewer than these 8 flows active.
	hosts_up --set flow_batch_time=0
	start_stream run a write "$B4"
	shows_moving_flows a "$(map_ids a mroce_qps)" '[.tx_flows[:8][] | .snd_nxt, .acked.snd_una]'
	shows_moving_flows b "$(map_ids b mroce_qps)" '[.rx_flows[:8][] | .cumulative_fsn, .packets]'
	finish_stream run
}

@test "maps: QPs past the first eight are in a further map of the same name" {
	attach b
	hosts_up
	start_stream run a write "$B4" --qps 10 --size 64K
	mapfile -t ids < <(map_ids b mroce_qps)
	matches "${#ids[@]}" 2
	holds "$(live_qps b "${ids[1]}")" 'length == 2'
	shows_moving_flows b "${ids[1]}" '.rx_flows[0].packets'
	finish_stream run
}

@test "SIGTERM: an adopted program stays, and passes traffic" {
	attach b
	id=$(program_id b)
	hosts_up
	transfer write "$B4" --count 1
	daemon_down b
	matches "$(program_id b)" "$id"
	[[ ! -e $(host_socket "$LAB" b) ]]
	passes_ping_and_tcp
}

@test "SIGTERM: the daemon's own program goes with it" {
	daemon_up b
	reports b ".interfaces[0] | (.adopted | not) and .program_id == $(program_id b)"
	[[ -S $(host_socket "$LAB" b) ]]
	daemon_down b
	matches "$(program_id b)" null
	[[ ! -e $(host_socket "$LAB" b) ]]
}

@test "SIGKILL: an adopted program passes traffic, and the next daemon starts afresh" {
	attach b
	id=$(program_id b)
	hosts_up
	start_stream run a write "$B4" --qps 10 --size 64K
	daemon_kill b
	await_job run 1
	passes_ping_and_tcp

	daemon_up b
	reports b ".interfaces[0].program_id == $id and .qps == [] and all(.counters[]; . == 0)"
	for map in $(map_ids b mroce_qps); do
		matches "$(live_qps b "$map")" '\[\]'
	done
	transfer send "$B4" --qps 10 --size 64K --count 16
}

@test "SIGKILL: the daemon's own program goes with it, and its socket is taken over" {
	hosts_up
	daemon_kill b
	matches "$(program_id b)" null
	daemon_up b
	transfer write "$B4" --count 4
}

@test "second daemon: is refused, and a running transfer is unharmed" {
	attach b
	hosts_up
	start_stream run a write "$B4"
	fails_with 1 'another mroced*eth0; stop it' a mroced --iface eth0
	fails_with 1 'another mroced*eth0; stop it' b mroced --iface eth0 \
		--socket "$BATS_TEST_TMPDIR/other.sock" --set port=2800
	keeps_delivering a
	finish_stream run
}

@test "detachment: a daemon whose program is taken away says so and exits" {
	attach b
	start_job mroced b mroced --iface eth0
	eventually daemon_answers "$LAB" b
	on b ip link set dev eth0 xdp off
	await_job mroced 1
	matches "$ERRORS" '*taken off eth0; start mroced again'
}

@test "detachment: so does one whose own link is detached" {
	local link
	start_job mroced b mroced --iface eth0
	eventually daemon_answers "$LAB" b
	link=$(on b bpftool --json link show | jq ".[] | select(.prog_id == $(program_id b)) | .id")
	on b bpftool link detach id "$link"
	await_job mroced 1
	matches "$ERRORS" '*taken off eth0; start mroced again'
}

# has_program HOST PID: the process has opened the program that is on the host's interface.
has_program() {
	grep -qsx "prog_id:.$(program_id "$1")" "/proc/$2/fdinfo/"*
}

@test "restart: a daemon that finds its predecessor's program does not rely on it" {
	local signal old
	hosts_up
	for signal in TERM KILL; do
		old=${DAEMON[b]}
		start_job next b mroced --iface eth0
		DAEMON[b]=${JOB[next]}
		eventually has_program b "${DAEMON[b]}"
		kill "-$signal" "$old"
		eventually is_gone "$old"
		eventually reports b '.interfaces[0].adopted == false'
		transfer write "$B4" --count 4
	done
}
