#include "daemon/service.h"

#include <string.h>

#include "base/clock.h"
#include "core/datagram.h"

/* Packets queued before the kernel is called and acknowledgments are looked at again. */
#define TRANSMIT_BATCH 16

_Static_assert(MAX_BURST <= PORT_ROOM, "a burst fits a queue that has room");
_Static_assert(DATAGRAM_MAX_FRAME <= PORT_MAX_FRAME, "a packet fits a frame");

static void make_ready(struct engine *engine, struct engine_qp *qp)
{
	if (!qp->is_ready)
		TAILQ_INSERT_TAIL(&engine->ready, qp, ready_link);
	qp->is_ready = true;
}

static void make_unready(struct engine *engine, struct engine_qp *qp)
{
	if (qp->is_ready)
		TAILQ_REMOVE(&engine->ready, qp, ready_link);
	qp->is_ready = false;
}

/* A timer is only moved forward; one that fires early is set again then. */
static void update_timer(struct engine *engine, struct engine_qp *qp, uint64_t now)
{
	uint64_t deadline = sender_deadline(&qp->sender, now);

	if (deadline < timer_deadline(&qp->timer))
		timers_set(&engine->timers, &qp->timer, deadline);
}

static void report_failure(struct engine *engine, struct engine_qp *qp)
{
	if (!qp->is_reported)
		engine_report(engine, &engine->reports.qps, qp->shared->index);
	qp->is_reported = true;
}

static void complete_send(struct engine *engine, struct engine_qp *qp,
			  struct mrc_completion_entry *completion)
{
	struct engine_tag *tag = &qp->tag;

	/* The slot is freed first, so that a client which sees the completion can post again. */
	mrc_store(&tables_ring(engine->tables, &tag->send_ring)->device_index.value,
		  ++tag->completed);
	completion->qp_number = qp->shared->number;
	engine->counters.tx_messages += !completion->status;
	receiver_complete(&engine->receiver, tag->send_cq, completion);
}

static void complete_sends(struct engine *engine, struct engine_qp *qp)
{
	struct mrc_completion_entry completion;

	while (stream_complete(&qp->tag.stream, &completion))
		complete_send(engine, qp, &completion);
	if (stream_has_ended(&qp->tag.stream))
		report_failure(engine, qp);
}

static const uint8_t *find_source(const struct engine *engine, const struct engine_qp *qp,
				  const struct mrc_send_entry *work)
{
	return tables_source(engine->tables, qp->shared->domain, work->key, work->address,
			     work->length);
}

static enum mroce_status check_work(const struct engine *engine, const struct engine_qp *qp,
				    const struct mrc_send_entry *work)
{
	if (work->opcode > MROCE_OP_WRITE_IMMEDIATE ||
	    (work->opcode == MROCE_OP_WRITE && !work->length))
		return MROCE_STATUS_LOCAL_OPERATION;
	if (work->length > (uint64_t)qp->shared->mtu * MRC_MAX_MESSAGE_PACKETS)
		return MROCE_STATUS_LOCAL_LENGTH;
	if (work->length && !find_source(engine, qp, work))
		return MROCE_STATUS_LOCAL_PROTECTION;
	return MROCE_STATUS_SUCCESS;
}

static void take_work(struct engine *engine, struct engine_qp *qp,
		      const struct mrc_send_entry *work)
{
	enum mroce_status status = check_work(engine, qp, work);
	struct message *message = stream_post(&qp->tag.stream, work);

	if (message) {
		if (status)
			sender_fail_message(&qp->sender, message, status);
		return;
	}

	/* With no memory to queue it in, its completion can only come after ending the others. */
	struct mrc_completion_entry completion = {
		.id = work->id,
		.status = MROCE_STATUS_LOCAL_OPERATION,
		.opcode = (uint8_t)work->opcode,
	};

	sender_abort(&qp->sender, MROCE_STATUS_LOCAL_OPERATION);
	complete_sends(engine, qp);
	complete_send(engine, qp, &completion);
}

void service_work_queues(struct engine *engine, struct engine_qp *qp)
{
	struct engine_tag *tag = &qp->tag;
	struct mrc_ring_header *ring = tables_ring(engine->tables, &tag->send_ring);
	const struct mrc_send_entry *entries = (const void *)(ring + 1);
	uint32_t depth = tag->send_ring.depth;

	if (!qp->next_hop)
		return;
	for (uint32_t count = MIN(mrc_load(&ring->client_index.value) - tag->fetched,
				  depth - (tag->fetched - tag->completed));
	     count; count--) {
		struct mrc_send_entry work = entries[tag->fetched++ & (depth - 1)];

		/* Keeps the compiler from going back to the client's memory for a field. */
		__asm__ volatile("" : "+m"(work));
		take_work(engine, qp, &work);
	}
	if (qp->is_flushing)
		receiver_flush(&engine->receiver, qp->shared, tag->shared, MROCE_STATUS_FLUSHED);
	complete_sends(engine, qp);
	make_ready(engine, qp);
}

void service_news(struct engine *engine, struct engine_qp *qp)
{
	if (!qp->next_hop)
		return;

	uint32_t news = mrc_peek(&qp->shared->news) ? mrc_exchange(&qp->shared->news, 0) : 0;

	if (news & MRC_NEWS_TAG)
		receiver_advance(&engine->receiver, qp->shared, qp->tag.shared);
	if (news & MRC_NEWS_BAD_OPCODE)
		qp->saw_bad_opcode = true;
	if (news && (qp->saw_bad_opcode || receiver_fault(qp->tag.shared)))
		report_failure(engine, qp);
	sender_harvest(&qp->sender, clock_now());
	complete_sends(engine, qp);
	make_ready(engine, qp);
}

void service_deadline(struct engine *engine, struct engine_qp *qp)
{
	sender_on_deadline(&qp->sender, clock_now());
	complete_sends(engine, qp);
	make_ready(engine, qp);
}

static void send_reply(struct engine *engine)
{
	uint32_t lane = engine->receiver.arrival.packet.flow;
	uint8_t *frame =
		port_next_frame(engine->port, lane, receiver_reply_length(&engine->receiver));

	if (frame)
		port_commit(engine->port, lane, receiver_write_reply(&engine->receiver, frame));
	else
		engine->counters.acks_unsent++;
}

void service_frame(struct engine *engine, const uint8_t *frame, uint32_t length)
{
	const struct mrc_arrival *arrival = &engine->receiver.arrival;
	enum mrc_verdict verdict;

	while ((verdict = receiver_take(&engine->receiver, frame, length, clock_now())) == MRC_BUSY)
		cpu_relax();
	if (verdict == MRC_REPLY) {
		send_reply(engine);
	} else if (verdict == MRC_FOR_SENDER) {
		struct engine_qp *qp = engine->qps[arrival->qp_index];

		sender_on_nak(&qp->sender, &arrival->packet, engine->receiver.now);
		service_news(engine, qp);
	}
}

static void send_burst(struct engine *engine, struct engine_qp *qp, const struct burst *burst)
{
	struct mrc_envelope envelope = qp->next_hop->envelope;

	if (!qp->next_hop->is_known) {
		engine->counters.tx_no_next_hop += burst->count;
		return;
	}
	envelope.source_port = burst->source_port;
	for (uint32_t i = 0; i < burst->count; i++) {
		const struct mrc_packet *packet = &burst->packets[i].packet;
		struct message *message = burst->packets[i].message;
		const uint8_t *payload = NULL;

		if (packet->payload_length) {
			/* Looked up for each packet, since the region may have gone meanwhile. */
			payload = find_source(engine, qp, &message->work);
			if (!payload) {
				sender_fail_message(&qp->sender, message,
						    MROCE_STATUS_LOCAL_PROTECTION);
				continue;
			}
			payload += (size_t)packet->data.posn * qp->shared->mtu;
		}

		uint32_t length = datagram_frame_length(&envelope, packet);
		uint8_t *frame = port_next_frame(engine->port, burst->flow, length);

		if (!frame) {
			engine->counters.tx_queue_stuck++;
			continue;
		}
		datagram_write_frame(frame, &envelope, packet, payload);
		port_commit(engine->port, burst->flow, length);
	}
}

bool service_transmit(struct engine *engine)
{
	uint32_t queued = 0;

	while (queued < TRANSMIT_BATCH && !TAILQ_EMPTY(&engine->ready) &&
	       port_has_room(engine->port)) {
		struct engine_qp *qp = TAILQ_FIRST(&engine->ready);
		uint64_t now = clock_now();

		make_unready(engine, qp);
		if (sender_next_burst(&qp->sender, now, &engine->burst)) {
			send_burst(engine, qp, &engine->burst);
			queued += engine->burst.count;
			make_ready(engine, qp);
		}
		if (stream_has_failed(&qp->tag.stream))
			complete_sends(engine, qp);
		update_timer(engine, qp, now);
	}
	return queued;
}

void service_forget(struct engine *engine, struct engine_qp *qp)
{
	make_unready(engine, qp);
	timers_set(&engine->timers, &qp->timer, NEVER);
}
