/* Every setting: one list gives the field, its name, its range and its help text. */
#pragma once

#include "base/quantity.h"
#include "proto/state.h"
#include "proto/wire.h"

#define MAX_BURST 32

/* X(name, kind, default, minimum, maximum, help) */
#define SETTINGS(X)                                                                                \
	X(port, COUNT, MRC_UDP_PORT, 1, UINT16_MAX,                                                \
	  "UDP port for packets, and TCP port for set-up")                                         \
	X(max_mtu, COUNT, MRC_MAX_MTU, MRC_MIN_MTU, MRC_MAX_MTU, "largest QP MTU to offer")        \
	X(tx_flows, COUNT, 8, 1, MRC_MAX_FLOWS, "flows that a QP sends on")                        \
	X(rx_flows, COUNT, MRC_MAX_FLOWS, 1, MRC_MAX_FLOWS, "flows that a QP receives on")         \
	X(data_dscp, COUNT, 0, 0, 63, "DSCP of data")                                              \
	X(ack_dscp, COUNT, 46, 0, 63, "DSCP of acknowledgments")                                   \
	X(burst, COUNT, 16, 1, MAX_BURST, "packets sent on a flow in one turn")                    \
	X(initial_flow_window, COUNT, 8, 1, MRC_WINDOW,                                            \
	  "packets that a new flow may have in flight")                                            \
	X(max_flow_window, COUNT, 128, 1, MRC_WINDOW,                                              \
	  "most packets that a flow may have in flight")                                           \
	X(window_increase, COUNT, 1, 1, 100,                                                       \
	  "packets added to the window per round trip (epsilon)")                                  \
	X(ce_decrease, FRACTION, FRACTION_ONE / 2, FRACTION_ONE / 8, FRACTION_ONE,                 \
	  "packets taken from the window per CE mark (beta)")                                      \
	X(loss_decrease, FRACTION, FRACTION_ONE, FRACTION_ONE / 8, FRACTION_ONE,                   \
	  "packets taken from the window per loss (lambda)")                                       \
	X(initial_rtt, TIME, MILLISECOND, MICROSECOND, SECOND,                                     \
	  "round trip assumed until one is measured")                                              \
	X(min_rto, TIME, 200 * MICROSECOND, 10 * MICROSECOND, SECOND,                              \
	  "shortest retransmission timeout")                                                       \
	X(max_rto, TIME, 100 * MILLISECOND, MILLISECOND, SECOND,                                   \
	  "longest retransmission timeout; round trips must be under twice this")                  \
	X(rto_offset, TIME, 50 * MICROSECOND, 0, SECOND,                                           \
	  "added to every retransmission timeout (rho)")                                           \
	X(rto_burst, COUNT, 2, 1, MRC_WINDOW, "packets sent again when a timer expires")           \
	X(linear_timeouts, COUNT, 2, 0, 100,                                                       \
	  "timeouts in a row before the timeout starts to double")                                 \
	X(max_ack_age, COUNT, 64, 2, 127, "round trips after which an acknowledgment is ignored")  \
	X(sack, SWITCH, 1, 0, 1, "a gap in an acknowledgment counts as a loss")                    \
	X(sack_delay, FRACTION, 0, 0, FRACTION_ONE,                                                \
	  "but only this part of a flow's window behind the newest packet")                        \
	X(tail_probe, COUNT, 2, 0, 100,                                                            \
	  "round trips after which an idle flow repeats its last packet; 0 is never")              \
	X(entropy_timeouts, COUNT, 0, 0, 100, "timeouts in a row that keep a flow's source port")  \
	X(qp_rtt_gain, FRACTION, FRACTION_ONE / 8, FRACTION_ONE / 64, FRACTION_ONE,                \
	  "weight of a sample in a QP's round-trip time (alpha)")                                  \
	X(retry_timeout, TIME, 10 * SECOND, MILLISECOND, 3600 * SECOND,                            \
	  "time without progress after which a QP fails")                                          \
	X(retry_count, COUNT, 0, 0, 7, "further times that a QP waits out retry_timeout")          \
	X(work_timeout, TIME, 0, 0, 86400 * SECOND, "time a send request may take; 0 is for ever") \
	X(rnr_timeout, TIME, 0, 0, 86400 * SECOND,                                                 \
	  "time a message waits for the peer to post a receive; 0 is for ever")                    \
	X(hrnr_timeout, TIME, 10 * SECOND, 0, 86400 * SECOND,                                      \
	  "time a QP waits for the peer's to be ready; 0 is for ever")                             \
	X(rnr_backoff, COUNT, 4, 0, MRC_MAX_BACKOFF_CODE,                                          \
	  "a refused sender is asked to wait 5us times 2 to this power")                           \
	X(hrnr_backoff, COUNT, 10, 0, MRC_MAX_BACKOFF_CODE,                                        \
	  "the same, when a whole QP is not ready")                                                \
	X(max_reads, COUNT, 64, 1, 4096, "Reads and atomics that a QP has under way")              \
	X(max_served_reads, COUNT, 256, 1, 4096, "and that it takes on from its peer")             \
	X(send_last, SWITCH, 1, 0, 1, "mark the last packet of a plain Send")                      \
	X(overflow_fails_tag, SWITCH, 0, 0, 1,                                                     \
	  "a tag fails when its completion finds the queue full")                                  \
	X(spin, TIME, 100 * MICROSECOND, 0, SECOND, "time an idle daemon polls before it sleeps")  \
	X(memory_limit, BYTES, 0, 0, 64 * TIB,                                                     \
	  "kernel-mapped memory for all clients; 0 is half of the host's")                         \
	X(receive_in_daemon, SWITCH, 0, 0, 1,                                                      \
	  "XDP hands every packet to the daemon, to tell their faults apart")

struct settings {
#define SETTING_FIELD(name, ...) uint64_t name;
	SETTINGS(SETTING_FIELD)
#undef SETTING_FIELD
};

struct setting_info {
	const char *name;
	const char *help;
	struct quantity_range range;
	size_t offset;
};

extern const struct settings settings_defaults;
extern const struct setting_info settings_list[];
extern const size_t settings_count;

/* Applies "name=value". */
int settings_assign(struct settings *settings, const char *assignment);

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
