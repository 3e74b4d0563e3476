/* Every counter: one list gives the field, the printed name and the help text. */
#pragma once

#include "proto/compiler.h"

/* A SPLIT counter is reported twice, as NAME_kernel and NAME_daemon; a TOTAL one as their sum. */
#define MRC_COUNTERS(SPLIT, TOTAL)                                                                \
	SPLIT(rx_data, "data packets placed")                                                     \
	TOTAL(rx_bytes, "payload bytes placed")                                                   \
	TOTAL(rx_messages, "messages received whole")                                             \
	TOTAL(rx_out_of_order, "data packets that arrived past a gap")                            \
	TOTAL(rx_duplicate, "data packets that had arrived before")                               \
	TOTAL(rx_out_of_window, "data packets too far ahead to track")                            \
	TOTAL(rx_refused, "data packets refused with a BRNR")                                     \
	TOTAL(rx_ce_marked, "data packets marked CE")                                             \
	TOTAL(rx_retransmit_needed, "retransmissions that brought new data")                      \
	TOTAL(rx_retransmit_spurious, "retransmissions of data that had arrived")                 \
	TOTAL(rx_forbidden_empty, "empty messages of a kind that cannot be empty")                \
	TOTAL(reads_served, "Read requests taken on")                                             \
	TOTAL(atomics_executed, "atomic operations executed")                                     \
	TOTAL(handed_over, "frames that XDP left to the daemon")                                  \
	SPLIT(acks_sent, "acknowledgments of every kind sent")                                    \
	TOTAL(acks_sent_with_ce, "acknowledgments that reported CE marks")                        \
	TOTAL(sacks_sent, "acknowledgments that reported a gap")                                  \
	TOTAL(brnrs_sent, "acknowledgments that reported a missing receive")                      \
	TOTAL(hrnrs_sent, "answers to packets for an unknown or unready QP")                      \
	TOTAL(naks_sent, "NAKs sent")                                                             \
	TOTAL(naks_sent_flow, "NAKs sent for an unsupported flow")                                \
	TOTAL(naks_sent_invalid, "NAKs sent for an invalid request")                              \
	TOTAL(naks_sent_access, "NAKs sent for an access error")                                  \
	TOTAL(naks_sent_operational, "NAKs sent for an operational error")                        \
	TOTAL(rnr_cancels_sent, "RNR-Cancels sent")                                               \
	TOTAL(echoes_sent, "echo requests sent")                                                  \
	TOTAL(echoes_answered, "echo requests answered")                                          \
	TOTAL(hrnrs_suppressed, "packets for an unknown QP left unanswered")                      \
	TOTAL(echoes_suppressed, "echo requests left unanswered, for stray_reply_rate")           \
	TOTAL(half_open_dropped, "half-open connections dropped to stay within the limits")       \
	TOTAL(log_lines_suppressed, "lines not logged, for log_limit")                            \
	TOTAL(quota_refusals, "requests refused for a user's quota, or a full table")             \
	TOTAL(acks_unsent, "acknowledgments that could not be transmitted")                       \
	TOTAL(cq_overflows, "completions lost to a full completion queue")                        \
	TOTAL(tag_errors, "tags that failed while their QP went on")                              \
	TOTAL(qp_errors, "QPs that failed at this end")                                           \
	TOTAL(ordinary_bytes, "bytes copied to or from ordinary memory")                          \
	TOTAL(ordinary_faults, "copies that found ordinary memory unmapped")                      \
	TOTAL(ordinary_stalls, "copies that blocked, and were left to a thread of their own")     \
	TOTAL(tx_data, "data packets sent, retransmissions included")                             \
	TOTAL(tx_bytes, "payload bytes sent, retransmissions included")                           \
	TOTAL(tx_messages, "messages delivered to a peer")                                        \
	TOTAL(tx_no_next_hop, "packets not sent for want of a route, neighbour or ready port")    \
	TOTAL(tx_queue_stuck, "packets not sent because their queue had stopped")                 \
	SPLIT(acks_received, "acknowledgments applied")                                           \
	SPLIT(losses_found, "lost packets found from acknowledgments")                            \
	TOTAL(timeouts, "retransmission timers that expired")                                     \
	TOTAL(timeouts_undone, "times that windows were restored because answers were only late") \
	TOTAL(retransmits, "packets sent again under the same FSN")                               \
	TOTAL(retransmits_sack, "packets sent again after an acknowledgment")                     \
	TOTAL(retransmits_timeout, "packets sent again after a timeout")                          \
	TOTAL(retransmits_tail, "last packets sent again ahead of the timeout")                   \
	TOTAL(entropy_changes, "changes of a flow's source port")                                 \
	TOTAL(bulk_given_up,                                                                      \
	      "times that a QP's bursts kept timing out while single packets arrived")            \
	TOTAL(paths_borrowed, "repairs that took the path of a flow that works")                  \
	TOTAL(port_changes, "moves of a flow to another pair of ports")                           \
	TOTAL(ports_silenced, "pairs of ports taken out of use because nothing was answered")     \
	TOTAL(ports_restored, "silent pairs of ports taken into use again")                       \
	TOTAL(port_probes, "echoes sent to silent pairs of ports")                                \
	TOTAL(rtt_to_10us, "round-trip samples of up to 10 us")                                   \
	TOTAL(rtt_to_30us, "round-trip samples above 10 us, and up to 30 us")                     \
	TOTAL(rtt_to_100us, "round-trip samples above 30 us, and up to 100 us")                   \
	TOTAL(rtt_to_300us, "round-trip samples above 100 us, and up to 300 us")                  \
	TOTAL(rtt_to_1ms, "round-trip samples above 300 us, and up to 1 ms")                      \
	TOTAL(rtt_to_3ms, "round-trip samples above 1 ms, and up to 3 ms")                        \
	TOTAL(rtt_to_10ms, "round-trip samples above 3 ms, and up to 10 ms")                      \
	TOTAL(rtt_to_30ms, "round-trip samples above 10 ms, and up to 30 ms")                     \
	TOTAL(rtt_to_100ms, "round-trip samples above 30 ms, and up to 100 ms")                   \
	TOTAL(rtt_longer, "round-trip samples above 100 ms")                                      \
	TOTAL(rtt_sum_us, "microseconds in all round-trip samples together")                      \
	TOTAL(tx_ce_marked, "packets that acknowledgments reported as marked CE")                 \
	TOTAL(fast_starts, "times that a QP's windows opened by fast start")                      \
	TOTAL(flows_activated, "times that a flow got a window")                                  \
	TOTAL(flows_retired, "times that a flow's window went to zero")                           \
	TOTAL(window_at_min, "times that min_window kept a window from shrinking")                \
	TOTAL(window_at_max, "times that the receiver's rate kept a window from growing")         \
	TOTAL(window_overflows, "cuts of a window for a loss behind a queue")                     \
	TOTAL(rcn_reductions, "packets taken from windows to meet the receiver's rate")           \
	TOTAL(rcn_flows_retired, "flows whose window went to zero that way")                      \
	TOTAL(controller_runs, "runs of programmable congestion controllers")                     \
	TOTAL(brnrs_received, "acknowledgments that reported refused packets")                    \
	TOTAL(tx_refused, "packets that those reported")                                          \
	TOTAL(brnr_resent, "refused packets sent again under a new FSN")                          \
	TOTAL(brnr_probes, "refused packets sent to see whether a receive is there")              \
	TOTAL(hrnrs_received, "HRNRs applied")                                                    \
	TOTAL(naks_received, "NAKs applied")                                                      \
	TOTAL(naks_received_flow, "NAKs applied for an unsupported flow")                         \
	TOTAL(naks_received_invalid, "NAKs applied for an invalid request")                       \
	TOTAL(naks_received_access, "NAKs applied for an access error")                           \
	TOTAL(naks_received_operational, "NAKs applied for an operational or unknown error")      \
	TOTAL(rnr_cancels_received, "RNR-Cancels that ended a hold")                              \
	TOTAL(drop_bad_length, "packets too short, too long, or with too much padding")           \
	TOTAL(drop_bad_crc, "packets with a wrong mCRC")                                          \
	TOTAL(drop_bad_transport, "packets whose opcode is not MetaRoCE's")                       \
	TOTAL(drop_bad_version, "packets with a version other than zero")                         \
	TOTAL(drop_unknown_qp, "packets for an unknown or unready QP")                            \
	TOTAL(drop_bad_source_qp, "packets from a QP other than the peer")                        \
	TOTAL(drop_bad_flow, "packets on a flow that the QP does not have")                       \
	TOTAL(drop_unexpected, "responses, RNR-Cancels and control packets that nothing awaited") \
	TOTAL(drop_purged, "frames that may have waited for the daemon through an FSN wrap")      \
	TOTAL(drop_no_socket, "frames left to the kernel, since their queue had no socket yet")   \
	TOTAL(drop_backlog, "frames for which a queue in the daemon had no room")                 \
	TOTAL(drop_ack_stale, "acknowledgments and NAKs of nothing outstanding")                  \
	TOTAL(drop_ack_unsent_fsn, "acknowledgments of an FSN that was never sent")               \
	TOTAL(drop_ack_unsent_msn, "acknowledgments of a message that was never sent")            \
	TOTAL(drop_ack_bad_max, "acknowledgments whose max FSN precedes the cumulative one")      \
	TOTAL(drop_ack_too_old, "acknowledgments older than max_ack_age")

/* The round-trip histogram, but for its last bucket, rtt_longer. X(counter, most microseconds) */
#define MRC_RTT_BUCKETS(X)    \
	X(rtt_to_10us, 10)    \
	X(rtt_to_30us, 30)    \
	X(rtt_to_100us, 100)  \
	X(rtt_to_300us, 300)  \
	X(rtt_to_1ms, 1000)   \
	X(rtt_to_3ms, 3000)   \
	X(rtt_to_10ms, 10000) \
	X(rtt_to_30ms, 30000) \
	X(rtt_to_100ms, 100000)

struct mrc_counters {
#define MRC_COUNTER_FIELD(name, help) uint64_t name;
	MRC_COUNTERS(MRC_COUNTER_FIELD, MRC_COUNTER_FIELD)
#undef MRC_COUNTER_FIELD
};
