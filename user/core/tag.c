#include "core/tag.h"

#include "base/status.h"
#include "core/responder.h"
#include "core/space.h"
#include "core/starvation.h"
#include "core/work.h"
#include "proto/serial.h"

static const struct {
	enum mroce_status receive_status; /* of the oldest receive */
	const char *message;
} faults[MRC_FAULTS] = {
	[MRC_FAULT_NONE] = {MROCE_STATUS_FLUSHED, NULL},
	[MRC_FAULT_INVALID_REQUEST] = {MROCE_STATUS_FLUSHED, "the peer sent an invalid request"},
	[MRC_FAULT_REMOTE_ACCESS] = {MROCE_STATUS_FLUSHED,
				     "the peer's request had a wrong key or range, or lacked the "
				     "right to it"},
	[MRC_FAULT_TOO_LONG] = {MROCE_STATUS_LOCAL_LENGTH,
				"the peer's Send was longer than the receive posted for it"},
	[MRC_FAULT_RECEIVE_ACCESS] = {MROCE_STATUS_LOCAL_PROTECTION,
				      "a receive had a wrong key or range, or no right to write"},
	[MRC_FAULT_INVALIDATE] = {MROCE_STATUS_BAD_INVALIDATE,
				  "the peer's Send named a key that it may not invalidate"},
	[MRC_FAULT_RESPONSE] = {MROCE_STATUS_FLUSHED,
				"the peer did not take the response to its Read or atomic"},
	[MRC_FAULT_FORBIDDEN] = {MROCE_STATUS_FLUSHED,
				 "the peer sent an empty Write, a misaligned atomic or an "
				 "unsupported opcode"},
};

static struct receiver *receiver_of(const struct tag *tag)
{
	return &tag->endpoint->device->receiver;
}

void tag_init(struct tag *tag, struct endpoint *endpoint, mrc_handle handle,
	      const struct tag_setup *setup)
{
	struct mrc_tag *shared = tables_tag(endpoint->device->tables, handle);
	struct stream_terms *terms = &endpoint->sender.terms;

	*tag = (struct tag){.endpoint = endpoint, .shared = shared, .setup = *setup};
	shared->number = setup->number;
	shared->index = setup->index;
	shared->sends = setup->sends;
	shared->receives = setup->receives;
	shared->receive_cq = setup->receive_cq;
	shared->srq = setup->srq ? setup->srq->index + 1 : 0;
	shared->is_unordered = (setup->flags & MROCE_QUEUE_UNORDERED_RECEIVES) != 0;
	stream_init(&tag->requests,
		    setup->flags & MROCE_QUEUE_UNORDERED_SENDS ? STREAM_UNORDERED : STREAM_ORDERED,
		    terms, shared);
	stream_init(&tag->responses, STREAM_RESPONSES, terms, shared);
	TAILQ_INIT(&tag->atomics);
	TAILQ_INSERT_TAIL(&endpoint->tag_list, tag, link);
	SLIST_INSERT_HEAD(&endpoint->tag_buckets[setup->number % TAG_BUCKETS], tag, bucket_link);
	endpoint->device->tags[setup->index] = tag;
	endpoint->tag_count++;
	if (endpoint->next_hop)
		tag_connect(tag);
	mrc_store(&endpoint->shared->tags[setup->number], handle);
	if (endpoint->next_hop)
		starvation_on_new_tag(tag);
}

void tag_uninit(struct tag *tag)
{
	struct endpoint *endpoint = tag->endpoint;

	mrc_store(&endpoint->shared->tags[tag->setup.number], 0);
	TAILQ_REMOVE(&endpoint->tag_list, tag, link);
	SLIST_REMOVE(&endpoint->tag_buckets[tag->setup.number % TAG_BUCKETS], tag, tag,
		     bucket_link);
	endpoint->device->tags[tag->setup.index] = NULL;
	endpoint->tag_count--;
}

void tag_connect(struct tag *tag)
{
	struct endpoint *endpoint = tag->endpoint;
	const struct mroce_sequence *sequence =
		tag->setup.has_sequence && !endpoint->terms.has_farewell
			? &tag->setup.sequence
			: &endpoint->terms.sequence;

	stream_number_from(&tag->requests, sequence->send_msn, sequence->send_csn);
	if (!endpoint->terms.has_farewell)
		mrc_store(&tag->shared->next_tx_msn, MRC_UNKNOWN_MSN);
	receiver_prepare_tag(tag->shared, sequence->receive_msn, sequence->receive_csn);
	sender_set_tag_count(&endpoint->sender, endpoint->tag_count);
}

bool tag_set_sequence(struct tag *tag, const struct mroce_sequence *sequence)
{
	if (tag->requests.next_order || tag->endpoint->terms.has_farewell)
		return false;
	tag->setup.has_sequence = true;
	tag->setup.sequence = *sequence;
	if (tag->endpoint->next_hop)
		stream_number_from(&tag->requests, sequence->send_msn, sequence->send_csn);
	return true;
}

const char *tag_failure(const struct tag *tag)
{
	const struct stream *requests = &tag->requests;
	enum mrc_fault fault = receiver_fault(tag->shared);

	if (fault)
		return faults[fault].message;
	if (stream_has_failed(requests) && requests->failed_status != MROCE_STATUS_FLUSHED)
		return status_message(requests->failed_status);
	if (tag->has_overflowed && tag->endpoint->settings.overflow_fails_tag)
		return "a completion found its queue full";
	return tag->has_peer_failed ? "the peer's tag has failed" : NULL;
}

struct farewell tag_farewell(const struct tag *tag)
{
	struct mrc_tag *shared = tag->shared;
	enum mrc_fault fault = receiver_fault(shared);

	/* The CDMSN can be past a Read whose response failed. */
	if (fault)
		return (struct farewell){mrc_step(mrc_failure_msn(shared->failure), UINT16_MAX),
					 receiver_nak_for(fault), tag->setup.number,
					 tag->finished_msn};
	return (struct farewell){(uint16_t)shared->cdmsn, 0, tag->setup.number, tag->finished_msn};
}

/* Returns whether a copy is running. The tag is then looked at again when that has finished. */
static bool awaits_space(struct tag *tag)
{
	struct endpoint *endpoint = tag->endpoint;

	if (endpoint->space->is_running)
		endpoint->awaits_space = endpoint->space->is_awaited = true;
	return endpoint->space->is_running;
}

/* Returns whether it has completed a Send with invalidate, after which there may be more to do. */
static bool advance(struct tag *tag)
{
	struct device *device = tag->endpoint->device;
	const struct mrc_qp *qp = tag->endpoint->shared;

	receiver_advance(&device->receiver, qp, tag->shared);
	if (!receiver_revoke(&device->receiver, qp, tag->shared) ||
	    (receiver_revoked_ordinary(&device->receiver, tag->shared) && awaits_space(tag)))
		return false;
	if (device->quiesce)
		device->quiesce(device);
	mrc_exchange(&tag->shared->is_revoked, 1);
	receiver_advance(&device->receiver, qp, tag->shared);
	return true;
}

void tag_advance(struct tag *tag)
{
	if (tag->is_closed)
		return;
	advance(tag);
	responder_execute(tag);
}

void tag_stop_receiving(struct tag *tag, enum mrc_closure closure)
{
	if (tag->shared->closed)
		return;
	mrc_store(&tag->shared->closed, closure);
	receiver_quiesce(tag->endpoint->shared);
	if (tag->has_peer_farewell)
		responder_on_peer_closed(tag, tag->peer_farewell.finished_msn);
	responder_complete(tag);
	while (advance(tag))
		continue;
}

static void end_requests(struct tag *tag)
{
	struct sender *sender = &tag->endpoint->sender;

	if (tag->has_peer_farewell)
		sender_on_peer_closed(sender, &tag->requests, tag->peer_farewell.cdmsn,
				      tag->peer_farewell.nak);
	sender_end_stream(sender, &tag->requests, MROCE_STATUS_FLUSHED);
	tag->finished_msn =
		mrc_step(tag->shared->first_tx_msn, (uint32_t)tag->requests.failed_order - 1);
}

void tag_close(struct tag *tag)
{
	end_requests(tag);
	if (tag->is_closed)
		return;
	tag->is_closed = true;
	responder_close(tag);
	starvation_forget(tag);
	/* A full barrier: the client posts a receive and then looks at this flag. */
	mrc_exchange(
		&tables_ring(tag->endpoint->device->tables, &tag->shared->receives)->armed.value,
		1);
}

static void flush_receives(struct tag *tag)
{
	enum mrc_fault fault = tag->is_flushed ? MRC_FAULT_NONE : receiver_fault(tag->shared);

	receiver_flush(receiver_of(tag), tag->endpoint->shared, tag->shared,
		       (uint8_t)faults[fault].receive_status);
	tag->is_flushed = true;
}

void tag_remove(struct tag *tag)
{
	end_requests(tag);
	/* A batch is running only if the client is being closed, and then it is told no more. */
	if (tag->setup.srq && !tag->endpoint->space->is_running)
		flush_receives(tag);
	responder_free(tag);
	starvation_forget(tag);
	tag->endpoint->device->tags[tag->setup.index] = NULL;
}

/* Whether nothing can still land in the buffers of work that has failed. */
static bool can_give_back(struct tag *tag)
{
	if (!tag->requests.has_abandoned && !tag->is_closed)
		return true;
	if (awaits_space(tag))
		return false;
	if (tag->requests.has_abandoned)
		receiver_quiesce(tag->endpoint->shared);
	tag->requests.has_abandoned = false;
	return true;
}

static void complete(struct tag *tag)
{
	responder_complete(tag);
	if (tag->is_discarded || !can_give_back(tag))
		return;
	work_complete(tag);
	if (!tag->is_closed)
		return;
	/* What had arrived still succeeds, even if a batch was running as the tag closed. */
	while (!tag->is_flushed && advance(tag))
		continue;
	flush_receives(tag);
}

/* Whether an error has had its turn: all that came before it is complete. */
static bool must_end(const struct tag *tag)
{
	if (receiver_fault(tag->shared) && TAILQ_EMPTY(&tag->responses.messages))
		return true;
	return tag->has_peer_failed || stream_has_ended(&tag->requests) ||
	       (tag->has_overflowed && tag->endpoint->settings.overflow_fails_tag);
}

/* While its QP goes on. */
static void end_alone(struct tag *tag)
{
	struct endpoint *endpoint = tag->endpoint;

	sender_harvest(&endpoint->sender, endpoint->device->now);
	tag_stop_receiving(tag, MRC_CLOSED_BY_FAILURE);
	tag_close(tag);
	complete(tag);
	endpoint->failed_tags += !tag->is_discarded;
	/* The harvest may have finished other tags' messages. */
	receiver_announce(receiver_of(tag), tag->shared, MRC_NEWS_ADVANCE);
}

static void end(struct tag *tag)
{
	struct endpoint *endpoint = tag->endpoint;
	struct device *device = endpoint->device;

	if (endpoint->tag_count == 1 || receiver_fault(tag->shared) == MRC_FAULT_FORBIDDEN) {
		endpoint_fail(endpoint, tag->setup.number, tag_failure(tag));
		return;
	}
	tag->failure = tag_failure(tag);
	end_alone(tag);
	device->counters.tag_errors++;
	device->ops->on_tag_trouble(device, tag);
}

void tag_flush(struct tag *tag)
{
	if (tag->is_closed)
		return;
	if (tag->endpoint->tag_count == 1)
		endpoint_end(tag->endpoint);
	else
		end_alone(tag);
}

void tag_discard(struct tag *tag)
{
	tag->is_discarded = true;
	tag_flush(tag);
	/* A response may still be landing in an abandoned Read's buffer. */
	receiver_quiesce(tag->endpoint->shared);
	endpoint_recall(tag->endpoint);
	for (struct message *message; (message = stream_complete(&tag->requests));)
		sender_retire(&tag->endpoint->sender, message);
	if (tag->setup.srq)
		flush_receives(tag);
	tag->setup.srq = NULL;
}

void tag_settle(struct tag *tag)
{
	complete(tag);
	/* What ends the whole QP is no tag's error. */
	if (!tag->is_closed && !tag->endpoint->sender.failure && must_end(tag))
		end(tag);
}

void tag_on_peer_failed(struct tag *tag)
{
	if (tag->is_closed)
		return;
	tag->has_peer_failed = true;
	/* First, so that a request which caused the failure is given as the reason. */
	sender_harvest(&tag->endpoint->sender, tag->endpoint->device->now);
	end_requests(tag);
	tag_settle(tag);
	endpoint_service(tag->endpoint);
}

void tag_take_work(struct tag *tag)
{
	if (!tag->endpoint->next_hop && !tag->is_closed)
		return;
	if (!tag->is_discarded)
		work_fetch(tag);
	if (tag->is_starved && !tag->setup.srq)
		starvation_review(tag);
	tag_settle(tag);
	endpoint_set_ready(tag->endpoint, tag->endpoint->next_hop);
}

void tag_take_news(struct tag *tag)
{
	struct endpoint *endpoint = tag->endpoint;
	struct device *device = endpoint->device;
	uint32_t news = mrc_exchange(&tag->shared->news, 0);

	/* If each overflow fetched work, a ring with a wild index would overflow on and on. */
	if (!endpoint->next_hop || (news == MRC_NEWS_OVERFLOW && tag->has_overflowed))
		return;
	if (news & MRC_NEWS_OVERFLOW && !tag->has_overflowed) {
		tag->has_overflowed = true;
		device->ops->on_tag_trouble(device, tag);
	}
	if (news & MRC_NEWS_ANSWER)
		sender_take_answers(&endpoint->sender, &tag->requests);
	if (news & MRC_NEWS_ADVANCE)
		tag_advance(tag);
	if (news & MRC_NEWS_STARVED && !tag->is_closed)
		starvation_review(tag);
	tag_take_work(tag);
	if (tag->is_closed)
		endpoint_service(endpoint);
}
