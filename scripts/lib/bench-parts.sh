# shellcheck shell=bash
# The parts of scripts/bench. PART_up makes a part's labs, and `PART_round SECONDS ROUND` prints
# one sample of each of its cases. Source common.sh, hosts.sh and twins.sh first.

LOSSES=(0 1 5)
# The longest that a sender can be asked to wait: 5 us << 15.
LONG_BACKOFF_CODE=15
LONG_BACKOFF_US=$((5 << LONG_BACKOFF_CODE))
PERFTEST_PORT=18515
# What mroce perf chooses for 1 MiB messages.
VERBS_DEPTH=16

# pair_up LAB [MROCED-OPTION...]
pair_up() {
	"$LAB_SCRIPT" up "$1" --mtu 4200 --queues "${QUEUES:-1}"
	start_daemon "$1" a "${@:2}"
	start_daemon "$1" b "${@:2}"
	start_perf_server "$1" b
	SERVER_ADDRESS=$("$LAB_SCRIPT" address "$1" b)
}

# sample NAME UNIT VALUE
sample() {
	printf '{"name": "%s", "unit": "%s", "value": %s}\n' "$@"
}

# measure NAME UNIT KEY LAB SECONDS OPERATION [PERF-OPTION...]
measure() {
	local value
	value=$(on_host "$4" a timeout --foreground $(($5 + GRACE_SECONDS)) \
		mroce perf "$6" "$SERVER_ADDRESS" --seconds "$5" --json "${@:7}" | jq -e ".$3")
	sample "$1" "$2" "$value"
}

# goodput NAME LAB SECONDS OPERATION [PERF-OPTION...]
goodput() {
	measure "$1" Gb/s gbps "${@:2}" --size 1M
}

# latency NAME LAB OPERATION
latency() {
	measure "$1" us p50_us "$2" 1 "$3" --latency
}

memory_up() {
	pair_up "$RDMA_LAB" "$@"
}

memory_round() {
	local operation memory
	for operation in write send read; do
		for memory in mapped ordinary; do
			goodput "${operation^}, $memory" "$RDMA_LAB" "$1" $operation --memory $memory
		done
	done
}

# Goodput is measured at the usual backoff, where a starved tag probes far more often.
tags_up() {
	pair_up "$RDMA_LAB" "$@"
	pair_up "$SECOND_LAB" "$@" --set rnr_backoff=$LONG_BACKOFF_CODE
}

tags_round() {
	local operation
	for operation in write send; do
		goodput "${operation^}, alone" "$RDMA_LAB" "$1" $operation
		goodput "${operation^}, by a starved tag" "$RDMA_LAB" "$1" $operation --starved-tag
	done
	measure "starved tag's resume, p50" us resume_p50_us "$SECOND_LAB" 1 write --starved-tag
	sample "its backoff" us $LONG_BACKOFF_US
}

datapaths_up() {
	pair_up "$RDMA_LAB" "$@" --datapath xdp
	pair_up "$SECOND_LAB" "$@" --datapath udp
}

datapaths_round() {
	local -A labs=([XDP]=$RDMA_LAB [UDP]=$SECOND_LAB)
	local datapath lab operation loss
	for datapath in XDP UDP; do
		lab=${labs[$datapath]}
		for operation in write read; do
			for loss in "${LOSSES[@]}"; do
				"$LAB_SCRIPT" set "$lab" --loss "$loss"
				goodput "$datapath ${operation^}, $loss% loss" "$lab" "$1" $operation
			done
			"$LAB_SCRIPT" set "$lab" --loss 0
			latency "$datapath ${operation^}, 64 B, p50" "$lab" $operation
		done
	done
}

threads_up() {
	QUEUES=8 pair_up "$RDMA_LAB" "$@" --set engine_threads=1
	QUEUES=8 pair_up "$SECOND_LAB" "$@" --set engine_threads=2
}

threads_round() {
	goodput "one engine thread" "$RDMA_LAB" "$1" write
	goodput "two engine threads" "$SECOND_LAB" "$1" write
}

verbs_up() {
	pair_up "$RDMA_LAB" "$@"
}

perftest_listens() {
	is_listening "$1" "$2" "$PERFTEST_PORT"
}

# perftest_goodput NAME SECONDS [RUN-OPTION...]
perftest_goodput() {
	local value command=(timeout --foreground $(($2 + GRACE_SECONDS)) mroce run "${@:3}"
		ib_write_bw --size $((1 << 20)) --tx-depth "$VERBS_DEPTH" --duration "$2" --margin 0
		--CPU-freq --report_gbits --output bandwidth)
	start_on_host "$RDMA_LAB" b perftest perftest_listens "${command[@]}"
	value=$(on_host "$RDMA_LAB" a "${command[@]}" "$SERVER_ADDRESS" | jq -e numbers)
	wait "$STARTED_PID"
	sample "$1" Gb/s "$value"
}

verbs_round() {
	perftest_goodput "ib_write_bw, remap" "$1" --remap
	goodput "mroce perf write" "$RDMA_LAB" "$1" write --depth "$VERBS_DEPTH"
	perftest_goodput ib_write_bw "$1"
	perftest_goodput "ib_write_bw, remap, ordered" "$1" --remap --ordered
}

capture_up() {
	install_packages test
	build_project tap-cost
}

capture_round() {
	local times
	times=$("$BUILD_DIR/bench/tap_cost" "$BUILD_DIR/lib/mroce/mroce.bpf.o" \
		"$BUILD_DIR/bench/untapped.bpf.o")
	sample "XDP, capture off" ns "${times% *}"
	sample "XDP, built without it" ns "${times#* }"
}
