#!/usr/bin/env bats
# Daemons that are killed: their clients, their peers and their successors.

# shellcheck source=lib/programs.sh
. "$BATS_TEST_DIRNAME/lib/programs.sh"
# shellcheck source=../../scripts/lib/faults.sh
. "$PROJECT_ROOT/scripts/lib/faults.sh"

# faults_pass LAB own|adopted|udp PATTERN...
faults_pass() {
	local pattern tap result=0
	for pattern in "${@:3}"; do
		tap=$(run_faults "$1" "$2" "$pattern" 2>&1) || result=1
		echo "$tap"
		grep -q '^ok ' <<<"$tap" || result=1
	done
	return "$result"
}

# These wait for TCP's keep-alives, for 20 s, so they do that beside the other tests.
setup_file() {
	export IDLE_LAB=idle-$$
	"$LAB_SCRIPT" up "$IDLE_LAB"
	{
		faults_pass "$IDLE_LAB" own 'vanished__*' 'unseen__*' >"$BATS_FILE_TMPDIR/idle.tap" &&
			touch "$BATS_FILE_TMPDIR/idle.passed"
		touch "$BATS_FILE_TMPDIR/idle.ended"
	} 3>&- &
}

teardown_file() {
	eventually test -e "$BATS_FILE_TMPDIR/idle.ended"
	"$LAB_SCRIPT" down "$IDLE_LAB"
}

@test "killed: with a program that outlives the daemon" {
	lab up --queues 4
	faults_pass "$LAB" adopted 'killed__*' 'peer__*' 'restart__*' 'successor__*'
}

@test "killed: with the daemon's own program" {
	lab up --queues 4
	faults_pass "$LAB" own 'killed__*' 'successor__*sigkill'
}

@test "killed: on the UDP datapath" {
	lab up
	faults_pass "$LAB" udp 'killed__*' 'restart__*' 'successor__*sigkill'
}

@test "restart: a successor refuses to resume its predecessor's handshake" {
	lab up --planes 2
	faults_pass "$LAB" udp 'unseen__*'
}

is_exchanging() {
	reports a "[.qps[] | select(.packets_sent > 10)] | length == $1"
}

@test "killed: verbs and RDMA CM programs end, whether they poll or sleep" {
	local name
	programs_up xdp
	add_pair polling ibv_rc_pingpong "ibv_rc_pingpong $B4" --iters 10000000 --port 18515
	add_pair sleeping ibv_rc_pingpong "ibv_rc_pingpong $B4" --iters 10000000 --port 18516 --events
	add_pair cm 'rping -s' 'rping -c' -a "$B4" -C 10000000
	eventually servers_listen
	for name in "${!CLIENTS[@]}"; do
		# shellcheck disable=SC2086 # several words
		start_program "$name-a" a ${CLIENTS[$name]}
	done
	start_program accepting a rdma_server
	eventually is_exchanging 3
	eventually reports a '.in_use.listeners > 0'
	daemon_kill a
	for name in polling-a sleeping-a cm-a accepting; do
		eventually is_gone "${JOB[$name]}"
		matches "$(<"$BATS_TEST_TMPDIR/$name.err")" '*mroced has gone*'
	done
	eventually is_gone "${JOB[cm-b]}"
}

@test "silence: a host that vanishes, or restarts unseen, is noticed by idle and busy QPs" {
	eventually test -e "$BATS_FILE_TMPDIR/idle.ended"
	cat "$BATS_FILE_TMPDIR/idle.tap"
	[[ -e $BATS_FILE_TMPDIR/idle.passed ]]
}
