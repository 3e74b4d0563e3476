# shellcheck shell=bash
# What the bats files share. Each test has a lab of its own; clients run on a, and servers on b.
# shellcheck disable=SC2034 # the variables are for the tests

bats_require_minimum_version 1.5.0

# shellcheck source=lab.sh
. "$BATS_TEST_DIRNAME/lib/lab.sh"
# shellcheck source=maps.sh
. "$BATS_TEST_DIRNAME/lib/maps.sh"

B4=192.0.2.2
B6=2001:db8::2
FAULTS=(--loss 5 --duplicate 2 --corrupt 2)
declare -gA JOB=()

teardown() {
	clear_away
}

# hosts_up [MROCED-OPTION...]: both daemons, and a perf server on b.
# shellcheck disable=SC2120 # most tests give no option
hosts_up() {
	daemon_up a "$@"
	daemon_up b "$@"
	server_up b
}

server_up() {
	start_perf_server "$LAB" "$1"
	SERVER=$STARTED_PID
}

# daemon_kill HOST
daemon_kill() {
	local pid=${DAEMON[$1]}
	unset "DAEMON[$1]"
	kill -KILL "$pid"
	exits_with 137 "$pid"
}

is_stopped() {
	[[ $(ps -L -o state= -p "$1" | sort -u) == T ]]
}

# freeze PID: returns once every thread has stopped.
freeze() {
	kill -STOP "$1"
	eventually is_stopped "$1"
}

# Assertions

# holds JSON FILTER
holds() {
	[[ -n $1 ]] && jq -e "$2" <<<"$1" >/dev/null && return 0
	echo "$(jq -c . <<<"$1") should satisfy $2"
	return 1
}

# matches TEXT GLOB
matches() {
	# shellcheck disable=SC2053 # it is a pattern
	[[ $1 == $2 ]] && return 0
	echo "'$1' should match '$2'"
	return 1
}

# is_one_line TEXT GLOB: the pattern may match anywhere in the line.
is_one_line() {
	matches "$1" "*$2*" && matches "$(wc -l <<<"$1")" 1
}

# fails_with STATUS GLOB HOST COMMAND...: with one line on standard error, and no other output.
fails_with() {
	local output stderr
	run --separate-stderr "-$1" on "${@:3}"
	is_one_line "$stderr" "$2"
	matches "$output" ''
}

# What the daemons report

# From outside the host, which is quicker for the tests that ask again and again.
stats() {
	MROCE_SOCKET=/run/mroce-lab/$LAB/$1.sock timeout "$PATIENCE" "$BUILD_DIR/bin/mroce" stats --json
}

# reports HOST FILTER
reports() {
	holds "$(stats "$1")" "$2"
}

counters() {
	stats "$1" | jq .counters
}

# has_counted HOST FILTER [EARLIER-COUNTERS]: the filter sees how far each counter has grown.
has_counted() {
	holds "$(stats "$1" | jq --argjson earlier "${3:-null}" \
		'.counters | with_entries(.value -= ($earlier[.key] // 0))')" "$2"
}

# keeps_delivering HOST [MESSAGES]: waits for further messages from the host to complete.
keeps_delivering() {
	eventually has_counted "$1" ".tx_messages >= ${2:-20}" "$(counters "$1")"
}

# Transfers

# transfer write|send ADDRESS PERF-OPTION...: from a, verified. Sets REPORT.
transfer() {
	echo "mroce perf $*"
	REPORT=$(on a mroce perf "$@" --verify --json)
	is_exact
}

is_exact() {
	holds "$REPORT" '.verified == true and .messages > 0'
}

# start_job NAME HOST COMMAND...: in the background, with its PID in JOB[NAME].
start_job() {
	"$LAB_SCRIPT" exec "$LAB" "${@:2}" </dev/null >"$BATS_TEST_TMPDIR/$1.out" \
		2>"$BATS_TEST_TMPDIR/$1.err" 3>&- &
	JOB[$1]=$!
}

# await_job NAME STATUS: sets REPORT and ERRORS to what it printed.
await_job() {
	local result=0
	exits_with "$2" "${JOB[$1]}" || result=1
	REPORT=$(<"$BATS_TEST_TMPDIR/$1.out") ERRORS=$(<"$BATS_TEST_TMPDIR/$1.err")
	printf '%s\n' "$1 printed:" "$REPORT" "$ERRORS"
	return "$result"
}

# start_stream NAME HOST write|send ADDRESS [PERF-OPTION...]: a verified transfer that outlasts any
# wait, so a test decides when it ends. Returns once data flows.
start_stream() {
	start_job "$1" "$2" mroce perf "${@:3}" --seconds $((2 * PATIENCE)) --verify --json
	eventually reports "$2" "any(.qps[]; .pid == ${JOB[$1]} and .packets_sent > 0)"
}

# finish_stream NAME
finish_stream() {
	kill -INT "${JOB[$1]}"
	await_job "$1" 0
	is_exact
}

# stream_fails_with NAME GLOB
stream_fails_with() {
	await_job "$1" 1
	is_one_line "$ERRORS" "$2"
}
