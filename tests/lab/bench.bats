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
		samples("4 planes"; $four)];
	def series($row; $unit): [to_entries[] | .key as $key | .value[] | sample("\($row): \($key)"; $unit)];
	def ratio($of; $to): .ratios[] | select(.of == $of and (.to | endswith($to)));'

holds() {
	jq -en -L "$BATS_TEST_DIRNAME/../../scripts/lib" \
		"include \"fabric\"; include \"bench\"; include \"peers\";
		$MADE_UP [$1] | debug | length > 0 and all"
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

@test "the better TCP: has the higher median of goodput, or the lower of time" {
	holds '{mroce: [9], "TCP BBR": [1, 8, 30], "TCP cubic": [9, 10, 11], "TCP BBR, tuned": [7],
			"one BBR connection": [50]}
		| series("goodput, 1 MiB"; "Gb/s") | judged("goodput")
		| .cases["goodput, 1 MiB: better TCP"].is == "TCP cubic",
		  (ratio("goodput, 1 MiB: mroce"; "better TCP") | .ratio == 0.9 and .met)'
	holds '{mroce: [5], "TCP, untuned": [8, 8, 99], "TCP, tuned": [1, 12, 12]}
		| series("latency, p50"; "us") | judged("latency")
		| ratio("latency, p50: mroce"; "better TCP") | .ratio == 0.625 and .met == false'
}

@test "the better TCP: a target is missed if either TCP has no sample" {
	holds '{mroce: [9], "TCP BBR": [1], "TCP BBR, short RTO": [2], "TCP cubic": [1]}
		| [., del(.["TCP cubic"]), del(.["TCP BBR", "TCP BBR, short RTO"]), del(.mroce)]
		| map(series("loss, 5%"; "Gb/s") | judged("loss") | ratio("loss, 5%: mroce"; "better TCP").met)
		== [true, false, false, false]'
}

@test "targets: with no sample, all the speed targets are missed" {
	holds '[("goodput", "loss", "latency", "rate", "qps", "cpu") as $part
		| [samples("another"; 1)] | judged($part) | .ratios[], .limits[] | .met | booleans]
		| length == 16, all(not)'
}

@test "sweeps: mroce is compared with each peer, and its variants with it, and nothing is judged" {
	holds '{mroce: [6], "mroce, ordinary": [3], UCX: [2], "TCP BBR": [12], "TCP cubic": [4]}
		| series("cost"; "Gb/s") | judged("cost")
		| (.ratios | map([.to, .ratio]) == [["cost: mroce", 0.5], ["cost: UCX", 3], ["cost: better TCP", 0.5]]),
		  all(.ratios[]; has("met") | not), any(table; test("^cost: mroce / UCX +3.00$"))'
}

@test "peers: TCP's goodput is what all its sockets took, and none may have gone" {
	holds '"10.0\n0 0 a b bbr bytes_received:1000 segs_in:9\n0 0 a b bbr bytes_acked:7\n\n"
		+ "10.5\n0 0 a b bbr bytes_received:100001000 segs_in:9\n0 0 a b bbr bytes_received:25000000\n"
		| tcp_goodput(2) == {bytes: 125000000, gbps: 2},
		  (try (tcp_goodput(3) | false) catch test("2 of its 3"))'
}

@test "peers: UCX's megabytes are binary, and its heading is no result" {
	holds '"iterations,50.0_percentile_lat,avg_lat,overall_lat,avg_bw,overall_bw,avg_mr,overall_mr\n"
		| (. + "3000,62.249,66.791,66.791,1.00,1000.00,16000,16000\n" | ucx_goodput(65536; 300)
			| .bytes == 3300 * 65536, (.gbps | near(8.388608))),
		  (try (ucx_goodput(64; 1) | false) catch test("no result"))'
}

@test "cost: counts softirq on every machine, and not idle or stolen time" {
	holds '{bytes: 2e9} | with_cost("cpu  0 0 0 0 0 0 0 0 0 0\ncpu  5 0 0 0 0 0 0 0 0 0";
		"cpu  10 20 30 999 999 40 100 999 0 0\ncpu  105 0 0 0 0 0 0 0 0 0").cpu_s_per_gb | near(1.5)'
}

@test "plots: are drawn from a saved result, which must have their parts" {
	local scripts=$BATS_TEST_DIRNAME/../../scripts
	cd "$BATS_TEST_TMPDIR"
	jq -n -L "$scripts/lib" 'include "fabric"; include "bench"; '"$MADE_UP"'
		{mroce: [5, 6], "TCP BBR": [4], "TCP cubic": [3], UCX: [2]} as $runs
		| [("losses, \(0, 2.5, 10)%", "sizes, \("64 B", "1 MiB") \("Write", "Send", "Read")") as $row
			| $runs | series($row; "Gb/s")[]]
		| judged("losses") | .parts.sizes = .parts.losses' >both.json
	"$scripts/plots" --from both.json --output .
	grep -q 'the better TCP, several connections' loss.svg
	[[ $(grep -c '>UCX</' sizes.svg) == 3 && $(<sizes.svg) != *libfabric* ]]

	jq 'del(.parts.sizes)' both.json >one.json
	run "$scripts/plots" sizes --from one.json --output .
	[[ $status == 1 && $output == *"no round of the part sizes"* ]]
	run "$scripts/plots" loss --output .
	[[ $status == 1 && $output == *"name it with --from"* ]]
}
