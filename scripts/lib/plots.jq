# Turns the runs of scripts/plots into gnuplot's variables and data blocks.

include "bench";
include "fabric";

def block($name; rows): "$\($name) << END", (rows | map(tostring) | join(" ")), "END";

# Of a timeline: the middle and the goodput of each span of that length.
def points($seconds; $span):
	range($seconds / $span | round) as $i | [($i + 0.5) * $span, mean($i * $span; ($i + 1) * $span)];

# The input is a [loss, mroce, TCP] for each run.
def loss_plot:
	group_by(.[0])
	| "rounds = \(.[0] | length)",
	  block("runs"; .[] | transpose | [.[0][0], (.[1, 2] | median, min, max)]);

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
