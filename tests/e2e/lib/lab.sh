# shellcheck shell=bash
# One lab, named $LAB, and the daemons in it.

# shellcheck source=../../../scripts/lib/common.sh
. "$(dirname "${BASH_SOURCE[0]}")/../../../scripts/lib/common.sh"
# shellcheck source=../../../scripts/lib/hosts.sh
. "$PROJECT_ROOT/scripts/lib/hosts.sh"

LAB=e2e-$$
# Seconds. Only a failure waits this long, so it allows for sanitizers on a busy machine.
PATIENCE=60
declare -gA DAEMON=()

# lab VERB [ARGUMENT...]
lab() {
	timeout "$PATIENCE" "$LAB_SCRIPT" "$1" "$LAB" "${@:2}"
}

# on HOST COMMAND...
on() {
	timeout --kill-after 5 "$PATIENCE" "$LAB_SCRIPT" exec "$LAB" "$@" </dev/null
}

# eventually COMMAND...: shows only the last attempt's output.
eventually() {
	local deadline=$((SECONDS + PATIENCE)) said
	until said=$("$@" 2>&1); do
		if ((SECONDS > deadline)); then
			printf '%s\n' "gave up waiting for: $*" "$said" >&2
			return 1
		fi
		sleep 0.02
	done
}

is_gone() {
	! kill -0 "$1" 2>/dev/null
}

# exits_with STATUS PID
exits_with() {
	local actual=0
	eventually is_gone "$2" || return 1
	wait "$2" || actual=$?
	((actual == $1)) && return 0
	echo "process $2 should have exited with $1, not $actual" >&2
	return 1
}

# daemon_up HOST [MROCED-OPTION...]
daemon_up() {
	start_daemon "$LAB" "$@" || return 1
	DAEMON[$1]=$STARTED_PID
}

# daemon_up_with HOST xdp|udp [MROCED-OPTION...]: with udp it runs as nobody.
daemon_up_with() {
	start_daemon_with "$LAB" "$@" || return 1
	DAEMON[$1]=$STARTED_PID
}

# daemon_down HOST: fails after a crash or a sanitizer's report.
daemon_down() {
	local pid=${DAEMON[$1]}
	unset "DAEMON[$1]"
	kill -TERM "$pid" && { kill -CONT "$pid" 2>/dev/null || true; } # it may have gone already
	exits_with 0 "$pid"
}

# Prints what the lab's programs logged, and removes everything. Fails unless each daemon exits 0.
clear_away() {
	local host socket result=0
	for host in "${!DAEMON[@]}"; do
		daemon_down "$host" || result=1
	done
	if socket=$(host_socket "$LAB" a 2>/dev/null); then
		find "${socket%/*}" -name '*.log' -exec tail --verbose --lines 40 {} +
	fi
	lab down || result=1
	[[ -z $PUBLIC ]] || rm -rf "$PUBLIC"
	return "$result"
}
