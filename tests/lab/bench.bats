#!/usr/bin/env bats
# Tests how scripts/bench turns runs into figures and verdicts, on made-up runs.
# shellcheck disable=SC2016 # the variables in filters are jq's

# Runs start at time 1000. A report has 600 Mb/s for 5 s, and nothing in the [from, to] of its gaps.
MADE_UP='
	def near($value): (. - $value | fabs) < 1e-6;
	def report($gaps): {longest_stall_ms: 7, packets: 1000, retransmits: 20, timeline: {
		start_unix_us: 1e9, interval_s: 0.01,
		gbps: [(range(500) + 0.5) / 100 | . as $at
			| if any($gaps[]; .[0] < $at and $at < .[1]) then 0 else 0.6 end]}};
	def counts($state; $since; $blackholed; $bytes): {links: {
		other: {state: "up"},
		victim: {$state, state_since: $since, uplink: {$blackholed, $bytes}}}};
	def outage(report): [counts("up"; 0; 5; 0), counts("silent"; 1001; 45; 100), report,
		counts("up"; 1002.6; 46; 900)];
	def regained($gaps): outage(report($gaps)) | failover(5; 1002.5) | time_to_regain(510);
	def samples($name; values): values | sample($name; "");
	def judged($part): summary({set: ["tx_flows=8"],
		parts: {($part): {rounds: 4, seconds: 5, finished_rounds: 4}}});
	def planes($one; $four): [samples("1 plane"; $one), samples("1 plane, share"; $one / 2),
		samples("4 planes"; $four)];'

holds() {
	jq -en -L "$BATS_TEST_DIRNAME/../../scripts/lib" \
		"include \"fabric\"; include \"bench\"; $MADE_UP [$1] | debug | length > 0 and all"
}

@test "failover: goodput is back at the end of the first 100 ms after which none falls short" {
	holds '(regained([]) | near(0.1)), (regained([[1, 1.05]]) | near(0.14)),
		(regained([[2, 2.02]]) | near(1.11)), (regained([[1, 2.5]]) | near(1.6))'
}

@test "failover: the commands that end the outage are not judged" {
	holds 'regained([[2.5, 2.6]]) | near(0.1)'
}

@test "failover: counts what the link lost and then carried, and tells a failed or late run" {
	holds '(outage(report([])) | failover(5; 1002.5) | .blackholed == 40 and .bytes_since_up == 800),
		(outage(empty) | failover(5; 1002.5).failed),
		(try (outage(report([])) | failover(5; 1001.2) | false) catch test("too late"))'
}

@test "sharing: both are measured between the same two times" {
	holds '([{time: 1001, bytes: 1e6}, {time: 1003, bytes: 26e6}, report([[0, 2]])] | beside_tcp
			| (.mroce | near(300)), (.tcp | near(100))),
		(try ([{time: 1001, bytes: 0}, {time: 1003, bytes: 1}, report([])] | beside_tcp | false)
			catch test("TCP did not"))'
}

@test "targets: one bad round is a miss where each round strikes another link" {
	holds '[samples("one slow link, CE, share", "4 links, CE, share"; 95, 95, 60, 95)]
		| judged("ecmp").limits | map(select(.value) | [.value, .met]) == [[95, true], [60, false]]'
	holds '[samples("silent link, CE, back to 85% in"; 100, 100, 900, 100)]
		| judged("failover").limits | map(select(.value) | [.value, .met]) == [[900, false]]'
}

@test "targets: a ratio is not met by a poor denominator" {
	holds '[planes(190; 760), planes(190; 600), planes(100; 760), planes(0; 760)]
		| map(judged("planes") | is_met) == [true, false, false, false]'
}

@test "targets: a part that ran misses each that has no sample" {
	holds 'planes(190; 760) | del(.[0, 1, 2]), del(.[0]), del(.[1]), del(.[2]) | judged("planes")
		| (is_met | not), any(table; test("no sample .* MISSED"))'
}

@test "result: says how it was run, and whether it was finished" {
	holds 'planes(190; 760) | judged("planes")
		| [table][:2] == ["settings: tx_flows=8", "planes: 4 of 4 rounds, with runs of 5 s"],
		  is_finished, (.parts.planes.finished_rounds = 3 | is_finished | not)'
}
