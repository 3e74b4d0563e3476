#include "core/echo.h"

#include "base/address.h"
#include "core/endpoint.h"
#include "proto/ration.h"

/* A probe's identifier is this plus the number of its pair. */
#define FIRST_PROBE_IDENTIFIER (UINT16_MAX + 1 - MAX_PORT_PAIRS)

static bool send_echo(struct device *device, uint32_t port, const struct mrc_envelope *envelope,
		      enum mrc_control_type type, const struct echo *echo)
{
	struct mrc_headers headers;
	struct datagram datagram = {&headers, ECHO_HEADER_BYTES, echo->payload,
				    echo->payload_length, 0};

	mrc_encode_base(&headers, &(struct mrc_packet){.opcode = MRC_OP_CONTROL,
						       .flow = echo->flow,
						       .dest_qp = echo->dest_qp,
						       .source_qp = echo->source_qp});
	headers.control = (struct mrc_control_header){
		.type = mrc_swap16((uint16_t)type),
		.identifier = mrc_swap16(echo->identifier),
		.timestamp = mrc_swap32(echo->timestamp),
	};
	headers.echo = (struct mrc_echo_header){
		.tag = echo->tag,
		.state = echo->state,
		.flows = mrc_swap16(echo->flows),
		.active_ports = mrc_swap16(echo->active_ports),
	};
	return device_send(device, envelope, lane_of(port, envelope), &datagram);
}

bool echo_request(struct device *device, const struct next_hop *next_hop, uint16_t source_port,
		  const struct echo *echo)
{
	struct mrc_envelope envelope = device_control_envelope(device, next_hop, source_port);
	bool is_sent = next_hop->is_known &&
		       send_echo(device, next_hop->port, &envelope, MRC_CONTROL_ECHO, echo);

	device->counters.echoes_sent += is_sent;
	return is_sent;
}

void echo_probe_pairs(struct endpoint *endpoint)
{
	struct steering *steering = &endpoint->sender.steering;
	struct device *device = endpoint->device;

	for (uint32_t pair; pairs_take_probe(&steering->pairs, device->now, &pair);) {
		struct echo probe = {
			.dest_qp = endpoint->shared->peer_number,
			.source_qp = endpoint->shared->number,
			.timestamp = (uint32_t)device->now,
			.identifier = (uint16_t)(FIRST_PROBE_IDENTIFIER + pair),
		};

		device->counters.port_probes +=
			echo_request(device, endpoint_next_hop(endpoint, pair),
				     steering_next_source_port(steering), &probe);
	}
}

static struct endpoint *find_endpoint(struct device *device, uint32_t number)
{
	const struct mrc_qp *qp = receiver_find_qp(&device->receiver, number);

	return qp ? device->endpoints[qp->index] : NULL;
}

static bool answers_probe(struct device *device, const struct echo *response)
{
	struct endpoint *endpoint = find_endpoint(device, response->dest_qp);

	return endpoint && endpoint->shared->peer_number == response->source_qp &&
	       response->identifier >= FIRST_PROBE_IDENTIFIER &&
	       pairs_on_probe_answered(&endpoint->sender.steering.pairs,
				       response->identifier - FIRST_PROBE_IDENTIFIER,
				       response->timestamp, device->now);
}

/* Table 8.6 */
static enum mroce_ping_state judge(const struct endpoint *endpoint, const struct echo *echo,
				   const struct mrc_envelope *envelope)
{
	if (!endpoint)
		return MROCE_PING_UNKNOWN_QP;
	if (!endpoint_tag(endpoint, echo->tag))
		return MROCE_PING_UNKNOWN_TAG;

	enum mroce_ping_state state = MROCE_PING_WRONG_SOURCE;

	for (uint32_t i = 0; state != MROCE_PING_OK && i < endpoint->sender.steering.pairs.count;
	     i++) {
		const struct mrc_envelope *own = &endpoint_next_hop(endpoint, i)->envelope;

		if (address_equals(&own->dest, &envelope->source))
			state = address_equals(&own->source, &envelope->dest)
					? MROCE_PING_OK
					: MROCE_PING_WRONG_DESTINATION;
	}
	if (state != MROCE_PING_WRONG_SOURCE && echo->flow >= endpoint->shared->rx_flow_count)
		return MROCE_PING_UNKNOWN_FLOW;
	return state;
}

/* A QP's peer is never rationed, or a flood would make its ports look dead. */
static bool may_answer(struct device *device, const struct mrc_qp *qp, const struct echo *request)
{
	const struct tables *tables = device->tables;

	return (qp && qp->state == MRC_QP_READY && qp->peer_number == request->source_qp) ||
	       mrc_take_ration(&tables->bell->echo_ration, (uint32_t)device->now,
			       tables->config->stray_replies);
}

static void answer(struct device *device, const struct echo *request)
{
	const struct mrc_envelope *received = &device->receiver.arrival.envelope;
	const struct endpoint *endpoint = find_endpoint(device, request->dest_qp);
	const struct mrc_qp *qp = endpoint ? endpoint->shared : NULL;
	struct echo response = *request;
	struct mrc_envelope envelope;

	if (!may_answer(device, qp, request)) {
		device->counters.echoes_suppressed++;
		return;
	}
	response.dest_qp = request->source_qp;
	response.source_qp = request->dest_qp;
	response.state = (uint8_t)judge(endpoint, request, received);
	response.flows =
		qp && qp->rx_flow_count ? qp->rx_flow_count : (uint16_t)device->settings->rx_flows;
	response.active_ports = device->tables->config->active_ports;
	mrc_reverse_envelope(&envelope, received, device->tables->config->ack_traffic_class);
	device->counters.echoes_answered += send_echo(device, device->ingress_port, &envelope,
						      MRC_CONTROL_ECHO_RESPONSE, &response);
}

void echo_take(struct device *device)
{
	const struct mrc_arrival *arrival = &device->receiver.arrival;
	const struct mrc_packet *packet = &arrival->packet;
	const struct mrc_headers *headers = &arrival->headers;
	uint16_t type = mrc_swap16(headers->control.type);

	if (type > MRC_CONTROL_ECHO_RESPONSE) {
		device->counters.drop_unexpected++;
		return;
	}
	/* No transmitter sends a length that is not a multiple of four (§4.1), so nor does this. */
	if (packet->payload_length < sizeof(headers->echo) || packet->payload_length % 4) {
		device->counters.drop_bad_length++;
		return;
	}

	struct echo echo = {
		.dest_qp = packet->dest_qp,
		.source_qp = packet->source_qp,
		.timestamp = mrc_swap32(headers->control.timestamp),
		.identifier = mrc_swap16(headers->control.identifier),
		.flow = packet->flow,
		.flows = mrc_swap16(headers->echo.flows),
		.active_ports = mrc_swap16(headers->echo.active_ports),
		.tag = headers->echo.tag,
		.state = headers->echo.state,
		.payload = receiver_payload(&device->receiver) + sizeof(headers->echo),
		.payload_length = packet->payload_length - (uint32_t)sizeof(headers->echo),
	};

	if (type == MRC_CONTROL_ECHO)
		answer(device, &echo);
	else if (!answers_probe(device, &echo))
		device->ops->on_echo_response(device, &echo);
}
