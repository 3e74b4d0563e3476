/* The retransmission timeout (§4.5.2), and the age limit of acknowledgments (§4.2.3). */
#pragma once

#include "core/settings.h"
#include "proto/counters.h"

struct rtt {
	uint32_t latest_ns;
	uint32_t smoothed_ns; /* zero before the first sample */
	uint32_t deviation_ns;
};

/* The shortest round trip of the last 5 to 10 seconds of samples, so that it can follow a route. */
struct min_rtt {
	uint32_t current_ns; /* zero before the first sample */
	uint32_t previous_ns;
	uint64_t since;
};

/* One QP's part of the counters of the same names. */
struct rtt_histogram {
#define RTT_BUCKET_FIELD(name, most) uint64_t name;
	MRC_RTT_BUCKETS(RTT_BUCKET_FIELD)
#undef RTT_BUCKET_FIELD
	uint64_t rtt_longer;
	uint64_t rtt_sum_us;
};

void min_rtt_add_sample(struct min_rtt *min, uint32_t sample_ns, uint64_t now);

static inline uint32_t min_rtt_of(const struct min_rtt *min)
{
	return MIN(min->current_ns, min->previous_ns);
}

/* Of two estimates, the one that gives the later timeout. */
const struct rtt *rtt_slower(const struct rtt *one, const struct rtt *other);

/* `timeouts` counts those since the flow last made progress. */
uint64_t rto_timeout(const struct settings *settings, const struct rtt *rtt, uint32_t timeouts);
uint32_t rto_max_ack_age(const struct settings *settings, const struct rtt *rtt, uint32_t timeouts);

/* How long an idle flow waits before it repeats its last packet (§4.7), or NEVER. */
uint64_t rto_tail_timeout(const struct settings *settings, const struct rtt *rtt);

/* Adds a sample, with a weight of `gain` / FRACTION_ONE. */
void rtt_add_sample(struct rtt *rtt, uint32_t sample_ns, uint64_t gain);

/* Adds it to the histograms of the device and of its QP. */
void rtt_count_sample(struct mrc_counters *counters, struct rtt_histogram *own, uint32_t sample_ns);
