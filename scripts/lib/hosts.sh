# shellcheck shell=bash
# Running mroce and TCP on a lab's hosts. Source common.sh first. What is started here ends with
# its lab, and logs to a file beside its host's socket.

LAB_SCRIPT=$PROJECT_ROOT/scripts/lab
PERF_PORT=2767
IPERF_PORT=5201
PUBLIC=''
NOBODY=65534
# The words that run a command with no privilege.
# shellcheck disable=SC2034 # for those who source this file
AS_NOBODY=(setpriv --reuid "$NOBODY" --regid "$NOBODY" --clear-groups --inh-caps=-all env --chdir=/)

# Copies the programs to $PUBLIC, since the checkout may be closed to other users. So may $TMPDIR.
publish_build() {
	PUBLIC=$(mktemp -d /tmp/mroce-public.XXXXXX)
	cp -R "$BUILD_DIR"/{bin,lib,examples} "$PUBLIC"
	[[ ! -d $BUILD_DIR/e2e ]] || cp -R "$BUILD_DIR/e2e" "$PUBLIC"
	chmod -R a+rX "$PUBLIC"
}

# Sets MROCE_RUN to the words that begin a run of a program from outside this project. Stand-ins
# that were built with AddressSanitizer need it loaded first, and the program's leaks are not ours.
# shellcheck disable=SC2034 # for those who source this file
prepare_mroce_run() {
	local sanitizer
	sanitizer=$(ldd "$PUBLIC/lib/mroce/verbs/libibverbs.so.1" | awk '/libasan/ { print $3 }')
	MROCE_RUN=("$PUBLIC/bin/mroce" run)
	[[ -z $sanitizer ]] ||
		MROCE_RUN=(env LD_PRELOAD="$sanitizer" ASAN_OPTIONS=detect_leaks=0 "${MROCE_RUN[@]}")
}

# on_host LAB HOST COMMAND...
on_host() {
	"$LAB_SCRIPT" exec "$@"
}

# host_socket LAB HOST
host_socket() {
	on_host "$1" "$2" printenv MROCE_SOCKET
}

# host_log LAB HOST NAME: where the output of `start_on_host LAB HOST NAME` goes.
host_log() {
	local socket
	socket=$(host_socket "$1" "$2") && printf '%s\n' "${socket%.sock}-$3.log"
}

# launch_on_host LAB HOST LOG COMMAND...: sets STARTED_PID.
launch_on_host() {
	# Descriptor 3 is closed because bats waits for whoever holds it.
	"$LAB_SCRIPT" exec "$1" "$2" "${@:4}" </dev/null >"$3" 2>&1 3>&- &
	STARTED_PID=$!
}

# stop_on_host STARTED-PID...: they may have ended already.
stop_on_host() {
	kill -KILL "$@" || true
	wait "$@" || true
} 2>/dev/null

# start_on_host LAB HOST NAME READY-TEST COMMAND...: starts the command in the background, sets
# STARTED_PID, and waits until `READY-TEST LAB HOST` succeeds.
start_on_host() {
	local lab=$1 host=$2 name=$3 is_ready=$4 log deadline=$((SECONDS + 30))
	shift 4
	log=$(host_log "$lab" "$host" "$name") || return
	launch_on_host "$lab" "$host" "$log" "$@"
	until "$is_ready" "$lab" "$host"; do
		if ! kill -0 "$STARTED_PID" 2>/dev/null || ((SECONDS > deadline)); then
			note "$name did not start on host $host: $(<"$log")"
			return 1
		fi
		sleep 0.02
	done
}

daemon_answers() {
	on_host "$1" "$2" mroce stats >/dev/null 2>&1
}

# is_listening LAB HOST PORT
is_listening() {
	[[ -n $(on_host "$1" "$2" ss -Hltn "sport = $3") ]]
}

perf_listens() {
	is_listening "$1" "$2" "$PERF_PORT"
}

iperf_listens() {
	is_listening "$1" "$2" "$IPERF_PORT"
}

# start_daemon LAB HOST [MROCED-OPTION...]: for nobody's group.
start_daemon() {
	local interface options=()
	for interface in $("$LAB_SCRIPT" interfaces "$1"); do
		options+=(--iface "$interface")
	done
	# A user namespace may have no such group.
	! setpriv --regid "$NOBODY" --keep-groups true 2>/dev/null || options+=(--socket-group "$NOBODY")
	start_on_host "$1" "$2" mroced daemon_answers mroced "${options[@]}" "${@:3}"
}

# start_daemon_with LAB HOST xdp|udp [MROCED-OPTION...]: with udp it runs as nobody.
start_daemon_with() {
	start_on_host "$1" "$2" mroced daemon_answers "$LAB_SCRIPT" daemon "$@"
}

# start_perf_server LAB HOST
start_perf_server() {
	start_on_host "$1" "$2" perf perf_listens mroce perf serve
}

# start_iperf_server LAB HOST
start_iperf_server() {
	start_on_host "$1" "$2" iperf3 iperf_listens iperf3 --server
}

# counter LAB HOST NAME
counter() {
	on_host "$1" "$2" mroce stats --json | jq -e ".counters.$3"
}
