/* What a run has to say: its failure, its trace, and how much it has covered. */
#pragma once

#include "mroce/mroce.h"
#include "proto/counters.h"

#include "base/util.h"

/* Each must happen at least once in the quick set. */
#define TOTALS(X)                                                                     \
	X(sends, "Sends that succeeded")                                              \
	X(send_immediates, "with immediate")                                          \
	X(send_invalidates, "with invalidate")                                        \
	X(writes, "Writes that succeeded")                                            \
	X(write_immediates, "with immediate")                                         \
	X(reads, "Reads that succeeded")                                              \
	X(read_immediates, "with immediate")                                          \
	X(fetch_adds, "FetchAdds that succeeded")                                     \
	X(compare_swaps, "CmpSwaps that succeeded")                                   \
	X(swaps, "those that swapped")                                                \
	X(empty, "requests of no bytes")                                              \
	X(empty_writes, "plain Writes among those")                                   \
	X(shared_writes, "ordered Writes to bytes that others use")                   \
	X(shared_reads, "ordered Reads of such bytes")                                \
	X(early_repeats, "Writes that left before one that they repeat was complete") \
	X(serial_writes, "Writes that followed all earlier changes")                  \
	X(inlined, "inline requests")                                                 \
	X(gathered, "requests with several buffers")                                  \
	X(unsignalled, "unsignalled requests")                                        \
	X(fenced, "requests with a fence")                                            \
	X(completion_fenced, "requests with a completion fence")                      \
	X(early_sends, "requests that completed ahead of earlier ones")               \
	X(early_receives, "receives that did")                                        \
	X(shared_receives, "receives completed from an SRQ")                          \
	X(scattered, "receives with several buffers")                                 \
	X(looped, "requests that never left their device")                            \
	X(failed_locally, "requests that failed for their own buffers")               \
	X(failed_remotely, "requests that the peer failed")                           \
	X(timed_out, "requests that ran out of time")                                 \
	X(flushed, "requests flushed")                                                \
	X(complete_flushed, "requests flushed with all their data there")             \
	X(failed_receives, "receives that failed, but for flushes")                   \
	X(deregistrations, "regions deregistered under their work")                   \
	X(raced_invalidations, "keys invalidated with a Write to them close behind")  \
	X(late_tags, "tags made on a connected QP")                                   \
	X(full_qps, "QPs with 256 tags")                                              \
	X(ended_qps, "QPs ended in mid-run")                                          \
	X(destroyed_qps, "QPs destroyed in mid-run")                                  \
	X(farewells, "farewells taken")                                               \
	X(tag_farewells, "tags ended by the news that their peer had failed")         \
	X(slow_batches, "batches of copies that frames arrived during")               \
	X(acks_checked, "acknowledged packets compared with memory")                  \
	X(given_up, "FSNs given up")                                                  \
	X(full_windows, "packets on the last FSN of a window")                        \
	X(reads_at_limit, "Reads and atomics that reached the limit")                 \
	X(reads_held, "HRNRs for one Read too many")                                  \
	X(fsn_laps, "flows that went through all 65,536 FSNs")                        \
	X(fsn_wraps, "wraps of an FSN")                                               \
	X(msn_wraps, "of an MSN")                                                     \
	X(csn_wraps, "of a CSN")                                                      \
	X(clock_wraps, "of the timestamp, with work under way")                       \
	X(dropped, "frames that links dropped")                                       \
	X(duplicated, "duplicated")                                                   \
	X(delayed, "let others overtake")                                             \
	X(corrupted, "corrupted")                                                     \
	X(blackouts, "blackouts")                                                     \
	X(delay_jumps, "jumps of a link's delay")

/* And so must these of the core's own counters. */
#define CORE_TOTALS(X)               \
	X(tx_data)                   \
	X(retransmits_sack)          \
	X(retransmits_timeout)       \
	X(retransmits_tail)          \
	X(rx_duplicate)              \
	X(rx_ce_marked)              \
	X(brnrs_received)            \
	X(brnr_probes)               \
	X(hrnrs_received)            \
	X(rnr_cancels_received)      \
	X(naks_received_flow)        \
	X(naks_received_invalid)     \
	X(naks_received_access)      \
	X(naks_received_operational) \
	X(tag_errors)                \
	X(qp_errors)                 \
	X(ordinary_bytes)            \
	X(ordinary_faults)           \
	X(tx_queue_stuck)            \
	X(fast_starts)               \
	X(flows_retired)             \
	X(rcn_flows_retired)         \
	X(window_overflows)          \
	X(timeouts_undone)           \
	X(paths_borrowed)            \
	X(port_changes)              \
	X(ports_silenced)            \
	X(ports_restored)            \
	X(controller_runs)           \
	X(drop_bad_crc)              \
	X(drop_ack_too_old)

struct totals {
#define TOTAL_FIELD(name, help) uint64_t name;
#define CORE_TOTAL_FIELD(name) uint64_t name;
	TOTALS(TOTAL_FIELD)
	CORE_TOTALS(CORE_TOTAL_FIELD)
#undef TOTAL_FIELD
#undef CORE_TOTAL_FIELD
};

extern struct totals *totals;
extern bool is_tracing;

#define CHECK(condition, ...) ((condition) ? (void)0 : report_failure(__VA_ARGS__))
#define TRACE(...) (is_tracing ? report_trace(__VA_ARGS__) : (void)0)

/* Times are printed from this call on. */
void report_begin(uint64_t seed);

/* Ends the process. */
PRINTF_LIKE(1) _Noreturn void report_failure(const char *format, ...);
PRINTF_LIKE(1) void report_trace(const char *format, ...);

void totals_add_counters(const struct mrc_counters *counters);
void totals_add(struct totals *sum, const struct totals *part);
void totals_print(const struct totals *sum);

/* Prints a TAP test for each, numbered from `first`. Returns whether none is zero. */
bool totals_test(const struct totals *sum, uint32_t first);
