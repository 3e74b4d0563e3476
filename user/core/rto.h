/* The retransmission timeout (§4.5.2), and the age limit of acknowledgments (§4.2.3). */
#pragma once

#include "core/settings.h"

struct rtt {
	uint32_t latest_ns;
	uint32_t smoothed_ns; /* zero before the first sample */
	uint32_t deviation_ns;
};

/* `timeouts` counts those since the flow last made progress. */
uint64_t rto_timeout(const struct settings *settings, const struct rtt *rtt, uint32_t timeouts);
uint32_t rto_max_ack_age(const struct settings *settings, const struct rtt *rtt, uint32_t timeouts);
