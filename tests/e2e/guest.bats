#!/usr/bin/env bats
# Debian's 6.1 and 6.12 kernels, on two CPUs and multi-queue virtio-net. Each boots once and plays
# lib/in-guest.sh, and the tests judge what that recorded.

# shellcheck source=lib/harness.sh
. "$BATS_TEST_DIRNAME/lib/harness.sh"

KERNELS=(6.1 6.12)

# play KERNEL: leaves a file for each record, and NAME.status beside it.
play() {
	local script=$BATS_TEST_DIRNAME/lib/in-guest.sh folder=$BATS_FILE_TMPDIR/$1 file files=()
	for file in "$script" "$BUILD_DIR"/{bin,lib,e2e/api,e2e/echo} "$(type -P ethtool)"; do
		files+=(--file "$file")
	done
	mkdir "$folder"
	"$PROJECT_ROOT/scripts/guest" --kernel "$1" --cpus 2 --queues 4 --timeout 280 "${files[@]}" \
		-- sh "$script" "$BUILD_DIR" 2>"$folder/log" </dev/null 3>&- |
		awk -v folder="$folder" '
			/^=== / { file = folder "/" $2; print $3 >(file ".status"); printf "" >file; next }
			{ print >file }'
	echo "${PIPESTATUS[0]}" >"$folder/log.status"
}

setup_file() {
	local kernel guests=()
	[[ $(uname -m) == x86_64 ]] || skip "the guest needs an x86-64 machine"
	[[ -c /dev/net/tun ]] || skip "virtio-net has several queues only with /dev/net/tun"
	for kernel in "${KERNELS[@]}"; do
		play "$kernel" &
		guests+=($!)
	done
	wait "${guests[@]}"
}

# There is no lab.
teardown() {
	:
}

# said NAME: what that step printed on $kernel.
said() {
	cat "$BATS_FILE_TMPDIR/$kernel/$1"
}

# ended_with STATUS NAME
ended_with() {
	[[ $(said "$2.status") == "$1" ]] && return 0
	echo "Linux $kernel: $2 should have ended with $1"
	said "$2"
	return 1
}

# shows NAME FILTER
shows() {
	echo "Linux $kernel: $1"
	holds "$(said "$1")" "$2"
}

# were_exact QP-MTU NAME...
were_exact() {
	local name
	for name in "${@:2}"; do
		ended_with 0 "$name"
		shows "$name" ".verified == true and .messages >= 8 and .mtu == $1"
	done
}

# was_refused NAME GLOB
was_refused() {
	ended_with 1 "$1"
	is_one_line "$(said "$1")" "$2"
}

@test "guest: every daemon ends cleanly, and the kernel has no complaint" {
	for kernel in "${KERNELS[@]}"; do
		ended_with 0 log
		matches "$(said kernel-log)" "*Linux version $kernel.*"
		matches "$(said kernel-log | grep -E 'WARNING|BUG|Call Trace|received packet on queue')" ''
	done
}

# The driver adds a queue for each CPU's XDP_TX, on which AF_XDP can receive but not send.
@test "queues: XDP is native, all are bound, and one QP's flows arrive on several" {
	for kernel in "${KERNELS[@]}"; do
		were_exact 2048 one-qp
		for host in a b; do
			shows native-$host '.datapath == "xdp" and
				(.interfaces[0] | .xdp_mode == "native" and .queues == 4 and .tx_queues == 2)'
		done
		said queues-b
		(($(said queues-b | grep -Ec 'rx(_queue_)?[0-9]+_xdp_tx: [1-9]') > 1))
	done
}

@test "capture: has XDP's frames from several queues, whole and within the rules" {
	for kernel in "${KERNELS[@]}"; do
		shows tapped '.packets == 200 and .failed == 0 and .cut_packets == 0 and
			any(.connections[]; .packets > 0 and .acks > 0)'
	done
}

@test "engine threads: each of two transmits" {
	for kernel in "${KERNELS[@]}"; do
		shows native-a '.engine_threads | length == 2 and all(.frames_sent > 0)'
	done
}

@test "operations: Write, Send, Read and atomics are exact in both kinds of memory" {
	for kernel in "${KERNELS[@]}"; do
		were_exact 2048 {write,send,read,atomic}-{mapped,ordinary}
		shows native-b '.counters | .rx_data_kernel >= 2 * 8 * 64 and .rx_data_daemon >= 2 * 8 * 64'
		matches "$(said remapping)" '*PASSED* 1 test*'
		matches "$(said ledger)" '*PASSED* 1 test*'
	done
}

@test "privileges: the daemon did that as nobody, with unprivileged BPF disabled" {
	for kernel in "${KERNELS[@]}"; do
		matches "$(said privileges)" $'*\nUid:\t65534\t65534\t*\nCapPrm:\t000000c000007000\n*\n2'
	done
}

# busy_polled NAME: the packets that the kernel had taken in busy polls by then.
busy_polled() {
	said "$1" | awk 'NR == 1 { for (at = 1; $at != "BusyPollRxPackets" && at < NF; at++); } END { print $at }'
}

@test "busy_poll: the engine runs the driver's receive, which by default it never does" {
	for kernel in "${KERNELS[@]}"; do
		were_exact 2048 polling
		holds "[$(busy_polled unpolled), $(busy_polled polled)]" '.[0] == 0 and .[1] > 0'
	done
}

@test "MTU 4200, Linux 6.1: XDP is generic, the QP MTU 2048, and stats says why" {
	kernel=6.1
	were_exact 2048 jumbo-{write,send,read}
	shows jumbo-b '.interfaces[0] | .link_mtu == 4200 and .max_qp_mtu == 2048 and
		(.max_qp_mtu_reason | test("multi-buffer before Linux 6.6")) and
		.xdp_mode == "generic" and (.xdp_mode_reason | test("MTU of 3506"))'
	shows jumbo-b '.counters.rx_data_kernel >= 2 * 8 * 64'
}

@test "MTU 4200, Linux 6.12: XDP is native, and the QP MTU 4096" {
	kernel=6.12
	were_exact 4096 jumbo-{write,send,read}
	shows jumbo-b '.interfaces[0].xdp_mode == "native" and .counters.rx_data_kernel >= 2 * 8 * 32'
}

@test "doctor: it foresees what the daemon then uses" {
	local keys='{xdp_mode, af_xdp_mode, queues, tx_queues, locked_bytes, max_qp_mtu}'
	for kernel in "${KERNELS[@]}"; do
		for stats in native-b jumbo-b vlan-a; do
			ended_with 0 "${stats%-*}-doctor"
			shows "${stats%-*}-doctor" ".datapath == \"xdp\" and (.running | not) and
				$keys == $(said $stats | jq ".interfaces[0] | $keys")"
		done
		shows stripping-doctor '.datapath == "udp" and
			any(.findings[]; .fix == "ethtool -K near rxvlan off")'
	done
}

@test "VLAN: XDP on the parent places its data, beside another VLAN and the parent itself" {
	for kernel in "${KERNELS[@]}"; do
		were_exact 2048 vlan-{write,read}
		shows vlan-b '[.interfaces[] | [.name, .state, .xdp_mode, .vlan_id, .parent]] == [
			["eth0.200", "ready", "native", 200, "eth0"], ["eth0", "ready", "native", null, null],
			["eth0.100", "ready", "native", 100, "eth0"]]'
		shows vlan-b '.counters | .rx_data_kernel >= 8 * 64 and .acks_sent_kernel > 0'
		shows vlan-a '[.interfaces[].name] == ["eth0.100"] and .counters.acks_received_kernel > 0'
	done
}

@test "VLAN: a packet has the device's ID and priority, its answer the same, and capture shows them" {
	for kernel in "${KERNELS[@]}"; do
		matches "$(said vlan-tags)" $'1 packets transmitted\n 81 00 a0 64\n 81 00 a0 64'
	done
}

@test "VLAN: frames to its address pass if they are untagged, or in another VLAN" {
	for kernel in "${KERNELS[@]}"; do
		matches "$(said vlan-others)" $'eth0.30 passes\neth0 passes'
	done
}

@test "VLAN: one that is deleted and made again is served again" {
	for kernel in "${KERNELS[@]}"; do
		were_exact 2048 vlan-again
	done
}

@test "VLAN: two are two ports under generic XDP, whose tags a peer on the UDP datapath takes" {
	for kernel in "${KERNELS[@]}"; do
		were_exact 2048 udp-{write,read}
		shows udp-a 'all(.interfaces[]; .xdp_mode == "generic") and
			.counters.rx_data_kernel >= 8 * 64 and .counters.acks_sent_kernel > 0'
		shows udp-b '.datapath == "udp" and [.interfaces[].vlan_id] == [100, 200]'
		holds "$(said udp-counts | awk '{ print $NF }' | jq --slurp .)" 'length == 2 and all(. > 100)'
	done
}

@test "VLAN: a parent that strips tags is refused with the cure, at the start or later" {
	for kernel in "${KERNELS[@]}"; do
		was_refused stripping 'near strips VLAN tags*ethtool -K near rxvlan off'
		shows stripping-later '.interfaces[0].failure | test("ethtool -K near rxvlan off")'
	done
}

@test "VLAN: QinQ and 802.1ad get the UDP datapath, unless XDP is demanded" {
	for kernel in "${KERNELS[@]}"; do
		was_refused qinq 'QinQ*--datapath udp'
		was_refused service-tag '802.1ad*--datapath udp'
		shows qinq-auto '.datapath == "udp" and (.datapath_reason | test("QinQ"))'
	done
}
