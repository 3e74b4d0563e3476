#!/usr/bin/env bats
# mroce doctor foresees what the daemon does, its fixes work, and it changes nothing.

# shellcheck source=lib/harness.sh
. "$BATS_TEST_DIRNAME/lib/harness.sh"

USED='{xdp_mode, af_xdp_mode, queues, tx_queues, locked_bytes, max_qp_mtu, max_qp_mtu_ipv6}'

setup() {
	lab up --queues 2
}

# ask COMMAND...: a doctor on a. Sets REPORT, and checks the exit status against it.
ask() {
	local status=0
	REPORT=$(on a "$@") || status=$?
	holds "$REPORT" "$status == if any(.findings[]; .severity == \"error\") then 1 else 0 end"
}

# examine [IF]
examine() {
	ask mroce doctor "${1:-eth0}" --json
}

# serve COMMAND...: which becomes the daemon on a.
serve() {
	start_on_host "$LAB" a mroced daemon_answers "$@"
	DAEMON["a"]=$STARTED_PID
}

fix_of() {
	jq -er ".findings[] | select(.id == \"$1\") | .fix" <<<"$REPORT"
}

# cures ID [IF]: the last report has the finding, and after its fix the next does not.
cures() {
	local fix
	holds "$REPORT" "any(.findings[]; .id == \"$1\")"
	fix=$(fix_of "$1")
	on a sh -ec "${fix/ADDRESS\/PREFIX/203.0.113.1/24}"
	examine "${2:-}"
	holds "$REPORT" "all(.findings[]; .id != \"$1\")"
}

# comes_true: the daemon on a does as the last report says.
comes_true() {
	reports a "[.datapath, (.interfaces[0] | $USED)] == $(jq -c "[.datapath, $USED]" <<<"$REPORT")"
}

snapshot() {
	on a sh -c 'ip -d link; ip address; ip route; ethtool -k eth0; ethtool -l eth0; ss -anA inet'
}

@test "doctor: foresees native and generic XDP, and changes nothing" {
	local before
	before=$(snapshot)
	matches "$(on a mroce doctor eth0)" '*would use*XDP*native*copy*up to 4096*Nothing is in the way.'
	examine
	[[ $(snapshot) == "$before" ]]
	daemon_up a
	comes_true
	examine
	holds "$REPORT" '.running and .findings == []'
	comes_true
	daemon_down a

	eventually on a ethtool -L eth0 rx 1
	on a ip link set dev eth0 mtu 3000
	examine
	holds "$REPORT" '.xdp_mode == "generic" and .max_qp_mtu == 2048 and (.running | not)'
	daemon_up a
	comes_true
	daemon_down a
	cures generic-xdp
	cures mtu-small
	holds "$REPORT" '.xdp_mode == "native" and .max_qp_mtu_ipv6 == 4096'
}

@test "doctor: without root, foresees UDP, and says what XDP would be" {
	publish_build
	ask "${AS_NOBODY[@]}" "$PUBLIC/bin/mroce" doctor eth0 --json
	holds "$REPORT" '.datapath == "udp" and .with_xdp.xdp_mode == "native"'
	matches "$(fix_of privileges)" 'sudo mroced --iface eth0'
	daemon_up_with a udp
	comes_true
	ask "${AS_NOBODY[@]}" "$PUBLIC/bin/mroce" doctor eth0 --json
	holds "$REPORT" '.running and .datapath == "udp"'

	ask env MROCE_SOCKET=/nowhere mroce doctor eth0 --json
	holds "$REPORT" '[.findings[].id] == ["tcp-port", "udp-port"]'
	on a env MROCE_SOCKET=/nowhere mroce doctor eth0 --port 2800
}

@test "doctor: its fixes make a new veth fit to serve" {
	on a ip link add new mtu 1000 type veth peer name far netns "$LAB-b"
	on a ip link set dev new xdpgeneric obj "$BUILD_DIR/lab/pass.bpf.o" sec xdp.frags
	examine new
	for id in link-down no-carrier no-address mtu-too-small other-program; do
		cures $id new
	done
	if holds "$REPORT" '.kernel | split(".") | map(tonumber) >= [6, 3]'; then
		cures veth-peer new
	fi
	holds "$REPORT" 'all(.findings[]; .severity == "note" or .severity == "unknown")'
	serve mroced --iface new
	comes_true
}

@test "doctor: knows how much memory the daemon locks, and sees it fail and recover" {
	local limited=(setpriv --bounding-set -ipc_lock sh -ec)
	on a sh -ec 'ip link add new numrxqueues 2 numtxqueues 1 type veth \
			peer name far numrxqueues 1 numtxqueues 1
		ethtool -L new rx 1; ip link set new up; ip link set far up
		ip address add 203.0.113.1/24 dev new'
	ask "${limited[@]}" 'ulimit -S -l 64; mroce doctor new --json'
	matches "$(fix_of memlock)" 'ulimit -l 6656'
	serve "${limited[@]}" "$(fix_of memlock); mroce doctor new; exec mroced --iface new"
	comes_true

	on a ethtool -L new rx 2
	eventually reports a '.interfaces[0].failure | test("cannot lock memory")'
	examine new
	matches "$(fix_of port-failed)" 'mroce port enable new'
	eventually on a ethtool -L new rx 1
	eventually reports a '.interfaces[0] | .state == "ready" and .queues == 1'
}

@test "doctor: sends a bridge's member to the bridge, and refuses bad arguments" {
	on a sh -ec 'ip link add br0 up type bridge; ip link set eth0 master br0
		ip address flush dev eth0; ip address add 192.0.2.1/24 dev br0'
	examine
	matches "$(fix_of enslaved)" 'mroce doctor br0'
	examine br0
	holds "$REPORT" '.xdp_mode == "generic"'
	serve mroced --iface br0
	comes_true
	fails_with 2 "no interface 'eth9'; ip link lists" a mroce doctor eth9
	fails_with 2 'no interface was named; run mroce doctor IF' a mroce doctor
	fails_with 2 '--port must be from 1 to 65535' a mroce doctor eth0 --port 0
}
