# Turns the samples of scripts/bench into medians and ratios, and those into a table.

def in_part($part; targets): targets | {part: $part} + .;

def in_row($row; ratios): ratios | (.of, .to) |= "\($row): \(.)";

# A target is the least that a ratio may be, or with at_most the greatest.
def comparisons: [
	in_part("goodput";
		in_row("goodput, 1 MiB";
			{of: "mroce", to: "better TCP", target: 0.9},
			{of: "mroce, AF_XDP", to: "better TCP", target: 0.6},
			{of: "mroce, \("Read", "Send")", to: "mroce", target: 0.9}),
		in_row("goodput, tuned"; {of: "mroce", to: "better TCP", target: 1.2}),
		{of: "goodput, tuned: mroce", to: "goodput, 1 MiB: better TCP", target: 1.2},
		in_row("goodput, 64 KiB"; {of: "mroce", to: "UCX", target: 1.5})),
	in_part("loss";
		(([1, 0.9], [5, 0.75], [10, 0.55]) as [$loss, $target]
			| {of: "loss, \($loss)%: mroce", to: "loss, 0%: mroce", $target}),
		in_row("loss, 5%"; {of: "mroce", to: "better TCP", target: 2})),
	in_part("latency";
		in_row("latency, p50";
			{of: "mroce", to: "better TCP", target: 0.6, at_most: true},
			{of: "mroce, other core", to: "better TCP"}),
		in_row("latency, 1% loss, p99";
			{of: "mroce", to: "better TCP", target: 0.1, at_most: true},
			{of: "mroce", to: "TCP, untuned"})),
	in_part("rate"; in_row("rate"; {of: "mroce", to: "bare AF_XDP", target: 0.75})),
	in_part("qps"; in_row("qps"; {of: "mroce, 1,024 QPs", to: "mroce", target: 0.9})),
	in_part("memory";
		{of: "Write, ordinary", to: "Write, mapped", target: 0.5},
		{of: "Send, ordinary", to: "Send, mapped"},
		{of: "Read, ordinary", to: "Read, mapped"}),
	in_part("tags";
		{of: "Write, by a starved tag", to: "Write, alone", target: 0.9},
		{of: "Send, by a starved tag", to: "Send, alone", target: 0.9},
		{of: "starved tag's resume, p50", to: "its backoff", target: 0.1, at_most: true}),
	in_part("threads"; {of: "two engine threads", to: "one engine thread"}),
	in_part("verbs";
		{of: "ib_write_bw, remap", to: "mroce perf write", target: 0.9},
		{of: "ib_write_bw", to: "mroce perf write"},
		{of: "ib_write_bw, remap, ordered", to: "mroce perf write"}),
	in_part("capture";
		{of: "XDP, capture off", to: "XDP, built without it", target: 1.02, at_most: true}),
	in_part("ecmp"; {of: "4 links, \("CE", "tail drop")", to: "4 links, TCP cubic", target: 3.6}),
	in_part("planes"; {of: "4 planes", to: "1 plane", target: 3.6})
];

# Targets for one case: for its median, or with every_round for its worst run. That is for cases in
# which each round strikes another link.
def limits: [
	in_part("cpu"; {of: "cpu: receiving daemon and application", below: 1}),
	in_part("links";
		{of: "flood, slowest link", at_least: 98},
		{of: "flood, fastest link", at_most: 101}),
	in_part("ecmp";
		(("CE", "tail drop") as $queue
			| {of: "4 links, \($queue), share", at_least: 90},
			  {of: "one slow link, \($queue), share", at_least: 85, every_round: true}),
		{of: "4 links, TCP cubic, share of one", at_least: 90}),
	in_part("failover";
		"silent \("link", "plane"), \("CE", "tail drop")" as $case
		| {of: "\($case), failed runs", at_most: 0},
		  {of: "\($case), lost on it", at_least: 1},
		  {of: "\($case), longest stall", below: 20},
		  {of: "\($case), back to 85% in", at_most: 200},
		  {of: "\($case), share once it is up", at_least: 85},
		  {of: "\($case), on it once it is up", at_least: 1}
		| .every_round = true),
	in_part("faults";
		("XDP", "UDP", "adopted") as $kind
		| {of: "\($kind), \("last client's error", "loaded, client's error")", below: 2000},
		  {of: "\($kind), loaded, SIGKILL to service", below: 1000}
		| .every_round = true),
	in_part("planes"; {of: "1 plane, share", at_least: 90}),
	# What is resent includes what was lost outside the queues, where the lab counts nothing.
	in_part("incast";
		{of: "incast, CE, share", at_least: 90},
		{of: "incast, CE, Jain's index", at_least: 0.95},
		{of: "incast, CE, \("dropped", "resent")", below: 1}),
	in_part("sharing"; {of: "sharing, share, \("mroce", "TCP cubic")", at_least: 25}),
	in_part("scale";
		("XDP", "UDP") as $path
		| {of: "\($path), QPs with verified traffic", at_least: 4096},
		  {of: "\($path), \("fresh", "used") QP, in all", below: 64},
		  {of: "\($path), idle, \("no client", "QPs and clients")", below: 1}
		| .every_round = true),
	in_part("cycles";
		("XDP", "UDP") as $path
		| {of: "\($path), cycles", at_least: 100000},
		  {of: "\($path), left, \("descriptors", "TCP sockets", "map entries", "objects")", at_most: 0},
		  # The smallest allocation takes 32 bytes.
		  {of: "\($path), left, memory per cycle", below: 8}
		| .every_round = true)
];

# Here and in a ratio, a target that has no sample is missed.
def judge($case):
	.value = (if .every_round | not then $case.median elif .at_least then $case.min else $case.max end)
	| .met = (if .value == null then false
		  elif .at_least then .value >= .at_least
		  elif .below then .value < .below
		  else .value <= .at_most end);

def compare($of; $to):
	.ratio = (if $of and $to > 0 then $of / $to else null end)
	| if .target | not then .
	  elif .ratio == null then .met = false
	  elif .at_most then .met = (.ratio <= .target)
	  else .met = (.ratio >= .target) end;

def median: sort | (.[(length - 1) / 2 | floor] + .[length / 2 | floor]) / 2;

# Of the cases that are named "ROW: SERIES", as {ROW: {SERIES: case}}.
def rows:
	reduce (to_entries[] | (.key | capture("^(?<row>.*): (?<series>.*)$")) + {value}) as $case ({};
		.[$case.row][$case.series] = $case.value);

def is_tcp: test("^TCP[ ,]");

# Of a row: the TCP with the better median. There is none unless each side of the choice was
# measured, since beating what is left would prove nothing.
def better_tcp:
	[to_entries[] | select(.key | is_tcp) | .value + {is: .key}]
	| select(length > 1 and any(.is | test("BBR")) == any(.is | test("cubic")))
	| if .[0].unit == "Gb/s" then max_by(.median) else min_by(.median) end;

def with_better_tcps:
	. + ([rows | to_entries[] | {"\(.key): better TCP": (.value | better_tcp)}] | add);

# In each row: mroce to each peer, and its variants to it.
def row_comparisons:
	rows | to_entries[] | select(.value.mroce)
	| .value["better TCP"] as $better
	| in_part(.key | split(",")[0]; in_row(.key;
		.value | keys_unsorted[] | select(. != "mroce" and (is_tcp and $better | not))
		| if startswith("mroce") then {of: ., to: "mroce"} else {of: "mroce", to: .} end));

def comparisons_for($parts):
	[comparisons[] | select($parts[.part])] as $listed
	| $listed[], (row_comparisons | select([.of, .to] | IN($listed[] | [.of, .to]) | not));

# $run is {set, parts}: the daemons' settings, and {rounds, seconds, finished_rounds} by part.
# Between real hosts it also has {hosts, skipped}.
def summary($run):
	reduce .[] as $sample ({};
		.[$sample.name] |= {unit: $sample.unit, runs: (.runs + [$sample.value])})
	| map_values(. + {median: (.runs | median), min: (.runs | min), max: (.runs | max)})
	| with_better_tcps
	| . as $cases
	| $run + {
		cases: $cases,
		ratios: [comparisons_for($run.parts) | compare($cases[.of].median; $cases[.to].median)],
		limits: [limits[] | select($run.parts[.part]) | judge($cases[.of])]
	};

def is_finished: all(.parts[]; .finished_rounds == .rounds);

def is_met: all(.ratios[], .limits[]; .met != false);

def left: . + " " * ([56 - length, 1] | max);

def right: " " * (10 - length) + .;

def decimal($places):
	pow(10; $places) as $one
	| (. * $one | round) as $units
	| "\($units / $one | floor).\($one + $units % $one | tostring | .[1:])";

def figure($places): if . then decimal($places) else "no sample" end | right;

def run_rows:
	"settings: \(.set | if length > 0 then join(" ") else "the defaults" end)",
	(.hosts[]? | "host \(.name): \(.interface), datapath \(.datapath)"),
	(.skipped[]? | "skipped \(.)"),
	(.parts | to_entries[] | .key as $part | .value
		| "\($part): \(.finished_rounds) of \(.rounds) rounds, with runs of \(.seconds) s"),
	"";

def case_rows:
	("" | left) + (["median", "min", "max"] | map(right) | add),
	(to_entries[]
		| (.key | left)
		+ (.value | ([.median, .min, .max] | map(decimal(2) | right) | add) + "  " + .unit
			+ if .is then "  (\(.is))" else "" end));

def verdict($sign; $target):
	("\($sign) \($target | decimal(2))" | right) + if .met then "  met" else "  MISSED" end;

def ratio_rows:
	"",
	("" | left) + (["ratio", "target"] | map(right) | add),
	(.[]
		| (.of | sub(": .*"; ": ")) as $row
		| ("\(.of) / \(if $row == .of then .to else .to | ltrimstr($row) end)" | left)
		+ (.ratio | figure(if . < 0.1 then 4 else 2 end))
		+ if .target then verdict(if .at_most then "<=" else ">=" end; .target) else "" end);

def limit_rows:
	"",
	("" | left) + (["value", "target"] | map(right) | add),
	(.[]
		| (.of | left)
		+ (.value | figure(3))
		+ ((.at_least // .below // .at_most) as $target
			| if $target then verdict(if .at_least then ">=" elif .below then "<" else "<=" end; $target)
			  else "none" | right end)
		+ if .every_round then "  (the worst round)" else "" end);

def table:
	run_rows,
	(.cases | case_rows),
	(.ratios | select(length > 0) | ratio_rows),
	(.limits | select(length > 0) | limit_rows);
