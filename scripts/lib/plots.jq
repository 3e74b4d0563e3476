# Turns the runs of scripts/plots into gnuplot's variables and data blocks.

include "bench";
include "fabric";

def block($name; rows): "$\($name) << END", (rows | map(tostring) | join(" ")), "END";

# Of a timeline: the middle and the goodput of each span of that length.
def points($seconds; $span):
	range($seconds / $span | round) as $i | [($i + 0.5) * $span, mean($i * $span; ($i + 1) * $span)];

# Of a result of scripts/bench: the rows whose names have an `x` by this pattern, in its order.
def sweep($part; $pattern; x):
	(.[0].parts[$part].finished_rounds? // 0) as $rounds
	| if $rounds == 0 then "it has no round of the part \($part)\n" | halt_error else . end
	| {$rounds, rows: ([.[0].cases | rows | to_entries[] | .value + {x: (.key | capture($pattern) | x)}]
		| sort_by(.x))};

# Of a sweep: a block with a line for each series, leaving out those that were not measured.
def curves($name; $titles):
	.rows as $rows
	| [$titles | to_entries[] | select(.key as $series | any($rows[]; has($series)))] as $present
	| "array \($name)_titles[\($present | length)] = \($present | map(.value))",
	  block($name; $present[].key as $series
		| ($rows[] | .x as $x | .[$series] | values | [$x, .median, .min, .max]), [], []);

def loss_plot:
	sweep("losses"; "^losses, (?<loss>.*)%$"; .loss | tonumber)
	| .rows[] |= (.cubic = (.["TCP cubic"] // .["TCP cubic, short RTO"]))
	| "rounds = \(.rounds)",
	  curves("runs"; {
		mroce: "mroce, one QP",
		"better TCP": "the better TCP, several connections",
		"one BBR connection": "one BBR connection",
		cubic: "cubic, several connections",
		"one cubic connection": "one cubic connection"});

def size_bytes: (.number | tonumber) * {B: 1, KiB: 1024, MiB: 1048576}[.unit];

def sizes_plot:
	("Write", "Send", "Read") as $operation
	| sweep("sizes"; "^sizes, (?<number>[0-9]+) (?<unit>.*B) \($operation)$"; size_bytes)
	| "rounds = \(.rounds)",
	  "\($operation)_top = \([.rows[][] | objects.max] | max)",
	  curves($operation;
		{mroce: "mroce", UCX: "UCX", libfabric: "libfabric", "better TCP": "the better TCP"});

def failover_plot:
	if any(.failed) then error("an operation failed during a failover") else . end
	| "seconds = \(.[0].seconds)",
	  (("silent_at", "up_at", "longest_stall_ms") as $key | "array \($key)[2] = \(map(.[$key]))"),
	  (range(2) as $i | .[$i] | .seconds as $seconds
		| block("run\($i + 1)"; .timeline | points($seconds; 0.02)));

def incast_plot:
	.[0]
	| .seconds as $seconds
	| "seconds = \($seconds); senders = \(.mbps | length)",
	  "mbps = \(.mbps | add); jain = \(.mbps | jain); dropped = \(.dropped)",
	  block("senders"; [.timelines[] | [points($seconds; 0.25)]] | transpose[] | [.[0][0], .[][1]]);
