#!/usr/bin/env bats
# Debian's Open MPI on four hosts, through libfabric's verbs provider and RxM.

# shellcheck source=lib/harness.sh
. "$BATS_TEST_DIRNAME/lib/harness.sh"
# shellcheck source=../../scripts/lib/mpi.sh
. "$PROJECT_ROOT/scripts/lib/mpi.sh"

ROUNDS=2
# The sizes in docs/examples/mpi/collectives.c, with the round that it does not time.
BYTES=$(((1 + ROUNDS) * (8 + (4 << 10) + (64 << 10) + (1 << 20))))
# A rank checks one part of an all-reduce, and four of an all-to-all.
VERDICT="all $((4 * (1 + 4) * BYTES / 8)) elements on 4 ranks were right"
# No algorithm brings it fewer than one part of the first, and three of the second.
LEAST_RECEIVED=$(((1 + 3) * BYTES))

# cluster_up xdp|udp [LAB-OPTION...]
cluster_up() {
	local host
	publish_build
	lab up --hosts 4 --spines 4 "${@:2}"
	for host in "${MPI_HOSTS[@]}"; do
		daemon_up_with "$host" "$1" "${MPI_DAEMON_OPTIONS[@]}"
	done
	mpi_up "$LAB"
}

# is_carried FILTER [RUN-OPTION...]: the filter is for each host's counters.
is_carried() {
	local host report
	report=$(collectives_over_mroce "$LAB" $ROUNDS "${@:2}")
	matches "$report" "operation *$VERDICT"
	for host in "${MPI_HOSTS[@]}"; do
		has_counted "$host" ".rx_bytes >= $LEAST_RECEIVED and .reads_served > 0 and $1"
	done
}

@test "collectives: are right with no loss" {
	cluster_up xdp
	is_carried '.naks_sent == 0'
}

@test "collectives: are right with --remap, under loss and reordering" {
	cluster_up xdp --loss 1 --reorder 5
	is_carried '.rx_retransmit_needed > 0 and .rx_data_kernel > .rx_data_daemon' --remap
}

@test "collectives: are right when not even the daemons are root" {
	cluster_up udp --loss 1
	is_carried '.rx_retransmit_needed > 0 and .rx_data_kernel == 0'
}

@test "mpirun: gives each rank a host of its own and no privilege, and never falls back on TCP" {
	cluster_up udp
	# shellcheck disable=SC2016 # for the ranks
	matches "$(mpi_run "$LAB" sh -c 'echo $(hostname) $(id -u) $(ip netns identify)' | sort | xargs)" \
		"host-a 65534 $LAB-a host-b 65534 $LAB-b host-c 65534 $LAB-c host-d 65534 $LAB-d"
	run ! mpi_run "$LAB" "${MPI_OVER_VERBS[@]}" --mca odls_base_sigkill_timeout 0 \
		"$PUBLIC/examples/mpi/collectives" 1
	matches "$output" '*PML cm cannot be selected*'
}

@test "demo: prints both times for each size, and counters that show who carried the data" {
	run --separate-stderr -0 "$PROJECT_ROOT/scripts/demo" mpi --rounds $ROUNDS
	matches "$output" "*Over mroce, $VERDICT.*Over TCP, $VERDICT.*"
	matches "$(grep -cE '^all-(reduce|to-all) +[0-9]+( +[0-9]+\.[0-9]{3}){4}$' <<<"$output")" 8
	matches "$(awk "/^[a-d] / && \$2 >= $LEAST_RECEIVED && \$5 > 0 { printf \$1 }" <<<"$output")" abcd
}
