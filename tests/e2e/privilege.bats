#!/usr/bin/env bats
# What the daemon keeps after set-up, and who may reach it.

# shellcheck source=lib/harness.sh
. "$BATS_TEST_DIRNAME/lib/harness.sh"

NEEDED=net_admin,+net_raw,+ipc_lock,+perfmon,+bpf
NEEDED_MASK=000000c000007000
NONE=0000000000000000
STRANGER=64001

setup() {
	lab up
	publish_build
}

# every_thread_has HOST FIELD VALUE
every_thread_has() {
	local threads=("/proc/${DAEMON[$1]}"/task/*/status)
	((${#threads[@]} > 2))
	matches "$(sed -n "s/^$2:\s*//p" "${threads[@]}" | sort -u | xargs)" "$3"
}

# keeps_only HOST MASK
keeps_only() {
	every_thread_has "$1" CapPrm "$2"
	every_thread_has "$1" CapEff "$2"
	every_thread_has "$1" CapInh "$NONE"
	every_thread_has "$1" CapAmb "$NONE"
	every_thread_has "$1" NoNewPrivs 1
}

# daemon_as HOST COMMAND...
daemon_as() {
	start_on_host "$LAB" "$1" mroced daemon_answers "${@:2}"
	DAEMON[$1]=$STARTED_PID
}

# Past 8 QPs the tables grow, and ordinary memory goes through /proc.
still_serves() {
	server_up b
	transfer write "$B4" --qps 12 --count 24
	transfer read "$B4" --memory ordinary --count 2
}

socket_is() {
	matches "$(stat -c '%a %g' "$(host_socket "$LAB" a)")" "660 $1"
}

@test "privilege: under XDP every thread keeps five capabilities, and under UDP none" {
	daemon_up a
	daemon_up b --datapath udp
	still_serves
	keeps_only a "$NEEDED_MASK"
	keeps_only b "$NONE"
	every_thread_has a CapBnd "$NONE"
	every_thread_has b CapBnd "$NONE"
	every_thread_has a Seccomp 2
}

@test "privilege: --user leaves root behind, and the daemon still cleans up" {
	socket=$PUBLIC/run/mroced.sock
	on a ip link set dev eth0 xdp obj "$BUILD_DIR/lib/mroce/mroce.bpf.o" sec xdp.frags
	ln -s "$socket" "$(host_socket "$LAB" a)"
	daemon_up a --user "$STRANGER" --socket "$socket"
	daemon_up b --user nobody
	still_serves
	keeps_only a "$NEEDED_MASK"
	every_thread_has a Uid "$STRANGER $STRANGER $STRANGER $STRANGER"
	every_thread_has b Gid "$NOBODY $NOBODY $NOBODY $NOBODY"
	every_thread_has b Groups ''
	daemon_down a
	[[ ! -e $socket ]]
	fails_with 1 "no user 'no-such'; make one" a mroced --iface eth0 --user no-such
}

@test "privilege: those five capabilities are enough to start with, and without them root's stands in" {
	install -d -o "$NOBODY" "$PUBLIC/run"
	ln -s "$PUBLIC/run/a.sock" "$(host_socket "$LAB" a)"
	daemon_as a setpriv --reuid "$NOBODY" --regid "$NOBODY" --clear-groups \
		--inh-caps "-all,+$NEEDED" --ambient-caps "+$NEEDED" \
		"$PUBLIC/bin/mroced" --iface eth0 --datapath xdp --socket "$PUBLIC/run/a.sock"
	daemon_as b setpriv --bounding-set -bpf mroced --iface eth0 --datapath xdp
	still_serves
	keeps_only a "$NEEDED_MASK"
	keeps_only b 0000000000207000
}

@test "socket: its group decides who may connect, and a stranger is told how to join" {
	daemon_up a --socket-group daemon
	socket_is "$(id -g daemon)"
	grep -q 'ready on.*for group daemon' "$(host_log "$LAB" a mroced)"
	as_stranger=(setpriv --reuid "$STRANGER" --regid "$STRANGER")
	fails_with 1 'only the group daemon may use mroced*usermod -aG daemon' a \
		"${as_stranger[@]}" --clear-groups "$PUBLIC/bin/mroce" stats
	on a "${as_stranger[@]}" --groups daemon "$PUBLIC/bin/mroce" stats
	fails_with 1 "no group 'no-such'; make it" b mroced --iface eth0 --socket-group no-such
	[[ ! -e $(host_socket "$LAB" b) ]]
}

@test "socket: is by default for the group mroce, or else for sudo's user, or else the daemon's" {
	groups=$BATS_TEST_TMPDIR/group
	# shellcheck disable=SC2016 # for the inner shell
	with_groups=(sh -c 'mount --bind "$0" /etc/group && umask 0 && exec "$@"' "$groups")
	for row in "mroce 64002 64003" "other 64002 64002" "other none 0"; do
		read -r name sudo_gid expected <<<"$row"
		echo "$name:x:64003:" >"$groups"
		daemon_as a unshare --mount "${with_groups[@]}" env SUDO_GID="$sudo_gid" \
			mroced --iface eth0 --datapath udp
		socket_is "$expected"
		daemon_down a
	done
}
