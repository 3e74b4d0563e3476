# shellcheck shell=bash
# shellcheck disable=SC2034 # the variables are for the runs
# Puts two real hosts in the place of every lab of scripts/bench, by replacing the functions that
# reach a lab. Source it last, and then call meet_hosts.

declare -gA REMOTE_NAME=() REMOTE_FOLDER=() TETHER=()
REMOTE_SHELL=()
REMOTE_BUILD=''
REMOTE_SCRATCH=''
REMOTE_DATAPATHS=()
# The lab's pinning suits two hosts that share two cores.
ON_FIRST_CPU=(env)
ON_SECOND_CPU=(env)
SWEEP_DATAPATHS=()

# For the host's shell: runs the arguments until they end, or standard input does. So a process is
# ended by its parent, and also when the connection breaks.
# shellcheck disable=SC2016
TETHERED='exec 3<&0; "$@" </dev/null 3<&- & job=$!;
	{ read -r _ <&3; kill $job; } >/dev/null 2>&1 & watcher=$!;
	wait $job; status=$?; kill $watcher 2>/dev/null; exit $status'

# quoted WORD...: for any POSIX shell, which printf %q is not.
quoted() {
	local word
	for word; do
		printf "'%s' " "${word//\'/\'\\\'\'}"
	done
}

# remotely HOST COMMAND...
remotely() {
	local words=(env) path=''
	[[ -z $REMOTE_BUILD ]] || path=$REMOTE_BUILD/bin:$REMOTE_BUILD/bench:
	[[ ! -v REMOTE_FOLDER[$1] ]] || words+=("MROCE_SOCKET=${REMOTE_FOLDER[$1]}/mroced.sock")
	# shellcheck disable=SC2016 # for the host's shell
	"${REMOTE_SHELL[@]}" "${REMOTE_NAME[$1]}" "$(quoted "${words[@]}" \
		sh -c 'PATH=$0$PATH:/usr/sbin:/sbin; exec "$@"' "$path" "${@:2}")"
}

on_host() {
	remotely "${@:2}" </dev/null
}

host_log() {
	echo "$REMOTE_SCRATCH/$2-$3.log"
}

# Keeps its output open while the file and this script are there. It waits without forking, since
# this machine may be one of the hosts.
hold_tether() {
	while [[ -e $1 ]] && kill -0 $$; do
		read -rt 0.02 <>"$REMOTE_SCRATCH/silence" || true
	done 2>/dev/null
}

launch_on_host() {
	local tether
	tether=$(mktemp "$REMOTE_SCRATCH/tether.XXXXXX")
	remotely "$2" sh -c "$TETHERED" sh "${@:4}" < <(hold_tether "$tether" 3>&-) >"$3" 2>&1 3>&- &
	STARTED_PID=$!
	TETHER[$STARTED_PID]=$tether
}

stop_on_host() {
	local pid
	for pid; do
		rm -f "${TETHER[$pid]}"
		unset "TETHER[$pid]"
	done
	wait "$@" || true
}

cpu_lines() {
	on_host '' a head -n 1 /proc/stat
	on_host '' b head -n 1 /proc/stat
}

# rivals_up [MROCED-OPTION...]
rivals_up() {
	local host
	for host in a b; do
		[[ ! -v REMOTE_FOLDER[$host] ]] || start_on_host '' $host mroced daemon_answers \
			mroced --iface "${INTERFACE[$host]}" "$@"
		REMOTE_DATAPATHS+=("$(on_host '' $host mroce stats --json | jq -er .datapath)")
	done
	start_perf_server '' b
}

labs_down() {
	[[ -z $REMOTE_SCRATCH ]] || rm -f "$REMOTE_SCRATCH"/tether.*
	((${#TETHER[@]} == 0)) || stop_on_host "${!TETHER[@]}"
}

leave_hosts() {
	local host
	labs_down
	for host in "${!REMOTE_FOLDER[@]}"; do
		on_host '' "$host" rm -rf "${REMOTE_FOLDER[$host]}"
	done
	[[ -z $REMOTE_SCRATCH ]] || rm -rf "$REMOTE_SCRATCH"
}

# missing_on HOST PROGRAM...: prints those that it lacks.
missing_on() {
	# shellcheck disable=SC2016 # for the host's shell
	on_host '' "$1" sh -c 'for name; do command -v $name >/dev/null || printf "%s " $name; done' \
		sh "${@:2}"
}

# lack PEER HOST WHAT
lack() {
	has_peer "$1" || return 0
	LACKING[$1]=1
	skip "${ALGORITHM_NAMES[$1]:+TCP }${ALGORITHM_NAMES[$1]-$1}: ${REMOTE_NAME[$2]} $3"
}

# find_peers HOST
find_peers() {
	local missing algorithm allowed copy="run 'make peers', and see --remote-build"
	missing=" $(missing_on "$1" iperf3 ucx_perftest tcp_pingpong fabric_stream)"
	# shellcheck disable=SC2016 # for the host's shell
	allowed=$(on_host '' "$1" sh -c '[ "$(id -u)" = 0 ] && list=available || list=allowed
		cat /proc/sys/net/ipv4/tcp_${list}_congestion_control')
	for algorithm in bbr cubic; do
		[[ $missing != *" iperf3 "* ]] || lack $algorithm "$1" "has no iperf3"
		[[ " $allowed " == *" $algorithm "* ]] ||
			lack $algorithm "$1" "does not offer it to this user; try modprobe tcp_$algorithm"
	done
	[[ $missing != *" ucx_perftest "* ]] || lack ucx "$1" "has no ucx_perftest, of ucx-utils"
	[[ $missing != *" tcp_pingpong "* ]] || lack pingpong "$1" "has no tcp_pingpong; $copy"
	[[ $missing != *" fabric_stream "* ]] || lack libfabric "$1" "has no fabric_stream; $copy"
	# With no arguments, it prints its usage unless a library is missing.
	[[ $(on_host '' "$1" fabric_stream 2>&1) == usage:* ]] ||
		lack libfabric "$1" "cannot run fabric_stream; install libfabric1"
}

# check_host HOST [MROCED-OPTION...]: sets SERVER_ADDRESS to its address.
check_host() {
	local name=${REMOTE_NAME[$1]} interface=${INTERFACE[$1]} missing
	missing=$(missing_on "$1" mroce mroced ip ss timeout) ||
		die "cannot run a command on $name with '${REMOTE_SHELL[*]}'"
	[[ -z $missing ]] || die "$name lacks ${missing% }; install mroce and iproute2, or see --remote-build"
	SERVER_ADDRESS=$(on_host '' "$1" ip -json -4 address show dev "$interface" |
		jq -er '.[0].addr_info[0].local') || die "$name has no $interface with an IPv4 address"
	if daemon_answers '' "$1"; then
		(($# == 1)) || die "$name has a daemon, which --set cannot reach; stop it first"
		note "using the daemon that runs on $name"
	else
		REMOTE_FOLDER[$1]=$(on_host '' "$1" mktemp -d /tmp/mroce-bench.XXXXXX)
	fi
	find_peers "$1"
}

# meet_hosts A,B INTERFACE[,INTERFACE] REMOTE-SHELL REMOTE-BUILD [MROCED-OPTION...]: the caller
# sees to leave_hosts.
meet_hosts() {
	local port
	REMOTE_NAME=([a]=${1%,*} [b]=${1#*,})
	INTERFACE=([a]=${2%,*} [b]=${2#*,})
	read -ra REMOTE_SHELL <<<"$3"
	REMOTE_BUILD=$4
	REMOTE_SCRATCH=$(mktemp -d)
	mkfifo "$REMOTE_SCRATCH/silence"
	check_host a "${@:5}"
	check_host b "${@:5}"
	for port in "$PERF_PORT" "$IPERF_PORT" $((IPERF_PORT + 1)) "$PEER_PORT"; do
		! is_listening '' b "$port" || die "TCP port $port is in use on ${REMOTE_NAME[b]}"
	done
}

describe_hosts() {
	jq -n '$ARGS.positional | [(0, 1) as $i
		| {name: .[$i], interface: .[2 + $i], datapath: .[4 + $i]}]' --args \
		"${REMOTE_NAME[a]}" "${REMOTE_NAME[b]}" "${INTERFACE[a]}" "${INTERFACE[b]}" \
		"${REMOTE_DATAPATHS[@]}"
}
