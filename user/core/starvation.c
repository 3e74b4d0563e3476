#include "core/starvation.h"

#include "core/responder.h"
#include "proto/serial.h"

static bool send_cancel(struct tag *tag, uint16_t posted_csn)
{
	struct endpoint *endpoint = tag->endpoint;
	struct mrc_packet packet = endpoint_packet(endpoint, MRC_OP_RNR_CANCEL, 0);
	struct mrc_headers headers;

	packet.rnr_cancel = (struct mrc_rnr_cancel_fields){
		.flows = (uint8_t)endpoint->shared->rx_flow_count,
		.tag = tag->setup.number,
		.posted_csn = posted_csn,
		.rate_gbps = receiver_target_rate(&endpoint->device->receiver, endpoint->shared,
						  endpoint->device->now),
	};

	bool is_sent = endpoint_send_control(endpoint, 0, &headers,
					     mrc_encode_rnr_cancel(&headers, &packet));

	endpoint->device->counters.rnr_cancels_sent += is_sent;
	return is_sent;
}

/* A full barrier: the client posts a receive and then looks at this flag. */
static void arm(const struct tag *tag, bool is_armed)
{
	const struct tables *tables = tag->endpoint->device->tables;
	const struct srq *srq = tag->setup.srq;
	const struct mrc_ring *ring = srq ? &tables->srqs[srq->index].ring : &tag->setup.receives;

	mrc_exchange(&tables_ring(tables, ring)->armed.value, is_armed);
}

static void remember(struct tag *tag)
{
	if (tag->is_starved)
		return;
	tag->is_starved = true;
	if (tag->setup.srq)
		TAILQ_INSERT_TAIL(&tag->setup.srq->starved, tag, starved_link);
	arm(tag, true);
}

void starvation_forget(struct tag *tag)
{
	struct srq *srq = tag->setup.srq;

	if (!tag->is_starved)
		return;
	tag->is_starved = false;
	if (srq)
		TAILQ_REMOVE(&srq->starved, tag, starved_link);
	if (!srq || TAILQ_EMPTY(&srq->starved))
		arm(tag, false);
}

/* `promised` of its SRQ's receives are for other tags. Returns whether it sent a cancel. */
static bool review(struct tag *tag, uint32_t promised)
{
	struct mrc_tag *shared = tag->shared;

	remember(tag);
	/* Any refusal from here on is announced anew. */
	mrc_exchange(&shared->is_starved, 0);

	struct receive_supply supply = receiver_supply(&tag->endpoint->device->receiver, shared);
	bool is_fed = !mrc_before(supply.csn, mrc_load(&shared->starved_csn));
	bool has_news = (is_fed || supply.posted != mrc_load(&shared->starved_at)) &&
			(!tag->setup.srq || supply.shared > promised || (is_fed && !supply.shared));

	if (has_news) {
		send_cancel(tag, supply.csn);
		mrc_store(&shared->starved_at, supply.posted);
	}
	if (is_fed && has_news)
		starvation_forget(tag);
	else
		mrc_store(&shared->is_starved, 1);
	return has_news;
}

void starvation_review(struct tag *tag)
{
	review(tag, 0);
}

/* §5.2.2: the peer may be waiting for the tag itself, and then for its first receive. */
void starvation_on_new_tag(struct tag *tag)
{
	struct mrc_tag *shared = tag->shared;

	receiver_quiesce(tag->endpoint->shared);
	if (!mrc_bits_test(&tag->endpoint->shared->lacked_tags, tag->setup.number))
		return;

	struct receive_supply supply = receiver_supply(&tag->endpoint->device->receiver, shared);

	send_cancel(tag, supply.csn);
	mrc_store(&shared->starved_csn, shared->first_csn);
	mrc_store(&shared->starved_at, supply.posted);
	review(tag, 0);
}

/* No more tags are told than there are receives, and those that were go to the back. */
void starvation_review_srq(struct device *device, struct srq *srq)
{
	struct mrc_srq *shared = &device->tables->srqs[srq->index];
	uint32_t available =
		mrc_load(&tables_ring(device->tables, &shared->ring)->client_index.value) -
		mrc_load(&shared->taken);
	struct tag *first_told = NULL;
	uint32_t promised = 0;

	for (struct tag *tag = TAILQ_FIRST(&srq->starved), *next;
	     tag && tag != first_told && promised < available; tag = next) {
		next = TAILQ_NEXT(tag, starved_link);
		if (!review(tag, promised))
			continue;
		promised++;
		if (!tag->is_starved)
			continue;
		TAILQ_REMOVE(&srq->starved, tag, starved_link);
		TAILQ_INSERT_TAIL(&srq->starved, tag, starved_link);
		if (!first_told)
			first_told = tag;
	}
}

static uint16_t latest_csn(struct tag *tag)
{
	if (tag->is_discarded)
		return mrc_step(tag->shared->first_csn + tag->shared->receives_done, UINT16_MAX);
	return receiver_supply(&tag->endpoint->device->receiver, tag->shared).csn;
}

void starvation_review_endpoint(struct endpoint *endpoint)
{
	struct mrc_qp *shared = endpoint->shared;
	struct tag *tag = endpoint_tag(endpoint, 0);

	if (!mrc_peek(&shared->owes_cancel) || endpoint->has_ended || !responder_has_room(endpoint))
		return;
	if (send_cancel(tag, latest_csn(tag)))
		mrc_store(&shared->owes_cancel, 0);
}
