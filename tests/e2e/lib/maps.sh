# shellcheck shell=bash
# The XDP program on a lab host, as ip and bpftool see it. None of this needs a daemon.

# attach HOST [xdp|xdpgeneric] [OBJECT]
attach() {
	on "$1" ip link set dev eth0 "${2:-xdp}" obj "${3:-$BUILD_DIR/lib/mroce/mroce.bpf.o}" \
		sec xdp.frags
}

# program_id HOST: prints null if there is none.
program_id() {
	on "$1" ip -json link show dev eth0 | jq '.[0].xdp.prog.id'
}

# map_ids HOST NAME: oldest first. Other labs' maps have the same names, but not the same BTF.
map_ids() {
	local btf
	btf=$(on "$1" bpftool --json prog show id "$(program_id "$1")" | jq .btf_id)
	on "$1" bpftool --json map show |
		jq --arg name "$2" ".[] | select(.name == \$name and .btf_id == $btf) | .id"
}

# dump_map HOST ID
dump_map() {
	on "$1" bpftool map dump id "$2"
}

# live_qps HOST MAP-ID: the QPs that are connected.
live_qps() {
	dump_map "$@" | jq -c 'map(.value | select(.peer_number != 0 and .state != 0))'
}

# placed_by_cpu HOST: an array of the data packets that XDP placed on each CPU.
placed_by_cpu() {
	dump_map "$1" "$(map_ids "$1" mroce_counters)" | jq -c '[.[0].values[].value.rx_data]'
}
