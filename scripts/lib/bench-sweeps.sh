# shellcheck shell=bash
# The parts of scripts/bench that vary one thing and have no target. Source bench-targets.sh first.

read -ra SWEEP_SIZES <<<"${SIZES:-64 512 4K 64K 1M 64M}"
SWEEP_MTUS=(1500 4200 9000)
SWEEP_LOSSES=(0 1 2.5 5 7.5 10)
MANY_QPS_BYTES=$((64 << 10))
SWEEP_QPS=(1 4 16 64 256 1024)
# Beside the default: a name, and the daemon's options.
SWEEP_DATAPATHS=('AF_XDP=--transmit af_xdp' 'UDP transmit=--transmit udp'
	'generic XDP=--xdp-mode generic' 'UDP datapath=--datapath udp')

check_sizes() {
	local size
	for size in "${SWEEP_SIZES[@]}"; do
		if ! [[ $size =~ ^[1-9][0-9]{0,7}[KM]?$ ]] || (($(numfmt --from=iec "$size") > 64 * MIB)); then
			die "\$SIZES takes sizes from 1 to 64M, such as '64 4K 1M', not '$size'"
		fi
	done
}

sizes_up() {
	rivals_up "$@"
}

sizes_round() {
	local size bytes operation row='sizes, 64 B, p50'
	for size in "${SWEEP_SIZES[@]}"; do
		bytes=$(numfmt --from=iec "$size")
		size=$(sed -E 's/[KM]$/ &iB/; s/[0-9]$/& B/' <<<"$size")
		record_tcps "sizes, $size Write" "$TCP_LAB" "$1" "$bytes"
		for operation in write send read; do
			record_rdma "sizes, $size ${operation^}" "$RDMA_LAB" "$TCP_LAB" "$1" $operation "$bytes"
		done
	done
	record "$row: mroce" us .p50_us perf_run "$RDMA_LAB" "$1" write 64 --latency
	for operation in send read; do
		record "$row: mroce, ${operation^}" us .p50_us perf_run "$RDMA_LAB" "$1" $operation 64 --latency
	done
	! has_peer pingpong || record "$row: TCP" us .p50_us pingpong_run "$TCP_LAB" "$1" 0
}

mtus_up() {
	local mtu
	need_bbr
	for mtu in "${SWEEP_MTUS[@]}"; do
		lab_up "$MORE_LABS-tcp-$mtu" --mtu "$mtu"
		lab_up "$MORE_LABS-$mtu" --mtu "$mtu"
		mroce_up "$MORE_LABS-$mtu" "$@"
	done
}

mtus_round() {
	local mtu
	for mtu in "${SWEEP_MTUS[@]}"; do
		record_tcps "mtus, $mtu" "$MORE_LABS-tcp-$mtu" "$1" "$MIB"
		record_rdma "mtus, $mtu" "$MORE_LABS-$mtu" "$MORE_LABS-tcp-$mtu" "$1" write "$MIB"
	done
}

losses_up() {
	rivals_up "$@"
}

losses_round() {
	local loss row
	for loss in "${SWEEP_LOSSES[@]}"; do
		row="losses, $loss%"
		record_goodput "$row: mroce" lossy_perf_run "$loss" "$RDMA_LAB" "$1" write "$MIB"
		if [[ $loss == 0 ]]; then
			record_tcps "$row" "$TCP_LAB" "$1" "$MIB"
		else
			record_lossy_tcps "$row" "$1" "$loss"
		fi
		record_one_connection "$row" "$1" "$loss" bbr
		record_one_connection "$row" "$1" "$loss" cubic
	done
}

fanout_up() {
	rivals_up "$@"
}

fanout_round() {
	local qps processes algorithm
	for qps in "${SWEEP_QPS[@]}"; do
		record_goodput "fanout, $qps: mroce" \
			perf_run "$RDMA_LAB" "$1" write "$MANY_QPS_BYTES" --qps "$qps"
		((qps <= 2 * IPERF_MAX_STREAMS)) || continue
		processes=$((qps > 1 ? 2 : 1))
		for algorithm in bbr cubic; do
			! has_peer $algorithm ||
				record_goodput "fanout, $qps: TCP ${ALGORITHM_NAMES[$algorithm]}" tcp_run "$TCP_LAB" \
					"$1" 0 $algorithm $processes $((qps / processes)) "$MANY_QPS_BYTES"
		done
	done
}

cost_up() {
	local i options
	rivals_up "$@"
	for i in "${!SWEEP_DATAPATHS[@]}"; do
		read -ra options <<<"${SWEEP_DATAPATHS[i]#*=}"
		mroce_lab_up "$MORE_LABS-$i" "$@" "${options[@]}"
	done
}

cost_round() {
	# shellcheck disable=SC2034 # for the runs
	local METERED=1 i name
	record_tcps cost "$TCP_LAB" "$1" "$MIB"
	record_rdma cost "$RDMA_LAB" "$TCP_LAB" "$1" write "$MIB"
	record_goodput 'cost: mroce, ordinary' perf_run "$RDMA_LAB" "$1" write "$MIB" --memory ordinary
	for i in "${!SWEEP_DATAPATHS[@]}"; do
		name="cost: mroce, ${SWEEP_DATAPATHS[i]%%=*}"
		record_goodput "$name" perf_run "$MORE_LABS-$i" "$1" write "$MIB"
		record_goodput "$name, ordinary" perf_run "$MORE_LABS-$i" "$1" write "$MIB" --memory ordinary
	done
}

bare_up() {
	need_bbr
	bare_lab_up "$TCP_LAB"
	bare_lab_up "$RDMA_LAB"
	mroce_up "$RDMA_LAB" "$@"
}

bare_round() {
	record_rdma bare "$RDMA_LAB" "$TCP_LAB" "$1" write "$MIB"
	record_tcps bare "$TCP_LAB" "$1" $((128 << 10)) --zerocopy
	record_one_connection bare "$1" 0 bbr
}
