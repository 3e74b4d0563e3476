#!/usr/bin/env bats
# Profiles and controllers in running daemons.

# shellcheck source=lib/harness.sh
. "$BATS_TEST_DIRNAME/lib/harness.sh"

setup() {
	CONFIG=$BATS_TEST_TMPDIR/mroced.conf
	lab up
}

# controller_has_counted HOST CONTROLLER COUNTER
controller_has_counted() {
	reports "$1" "any(.controllers[]; .name == \"$2\" and .counters.$3 > 0)"
}

@test "prefixes: each end chooses by its peer's address, in time for the handshake" {
	cat >"$CONFIG" <<-EOF
		[profile four]
		prefixes = 192.0.2.0/24
		tx_flows = 3
		[profile six]
		prefixes = 2001:db8::/32
		rx_flows = 5
	EOF
	daemon_up a --config "$CONFIG"
	daemon_up b --profile spec --set cloud.prefixes=192.0.2.0/24 --set cloud.rx_flows=2
	server_up b
	start_stream four a write "$B4"
	start_stream six a write "$B6"
	reports a '[.qps[] | [.profile, .flows]] | sort == [["four", 2], ["six", 32]]'
	reports b '[.qps[] | [.profile, .flows]] | sort == [["cloud", 32], ["spec", 5]]'
	finish_stream four
	finish_stream six
}

@test "controllers: the shipped ones steer exact transfers, with faults" {
	daemon_up a --profile share --set cloud.prefixes=::/0 \
		--set cloud.controller.target=1us --set cloud.controller.small_window_target=0
	daemon_up b
	server_up b
	lab set "${FAULTS[@]}"
	start_stream share a write "$B4"
	start_stream cloud a send "$B6"
	eventually controller_has_counted a cubic decreases
	eventually controller_has_counted a delay decreases
	matches "$(on a mroce stats)" '*delay.decreases*'
	finish_stream share
	finish_stream cloud
}

@test "controllers: the example loads by its path, unless others can write to it" {
	local object
	publish_build
	object=$PUBLIC/examples/controllers/hybla.so
	chmod -R go-w "$PUBLIC"
	hosts_up --set default.controller="$object" --set default.controller.reference_rtt=1us
	start_stream run a write "$B4"
	eventually controller_has_counted a hybla long_path_runs
	finish_stream run
	chmod o+w "$object"
	fails_with 2 "other users can write to $object" a mroced --set default.controller="$object"
}

@test "file: the example is accepted, --set wins over it, and a fault is named by its line" {
	daemon_up a --set memory_limit=1G --config "$PROJECT_ROOT/docs/examples/mroced.conf"
	reports a '.default_profile == "cloud" and .settings.link_rate == "25G"'
	reports a '.settings.memory_limit == "1G"'
	reports a '.profiles[] | select(.name == "far") | .parameters.target == "2ms"'
	printf '[daemon]\r\nmin_rto = 200\r\n' >"$CONFIG"
	fails_with 2 "$CONFIG:2: min_rto takes a time" b mroced --iface eth0 --config "$CONFIG"
}
