# shellcheck shell=bash
# A forwarder that the root of a user namespace may make, where BPF is denied: a bridge, and a
# classic filter on each of its ports. Its only fault is loss.

add_bridge() {
	local host
	ip -n "${lab:?}-net" link add wire mtu "${mtu:?}" up type bridge mcast_snooping 0
	for host in "${HOSTS[@]}"; do
		ip -n "$lab-net" link set "to-$host" master wire
		inside net tc qdisc add dev "to-$host" clsact
	done
}

# loss_filter PERCENT: as tc takes it. It spares ARP and ICMPv6, and with them neighbour discovery.
loss_filter() {
	local IFS=, share
	share=$(awk -v percent="$1" 'BEGIN { printf "%.0f", percent / 100 * 2 ^ 24 }')
	local program=(
		'40 0 0 12'         # load the EtherType
		'21 3 0 2048'       # IPv4: draw
		'21 0 6 34525'      # not IPv6: pass
		'48 0 0 20'         # load the next header
		'21 4 0 58'         # ICMPv6: pass
		'32 0 0 4294963256' # draw 32 random bits
		'116 0 0 8'         # keep 24
		"53 1 0 $share"     # at least the share: pass
		'6 0 0 2'           # drop
		'6 0 0 0'           # pass
	)
	echo "${#program[@]},${program[*]}"
}

# set_bridge_loss PERCENT
set_bridge_loss() {
	local host
	for host in "${HOSTS[@]}"; do
		inside net tc filter replace dev "to-$host" ingress pref 1 handle 1 \
			bpf direct-action bytecode "$(loss_filter "$1")"
	done
}
