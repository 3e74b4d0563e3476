#include "daemon/profile_table.h"

#include "base/util.h"

/* The first is the default. The name of any further one must start with PROFILE_RESERVED_PREFIX. */
const struct shipped_profile shipped_profiles[] = {
	{
		"default",
		"the baseline algorithm, with the daemon's settings",
		"",
	},
	{
		"spec",
		"the specification's plain baseline and suggested constants",
		"window_increase=1 quiet_increase=0 ce_decrease=0.5 loss_decrease=1 "
		"fast_start=on fast_start_burst=4 rate_gain=1 rate_from_min_rtt=off "
		"repath_interval=0 borrow_paths=off tail_probe=0 overflow_decrease=0 "
		"flow_batch_time=0 source_ports=16384 ack_backlog=0",
	},
	{
		"cloud",
		"keeps queues short by their delay, for networks that mark nothing",
		"controller=delay initial_window=8 overflow_decrease=0",
	},
	{
		"share",
		"leaves TCP its share of a bottleneck that drops packets",
		"controller=cubic initial_window=10",
	},
	{
		"hardware",
		"fast, regular hosts on a fabric of 400 Gb/s and 10 us",
		"selectable=off tx_flows=64 initial_window=128 burst=2 window_increase=32 "
		"quiet_increase=64 ce_decrease=0.25 quiet_delay=2us rate_headroom=3us "
		"controller_interval=10us repath_interval=1ms initial_rtt=10us min_rto=50us "
		"rto_offset=10us max_rto=1ms rto_burst=1 port_debounce=1ms port_probe_interval=1ms "
		"quiet_decrease=1 source_ports=16384 ack_backlog=0",
	},
	{
		"conformance",
		"the same baseline as spec, with timers that suit a tester in software",
		"window_increase=1 quiet_increase=0 ce_decrease=0.5 loss_decrease=1 "
		"fast_start=on fast_start_burst=4 rate_gain=1 rate_from_min_rtt=on "
		"flow_window_floor=4 floor_by_limit=off undo_timeouts=off stagger_timeouts=off "
		"pause_for_timeouts=off "
		"repath_interval=0 borrow_paths=off tail_probe=0 overflow_decrease=0 "
		"flow_batch_time=0 skip_slow_flows=off fast_start_idle=0 tx_flows=8 "
		"initial_window=64 rate_headroom=0 initial_rtt=30ms min_rto=100ms max_rto=1s "
		"least_deviation=4ms source_ports=16384 ack_backlog=0",
	},
};
const size_t shipped_profile_count = ARRAY_LENGTH(shipped_profiles);
