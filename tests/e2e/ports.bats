#!/usr/bin/env bats
# Daemons with several interfaces: wiring, failures, draining and adoption.

# shellcheck source=lib/harness.sh
. "$BATS_TEST_DIRNAME/lib/harness.sh"

# The first plane, which also carries the TCP connection of mroce perf itself.
PEER4=198.18.0.2
PEER6=2001:db8:f:100::2

# daemon_on HOST INTERFACES [MROCED-OPTION...]: the interfaces are numbers, as in '2 0'.
daemon_on() {
	local number options=()
	for number in $2; do
		options+=(--iface "eth$number")
	done
	start_on_host "$LAB" "$1" mroced daemon_answers mroced "${options[@]}" "${@:3}"
	DAEMON[$1]=$STARTED_PID
}

# in_batch HOST IP-COMMAND...
in_batch() {
	printf '%s\n' "${@:2}" | timeout "$PATIENCE" "$LAB_SCRIPT" exec "$LAB" "$1" ip -batch -
}

# neighbour ADDRESS PORT HOST-NUMBER: the fabric passes on ARP only for its own addresses.
neighbour() {
	echo "neighbour add $1 lladdr 02:00:00:02:0$2:0$3 dev eth$2"
}

# The packets that a QP has sent on each pair, under keys such as "eth1>0".
SENT='.qps[0].pairs | map({"\(.interface)>\(.peer_port)": .packets_sent}) | add'

sent() {
	stats "$1" | jq -c "$SENT"
}

# has_sent HOST EARLIER FILTER: the filter sees how far each of those counts has grown.
has_sent() {
	reports "$1" "$SENT | with_entries(.value -= ${2}[.key]) | $3"
}

# spreads_over HOST PAIR...: its QP has these pairs and no others, and each carries more data.
spreads_over() {
	eventually has_sent "$1" "$(sent "$1")" "(keys | join(\" \")) == \"${*:2}\" and all(. > 50)"
}

# avoids HOST PAIR STATES: the pair gets into one of those states, and the others go on without it.
avoids() {
	eventually reports "$1" "any(.qps[0].pairs[]; \"\(.interface)>\(.peer_port)\" == \"$2\" and
		(.state | test(\"$3\")))"
	eventually is_spared "$1" "$2"
}

is_spared() {
	local earlier
	earlier=$(sent "$1")
	eventually has_sent "$1" "$earlier" 'add > 100' && has_sent "$1" "$earlier" ".[\"$2\"] == 0"
}

# port_is HOST PORT STATE
port_is() {
	eventually reports "$1" ".interfaces[$2].state == \"$3\""
}

stream() {
	start_stream run a "${1:-write}" "${2:-$PEER4}" --size 64K
}

# outlasts_failures xdp|udp ADDRESS
outlasts_failures() {
	local all=('eth0>0' 'eth1>1' 'eth2>2')
	lab up --planes 3 --rate 100M
	daemon_up_with a "$1"
	daemon_up_with b "$1"
	server_up b
	stream write "$2"
	spreads_over a "${all[@]}"

	lab set --link a.1 --state down
	port_is a 1 no-carrier
	avoids a 'eth1>1' 'local port not ready'
	lab set --link b.2 --state down
	avoids a 'eth2>2' 'remote port not ready'
	lab set --state up
	spreads_over a "${all[@]}"

	lab set --link plane2 --state silent
	avoids a 'eth2>2' silent
	lab set --state up
	spreads_over a "${all[@]}"

	on b mroce port drain eth1
	avoids a 'eth1>1' 'remote port not ready'
	on a mroce port drain eth2
	avoids a 'eth2>2' 'local port not ready'
	on b mroce port enable eth1
	on a mroce port enable eth2
	spreads_over a "${all[@]}"
	finish_stream run
}

@test "planes: Writes outlast lost carriers, a silent plane and draining, on XDP over IPv4" {
	outlasts_failures xdp "$PEER4"
	has_counted b '.rx_data_kernel > 100 * .rx_data_daemon'
}

@test "planes: and on UDP over IPv6" {
	outlasts_failures udp "$PEER6"
}

@test "planes: hosts differ in their ports' count, order, MTU and datapath; any address will do" {
	local address
	lab up --planes 4 --rate 100M
	on b ip link set dev eth3 mtu 3000
	daemon_on a '0 1 2 3'
	daemon_on b '3 0 1' --datapath udp
	server_up b
	for address in "$(lab address b 4 1)" "$PEER6"; do
		stream read "$address"
		spreads_over b 'eth0>0' 'eth1>1' 'eth3>3'
		reports a ".qps[0] | .mtu == 2048 and .peer == \"$address\" and
			(.pairs | map([.port, .peer_port]) | sort) == [[0, 1], [1, 2], [3, 0]]"
		finish_stream run
	done
}

@test "planes: all share one address, and the first is silent from the start" {
	local port
	lab up --planes 3 --rate 100M
	for port in 0 1 2; do
		in_batch a "address add 192.0.2.1/24 dev eth$port" "$(neighbour "$B4" "$port" 2)"
		in_batch b "address add $B4/24 dev eth$port" "$(neighbour 192.0.2.1 "$port" 1)"
	done
	hosts_up
	stream send "$B4"
	spreads_over a 'eth0>0' 'eth1>1' 'eth2>2'
	finish_stream run

	lab set --link plane0 --state silent
	start_job reader b "$BUILD_DIR/examples/hello"
	eventually grep -q waiting "$BATS_TEST_TMPDIR/reader.err"
	on a "$BUILD_DIR/examples/hello" "$B4" 'by another plane'
	await_job reader 0
	matches "$REPORT" '*by another plane'
}

# behind_gateways HOST OWN-NUMBER OTHER-NUMBER: on each plane, the other host plays the gateway.
behind_gateways() {
	local port
	for port in 0 1 2; do
		in_batch "$1" "address add 203.0.113.$2$port/32 dev eth$port" \
			"address add 2001:db8:e::$2$port/128 dev eth$port nodad" \
			"route add default via 198.18.$port.$3 metric 1$port src 203.0.113.$2$port" \
			"route add default via 2001:db8:f:10$port::$3 metric 1$port src 2001:db8:e::$2$port"
	done
}

@test "planes: each has only a default route, so ports are paired by number" {
	local address
	lab up --planes 3 --rate 100M
	behind_gateways a 1 2
	behind_gateways b 2 1
	hosts_up
	for address in 203.0.113.20 2001:db8:e::20; do
		stream write "$address"
		spreads_over a 'eth0>0' 'eth1>1' 'eth2>2'
		reports a ".qps[0].pairs[2].peer == \"${address%0}2\""
		finish_stream run
	done
}

@test "multi-port: each port sends to each, unless the wiring is planes" {
	lab up --ports 2 --rate 100M
	daemon_up a
	daemon_up b --wiring planes
	server_up b
	stream send "$PEER6"
	spreads_over a 'eth0>0' 'eth0>1' 'eth1>0' 'eth1>1'
	reports b '.wiring == "planes" and (.qps[0].pairs | map([.port, .peer_port])) == [[0, 0], [1, 1]]'
	matches "$(on a mroce stats)" '*wiring: auto*eth1: *port 1, ready*eth1 to port 0 at *: *, packets *'
	lab set --link b.1 --state down
	avoids a 'eth0>1' 'remote port not ready'
	lab set --state up
	spreads_over a 'eth0>0' 'eth0>1' 'eth1>0' 'eth1>1'
	finish_stream run
}

# The spare cable has no rate, so nor do the planes beside it, or a QP would leave them. A QP that
# fast would keep too few flows active to be on every pair.
WITH_SPARE=(--iface eth9 --set flow_batch_time=0)

# add_spare [MTU]: a cable outside the fabric, which can be taken away and suits generic XDP.
add_spare() {
	on a ip link add eth9 mtu "${1:-4200}" type veth peer name eth9 mtu "${1:-4200}" netns "$LAB-b"
	on a ip address add 203.0.113.1/24 dev eth9
	in_batch b 'address add 203.0.113.2/24 dev eth9' 'link set eth9 up'
}

# outlasts_its_interface xdp|udp
outlasts_its_interface() {
	lab up --planes 1
	add_spare
	hosts_up "${WITH_SPARE[@]}" --datapath "$1"
	port_is a 1 down
	stream
	avoids a 'eth9>1' 'local port not ready'
	on a ip link set eth9 up
	spreads_over a 'eth0>0' 'eth9>1'

	on a ip link set eth9 down
	avoids a 'eth9>1' 'local port not ready'
	on a ip link set eth9 up
	spreads_over a 'eth0>0' 'eth9>1'

	on a ip link delete eth9
	port_is b 1 gone
	avoids a 'eth9>1' 'local port not ready'
	add_spare 1500
	on a ip link set eth9 up
	avoids a 'eth9>1' 'MTU too small'
	on b ip link set eth9 mtu 4200
	on a ip link set eth9 mtu 4200
	spreads_over a 'eth0>0' 'eth9>1'
	reports a '.interfaces[1].max_qp_mtu == 4096'
	finish_stream run
}

@test "interface: is down at the start, goes down, is deleted, and is used whenever it is back" {
	outlasts_its_interface xdp
}

@test "interface: the same on UDP" {
	outlasts_its_interface udp
}

# program_ids HOST: of each interface, as JSON.
program_ids() {
	on "$1" ip -json link show | jq -c 'map(select(.ifname != "lo") | .xdp.prog.id)'
}

@test "adoption: one copy serves all interfaces, and they are left as they were found" {
	local object=$BUILD_DIR/lib/mroce/mroce.bpf.o found id
	lab up --planes 2
	add_spare
	on a ip link set eth9 up
	in_batch b "link set eth1 xdp obj $object sec xdp.frags" \
		"link set eth9 xdpgeneric obj $object sec xdp.frags"
	found=$(program_ids b) id=$(jq '.[1]' <<<"$found")
	hosts_up "${WITH_SPARE[@]}"
	holds "$(program_ids b)" ". == [$id, $id, $id]"
	reports b ".interfaces | map([.adopted, .xdp_mode, .replaced_program_id]) ==
		[[false, \"native\", null], [true, \"native\", null], [false, \"generic\", ${found}[2]]]"
	stream
	spreads_over a 'eth0>0' 'eth1>1' 'eth9>2'

	on b ip link set eth1 xdp off
	port_is b 1 failed
	matches "$(on b mroce port list)" '*eth1*failed*taken off; put it back with: mroce port enable eth1*'
	avoids a 'eth1>1' 'remote port not ready'
	on b ip link set eth1 xdp obj "$object" sec xdp.frags
	fails_with 1 'only as it starts*remove it with: ip link set dev eth1 xdp off' b mroce port enable eth1
	on b ip link set eth1 xdp off
	found=$(jq -c '.[1] = null' <<<"$found")
	on b mroce port enable eth1
	spreads_over a 'eth0>0' 'eth1>1' 'eth9>2'
	finish_stream run
	daemon_down b
	holds "$(program_ids b)" ". == $found"

	# A daemon that is killed leaves one program on both, which two daemons must not share.
	on b ip link set eth1 xdp obj "$object" sec xdp.frags
	daemon_on b '1 9'
	daemon_kill b
	daemon_on b 1
	fails_with 1 'another mroced is using the XDP program*; stop it' b \
		mroced --iface eth9 --socket "$BATS_TEST_TMPDIR/other.sock"
}

@test "control: an idle connection moves off a silent plane, and still notices a dead daemon" {
	lab up --planes 2 --rate 20M
	hosts_up
	stream
	spreads_over a 'eth0>0' 'eth1>1'
	lab set --link plane0 --state silent
	eventually reports a '.qps[0].control_resumptions > 0'
	keeps_delivering a 5
	daemon_kill b
	stream_fails_with run "the peer's daemon or host is gone"
}

@test "drain: is refused while a QP has no other port, unless forced, and then so are new QPs" {
	lab up --planes 2 --rate 200M
	daemon_up a
	daemon_on b 0
	server_up b
	stream
	fails_with 1 '1 QP has no working port but eth0*--force' a mroce port drain eth0
	on a mroce port drain eth0 --force
	fails_with 1 'only drained ports lead to the peer; run mroce port enable eth0' a \
		mroce perf write "$PEER4"
	on a mroce port enable eth0
	keeps_delivering a 5
	finish_stream run
	in_batch a 'address flush dev eth1 scope global'
	eventually reports a '.interfaces[1].addresses | length == 1'
	fails_with 1 'no port but eth0 could carry' a mroce port drain eth0 --force
}

@test "API: connections over several planes" {
	lab up --planes 3
	on b ip link set eth1 xdp obj "$BUILD_DIR/lib/mroce/mroce.bpf.o" sec xdp.frags
	daemon_up a
	daemon_up b
	on a env ON_SERVER="$LAB_SCRIPT exec $LAB b" LAB_KIND=planes LAB_SET="$LAB_SCRIPT set $LAB" \
		CLIENT_SOCKET="$(host_socket "$LAB" a)" CLIENT_ADDRESS=198.18.0.1 \
		SERVER_SOCKET="$(host_socket "$LAB" b)" SERVER_ADDRESS="$PEER4" "$BUILD_DIR/e2e/api"
}

@test "port: lists, and refuses what it must" {
	local seventeen
	lab up --planes 2
	publish_build
	daemon_up a --set link_rate=2.5G
	daemon_up_with b udp
	reports a 'all(.interfaces[]; .rate == 2.5e9 and .rate_reason == "the link_rate setting")'
	reports b 'all(.interfaces[]; .rate == 1e10 and .rate_reason == "the driver says so")'
	fails_with 1 'only root and the user who runs mroced may' a \
		"${AS_NOBODY[@]}" "$PUBLIC/bin/mroce" port drain eth1
	on b "${AS_NOBODY[@]}" "$PUBLIC/bin/mroce" port drain eth1
	on a mroce port drain eth0
	on a mroce port drain eth0
	fails_with 1 'no port but eth1 could carry the traffic; enable another' a mroce port drain eth1
	fails_with 1 "does not serve 'lo'; mroce port list" a mroce port enable lo
	matches "$(on a mroce port list)" '*0  eth0 *drained *yes *2.5 Gb/s*198.18.0.1*1  eth1 *ready *no*'
	holds "$(on b mroce port list --json)" 'map(.state) == ["ready", "drained"]'

	fails_with 2 'takes list, drain or enable; see' a mroce port
	fails_with 2 'no interface was named; run mroce port drain IF' a mroce port drain
	fails_with 2 "unexpected argument 'eth0'" a mroce port list eth0
	fails_with 2 "--wiring takes auto, planes or full, not 'mesh'" a mroced --iface eth0 --wiring mesh
	fails_with 1 'eth0 is named twice; give each' a mroced --iface eth0 --iface eth0
	seventeen=(--iface=eth{0..16})
	fails_with 2 'serves 16 interfaces at most; start another' a mroced "${seventeen[@]}"
}
