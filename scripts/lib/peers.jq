# Reads what the peers of scripts/bench print. Each function fails on text that has no result.

def lines: split("\n") | map(select(. != ""));

# A time, and then a line of `ss --info` for each socket. One that has had nothing has no count.
def snapshot($sockets):
	lines
	| if length - 1 != $sockets then error("iperf3 has \(length - 1) of its \($sockets) connections")
	  else {time: (.[0] | tonumber),
		bytes: ([.[1:][] | capture("bytes_received:(?<n>[0-9]+)").n | tonumber] | add + 0)} end;

# Of two snapshots, with an empty line between them.
def tcp_goodput($sockets):
	split("\n\n") | map(snapshot($sockets))
	| (.[1].bytes - .[0].bytes) as $bytes
	| {$bytes, gbps: ($bytes * 8 / 1e9 / (.[1].time - .[0].time))};

# Of `ucx_perftest -f -v`. Its rate of messages has no decimals, and its MB are MiB.
def ucx_goodput($size; $warm_up):
	[lines[] | split(",") | select(length == 8)]
	| if length < 2 then error("ucx_perftest printed no result") else . end
	| [.[0], (.[-1] | map(tonumber))] | transpose | map({(.[0]): .[1]}) | add
	| {bytes: ((.iterations + $warm_up) * $size), gbps: (.overall_bw * 1048576 * 8 / 1e9)};

# Of first lines of /proc/stat: user, nice, system, irq and softirq, which are in hundredths.
def busy_seconds: [lines[] | [splits(" +")][1, 2, 3, 6, 7] | tonumber] | add / 100;

def with_cost($before; $after):
	if $before == "" then .
	else .cpu_s_per_gb = (($after | busy_seconds) - ($before | busy_seconds)) / (.bytes / 1e9) end;
