#!/usr/bin/env bats
# docs/conformance.md is true, and its script notices each way in which it could stop being so.

bats_require_minimum_version 1.5.0

# shellcheck source=../../scripts/lib/common.sh
. "$BATS_TEST_DIRNAME/../../scripts/lib/common.sh"

setup() {
	cd "$BATS_TEST_TMPDIR" || return
	cp "$BATS_TEST_DIRNAME/evidence.txt" "$PROJECT_ROOT/docs/conformance.md" .
	"$BUILD_DIR/bin/mroce" conform run --list --json >cases.json
}

# shellcheck disable=SC2120 # `run` passes them
conformance() {
	"$PROJECT_ROOT/scripts/conformance" --evidence evidence.txt --cases cases.json \
		--page conformance.md "$@"
}

# change_cases FILTER
change_cases() {
	local changed
	changed=$(jq "$1" cases.json)
	echo "$changed" >cases.json
}

# is_refused_with WORDS
is_refused_with() {
	run -1 conformance --check
	[[ $output == *"$1"* ]]
}

@test "page: is up to date, and every MUST has its case or test" {
	"$PROJECT_ROOT/scripts/conformance" --check
}

@test "page: a change to it is noticed, and undone" {
	echo >>conformance.md
	is_refused_with 'out of date'
	conformance
	cmp conformance.md "$PROJECT_ROOT/docs/conformance.md"
}

@test "cases: may name only requirements" {
	change_cases '.cases[0].shows += ["no-such-thing"]'
	is_refused_with 'names no-such-thing, which is no requirement'
}

@test "cases: a MUST that has none is refused, or admitted on the page" {
	change_cases '.cases[].shows -= ["crc-drop"]'
	is_refused_with 'crc-drop is a MUST that can be seen from outside, and has no case'
	echo 'unshown crc-drop' >>evidence.txt
	conformance
	grep -q 'have no case yet.*crc-drop' conformance.md
	grep -q '^| .crc-drop.*not yet shown' conformance.md
}

@test "evidence: admits no more than is lacking" {
	echo 'unshown crc-drop' >>evidence.txt
	is_refused_with 'crc-drop lacks no case'
}

@test "evidence: names only tests that exist, by their whole names" {
	sed -i 's/max_flow_window__of_128/max_flow_window__of_12/; s/reach the wire$/reach/' evidence.txt
	is_refused_with "tests/unit/core/tuning.c has no test 'max_flow_window__of_12'"
	[[ $output == *"tests/e2e/wire.bats has no test 'settings: "* ]]
}

@test "evidence: a MUST inside needs a test" {
	sed -i '/max_flow_window__of_128/d' evidence.txt
	is_refused_with 'fwnd-max-128 is a MUST, and has no test'
}

@test "evidence: slips are named" {
	printf '%s\n' 'no-such-thing psp: met' 'crc-drop: missing' >>evidence.txt
	is_refused_with 'evidence.txt names no-such-thing'
	[[ $output == *'has psp twice'* && $output == *'crc-drop needs a note'* ]]
	echo 'op-send: perhaps' >>evidence.txt
	is_refused_with 'wrong line: op-send: perhaps'
}
