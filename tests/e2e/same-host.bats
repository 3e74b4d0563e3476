#!/usr/bin/env bats
# Both ends of a connection on one daemon.

# shellcheck source=lib/harness.sh
. "$BATS_TEST_DIRNAME/lib/harness.sh"

# reaches_itself DATAPATH HOST...
reaches_itself() {
	local host operation memory
	lab up
	daemon_up_with a "$1"
	server_up a
	for host in "${@:2}"; do
		for memory in mapped ordinary; do
			for operation in write send read; do
				transfer $operation "$host" --memory $memory --size 100001 --count 50 --qps 2
				holds "$REPORT" '.messages == 100'
			done
			transfer atomic "$host" --memory $memory --count 500 --qps 2
			holds "$REPORT" '.messages == 1000'
		done
		holds "$(on a mroce ping "$host" -c 3 -i 0 -W "$PATIENCE" --json)" '.received == 3'
	done
	# Neighbour discovery, at most.
	holds "$(lab stats)" '.forwarded < 100'
}

@test "xdp: every operation to the host's own addresses" {
	reaches_itself xdp 192.0.2.1 2001:db8::1
}

@test "xdp: every operation to localhost" {
	reaches_itself xdp localhost 127.0.0.1 ::1
}

@test "udp: every operation to the host's own addresses" {
	reaches_itself udp 192.0.2.1 2001:db8::1
}

@test "udp: every operation to localhost" {
	reaches_itself udp localhost 127.0.0.1 ::1
}
