# shellcheck shell=bash
# Open MPI on a lab's hosts, as nobody, with one rank on each. Source common.sh and hosts.sh first,
# and call publish_build.

MPI_HOSTS=(a b c d)
MPI_SECONDS=120 # only a run that hangs takes this long

# Debian's configuration turns the OFI MTL off. With cm named, a run fails where it would otherwise
# fall back on TCP.
MPI_OVER_VERBS=(--mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include verbs)
MPI_OVER_TCP=(--mca pml ob1 --mca btl 'self,tcp')
# The hosts share this machine's cores, and their ranks and daemons do not know it.
MPI_IN_LAB=(--bind-to none --mca mpi_yield_when_idle 1)
# shellcheck disable=SC2034 # for those who start the daemons
MPI_DAEMON_OPTIONS=(--set spin=10us)

mpi_folder() {
	echo "$PUBLIC/mpi-$1"
}

# mpi_login LAB HOST: sets LOGIN to the words that run a command there as nobody. Open MPI takes
# hosts of one name for one machine, so each gets its own, and shares no memory and no files.
mpi_login() {
	local home
	home=$(mpi_folder "$1")/$2
	# shellcheck disable=SC2016 # for the inner shell
	LOGIN=(unshare --uts --ipc --mount
		sh -ec 'hostname "$0"; mount -t tmpfs none /dev/shm; exec "$@"' "host-$2"
		"${AS_NOBODY[@]}" HOME="$home" TMPDIR="$home")
}

# mpi_up LAB: starts the shells for mpi-agent.sh, which end with the lab.
mpi_up() {
	local folder host pipe
	folder=$(mpi_folder "$1")
	install -d -m 755 "$folder"
	install -m 755 "$PROJECT_ROOT/scripts/lib/mpi-agent.sh" "$folder"
	for host in "${MPI_HOSTS[@]}"; do
		install -d -m 700 -o "$NOBODY" "$folder/$host"
		pipe=$folder/$("$LAB_SCRIPT" address "$1" "$host").pipe
		mkfifo -m 600 "$pipe"
		chown "$NOBODY" "$pipe"
		mpi_login "$1" "$host"
		# shellcheck disable=SC2016
		start_on_host "$1" "$host" mpi true "${LOGIN[@]}" sh -c 'exec sh <>"$0"' "$pipe"
	done
}

# mpi_run LAB MPIRUN-ARGUMENT...: from the first host.
mpi_run() {
	local host addresses=''
	for host in "${MPI_HOSTS[@]}"; do
		addresses+=,$("$LAB_SCRIPT" address "$1" "$host")
	done
	mpi_login "$1" "${MPI_HOSTS[0]}"
	on_host "$1" "${MPI_HOSTS[0]}" "${LOGIN[@]}" timeout --foreground --kill-after 5 "$MPI_SECONDS" \
		mpirun --host "${addresses#,}" --mca plm_rsh_agent "$(mpi_folder "$1")/mpi-agent.sh" \
		"${MPI_IN_LAB[@]}" "${@:2}" </dev/null
}

# collectives_over_mroce LAB ROUNDS [RUN-OPTION...]
collectives_over_mroce() {
	prepare_mroce_run
	mpi_run "$1" "${MPI_OVER_VERBS[@]}" \
		"${MROCE_RUN[@]}" "${@:3}" "$PUBLIC/examples/mpi/collectives" "$2"
}

# collectives_over_tcp LAB ROUNDS
collectives_over_tcp() {
	mpi_run "$1" "${MPI_OVER_TCP[@]}" "$PUBLIC/examples/mpi/collectives" "$2"
}
