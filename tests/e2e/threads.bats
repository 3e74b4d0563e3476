#!/usr/bin/env bats
# Several engine threads, and their CPUs.

# shellcheck source=lib/harness.sh
. "$BATS_TEST_DIRNAME/lib/harness.sh"

# carries_on_three_threads xdp|udp
carries_on_three_threads() {
	lab up --queues 4 --loss 1
	daemon_up_with a "$1" --set engine_threads=3
	daemon_up_with b "$1" --set engine_threads=3
	server_up b
	start_stream writer a write "$B4" --size 256K
	eventually reports a '.engine_threads | length == 3 and all(.frames_sent > 100 and .cpu == null)'
	finish_stream writer
	transfer read "$B6" --size 256K --seconds 0.2
	transfer send "$B4" --size 100K --seconds 0.2 --memory ordinary
	transfer atomic "$B4" --seconds 0.1
}

@test "xdp: one QP is sent by three threads" {
	carries_on_three_threads xdp
}

@test "udp: one QP is sent by three threads, each from its own source ports" {
	carries_on_three_threads udp
	reports a '.interfaces[0].udp | .sent_from_other_port == 0 and .source_sockets > 2'
}

@test "a single queue goes to the second thread, and the third has nothing" {
	lab up
	hosts_up --set engine_threads=3 --transmit af_xdp
	transfer write "$B4" --seconds 0.2
	reports a '[.engine_threads[].frames_sent > 0] == [false, true, false]'
}

@test "bursts by UDP need no queue of their own" {
	lab up
	hosts_up --set engine_threads=3
	start_stream writer a write "$B4"
	eventually reports a 'all(.engine_threads[]; .frames_sent > 100 and .spare == null)'
	finish_stream writer
}

# cpus_of PID THREAD-NAME
cpus_of() {
	local name
	name=$(grep -lx "$2" /proc/"$1"/task/*/comm)
	sed -n 's/^Cpus_allowed_list:\s*//p' "${name%comm}status"
}

@test "engine_cpus pins the engine's threads, and no other" {
	local allowed
	allowed=$(sed -n 's/^Cpus_allowed_list:\s*//p' /proc/self/status)
	[[ $allowed =~ ^([0-9]+).*[-,]([0-9]+)$ ]] || skip "it needs two CPUs"
	local first=${BASH_REMATCH[1]} last=${BASH_REMATCH[2]}
	lab up
	hosts_up --engine-cpus "$last,$first"
	transfer write "$B4" --seconds 0.1 --memory ordinary
	matches "$(cpus_of "${DAEMON[a]}" mroced-engine)" "$first"
	matches "$(cpus_of "${DAEMON[a]}" mroced-feeder)" "$last"
	matches "$(cpus_of "${DAEMON[a]}" mroced-watchdog)" "$allowed"
	reports a "[.engine_threads[].cpu] == [$first, $last]"
}

@test "a CPU that the host lacks is refused" {
	lab up
	fails_with 1 'CPU 1023 is absent*engine_cpus' a mroced --iface eth0 --engine-cpus 1023
	fails_with 2 "as in 2,4-7, not '3-1'" a mroced --iface eth0 --engine-cpus 3-1
}
