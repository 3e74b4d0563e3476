#!/usr/bin/env bats
# Tests scripts/lab, as root, after `make lab`. A rate's bounds are at least seven standard
# deviations from its mean.

# shellcheck source=helpers.sh
. "$BATS_TEST_DIRNAME/helpers.sh"

# probe FROM TO 4|6 BYTES [NEXT-HOP-MAC HOPS]: sends 4000 packets and describes what arrived.
probe() {
	"$BUILD_DIR/lab/probe" "$name-$1" "$name-$2" "${5:-$(mac_of "$2" eth0)}" \
		"$(lab address "$name" "$1" "$3")" "$(lab address "$name" "$2" "$3")" \
		"${6:-0}" "$4" 4000
}

# every_stream_shows FILTER: each way, both IP versions, and frames of one buffer and of several.
every_stream_shows() {
	local stream from to version bytes
	for stream in "a b 4 200" "b a 6 200" "b a 4 4200" "a b 6 4200" "a b 4 9000"; do
		read -r from to version bytes <<<"$stream"
		holds "$(probe "$from" "$to" "$version" "$bytes")" \
			"$bytes as \$bytes | .reordered == 0 and .mangled == 0 and ($1)"
	done
}

has_processes() {
	[[ -n $(ip netns pids "$1" 2>/dev/null) ]]
}

has_ended() {
	[[ $(ps -o stat= -p "$1") != [^Z]* ]]
}

# Puts a script first on PATH in the place of ethtool, which `up` runs when it is half done.
replace_ethtool() {
	printf '#!/bin/sh\n%s\n' "$1" >"$BATS_TEST_TMPDIR/ethtool"
	chmod +x "$BATS_TEST_TMPDIR/ethtool"
	PATH=$BATS_TEST_TMPDIR:$PATH
}

@test "wire: carries ping and TCP at each MTU, before and after the hosts attach XDP" {
	for mtu in 1500 4200 9000; do
		lab up "$name" --mtu "$mtu"
		carries_traffic "$mtu"
		attach_xdp
		carries_traffic "$mtu"
		holds "$(lab stats "$name")" '.forwarded > 1000 and add == .forwarded'
		lab down "$name"
	done
}

@test "gateway: carries ping and TCP between two subnets" {
	lab up "$name" --routed
	[[ $(lab address "$name" b) == 198.51.100.2 ]]
	[[ $(lab address "$name" b 6) == 2001:db8:1::2 ]]
	carries_traffic 4200
	attach_xdp
	lab set "$name" --duplicate 5
	carries_traffic 4200
	lab exec "$name" a ping -q -c 1 -W 2 192.0.2.254
}

@test "gateway: refuses frames that are not addressed to it" {
	lab up "$name" --routed
	holds "$(probe a b 4 200 "$(mac_of b eth0)" 1)" '.received == 0'
	holds "$(probe a b 6 200 ff:ff:ff:ff:ff:ff 1)" '.received == 0'
	holds "$(lab stats "$name")" '.refused == 4000'
}

@test "gateway: counts a hop and applies faults" {
	lab up "$name" --routed --loss 20 --duplicate 25 --mark 100
	for version in 4 6; do
		holds "$(probe a b "$version" 4200 "$(mac_of net to-a)" 1)" \
			'(.received | within(3000; 3400)) and (.duplicated | within(600; 1000)) and
			.marked == .received'
	done
}

@test "faults: none by default" {
	lab up "$name" --mtu 9000
	every_stream_shows '.received == 4000 and .duplicated + .corrupted + .marked == 0'
}

@test "loss: strikes at the set rate" {
	lab up "$name" --mtu 9000 --loss 20
	every_stream_shows '(.received | within(3000; 3400)) and .duplicated + .corrupted == 0'
	holds "$(lab stats "$name")" '.dropped | within(3500; 4500)'
}

@test "loss: spares ARP and neighbour discovery" {
	lab up "$name" --loss 100%
	for version in 4 6; do
		run ! pings "$name" "$version" -W 0.2
		lab exec "$name" a ip neighbour show "$(lab address "$name" b "$version")" |
			grep REACHABLE
	done
}

@test "duplicate: strikes at the set rate and keeps the order" {
	lab up "$name" --mtu 9000 --duplicate 20
	every_stream_shows '.received == 4000 and (.duplicated | within(600; 1000)) and
		.corrupted == 0'
	holds "$(lab stats "$name")" '.duplicated | within(3500; 4500)'
}

@test "corrupt: flips one bit at the set rate, from the first bytes to the last" {
	lab up "$name" --mtu 9000 --corrupt 20
	# shellcheck disable=SC2016 # the variable is jq's
	every_stream_shows '.received == 4000 and (.corrupted | within(600; 1000)) and
		.first_flip < $bytes * 0.05 and .last_flip > $bytes * 0.95'
	holds "$(lab stats "$name")" '.corrupted | within(3500; 4500)'
}

@test "mark: sets CE at the set rate, with a right checksum" {
	lab up "$name" --mtu 9000 --mark 20
	every_stream_shows '.received == 4000 and (.marked | within(600; 1000)) and .corrupted == 0'
	holds "$(lab stats "$name")" '.marked | within(3500; 4500)'
}

@test "mark: takes either ECT code and leaves other packets alone" {
	lab up "$name" --mark 100
	for version in 4 6; do
		pings "$name" "$version"
	done
	holds "$(lab stats "$name")" '.marked == 0'
	for version in 4 6; do
		pings "$name" "$version" -Q 1
	done
	holds "$(lab stats "$name")" '.marked >= 2'
}

@test "set: changes only the faults that it names" {
	lab up "$name" --loss 100 --mark 100
	lab set "$name" --loss=2.5%
	holds "$(probe a b 4 200)" '(.received | within(3820; 3975)) and .marked == .received'
	lab set "$name" --loss 0 --mark .0
	holds "$(probe a b 4 200)" '.received == 4000 and .marked == 0'
}

@test "threaded: spreads the queues' threads over the CPUs" {
	local before threads
	before=$(pgrep '^napi/to-b-' || echo none)
	lab up "$name" --queues 4 --threaded
	threads=$(pgrep '^napi/to-b-' | grep -vxF "$before")
	attach_xdp
	carries_traffic 4200
	[[ $(lab exec "$name" b ls /sys/class/net/eth0/queues) == *rx-3*tx-3 ]]
	for thread in $threads; do
		taskset --cpu-list --pid "$thread" | sed -n 's/.*: \([0-9]*\)$/\1/p'
	done | sort -u >"$BATS_TEST_TMPDIR/cpus"
	(($(wc -l <"$BATS_TEST_TMPDIR/cpus") >= ($(nproc) > 1 ? 2 : 1)))
}

@test "exec: becomes the command, with the host's socket and the build's programs" {
	(umask 077 && lab up "$name")
	# shellcheck disable=SC2016 # for the inner shell
	lab exec "$name" b sh -c 'echo $$ $MROCE_SOCKET ${PATH%%:*}' >"$BATS_TEST_TMPDIR/out" &
	wait $!
	[[ $(<"$BATS_TEST_TMPDIR/out") == "$! /run/mroce-lab/$name/b.sock $BUILD_DIR/bin" ]]
	[[ $(stat -c %a /run/mroce-lab "/run/mroce-lab/$name") == $'755\n755' ]]
}

@test "up: two labs at once do not meet" {
	lab up "$name-2" --loss 100 3>&- &
	lab up "$name"
	wait $!
	[[ $(lab list | grep -cx -e "$name" -e "$name-2") == 2 ]]
	run ! pings "$name-2" 4 -W 0.2
	pings "$name" 4
	lab down "$name-2"
	pings "$name" 6
}

@test "up: a name in use is refused and its lab unharmed" {
	lab up "$name"
	refuses "already up" up "$name" --loss 100
	pings "$name" 4
}

@test "up: someone else's namespace is left alone" {
	ip netns add "$name-b"
	run lab up "$name"
	lab down "$name"
	ip netns delete "$name-b"
	[[ $status == 1 && $output == *"is not a lab's"* ]]
	is_gone "$name"
}

@test "up: a failure leaves nothing behind" {
	replace_ethtool 'exit 1'
	run ! lab up "$name"
	is_gone "$name"
}

@test "up: an interrupt leaves nothing behind" {
	replace_ethtool 'kill -INT 0' # the whole process group, as Ctrl-C does
	run -130 setsid --wait env --default-signal=INT lab up "$name"
	is_gone "$name"
}

@test "down: ends stopped and stubborn processes, and can be repeated" {
	local stopped stubborn
	lab up "$name"
	lab exec "$name" a sleep 30 3>&- &
	stopped=$!
	lab exec "$name" b env --ignore-signal=TERM sleep 30 3>&- &
	stubborn=$!
	disown "$stubborn"
	eventually has_processes "$name-a"
	eventually has_processes "$name-b"
	kill -STOP "$stopped"
	lab down "$name"
	has_ended "$stopped"
	has_ended "$stubborn"
	is_gone "$name"
	lab down "$name"
}

@test "run: passes on input and status, then takes the lab down" {
	# shellcheck disable=SC2016 # for the inner shell
	run -7 lab run --mtu 1500 -- sh -c 'read -r n; lab exec $LAB a printenv LAB; exit $n' <<<7
	[[ $output == run-* ]]
	is_gone "$output"
}

@test "run: a signal ends the command and takes the lab down" {
	local signal file made inner status
	for signal in INT TERM HUP; do
		file=$BATS_TEST_TMPDIR/$signal status=0
		# shellcheck disable=SC2016 # for the inner shell
		env --default-signal=INT,HUP lab run -- \
			sh -c 'echo $LAB $$ >"$0"; exec sleep 30' "$file" 3>&- &
		eventually test -s "$file"
		read -r made inner <"$file"
		kill -"$signal" $!
		wait $! || status=$?
		((status == 128 + $(kill -l "$signal")))
		has_ended "$inner"
		is_gone "$made"
	done
}

@test "arguments: each mistake gets one line, and makes nothing" {
	for value in '' abc -1 101 100.5 1e3 5%% 1,5 . %; do
		refuses "--loss takes a percentage" up "$name" --loss "$value"
	done
	refuses "--mark takes a percentage" up "$name" --mark
	refuses "--mtu takes a whole number" up "$name" --mtu 576
	refuses "--queues takes a whole number" up "$name" --queues 0
	refuses "not an option" up "$name" --fast
	refuses "not an option" set "$name" --mtu 1500
	refuses "needs a fault" set "$name"
	refuses "letters, digits" up ../x
	refuses "name is missing" up
	refuses "a, b or net" exec "$name" c true
	refuses "4 or 6" address "$name" a 5
	refuses "no lab" stats "$name"
	refuses "needs -- and a command" run --loss 1
	refuses "no command" sideways
	is_gone "$name"
}

@test "requirements: a missing build or a missing root is named with its cure" {
	BUILD=$BATS_TEST_TMPDIR refuses "run 'make lab'" up "$name"
	# With the right to read, since the checkout may be private.
	run -1 setpriv --reuid 65534 --inh-caps +dac_read_search --ambient-caps +dac_read_search \
		bash "$PROJECT_ROOT/scripts/lab" up "$name"
	[[ $output == *"run it with sudo" ]]
}
