# shellcheck shell=bash
# Debian's own verbs programs under mroce run, as nobody: a server on b and its client on a.
# shellcheck disable=SC2034 # the variables are for the tests

# shellcheck source=harness.sh
. "$BATS_TEST_DIRNAME/lib/harness.sh"

DAEMON_PORT=2766
RUN_OPTIONS=()
declare -gA CLIENTS=() COUNTED=() SAID=()

# programs_up xdp|udp [LAB-OPTION...]
programs_up() {
	publish_build
	prepare_mroce_run
	lab up "${@:2}"
	daemon_up_with a "$1"
	daemon_up_with b "$1"
}

# start_program NAME HOST PROGRAM [ARGUMENT...]
start_program() {
	start_job "$1" "$2" "${AS_NOBODY[@]}" "${MROCE_RUN[@]}" "${RUN_OPTIONS[@]}" "${@:3}"
}

# program HOST STATUS PROGRAM [ARGUMENT...]: sets REPORT and ERRORS.
program() {
	start_program alone "$1" "${@:3}"
	await_job alone "$2"
}

# add_pair NAME 'SERVER-COMMAND' 'CLIENT-COMMAND' [ARGUMENT...]: starts the server.
# shellcheck disable=SC2086 # several words
add_pair() {
	CLIENTS[$1]="$3 ${*:4}"
	start_program "$1-b" b $2 "${@:4}"
}

# On TCP or through RDMA CM. One that has died is for await_job to report.
servers_listen() {
	local name sockets
	for name in "${!CLIENTS[@]}"; do
		! is_gone "${JOB[$name-b]}" || return 0
	done
	sockets=$(on b ss -Hltn "sport != $DAEMON_PORT" | wc -l)
	reports b ".in_use.listeners + $sockets == ${#CLIENTS[@]}"
}

# Runs those that were added, all at once. Each end must succeed with no complaint from mroce, and
# its output is left in SAID[NAME-HOST].
# shellcheck disable=SC2086
run_pairs() {
	local name host
	eventually servers_listen
	COUNTED=([a]=$(counters a) [b]=$(counters b))
	for name in "${!CLIENTS[@]}"; do
		echo "$name: mroce run ${RUN_OPTIONS[*]} ${CLIENTS[$name]}"
		start_program "$name-a" a ${CLIENTS[$name]}
	done
	for name in "${!CLIENTS[@]}"; do
		for host in a b; do
			await_job "$name-$host" 0
			[[ $ERRORS != *mroce:* ]]
			SAID[$name-$host]=$REPORT$'\n'$ERRORS
		done
	done
	CLIENTS=()
}

# pair 'SERVER-COMMAND' 'CLIENT-COMMAND' [ARGUMENT...]: alone, under the name "pair".
pair() {
	add_pair pair "$@"
	run_pairs
}

# pairs_counted HOST FILTER: over the last run.
pairs_counted() {
	has_counted "$1" "$2" "${COUNTED[$1]}"
}

# both_said GLOB: anywhere in the output.
both_said() {
	matches "${SAID[pair-a]}" "*$1*" && matches "${SAID[pair-b]}" "*$1*"
}

# both_counted FILTER
both_counted() {
	pairs_counted a "$1" && pairs_counted b "$1"
}

# Tests send enough packets to be sure of losing some.
has_repaired_loss() {
	has_counted a '.rx_retransmit_needed > 0' && has_counted b '.rx_retransmit_needed > 0'
}
