# shellcheck shell=bash
# The parts of scripts/bench that judge mroce's speed between two hosts. Their targets are in
# bench.jq. Source bench-rows.sh and crowd.sh first.

# Ethernet, IPv4, UDP, the base header, METH, RETH, the payload and the CRC.
SMALL_WRITE_FRAME=$((14 + 20 + 8 + 12 + 20 + 16 + 64 + 4))

goodput_up() {
	rivals_up "$@"
	tuned_rivals_up "$@"
	mroce_lab_up "$SECOND_LAB" "$@" --transmit af_xdp
}

goodput_round() {
	local row='goodput, 1 MiB'
	record_goodput "$row: mroce, Read" perf_run "$RDMA_LAB" "$1" read "$MIB"
	record_goodput "$row: mroce, Send" perf_run "$RDMA_LAB" "$1" send "$MIB"
	record_goodput "$row: mroce" perf_run "$RDMA_LAB" "$1" write "$MIB"
	record_tcps "$row" "$TCP_LAB" "$1" "$MIB"
	record_goodput "$row: mroce, AF_XDP" perf_run "$SECOND_LAB" "$1" write "$MIB"
	record_goodput 'goodput, tuned: mroce' perf_run "$TUNED_RDMA_LAB" "$1" write "$MIB"
	record_tcps 'goodput, tuned' "$TUNED_TCP_LAB" "$1" "$MIB"
	record_one_connection "$row" "$1" 0 bbr
	record_rdma 'goodput, 64 KiB' "$RDMA_LAB" "$TCP_LAB" "$1" write $((64 << 10))
}

loss_up() {
	rivals_up "$@"
}

loss_round() {
	local loss
	for loss in 1 0 10 5; do
		record_goodput "loss, $loss%: mroce" lossy_perf_run $loss "$RDMA_LAB" "$1" write "$MIB"
	done
	record_lossy_tcps 'loss, 5%' "$1" 5
	record_one_connection 'loss, 5%' "$1" 5 bbr
}

latency_up() {
	rivals_up "$@"
	threaded_rivals_up "$@"
}

latency_round() {
	local write=("$1" write 64 --latency) row='latency, p50'
	record "$row: mroce" us .p50_us perf_run "$RDMA_LAB" "${write[@]}"
	record "$row: TCP, untuned" us .p50_us pingpong_run "$TCP_LAB" "$1" 0
	record "$row: mroce, other core" us .p50_us perf_run "$TUNED_RDMA_LAB" "${write[@]}"
	record "$row: TCP, other core" us .p50_us pingpong_run "$TUNED_TCP_LAB" "$1" 0
	row='latency, 1% loss, p99'
	record "$row: mroce" us .p99_us lossy_perf_run 1 "$RDMA_LAB" "${write[@]}"
	record "$row: TCP, short RTO" us .p99_us with_short_rto "$TCP_LAB" pingpong_run "$TCP_LAB" "$1" 1
	record "$row: TCP, untuned" us .p99_us pingpong_run "$TCP_LAB" "$1" 1
}

rate_up() {
	mroce_lab_up "$RDMA_LAB" "$@"
	mroce_lab_up "$MORE_LABS-af-xdp" "$@" --transmit af_xdp
	lab_up "$SECOND_LAB"
	attach_sink "$SECOND_LAB"
}

rate_round() {
	record 'rate: mroce' k/s '.ops_per_s / 1000' perf_run "$RDMA_LAB" "$1" write 64
	record 'rate: mroce, AF_XDP' k/s '.ops_per_s / 1000' perf_run "$MORE_LABS-af-xdp" "$1" write 64
	record 'rate: bare AF_XDP' k/s '.ops_per_s / 1000' xsk_run "$SECOND_LAB" "$1" $SMALL_WRITE_FRAME
}

qps_up() {
	mroce_lab_up "$RDMA_LAB" "$@"
}

qps_round() {
	local run=(perf_run "$RDMA_LAB" "$1" write "$MIB")
	record_goodput 'qps: mroce' "${run[@]}"
	record_goodput 'qps: mroce, 1,024 QPs' "${run[@]}" --qps 1024
}

cpu_up() {
	mroce_lab_up "$RDMA_LAB" "$@"
}

receiver_cpu() {
	echo "[$(date +%s%N), $(cpu_ns "${DAEMON_PID[b]}") + $(cpu_ns "$PERF_SERVER_PID")]"
}

# Samples the middle of a longer run, which leaves out connecting and making memory. The server's
# thread for the run, whose time goes when it does, is there at both ends of that.
cpu_round() {
	local start first last client report
	start=$((EPOCHSECONDS + 2))
	exec {client}< <(perf_run "$RDMA_LAB" "$(jq -n "$1 + 1")" write "$MIB" --start-at $start)
	sleep "$(jq -n "$start + 0.25 - now")"
	first=$(receiver_cpu)
	sleep "$1"
	last=$(receiver_cpu)
	report=$(cat <&$client)
	record_goodput 'cpu: Writes' echo "$report"
	record 'cpu: receiving daemon and application' '% of a core' . \
		jq -n "[$last, $first] | transpose | map(.[0] - .[1]) | .[1] / .[0] * 100"
}
