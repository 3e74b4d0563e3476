#include "core/transmit.h"

#include <string.h>

#include "core/space.h"
#include "core/starvation.h"

/* Looked up for each packet, since a region may have gone meanwhile. */
uint32_t transmit_locate(const struct endpoint *endpoint, const struct outgoing *outgoing,
			 struct source_part parts[MRC_MAX_SEGMENTS])
{
	struct message *message = outgoing->message;
	uint32_t access = message->request_opcode ? MRC_ACCESS_REMOTE_READ : 0;
	uint32_t offset = outgoing->packet.data.posn * endpoint->shared->mtu;
	uint32_t left = outgoing->packet.payload_length;
	uint32_t count = 0;

	if (message->entry.work.flags & MRC_WORK_INLINE) {
		parts[0] = (struct source_part){{(uint8_t *)message->segments + offset, 0}, left};
		return 1;
	}
	for (const struct mrc_segment *segment = message->segments; left; segment++) {
		if (offset >= segment->length) {
			offset -= segment->length;
			continue;
		}

		struct source_part *part = &parts[count++];

		part->length = MIN(left, segment->length - offset);
		if (!tables_locate_part(endpoint->device->tables, endpoint->shared->domain, access,
					segment, offset, part->length, &part->location))
			return 0;
		left -= part->length;
		offset = 0;
	}
	return count;
}

/* For a payload that is not in ordinary memory. It lasts until the next call. */
static const uint8_t *gather(struct endpoint *endpoint, const struct outgoing *outgoing)
{
	struct source_part parts[MRC_MAX_SEGMENTS];
	uint32_t count = transmit_locate(endpoint, outgoing, parts);
	uint8_t *end = endpoint->device->gathered;

	if (count <= 1)
		return count ? parts[0].location.bytes : NULL;
	for (uint32_t i = 0; i < count; i++) {
		if (!parts[i].location.bytes)
			return NULL;
		end = mempcpy(end, parts[i].location.bytes, parts[i].length);
	}
	return endpoint->device->gathered;
}

static void send_packet(struct endpoint *endpoint, const struct burst *burst,
			const struct outgoing *outgoing, const uint8_t *payload, bool is_in_region)
{
	const struct next_hop *next_hop = endpoint_next_hop(endpoint, burst->pair);
	struct mrc_envelope envelope = next_hop->envelope;
	struct mrc_headers headers;
	struct outgoing blank;

	/* The peer may have it, and have told this end's client that the region can go. */
	if (outgoing->packet.payload_length && !payload && outgoing->message->request_opcode &&
	    outgoing->packet.data.flags & MRC_FLAG_RETRANSMIT) {
		blank = *outgoing;
		sender_blank(blank.message, &blank.packet);
		outgoing = &blank;
	} else if (outgoing->packet.payload_length && !payload) {
		sender_fail_message(&endpoint->sender, outgoing->message,
				    MROCE_STATUS_LOCAL_PROTECTION);
		receiver_announce(&endpoint->device->receiver, outgoing->message->stream->shared,
				  MRC_NEWS_ADVANCE);
		return;
	}

	struct datagram datagram = datagram_of_data(&headers, &outgoing->packet, payload);

	envelope.source_port = burst->source_port;

	uint32_t lane = lane_of(next_hop->port, &envelope);

	if (burst->is_bulk)
		lane = lane_for_bulk(lane, endpoint->sender.flows[burst->flow].thread);
	if (!pairs_can_transmit(&endpoint->sender.steering.pairs, burst->pair))
		endpoint->device->counters.tx_no_next_hop++;
	else if (is_in_region && device_lend(endpoint->device, &envelope, lane, &datagram))
		endpoint->has_lent = true;
	else
		device_send(endpoint->device, &envelope, lane, &datagram);
}

void transmit_packet(struct endpoint *endpoint, const struct burst *burst,
		     const struct outgoing *outgoing, const uint8_t *payload)
{
	send_packet(endpoint, burst, outgoing, payload, false);
}

static void send_from_regions(struct endpoint *endpoint, const struct burst *burst,
			      const struct outgoing *outgoing)
{
	const uint8_t *payload =
		outgoing->packet.payload_length ? gather(endpoint, outgoing) : NULL;

	send_packet(endpoint, burst, outgoing, payload,
		    payload && payload != endpoint->device->gathered &&
			    !(outgoing->message->entry.work.flags & MRC_WORK_INLINE));
}

static bool is_ordinary(const struct endpoint *endpoint, const struct outgoing *outgoing)
{
	struct source_part parts[MRC_MAX_SEGMENTS];

	if (!outgoing->message->is_ordinary || !outgoing->packet.payload_length)
		return false;
	for (uint32_t count = transmit_locate(endpoint, outgoing, parts); count; count--) {
		if (!parts[count - 1].location.bytes)
			return true;
	}
	return false;
}

static bool needs_space(const struct endpoint *endpoint, const struct burst *burst)
{
	for (uint32_t i = 0; i < burst->count; i++) {
		if (is_ordinary(endpoint, &burst->packets[i]))
			return true;
	}
	return false;
}

static void send_burst(struct endpoint *endpoint, const struct burst *burst)
{
	if (!pairs_can_transmit(&endpoint->sender.steering.pairs, burst->pair)) {
		endpoint->device->counters.tx_no_next_hop += burst->count;
		return;
	}
	if (needs_space(endpoint, burst)) {
		endpoint->awaits_burst = space_add_burst(endpoint, burst);
		return;
	}
	for (uint32_t i = 0; i < burst->count; i++) {
		const struct outgoing *outgoing = &burst->packets[i];

		if (flow_find(&endpoint->sender.flows[burst->flow], outgoing->packet.data.fsn))
			send_from_regions(endpoint, burst, outgoing);
	}
}

/* §7.2: a QP whose flows have room for only a few packets each gets as much as any other. */
static void pass_turn(struct endpoint *endpoint, uint32_t packets)
{
	endpoint->sent_in_turn += packets;
	if (endpoint->sent_in_turn < endpoint->settings.burst && !endpoint->awaits_burst)
		return;
	endpoint_set_ready(endpoint, false);
	endpoint_set_ready(endpoint, true);
}

uint32_t transmit_turn(struct endpoint *endpoint)
{
	struct device *device = endpoint->device;
	struct burst *burst = &device->burst;

	endpoint->sender.rivals = device->ready_count - 1;
	endpoint->sender.own_delay = device->own_delay;
	if (sender_next_burst(&endpoint->sender, device->now, burst)) {
		if (burst->is_bulk && burst->is_clear && device->ops->choose_thread)
			endpoint->sender.flows[burst->flow].thread =
				device->ops->choose_thread(device);
		send_burst(endpoint, burst);
		pass_turn(endpoint, burst->count);
	} else {
		endpoint_set_ready(endpoint, false);
		if (endpoint->sender.failure && !endpoint->has_ended)
			endpoint_service(endpoint);
	}
	starvation_review_endpoint(endpoint);
	endpoint_update_timer(endpoint);
	return burst->count;
}
