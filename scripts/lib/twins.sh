# shellcheck shell=bash
# Two equal labs, one for mroce and one for TCP: an XDP program on a veth turns off its peer's
# offloads, so TCP gets hosts that have none. Source common.sh and hosts.sh first.

RDMA_LAB=rdma-$$
TCP_LAB=tcp-$$
SECOND_LAB=second-$$ # for those who compare two kinds of mroce
MORE_LABS=more-$$ # begins the names of any others
# What a run may take beyond its nominal time, mostly for TCP's handshakes under loss.
GRACE_SECONDS=20
TWIN_MTU=4200
TWIN_SHAPE=(--mtu "$TWIN_MTU")

labs_down() {
	local lab
	for lab in "$RDMA_LAB" "$TCP_LAB" "$SECOND_LAB" $("$LAB_SCRIPT" list | grep "^$MORE_LABS-"); do
		"$LAB_SCRIPT" down "$lab"
	done
}

# twins_up [MROCED-OPTION...]: the caller sees to labs_down.
twins_up() {
	"$LAB_SCRIPT" up "$RDMA_LAB" "${TWIN_SHAPE[@]}"
	"$LAB_SCRIPT" up "$TCP_LAB" "${TWIN_SHAPE[@]}"
	start_daemon "$RDMA_LAB" a "$@"
	start_daemon "$RDMA_LAB" b "$@"
	start_perf_server "$RDMA_LAB" b
	SERVER_ADDRESS=$("$LAB_SCRIPT" address "$RDMA_LAB" b)
}

# run_mroce LOSS SECONDS [PERF-OPTION...]: prints the JSON of a run of Writes.
run_mroce() {
	"$LAB_SCRIPT" set "$RDMA_LAB" --loss "$1" &&
		on_host "$RDMA_LAB" a timeout --foreground $(($2 + GRACE_SECONDS)) \
			mroce perf write "$SERVER_ADDRESS" --seconds "$2" --json "${@:3}"
}

# run_tcp LOSS SECONDS ALGORITHM: prints the goodput in Gb/s.
run_tcp() {
	"$LAB_SCRIPT" set "$TCP_LAB" --loss "$1" && start_iperf_server "$TCP_LAB" b || return
	run_iperf "$TCP_LAB" a "$SERVER_ADDRESS" "$2" "$3"
}

# run_iperf LAB HOST ADDRESS SECONDS ALGORITHM: prints the goodput in Gb/s, and ends the server that
# was just started, since one whose last words were lost would turn the next client away.
run_iperf() {
	local report
	report=$(on_host "$1" "$2" timeout --foreground $(($4 + GRACE_SECONDS)) \
		iperf3 --client "$3" --time "$4" --congestion "$5" --length 1M --json) || true
	stop_on_host "$STARTED_PID"
	jq -en 'input.end.sum_received.bits_per_second / 1e9' <<<"$report" 2>/dev/null ||
		die "iperf3 with $5 failed: $(jq -r .error <<<"$report")"
}

has_bbr() {
	grep -qw bbr /proc/sys/net/ipv4/tcp_available_congestion_control ||
		modprobe -q tcp_bbr 2>/dev/null
}
