#!/usr/bin/env bats
# Tests the fabric of scripts/lab, as root, after `make`. That links reach their rate is for
# `scripts/bench links` to show. A random count's bounds are at least seven standard deviations
# from its mean.
# shellcheck disable=SC2016 # the variables in filters are jq's

# shellcheck source=helpers.sh
. "$BATS_TEST_DIRNAME/helpers.sh"

# links_show FILTER: of the links. Counts of whole packets allow for a few of ARP and the like.
links_show() {
	holds "$(lab stats "$name" | jq -c .links)" "
		def about(\$count): within(\$count; \$count + 8);
		def uplinks(\$pattern): [to_entries[] | select(.key | test(\$pattern)).value.uplink];
		$1"
}

has_drained() {
	links_show 'all(.[]; .uplink.backlog + .downlink.backlog == 0)' >/dev/null
}

# flood 4|6 PORTS PACKETS [PACKETS-A-SECOND]: of 1000 bytes, from a to b.
flood() {
	lab exec "$name" a "$BUILD_DIR/lab/flood" "$(lab address "$name" b "$1")" "$2" 1000 "$3" \
		"${4:-1000000}"
}

# spread 4|6 PORTS: floods, and prints how many hundreds of packets took each spine.
spread() {
	{
		lab stats "$name"
		flood "$1" "$2" $(($2 * 100))
		lab stats "$name"
	} | jq -cs '[.[].links | [to_entries[] | select(.key | test("leaf0")).value.uplink
		| .packets + .blackholed]] | transpose | map((.[1] - .[0]) / 100 | floor)'
}

# probe FROM TO 4|6 BYTES PACKETS
probe() {
	"$BUILD_DIR/lab/probe" "$name-$1" "$name-$2" "$(mac_of "$2" eth0)" \
		"$(lab address "$name" "$1" "$3")" "$(lab address "$name" "$2" "$3")" 0 "$4" "$5" 200
}

# reaches 4|6 FROM-HOST FROM-PORT TO-HOST TO-PORT [PING-OPTION...]
reaches() {
	lab exec "$name" "$2" ping -q -c 1 -W 5 -I "$(lab address "$name" "$2" "$1" "$3")" "${@:6}" \
		"$(lab address "$name" "$4" "$1" "$5")"
}

# crosses_planes 4|6: sends 20 packets from a.1 to b.2, past the host's own refusal.
crosses_planes() {
	local target
	target=$(lab address "$name" b "$1" 2)
	lab exec "$name" a ip "-$1" route add "$target" dev eth1 table 101
	lab exec "$name" a ip "-$1" neighbour add "$target" dev eth1 lladdr "$(mac_of b eth2)"
	reaches "$1" a 1 b 2 -c 20 -l 20 -W 0.1
}

has_carrier() {
	[[ $(lab exec "$name" "$1" cat "/sys/class/net/$2/carrier") == 1 ]]
}

@test "fabric: carries ping and TCP through queues, before and after the hosts attach XDP" {
	lab up "$name" --spines 2 --rate 1G
	carries_traffic 4200
	attach_xdp
	carries_traffic 4200
	# Nothing was merged on the way, or handed over in one large piece.
	links_show '.["b.0"].downlink | .packets > 4000 and .bytes / .packets <= 4214'
}

@test "fabric: carries both datapaths of mroced, with every fault" {
	lab up "$name" --spines 4 --loss 1 --duplicate 1 --corrupt 1 --reorder 1 --link spines --rate 200M
	start_daemon_with "$name" a udp
	start_daemon_with "$name" b xdp
	start_perf_server "$name" b
	for run in "write $(lab address "$name" b 4)" "read $(lab address "$name" b 6)"; do
		# shellcheck disable=SC2086 # two words
		holds "$(lab exec "$name" a timeout 60 mroce perf $run --count 8 --verify --json)" .verified
	done
	links_show 'all(.["a.0", "b.0"].downlink; .packets > 2000 and .bytes / .packets <= 4214)'
}

@test "hosts: all of 16 are reached, and only traffic between leaves crosses a spine" {
	lab up "$name" --hosts 16 --leaves 2 --spines 1
	for host in c e g i k m o; do
		reaches 4 a 0 "$host" 0
	done
	links_show 'uplinks("spine") | all(.packets == 0)'
	for host in b d f h j l n p; do
		reaches 6 a 0 "$host" 0
	done
	links_show 'uplinks("spine") | all(.packets >= 8)'
	refuses "a to p or net" exec "$name" q true
}

@test "ECMP: a UDP port keeps to one spine, and many ports use them all" {
	lab up "$name" --spines 4
	for version in 4 6; do
		pings "$name" "$version"
		holds "$(spread "$version" 1)" 'sort == [0, 0, 0, 1]'
		holds "$(spread "$version" 200)" 'add == 200 and min >= 25'
	done
}

@test "ECMP: TCP connections take different spines" {
	lab up "$name" --spines 4
	# Each is refused, after one packet each way.
	lab exec "$name" a bash -c 'for _ in {1..400}; do : </dev/tcp/198.18.0.2/9; done' 2>/dev/null || true
	links_show 'uplinks("leaf0") | all(.packets >= 35)'
}

@test "down: ECMP leaves out a spine that either leaf has lost, until it is up" {
	local before
	lab up "$name" --spines 4
	pings "$name" 4
	before=$(spread 4 64)
	lab set "$name" --link leaf0-spine1 --state down --link leaf1-spine2.0 --state down
	holds "$(spread 4 64)" "$before as \$was | add == 64 and .[1:3] == [0, 0] and
		.[0] > \$was[0] and .[3] > \$was[3]"
	links_show 'all(.[]; .uplink.blackholed + .downlink.blackholed == 0)'
	lab set "$name" --link spines --state down
	run ! pings "$name" 4 -W 0.1
	links_show '.["a.0"].uplink.unroutable >= 1'
	lab set "$name" --state up
	holds "$(spread 4 64)" ". == $before"
}

@test "silent: ECMP goes on using the link, and its share is lost" {
	local before
	lab up "$name" --spines 4
	pings "$name" 4
	before=$(spread 4 64)
	lab set "$name" --link leaf0-spine1 --state silent
	holds "$(spread 4 64)" ". == $before"
	links_show "(${before}[1] * 100) as \$lost | (.[\"leaf0-spine1.0\"].uplink.blackholed | about(\$lost))
		and (.[\"b.0\"].downlink.packets | about(12800 - \$lost))"
}

@test "planes: are apart, and fail alone: loudly with the carrier, or silently both ways" {
	local before
	lab up "$name" --planes 3 --spines 2
	[[ $(lab interfaces "$name") == $'eth0\neth1\neth2' ]]
	for version in 4 6; do
		reaches "$version" a 1 b 1
		before=$(lab stats "$name" | jq '.links["a.1"].uplink.unroutable')
		run ! crosses_planes "$version"
		links_show ".[\"a.1\"].uplink.unroutable - $before | about(20)"
	done
	links_show 'uplinks("\\.[02]$") | all(.packets == 0)'

	lab set "$name" --link plane1 --state silent --link a.2 --state down
	has_carrier a eth1
	run ! has_carrier a eth2
	has_carrier b eth2
	run ! reaches 4 a 1 b 1 -W 0.1
	run ! reaches 4 b 1 a 1 -W 0.1
	links_show '.["a.1"].uplink.blackholed > 0 and .["b.1"].uplink.blackholed > 0'
	reaches 4 a 0 b 0

	lab set "$name" --state up
	for version in 4 6; do
		reaches "$version" a 1 b 1
		reaches "$version" a 2 b 2
	done
}

@test "ports: each reaches every other, and a packet leaves by the port of its source address" {
	lab up "$name" --ports 16 --spines 2
	for version in 4 6; do
		reaches "$version" a 15 b 3 -f -c 50
	done
	links_show '[.["a.15", "b.3"] | .uplink, .downlink | .packets | about(100)] == [true, true, true, true]
		and (del(.["a.15", "b.3"]) | uplinks("^[ab]\\.") | all(.packets == 0))'
	for port in 0 7; do
		reaches 4 b "$port" a 15
	done
}

@test "queue: holds its size, marks from its threshold on, and drops the rest in order" {
	local report
	lab up "$name" --hosts 2 --link b --rate 1M --queue 64K --ecn 32K
	for version in 4 6; do
		report=$(probe a b "$version" 1010 1000) # frames of 1 KiB
		holds "$report" '(.received | within(64; 500)) and .received - .marked >= 32 and
			.marked >= 32 and .reordered + .corrupted + .mangled == 0'
		echo "$report" >>"$BATS_TEST_TMPDIR/reports"
	done
	links_show "$(jq -cs . "$BATS_TEST_TMPDIR/reports") as \$seen | .[\"b.0\"].downlink
		| .marked == (\$seen | map(.marked) | add) and .backlog == 0 and
		.overflowed == 2000 - (\$seen | map(.received) | add)"
}

@test "queue: marks nothing below its threshold, or with --ecn off" {
	lab up "$name" --hosts 2 --link b --rate 1M
	links_show '.["b.0"] | .queue == 131072 and .ecn == 32768'
	holds "$(probe a b 4 1010 32)" '.received == 32 and .marked == 0'
	lab set "$name" --queue 32K --ecn off
	holds "$(probe a b 4 1010 1000)" '(.received | within(32; 500)) and .marked == 0'
}

@test "queue: does not hold its sender's socket back, and drains at a rate that is changed" {
	lab up "$name" --hosts 2 --link a --rate 1M --queue 16M
	pings "$name" 4
	flood 4 1 10000 # 80 s of the link's time
	links_show '.["a.0"].uplink | .backlog > 5000000 and .overflowed == 0'
	lab set "$name" --link a --rate 1G
	eventually has_drained
	links_show '.["b.0"].downlink.packets | about(10000)'
}

@test "rate: a link carries no more, and its queue holds no more than its size" {
	lab up "$name" --hosts 2 --rate 20M
	pings "$name" 4
	holds "$({
		lab stats "$name"
		flood 4 1 5000 20000
		lab stats "$name"
	} | jq -cs 'map(.links["a.0"].uplink + {time})')" '.[1].overflowed > 0 and
		.[1].backlog <= 131072 and .[1].bytes - .[0].bytes <= (.[1].time - .[0].time + 0.05) * 20e6 / 8'
}

@test "reorder: later packets of a flow overtake the set share, and none is lost" {
	lab up "$name" --spines 2 --link leaf1-\* --reorder 10 --reorder-us 20000
	holds "$(probe a b 4 200 4000)" '.received == 4000 and (.reordered | within(260; 540))'
	links_show '[.[].downlink.reordered] | add | within(260; 540)'
}

@test "faults: strike once on a path by default, and on each link that is named" {
	lab up "$name" --spines 2 --loss 20
	holds "$(probe a b 4 4200 4000)" '.received | within(3000; 3400)'
	lab set "$name" --link a --loss 20
	holds "$(probe a b 6 200 4000)" '.received | within(2340; 2780)'
	lab set "$name" --link all --loss 0 --link b --mark 20
	holds "$(probe b a 6 4200 4000)" '.received == 4000 and (.marked | within(600; 1000))'
	lab set "$name" --link b --mark 0 --corrupt 20
	holds "$(probe a b 4 4200 4000)" '.received == 4000 and (.corrupted | within(600; 1000)) and
		.mangled == 0'
	lab set "$name" --link b --corrupt 0 --duplicate 20
	holds "$(probe a b 4 200 4000)" '.received + .duplicated | within(4600; 5000)'
}

@test "corrupt: the receiver's checksum catches it" {
	lab up "$name" --hosts 2
	pings "$name" 4
	lab set "$name" --link b --corrupt 100
	flood 4 1 200
	holds "$(lab exec "$name" b nstat -asz --json UdpInCsumErrors | jq -cs .)" \
		'.[0].kernel.UdpInCsumErrors >= 150'
}

@test "set: one that was interrupted before tc and ip ran is completed by repeating it" {
	lab up "$name" --planes 2
	lab exec "$name" net "$BUILD_DIR/lab/fabric" set link a.0 rate 1000000 link a.1 state down
	has_carrier a eth1
	lab set "$name" --link a.0 --rate 1M --link a.1 --state down
	run ! has_carrier a eth1
	[[ $(lab exec "$name" net tc class show dev queue-in | grep -c ' rate 1Mbit') == 2 ]]
}

@test "fabric arguments: each mistake gets one line, and changes nothing" {
	refuses "--hosts takes a whole number from 2 to 16" up "$name" --hosts 17
	refuses "--planes excludes --ports" up "$name" --planes 2 --ports 2
	refuses "need --spines" up "$name" --leaves 2
	refuses "more than the 2 hosts" up "$name" --leaves 3 --spines 1
	refuses "cannot be --routed" up "$name" --spines 1 --routed
	refuses "--rate needs a fabric" up "$name" --rate 200M
	refuses "no link matches 'c'" up "$name" --hosts 2 --link c --rate 200M
	is_gone "$name"

	lab up "$name" --planes 2
	for value in '' 200 fast 1e9 101G -1M 999999999999G; do
		refuses "--rate takes none, or bits a second from 1M to 100G" set "$name" --rate "$value"
	done
	refuses "--queue takes bytes" set "$name" --queue 1K
	refuses "--ecn takes auto, off" set "$name" --ecn on
	refuses "up, down or silent" set "$name" --state off
	refuses "goes before" set "$name" --state down --link a
	refuses "no link matches 'plane2'" set "$name" --state down --link plane2 --loss 1
	refuses "from 0 to 1" address "$name" a 4 2
	links_show 'all(.[]; .state == "up" and .rate == null)'
}
