# shellcheck shell=bash
# Running the program of tests/e2e/faults, for its tests and for scripts/bench. Source hosts.sh first.

# check_maps NAMESPACE: every map of maps of the program there must be empty.
check_maps() {
	local program id
	program=$(ip -json -netns "$1" link show dev eth0 | jq -e '.[0].xdp.prog.id') || return
	for id in $(bpftool --json prog show id "$program" | jq '.map_ids[]'); do
		[[ $(bpftool --json map show id "$id" | jq -r .type) == array_of_maps ]] || continue
		bpftool --json map dump id "$id" | jq -e 'length == 0' >/dev/null && continue
		echo "map $id still holds maps" >&2
		return 1
	done
}

# run_faults LAB own|adopted|udp TEST-PATTERN [MROCED-OPTION...]: prints TAP. $QPS and $PIECES are
# what a daemon holds before it gets a successor.
run_faults() {
	local host interface options=("${@:4}") command=()
	local -A daemons=()
	[[ $2 != udp ]] || options+=(--datapath udp)
	for interface in $("$LAB_SCRIPT" interfaces "$1"); do
		options+=(--iface "$interface")
		for host in a b; do
			[[ $2 != adopted ]] || on_host "$1" $host ip -force link set dev "$interface" xdp \
				obj "$BUILD_DIR/lib/mroce/mroce.bpf.o" sec xdp.frags 2>/dev/null || return
		done
	done
	for host in a b; do
		command=(ip netns exec "$1-$host" "$BUILD_DIR/bin/mroced" "${options[@]}"
			--socket "$(host_socket "$1" $host)")
		daemons[$host]="exec ${command[*]@Q} >>$(host_log "$1" $host mroced) 2>&1 3>&-"
	done
	command=(bash -c "$(declare -f check_maps); check_maps $1-b")
	CMOCKA_MESSAGE_OUTPUT=TAP QPS=${QPS-40} PIECES=${PIECES-20} CHECK_MAPS=${command[*]@Q} \
		CLIENT_SOCKET=$(host_socket "$1" a) CLIENT_ADDRESS=$("$LAB_SCRIPT" address "$1" a) \
		SERVER_SOCKET=$(host_socket "$1" b) SERVER_ADDRESS=$("$LAB_SCRIPT" address "$1" b) \
		CLIENT_DAEMON=${daemons[a]} SERVER_DAEMON=${daemons[b]} \
		SILENCE="${LAB_SCRIPT@Q} set $1 --loss 100" END_SILENCE="${LAB_SCRIPT@Q} set $1 --loss 0" \
		prlimit --nofile="$(ulimit -Hn)" timeout --foreground 300 "$BUILD_DIR/e2e/faults" "$3" </dev/null
}
