#include "core/responder.h"

#include <stdlib.h>

#include "core/space.h"
#include "proto/serial.h"

/* A notice is repeated at doubling intervals. If all are lost, the peer's retry_timeout remains. */
#define NOTICE_REPEATS 14
#define FIRST_NOTICE_INTERVAL (100 * MICROSECOND)

/*
 * A response stops counting once it has been sent. The peer cannot have had it earlier, so one that
 * keeps to the limit is never held.
 */
bool responder_has_room(const struct endpoint *endpoint)
{
	return endpoint->sender.terms.unsent_responses < endpoint->settings.max_served_reads;
}

/*
 * A packet that draws an HRNR (§5.5) keeps its FSN and its place in the peer's window. So that is
 * only for a wait which ends with no further packet from the peer: not while this end's responses
 * are stuck behind an HRNR themselves, and not for atomics that await an earlier message.
 */
int responder_judge(const struct endpoint *endpoint, bool is_next)
{
	const struct sender *sender = &endpoint->sender;
	uint32_t served = sender->terms.unsent_responses + endpoint->waiting_atomics;

	if (!responder_has_room(endpoint))
		return sender->hold.since == NEVER ? MRC_ACK_HRNR : MRC_REFUSED;
	/*
	 * Each tag's next request has a place of its own, since the others may be waiting for it.
	 */
	return served < endpoint->settings.max_served_reads + (is_next ? MRC_MAX_TAGS : 0)
		       ? MRC_DELIVERED
		       : MRC_REFUSED;
}

/* Each request gets its own: the peer may have all of a response that has failed here. */
static void give_notice(struct tag *tag, const struct message *response, uint8_t nak)
{
	struct endpoint *endpoint = tag->endpoint;
	struct notice *notice = malloc(sizeof(*notice));

	if (!notice)
		return;
	*notice = (struct notice){.due = endpoint->device->now,
				  .request = response->request,
				  .msn = response->msn,
				  .nak = nak};
	LIST_INSERT_HEAD(&tag->notices, notice, link);
	endpoint->notice_at = endpoint->device->now;
	endpoint_set_ready(endpoint, true);
}

static void send_notice(struct tag *tag, struct notice *notice)
{
	struct endpoint *endpoint = tag->endpoint;
	struct mrc_packet packet = endpoint_packet(endpoint, MRC_OP_ACK, notice->request.flow);
	struct mrc_headers headers;

	packet.ack = (struct mrc_ack_fields){
		.status = notice->nak,
		.tag = tag->setup.number,
		.cumulative_fsn = notice->request.fsn,
		.max_fsn = notice->request.fsn,
		.cdmsn = notice->msn,
		.echo = notice->request.timestamp,
	};
	if (endpoint_send_control(endpoint, packet.flow, &headers,
				  mrc_encode_ack(&headers, &packet)))
		receiver_count_reply(&endpoint->device->receiver, &packet.ack);
	notice->due = notice->sent < NOTICE_REPEATS
			      ? endpoint->device->now + (FIRST_NOTICE_INTERVAL << notice->sent++)
			      : NEVER;
}

void responder_send_notices(struct endpoint *endpoint)
{
	struct notice *notice;
	struct tag *tag;

	endpoint->notice_at = NEVER;
	TAILQ_FOREACH(tag, &endpoint->tag_list, link) {
		LIST_FOREACH(notice, &tag->notices, link) {
			if (notice->due <= endpoint->device->now)
				send_notice(tag, notice);
			endpoint->notice_at = MIN(endpoint->notice_at, notice->due);
		}
	}
}

static void fail(struct tag *tag, const struct message *response, enum mrc_fault fault)
{
	give_notice(tag, response, receiver_nak_for(fault));
	if (!tag->is_closed)
		receiver_fail(&tag->endpoint->device->receiver, tag->shared, response->msn, fault);
}

static void post(struct tag *tag, struct message *response)
{
	sender_post(&tag->endpoint->sender, &tag->responses, response, tag->endpoint->device->now);
	endpoint_set_ready(tag->endpoint, true);
}

static void release(struct tag *tag, uint16_t msn)
{
	receiver_release(&tag->endpoint->device->receiver, tag->endpoint->shared, tag->shared, msn);
}

static bool locate(const struct tag *tag, const struct message *response, struct location *location)
{
	return tables_locate(tag->endpoint->device->tables, tag->endpoint->shared->domain,
			     mrc_is_read(response->request_opcode) ? MRC_ACCESS_REMOTE_READ
								   : MRC_ACCESS_REMOTE_ATOMIC,
			     response->segments, location);
}

void responder_take(struct tag *tag, const struct mrc_packet *request)
{
	struct device *device = tag->endpoint->device;
	const struct mrc_data_fields *data = &request->data;
	struct message *response = device->spare_response;
	struct location location;

	device->spare_response = NULL;
	response->msn = data->msn;
	response->request_opcode = request->opcode;
	response->request = (struct request_name){data->timestamp, request->flow, data->fsn};
	if (mrc_is_atomic(request->opcode)) {
		response->segments[0] =
			(struct mrc_segment){data->address, MRC_ATOMIC_BYTES, data->rkey};
		response->entry.operand = data->operand;
		response->entry.compare = data->compare;
		TAILQ_INSERT_TAIL(&tag->atomics, response, link);
		tag->endpoint->waiting_atomics++;
		responder_execute(tag);
		return;
	}
	response->segments[0] = (struct mrc_segment){data->address, data->length, data->rkey};
	response->entry.work = (struct mrc_work){.length = data->length, .segment_count = 1};
	response->is_ordinary = data->length && locate(tag, response, &location) && !location.bytes;
	device->counters.reads_served++;
	post(tag, response);
}

static struct message *due_atomic(const struct tag *tag)
{
	uint16_t next = mrc_step(mrc_load(&tag->shared->cdmsn), 1);
	uint32_t failure = mrc_load(&tag->shared->failure);
	struct message *atomic;

	if (failure && !mrc_before(next, mrc_failure_msn(failure)))
		return NULL;
	TAILQ_FOREACH(atomic, &tag->atomics, link) {
		if (atomic->msn == next)
			break;
	}
	return atomic;
}

static void take_off(struct tag *tag, struct message *atomic)
{
	TAILQ_REMOVE(&tag->atomics, atomic, link);
	tag->endpoint->waiting_atomics--;
}

static void conclude(struct tag *tag, struct message *atomic, const uint64_t *original)
{
	take_off(tag, atomic);
	if (!original) {
		fail(tag, atomic, MRC_FAULT_REMOTE_ACCESS);
		message_free(atomic);
		return;
	}
	atomic->entry.operand = *original;
	tag->endpoint->device->counters.atomics_executed++;
	post(tag, atomic);
	release(tag, atomic->msn);
}

const struct message *responder_locate_atomic(struct tag *tag, struct location *location)
{
	struct message *atomic = due_atomic(tag);

	if (!atomic || locate(tag, atomic, location))
		return atomic;
	conclude(tag, atomic, NULL);
	return NULL;
}

static uint64_t execute(const struct message *atomic, uint64_t *word)
{
	const struct mrc_send_entry *entry = &atomic->entry;

	return atomic->request_opcode == MRC_OP_FETCH_ADD
		       ? mrc_fetch_add(word, entry->operand)
		       : mrc_compare_swap(word, entry->compare, entry->operand);
}

void responder_execute(struct tag *tag)
{
	for (struct message *atomic; !tag->is_executing && (atomic = due_atomic(tag));) {
		struct location location;
		uint64_t original;

		if (!locate(tag, atomic, &location)) {
			conclude(tag, atomic, NULL);
		} else if (location.bytes) {
			original = execute(atomic, (uint64_t *)location.bytes);
			conclude(tag, atomic, &original);
		} else {
			tag->is_executing = space_add_atomic(tag);
			if (!tag->is_executing)
				receiver_announce(&tag->endpoint->device->receiver, tag->shared,
						  MRC_NEWS_ADVANCE);
			return;
		}
	}
}

void responder_on_executed(struct tag *tag, const uint64_t *original)
{
	struct message *atomic = due_atomic(tag);

	if (atomic)
		conclude(tag, atomic, original);
}

void responder_complete(struct tag *tag)
{
	for (struct message *response; (response = stream_complete(&tag->responses));) {
		if (response->status == MROCE_STATUS_LOCAL_PROTECTION)
			fail(tag, response, MRC_FAULT_REMOTE_ACCESS);
		else if (response->status && response->status != MROCE_STATUS_FLUSHED)
			fail(tag, response, MRC_FAULT_RESPONSE);
		else if (response->status && tag->shared->closed == MRC_CLOSED_BY_FAILURE)
			give_notice(tag, response, MRC_NAK_OPERATIONAL);
		else if (!response->status && response->request_opcode == MRC_OP_READ_IMMEDIATE &&
			 !tag->is_closed)
			release(tag, response->msn);
		sender_retire(&tag->endpoint->sender, response);
	}
}

void responder_on_peer_closed(struct tag *tag, uint16_t finished_msn)
{
	struct message *response;

	TAILQ_FOREACH(response, &tag->responses.messages, link) {
		if (!mrc_before(finished_msn, response->msn))
			stream_on_all_delivered(response);
	}
}

void responder_close(struct tag *tag)
{
	for (struct message *atomic = TAILQ_FIRST(&tag->atomics), *next; atomic; atomic = next) {
		next = TAILQ_NEXT(atomic, link);
		if (tag->shared->closed == MRC_CLOSED_BY_FAILURE)
			give_notice(tag, atomic, MRC_NAK_OPERATIONAL);
		take_off(tag, atomic);
		message_free(atomic);
	}
}

void responder_free(struct tag *tag)
{
	responder_close(tag);
	for (struct notice *notice = LIST_FIRST(&tag->notices), *next; notice; notice = next) {
		next = LIST_NEXT(notice, link);
		free(notice);
	}
}
