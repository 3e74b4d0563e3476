#include "core/rto.h"

#define MAX_DOUBLINGS 20
#define MIN_RTT_PERIOD (5 * SECOND)

void min_rtt_add_sample(struct min_rtt *min, uint32_t sample_ns, uint64_t now)
{
	sample_ns = MAX(sample_ns, 1);
	if (!min->current_ns)
		*min = (struct min_rtt){sample_ns, sample_ns, now};
	else if (now - min->since >= MIN_RTT_PERIOD)
		*min = (struct min_rtt){sample_ns, min->current_ns, now};
	else
		min->current_ns = MIN(min->current_ns, sample_ns);
}

static uint64_t upper_bound(const struct rtt *rtt)
{
	return rtt->smoothed_ns + 4 * (uint64_t)rtt->deviation_ns;
}

const struct rtt *rtt_slower(const struct rtt *one, const struct rtt *other)
{
	return MAX(upper_bound(one), one->latest_ns) >= upper_bound(other) ? one : other;
}

static struct rtt known_or_assumed(const struct settings *settings, const struct rtt *rtt)
{
	uint32_t assumed = (uint32_t)settings->initial_rtt;

	return rtt->smoothed_ns ? *rtt : (struct rtt){assumed, assumed, assumed / 2};
}

uint64_t rto_timeout(const struct settings *settings, const struct rtt *rtt, uint32_t timeouts)
{
	struct rtt known = known_or_assumed(settings, rtt);
	uint64_t timeout = upper_bound(&known) + settings->rto_offset;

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
	uint64_t least = settings->least_deviation ? settings->least_deviation : settings->min_rto;
	uint64_t deviation = MAX(known.deviation_ns, least) << MIN(timeouts, MAX_DOUBLINGS);

	return (uint32_t)MIN(settings->max_ack_age * (known.smoothed_ns + deviation),
			     2 * settings->max_rto);
}

uint64_t rto_tail_timeout(const struct settings *settings, const struct rtt *rtt)
{
	uint64_t timeout = MAX(settings->tail_probe * rtt->smoothed_ns, upper_bound(rtt));

	timeout = MAX(timeout, settings->rto_offset);
	/* It restarts the timer, so one that came just before the timeout would nearly double that.
	 */
	if (!settings->tail_probe || !rtt->smoothed_ns ||
	    2 * timeout > rto_timeout(settings, rtt, 0))
		return NEVER;
	return timeout;
}

static uint32_t blend(uint32_t average, uint32_t sample, uint64_t gain)
{
	return (uint32_t)(((FRACTION_ONE - gain) * average + gain * sample) / FRACTION_ONE);
}

void rtt_add_sample(struct rtt *rtt, uint32_t sample_ns, uint64_t gain)
{
	uint32_t error = MAX(sample_ns, rtt->smoothed_ns) - MIN(sample_ns, rtt->smoothed_ns);

	if (!rtt->smoothed_ns)
		*rtt = (struct rtt){sample_ns, sample_ns, sample_ns / 2};
	else
		*rtt = (struct rtt){sample_ns, blend(rtt->smoothed_ns, sample_ns, gain),
				    blend(rtt->deviation_ns, error, gain)};
}

void rtt_count_sample(struct mrc_counters *counters, struct rtt_histogram *own, uint32_t sample_ns)
{
#define BUCKET(name, most) {MICROSECOND * (most), &counters->name, &own->name},
	const struct {
		uint64_t most;
		uint64_t *count;
		uint64_t *own_count;
	} buckets[] = {
		MRC_RTT_BUCKETS(BUCKET){UINT32_MAX, &counters->rtt_longer, &own->rtt_longer}};
#undef BUCKET
	/* A sum of nanoseconds could overflow within months. */
	uint64_t sample_us = (sample_ns + MICROSECOND / 2) / MICROSECOND;
	size_t i = 0;

	while (sample_ns > buckets[i].most)
		i++;
	++*buckets[i].count;
	++*buckets[i].own_count;
	counters->rtt_sum_us += sample_us;
	own->rtt_sum_us += sample_us;
}
