# shellcheck shell=bash
# The hosts of scripts/soak, each with a daemon and a perf server.
# shellcheck disable=SC2034,SC2154 # the variables are shared with the soak's other parts

HOSTS=(a b c d e)
# The daemons of a and e live throughout, so that growth can show.
MORTALS=(b c d)
# An `ip link` attachment outlives the daemons of b.
ADOPTER=b
declare -A DATAPATH=([a]=xdp [b]=xdp [c]=udp [d]=xdp [e]=udp)
declare -A OWN_OPTIONS=([a]='--set engine_threads=2' [c]='--set engine_threads=2'
	[d]='--set engine_threads=2')
# For each QP, so that the lab's forwarding is not what runs out.
MAX_RATE=100M
SETTINGS=(--set "max_rate=$MAX_RATE")
# A sanitizer makes the daemons so slow that round trips would pass twice the usual max_rto.
[[ -z ${SANITIZE-} ]] ||
	SETTINGS+=(--set max_rto=1s --set initial_rtt=10ms --set port_probe_interval=100ms)
SANITIZER_REPORT='Sanitizer|runtime error:'
# EPOCH counts the deaths of a host's daemon and server.
declare -A DAEMON=() SERVER=() EPOCH=() ADDRESS=()

lab() {
	"$LAB_SCRIPT" "$1" "$LAB" "${@:2}"
}

# record EVENT...: for whoever reads the logs after a failure.
record() {
	printf '%s %s\n' "$EPOCHREALTIME" "$*" >>"$LOGS/events"
}

is_running() {
	kill -0 "$1" 2>/dev/null
}

# launch LOG LAB-VERB ARGUMENT...: sets STARTED_PID. Descriptor 3 may be that of bats.
launch() {
	: >>"$LOGS/$1"
	"$LAB_SCRIPT" "$2" "$LAB" "${@:3}" </dev/null >>"$LOGS/$1" 2>&1 3>&- &
	STARTED_PID=$!
}

# collect PID: sets STATUS, and keeps the shell from announcing a signal.
collect() {
	STATUS=0
	wait "$1" 2>/dev/null || STATUS=$?
}

# await WHAT COMMAND...
await() {
	local deadline=$((SECONDS + patience))
	until "${@:2}"; do
		((SECONDS <= deadline)) || fail hang "waited $patience s for $1"
		sleep 0.05
	done
}

has_ended() {
	! is_running "$1"
}

# signal_and_await PID SIGNAL
signal_and_await() {
	kill "-$2" "$1" || true
	await "process $1 to end after SIG$2" has_ended "$1"
	jobs >/dev/null
} 2>/dev/null

# check_logs FILE...
check_logs() {
	local line
	if line=$(grep -HE -m 1 "$SANITIZER_REPORT" "$@"); then
		fail "sanitizer's report" "${line//$LOGS\//}"
	elif line=$(grep -HE -m 1 "$WRONG_BYTE" "$@"); then
		fail "wrong byte" "${line//$LOGS\//}"
	fi
}

# crashed LOG: after collect.
crashed() {
	check_logs "$LOGS/$1"
	fail crash "$1 ended with status $STATUS: $(tail -n 1 "$LOGS/$1")"
}

# check_process PID LOG
check_process() {
	is_running "$1" && return
	collect "$1"
	crashed "$2"
}

check_hosts() {
	local host
	for host in "${HOSTS[@]}"; do
		check_process "${DAEMON[$host]}" "mroced-$host"
		check_process "${SERVER[$host]}" "server-$host"
	done
	check_logs "$LOGS"/mroced-* "$LOGS"/server-*
}

stats() {
	MROCE_SOCKET=/run/mroce-lab/$LAB/$1.sock timeout "$patience" "$BUILD_DIR/bin/mroce" stats --json
}

keep_stats() {
	local host
	for host in "${!DAEMON[@]}"; do
		patience=5 stats "$host" &>"$LOGS/stats-$host"
	done
}

daemon_is_up() {
	check_process "${DAEMON[$1]}" "mroced-$1"
	stats "$1" &>/dev/null
}

server_is_up() {
	check_process "${SERVER[$1]}" "server-$1"
	perf_listens "$LAB" "$1"
}

daemon_start() {
	# shellcheck disable=SC2086 # several words, or none
	launch "mroced-$1" daemon "$1" "${DATAPATH[$1]}" "${SETTINGS[@]}" \
		${OWN_OPTIONS[$1]-} "${daemon_options[@]}"
	DAEMON[$1]=$STARTED_PID
}

daemon_await() {
	await "the daemon of $1 to answer" daemon_is_up "$1"
}

# daemon_stop HOST TERM|KILL
daemon_stop() {
	local -A expected=([TERM]=0 [KILL]=137)
	signal_and_await "${DAEMON[$1]}" "$2"
	collect "${DAEMON[$1]}"
	((STATUS == expected[$2])) || crashed "mroced-$1"
}

server_start() {
	launch "server-$1" exec "$1" mroce perf serve
	SERVER[$1]=$STARTED_PID
}

server_restart() {
	signal_and_await "${SERVER[$1]}" KILL
	collect "${SERVER[$1]}"
	((STATUS == 137)) || crashed "server-$1"
	server_start "$1"
	await "the server of $1 to listen" server_is_up "$1"
}

hosts_up() {
	local host interface
	lab up --hosts ${#HOSTS[@]} --planes 2 --spines 2 --leaves 2 --queues 2
	for interface in $(lab interfaces); do
		lab exec $ADOPTER ip link set dev "$interface" xdp \
			obj "$BUILD_DIR/lib/mroce/mroce.bpf.o" sec xdp.frags
	done
	for host in "${HOSTS[@]}"; do
		daemon_start "$host"
	done
	for host in "${HOSTS[@]}"; do
		EPOCH[$host]=0
		ADDRESS[${host}4]=$(lab address "$host" 4)
		ADDRESS[${host}6]=$(lab address "$host" 6)
		daemon_await "$host"
		server_start "$host"
	done
	for host in "${HOSTS[@]}"; do
		await "the server of $host to listen" server_is_up "$host"
	done
}

# In good order, which is when LeakSanitizer speaks.
hosts_down() {
	local host
	for host in "${HOSTS[@]}"; do
		daemon_stop "$host" TERM
	done
	check_logs "$LOGS"/mroced-* "$LOGS"/server-*
}
