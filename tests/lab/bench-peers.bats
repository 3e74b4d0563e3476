#!/usr/bin/env bats
# Runs the programs of tests/bench, and scripts/bench between two "real hosts" that are a lab's.
# Nothing here depends on how fast they are.
# shellcheck disable=SC2016,SC2154 # the variables in filters are jq's; helpers.sh sets $name

load helpers.sh

PEERS=$BUILD_DIR/bench

# fails WORDS COMMAND...
fails() {
	run "${@:2}"
	echo "${*:2}: $status, $output"
	[[ $status == 1 && $output == *"$1"* ]]
}

# Makes a lab, and a remote shell that enters it with $REMOTE_PATH. BENCH uses both.
hosts_up() {
	lab up "$name"
	cat >"$BATS_TEST_TMPDIR/rsh" <<-END
		#!/bin/sh
		exec "$LAB_SCRIPT" exec "$name" "\$1" env PATH="\${REMOTE_PATH:-/usr/bin}" /bin/sh -c "\$2"
	END
	chmod +x "$BATS_TEST_TMPDIR/rsh"
	BENCH=(bench --hosts "a,b" --iface eth0 --rsh "$BATS_TEST_TMPDIR/rsh" --rounds 1 --seconds 0.1)
}

# Leaves only a shell's basic tools on the hosts' PATH.
strip_hosts() {
	export REMOTE_PATH=$BATS_TEST_TMPDIR/bin
	mkdir "$REMOTE_PATH"
	for program in sh env id cat head ip ss timeout mktemp rm; do
		ln -s "$(command -v $program)" "$REMOTE_PATH"
	done
}

describe_hosts() {
	local host
	for host in a b; do
		ip netns pids "$name-$host"
		ip -n "$name-$host" -oneline link show eth0
		ip -n "$name-$host" route
	done
}

@test "peers: each program refuses bad arguments" {
	lab up "$name"
	local on=(lab exec "$name" a) stream=(run 127.0.0.1 9 tcp)
	fails usage: "${on[@]}" "$PEERS/tcp_pingpong" run 127.0.0.1 9
	fails "'0' is not a number from 1" "${on[@]}" "$PEERS/tcp_pingpong" run 127.0.0.1 9 0 1
	fails "not an IP address" "${on[@]}" "$PEERS/tcp_pingpong" serve nowhere 9
	fails "cannot connect" "${on[@]}" "$PEERS/tcp_pingpong" run 127.0.0.1 9 1 1
	fails usage: "${on[@]}" "$PEERS/fabric_stream" "${stream[@]}"
	fails "not write, send or read" "${on[@]}" "$PEERS/fabric_stream" "${stream[@]}" put 64 1 1
	fails "'257' is not a number" "${on[@]}" "$PEERS/fabric_stream" "${stream[@]}" send 64 257 1
	fails usage: "${on[@]}" "$PEERS/xsk_loop" send eth0
	fails "'59' is not a number" "${on[@]}" "$PEERS/xsk_loop" send eth0 59 1
	fails "no interface 'eth9'" "${on[@]}" "$PEERS/xsk_loop" send eth9 60 1
	fails "has no XDP program" "${on[@]}" "$PEERS/xsk_loop" count eth0
}

@test "peers: the sink counts the bare loop's frames, and no others" {
	lab up "$name"
	lab exec "$name" b ip link set eth0 xdpdrv obj "$PEERS/sink.bpf.o" sec xdp.frags
	pings "$name" 4
	[[ $(lab exec "$name" b "$PEERS/xsk_loop" count eth0) == 0 ]]
	report=$(lab exec "$name" a "$PEERS/xsk_loop" send eth0 158 20)
	arrived=$(lab exec "$name" b "$PEERS/xsk_loop" count eth0)
	holds "$report" "$arrived > 0 and $arrived <= .sent"
}

@test "hosts: mroce and every peer are measured, and the hosts are left as they were" {
	hosts_up
	start_iperf_server "$name" a # somebody else's
	before=$(describe_hosts)
	result=$(SIZES=4K "${BENCH[@]}" --remote-build "$BUILD_DIR" sizes loss --json)
	holds "$result" '.cases as $cases | all(
		"sizes, 4 KiB \("Write", "Send", "Read"): \("mroce", "UCX", "libfabric")",
		"sizes, 4 KiB Write: TCP cubic", "sizes, 64 B, p50: \("mroce", "TCP")"; $cases[.].median > 0)'
	holds "$result" '(.hosts | map(.datapath)) == ["xdp", "xdp"] and (.skipped[0] | test("^loss:"))
		and .limits == [] and (.ratios | length > 6 and all(has("met") | not))'
	[[ $(describe_hosts) == "$before" ]]
}

@test "hosts: a daemon that runs is used and left running, and a missing peer is named" {
	hosts_up
	strip_hosts
	ln -s "$BUILD_DIR"/bin/{mroce,mroced} "$REMOTE_PATH"
	start_daemon "$name" b --datapath udp
	result=$("${BENCH[@]}" cost --json)
	holds "$result" '(.hosts | map(.datapath)) == ["xdp", "udp"]
		and .cases["cost, CPU: mroce"].median > 0 and (.cases | keys | all(test(": mroce")))'
	holds "$result" '.skipped | join(" ") | contains("iperf3") and contains("ucx-utils")
		and contains("tcp_pingpong") and contains("fabric_stream")'
	daemon_answers "$name" b
}

@test "hosts: says what is wrong before it starts anything" {
	hosts_up
	fails "two hosts" bench --hosts a --iface eth0 --rsh false
	fails "two hosts" bench --hosts -oX,b --iface eth0 --rsh false
	fails "needs --iface" bench --hosts a,b --rsh false
	fails "go with --hosts" bench --iface eth0
	fails "only whole --seconds" bench memory --seconds 0.5
	fails "the parts are: sizes" "${BENCH[@]}" goodput
	SIZES=65M fails "not '65M'" "${BENCH[@]}"
	fails "cannot run a command on a with 'false'" "${BENCH[@]}" --rsh false
	fails "a has no eth9" "${BENCH[@]}" --remote-build "$BUILD_DIR" --iface eth9,eth0
	strip_hosts
	fails "a lacks mroce mroced;" "${BENCH[@]}"
}
