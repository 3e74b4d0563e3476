#include "core/flow.h"

#include <stdlib.h>

#include "proto/serial.h"

void flow_init(struct flow *flow, struct mrc_tx_flow *shared, const struct rtt *qp_rtt)
{
	*flow = (struct flow){
		.shared = shared,
		.qp_rtt = qp_rtt,
		.cumulative_fsn = UINT16_MAX,
		.unanswered_since = NEVER,
		.deadline = NEVER,
	};
	shared->acked.cumulative_fsn = UINT16_MAX;
}

void flow_free(struct flow *flow)
{
	free(flow->sent);
	flow->sent = NULL;
}

static struct sent_packet *slot(const struct flow *flow, uint32_t fsn)
{
	return &flow->sent[fsn % MRC_WINDOW];
}

static const struct rtt *timing(const struct flow *flow)
{
	return rtt_slower(&flow->rtt, flow->qp_rtt);
}

uint32_t flow_room(const struct flow *flow, uint32_t window)
{
	uint16_t peer_next = mrc_step(flow->cumulative_fsn, 1);
	uint32_t used = mrc_distance(peer_next, flow->nxt);
	/*
	 * A refusal freezes the peer's window until a UNA passes it, and a packet outside the
	 * window is dropped with its UNA. So the last FSN is kept for a packet whose UNA moves the
	 * window.
	 */
	uint32_t usable = flow->una == peer_next ? MRC_WINDOW - 1 : MRC_WINDOW;

	if (flow->awaits_timeout || flow->in_flight >= window || used >= usable)
		return 0;
	return MIN(window - flow->in_flight, usable - used);
}

bool flow_reserve(struct flow *flow)
{
	if (!flow->sent)
		flow->sent = malloc(MRC_WINDOW * sizeof(*flow->sent));
	return flow->sent;
}

uint16_t flow_bind(struct flow *flow, struct message *message, uint16_t posn, uint64_t now)
{
	*slot(flow, flow->nxt) = (struct sent_packet){message, (uint32_t)now, posn};
	message->bound++;
	flow->in_flight++;
	flow->has_probed_tail = false;
	return flow->nxt++;
}

static void unbind(struct flow *flow, struct sent_packet *packet)
{
	packet->message->bound--;
	packet->message = NULL;
	flow->in_flight--;
}

static bool is_wanted(const struct sent_packet *packet, bool only_responses)
{
	return packet->message && (!only_responses || packet->message->request_opcode);
}

bool flow_next_repair(struct flow *flow, uint64_t now, bool only_responses, uint16_t *fsn,
		      uint8_t *flags)
{
	uint16_t end = flow->timeout_quota ? flow->nxt : flow->lost_before;
	uint16_t next = flow->cur;

	while (mrc_before(next, end) && !is_wanted(slot(flow, next), only_responses))
		next++;
	if (!mrc_before(next, end)) {
		flow->timeout_quota = 0;
		return false;
	}
	*flags = MRC_FLAG_ACK_REQUEST | MRC_FLAG_RETRANSMIT;
	if (flow->timeout_quota) {
		flow->timeout_quota--;
		*flags |= MRC_FLAG_TIMEOUT;
	}
	flow_restamp(flow, next, now);
	*fsn = next;
	flow->cur = mrc_step(next, 1);
	return true;
}

bool flow_has_repair(const struct flow *flow)
{
	for (uint16_t fsn = flow->cur; mrc_before(fsn, flow->lost_before); fsn++) {
		if (flow_find(flow, fsn))
			return true;
	}
	return false;
}

uint64_t flow_tail_deadline(const struct flow *flow, const struct settings *settings)
{
	if (flow->has_probed_tail || flow->timeouts || flow->cur == flow->nxt ||
	    !flow_find(flow, mrc_step(flow->nxt, UINT16_MAX)))
		return NEVER;

	uint64_t timeout = rto_tail_timeout(settings, timing(flow));

	return timeout == NEVER ? NEVER : flow->last_sent + timeout;
}

uint16_t flow_take_tail(struct flow *flow, uint64_t now)
{
	uint16_t fsn = mrc_step(flow->nxt, UINT16_MAX);

	flow->has_probed_tail = true;
	flow_restamp(flow, fsn, now);
	return fsn;
}

void flow_restamp(struct flow *flow, uint16_t fsn, uint64_t now)
{
	slot(flow, fsn)->timestamp = (uint32_t)now;
}

void flow_on_sent(struct flow *flow, const struct settings *settings, uint64_t now)
{
	flow->last_sent = now;
	flow->unanswered_since = MIN(flow->unanswered_since, now);
	flow->deadline = now + rto_timeout(settings, timing(flow), flow->timeouts);
	mrc_store(&flow->shared->max_ack_age_ns,
		  rto_max_ack_age(settings, timing(flow), flow->timeouts));
	mrc_store(&flow->shared->snd_nxt, flow->nxt);
}

/* Moves snd.una over what has left the tracker, and goes idle if that is everything. */
static void retire(struct flow *flow)
{
	while (flow->una != flow->nxt && !slot(flow, flow->una)->message)
		flow->una++;
	if (mrc_before(flow->cur, flow->una))
		flow->cur = flow->una;
	if (mrc_before(flow->lost_before, flow->una))
		flow->lost_before = flow->una;
	flow->is_resuming &= mrc_before(flow->una, flow->probed_nxt);
	if (flow->in_flight)
		return;
	flow_free(flow);
	flow->deadline = flow->unanswered_since = NEVER;
	flow->awaits_timeout = flow->is_probing = false;
	flow->silence = flow->timeouts = flow->timeout_quota = 0;
}

/* Rule 4 of proto/state.h. XDP holds the lock for a fraction of a microsecond. */
__attribute__((no_sanitize("thread"))) static struct mrc_acked
read_acked(struct mrc_tx_flow *shared)
{
	for (;; cpu_relax()) {
		uint32_t before = mrc_load(&shared->lock);
		struct mrc_acked acked = shared->acked;

		__atomic_thread_fence(__ATOMIC_ACQUIRE);
		if (!(before & 1) && mrc_peek(&shared->lock) == before)
			return acked;
	}
}

static void settle(struct flow *flow, const struct mrc_acked *acked, uint16_t fsn,
		   struct flow_news *news)
{
	if (!flow_find(flow, fsn))
		return;

	struct sent_packet *packet = slot(flow, fsn);

	if (mrc_bits_test(&acked->refused, fsn)) {
		news->refused[news->refused_count++] = *packet;
	} else {
		stream_on_delivered(packet->message);
		news->delivered++;
	}
	unbind(flow, packet);
}

static void settle_all(struct flow *flow, const struct mrc_acked *acked, struct flow_news *news)
{
	for (; flow->acked_una != acked->snd_una; flow->acked_una++) {
		uint16_t fsn = flow->acked_una;

		settle(flow, acked, fsn, news);
		if (mrc_bits_test(&acked->refused, fsn))
			mrc_fetch_and(mrc_bits_word(&flow->shared->acked.refused, fsn),
				      ~mrc_bit(fsn));
	}
	for (uint32_t word = 0; word < MRC_WINDOW_WORDS; word++) {
		FOR_EACH_BIT(bit, acked->settled.word[word])
			settle(flow, acked, mrc_step(acked->snd_una, 64 * word + (uint32_t)bit),
			       news);
	}
}

/* §4.6.1: the FSN before which a gap counts as a loss. The max FSN is just before `lost_before`. */
static uint16_t sack_horizon(const struct flow *flow, const struct settings *settings,
			     uint32_t window, const struct mrc_acked *acked)
{
	uint32_t delay = (uint32_t)(window * settings->sack_delay / FRACTION_ONE);

	if (!settings->sack)
		return flow->una;
	return settings->sack_delay ? mrc_step(acked->lost_before, UINT16_MAX - delay)
				    : acked->lost_before;
}

static void judge_losses(struct flow *flow, const struct mrc_acked *acked, uint16_t horizon)
{
	if (mrc_before(flow->lost_before, horizon))
		flow->lost_before = horizon;
	/* Figure 4.10: the rest of a timeout's packets follow once its first ones are answered. */
	if (flow->is_probing && !mrc_time_before(acked->echo, flow->probed_at)) {
		flow->is_probing = false;
		if (mrc_before(flow->lost_before, flow->probed_nxt))
			flow->lost_before = flow->probed_nxt;
	}
}

/* Whether only a timeout can bring the packet at snd.una, which later ones have overtaken. */
static bool needs_timeout(const struct flow *flow, const struct settings *settings, uint32_t echo)
{
	uint32_t sent_at = slot(flow, flow->una)->timestamp;

	if (!mrc_time_before(sent_at, echo))
		return false;
	if (flow->cur != flow->una)
		return true;
	/* Left unrepaired by §4.6.1, while a trickle of packets keeps restarting the timer. */
	return flow->lost_before == flow->una &&
	       echo - sent_at > rto_timeout(settings, timing(flow), 0);
}

void flow_harvest(struct flow *flow, const struct settings *settings, uint32_t window,
		  struct flow_news *news)
{
	struct mrc_acked acked = read_acked(flow->shared);

	news->delivered = news->refused_count = 0;
	news->rnr_backoff = acked.rnr_backoff;
	news->has_sample = acked.acks != flow->acks;
	news->echo = acked.echo;
	news->active_ports = acked.active_ports;
	news->rate_gbps = acked.rate_gbps;
	flow->acks = acked.acks;
	if (news->has_sample)
		flow->unanswered_since = NEVER;
	news->ce_marks = acked.ce_marks - flow->ce_marks;
	flow->ce_marks = acked.ce_marks;
	flow->cumulative_fsn = acked.cumulative_fsn;
	flow->rtt = (struct rtt){acked.rtt_ns, acked.srtt_ns, acked.mdev_ns};
	settle_all(flow, &acked, news);
	retire(flow);
	if (!flow->in_flight)
		return;
	if (news->delivered || news->refused_count)
		flow->silence = flow->timeouts = 0;
	judge_losses(flow, &acked, sack_horizon(flow, settings, window, &acked));
	flow->awaits_timeout =
		settings->pause_for_timeouts && needs_timeout(flow, settings, acked.echo);
	/* §4.5.2: an acknowledgment only ever brings the timer forward. */
	flow->deadline = MIN(flow->deadline,
			     flow->last_sent + rto_timeout(settings, timing(flow), flow->timeouts));
}

void flow_restart(struct flow *flow, const struct settings *settings, uint64_t now)
{
	flow->timeout_quota = (uint32_t)settings->rto_burst;
	flow->cur = flow->lost_before = flow->una;
	flow->awaits_timeout = false;
	flow->is_probing = true;
	flow->probed_at = (uint32_t)now;
	flow->probed_nxt = flow->nxt;
	flow_on_sent(flow, settings, now);
}

void flow_on_timeout(struct flow *flow, const struct settings *settings, uint64_t now)
{
	/* Only the time meant to be waited counts, not any for which the daemon did not run. */
	flow->silence += flow->deadline - flow->last_sent;
	flow->timeouts++;
	flow->is_resuming = false;
	flow_restart(flow, settings, now);
}

bool flow_carries_response(const struct flow *flow)
{
	for (uint16_t fsn = flow->una; fsn != flow->nxt; fsn++) {
		if (is_wanted(slot(flow, fsn), true))
			return true;
	}
	return false;
}

const struct sent_packet *flow_find(const struct flow *flow, uint16_t fsn)
{
	if (mrc_distance(flow->una, fsn) >= mrc_distance(flow->una, flow->nxt))
		return NULL;
	return slot(flow, fsn)->message ? slot(flow, fsn) : NULL;
}

void flow_give_up(struct flow *flow, uint16_t fsn)
{
	unbind(flow, slot(flow, fsn));
	retire(flow);
}

void flow_give_up_void(struct flow *flow)
{
	uint16_t last = mrc_step(flow->cumulative_fsn, MRC_WINDOW);

	for (uint16_t fsn = flow->una; fsn != flow->nxt; fsn++) {
		const struct sent_packet *packet = flow_find(flow, fsn);

		if (packet && packet->message->is_void && fsn != last)
			flow_give_up(flow, fsn);
	}
}
