# shellcheck shell=bash
# One run from host a to host b, of mroce or of a peer at its best settings, which
# docs/benchmark.md explains. Each prints a JSON object, and takes seconds that may have a
# fraction. Source bench-labs.sh first.

PEER_PORT=13337
# For TCP to leave its slow start, or to find that there is loss.
TCP_SETTLE_SECONDS=0.2
IPERF_MAX_LENGTH=$((1 << 20))
UCX_SEGMENT=256K
declare -A UCX_TESTS=([write]=ucp_put_bw [send]=tag_bw [read]=ucp_get)
FABRIC_PROVIDER=tcp
# Nagle's algorithm pays only for a stream of messages that are smaller than this.
declare -A UCX_NAGLE_BELOW=([write]=256 [send]=4096 [read]=0)
declare -A FABRIC_NAGLE_BELOW=([write]=4096 [send]=4096 [read]=0)
# While this is 1, a run's object also has cpu_s_per_gb.
METERED=0

milliseconds() {
	LC_ALL=C printf '%.0f' "${1}e3"
}

# time_limit SECONDS
time_limit() {
	echo $((${1%.*} + GRACE_SECONDS))
}

peers_jq() {
	jq -ce -L "$PROJECT_ROOT/scripts/lib" "${@:2}" "include \"peers\"; $1"
}

read_meter() {
	((!METERED)) || cpu_lines
}

# with_cost METER-BEFORE METER-AFTER: adds to the object on standard input.
with_cost() {
	# shellcheck disable=SC2016 # the variables are jq's
	peers_jq 'with_cost($before; $after)' --arg before "$1" --arg after "$2"
}

# run_client LAB SECONDS FILTER COMMAND...: the filter makes an object of the command's output.
run_client() {
	local before after output
	before=$(read_meter)
	output=$(on_host "$1" a timeout --foreground "$(time_limit "$2")" "${@:4}") ||
		die "this failed or took too long: ${*:4}${output:+$'\n'$output}"
	after=$(read_meter)
	peers_jq "$3" -Rs <<<"$output" | with_cost "$before" "$after"
}

# perf_run LAB SECONDS OPERATION BYTES [PERF-OPTION...]
perf_run() {
	run_client "$1" "$2" fromjson \
		mroce perf "$3" "$SERVER_ADDRESS" --seconds "$2" --size "$4" --json "${@:5}"
}

# lossy_perf_run LOSS LAB SECONDS OPERATION BYTES [PERF-OPTION...]
lossy_perf_run() {
	set_loss "$2" "$1"
	perf_run "${@:2}"
	set_loss "$2" 0
}

peer_listens() {
	is_listening "$1" "$2" "$PEER_PORT"
}

# iperf_sockets PROCESSES: a filter for ss on b.
iperf_sockets() {
	echo "sport >= $IPERF_PORT and sport < $((IPERF_PORT + $1))"
}

# await_iperf LAB PROCESSES STATE SOCKETS
await_iperf() {
	local deadline=$((SECONDS + GRACE_SECONDS))
	until (($(on_host "$1" b ss -Htn state "$3" "$(iperf_sockets "$2")" | wc -l) >= $4)); do
		((SECONDS < deadline)) || die "iperf3 did not start:" \
			"$(cat "$(host_log "$1" b iperf3-0)" "$(host_log "$1" a iperf3-0)" 2>/dev/null)"
		sleep 0.02
	done
}

# iperf_snapshot LAB PROCESSES
iperf_snapshot() {
	# shellcheck disable=SC2016 # for the host's shell
	on_host "$1" b sh -c 'date +%s.%N && ss -HOtin state established "$0"' "$(iperf_sockets "$2")"
}

# start_iperf LAB HOST INDEX PROCESSES IPERF-OPTION...: iperf3 has one thread, so both cores take
# two pairs of processes. Those do best with a core for each pair, and a lone pair with one for
# each end.
start_iperf() {
	local place=("${ON_SECOND_CPU[@]}")
	[[ $3$4 != 12 && $2$4 != b1 ]] || place=("${ON_FIRST_CPU[@]}")
	start_on_host "$1" "$2" "iperf3-$3" true "${place[@]}" iperf3 --port $((IPERF_PORT + $3)) \
		--interval 0 "${@:5}"
}

# tcp_run LAB SECONDS LOSS ALGORITHM PROCESSES STREAMS-EACH BYTES [IPERF-OPTION...]
#
# The goodput is what the receiver's sockets take in order between two times. iperf3's own report
# needs whole seconds, and handshakes that can take many more under loss. So the loss begins once
# it is connected.
tcp_run() {
	local lab=$1 seconds=$2 loss=$3 processes=$5 sockets=$(($5 * ($6 + 1)))
	local i pids=() before after first last
	for ((i = 0; i < processes; i++)); do
		start_iperf "$lab" b $i "$processes" --server --one-off --bind "$SERVER_ADDRESS"
		pids+=("$STARTED_PID")
	done
	await_iperf "$lab" "$processes" listening "$processes"
	for ((i = 0; i < processes; i++)); do
		start_iperf "$lab" a $i "$processes" --client "$SERVER_ADDRESS" --congestion "$4" \
			--parallel "$6" --length $(($7 < IPERF_MAX_LENGTH ? $7 : IPERF_MAX_LENGTH)) \
			--time "$(time_limit "$seconds")" "${@:8}"
		pids+=("$STARTED_PID")
	done
	await_iperf "$lab" "$processes" established $sockets
	[[ $loss == 0 ]] || set_loss "$lab" "$loss"
	sleep $TCP_SETTLE_SECONDS
	before=$(read_meter) first=$(iperf_snapshot "$lab" "$processes")
	sleep "$seconds"
	after=$(read_meter) last=$(iperf_snapshot "$lab" "$processes")
	[[ $loss == 0 ]] || set_loss "$lab" 0
	stop_on_host "${pids[@]}"
	printf '%s\n\n%s\n' "$first" "$last" | peers_jq "tcp_goodput($sockets)" -Rs |
		with_cost "$before" "$after"
}

# pingpong_run LAB SECONDS LOSS: with round trips enough for a 99th percentile.
pingpong_run() {
	start_on_host "$1" b pingpong peer_listens "${ON_FIRST_CPU[@]}" \
		tcp_pingpong serve "$SERVER_ADDRESS" $PEER_PORT
	[[ $3 == 0 ]] || set_loss "$1" "$3"
	run_client "$1" "$2" fromjson "${ON_SECOND_CPU[@]}" \
		tcp_pingpong run "$SERVER_ADDRESS" $PEER_PORT "$(milliseconds "$2")" 1000
	[[ $3 == 0 ]] || set_loss "$1" 0
	stop_on_host "$STARTED_PID"
}

# library_depth BYTES: as many messages in flight as mroce perf has, but at least two.
library_depth() {
	local depth=$(((16 << 20) / $1))
	echo $((depth < 2 ? 2 : depth > 256 ? 256 : depth))
}

# ucx_run LAB SECONDS OPERATION BYTES MESSAGES: ucx_perftest has no limit of time, so the caller
# says how many messages might take that long.
ucx_run() {
	local most=$(($(milliseconds "$2") * 250)) messages warm_up settings
	messages=$(($5 < most ? $5 : most))
	warm_up=$(((messages + 9) / 10))
	settings=(env UCX_TLS=tcp "UCX_TCP_"{TX,RX}"_SEG_SIZE=$UCX_SEGMENT"
		"UCX_TCP_NODELAY=$(($4 >= UCX_NAGLE_BELOW[$3]))")
	start_on_host "$1" b ucx peer_listens "${settings[@]}" "UCX_NET_DEVICES=${INTERFACE[b]}" \
		"${ON_FIRST_CPU[@]}" ucx_perftest -p $PEER_PORT
	run_client "$1" "$2" "ucx_goodput($4; $warm_up)" \
		"${settings[@]}" "UCX_NET_DEVICES=${INTERFACE[a]}" "${ON_SECOND_CPU[@]}" \
		ucx_perftest "$SERVER_ADDRESS" -p $PEER_PORT -t "${UCX_TESTS[$3]}" -s "$4" \
		-O "$(library_depth "$4")" -n $messages -w $warm_up -f -v
	stop_on_host "$STARTED_PID"
}

# libfabric_run LAB SECONDS OPERATION BYTES
libfabric_run() {
	local program arguments
	program=(env "FI_TCP_NODELAY=$(($4 >= FABRIC_NAGLE_BELOW[$3]))" fabric_stream)
	arguments=("$SERVER_ADDRESS" "$PEER_PORT" "$FABRIC_PROVIDER" "$3" "$4" "$(library_depth "$4")"
		"$(milliseconds "$2")")
	start_on_host "$1" b libfabric peer_listens "${ON_FIRST_CPU[@]}" "${program[@]}" serve \
		"${arguments[@]}"
	run_client "$1" "$2" fromjson "${ON_SECOND_CPU[@]}" "${program[@]}" run "${arguments[@]}"
	stop_on_host "$STARTED_PID"
}

# attach_sink LAB
attach_sink() {
	on_host "$1" b ip link set eth0 xdpdrv object "$BUILD_DIR/bench/sink.bpf.o" section xdp.frags
}

# xsk_run LAB SECONDS FRAME-BYTES: of the frames that reach the sink.
xsk_run() {
	local before report
	before=$(on_host "$1" b xsk_loop count eth0)
	report=$(run_client "$1" "$2" fromjson xsk_loop send eth0 "$3" "$(milliseconds "$2")")
	peers_jq ".arrived = $(on_host "$1" b xsk_loop count eth0) - $before
		| .ops_per_s = .arrived / .seconds" <<<"$report"
}
