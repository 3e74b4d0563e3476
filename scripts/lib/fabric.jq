# Reads the runs of fabric-runs.sh. Times are seconds, and goodput is payload in Mb/s.

# A report of mroce perf as {start, step, mbps}.
def timeline: .timeline | {start: (.start_unix_us / 1e6), step: .interval_s, mbps: [.gbps[] * 1000]};

# Of a timeline, between two times since its start.
def mean($from; $to):
	[($from, $to) / .step | round] as [$first, $last]
	| (.mbps[$first:$last] | add // 0) / ($last - $first);

def only_one(condition): map(select(condition)) | first;

# The input is the counts while the links were silent, the report if there is one, and the counts
# at the end.
def failover($seconds):
	map(.links // empty) as [$during, $after]
	| ($during | to_entries | only_one(.value.state == "silent").key) as $link
	| only_one(.timeline)
	| if . == null then {failed: true} else
		timeline as $timeline
		| {
			timeline: $timeline,
			seconds: $seconds,
			longest_stall_ms,
			silent_at: ($during[$link].state_since - $timeline.start),
			up_at: ($after[$link].state_since - $timeline.start)
		}
	  end;

# Of a timeline: the lowest goodput of any 100 ms between two times.
def worst($from; $to): [range($from; $to - 0.1; .step) as $at | mean($at; $at + 0.1)] | min // 0;

# Of a failover: how long after the failure that goodput is back. From then on it has to hold in
# every 100 ms of the next 300, and on average until the failure ends. If it never does, this is
# the failure's whole length.
def time_to_regain($mbps):
	. as {$silent_at, $up_at}
	| .timeline
	| first((range($silent_at; $up_at - 0.1; .step) as $at
		| select(worst($at; [$at + 0.3, $up_at] | min) >= $mbps and mean($at; $up_at) >= $mbps)
		| $at), $up_at) - $silent_at;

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

# The input is mroce's report and TCP's Gb/s, in either order.
def beside_tcp($seconds): {
	mroce: (only_one(type == "object") | timeline | mean(0; $seconds)),
	tcp: (only_one(type == "number") * 1000)
};

# The input is the lab's counts at two times. Gives the Mb/s of each uplink that has a rate.
def uplink_rates:
	. as [$before, $after]
	| [$after.links | to_entries[] | select(.value.rate)
		| (.value.uplink.bytes - $before.links[.key].uplink.bytes) * 8e-6
			/ ($after.time - $before.time)];

def sample($name; $unit): {name: $name, unit: $unit, value: .};

def share($name; $mbps): . / $mbps * 100 | sample($name; "%");
