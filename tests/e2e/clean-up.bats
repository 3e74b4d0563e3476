#!/usr/bin/env bats
# However a program ends, its daemon takes back what it had, and its peer is told.

# shellcheck source=lib/harness.sh
. "$BATS_TEST_DIRNAME/lib/harness.sh"

setup() {
	lab up
	hosts_up
	IDLE=$(eventually has_no_clients && holdings)
}

# Of the sockets with a daemon's path, only the listening one is left.
has_no_clients() {
	local host
	for host in "${!DAEMON[@]}"; do
		matches "$(grep -c "/$host\.sock$" "/proc/${DAEMON[$host]}/net/unix")" 1 || return 1
	done
}

# Each daemon's descriptors, shared mappings and in_use figures. Asking for the last makes a
# client, so the others are counted first.
holdings() {
	local host
	for host in "${!DAEMON[@]}"; do
		echo "$host $(find "/proc/${DAEMON[$host]}/fd" -mindepth 1 | wc -l)" \
			"$(grep -c ' rw-s ' "/proc/${DAEMON[$host]}/maps")" \
			"$(stats "$host" | jq -c .in_use)"
	done
}

is_idle() {
	local host now
	has_no_clients && now=$(holdings) || return 1
	for host in "${!DAEMON[@]}"; do
		matches "$(grep "^$host" <<<"$now")" "$(grep "^$host" <<<"$IDLE")" || return 1
	done
}

start_busy_stream() {
	start_stream run a "$1" "$B4" --qps 4
	reports a '.in_use | .qps == 4 and .regions == 1 and .memory_bytes > 0'
	reports b '.in_use | .qps == 4 and .regions == 1 and .memory_bytes > 0'
}

server_has_logged() {
	matches "$(<"$(host_log "$LAB" b perf)")" "*$1*"
}

@test "client: exits in good order" {
	start_busy_stream write
	finish_stream run
	eventually is_idle
}

@test "client: is killed in mid-transfer" {
	start_busy_stream send
	kill -KILL "${JOB[run]}"
	eventually server_has_logged '192.0.2.1: *@(has gone|without closing it)'
	eventually is_idle
	transfer send "$B4" --count 4
}

@test "server: is killed in mid-transfer" {
	for operation in write send; do
		start_busy_stream $operation
		kill -KILL "$SERVER"
		stream_fails_with run "connection to $B4: the peer's"
		eventually is_idle
		server_up b
	done
}

@test "server: is killed while the client's Sends wait for a receive" {
	start_busy_stream send
	freeze "$SERVER"
	eventually has_counted b '.brnrs_sent > 0' "$(counters b)"
	kill -KILL "$SERVER"
	stream_fails_with run "connection to $B4: the peer's"
	eventually is_idle
}

@test "daemon: the client's is killed in mid-transfer" {
	start_busy_stream write
	daemon_kill a
	stream_fails_with run 'mroced has gone; start it again'
	eventually is_idle
}

@test "daemon: the client's is killed while the client only polls" {
	start_stream run a write "$B4" --latency
	daemon_kill a
	stream_fails_with run 'mroced has gone; start it again'
	eventually is_idle
}

@test "daemon: the server's is killed in mid-transfer" {
	start_busy_stream send
	daemon_kill b
	stream_fails_with run "connection to $B4: the peer's daemon or host is gone"
	eventually server_has_logged 'mroced has gone'
	eventually is_idle
}

@test "daemon: the server's gets SIGTERM in mid-transfer" {
	start_busy_stream write
	daemon_down b
	stream_fails_with run "connection to $B4: the peer's"
	eventually is_idle
}
