# shellcheck shell=bash
# Driving tests/load/crowd between a lab's hosts a and b, and reading what their daemons hold.
# Source common.sh and hosts.sh first.

# crowd_start LAB: returns once it is a client of both daemons.
crowd_start() {
	local host arguments=()
	for host in a b; do
		arguments+=("$(host_socket "$1" $host)" "$("$LAB_SCRIPT" address "$1" $host)")
	done
	coproc CROWD { exec "$LAB_SCRIPT" exec "$1" a "$BUILD_DIR/load/crowd" "${arguments[@]}" 3>&-; }
	CROWD_PROCESS=$!
	crowd connect 0
}

# crowd VERB COUNT: sets CROWD_SAID.
# shellcheck disable=SC2034 # for those who source this file
crowd() {
	echo "$*" >&"${CROWD[1]}" && read -r CROWD_SAID <&"${CROWD[0]}"
}

crowd_stop() {
	local input=${CROWD[1]}
	exec {input}>&-
	wait "$CROWD_PROCESS"
}

# descriptors PID: without the UDP datapath's source ports, which are a bounded pool.
descriptors() {
	local all sources
	all=$(find "/proc/$1/fd" -mindepth 1 | wc -l)
	sources=$(awk '$2 ~ /:[C-F]...$/' "/proc/$1/net/udp" "/proc/$1/net/udp6" | wc -l)
	echo $((all - sources))
}

# tcp_sockets PID: in its network namespace and in any state, TIME_WAIT included.
tcp_sockets() {
	awk 'FNR > 1' "/proc/$1/net/tcp" "/proc/$1/net/tcp6" | wc -l
}

# private_kib PID: its resident memory that no file backs, and its page tables.
private_kib() {
	awk '/^(Anonymous|Swap|VmPTE):/ { sum += $2 } END { print sum }' \
		"/proc/$1/smaps_rollup" "/proc/$1/status"
}

# shared_kib PID: the whole of each BPF map and piece of client memory, touched or not.
shared_kib() {
	awk '/^[0-9a-f]+-/ { counts = /bpf-map|memfd:/ } counts && /^Size:/ { sum += $2 }
		END { print sum + 0 }' "/proc/$1/smaps"
}

# cpu_ns PID: of all its threads.
cpu_ns() {
	awk '{ sum += $1 } END { printf "%.0f\n", sum }' "/proc/$1"/task/*/schedstat
}

# counted_objects LAB HOST: what the daemon says that it holds, apart from the client that asks.
counted_objects() {
	on_host "$1" "$2" mroce stats --json |
		jq '.in_use as $use | [$use | .clients - 1, .listeners, .qps, .regions, .memory_bytes / 65536]
			+ [.lingering_qps] | add'
}

# map_entries LAB HOST: those in use in XDP's maps. Under UDP the tables are private memory.
map_entries() {
	local program
	program=$(on_host "$1" "$2" ip -json link show dev eth0 | jq '.[0].xdp.prog.id')
	if [[ $program == null ]]; then echo 0; else "$BUILD_DIR/load/entries" "$program"; fi
}

# holdings LAB HOST PID: all that should be as before once connections have come and gone.
holdings() {
	echo "$(descriptors "$3") $(tcp_sockets "$3") $(map_entries "$1" "$2") $(counted_objects "$1" "$2")"
}
