#!/usr/bin/env bats
# The UDP datapath: without privilege, against itself and against XDP.

# shellcheck source=lib/harness.sh
. "$BATS_TEST_DIRNAME/lib/harness.sh"

setup() {
	lab up
}

# hosts_up_with A-DATAPATH B-DATAPATH [MROCED-OPTION...]
hosts_up_with() {
	daemon_up_with a "$1" "${@:3}"
	daemon_up_with b "$2" "${@:3}"
	server_up b
}

# daemon_run HOST COMMAND...: for a daemon that the lab would not start that way.
daemon_run() {
	start_on_host "$LAB" "$1" mroced daemon_answers "${@:2}"
	DAEMON[$1]=$STARTED_PID
}

# announces HOST GLOB
announces() {
	eventually log_matches "$(host_log "$LAB" "$1" mroced)" "*ready on*$2*"
}

log_matches() {
	matches "$(<"$1")" "$2"
}

# udp_reports HOST FILTER
udp_reports() {
	reports "$1" ".interfaces[0].udp | $2"
}

# bound_ports HOST: those in the entropy range, with the bytes that each has queued.
bound_ports() {
	on "$1" ss -Huan 'sport >= :49152' | awk '{ sub(/.*:/, "", $4); print $4, $2 }' | sort
}

is_exact_under_faults() {
	local address
	lab set "${FAULTS[@]}"
	for address in "$B4" "$B6"; do
		transfer write "$address" --size 1M --count 20
		holds "$REPORT" '.retransmits > 0 and .mtu == 4096'
		transfer send "$address" --size 10001 --count 500 --qps 9
	done
}

@test "faults: UDP to UDP is exact" {
	hosts_up_with udp udp
	is_exact_under_faults
	has_counted b '.rx_data_daemon > 0 and .rx_data_kernel == 0 and .sacks_sent > 0'
}

@test "faults: UDP to XDP is exact, and XDP finishes the packets" {
	hosts_up_with udp xdp
	is_exact_under_faults
	has_counted b '.rx_data_kernel > 10 * .rx_data_daemon'
}

@test "faults: XDP to UDP is exact, with checksums of zero" {
	hosts_up_with xdp udp
	is_exact_under_faults
	has_counted b '.drop_bad_crc > 0'
}

@test "offloads: runs of packets reach XDP one by one with the sender's offloads on" {
	hosts_up_with udp xdp
	start_stream run a write "$B4" --size 1M
	on a ethtool -K eth0 tx on # only meanwhile: TCP cannot cross the forwarder with them
	keeps_delivering a 50
	on a ethtool -K eth0 tx off
	finish_stream run
	has_counted b '.drop_bad_length == 0 and .drop_bad_crc == 0'
	udp_reports a .gso
}

@test "privilege: neither the daemon nor its client has any" {
	publish_build
	hosts_up_with udp udp
	status=$(<"/proc/${DAEMON[a]}/status")
	matches "$status" $'*Uid:\t65534\t65534*CapPrm:\t0000000000000000*'
	REPORT=$(on a "${AS_NOBODY[@]}" "$PUBLIC/bin/mroce" perf write "$B4" --count 9 --verify --json)
	is_exact
	matches "$(program_id a)" null
}

@test "ECN: data is sent as ECT(0), and CE is counted and reported" {
	hosts_up_with udp udp
	transfer write "$B4" --count 9
	has_counted b '.rx_ce_marked == 0'
	lab set --mark 20
	for address in "$B4" "$B6"; do
		earlier=$(counters b)
		transfer write "$address" --size 1M --count 9
		has_counted b '.rx_ce_marked > .rx_data_daemon / 10 and .acks_sent_with_ce > 0' "$earlier"
	done
}

@test "source ports: one for each flow, mirrored by the peer, and they queue nothing" {
	# A flow takes a new port when it becomes active, so here all are from the start, and stay so.
	hosts_up_with udp udp --set tx_flows=5 --set entropy_timeouts=100 --set repath_interval=0 \
		--set fast_start=off --set initial_window=100 --set min_window=100
	transfer write "$B4" --size 1M --count 20
	ports=$(bound_ports a)
	udp_reports a '.source_sockets == 5 and .sent_from_other_port == 0'
	matches "$(bound_ports b)" "$ports"
	# shellcheck disable=SC2016 # for the inner shell
	on a bash -c 'echo stray >"/dev/udp/$0/$1"' "$B4" "${ports%% *}"
	transfer write "$B4" --count 1
	matches "$(bound_ports b | cut -d ' ' -f 2 | sort -u)" 0
}

@test "source ports: with too few descriptors, flows share a port and stats counts it" {
	daemon_run a prlimit --nofile=200 mroced --iface eth0 --datapath udp
	daemon_up b
	server_up b
	transfer write "$B4" --size 1M --qps 16 --count 4
	udp_reports a '.source_socket_limit == 50 and .source_sockets == 50 and .sent_from_other_port > 0'
}

@test "link: slower than the sender, which drops what its socket cannot hold" {
	# So few descriptors that most flows share one socket, and overfill it.
	daemon_run a prlimit --nofile=200 mroced --iface eth0 --datapath udp
	daemon_up b
	server_up b
	on a tc qdisc add dev eth0 root tbf rate 200mbit burst 100k limit 100m
	transfer write "$B4" --size 1M --qps 32 --count 1
	udp_reports a '.send_drops > 0'
}

@test "link: its MTU shrinks, and the QPs that no longer fit fail and say why" {
	hosts_up_with udp udp
	start_stream four a write "$B4"
	start_stream six a write "$B6"
	on a ip link set dev eth0 mtu 1500
	stream_fails_with four "the link's MTU was lowered below what the QP needs"
	stream_fails_with six "the link's MTU was lowered below what the QP needs"
	udp_reports a '.gso'
}

@test "stats: says which datapath, why, and how its sockets fare" {
	daemon_up_with a udp
	reports a '.datapath == "udp" and .datapath_reason == "--datapath asked for it"'
	udp_reports a 'keys == ["gro", "gso", "gso_reason", "receive_buffer_bytes", "receive_drops",
		"send_drops", "sent_from_other_port", "source_socket_limit", "source_sockets"]'
	udp_reports a '.gro and .gso and .receive_buffer_bytes > 0'
	matches "$(on a mroce stats)" '*datapath udp (--datapath asked*GSO on*GRO on*0 bound*4096*'
}

@test "auto: XDP for root on Ethernet" {
	daemon_up a
	reports a '.datapath == "xdp" and (.datapath_reason | test("privileges allow"))'
	announces a 'datapath xdp (*privileges allow*native XDP'
}

@test "auto: UDP without the capabilities" {
	daemon_run a setpriv --bounding-set=-all --inh-caps=-all mroced --iface eth0
	reports a '.datapath == "udp" and (.datapath_reason | test("XDP needs CAP_BPF"))'
	announces a 'datapath udp (XDP needs CAP_BPF'
}

@test "auto: UDP in a user namespace, whose capabilities do not reach BPF" {
	unshare --map-root-user true || skip "this kernel has no user namespaces"
	daemon_run a unshare --map-root-user mroced --iface eth0
	reports a '.datapath == "udp" and (.datapath_reason | test("user namespace"))'
}

@test "auto: UDP on an interface that is not Ethernet" {
	daemon_run a mroced --iface lo
	reports a '.datapath == "udp" and .datapath_reason == "lo is not an Ethernet interface"'
}

@test "errors: a second daemon on the interface, of either kind" {
	other=(mroced --iface eth0 --socket "$BATS_TEST_TMPDIR/other.sock" --datapath)
	daemon_up_with a udp
	daemon_up_with b xdp
	fails_with 1 'another mroced*UDP port 2766 of eth0; stop it' a "${other[@]}" udp
	fails_with 1 'TCP port 2766 of eth0*; stop what uses it' a "${other[@]}" xdp
	fails_with 1 'TCP port 2766 of eth0*; stop what uses it' b "${other[@]}" udp
	server_up b
	transfer write "$B4" --count 1
}

@test "errors: a user may not make the default socket, or bind a low port" {
	publish_build
	# shellcheck disable=SC2016 # for the inner shell
	empty_run=(unshare --mount sh -c 'mount -t tmpfs -o mode=755 none /run && exec "$@"' sh)
	daemon=("${AS_NOBODY[@]}" -u MROCE_SOCKET "$PUBLIC/bin/mroced" --iface eth0)
	fails_with 1 '/run/mroce/mroced.sock*may not write to /run; set MROCE_SOCKET' a \
		"${empty_run[@]}" "${daemon[@]}"
	fails_with 1 'may not bind UDP port 99; set a port above' a \
		"${empty_run[@]}" "${daemon[@]}" --set port=99
}

@test "demo: runs without root, says how, and verifies its data under loss" {
	"${AS_NOBODY[@]}" unshare --map-root-user --net true || skip "users may make no namespaces"
	publish_build
	mkdir "$PUBLIC/tree"
	cp -R "$PROJECT_ROOT/scripts" "$PUBLIC/tree"
	chmod -R a+rX "$PUBLIC/tree"
	echo 'all:' >"$PUBLIC/tree/Makefile"
	run -0 on a "${AS_NOBODY[@]}" BUILD="$PUBLIC" "$PUBLIC/tree/scripts/demo"
	matches "$output" '*UDP datapath*user namespace* 0%*every byte* 1%*every byte* 5%*every byte*'
}

@test "lab: --bridged loses packets at the set rate, and has no other fault" {
	lab down
	lab up --bridged
	hosts_up_with udp udp
	lab set --loss 10
	for address in "$B4" "$B6"; do
		earlier=$(counters b)
		transfer write "$address" --size 1M --count 20
		has_counted b '.rx_retransmit_needed / .rx_data_daemon | . > 0.07 and . < 0.13' "$earlier"
	done
	run -1 lab set --mark 1
	is_one_line "$output" 'only --loss'
}
