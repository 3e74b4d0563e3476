#!/usr/bin/env bats
# The oldest kernel that mroce supports, whose AF_XDP cannot carry a frame of several buffers.

# shellcheck source=lib/harness.sh
. "$BATS_TEST_DIRNAME/lib/harness.sh"

@test "Linux 6.1: QP MTU falls to 2048, stats says why, and transfers are exact" {
	[[ $(uname -m) == x86_64 ]] || skip "the guest needs an x86-64 machine"
	script=$BATS_TEST_DIRNAME/lib/in-guest.sh
	results=$("$PROJECT_ROOT/scripts/guest" --kernel 6.1 --timeout "$PATIENCE" --file "$script" \
		--file "$BUILD_DIR/bin" --file "$BUILD_DIR/lib" --file "$BUILD_DIR/e2e/api" \
		-- sh "$script" "$BUILD_DIR/bin")
	results=$(jq --slurp . <<<"$results")
	holds "$results" 'length == 3'
	holds "$results" '.[:2] | all(.verified == true and .messages == 8 and .mtu == 2048)'
	holds "$results" '.[2].interfaces[0] | .link_mtu == 4200 and .max_qp_mtu == 2048 and
		(.max_qp_mtu_reason | test("multi-buffer before Linux 6.6"))'
	holds "$results" '.[2].counters.rx_data_kernel >= 2 * 8 * 128'
}
