# Turns the runs of scripts/cluster into tables, verdicts and a plot's data.

include "bench";

def row($name; cells):
	$name + " " * (26 - ($name | length))
	+ ([cells | " " + tostring | " " * (12 - length) + .] | add);

def alone: map(select(.pattern == "permutation" and .connections == 1));
def together: map(select(.pattern == "permutation" and .connections > 1));
def incasts: map(select(.pattern == "incast"));

def loss: .options.loss * 100 | round / 100;
def planes: .options.planes;
def each_gbps: .gbps / .connections;

# Gives each run its throughput as a multiple of the same seed's, on one plane with no loss.
def with_ratios:
	map(select(loss == 0 and planes == 1)) as $plain
	| map(. as $run | .ratio = .gbps / first($plain[] | select(.options.seed == $run.options.seed).gbps));

def by_loss: with_ratios | map(select(planes == 1)) | group_by(loss);
def by_planes: with_ratios | map(select(loss == 0)) | group_by(planes);

# Each is judged by its worst seed. Linear scaling is taken to be 90% of the number of planes.
# The permutation's scaling is shown, and has no target.
def targets: [
	(["one connection", alone], ["permutation", together]
		| {of: "\(.[0]), 1% loss / no loss", at_least: 0.86,
		   value: (.[1] | by_loss[] | select(.[0] | loss == 1) | map(.ratio) | min)}),
	(alone | by_planes[1:][]
		| {of: "one connection, \(.[0] | planes) planes / 1 plane", at_least: (0.9 * (.[0] | planes)),
		   value: (map(.ratio) | min)}),
	(together | by_planes[1:][]
		| {of: "permutation, \(.[0] | planes) planes / 1 plane", value: (map(.ratio) | min)}),
	(incasts
		| {of: "\(.[0].connections)-to-1 incast, time / ideal", at_most: 1.15,
		   value: (map(.slowdown) | max)})
	| if .at_least then .met = (.value >= .at_least)
	  elif .at_most then .met = (.value <= .at_most)
	  else . end
];

def heading:
	.[0] | .options as $given
	| "SIMULATION of \($given.hosts) hosts at \($given.rate / 1e9) Gb/s: base RTT \($given.rtt / 1000) us, QP MTU \($given.mtu), profile \(.profile)";

def mebibytes: "\(.[0].options.size / 1048576) MiB";

def curve($name):
	"",
	row("\($name), \(mebibytes)"; "Gb/s each", "ratio", "worst ratio", "resent", "timeouts"),
	((by_loss[] | ["  \(.[0] | loss)% loss", .]), (by_planes[1:][] | ["  \(.[0] | planes) planes", .])
		| .[0] as $case | .[1]
		| row($case; (map(each_gbps) | median | decimal(1)), (map(.ratio) | median, min | decimal(3)),
		      (map(.retransmits), map(.timeouts) | median)));

def run_heading($name):
	row($name; "time, us", "of ideal", "Gb/s each", "fairness", "drops", "marks", "resent", "timeouts", "queue, KiB");

def run_row($name):
	row($name; (.time_us | round), (.slowdown | decimal(3)), (each_gbps | decimal(2)), (.fairness | decimal(3)),
	    .queue_drops, .marks, .retransmits, .timeouts, (.peak_queue / 1024 | round));

def targets_report:
	heading,
	"Loss strikes acknowledgments as it does data. Figures are medians where there are several seeds.",
	(alone | curve("one connection")),
	(together | curve("permutation")),
	"",
	(incasts | run_heading("incast, \(mebibytes)"), (.[] | run_row("  seed \(.options.seed)"))),
	(targets | limit_rows);

def patterns_report:
	heading,
	"",
	run_heading(""),
	(.[] | run_row("\(.pattern), \(.options.tx_flows | if . == 1 then "1 flow" else "\(.) flows" end)"));

def curve_block($name):
	"$\($name) << END",
	(by_loss[] | [(.[0] | loss), (map(each_gbps) | median, min, max)] | map(tostring) | join(" ")),
	"END";

def loss_plot:
	"heading = \"\(heading)\"",
	"flows = \(.[0].options.tx_flows)",
	(alone | map(select(.options.tx_flows > 1)) | curve_block("alone")),
	(alone | map(select(.options.tx_flows == 1)) | curve_block("one_flow"));
