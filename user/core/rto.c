#include "core/rto.h"

#define MAX_DOUBLINGS 20

static struct rtt known_or_assumed(const struct settings *settings, const struct rtt *rtt)
{
	uint32_t assumed = (uint32_t)settings->initial_rtt;

	return rtt->smoothed_ns ? *rtt : (struct rtt){assumed, assumed, assumed / 2};
}

uint64_t rto_timeout(const struct settings *settings, const struct rtt *rtt, uint32_t timeouts)
{
	struct rtt known = known_or_assumed(settings, rtt);
	uint64_t timeout =
		known.smoothed_ns + 4 * (uint64_t)known.deviation_ns + settings->rto_offset;

	timeout = MAX(timeout, MAX(settings->min_rto, known.latest_ns));
	if (timeouts > settings->linear_timeouts)
		timeout <<= MIN(timeouts - settings->linear_timeouts, MAX_DOUBLINGS);
	return MIN(timeout, settings->max_rto);
}

/*
 * An acknowledgment that is too old gives no sample, so after a jump in the delay the estimate
 * could never catch up. Hence the deviation has a floor, which doubles with each timeout.
 */
uint32_t rto_max_ack_age(const struct settings *settings, const struct rtt *rtt, uint32_t timeouts)
{
	struct rtt known = known_or_assumed(settings, rtt);
	uint64_t deviation = MAX(known.deviation_ns, settings->min_rto)
			     << MIN(timeouts, MAX_DOUBLINGS);

	return (uint32_t)MIN(settings->max_ack_age * (known.smoothed_ns + deviation),
			     2 * settings->max_rto);
}
