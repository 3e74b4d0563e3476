# shellcheck shell=bash
# The conformance kit, as nobody: its agent on b, and its runner on a.
# shellcheck disable=SC2034 # the variables are for the tests

# shellcheck source=harness.sh
. "$BATS_TEST_DIRNAME/lib/harness.sh"

# kit_up LAB-OPTION...: sets SCRATCH, where the runner can write, and CONFORM, which runs the kit.
kit_up() {
	publish_build
	SCRATCH=$PUBLIC/scratch
	install -d -o "$NOBODY" "$SCRATCH"
	CONFORM=("${AS_NOBODY[@]}" --chdir="$SCRATCH" "$PUBLIC/bin/mroce" conform)
	lab up "$@"
}

# agent_up ADDRESS [OPTION...]
agent_up() {
	start_job agent b "${CONFORM[@]}" agent --listen "$@"
	eventually grep -q '^listening on' "$BATS_TEST_TMPDIR/agent.out"
}

# conform STATUS ARGUMENT...: sets REPORT and ERRORS.
conform() {
	local status=0
	REPORT=$(on a "${CONFORM[@]}" run "${@:2}" 2>"$BATS_TEST_TMPDIR/run.err") || status=$?
	ERRORS=$(<"$BATS_TEST_TMPDIR/run.err")
	((status == $1)) && return 0
	echo "mroce conform run ${*:2} should have exited with $1, not $status"
	jq .failures <<<"$REPORT" 2>/dev/null || echo "$REPORT"
	echo "$ERRORS"
	return 1
}
