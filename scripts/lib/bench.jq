# Turns the samples of scripts/bench into medians and ratios, and those into a table.

def comparisons: [
	{of: "mroce, 0% loss", to: "TCP BBR, 0% loss", target: 0.5},
	{of: "mroce, 1% loss", to: "mroce, 0% loss", target: 0.8},
	{of: "mroce, 5% loss", to: "mroce, 0% loss"},
	{of: "mroce, 1% loss", to: "TCP BBR, 1% loss"},
	{of: "mroce, 5% loss", to: "TCP BBR, 5% loss"}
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
			| .ratio = $cases[.of].median / $cases[.to].median
			| if .target then .met = (.ratio >= .target) else . end]
	};

def left($width): . + " " * ($width - length);

def figure:
	(. * 100 | round) as $hundredths
	| "\($hundredths / 100 | floor).\(100 + $hundredths % 100 | tostring | .[1:])"
	| " " * (8 - length) + .;

def table:
	("" | left(40)) + "  median     min     max",
	(.cases | to_entries[]
		| (.key | left(40))
		+ (.value | (.median | figure) + (.min | figure) + (.max | figure) + "  " + .unit)),
	"",
	("" | left(40)) + "   ratio  target",
	(.ratios[]
		| ("\(.of) / \(.to)" | left(40)) + (.ratio | figure)
		+ if .target then (.target | figure) + if .met then "  met" else "  MISSED" end
		  else "" end);
