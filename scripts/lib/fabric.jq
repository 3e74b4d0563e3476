# Reads the runs of fabric-runs.sh. Times are seconds, and goodput is payload in Mb/s.

# A report of mroce perf as {start, step, mbps}.
def timeline: .timeline | {start: (.start_unix_us / 1e6), step: .interval_s, mbps: [.gbps[] * 1000]};

# Of a timeline, between two times since its start.
def mean($from; $to):
	[($from, $to) / .step | round] as [$first, $last]
	| (.mbps[$first:$last] | add // 0) / ($last - $first);

def only_one(condition): map(select(condition)) | first;

# The input is the counts before the run, those while the links were silent, those at the end, and
# anywhere among them the report, if there is one. The outage is judged until $ending, when the
# commands that end it were started. The counts are those of the first silent link's uplink.
def failover($seconds; $ending):
	map(.links // empty) as [$before, $during, $after]
	| ($during | to_entries | only_one(.value.state == "silent").key) as $link
	| ($ending - $during[$link].state_since) as $judged
	| only_one(.timeline)
	| if . == null then {failed: true}
	  elif $judged <= 0.2 * $seconds then error("\($link) went silent too late to be judged")
	  else
		timeline as $timeline
		| {
			timeline: $timeline,
			seconds: $seconds,
			longest_stall_ms,
			silent_at: ($during[$link].state_since - $timeline.start),
			judged_until: ($ending - $timeline.start),
			up_at: ($after[$link].state_since - $timeline.start),
			blackholed: ($during[$link].uplink.blackholed - $before[$link].uplink.blackholed),
			bytes_since_up: ($after[$link].uplink.bytes - $during[$link].uplink.bytes)
		}
	  end;

# Of a timeline: every 100 ms between two times, a step apart.
def windows($from; $to):
	[range($from; $to - 0.1; .step) as $at | {until: ($at + 0.1), mbps: mean($at; $at + 0.1)}];

def worst($from; $to): windows($from; $to) | map(.mbps) | min // 0;

# Of a failover: the time from the failure to the end of the first 100 ms that has this goodput, as
# has every later one. So it is 0.1 at best. If there is none, it is the outage's whole length.
def time_to_regain($mbps):
	. as {$silent_at, $judged_until, $up_at}
	| .timeline
	| windows($silent_at; $judged_until)
	| (map(select(.mbps < $mbps).until) | max // $silent_at) as $last_miss
	| first((.[].until | select(. > $last_miss)), $up_at) - $silent_at;

# The input is the senders' reports. Each is measured over the same span of time. Drops are those
# of all queues, as a part of what the senders sent. What they resent is for their whole runs.
def incast($start; $seconds; $receiver; $before; $after):
	def growth(count): ([$after.links | count] | add) - ([$before.links | count] | add);
	((map(.retransmits) | add) / (map(.packets) | add)) as $resent
	| map(timeline)
	| (map(.start - $start) | max) as $late
	| if $late > $seconds / 50 then error("a sender of the incast started \($late) s late") else . end
	| {
		timelines: .,
		seconds: $seconds,
		mbps: map(mean($start + $late - .start; $start + $seconds - .start)),
		resent: $resent,
		dropped: (growth(.[] | .uplink.overflowed + .downlink.overflowed)
			/ growth(del(.[$receiver])[].uplink | .packets + .overflowed))
	};

def jain: add * add / (length * (map(. * .) | add));

# The input is mroce's report, and what TCP had delivered at two times. Both are measured between
# those.
def beside_tcp:
	map(select(.time)) as [$first, $last]
	| only_one(.timeline) | timeline
	| ($first.time - .start) as $from
	| if $first.bytes == 0 or $last.bytes < $first.bytes then error("TCP did not span mroce's run")
	  elif $from < -0.1 then error("mroce started \(-$from) s late beside TCP")
	  else {
		mroce: mean([$from, 0] | max; $last.time - .start),
		tcp: (($last.bytes - $first.bytes) * 8e-6 / ($last.time - $first.time))
	  } end;

# The input is the lab's counts at two times. Gives the Mb/s of each uplink that has a rate.
def uplink_rates:
	. as [$before, $after]
	| [$after.links | to_entries[] | select(.value.rate)
		| (.value.uplink.bytes - $before.links[.key].uplink.bytes) * 8e-6
			/ ($after.time - $before.time)];

def sample($name; $unit): {name: $name, unit: $unit, value: .};

def share($name; $mbps): . / $mbps * 100 | sample($name; "%");
