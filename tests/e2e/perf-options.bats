#!/usr/bin/env bats
# mroce perf's goodput over time, its set start and its profile.

# shellcheck source=lib/harness.sh
. "$BATS_TEST_DIRNAME/lib/harness.sh"

setup() {
	lab up
	hosts_up
}

@test "perf --interval: the timeline covers the run, and adds up to its bytes" {
	transfer write "$B4" --size 64K --seconds 0.2 --interval 10ms
	holds "$REPORT" '.timeline.interval_s == 0.01 and
		((.timeline.gbps | length) - .seconds / 0.01 | . > -0.001 and . < 1.001)'
	holds "$REPORT" '(.timeline.gbps | add) * 1e9 * 0.01 / 8 / .bytes | . > 0.999 and . < 1.001'
	run -0 on a mroce perf write "$B4" --seconds 0.2 --interval 0.1
	matches "$output" '*from   0.000 s * Gb/s*from   0.100 s * Gb/s*'
}

@test "perf --start-at: posts nothing before that time, and refuses one that is far off" {
	local start=$((${EPOCHREALTIME//[!0-9]/} + 500000))
	transfer write "$B4" --count 1 --interval 1 --start-at "${start}us"
	holds "$REPORT" ".timeline.start_unix_us >= $start"
	fails_with 2 '--start-at is over an hour from now; give' a mroce perf write "$B4" --start-at 5
}

@test "perf --profile: the client's QP has it, and an unknown one is refused" {
	start_stream run a write "$B4" --profile share
	holds "$(on a mroce stats --json)" '[.qps[].profile] == ["share"]'
	kill -INT "${JOB[run]}"
	await_job run 0
	fails_with 1 'profile*nonesuch' a mroce perf write "$B4" --profile nonesuch
}
