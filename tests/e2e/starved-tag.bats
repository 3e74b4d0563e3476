#!/usr/bin/env bats
# A tag whose Sends find no receive holds up no other, and goes on when it gets some.

# shellcheck source=lib/harness.sh
. "$BATS_TEST_DIRNAME/lib/harness.sh"

# passes_starved_tag OPERATION PERF-OPTION...: perf fails unless the starved tag's Sends all wait
# to the end of the run, and then all arrive.
passes_starved_tag() {
	local earlier
	earlier=$(counters b)
	transfer "$1" "$B4" --starved-tag --count 200 "${@:2}"
	holds "$REPORT" '.messages == 200 and .resume_p50_us > 0 and .resume_p50_us <= .resume_max_us'
	has_counted b '.brnrs_sent > 0 and .rnr_cancels_sent > 0' "$earlier"
}

passes_with_every_operation() {
	passes_starved_tag write --size 100001
	passes_starved_tag send --size 100001
	passes_starved_tag send --size 5000 --memory ordinary
	passes_starved_tag read --size 100001
	passes_starved_tag atomic
}

@test "xdp: every operation passes a starved tag, with loss" {
	lab up --loss 2
	hosts_up --datapath xdp
	passes_with_every_operation
}

@test "udp: every operation passes a starved tag, with loss" {
	lab up --loss 2
	hosts_up --datapath udp
	passes_with_every_operation
}

@test "long backoff: posting a receive ends the sender's wait" {
	lab up
	hosts_up --set rnr_backoff=15
	run -0 on a mroce perf write "$B4" --starved-tag --count 20 --verify
	matches "$output" '*starved tag*p50 * us, max * us*verified*every byte*'
	has_counted a '.brnrs_received > 0 and .rnr_cancels_received > 0'
}
