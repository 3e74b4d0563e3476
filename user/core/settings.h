/* Every setting: one list gives the field, its name, its range and its help text. */
#pragma once

#include "base/quantity.h"
#include "proto/state.h"
#include "proto/wire.h"

#define MAX_BURST 32
#define MAX_CONTEXTS 16384
#define MAX_CONNECTIONS (MRC_MAX_QPS + 4096)
#define MAX_HALF_OPEN 8192
#define MAX_ENGINE_THREADS 64
#define LOWEST_PACED_RATE MEGABIT
#define MAX_WINDOW ((uint64_t)MRC_MAX_FLOWS * MRC_WINDOW)

/* Who may change a setting. An application may not choose its own share of the network. */
enum setting_scope {
	SCOPE_HOST,    /* only the daemon's operator */
	SCOPE_PROFILE, /* also a profile */
	SCOPE_QP,      /* also an application, for one QP */
};

/* X(name, scope, kind, default, minimum, maximum, help) */
#define SETTINGS(X)                                                                               \
	X(port, HOST, COUNT, MRC_UDP_PORT, 1, UINT16_MAX,                                         \
	  "UDP port for packets, and TCP port for set-up")                                        \
	X(max_mtu, HOST, COUNT, MRC_MAX_MTU, MRC_MIN_MTU, MRC_MAX_MTU, "largest QP MTU to offer") \
	X(tx_flows, PROFILE, COUNT, 32, 1, MRC_MAX_FLOWS, "flows that a QP sends on")             \
	X(rx_flows, PROFILE, COUNT, MRC_MAX_FLOWS, 1, MRC_MAX_FLOWS,                              \
	  "flows that a QP receives on")                                                          \
	X(data_dscp, HOST, COUNT, 0, 0, 63, "DSCP of data")                                       \
	X(ack_dscp, HOST, COUNT, 46, 0, 63, "DSCP of acknowledgments")                            \
	X(burst, PROFILE, COUNT, 15, 1, MAX_BURST, "packets sent on a flow in one turn")          \
	X(ack_backlog, PROFILE, COUNT, 16, 0, MAX_WINDOW,                                         \
	  "with this many waiting, a short packet shares its burst's acknowledgment; 0 is never") \
	X(link_rate, HOST, RATE, 0, 0, 10 * TERABIT,                                              \
	  "of each interface; 0 is what its driver says")                                         \
	X(advertise_rate, HOST, SWITCH, 1, 0, 1,                                                  \
	  "tell each sender its share of the link rate (RCN)")                                    \
	X(max_advertised_rate, HOST, RATE, 0, 0, 64 * TERABIT,                                    \
	  "the most that is advertised to one QP; 0 is the link rate")                            \
	X(advertised_rate_offset, HOST, RATE, 0, 0, TERABIT, "added to each sender's share")      \
	X(sender_interval, HOST, TIME, 4 * MILLISECOND, MICROSECOND, SECOND,                      \
	  "time over which active senders are counted")                                           \
	X(fast_start, PROFILE, SWITCH, 1, 0, 1, "open a new QP's windows as its packets leave")   \
	X(initial_window, PROFILE, COUNT, 16, 1, MAX_WINDOW,                                      \
	  "most packets that a QP sends on each port before any feedback")                        \
	X(fast_start_burst, PROFILE, COUNT, 4, 1, MRC_WINDOW,                                     \
	  "packets that a new flow starts with")                                                  \
	X(fast_start_idle, PROFILE, TIME, SECOND, 0, 86400 * SECOND,                              \
	  "idle time after which a QP's windows start afresh; 0 is never")                        \
	X(min_window, PROFILE, COUNT, 1, 1, MRC_WINDOW,                                           \
	  "fewest packets that a QP may have in flight")                                          \
	X(average_flow_window, PROFILE, COUNT, 2, 1, MRC_WINDOW,                                  \
	  "a QP adds a flow while each could have this window")                                   \
	X(flow_batch_time, PROFILE, TIME, 100 * MICROSECOND, 0, SECOND,                           \
	  "raises average_flow_window to what the QP sends in this time, up to a burst")          \
	X(max_flow_window, PROFILE, COUNT, 128, 1, MRC_WINDOW,                                    \
	  "most packets that a flow may have in flight")                                          \
	X(window_increase, PROFILE, FRACTION, FRACTION_ONE, FRACTION_ONE / 8, 100 * FRACTION_ONE, \
	  "packets added to the window per round trip (epsilon)")                                 \
	X(quiet_increase, PROFILE, COUNT, 16, 0, 100,                                             \
	  "replaces window_increase, if larger, on a path that shows no queue")                   \
	X(quiet_delay, PROFILE, TIME, 250 * MICROSECOND, 0, SECOND,                               \
	  "delay above the shortest round trip that counts as a queue")                           \
	X(skip_slow_flows, PROFILE, SWITCH, 1, 0, 1,                                              \
	  "a flow that is slower than the QP's average leaves an increase to another")            \
	X(ce_decrease, PROFILE, FRACTION, FRACTION_ONE / 2, FRACTION_ONE / 8, FRACTION_ONE,       \
	  "packets taken from the window per CE mark (beta)")                                     \
	X(loss_decrease, PROFILE, FRACTION, FRACTION_ONE, FRACTION_ONE / 8, FRACTION_ONE,         \
	  "packets taken from the window per loss (lambda)")                                      \
	X(quiet_decrease, PROFILE, FRACTION, FRACTION_ONE / 2, FRACTION_ONE / 8, FRACTION_ONE,    \
	  "part of loss_decrease that is taken on a path where quiet_increase applies")           \
	X(overflow_decrease, PROFILE, FRACTION, FRACTION_ONE / 4, 0, FRACTION_ONE / 2,            \
	  "part of the window given up, once in a round trip, for a loss behind a queue")         \
	X(undo_timeouts, PROFILE, SWITCH, 1, 0, 1,                                                \
	  "an answer that was only late restores the windows")                                    \
	X(stagger_timeouts, PROFILE, SWITCH, 1, 0, 1,                                             \
	  "retired flows that time out together take turns")                                      \
	X(pause_for_timeouts, PROFILE, SWITCH, 1, 0, 1,                                           \
	  "a flow that only a timeout can repair takes no new data, which would put that off")    \
	X(rate_gain, PROFILE, FRACTION, FRACTION_ONE, FRACTION_ONE, 2 * FRACTION_ONE,             \
	  "multiple of the advertised rate that the window may reach (gamma)")                    \
	X(rate_headroom, PROFILE, TIME, 2 * MILLISECOND, 0, SECOND,                               \
	  "added to the round trip that turns the advertised rate into a window (omega)")         \
	X(rate_from_min_rtt, PROFILE, SWITCH, 1, 0, 1,                                            \
	  "the advertised rate's window uses the shortest round trip, not the average")           \
	X(flow_window_floor, PROFILE, COUNT, 2, 1, MRC_WINDOW,                                    \
	  "window that the advertised rate leaves to the first flows")                            \
	X(floor_by_limit, PROFILE, SWITCH, 1, 0, 1,                                               \
	  "flow_window_floor is for the flows that fit the rate's limit, not the window")         \
	X(max_rate, PROFILE, RATE, 0, 0, 64 * TERABIT,                                            \
	  "payload rate to which a QP is paced; 0 is none")                                       \
	X(controller_interval, PROFILE, TIME, 100 * MICROSECOND, 0, SECOND,                       \
	  "least time between two runs of a QP's controller")                                     \
	X(repath_interval, PROFILE, TIME, 50 * MILLISECOND, 0, 3600 * SECOND,                     \
	  "a congested QP gives one flow a new source port this often; 0 is never")               \
	X(source_ports, PROFILE, COUNT, 256, 2 * MRC_MAX_FLOWS,                                   \
	  UINT16_MAX + 1 - MRC_FIRST_ENTROPY_PORT,                                                \
	  "consecutive source ports that a QP's flows take in turn")                              \
	X(borrow_paths, QP, SWITCH, 1, 0, 1,                                                      \
	  "after a timeout, repair by the path of a flow that works")                             \
	X(port_timeouts, QP, COUNT, 0, 0, 100,                                                    \
	  "timeouts in a row that keep a flow on a port that has gone silent")                    \
	X(port_debounce, PROFILE, TIME, 5 * MILLISECOND, 0, 3600 * SECOND,                        \
	  "least time for which a port that has failed is left alone")                            \
	X(port_probe_interval, PROFILE, TIME, 10 * MILLISECOND, MICROSECOND, 3600 * SECOND,       \
	  "time between echoes to a silent port")                                                 \
	X(initial_rtt, QP, TIME, MILLISECOND, MICROSECOND, SECOND,                                \
	  "round trip assumed until one is measured")                                             \
	X(min_rto, QP, TIME, 200 * MICROSECOND, 10 * MICROSECOND, SECOND,                         \
	  "shortest retransmission timeout")                                                      \
	X(max_rto, QP, TIME, 100 * MILLISECOND, MILLISECOND, SECOND,                              \
	  "longest retransmission timeout; round trips must be under twice this")                 \
	X(rto_offset, QP, TIME, 50 * MICROSECOND, 0, SECOND,                                      \
	  "added to every retransmission timeout (rho)")                                          \
	X(rto_burst, PROFILE, COUNT, 2, 1, MRC_WINDOW, "packets sent again when a timer expires") \
	X(linear_timeouts, QP, COUNT, 2, 0, 100,                                                  \
	  "timeouts in a row before the timeout starts to double")                                \
	X(max_ack_age, QP, COUNT, 64, 2, 127,                                                     \
	  "round trips after which an acknowledgment is ignored")                                 \
	X(least_deviation, PROFILE, TIME, 0, 0, SECOND,                                           \
	  "least deviation of a round trip, for max_ack_age; 0 is min_rto")                       \
	X(sack, QP, SWITCH, 1, 0, 1, "a gap in an acknowledgment counts as a loss")               \
	X(sack_delay, QP, FRACTION, 0, 0, FRACTION_ONE,                                           \
	  "part of a flow's window by which a gap must trail the newest packet")                  \
	X(tail_probe, QP, COUNT, 2, 0, 100,                                                       \
	  "round trips after which an idle flow repeats its last packet; 0 is never")             \
	X(entropy_timeouts, QP, COUNT, 0, 0, 100,                                                 \
	  "timeouts in a row that keep a flow's source port")                                     \
	X(qp_rtt_gain, QP, FRACTION, FRACTION_ONE / 8, FRACTION_ONE / 64, FRACTION_ONE,           \
	  "weight of a sample in a QP's round-trip time (alpha)")                                 \
	X(retry_timeout, QP, TIME, 10 * SECOND, MILLISECOND, 86400 * SECOND,                      \
	  "time without progress after which a QP fails")                                         \
	X(retry_count, QP, COUNT, 0, 0, 7, "further times that a QP waits out retry_timeout")     \
	X(keepalive, QP, TIME, 0, 0, 86400 * SECOND,                                              \
	  "time between echoes that ask if a peer attached by hand is there; 0 is never")         \
	X(work_timeout, QP, TIME, 0, 0, 86400 * SECOND,                                           \
	  "time a send request may take; 0 is for ever")                                          \
	X(rnr_timeout, QP, TIME, 0, 0, 86400 * SECOND,                                            \
	  "time a message waits for the peer to post a receive; 0 is for ever")                   \
	X(hrnr_timeout, QP, TIME, 10 * SECOND, 0, 86400 * SECOND,                                 \
	  "time a QP waits for the peer's to be ready; 0 is for ever")                            \
	X(rnr_backoff, QP, COUNT, 4, 0, MRC_MAX_BACKOFF_CODE,                                     \
	  "a refused sender is asked to wait 5us times 2 to this power")                          \
	X(hrnr_backoff, HOST, COUNT, 10, 0, MRC_MAX_BACKOFF_CODE,                                 \
	  "a QP that is not ready asks its peer to wait 5us times 2 to this power")               \
	X(max_reads, QP, COUNT, 64, 1, 4096, "Reads and atomics that a QP has under way")         \
	X(max_served_reads, QP, COUNT, 256, 1, 4096,                                              \
	  "Reads and atomics that a QP takes on from its peer")                                   \
	X(remote_write, QP, SWITCH, 1, 0, 1, "the peer may write, where a region allows it")      \
	X(remote_read, QP, SWITCH, 1, 0, 1, "the peer may read, where a region allows it")        \
	X(remote_atomic, QP, SWITCH, 1, 0, 1,                                                     \
	  "the peer may use atomics, where a region allows it")                                   \
	X(send_last, QP, SWITCH, 1, 0, 1, "mark the last packet of a plain Send")                 \
	X(overflow_fails_tag, QP, SWITCH, 0, 0, 1,                                                \
	  "a tag fails when its completion finds the queue full")                                 \
	X(linger, HOST, TIME, 2 * SECOND, 0, 3600 * SECOND,                                       \
	  "time a QP that was attached by hand acknowledges duplicates after it has gone")        \
	X(engine_threads, HOST, COUNT, 0, 0, MAX_ENGINE_THREADS,                                  \
	  "threads that transmit; 0 is one for each of engine_cpus, or 1 and a spare")            \
	X(spin, HOST, TIME, 100 * MICROSECOND, 0, SECOND,                                         \
	  "time an idle daemon polls before it sleeps")                                           \
	X(need_wakeup, HOST, SWITCH, 0, 0, 1,                                                     \
	  "a zero-copy driver may rest until the daemon wakes it")                                \
	X(busy_poll, HOST, SWITCH, 0, 0, 1,                                                       \
	  "the daemon polls the NIC's queues itself, in place of interrupts")                     \
	X(memory_limit, HOST, BYTES, 0, 0, 64 * TIB,                                              \
	  "kernel-mapped memory for all clients; 0 is half of the host's")                        \
	X(user_memory_limit, HOST, BYTES, 0, 0, 64 * TIB,                                         \
	  "kernel-mapped and queue memory for each user; 0 is user_share of memory_limit")        \
	X(user_qp_limit, HOST, COUNT, 12288, 1, MRC_MAX_QPS, "QPs for each user")                 \
	X(user_connection_limit, HOST, COUNT, 15360, 1, MAX_CONNECTIONS,                          \
	  "connections for each user, with those being offered or closed")                        \
	X(user_context_limit, HOST, COUNT, 1024, 1, MAX_CONTEXTS, "contexts for each user")       \
	X(user_share, HOST, FRACTION, FRACTION_ONE * 3 / 4, FRACTION_ONE / 256, FRACTION_ONE,     \
	  "part that a user may hold of the descriptors, and of tables with no quota")            \
	X(attach_by_hand, HOST, RIGHT, RIGHT_ON, RIGHT_OFF, RIGHT_MAX,                            \
	  "users may attach a QP to any address, and ping it: on, off or a group")                \
	X(half_open_limit, HOST, COUNT, MAX_HALF_OPEN, 1, MAX_HALF_OPEN,                          \
	  "incoming connections that have not reached a listener")                                \
	X(half_open_per_source, HOST, COUNT, 4096, 1, MAX_HALF_OPEN,                              \
	  "half-open connections from one address")                                               \
	X(stray_reply_rate, HOST, COUNT, 10000, 0, 100000000,                                     \
	  "replies a second to data for unknown QPs, and as many to echoes; 0 is any")            \
	X(log_limit, HOST, COUNT, 100, 0, 1000000, "lines logged in 10 s; 0 is any number")       \
	X(receive_in_daemon, HOST, SWITCH, 0, 0, 1,                                               \
	  "XDP hands every packet to the daemon, to tell their faults apart")

struct settings {
#define SETTING_FIELD(name, ...) uint64_t name;
	SETTINGS(SETTING_FIELD)
#undef SETTING_FIELD
	struct controller *controller; /* or NULL, for the baseline alone */
};

struct setting_info {
	const char *name;
	const char *help;
	enum setting_scope scope;
	struct quantity_range range;
	size_t offset;
};

extern const struct settings settings_defaults;
extern const struct setting_info settings_list[];
extern const size_t settings_count;

/* Applies "name=value". */
int settings_assign(struct settings *settings, const char *assignment);

/* Applies one of those, if a profile can set it. */
int settings_assign_for_profile(struct settings *settings, const char *assignment);

/* Applies a list of those, parted by spaces or commas, if each can be set for one QP. */
int settings_assign_for_qp(struct settings *settings, const char *assignments);

/* The time without progress after which a QP fails. */
static inline uint64_t settings_patience(const struct settings *settings)
{
	return settings->retry_timeout * (settings->retry_count + 1);
}

/* Refuses values that contradict each other. */
int settings_check(const struct settings *settings);

struct quantity_text settings_format(const struct settings *settings,
				     const struct setting_info *info);

/* `name` is what the error calls the value. */
int settings_check_mtu(const char *name, uint64_t mtu);
