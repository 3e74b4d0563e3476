#!/usr/bin/env bats
# mroce top, in a pipe and on a terminal of tmux's.

# shellcheck source=lib/harness.sh
. "$BATS_TEST_DIRNAME/lib/harness.sh"
# shellcheck source=lib/names.sh
. "$BATS_TEST_DIRNAME/lib/names.sh"

teardown() {
	terminal kill-server 2>/dev/null || true
	clear_away
}

terminal() {
	tmux -S "$BATS_TEST_TMPDIR/tmux" -f /dev/null "$@" 3>&-
}

# open_top: 80 by 24. Sets TOP. The shell around it says how it left the terminal.
open_top() {
	terminal kill-server 2>/dev/null || true
	rm -f "$BATS_TEST_TMPDIR"/{tmux,pid}
	# shellcheck disable=SC2016 # the inner shells expand them
	MROCE_SOCKET=$(host_socket "$LAB" a) terminal new-session -d -x 80 -y 24 bash -c '
		trap : INT; ulimit -c 0; echo earlier text; modes=$(stty -g)
		ASAN_OPTIONS=handle_abort=0 sh -c "echo \$\$ >$1; exec $0 top --interval 0.1"
		echo "status $?"; [[ $(stty -g) == "$modes" ]] && echo modes restored; read -r' \
		"$BUILD_DIR/bin/mroce" "$BATS_TEST_TMPDIR/pid"
	eventually shows '*q quit*'
	TOP=$(<"$BATS_TEST_TMPDIR/pid")
}

shows() {
	matches "$(terminal capture-pane -p)" "$1"
}

# press KEY GLOB
press() {
	terminal send-keys "$1"
	eventually shows "$2"
}

is_restored_with() {
	eventually shows "earlier text*status $1*modes restored*"
	matches "$(terminal display -p '#{alternate_on} #{cursor_flag}')" '0 1'
}

qp_of() {
	stats a | jq ".qps[] | select(.pid == ${JOB[$1]}).number"
}

# One QP that has come to rest, and a younger one that sends under a wild name.
two_streams() {
	lab up
	hosts_up --set max_rate=20M
	start_stream idle a write "$B4" --size 4K --depth 1
	freeze "${JOB[idle]}"
	start_wild_stream busy --size 64K --depth 2 --flows 3
	IDLE=$(qp_of idle) BUSY=$(qp_of busy)
}

# row TEXT QP: its line as a JSON array, with rates as numbers.
row() {
	awk -v qp="$2" '$1 == qp' <<<"$1" | jq -Rc '[splits(" +") | select(. != "") |
		(sub("k$"; "e3") | sub("M$"; "e6") | tonumber?) // .]'
}

# Pacing bounds the rate from above, and nothing does from below on a busy machine.
has_rates() {
	local table
	table=$(on a mroce top --count 1 --interval 0.3 --flows)
	holds "$(row "$table" "$BUSY")" ".[1:4] == [${JOB[busy]}, \"root\", \"connected\"] and
		.[5] > 1e6 and .[5] < 4e7 and .[6] == 0 and .[7] > 0 and all(.[9:12][]; . > 0) and .[12] == \"$B4\"" &&
		holds "$(row "$table" "$IDLE")" '.[5] == 0' &&
		matches "$table" "*TX b/s*RETX/s*$BUSY*FLOW*SPORT*tx  [012] *eth0*$IDLE*"
}

@test "top: in a pipe, prints rates, marks, retransmissions and flows, with names escaped" {
	two_streams
	lab set --loss 3 --mark 10
	eventually has_rates
	shows_tamed "$(on a mroce top -c 1 -i 10ms)"
	matches "$(on a mroce top -c 3 -i 10ms --sort age)" "*$IDLE*$BUSY*$IDLE*$BUSY*$IDLE*$BUSY*"
	matches "$(on a mroce top -i 10ms | head -n 12 | grep -c '^mroced')" 2
	matches "$(on b mroce top -c 1 -i 10ms --flows)" '*rx  0 *'
	fails_with 2 '--sort takes rate' a mroce top --sort size
}

@test "top: on a terminal, sorts, shows a connection's flows, and follows a resize" {
	two_streams
	open_top
	eventually shows "*2 QPs*TX b/s*$BUSY*M *$B4 a\\\\x1b*$IDLE*sort: rate*"
	press s '*sort: window*'
	terminal send-keys s s s s
	eventually shows "*$IDLE*$BUSY*sort: age*"
	terminal send-keys Down
	press Enter "*$BUSY*FLOW*SPORT*tx  0 *[kM] *eth0*enter connections*"
	run ! shows "*$IDLE*"
	press Escape "*$IDLE*$BUSY*enter flows*"
	run ! shows '*USER*'
	terminal resize-window -x 160 -y 10
	eventually shows "*PID*USER*STATE*root*connected*\\\\x8f*q quit*"
	shows_tamed "$(terminal capture-pane -p)"
	terminal resize-window -x 5 -y 2
	eventually shows '*q qui'
	terminal resize-window -x 80 -y 24
	press Enter '*SPORT*'
	finish_stream busy
	eventually shows '*That QP has gone*'
	terminal send-keys q
	is_restored_with 0
}

@test "top: outlives its daemon, and quits while that is stopped" {
	lab up
	daemon_up a
	open_top
	start_job batch a mroce top -i 50ms
	eventually shows '*0 QPs*'
	eventually test -s "$BATS_TEST_TMPDIR/batch.out"
	daemon_kill a
	eventually shows 'Waiting for mroced*no daemon at*'
	eventually grep -q 'no daemon at' "$BATS_TEST_TMPDIR/batch.err"
	daemon_up_with a udp
	eventually shows '*datapath udp: 0 QPs*'
	eventually grep -q 'datapath udp' "$BATS_TEST_TMPDIR/batch.out"
	freeze "${DAEMON[a]}"
	press s '*sort: window*'
	terminal send-keys q
	is_restored_with 0
}

@test "top: restores the terminal after ^C, a signal or a crash, and ends with its terminal" {
	lab up
	open_top
	terminal send-keys C-c
	is_restored_with 130
	for signal in TERM HUP QUIT ABRT; do
		open_top
		kill "-$signal" "$TOP"
		is_restored_with $((128 + $(kill -l "$signal")))
	done
	open_top
	terminal kill-server
	eventually has_ended "$TOP"
}

# Its parent has gone, so it may stay a zombie.
has_ended() {
	[[ $(ps -o state= -p "$1") != [RSD] ]]
}
