# shellcheck shell=bash
# The parts scale and cycles of scripts/bench, whose method is in docs/performance.md. Source
# crowd.sh and bench-parts.sh first.

SCALE_QPS=4096
SCALE_ROUNDS=3
IDLE_CLIENTS=256
CYCLES=${CYCLES:-100000}
WARM_UP_CYCLES=4096
WARM_UP_QPS=1024
# For QPs to stop lingering, and then for a quiet daemon to trim its heap.
SETTLE_SECONDS=5
# For a connection whose keep-alives were lost to be given up.
SILENCE_SECONDS=15
SCALE_OPTIONS=()
declare -A PID=()

scale_up() {
	SCALE_OPTIONS=("$@")
}

cycles_up() {
	scale_up "$@"
}

# on_each_datapath FUNCTION [ARGUMENT...]: it gets XDP or UDP first, and new daemons in PID.
on_each_datapath() {
	local path host
	for path in XDP UDP; do
		"$LAB_SCRIPT" up "$RDMA_LAB" --mtu 4200
		for host in a b; do
			start_daemon_with "$RDMA_LAB" $host "${path,,}" "${SCALE_OPTIONS[@]}"
			PID[$host]=$STARTED_PID
		done
		"$1" "$path" "${@:2}"
		"$LAB_SCRIPT" down "$RDMA_LAB"
	done
}

# on_both FUNCTION: its result for each daemon's PID, as a JSON array.
on_both() {
	echo "[$("$1" "${PID[a]}"), $("$1" "${PID[b]}")]"
}

# idle_cpu NAME SECONDS: of the busier daemon.
idle_cpu() {
	local before
	before=$(on_both cpu_ns)
	sleep "$2"
	sample "$1" '% of a core' \
		"$(jq -n "[$(on_both cpu_ns), $before] | transpose | map(.[0] - .[1]) | max / $2 / 1e7")"
}

# The slab is the machine's, so each host gets half.
memory_kib() {
	local slab
	slab=$(awk '/^Slab:/ { print $2 / 2 }' /proc/meminfo)
	jq -n "{private: $(on_both private_kib), shared: $(on_both shared_kib), slab: [$slab, $slab]}"
}

# memory_per_qp NAME EARLIER: at the host that has gained more.
memory_per_qp() {
	jq -c --arg name "$1" --argjson earlier "$2" --argjson qps "$SCALE_QPS" '
		[(0, 1) as $host | with_entries(.value = (.value[$host] - $earlier[.key][$host]) / $qps)]
		| max_by(add)
		| ["private memory", .private], ["maps and queues", .shared], ["slab", .slab], ["in all", add]
		| {name: "\($name), \(.[0])", unit: "KiB", value: .[1]}' <<<"$(memory_kib)"
}

scale_on() {
	local empty
	idle_cpu "$1, idle, no client" "$2"
	crowd_start "$RDMA_LAB"
	empty=$(memory_kib)
	crowd connect $SCALE_QPS
	sleep $SETTLE_SECONDS
	memory_per_qp "$1, fresh QP" "$empty"
	crowd exchange $SCALE_ROUNDS
	sleep $SETTLE_SECONDS
	memory_per_qp "$1, used QP" "$empty"
	crowd clients $IDLE_CLIENTS
	idle_cpu "$1, idle, QPs and clients" "$2"
	sleep $SILENCE_SECONDS
	crowd exchange 1
	crowd connect 0
	sample "$1, QPs with verified traffic" QPs "$CROWD_SAID"
	crowd_stop
}

scale_round() {
	on_each_datapath scale_on "$1"
}

settled_holdings() {
	local host
	sleep $SETTLE_SECONDS
	for host in a b; do
		echo "$(holdings "$RDMA_LAB" $host "${PID[$host]}")" \
			$(($(private_kib "${PID[$host]}") + $(shared_kib "${PID[$host]}")))
	done | jq -Rs 'split("\n")[:2] | map(split(" ") | map(tonumber))'
}

# Tables grow to the most QPs that there were at once. Those that linger count, and their number
# goes with the machine's speed, so the warm-up has more than the cycles can.
cycles_on() {
	local before started
	crowd_start "$RDMA_LAB"
	crowd connect $WARM_UP_QPS
	crowd_stop
	crowd_start "$RDMA_LAB"
	crowd cycle $WARM_UP_CYCLES
	before=$(settled_holdings)
	started=$EPOCHREALTIME
	crowd cycle "$CYCLES"
	sample "$1, cycles" cycles "$CROWD_SAID"
	sample "$1, cycles a second" /s "$(jq -n "$CYCLES / ($EPOCHREALTIME - $started)")"
	jq -c --arg path "$1" --argjson before "$before" --argjson cycles "$CYCLES" '
		[range(5) as $i | [.[0][$i] - $before[0][$i], .[1][$i] - $before[1][$i], 0] | max]
		| ["descriptors", "", .[0]], ["TCP sockets", "", .[1]], ["map entries", "", .[2]],
		  ["objects", "", .[3]], ["memory per cycle", "bytes", .[4] * 1024 / $cycles]
		| {name: "\($path), left, \(.[0])", unit: .[1], value: .[2]}' <<<"$(settled_holdings)"
	crowd_stop
}

cycles_round() {
	on_each_datapath cycles_on
}
