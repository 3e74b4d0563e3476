# Turns the samples of scripts/bench into medians and ratios, and those into a table.

# A target is the least that a ratio may be, or with at_most the greatest.
def comparisons: [
	{of: "mroce, 0% loss", to: "TCP BBR, 0% loss", target: 0.5},
	{of: "mroce, 1% loss", to: "mroce, 0% loss", target: 0.8},
	{of: "mroce, 5% loss", to: "mroce, 0% loss"},
	{of: "mroce, 1% loss", to: "TCP BBR, 1% loss"},
	{of: "mroce, 5% loss", to: "TCP BBR, 5% loss"},
	{of: "Write, ordinary", to: "Write, mapped", target: 0.5},
	{of: "Send, ordinary", to: "Send, mapped"},
	{of: "Read, ordinary", to: "Read, mapped"},
	{of: "Write, by a starved tag", to: "Write, alone", target: 0.9},
	{of: "Send, by a starved tag", to: "Send, alone", target: 0.9},
	{of: "starved tag's resume, p50", to: "its backoff", target: 0.1, at_most: true},
	{of: "4 links, CE", to: "4 links, TCP cubic", target: 3.6},
	{of: "4 links, tail drop", to: "4 links, TCP cubic", target: 3.6},
	{of: "4 planes", to: "1 plane", target: 3.6}
];

# Targets for one case: for its median, or with every_round for its worst run.
def limits: [
	{of: "flood, slowest link", at_least: 98},
	{of: "flood, fastest link", at_most: 101},
	(("CE", "tail drop") as $queue
		| {of: "4 links, \($queue), share", at_least: 90},
		  {of: "one slow link, \($queue), share", at_least: 85}),
	("silent \("link", "plane"), \("CE", "tail drop")" as $case
		| {of: "\($case), failed runs", at_most: 0, every_round: true},
		  {of: "\($case), longest stall", below: 20, every_round: true},
		  {of: "\($case), back to 85% in", at_most: 200},
		  {of: "\($case), share once it is up", at_least: 85}),
	{of: "incast, CE, share", at_least: 90},
	{of: "incast, CE, Jain's index", at_least: 0.95},
	{of: "incast, CE, dropped", below: 1},
	{of: "sharing, share, \("mroce", "TCP cubic")", at_least: 25}
];

def judge($case):
	.value = (if .every_round | not then $case.median elif .at_least then $case.min else $case.max end)
	| .met = (if .at_least then .value >= .at_least
		  elif .below then .value < .below
		  else .value <= .at_most end);

def median: sort | (.[(length - 1) / 2 | floor] + .[length / 2 | floor]) / 2;

def summary:
	reduce .[] as $sample ({};
		.[$sample.name] |= {unit: $sample.unit, runs: (.runs + [$sample.value])})
	| map_values(. + {median: (.runs | median), min: (.runs | min), max: (.runs | max)})
	| . as $cases
	| {
		cases: $cases,
		ratios: [comparisons[]
			| select($cases[.of])
			| .ratio = $cases[.of].median / $cases[.to].median
			| if .at_most then .met = (.ratio <= .target)
			  elif .target then .met = (.ratio >= .target)
			  else . end],
		limits: [limits[] | select($cases[.of]) | judge($cases[.of])]
	};

def left: . + " " * (50 - length);

def right: " " * (10 - length) + .;

def decimal($places):
	pow(10; $places) as $one
	| (. * $one | round) as $units
	| "\($units / $one | floor).\($one + $units % $one | tostring | .[1:])";

def case_rows:
	("" | left) + (["median", "min", "max"] | map(right) | add),
	(to_entries[]
		| (.key | left)
		+ (.value | ([.median, .min, .max] | map(decimal(2) | right) | add) + "  " + .unit));

def verdict($sign; $target):
	("\($sign) \($target | decimal(2))" | right) + if .met then "  met" else "  MISSED" end;

def ratio_rows:
	"",
	("" | left) + (["ratio", "target"] | map(right) | add),
	(.[]
		| ("\(.of) / \(.to)" | left)
		+ (.ratio | decimal(if . < 0.1 then 4 else 2 end) | right)
		+ if .target then verdict(if .at_most then "<=" else ">=" end; .target) else "" end);

def limit_rows:
	"",
	("" | left) + (["value", "target"] | map(right) | add),
	(.[]
		| (.of | left)
		+ (.value | decimal(3) | right)
		+ verdict(if .at_least then ">=" elif .below then "<" else "<=" end;
			.at_least // .below // .at_most)
		+ if .every_round then "  (the worst round)" else "" end);

def table:
	(.cases | case_rows),
	(.ratios | select(length > 0) | ratio_rows),
	(.limits | select(length > 0) | limit_rows);
