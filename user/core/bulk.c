#include "core/bulk.h"

#include "core/sender.h"

/* From this many packets on, a burst is cheaper as one message to the kernel. */
#define SHORTEST 3
/* Longer than a packet waits for an engine thread. */
#define LEAVING_TIME (500 * MICROSECOND)
#define MOST_FAILURES 6
#define REST (10 * SECOND)

/* Whether the flow's earlier packets are acknowledged, or have surely left the host's queues. */
static bool is_clear(const struct sender *sender, const struct burst *burst, uint64_t now)
{
	const struct flow *flow = &sender->flows[burst->flow];
	uint64_t rtt = sender->rtt.smoothed_ns;
	uint64_t queueing = rtt - MIN(min_rtt_of(&sender->congestion.min_rtt), rtt);

	return flow->in_flight <= burst->count || now - flow->last_sent >= LEAVING_TIME + queueing;
}

/* A timeout's repairs are never bulk, in case that is what fails. */
void bulk_judge(struct sender *sender, struct burst *burst, uint64_t now)
{
	struct flow *flow = &sender->flows[burst->flow];

	burst->is_clear = is_clear(sender, burst, now);
	if (flow->timeouts || now < sender->bulk_watch.rests_until)
		flow->is_bulk = false;
	else if (burst->is_clear)
		flow->is_bulk = burst->count >= SHORTEST;
	burst->is_bulk = flow->is_bulk;
}

void bulk_on_delivery(struct sender *sender, const struct flow *flow)
{
	if (flow->is_bulk)
		sender->bulk_watch.failures = 0;
}

void bulk_on_timeout(struct sender *sender, const struct flow *flow, uint64_t now)
{
	struct bulk_watch *watch = &sender->bulk_watch;

	/* Flows that time out together count once, and so does a path that is dead for all. */
	if (!flow->is_bulk || flow->last_sent < watch->failed_at ||
	    sender->steering.answered_at < watch->failed_at)
		return;
	watch->failed_at = now;
	if (++watch->failures < MOST_FAILURES)
		return;
	watch->failures = 0;
	watch->rests_until = now + REST;
	sender->counters->bulk_given_up++;
}
