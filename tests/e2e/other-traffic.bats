#!/usr/bin/env bats
# What is not mroce's reaches its own destination, while b's XDP program is at work.

# shellcheck source=lib/harness.sh
. "$BATS_TEST_DIRNAME/lib/harness.sh"

ECHO=$BUILD_DIR/e2e/echo
WHOLE=(1 64 1400)
FRAGMENTED=(1473 4000 30000)
servers=()

setup() {
	lab up --mtu 1500
	daemon_up a --set max_rate=20M
	daemon_up b
	server_up b
}

teardown() {
	((${#servers[@]} == 0)) || kill "${servers[@]}"
	[[ ! -e /run/netns/$LAB-c ]] || ip netns delete "$LAB-c"
	clear_away
}

# configure HOST: ip commands, from standard input.
configure() {
	ip -n "$LAB-$1" -batch -
}

# echo_up HOST udp|tcp PORT
echo_up() {
	local log=$BATS_TEST_TMPDIR/echo-$1-$2-$3
	ip netns exec "$LAB-$1" "$ECHO" serve "${@:2}" </dev/null &>"$log" 3>&- &
	servers+=($!)
	eventually grep -q serving "$log"
}

# third_host_up IPV4 IPV6: c, behind b, whose interface has been made there as inner.
third_host_up() {
	ip netns add "$LAB-c"
	configure b <<<"link set inner netns $LAB-c"
	configure c <<-END
		address add $1/24 dev inner
		address add $2/64 dev inner nodad
		link set inner up
	END
	echo_up c udp 2766
	echo_up c tcp 2766
}

mac_of() {
	ip -n "$LAB-$1" -json link show "$2" | jq -r '.[0].address'
}

# reaches_port_2766 ADDRESS...
reaches_port_2766() {
	local address
	for address; do
		on a "$ECHO" udp "$address" 2766 "${WHOLE[@]}" "${FRAGMENTED[@]}"
		on a "$ECHO" tcp "$address" 2766 "${WHOLE[@]}" "${FRAGMENTED[@]}"
	done
}

# None of the echoes is a valid packet, so one that XDP took would be counted.
took_nothing_else() {
	has_counted b '[to_entries[] | select(.key | startswith("drop_bad")) | .value] | add == 0'
}

stream_went_on() {
	keeps_delivering a
	finish_stream run
	has_counted b '.rx_data_kernel > 0'
	took_nothing_else
}

@test "to this host: TCP, ICMP, UDP, and fragments even to port 2766" {
	echo_up b tcp 7
	echo_up b udp 7
	echo_up b udp 2766
	start_stream run a write "$B4" --size 8K --depth 4
	for address in "$B4" "$B6"; do
		on a "$ECHO" tcp "$address" 7 "${WHOLE[@]}" "${FRAGMENTED[@]}"
		on a "$ECHO" udp "$address" 7 "${WHOLE[@]}" "${FRAGMENTED[@]}"
		on a "$ECHO" udp "$address" 2766 "${FRAGMENTED[@]}"
		for size in 56 9000; do
			said=$(on a ping -c 1 -W "$PATIENCE" -s $size -p 5a3c "$address")
			[[ $said == *" 1 received"* && $said != *"wrong data"* ]]
		done
	done
	stream_went_on
}

@test "to a host that this one routes for: port 2766" {
	configure b <<-END
		link add outer type veth peer name inner
		address add 203.0.113.1/24 dev outer
		address add 2001:db8:c::1/64 dev outer nodad
		link set outer up
	END
	on b sysctl -q net.ipv4.ip_forward=1 net.ipv6.conf.all.forwarding=1
	third_host_up 203.0.113.3 2001:db8:c::3
	on b ip neighbour replace 2001:db8:c::3 dev outer lladdr "$(mac_of c inner)"
	configure c <<-END
		route add default via 203.0.113.1
		route add ::/0 via 2001:db8:c::1
	END
	configure a <<-END
		route add 203.0.113.0/24 via $B4
		route add 2001:db8:c::/64 via $B6
	END
	start_stream run a write "$B4" --size 8K --depth 4
	reaches_port_2766 203.0.113.3 2001:db8:c::3
	stream_went_on
}

@test "to another MAC address on the interface: port 2766, at an IP address that this host has too" {
	configure b <<-END
		address add 192.0.2.9/24 dev eth0
		address add 2001:db8::9/64 dev eth0 nodad
		link add inner link eth0 type macvlan
	END
	third_host_up 192.0.2.9 2001:db8::9
	eventually reports b '.interfaces[0].addresses | index("192.0.2.9") and index("2001:db8::9")'
	configure a <<-END
		neighbour replace 192.0.2.9 dev eth0 lladdr $(mac_of c inner)
		neighbour replace 2001:db8::9 dev eth0 lladdr $(mac_of c inner)
	END
	start_stream run a write "$B4" --size 8K --depth 4
	reaches_port_2766 192.0.2.9 2001:db8::9
	stream_went_on
}

# The bridge takes TCP from the daemon, so MetaRoCE echoes stand in for a transfer.
@test "to a host that this one bridges to: port 2766" {
	configure b <<-END
		link add switch address $(mac_of b eth0) type bridge mcast_snooping 0
		link add outer master switch type veth peer name inner
		link set eth0 master switch
		link set outer up
		link set switch up
	END
	third_host_up 192.0.2.3 2001:db8::3
	on a ip neighbour replace "$B4" dev eth0 lladdr "$(mac_of b eth0)"
	start_job echoes a mroce ping "$B4" -c 6000 --interval 0.01 --timeout "$PATIENCE"
	eventually has_counted b '.echoes_answered > 0'
	reaches_port_2766 192.0.2.3 2001:db8::3
	eventually has_counted b '.echoes_answered > 0' "$(counters b)"
	took_nothing_else
}
