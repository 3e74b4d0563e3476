#!/usr/bin/env bats
# Small versions of `scripts/bench scale cycles`, with all that they count but memory and CPU time.

# shellcheck source=lib/harness.sh
. "$BATS_TEST_DIRNAME/lib/harness.sh"
# shellcheck source=../../scripts/lib/crowd.sh
. "$PROJECT_ROOT/scripts/lib/crowd.sh"

setup() {
	lab up
	daemon_up_with a xdp --set linger=10ms
	daemon_up_with b udp --set linger=10ms
	crowd_start "$LAB"
}

all_holdings() {
	echo "$(holdings "$LAB" a "${DAEMON[a]}") and $(holdings "$LAB" b "${DAEMON[b]}")"
}

holds_only() {
	matches "$(all_holdings)" "$1"
}

@test "crowd: 600 QPs carry verified traffic at once, and the counts of what is held show them" {
	local before after i
	read -ra before <<<"$(holdings "$LAB" a "${DAEMON[a]}")"
	crowd connect 600
	crowd exchange 2
	holds "$CROWD_SAID" '. >= 1200'
	reports b '.qps | length == 600 and all(.packets_sent > 0)'
	read -ra after <<<"$(holdings "$LAB" a "${DAEMON[a]}")"
	for i in "${!before[@]}"; do
		holds $((after[i] - before[i])) '. >= 600'
	done
	crowd_stop
}

@test "crowd: connections that come and go leave no descriptor, socket, map entry or object" {
	local before
	before=$(all_holdings)
	crowd cycle 600
	eventually holds_only "$before"
	crowd_stop
}

# has_unanswered_probes PORT COUNT: at least so many. With data in flight, TCP sends none.
has_unanswered_probes() {
	[[ $(on_host "$LAB" a ss -Hto "sport = $1") =~ timer:\(keepalive,[^,]*,([0-9]+)\) ]] &&
		((BASH_REMATCH[1] >= $2))
}

# The limit is 15 s: five idle, and ten probes.
@test "crowd: a connection whose own keep-alives are lost lives while others are answered" {
	local port
	crowd connect 2
	port=$(on_host "$LAB" a ss -Htn state established | awk -F '[ :]+' 'NR == 1 { print $4 }')
	eventually has_unanswered_probes "$port" 0
	on_host "$LAB" b ip -batch - <<-EOF
		neighbour add 192.0.2.99 lladdr 02:00:00:00:00:99 dev eth0
		route add default via 192.0.2.99 table 9
		rule add ipproto tcp dport $port table 9
	EOF
	sleep 15
	eventually has_unanswered_probes "$port" 12
	crowd exchange 1
	holds "$CROWD_SAID" '. >= 2'
	crowd_stop
}
