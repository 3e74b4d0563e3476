#include "core/endpoint.h"

#include "base/status.h"
#include "core/echo.h"
#include "core/responder.h"
#include "core/space.h"
#include "core/starvation.h"

static const char bad_opcode[] = "the peer sent an opcode that MetaRoCE does not define";

static void share_settings(struct endpoint *endpoint)
{
	const struct settings *settings = &endpoint->settings;
	uint8_t denied = (uint8_t)((settings->remote_write ? 0 : MRC_ACCESS_REMOTE_WRITE) |
				   (settings->remote_read ? 0 : MRC_ACCESS_REMOTE_READ) |
				   (settings->remote_atomic ? 0 : MRC_ACCESS_REMOTE_ATOMIC));

	mrc_store(&endpoint->shared->rnr_backoff, (uint8_t)settings->rnr_backoff);
	mrc_store(&endpoint->shared->denied_access, denied);
}

void endpoint_init(struct endpoint *endpoint, struct device *device, struct space *space,
		   mrc_handle handle, const struct settings *settings)
{
	struct mrc_qp *shared = tables_qp(device->tables, handle);

	*endpoint = (struct endpoint){
		.device = device,
		.space = space,
		.shared = shared,
		.settings = *settings,
		.notice_at = NEVER,
	};
	TAILQ_INIT(&endpoint->tag_list);
	LIST_INSERT_HEAD(&space->endpoints, endpoint, space_link);
	sender_init(&endpoint->sender, &endpoint->settings, &device->counters, shared);
	device->endpoints[shared->index] = endpoint;
	share_settings(endpoint);
	shared->state = MRC_QP_CREATED;
	mrc_store(tables_qp_slot(device->tables, shared->number), handle);
}

int endpoint_connect(struct endpoint *endpoint, const struct endpoint_terms *terms,
		     const struct port_pair *pairs, uint32_t pair_count)
{
	struct mrc_qp *shared = endpoint->shared;
	struct tag *tag;

	shared->mtu = terms->mtu;
	shared->tx_flow_count = terms->tx_flows;
	shared->peer_number = terms->peer_number;

	int error = sender_connect(&endpoint->sender, terms->limits,
				   &(struct fabric_terms){&endpoint->device->ports, pairs,
							  pair_count, terms->port_seed,
							  terms->entropy, terms->answers_echoes});

	if (error) {
		shared->mtu = shared->peer_number = shared->tx_flow_count = 0;
		return error;
	}
	shared->rx_flow_count = terms->rx_flows;
	shared->exact_sends = terms->exact_sends;
	receiver_prepare_flows(shared);
	endpoint->terms = *terms;
	endpoint->next_hop = pairs[0].next_hop;
	TAILQ_FOREACH(tag, &endpoint->tag_list, link)
		tag_connect(tag);
	/*
	 * A full barrier: a packet that finds the QP unready sets `owes_cancel`, and looks again.
	 */
	mrc_exchange(&shared->state, MRC_QP_READY);
	return 0;
}

void endpoint_start(struct endpoint *endpoint)
{
	struct tag *tag;

	sender_start(&endpoint->sender);
	TAILQ_FOREACH(tag, &endpoint->tag_list, link)
		tag_take_work(tag);
}

void endpoint_configure(struct endpoint *endpoint, const struct settings *settings)
{
	endpoint->settings = *settings;
	share_settings(endpoint);
	if (!endpoint->next_hop)
		return;
	receiver_quiesce(endpoint->shared);
	sender_reconfigure(&endpoint->sender, endpoint->terms.limits, endpoint->device->now);
	sender_set_tag_count(&endpoint->sender, endpoint->tag_count);
	endpoint_service(endpoint);
}

void endpoint_set_ready(struct endpoint *endpoint, bool is_ready)
{
	if (is_ready == endpoint->is_ready || (is_ready && endpoint->awaits_burst))
		return;
	if (is_ready)
		TAILQ_INSERT_TAIL(&endpoint->device->ready, endpoint, ready_link);
	else
		TAILQ_REMOVE(&endpoint->device->ready, endpoint, ready_link);
	endpoint->is_ready = is_ready;
	endpoint->sent_in_turn = 0;
}

/* A timer is only moved forward; one that fires early is set again then. */
void endpoint_update_timer(struct endpoint *endpoint)
{
	struct device *device = endpoint->device;
	uint64_t deadline = sender_deadline(&endpoint->sender, device->now);

	deadline = MIN(deadline, endpoint->notice_at);
	if (deadline < timer_deadline(&endpoint->timer))
		timers_set(&device->timers, &endpoint->timer, deadline);
}

struct mrc_packet endpoint_packet(const struct endpoint *endpoint, uint8_t opcode, uint16_t flow)
{
	return (struct mrc_packet){
		.opcode = opcode,
		.flow = flow,
		.dest_qp = endpoint->shared->peer_number,
		.source_qp = endpoint->shared->number,
	};
}

bool endpoint_send_control(struct endpoint *endpoint, uint32_t flow,
			   const struct mrc_headers *headers, uint32_t length)
{
	struct sender *sender = &endpoint->sender;
	uint32_t pair = steering_control_pair(&sender->steering, endpoint->device->now);
	const struct next_hop *next_hop = endpoint_next_hop(endpoint, pair);
	struct mrc_envelope envelope = device_control_envelope(
		endpoint->device, next_hop,
		sender->flows[flow % sender->flow_count].course.source_port);

	if (pairs_can_transmit(&sender->steering.pairs, pair))
		return device_send(endpoint->device, &envelope, lane_of(next_hop->port, &envelope),
				   &(struct datagram){.headers = headers, .header_length = length});
	endpoint->device->counters.tx_no_next_hop++;
	return false;
}

void endpoint_recall(struct endpoint *endpoint)
{
	if (endpoint->has_lent)
		endpoint->device->ops->recall(endpoint->device);
	endpoint->has_lent = false;
}

/* Unless the peer will learn it in another way, a NAK has to tell it (§5.2.6). */
static void close_tags(struct endpoint *endpoint, bool will_peer_learn)
{
	bool is_orderly = !endpoint->failure && will_peer_learn;
	struct tag *tag;

	sender_harvest(&endpoint->sender, endpoint->device->now);
	TAILQ_FOREACH(tag, &endpoint->tag_list, link)
		tag_stop_receiving(tag, is_orderly ? MRC_CLOSED_IN_ORDER : MRC_CLOSED_BY_FAILURE);
}

void endpoint_end(struct endpoint *endpoint)
{
	struct tag *tag;

	if (endpoint->has_ended)
		return;
	endpoint->has_ended = true;
	close_tags(endpoint, endpoint->terms.has_farewell);
	TAILQ_FOREACH(tag, &endpoint->tag_list, link)
		tag_close(tag);
	sender_abort(&endpoint->sender, MROCE_STATUS_FLUSHED, 0);
	TAILQ_FOREACH(tag, &endpoint->tag_list, link)
		tag_take_work(tag);
	if (!endpoint->failure && endpoint->tag_count == 1)
		endpoint->failure = tag_failure(TAILQ_FIRST(&endpoint->tag_list));
	endpoint->device->counters.qp_errors += endpoint->failure != NULL;
}

uint8_t endpoint_failure_nak(const struct endpoint *endpoint)
{
	const struct tag *tag = endpoint_tag(endpoint, endpoint->failed_tag);

	if (endpoint->failure == bad_opcode)
		return MRC_NAK_INVALID;
	return tag && endpoint->failure == tag_failure(tag) ? tag_farewell(tag).nak : 0;
}

void endpoint_fail(struct endpoint *endpoint, uint8_t tag, const char *failure)
{
	if (endpoint->has_ended)
		return;
	endpoint->failure = failure;
	endpoint->failed_tag = tag;
	endpoint_end(endpoint);
	endpoint->device->ops->on_endpoint_failed(endpoint->device, endpoint);
}

/* Completing can take any stream off the sender's list, so they are noted first. */
static void settle_active_tags(struct endpoint *endpoint)
{
	struct mrc_bits active = {0};
	const struct stream *stream;

	TAILQ_FOREACH(stream, &endpoint->sender.streams, link)
		mrc_bits_set(&active, stream->shared->number);
	for (uint32_t word = 0; word < ARRAY_LENGTH(active.word); word++) {
		FOR_EACH_BIT(bit, active.word[word])
			tag_settle(endpoint_tag(endpoint, 64 * word + (uint32_t)bit));
	}
}

void endpoint_service(struct endpoint *endpoint)
{
	struct mrc_qp *shared = endpoint->shared;
	struct sender *sender = &endpoint->sender;

	if (!endpoint->next_hop)
		return;
	sender_harvest(sender, endpoint->device->now);
	if (mrc_peek(&shared->news) && mrc_exchange(&shared->news, 0) & MRC_NEWS_BAD_OPCODE)
		endpoint_fail(endpoint, 0, bad_opcode);
	if (sender->failure)
		endpoint_fail(endpoint, sender->failed_tag, status_message(sender->failure));
	settle_active_tags(endpoint);
	endpoint_set_ready(endpoint, true);
}

void endpoint_on_deadline(struct endpoint *endpoint)
{
	/* It gets a turn, and with that a timer, when the burst has left. */
	if (endpoint->awaits_burst)
		return;
	if (endpoint->device->now >= endpoint->notice_at)
		responder_send_notices(endpoint);
	sender_on_deadline(&endpoint->sender, endpoint->device->now);
	echo_probe_pairs(endpoint);
	endpoint_service(endpoint);
}

static void take_out(struct endpoint *endpoint)
{
	struct device *device = endpoint->device;
	struct tag *tag;

	/* Once the QP has gone, its packets draw HRNRs. */
	close_tags(endpoint, true);
	TAILQ_FOREACH(tag, &endpoint->tag_list, link)
		tag_remove(tag);
	endpoint_recall(endpoint);
	space_forget(endpoint);
	LIST_REMOVE(endpoint, space_link);
	endpoint_set_ready(endpoint, false);
	timers_set(&device->timers, &endpoint->timer, NEVER);
	sender_free(&endpoint->sender);
	device->endpoints[endpoint->shared->index] = NULL;
}

void endpoint_unpublish(const struct tables *tables, const struct mrc_qp *shared)
{
	mrc_store(tables_qp_slot(tables, shared->number), 0);
}

void endpoint_remove(struct endpoint *endpoint)
{
	endpoint_unpublish(endpoint->device->tables, endpoint->shared);
	take_out(endpoint);
}

bool endpoint_retire(struct endpoint *endpoint)
{
	take_out(endpoint);
	if (!endpoint->terms.has_farewell && receiver_packets_taken(endpoint->shared))
		return true;
	endpoint_unpublish(endpoint->device->tables, endpoint->shared);
	return false;
}
