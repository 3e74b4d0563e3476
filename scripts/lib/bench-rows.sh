# shellcheck shell=bash
# Turns runs into samples that are named "ROW: SERIES". Within a row, bench.jq finds the better of
# the series "TCP ...", and compares the series "mroce" with the rest. Source bench-runs.sh first.

MIB=$((1 << 20))
IPERF_MAX_STREAMS=128
declare -A ALGORITHM_NAMES=([bbr]=BBR [cubic]=cubic)
# Has the peers that real hosts lack: bbr, cubic, pingpong, ucx or libfabric.
declare -A LACKING=()

has_peer() {
	[[ ! -v LACKING[$1] ]]
}

# record NAME UNIT FILTER RUN...: leaves the run's object in REPORT.
record() {
	local value
	REPORT=$("${@:4}")
	value=$(jq -e "$3" <<<"$REPORT")
	sample "$1" "$2" "$value"
}

# record_goodput NAME RUN...: and its cost, if that is metered.
record_goodput() {
	record "$1" Gb/s .gbps "${@:2}"
	((!METERED)) || sample "${1/:/, CPU:}" s/GB "$(jq .cpu_s_per_gb <<<"$REPORT")"
}

# record_tcps ROW LAB SECONDS BYTES [IPERF-OPTION...]: with no loss.
record_tcps() {
	local algorithm
	for algorithm in bbr cubic; do
		! has_peer $algorithm || record_goodput "$1: TCP ${ALGORITHM_NAMES[$algorithm]}" \
			tcp_run "$2" "$3" 0 $algorithm 2 1 "${@:4}"
	done
}

# record_lossy_tcps ROW SECONDS LOSS: at 1% or more. More streams hide those that wait for a
# timeout, and make up for cubic's small windows.
record_lossy_tcps() {
	local run=(tcp_run "$TCP_LAB" "$2" "$3") streams=$((32 * ${3%.*}))
	record_goodput "$1: TCP BBR" "${run[@]}" bbr 2 4 $MIB
	record_goodput "$1: TCP BBR, short RTO" with_short_rto "$TCP_LAB" "${run[@]}" bbr 2 1 $MIB
	record_goodput "$1: TCP cubic, short RTO" with_short_rto "$TCP_LAB" "${run[@]}" \
		cubic 2 $((streams < IPERF_MAX_STREAMS ? streams : IPERF_MAX_STREAMS)) $((128 << 10))
}

# record_one_connection ROW SECONDS LOSS ALGORITHM: TCP as most programs use it.
record_one_connection() {
	record_goodput "$1: one ${ALGORITHM_NAMES[$4]} connection" \
		tcp_run "$TCP_LAB" "$2" "$3" "$4" 1 1 $MIB
}

# record_rdma ROW MROCE-LAB PEERS-LAB SECONDS OPERATION BYTES: mroce, UCX and libfabric.
record_rdma() {
	local messages
	record_goodput "$1: mroce" perf_run "$2" "${@:4}"
	messages=$(jq .messages <<<"$REPORT")
	! has_peer ucx || record_goodput "$1: UCX" ucx_run "${@:3}" "$messages"
	! has_peer libfabric || record_goodput "$1: libfabric" libfabric_run "${@:3}"
}
