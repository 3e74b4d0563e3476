#!/bin/sh
# in-guest.sh BUILD-FOLDER: all that guest.bats asks of one kernel, under `scripts/guest --queues`,
# whose timeout bounds every wait. It judges nothing: it prints each step's output after a line
# "=== NAME STATUS". The hosts a and b each have one of the NICs, as eth0.
set -eu
PATH=$1/bin:$1/e2e:$PATH
build=$1
NOBODY=65534

# become HOST COMMAND...: only b sees its own NIC in sysfs, so queues are counted in both ways.
become() {
	host=$1
	shift
	export MROCE_SOCKET="/run/$host.sock"
	[ "$host" = a ] || exec ip netns exec b "$@"
	exec nsenter -n/run/netns/a "$@"
}

on() {
	(become "$@")
}

# record NAME COMMAND...
record() {
	name=$1 status=0
	shift
	"$@" >/run/said 2>&1 || status=$?
	echo "=== $name $status"
	cat /run/said
}

# await PID TEST...: gives up if the process ends first.
await() {
	pid=$1
	shift
	until "$@"; do
		kill -0 "$pid"
		sleep 0.05
	done
}

# says HOST PATTERN: whether the host's statistics match.
says() {
	on "$1" mroce stats --json | tr -d ' \n' | grep -q "$2"
}

# hosts_up 'OPTIONS-OF-A' 'OPTIONS-OF-B': both daemons, and a perf server on b.
# shellcheck disable=SC2086 # they are lists of words
hosts_up() {
	become a mroced $1 &
	daemon_a=$!
	become b mroced $2 &
	daemon_b=$!
	await $daemon_a test -S /run/a.sock
	await $daemon_b test -S /run/b.sock
	: >/run/server.log
	become b mroce perf serve 2>/run/server.log &
	server=$!
	await $server grep -q serving /run/server.log
}

hosts_down() {
	kill $server
	wait $server || true
	kill $daemon_a $daemon_b
	wait $daemon_a
	wait $daemon_b
	rm -f /run/a.sock /run/b.sock
}

# transfer NAME OPERATION ADDRESS [PERF-OPTION...]
transfer() {
	name=$1 size='--size 128K'
	shift
	[ "$1" != atomic ] || size=''
	# shellcheck disable=SC2086 # two words, or none
	record "$name" on a mroce perf $size --depth 2 --count 8 --verify --json "$@"
}

# Runs ip commands from standard input on each host, where % is the host's number.
on_both() {
	cat >/run/commands
	sed s/%/1/g /run/commands | ip -n a -batch -
	sed s/%/2/g /run/commands | ip -n b -batch -
}

make_hosts() {
	ip -batch - <<-END
		netns add a
		netns add b
		link set eth0 netns a
		link set eth1 netns b
	END
	ip -n b link set eth1 name eth0
	on_both <<-END
		link set eth0 mtu 3000 addrgenmode none
		link set eth0 up
		address add 192.0.2.%/24 dev eth0
		address add 2001:db8::%/64 dev eth0 nodad
	END
}

test_api() {
	CLIENT_SOCKET=/run/a.sock CLIENT_ADDRESS=192.0.2.1 SERVER_SOCKET=/run/b.sock \
		SERVER_ADDRESS=192.0.2.2 api "$1"
}

play_native() {
	record native-doctor on b mroce doctor eth0 --json
	hosts_up "--iface eth0 --user $NOBODY --set engine_threads=2 --set memory_limit=64M" \
		"--iface eth0 --user $NOBODY"
	become b mroce capture -c 200 --buffer 2M -w /tmp/tap.pcap 2>/run/tap.log &
	tap=$!
	await $tap grep -qs capturing /run/tap.log
	transfer one-qp write 192.0.2.2 --count 32
	wait $tap
	record tapped mroce conform capture /tmp/tap.pcap --json
	record queues-b on b ethtool -S eth0
	record native-a on a mroce stats --json
	for operation in write send read atomic; do
		transfer "$operation-mapped" "$operation" 2001:db8::2
		transfer "$operation-ordinary" "$operation" 192.0.2.2 --memory ordinary
	done
	# Packets at a remapped region's ends reach kernel memory through /proc/self/mem.
	record remapping test_api remap__leaves_only_the_packets_at_the_ends_to_be_copied
	record ledger test_api alloc__counts_freed_memory_that_a_child_still_maps
	record native-b on b mroce stats --json
	record privileges cat /proc/$daemon_b/status /proc/sys/kernel/unprivileged_bpf_disabled
	hosts_down
}

# defer_interrupts COUNT NANOSECONDS: of b's NIC.
defer_interrupts() {
	on b sh -c "cd /sys/class/net/eth0 && echo $1 >napi_defer_hard_irqs && echo $2 >gro_flush_timeout"
}

play_polling() {
	record unpolled on b grep ^TcpExt /proc/net/netstat
	defer_interrupts 100 10000000
	hosts_up '--iface eth0 --set need_wakeup=on' \
		"--iface eth0 --user $NOBODY --set busy_poll=on --set spin=50ms"
	transfer polling write 192.0.2.2 --memory ordinary --count 16
	record polled on b grep ^TcpExt /proc/net/netstat
	hosts_down
	defer_interrupts 0 0
}

play_jumbo() {
	echo 'link set eth0 mtu 4200' | on_both
	record jumbo-doctor on b mroce doctor eth0 --json
	hosts_up '--iface eth0' '--iface eth0'
	transfer jumbo-write write 192.0.2.2
	transfer jumbo-send send 2001:db8::2
	transfer jumbo-read read 192.0.2.2 --memory ordinary
	record jumbo-b on b mroce stats --json
	hosts_down
	echo 'link set eth0 mtu 3000' | on_both
}

# print_vlan ID [OPTION...]: for on_both.
print_vlan() {
	echo "link add link eth0 name eth0.$1 up type vlan id $*"
	echo "address add 198.18.$1.%/24 dev eth0.$1"
	echo "address add 2001:db8:$1::%/64 dev eth0.$1 nodad"
}

# A datagram to b's address in VLAN 100, sent in VLAN 30, which no daemon serves, and untagged.
echo_across_vlans() {
	become b "$build/e2e/echo" serve udp 2766 2>/run/echo.log &
	await $! grep -qs serving /run/echo.log
	for device in eth0.30 eth0; do
		ip -n a route replace 198.18.100.2/32 dev $device src 198.18.100.1
		on a "$build/e2e/echo" udp 198.18.100.2 2766 64 1400 && echo "$device passes"
	done
	ip -n a route delete 198.18.100.2/32
	kill $!
}

# Prints the tags of an echo and of its answer, from a pcap file with 16 bytes of each frame. The
# untagged echo before them has no answer, and is not to be captured.
capture_tags() {
	become b mroce capture -i eth0.100 -c 2 -s 16 -w /tmp/echo.pcap 2>/run/capture.log &
	await $! grep -qs capturing /run/capture.log
	on b mroce ping 192.0.2.1 -c 1 --timeout 0.1 2>&1 | grep -o '1 packets transmitted'
	on a mroce ping 198.18.100.2 -c 1 --timeout 60 >/dev/null
	wait $!
	od -An -tx1 -j52 -N4 /tmp/echo.pcap
	od -An -tx1 -j84 -N4 /tmp/echo.pcap
}

# a serves one VLAN and not its parent; b serves two, and the parent too.
play_vlans() {
	{
		print_vlan 100 egress-qos-map 0:5
		print_vlan 200
		print_vlan 30
	} | on_both
	record vlan-doctor on a mroce doctor eth0.100 --json
	hosts_up "--iface eth0.100 --user $NOBODY --set engine_threads=2" \
		'--iface eth0.200 --iface eth0 --iface eth0.100 --transmit udp'
	transfer vlan-write write 198.18.100.2
	transfer vlan-read read 2001:db8:100::2 --memory ordinary
	record vlan-tags capture_tags
	record vlan-others echo_across_vlans
	record vlan-b on b mroce stats --json

	ip -n a link delete eth0.100
	await $daemon_a says a '"state":"gone"'
	print_vlan 100 egress-qos-map 0:5 | sed s/%/1/g | ip -n a -batch -
	await $daemon_a says a '"state":"ready".*2001:db8:100::1'
	transfer vlan-again send 198.18.100.2
	record vlan-a on a mroce stats --json
	hosts_down
}

# b's tags are the kernel's own work.
play_vlans_to_udp() {
	hosts_up '--iface eth0.100 --iface eth0.200 --wiring planes --xdp-mode generic' \
		'--iface eth0.100 --iface eth0.200 --wiring planes --datapath udp'
	transfer udp-write write 198.18.100.2 --count 32
	transfer udp-read read 2001:db8:200::2
	record udp-counts on b grep -h 'frames received' /proc/net/vlan/eth0.100 /proc/net/vlan/eth0.200
	record udp-a on a mroce stats --json
	record udp-b on b mroce stats --json
	hosts_down
}

# veth strips tags, unless it is told not to.
play_refusals() {
	ip -n a -batch - <<-END
		link add near up type veth peer name far
		link set far up
		link add link near name near.5 up type vlan id 5
		link add link near.5 name near.5.6 up type vlan id 6
		link add link near name near.7 up type vlan protocol 802.1ad id 7
	END
	record stripping-doctor on a mroce doctor near.5 --json
	record stripping on a mroced --iface near.5 --datapath xdp
	on a ethtool -K near rxvlan off
	record qinq on a mroced --iface near.5.6 --datapath xdp
	record service-tag on a mroced --iface near.7 --strict

	become a mroced --iface near.5 --datapath xdp &
	daemon_a=$!
	await $daemon_a test -S /run/a.sock
	on a ethtool -K near rxvlan on
	await $daemon_a says a '"state":"failed"'
	record stripping-later on a mroce stats --json
	on a ethtool -K near rxvlan off
	await $daemon_a says a '"state":"ready"'
	kill $daemon_a
	wait $daemon_a

	become a mroced --iface near.5.6 &
	await $! test -S /run/a.sock
	record qinq-auto on a mroce stats --json
	kill $!
}

make_hosts
play_native
play_polling
play_jumbo
play_vlans
play_vlans_to_udp
play_refusals
record kernel-log dmesg
