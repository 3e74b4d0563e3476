# shellcheck shell=bash
# shellcheck disable=SC2034 # the variables are for the parts
# The labs in which scripts/bench compares mroce with its peers, and their tuning. Source
# bench-parts.sh first.

TUNED_RDMA_LAB=$MORE_LABS-tuned
TUNED_TCP_LAB=$MORE_LABS-tuned-tcp
declare -A INTERFACE=([a]=eth0 [b]=eth0) DAEMON_PID=()

mapfile -t CPUS < <(lscpu --online --parse=CPU | grep -v '^#')
ON_FIRST_CPU=(taskset --cpu-list "${CPUS[0]}")
ON_SECOND_CPU=(taskset --cpu-list "${CPUS[1]-${CPUS[0]}}")

# mroce_up LAB [MROCED-OPTION...]: starts the daemons, and the server on b, in a lab that is up.
mroce_up() {
	local host
	for host in a b; do
		start_daemon "$1" $host "${@:2}"
		DAEMON_PID[$host]=$STARTED_PID
	done
	start_perf_server "$1" b
	PERF_SERVER_PID=$STARTED_PID
}

# lab_up LAB [LAB-OPTION...]
lab_up() {
	"$LAB_SCRIPT" up "$1" "${TWIN_SHAPE[@]}" "${@:2}"
	SERVER_ADDRESS=$("$LAB_SCRIPT" address "$1" b)
}

# mroce_lab_up LAB [MROCED-OPTION...]
mroce_lab_up() {
	lab_up "$1"
	mroce_up "$@"
}

need_bbr() {
	has_bbr || die "this kernel has no TCP BBR, which mroce is compared with"
}

# rivals_up [MROCED-OPTION...]: $RDMA_LAB for mroce, and $TCP_LAB for its peers.
rivals_up() {
	need_bbr
	lab_up "$TCP_LAB"
	mroce_lab_up "$RDMA_LAB" "$@"
}

# Each CPU gets a transmit queue to itself.
steer_transmit() {
	local host queue
	for host in a b; do
		for queue in 0 1; do
			on_host "$1" $host tee /sys/class/net/eth0/queues/tx-$queue/xps_cpus >/dev/null \
				<<<"$(printf %x $((1 << ${CPUS[queue]-${CPUS[0]}})))"
		done
	done
}

# tuned_rivals_up [MROCED-OPTION...]: "host tuning" is a queue for each CPU, and a pinned engine
# thread on each.
tuned_rivals_up() {
	local lab
	for lab in "$TUNED_TCP_LAB" "$TUNED_RDMA_LAB"; do
		lab_up "$lab" --queues 2
		steer_transmit "$lab"
	done
	mroce_up "$TUNED_RDMA_LAB" --engine-cpus "${CPUS[0]},${CPUS[1]-${CPUS[0]}}" "$@"
}

# threaded_rivals_up [MROCED-OPTION...]: the same two labs, with all receiving on the first CPU.
threaded_rivals_up() {
	lab_up "$TUNED_TCP_LAB" --threaded
	lab_up "$TUNED_RDMA_LAB" --threaded
	mroce_up "$TUNED_RDMA_LAB" "$@"
}

# bare_lab_up LAB: one veth pair between the hosts, with the offloads that it is born with.
bare_lab_up() {
	local host
	lab_up "$1"
	for host in a b; do
		on_host "$1" $host ip link delete eth0
	done
	# The kernel reports carrier up to a second late when both ends have the same index.
	on_host "$1" a ip link add eth0 index 100 mtu "$TWIN_MTU" type veth \
		peer name eth0 netns "$1-b" mtu "$TWIN_MTU"
	for host in a b; do
		on_host "$1" $host ip -batch - <<-END
			address add $("$LAB_SCRIPT" address "$1" $host)/24 dev eth0
			link set eth0 up
		END
	done
}

# set_loss LAB PERCENT
set_loss() {
	"$LAB_SCRIPT" set "$1" --loss "$2"
}

# with_short_rto LAB COMMAND...: TCP's tuning for loss. It resends after a tick or two of the
# kernel's clock, in place of 200 ms.
with_short_rto() {
	local a b
	a=$("$LAB_SCRIPT" address "$1" a) b=$("$LAB_SCRIPT" address "$1" b)
	on_host "$1" a ip route add "$b" dev eth0 rto_min 1ms
	on_host "$1" b ip route add "$a" dev eth0 rto_min 1ms
	"${@:2}"
	on_host "$1" a ip route delete "$b"
	on_host "$1" b ip route delete "$a"
}

# The first line of /proc/stat, for each machine that the hosts are on.
cpu_lines() {
	head -n 1 /proc/stat
}
