#!/usr/bin/env bats
# Which XDP and AF_XDP modes the daemon takes, and --strict.

# shellcheck source=lib/harness.sh
. "$BATS_TEST_DIRNAME/lib/harness.sh"

setup() {
	lab up --queues 2
}

@test "auto: a driver that refuses XDP gets generic mode, for the kernel's own reason" {
	local reason='the kernel says: veth: XDP expects number of rx queues not less than peer tx queues'
	on b ethtool -L eth0 rx 1
	fails_with 1 "eth0 cannot have native XDP: $reason; accept that with --xdp-mode generic" b \
		mroced --iface eth0 --xdp-mode native
	fails_with 1 'cannot have native XDP*--xdp-mode generic' b mroced --iface eth0 --strict
	matches "$(program_id b)" null
	hosts_up
	reports b ".interfaces[0] | .xdp_mode == \"generic\" and .xdp_mode_reason == \"$reason\" and
		.af_xdp_mode == \"copy\" and .af_xdp_mode_reason == \"zero-copy needs native XDP\""
	reports a '.interfaces[0] | .xdp_mode == "native" and .af_xdp_mode == "copy" and
		.af_xdp_mode_reason == "the driver offers no zero-copy"'
	transfer write "$B4" --count 2
}

@test "strict: each fallback is an error, and none is once it is named" {
	publish_build
	fails_with 1 'needs CAP_*; run mroced as root, or use --datapath udp' a \
		"${AS_NOBODY[@]}" "$PUBLIC/bin/mroced" --iface eth0 --strict
	fails_with 1 'lo is not an Ethernet*--datapath udp' a mroced --iface lo --xdp-mode generic
	fails_with 1 'cannot have zero-copy AF_XDP: the driver offers no*--af-xdp-mode copy' a \
		mroced --iface eth0 --strict
	fails_with 1 'cannot have zero-copy AF_XDP' a mroced --iface eth0 --af-xdp-mode zero-copy
	matches "$(program_id a)" null

	daemon_up a --strict --af-xdp-mode copy
	daemon_up b --strict --xdp-mode generic
	server_up b
	reports a '.interfaces[0] | .xdp_mode == "native" and (.af_xdp_mode_reason | test("asked"))'
	reports b '.interfaces[0] | .xdp_mode == "generic" and (.xdp_mode_reason | test("asked"))'
	transfer write "$B4" --count 2
	daemon_down a
	daemon_up_with a udp --strict
}

@test "modes: a program that is found in the other mode is refused, and left" {
	attach a xdpgeneric
	fails_with 1 "has mroce's program in generic mode; remove it*xdpgeneric off" a \
		mroced --iface eth0 --strict --af-xdp-mode copy
	holds "$(program_id a)" '. > 0'
	fails_with 2 "--xdp-mode takes auto, native or generic, not 'fast'" a \
		mroced --iface eth0 --xdp-mode fast
	fails_with 2 'zero-copy needs native XDP; change' a \
		mroced --iface eth0 --xdp-mode generic --af-xdp-mode zero-copy
}
