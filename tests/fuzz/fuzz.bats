#!/usr/bin/env bats
# Each fuzz target over its kept inputs, and then a short run that is the same every time.

setup() {
	# shellcheck source=../../scripts/lib/common.sh
	. "$BATS_TEST_DIRNAME/../../scripts/lib/common.sh"
	export UBSAN_OPTIONS=print_stacktrace=1
}

# replay TARGET
replay() {
	"$BUILD_DIR/fuzz/bin/$1" -timeout=20 "$BATS_TEST_DIRNAME/inputs/$1/"*
}

# mutate TARGET RUNS LEAST-EDGES: the floor fails a target that no longer gets past its set-up.
mutate() {
	mkdir "$BATS_TEST_TMPDIR/corpus"
	run "$BUILD_DIR/fuzz/bin/$1" -seed=1 -runs="$2" -max_len=512 -timeout=20 -use_cmp=0 \
		-use_memmem=0 -reload=0 -artifact_prefix="$BATS_TEST_TMPDIR/" \
		"$BATS_TEST_TMPDIR/corpus" "$BATS_TEST_DIRNAME/inputs/$1"
	grep -vE 'NEW|REDUCE' <<<"$output"
	((status == 0))
	[[ $output =~ DONE\ +cov:\ ([0-9]+) ]]
	((BASH_REMATCH[1] >= $3))
}

@test "packet__kept_inputs" {
	replay packet
}

@test "packet__fixed_seed" {
	mutate packet 2000 1500
}

@test "handshake__kept_inputs" {
	replay handshake
}

@test "handshake__fixed_seed" {
	mutate handshake 1000 1200
}

@test "control__kept_inputs" {
	replay control
}

@test "control__fixed_seed" {
	mutate control 800 1800
}

# A user with no mapping can make no namespace. The outer one keeps a broken guard harmless.
@test "daemon_targets__refuse_to_run_without_a_namespace" {
	unshare --user --net true || skip "there are no user namespaces here"
	for target in handshake control; do
		run unshare --user --net "$BUILD_DIR/fuzz/bin/$target" -runs=0
		((status == 1))
		[[ $output == *"refusing to run"* ]]
	done
}
