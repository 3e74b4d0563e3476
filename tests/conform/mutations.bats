#!/usr/bin/env bats
# The mutations still fit the code and the cases. Running them is left to scripts/mutate.

bats_require_minimum_version 1.5.0

# shellcheck source=../../scripts/lib/common.sh
. "$BATS_TEST_DIRNAME/../../scripts/lib/common.sh"
# shellcheck source=../../scripts/lib/mutations.sh
. "$PROJECT_ROOT/scripts/lib/mutations.sh"

# write_mutation LINE...: named x, of user/x.c in a tree of the test's own.
write_mutation() {
	mkdir -p "$BATS_TEST_TMPDIR/user"
	printf '%s\n' 'one()' '	a("\n");' 'two()' '	a("\n");' '	a("\n");' >"$BATS_TEST_TMPDIR/user/x.c"
	printf '%s\n' 'name: x' 'case: y' 'file: user/x.c' "$@" >"$BATS_TEST_TMPDIR/list"
}

apply() {
	read_mutations "$BATS_TEST_TMPDIR"
	print_mutated x "$BATS_TEST_TMPDIR"
}

# is_refused_with WORDS LINE...
is_refused_with() {
	write_mutation "${@:2}"
	run -1 apply
	[[ $output == *"$1"* ]]
}

@test "mutations: each one applies" {
	"$PROJECT_ROOT/scripts/mutate" --check
}

@test "mutations: each one names a case that exists" {
	local cases name
	cases=$("$BUILD_DIR/bin/mroce" conform run --list --json | jq -r '.cases[].name')
	read_mutations "$BATS_TEST_DIRNAME/mutations"
	for name in "${MUTATIONS[@]}"; do
		grep -qxF "${MUTATION[$name.case]}" <<<"$cases" ||
			die "${MUTATION[$name.place]}: there is no case '${MUTATION[$name.case]}'"
	done
}

@test "format: 'after' picks the first such line below it, and nothing else changes" {
	write_mutation 'after: two()' 'old: a("\n");' 'new: b(&c, "\t");'
	run -0 apply
	[[ $output == "$(printf '%s\n' 'one()' '	a("\n");' 'two()' 'b(&c, "\t");' '	a("\n");')" ]]
}

@test "format: a line that is missing or in doubt is refused, and so are slips" {
	is_refused_with 'has 0 lines' 'old: three()' 'new:'
	is_refused_with 'has 3 lines' 'old: a("\n");' 'new:'
	is_refused_with 'has 0 lines' 'after: two()' 'old: one()' 'new:'
	is_refused_with 'changes nothing' 'old: one()' 'new: one()'
	is_refused_with "has no 'new:'" 'old: one()'
	is_refused_with 'is already at' 'old: one()' 'new:' 'name: x'
	is_refused_with "'olde:' is none of" 'olde: one()'
}
