# shellcheck shell=bash
# The part of scripts/bench that kills daemons. Source bench-parts.sh and faults.sh first.

faults_up() {
	FAULTS_OPTIONS=("$@")
	build_project "${BUILD:-build}/e2e/faults"
	"$LAB_SCRIPT" up "$RDMA_LAB" --queues 4
	"$LAB_SCRIPT" up "$SECOND_LAB" --queues 4
}

# fault_times NAME LAB own|adopted|udp TEST-PATTERN
fault_times() {
	local tap value name
	tap=$(QPS=4096 PIECES=256 run_faults "${@:2}" "${FAULTS_OPTIONS[@]}") || die "$tap"
	while read -r value _ name; do
		sample "$1, $name" ms "$value"
	done < <(sed -n 's/^# time: //p' <<<"$tap")
}

faults_round() {
	local pattern
	for pattern in 'killed__ends_every_way_of_waiting' 'successor__*'; do
		fault_times XDP "$RDMA_LAB" own "$pattern"
		fault_times UDP "$RDMA_LAB" udp "$pattern"
		fault_times adopted "$SECOND_LAB" adopted "$pattern"
	done
}
