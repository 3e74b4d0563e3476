# shellcheck shell=bash
# Wires up a lab that is a fabric. Each port of each host is a veth into net, where one tc program
# plays every switch and one HTB holds every link's queue. Source lab-network.sh first. The
# addresses, interface indices and class numbers are those of tests/lab/fabric.h.

fabric=0 hosts=2 leaves=0 spines=0 planes=1 ports=1

HOST_NAMES=({a..p})
QUEUE_INDEX=998
FIRST_PORT_INDEX=1000
# What a link may send at once after a pause, as time at its rate. It makes up for late timers.
BUCKET_US=500

fabric_control() {
	inside net "$BUILD_DIR/lab/fabric" "$@"
}

# Fills in what the options left open.
settle_fabric_shape() {
	local i
	((leaves)) || leaves=$((spines ? hosts : 1))
	((planes == 1)) || ports=$planes
	HOSTS=("${HOST_NAMES[@]:0:hosts}")
	for i in "${!HOSTS[@]}"; do
		HOST_NUMBER["${HOSTS[i]}"]=$((i + 1))
	done
}

save_fabric_shape() {
	echo "$hosts $leaves $spines $planes $ports" >"$1"
	chmod 644 "$1"
}

# shellcheck disable=SC2034 # for scripts/lab
load_fabric_shape() {
	fabric=1
	read -r hosts leaves spines planes ports <"$1"
	settle_fabric_shape
}

host_interfaces() {
	local port
	for ((port = 0; port < ports; port++)); do
		echo "eth$port"
	done
}

# fabric_address HOST 4|6 PORT
fabric_address() {
	if (($2 == 4)); then
		echo "198.18.$3.${HOST_NUMBER[$1]}"
	else
		printf '2001:db8:f:%x::%x\n' $((0x100 + $3)) "${HOST_NUMBER[$1]}"
	fi
}

# The commands that make net's interfaces. With GRO on, a veth takes XDP's frames, and keeps its
# order whichever CPUs send. The size limit keeps it from merging any.
net_interfaces() {
	local host port mac number
	local shape="mtu ${mtu:?} numtxqueues ${queues:?} numrxqueues $queues"
	local single="mtu $mtu numtxqueues 1 numrxqueues 1"

	echo "link add queue-in index $QUEUE_INDEX $single type veth" \
		"peer name queue-out index $((QUEUE_INDEX + 1)) $single"
	echo "link set queue-out gro_max_size 0"
	for host in "${HOSTS[@]}"; do
		number=${HOST_NUMBER[$host]}
		for ((port = 0; port < ports; port++)); do
			printf -v mac 02:00:00:02:%02x:%02x "$port" "$number"
			echo "link add to-$host.$port index $((FIRST_PORT_INDEX + port * 16 + number - 1))" \
				"$shape type veth peer name eth$port netns ${lab:?}-$host address $mac $shape"
			echo "link set to-$host.$port gro_max_size 0"
		done
	done
}

# start_interfaces NODE: with the offloads off, every packet is one that a wire could carry.
start_interfaces() {
	# shellcheck disable=SC2016 # for the inner shell
	quietly inside "$1" sh -ec 'cd /sys/class/net
		for name in eth* to-* queue-*; do
			[ -e "$name" ] || continue
			ethtool -K "$name" tx off tso off tx-udp-segmentation off gro on
			echo "link set $name up" >&3
		done 3>&1 >&2 | ip -batch -'
}

# host_routes HOST 4|6: a packet from a port's address, or bound to the port, leaves by that port.
host_routes() {
	local port address table length=24 everyone=198.18.0.0/16 flags=''
	(($2 == 4)) || length=64 everyone=2001:db8:f::/48 flags=nodad

	for ((port = 0; port < ports; port++)); do
		address=$(fabric_address "$1" "$2" "$port") table=$((100 + port))
		echo "address add $address/$length dev eth$port $flags"
		((ports > 1)) || continue
		echo "rule add from $address lookup $table"
		echo "rule add oif eth$port lookup $table"
		if ((planes == 1)); then
			echo "route add $everyone dev eth$port table $table"
		else
			(($2 == 4)) && address=${address%.*}.0 || address=${address%::*}::
			echo "route add $address/$length dev eth$port table $table"
			echo "route add unreachable $everyone table $table"
		fi
	done
}

# Packets that are to be reordered go round class ffff until they are due. Its overhead makes a
# round take about 50 us, whatever their length.
add_queues() {
	inside net tc -batch - <<-END || die "the links' queues need HTB (CONFIG_NET_SCH_HTB)"
		qdisc add dev queue-in root handle 1: htb
		class add dev queue-in parent 1: classid 1:ffff htb rate 10gbit overhead 60000 \
			burst 2000 cburst 2000 quantum 65536
		qdisc add dev queue-in parent 1:ffff pfifo limit 1024
	END
}

build_fabric() {
	local node host version

	for node in "${HOSTS[@]}" net; do
		add_node "$node"
	done
	inside net sysctl -qw net.ipv6.conf.default.disable_ipv6=1 # a switch says nothing
	net_interfaces | ip -n "$lab-net" -batch -
	fabric_control attach "$BUILD_DIR/lab/fabric.bpf.o" "$hosts" "$leaves" "$spines" "$planes" "$ports"
	add_queues
	start_interfaces net
	for host in "${HOSTS[@]}"; do
		start_interfaces "$host"
		for version in 4 6; do
			host_routes "$host" "$version" | ip -n "$lab-$host" "-$version" -batch -
		done
	done
	for host in "${HOSTS[@]}"; do
		await_ipv6 "$host" "eth$((ports - 1))"
	done
}

# set_links [NAME VALUE]...: the control program says what is left for tc and ip to do.
set_links() {
	local chores what subject value bucket classes='' carriers=''
	(($#)) || return 0
	chores=$(fabric_control set "$@") || exit
	while read -r what subject value; do
		case $what in
		rate)
			bucket=$((value * BUCKET_US / 8000000))
			classes+="class replace dev queue-in parent 1: classid 1:$subject htb rate ${value}bit"
			classes+=" burst $bucket cburst $bucket quantum 16384"$'\n'
			# The switch drops what does not fit, so this limit is never reached.
			classes+="qdisc replace dev queue-in parent 1:$subject handle $subject: bfifo limit 1g"$'\n'
			;;
		carrier) carriers+="link set to-$subject $value"$'\n' ;;
		esac
	done <<<"$chores"
	[[ -z $classes ]] || tc -n "$lab-net" -batch - <<<"$classes"
	[[ -z $carriers ]] || ip -n "$lab-net" -batch - <<<"$carriers"
}
