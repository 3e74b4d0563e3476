#!/usr/bin/env bats
# A few seconds of scripts/soak. tests/soak shows that it can fail.

@test "soak: passes through loss, a link's flap, and a client's and a daemon's death" {
	run timeout 400 "$BATS_TEST_DIRNAME/../../scripts/soak" --seconds 3 --seed 1
	echo "$output"
	((status == 0))
	[[ $output == *'injected: 1 daemons killed'*'passed: no wrong byte'* ]]
}
