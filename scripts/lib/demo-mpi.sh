# shellcheck shell=bash
# scripts/demo mpi. Source common.sh, packages.sh, hosts.sh, twins.sh and mpi.sh first.

MPI_ROUNDS=20
MPI_FABRIC=(--hosts 4 --spines 4 --loss 1 --link spines --rate 200M)

mpi_labs_down() {
	labs_down
	rm -rf "$PUBLIC"
}

mpi_labs_up() {
	local lab host
	publish_build
	for lab in "$RDMA_LAB" "$TCP_LAB"; do
		"$LAB_SCRIPT" up "$lab" "${TWIN_SHAPE[@]}" "${MPI_FABRIC[@]}"
		mpi_up "$lab"
	done
	for host in "${MPI_HOSTS[@]}"; do
		start_daemon "$RDMA_LAB" "$host" --datapath xdp "${MPI_DAEMON_OPTIONS[@]}"
	done
}

# show_times MROCE-OUTPUT TCP-OUTPUT
show_times() {
	local row='%-10s %8s  %10s %10s  %10s %10s\n'
	# shellcheck disable=SC2059 # the format is ours
	printf "$row" '' '' mroce mroce TCP TCP operation bytes 'median ms' 'mean ms' 'median ms' 'mean ms'
	paste <(grep ^all- <<<"$1") <(grep ^all- <<<"$2") |
		awk -v row="$row" '{ printf row, $1, $2, $3, $4, $7, $8 }'
	printf '\nOver mroce, %s.\nOver TCP, %s.\n\n' "${1##*$'\n'}" "${2##*$'\n'}"
}

show_counters() {
	local host row='%-4s  %15s  %10s  %12s  %14s  %12s\n'
	printf "What mroce's daemons counted:\n\n"
	# shellcheck disable=SC2059
	printf "$row" host 'bytes placed' messages 'Reads served' 'packets resent' 'out of order'
	for host in "${MPI_HOSTS[@]}"; do
		on_host "$RDMA_LAB" "$host" mroce stats --json |
			jq '.counters | .rx_bytes, .rx_messages, .reads_served, .retransmits, .rx_out_of_order' |
			xargs printf "$row" "$host"
	done
}

# demo_mpi [--rounds N]
demo_mpi() {
	local rounds=${2-$MPI_ROUNDS} mroce tcp
	[[ $# == 0 || $# == 2 && $1 == --rounds && $2 =~ ^[1-9][0-9]?$ ]] ||
		die "mpi takes only --rounds N, from 1 to 99; see scripts/demo --help"
	need_root "make the fabric"
	install_packages build lab mpi
	note "building"
	build_project all mpi
	on_exit mpi_labs_down
	mpi_labs_up

	printf '\nOpen MPI on four hosts, as the user nobody: %s rounds of each size. There are four\n' "$rounds"
	printf 'paths of 200 Mb/s between any two hosts, and 1%% of packets are lost. The four\n'
	printf 'ranks and their daemons share %s cores, and wait for each other.\n\n' "$(nproc)"
	mroce=$(collectives_over_mroce "$RDMA_LAB" "$rounds") || die "the run over mroce failed: $mroce"
	tcp=$(collectives_over_tcp "$TCP_LAB" "$rounds") || die "the run over TCP failed: $tcp"
	show_times "$mroce" "$tcp"
	show_counters
}
