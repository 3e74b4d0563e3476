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
	{of: "starved tag's resume, p50", to: "its backoff", target: 0.1, at_most: true}
];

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
			  else . end]
	};

def left: . + " " * (42 - length);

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

def verdict:
	((if .at_most then "<= " else ">= " end) + (.target | decimal(2)) | right)
	+ if .met then "  met" else "  MISSED" end;

def ratio_rows:
	"",
	("" | left) + (["ratio", "target"] | map(right) | add),
	(.[]
		| ("\(.of) / \(.to)" | left)
		+ (.ratio | decimal(if . < 0.1 then 4 else 2 end) | right)
		+ if .target then verdict else "" end);

def table: (.cases | case_rows), (.ratios | select(length > 0) | ratio_rows);
