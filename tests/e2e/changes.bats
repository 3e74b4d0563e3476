#!/usr/bin/env bats
# A daemon's only interface changes under it.

# shellcheck source=lib/harness.sh
. "$BATS_TEST_DIRNAME/lib/harness.sh"

GENTLE=(--set max_rate=200M)

port_has() {
	eventually reports "$1" ".interfaces[0] | $2"
}

# link_id HOST: changes whenever the daemon attaches its program.
link_id() {
	on "$1" bpftool --json link show | jq -e ".[] | select(.prog_id == $(program_id "$1")) | .id"
}

# send_from_cpu N: the lab then delivers a's frames on that CPU, and to b's queue of that number.
send_from_cpu() {
	taskset --all-tasks --cpu-list --pid "$1" "${DAEMON["a"]}" >/dev/null
}

second_queue_has_frames() {
	on b ethtool -S eth0 | grep -qE 'rx_queue_1_xdp_packets: [1-9]'
}

set_mtu() {
	on a ip link set dev eth0 mtu "$1"
	on b ip link set dev eth0 mtu "$1"
	port_has a ".link_mtu == $1"
	port_has b ".link_mtu == $1"
}

@test "queues: more are added under a QP, which then arrives on a new one" {
	local link
	taskset --cpu-list 1 true || skip "it takes a second CPU"
	lab up --queues 4
	on net ethtool -L to-b tx 1
	on b ethtool -L eth0 rx 1 tx 1
	hosts_up "${GENTLE[@]}"
	link=$(link_id b)
	port_has b '.queues == 1'
	start_stream run a write "$B4" --size 64K

	# What comes before the daemon has bound the new queues is counted.
	send_from_cpu 1
	freeze "${DAEMON[b]}"
	on b ethtool -L eth0 rx 4 tx 4
	eventually second_queue_has_frames
	kill -CONT "${DAEMON[b]}"
	port_has b '.queues == 4 and .tx_queues == 4 and .locked_bytes == 4 * 8.5 * 1048576'
	has_counted b '.drop_no_socket > 0'
	keeps_delivering a
	earlier=$(counters b)
	keeps_delivering a
	has_counted b '.drop_no_socket == 0' "$earlier"

	run ! on b ethtool -L eth0 rx 2 tx 2
	finish_stream run
	matches "$(link_id b)" "$link"
}

@test "queues: too many are refused at once, with the command that helps" {
	lab up
	on a ip link add wide up numrxqueues 1025 numtxqueues 1025 type veth \
		peer name far numrxqueues 1 numtxqueues 1
	fails_with 1 'wide has 1025 queues, and *; lower that with: ethtool -L wide rx * tx *' a \
		mroced --iface wide
}

@test "MTU: old QPs go on when it rises, and new ones use it; those that outgrow it fail" {
	local link
	lab up --mtu 9000
	on a ip link set dev eth0 mtu 1500
	hosts_up "${GENTLE[@]}" --set retry_timeout=1000s
	link=$(link_id a)
	start_stream small a write "$B4" --size 64K
	set_mtu 9000
	port_has a '.max_qp_mtu == 8192'
	start_stream large a write "$B6" --size 64K
	reports a '[.qps[].mtu] | sort == [1024, 8192]'

	on a ip link set dev eth0 mtu 3000
	stream_fails_with large "the link's MTU was lowered below what the QP needs; connect again"
	keeps_delivering a
	finish_stream small
	transfer write "$B4" --count 2
	holds "$REPORT" '.mtu == 2048'
	matches "$(link_id a)" "$link"
}

@test "MTU: it falls at the receiver, whose peer hears at once" {
	lab up
	daemon_up a "${GENTLE[@]}" --set retry_timeout=1000s
	daemon_up_with b udp
	server_up b
	start_stream run a write "$B4" --size 64K
	on b ip link set dev eth0 mtu 1500
	stream_fails_with run '@(peer|server)'
	transfer write "$B4" --count 2
	holds "$REPORT" '.mtu == 1024'
}

@test "link: a QP outlasts its going down, its loss of carrier, and the loss of its address" {
	local link
	lab up
	hosts_up "${GENTLE[@]}" --set retry_timeout=100s
	link=$(link_id a)
	start_stream run a write "$B4" --size 64K

	on a ip link set dev eth0 down
	port_has a '.state == "down"'
	on a ip link set dev eth0 up
	keeps_delivering a

	on net ip link set dev to-a down
	port_has a '.state == "no-carrier"'
	on net ip link set dev to-a up
	keeps_delivering a

	on a ip address delete 192.0.2.1/24 dev eth0
	port_has a '.addresses | index("192.0.2.1") == null'
	on a ip address add 192.0.2.1/24 dev eth0
	keeps_delivering a
	finish_stream run
	matches "$(link_id a)" "$link"
}

@test "address: a QP whose own is gone for good fails, and new ones use its successor" {
	lab up
	hosts_up "${GENTLE[@]}" --set retry_timeout=500ms
	start_stream run a write "$B4" --size 64K
	on a sh -ec 'ip address delete 192.0.2.1/24 dev eth0; ip address add 192.0.2.7/24 dev eth0'
	stream_fails_with run 'did not acknowledge'
	transfer write "$B4" --count 2
}

# wire MTU: a pair of its own between the hosts.
wire() {
	on a ip link add eth9 mtu "$1" type veth peer name eth9 mtu "$1" netns "$LAB-b"
	on a sh -ec 'ip address add 203.0.113.1/24 dev eth9; ip link set eth9 up'
	on b sh -ec 'ip address add 203.0.113.2/24 dev eth9; ip link set eth9 up'
}

@test "interface: is deleted and made again, with another MTU" {
	local host
	lab up
	wire 1500
	for host in a b; do
		start_on_host "$LAB" $host mroced daemon_answers mroced --iface eth9
		DAEMON["$host"]=$STARTED_PID
	done
	server_up b
	on a ip link delete eth9
	port_has a '.state == "gone"'
	wire 4200
	port_has a '.state == "ready" and .xdp_mode == "native"'
	port_has b '.state == "ready"'
	transfer write 203.0.113.2 --count 2
	holds "$REPORT" '.mtu == 4096'
}

@test "neighbour: the gateway's MAC address changes under a QP, and then the gateway itself" {
	local mac refused
	lab up --routed
	hosts_up "${GENTLE[@]}" --set retry_timeout=100s
	start_stream run a write "$(lab address b 4)" --size 64K
	mac=$(on a ip -json neighbour show 192.0.2.254 | jq -r '.[0].lladdr')

	for cure in "neighbour replace 192.0.2.254 lladdr $mac dev eth0" \
		'route replace default via 192.0.2.253'; do
		refused=$(lab stats | jq .refused)
		on a ip neighbour replace 192.0.2.253 lladdr "$mac" dev eth0
		on a ip neighbour replace 192.0.2.254 lladdr 02:00:00:00:00:99 dev eth0
		eventually has_refused "$refused"
		# shellcheck disable=SC2086 # several words
		on a ip $cure
		keeps_delivering a
	done
	finish_stream run
}

@test "neighbour: the peer's MAC address changes unannounced, and is found within retry_timeout" {
	local version
	lab up
	hosts_up "${GENTLE[@]}"
	for version in 4 6; do
		on b ip neighbour replace "$(lab address a $version)" dev eth0 nud permanent \
			lladdr "$(on a cat /sys/class/net/eth0/address)"
		start_stream "run$version" a write "$(lab address b $version)" --size 64K
	done
	# To a, this is a change at b. And b asks no question that would give its address away.
	for version in 4 6; do
		on a ip neighbour replace "$(lab address b $version)" dev eth0 nud reachable \
			lladdr 02:00:00:00:00:99
	done
	finish_stream run4
	finish_stream run6
}

@test "neighbour: a silent peer's permanent entry is left as it is" {
	lab up
	hosts_up "${GENTLE[@]}" --set retry_timeout=2s
	on a ip neighbour replace "$(lab address b)" dev eth0 nud permanent \
		lladdr "$(on b cat /sys/class/net/eth0/address)"
	start_stream run a write "$(lab address b)" --size 64K
	lab set --loss 100
	await_job run 1
	matches "$(on a ip neighbour show "$(lab address b)")" '*PERMANENT*'
}

has_refused() {
	holds "$(lab stats)" ".refused >= $1 + 8"
}
