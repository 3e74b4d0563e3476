#!/usr/bin/env bats
# The stand-in for librdmacm, where Debian's programs do not reach. The tests are in rdmacm/.

# shellcheck source=lib/harness.sh
. "$BATS_TEST_DIRNAME/lib/harness.sh"

UNSERVED=198.51.100.9

# prepare_tests PORT: sets TESTS to the words that run them on a, with no privilege and with the
# addresses of that port. UNSERVED_ADDRESS is a's, but on an interface that its daemon does not
# serve, and each host's port has a second address. Tests called alone_* run only when they are named.
prepare_tests() {
	local port=$1 own peer
	own=$(lab address a 4 "$port")
	peer=$(lab address b 4 "$port")
	on a ip address add "${own%.*}.201/24" dev "eth$port"
	on b ip address add "${peer%.*}.202/24" dev "eth$port"
	on a ip address add "$UNSERVED/32" dev lo
	publish_build
	# With locals on the real stack, AddressSanitizer trips over the frames of a cancelled thread.
	TESTS=("${AS_NOBODY[@]}" CMOCKA_MESSAGE_OUTPUT=TAP
		ASAN_OPTIONS="${ASAN_OPTIONS:-}:detect_stack_use_after_return=1"
		OWN_ADDRESS="$own" OWN_ADDRESS_6="$(lab address a 6 "$port")"
		UNSERVED_ADDRESS="$UNSERVED" PEER_ADDRESS="$peer"
		OWN_ALIAS="${own%.*}.201" PEER_ALIAS="${peer%.*}.202" FIRST_PORT_ADDRESS="$(lab address a)"
		PEER_SOCKET="$(host_socket "$LAB" b)"
		"$PUBLIC/bin/mroce" run -- "$PUBLIC/e2e/rdmacm")
}

# has_link_local HOST
has_link_local() {
	on "$1" ip -6 address show dev eth1 -tentative | grep -q fe80
}

# versioned_functions LIBRARY
versioned_functions() {
	nm --dynamic --defined-only "$1" | awk '$2 != "A" { print $3 }' | sort
}

@test "rdmacm: exports the system library's symbols, under the same versions" {
	theirs=$(versioned_functions "$(cc -print-file-name=librdmacm.so)")
	matches "$theirs" '*rdma_connect@@RDMACM_1.0*'
	diff <(echo "$theirs") <(versioned_functions "$BUILD_DIR/lib/mroce/verbs/librdmacm.so.1")
}

@test "rdmacm: keeps its promises" {
	lab up
	daemon_up a
	daemon_up b
	prepare_tests 0
	on a "${TESTS[@]}"
}

@test "rdmacm: knows a second port, and calls from afar arrive there" {
	lab up --planes 2
	daemon_up a
	daemon_up b
	prepare_tests 1
	run -0 on a "${TESTS[@]}" 'alone_ports__*'
	matches "$output" '*ok 1 - alone_ports__*'
}

@test "rdmacm: calls from the port that is bound, where any would do" {
	lab up --ports 2
	daemon_up a
	daemon_up b
	prepare_tests 1
	run -0 on a "${TESTS[@]}" 'alone_source__*'
	matches "$output" '*ok 1 - alone_source__*'
}

# A lab's switches pass nothing that is link-local, so the second ports get a cable.
@test "rdmacm: reaches a link-local address over the second port" {
	lab up --planes 2
	on a ip link delete eth1
	on b ip link delete eth1
	on a ip link add eth1 type veth peer name eth1 netns "$LAB-b"
	on a ip link set eth1 up
	on b ip link set eth1 up
	eventually has_link_local a
	eventually has_link_local b
	daemon_up_with a udp
	daemon_up_with b udp
	prepare_tests 0
	run -0 on a "${TESTS[@]}" 'alone_link__*'
	matches "$output" '*ok 1 - alone_link__*'
}

@test "rdmacm: tells of a peer with no daemon, and of the loss of its own" {
	lab up
	daemon_up_with a udp
	prepare_tests 0
	run -0 on a "${TESTS[@]}" 'alone_connect__*'
	matches "$output" '*no daemon answers*ok 1 - alone_connect__*'
	start_job tests a "${TESTS[@]}" 'alone_daemon__*'
	eventually grep -q 'ready for the daemon to be killed' "$BATS_TEST_TMPDIR/tests.out"
	daemon_kill a
	await_job tests 0
}
