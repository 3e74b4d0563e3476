#!/usr/bin/env bats
# Users and strangers who take too much, or misbehave.

# shellcheck source=lib/harness.sh
. "$BATS_TEST_DIRNAME/lib/harness.sh"

# api_passes LAB-KIND [PATTERN]: libmroce/fixture.h describes the kinds.
api_passes() {
	local tap=$BATS_TEST_TMPDIR/api.tap result=0
	PATIENCE=180 on a env CMOCKA_MESSAGE_OUTPUT=TAP \
		LAB_KIND="$1" CLIENT_SOCKET="$(host_socket "$LAB" a)" CLIENT_ADDRESS="$(lab address a)" \
		SERVER_SOCKET="$(host_socket "$LAB" b)" SERVER_ADDRESS="$B4" \
		"$BUILD_DIR/e2e/api" "${@:2}" >"$tap" 2>&1 || result=$?
	grep -v '^ok ' "$tap"
	SKIPPED=$(grep -ci '# skip' "$tap") || true
	((result == 0)) && grep -q '^ok 1 ' "$tap"
}

# Ends a test that ran api_passes.
report_skipped() {
	((SKIPPED == 0)) || skip "the rest passed, but $SKIPPED of its tests could not run"
}

# rationed_lab_up xdp|udp: the datapath of b.
rationed_lab_up() {
	lab up
	printf 'address add 192.0.2.%s/24 dev eth0\n' 11 12 13 14 >"$BATS_TEST_TMPDIR/aliases"
	on a ip -batch "$BATS_TEST_TMPDIR/aliases"
	on a ip route add 198.18.0.0/16 via "$B4"
	start_on_host "$LAB" a mroced daemon_answers prlimit --nofile=5464 mroced --iface eth0 \
		--socket-group 0 --set user_share=0.0039 --set user_memory_limit=32M \
		--set user_qp_limit=8 --set user_connection_limit=5 --set user_context_limit=3 \
		--set attach_by_hand=64012
	DAEMON['a']=$STARTED_PID
	daemon_up_with b "$1" --set stray_reply_rate=10 --set half_open_limit=12 \
		--set half_open_per_source=8
}

# harms_only_itself xdp|udp: nobody's verified transfer goes on throughout.
harms_only_itself() {
	lab up
	publish_build
	daemon_up_with a "$1" --set spec.max_rate=50M
	daemon_up_with b "$1"
	start_on_host "$LAB" b perf perf_listens "${AS_NOBODY[@]}" "$PUBLIC/bin/mroce" perf serve
	start_job bystander a "${AS_NOBODY[@]}" "$PUBLIC/bin/mroce" perf write "$B4" --profile spec \
		--size 16K --depth 4 --seconds $((4 * PATIENCE)) --verify --json
	eventually reports a 'any(.qps[]; .packets_sent > 0)'
	api_passes shared
	keeps_delivering a
	finish_stream bystander
	report_skipped
}

@test "limits: users' quotas and rights, and strangers' floods" {
	rationed_lab_up xdp
	api_passes rationed
	grep -q 'cutting off process .*: user 64010 may hold .* unread events' "$(host_log "$LAB" a mroced)"
	matches "$(on a mroce stats)" '*user 0: contexts 1 of 3, QPs 0 of 8, connections * of 5, memory 0.0 of 32 MiB*'
	report_skipped
}

@test "limits: the daemon's own receiver rations its replies too" {
	rationed_lab_up udp
	api_passes rationed 'unknown_qp__*'
}

@test "limits: by default a user may have 4,096 QPs twice over, and attach_by_hand can be off" {
	lab up
	publish_build
	daemon_up a --set attach_by_hand=off
	daemon_up b
	reports b '.user_limits | [.qps, .connections, .cqs, .tags, .regions] | min >= 8192'
	run -2 on a "${AS_NOBODY[@]}" "$PUBLIC/bin/mroce" ping "$B4" -c 1
	matches "$output" '*may not send echoes*attach_by_hand = off*'
	on a mroce ping "$B4" -c 1
	server_up b
	REPORT=$(on a "${AS_NOBODY[@]}" "$PUBLIC/bin/mroce" perf write "$B4" --count 2 --verify --json)
	is_exact
}

@test "log: lines past the limit are counted, and the count is told" {
	lab up --planes 2
	daemon_up a --set log_limit=1
	for _ in 1 2 3; do
		on a ip link set eth1 down
		eventually reports a '.interfaces[1].state != "ready"'
		on a ip link set eth1 up
		eventually reports a '.interfaces[1].state == "ready"'
	done
	has_counted a '.log_lines_suppressed > 0'
	daemon_down a
	matches "$(<"$(host_log "$LAB" a mroced)")" '*eth1: *too many lines*[1-9] line* suppressed*'
}

@test "unruly: a client harms only itself, on XDP" {
	harms_only_itself xdp
}

@test "unruly: and on UDP" {
	harms_only_itself udp
}
