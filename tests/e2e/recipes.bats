#!/usr/bin/env bats
# The recipes of docs/bpftool.md, as they stand on the page.

# shellcheck source=lib/harness.sh
. "$BATS_TEST_DIRNAME/lib/harness.sh"

# Leaves the set-up in 0.sh, and each recipe in N.sh with its sample of output in N.json.
extract_recipes() {
	awk -v folder="$BATS_TEST_TMPDIR" '
		/^```sh$/ { file = folder "/" count++ ".sh"; next }
		/^```json$/ { file = folder "/" count - 1 ".json"; next }
		/^```$/ { file = "" }
		file { print >file }' "$PROJECT_ROOT/docs/bpftool.md"
}

# run_recipe FILE: on a. Prints an array.
run_recipe() {
	on a bash -euo pipefail -c "$(cat "$BATS_TEST_TMPDIR/0.sh" "$1")" | jq -sc .
}

@test "bpftool: every recipe prints what the page shows, with the daemon stopped" {
	lab up
	hosts_up --set max_rate=20M
	start_stream run a read "$B4" --qps 2 --size 16K --depth 1
	keeps_delivering a
	local numbers sample printed all=''
	numbers=$(stats a | jq -c '[.qps[].number] | sort')
	freeze "${DAEMON[a]}"
	extract_recipes
	for sample in "$BATS_TEST_TMPDIR"/*.json; do
		printed=$(run_recipe "${sample%.json}.sh")
		holds "$printed" "length > 0 and all(map_values(type) == ($(<"$sample") | map_values(type)))"
		all+=$printed
	done
	matches "$(jq -s length <<<"$all")" "$(($(grep -c '^```sh$' "$PROJECT_ROOT/docs/bpftool.md") - 1))"
	holds "$(jq -sc add <<<"$all")" "(map(.number // empty) | sort) == $numbers and
		(map(.qp // empty) | unique) == $numbers and any(.udp_port == 2766) and
		any(.counter == \"rx_data\") and (map(.tag // empty) | length) == 2"
}
