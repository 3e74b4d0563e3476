# shellcheck shell=bash
# Wires up a lab: hosts a and b, each joined by a veth pair to a port of the forwarder in net.
# The functions read the lab's name and shape from these variables.

lab='' mtu=4200 queues=1 routed=0 threaded=0 bridged=0

HOSTS=(a b)
declare -A HOST_NUMBER=([a]=1 [b]=2)

# inside NODE COMMAND...
inside() {
	ip netns exec "$lab-$1" "${@:2}"
}

forwarder() {
	inside net "$BUILD_DIR/lab/forwarder" "$@"
}

# subnet_of HOST 4|6: an address that lacks its last number.
subnet_of() {
	case $routed$1$2 in
	1b4) echo 198.51.100. ;;
	1b6) echo 2001:db8:1:: ;;
	*4) echo 192.0.2. ;;
	*6) echo 2001:db8:: ;;
	esac
}

# host_address HOST 4|6
host_address() {
	echo "$(subnet_of "$1" "$2")${HOST_NUMBER[$1]}"
}

# gateway_address HOST 4|6
gateway_address() {
	echo "$(subnet_of "$1" "$2")254"
}

host_mac() {
	echo "02:00:00:00:00:0${HOST_NUMBER[$1]}"
}

port_mac() {
	echo "02:00:00:00:01:0${HOST_NUMBER[$1]}"
}

add_node() {
	ip netns add "$lab-$1"
	# A new namespace may inherit the machine's settings, so state those that matter.
	inside "$1" sysctl -qw net.ipv6.conf.{all,default}.{disable_ipv6,accept_dad,accept_ra}=0 \
		net.ipv{4,6}.conf.{all,default}.forwarding=0 net.ipv4.conf.{all,default}.rp_filter=0
	ip -n "$lab-$1" link set lo up
}

add_link() {
	local host=$1 shape=(mtu "$mtu" numtxqueues "$queues" numrxqueues "$queues")

	# The kernel reports carrier up to a second late when both ends have the same index.
	ip -n "$lab-net" link add "to-$host" index $((100 + HOST_NUMBER[$host])) \
		address "$(port_mac "$host")" "${shape[@]}" type veth \
		peer name eth0 netns "$lab-$host" address "$(host_mac "$host")" "${shape[@]}"

	# XDP forwards bytes only, so checksums must be complete. A veth with no XDP program takes
	# redirected frames only with GRO on.
	quietly inside "$host" ethtool -K eth0 tx off gro on
	ip -n "$lab-$host" -batch - <<-END
		address add $(host_address "$host" 4)/24 dev eth0
		address add $(host_address "$host" 6)/64 dev eth0 nodad
		link set eth0 up
	END
}

start_port() {
	# Frames that go by way of tc must not be merged, and must reach the host's XDP ring, which
	# a sender with TSO bypasses. Attaching XDP turned GRO on behind ethtool's back.
	quietly inside net ethtool -K "to-$1" gro on
	quietly inside net ethtool -K "to-$1" tx off tso off gro off
	ip -n "$lab-net" link set "to-$1" up
}

add_gateway() {
	local host=$1 mac
	mac=$(host_mac "$host")

	# With a neighbour unresolved, the stack would forward packets and spare them the faults.
	ip -n "$lab-net" -batch - <<-END
		address add $(gateway_address "$host" 4)/24 dev to-$host
		address add $(gateway_address "$host" 6)/64 dev to-$host nodad
		neighbour add $(host_address "$host" 4) lladdr $mac dev to-$host
		neighbour add $(host_address "$host" 6) lladdr $mac dev to-$host
	END
	ip -n "$lab-$host" -4 route add default via "$(gateway_address "$host" 4)"
	ip -n "$lab-$host" -6 route add default via "$(gateway_address "$host" 6)"
}

# Lists "ID PID" for the NAPI threads of every lab's port of this name. IDs rise with the queue.
napi_threads() {
	ps -e -o pid= -o args= | sed -n "s|^ *\([0-9]*\) \[napi/$1-\([0-9]*\)\]\$|\2 \1|p" | sort -n
}

# A redirected frame is received on the CPU that redirected it, so threading the forwarder's port
# places the far host's XDP program too, and outlasts that host's attaching one.
thread_port() {
	local port=to-$1 cpus before threads queue lock
	mapfile -t cpus < <(lscpu --online --parse=CPU | grep -v '^#')

	# Only their being new tells this lab's threads from another's, so labs take turns.
	exec {lock}</run/netns
	flock "$lock"
	before=$(napi_threads "$port")
	inside net sh -c "echo 1 >/sys/class/net/$port/threaded"
	mapfile -t threads < <(napi_threads "$port" | grep -vxF "$before" | cut -d ' ' -f 2)
	exec {lock}<&-

	((${#threads[@]} == queues)) ||
		die "cannot see the kernel's NAPI threads, as in a container; leave out --threaded"
	for queue in "${!threads[@]}"; do
		quietly taskset --cpu-list --pid "${cpus[queue % ${#cpus[@]}]}" "${threads[queue]}"
	done
}

# IPv6 starts on an interface a moment after its carrier, and loses packets until then. Without
# -oneline, ip looks up the peer's namespace, and complains of any that another lab is just making.
await_ipv6() {
	local node=$1 interface=$2 try
	for ((try = 0; try < 500; try++)); do
		[[ $(ip -n "$lab-$node" -6 -oneline address show dev "$interface" -tentative) == \
			*"scope global"*"scope link"* ]] && return
		sleep 0.01
	done
	die "IPv6 did not start on $interface in $lab-$node"
}

build_network() {
	local node host role=wire

	for node in "${HOSTS[@]}" net; do
		add_node "$node"
	done
	if ((routed)); then
		role=gateway
		inside net sysctl -qw net.ipv{4,6}.conf.{all,default}.forwarding=1
	else
		inside net sysctl -qw net.ipv6.conf.default.disable_ipv6=1 # a wire says nothing
	fi
	for host in "${HOSTS[@]}"; do
		add_link "$host"
	done
	if ((bridged)); then
		add_bridge
	else
		forwarder "$role" "$BUILD_DIR/lab/forwarder.bpf.o" "${HOSTS[@]/#/to-}"
	fi

	for host in "${HOSTS[@]}"; do
		start_port "$host"
		await_ipv6 "$host" eth0
		if ((routed)); then
			add_gateway "$host"
			await_ipv6 net "to-$host"
		fi
		if ((threaded)); then
			thread_port "$host"
		fi
	done
}
