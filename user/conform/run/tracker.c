#include "conform/run/tracker.h"

#include <stdio.h>

#define DEFAULT_BACKOFF 10

struct receive_flow {
	uint16_t cumulative;
	uint16_t max;
	uint8_t receipts[UINT16_MAX + 1]; /* by FSN, and only past the cumulative one */
};

struct message_key {
	char text[16];
};

static struct message_key key_of(uint8_t tag, int64_t msn)
{
	struct message_key key;

	snprintf(key.text, sizeof(key.text), "%u/%u", tag, (uint16_t)msn);
	return key;
}

static void advance_cdmsn(struct connection *connection, uint8_t tag)
{
	for (uint16_t *cdmsn = &connection->tags[tag].cdmsn;; ++*cdmsn) {
		struct message_key key = key_of(tag, *cdmsn + 1);
		const json_t *message = json_object_get(connection->messages, key.text);

		if (!has(message, "packets") || get(message, "delivered") < get(message, "packets"))
			return;
		json_object_del(connection->messages, key.text);
	}
}

static void deliver_request(struct connection *connection, const json_t *packet)
{
	uint8_t tag = (uint8_t)get(packet, "tag");
	struct message_key key = key_of(tag, get(packet, "msn"));

	if (!has(connection->messages, key.text))
		json_object_set_new(connection->messages, key.text, json_object());

	json_t *message = json_object_get(connection->messages, key.text);

	put(message, "delivered", get(message, "delivered") + 1);
	if (packet_ends_message(packet, connection->mtu))
		put(message, "packets", get(packet, "posn") + 1);
	advance_cdmsn(connection, tag);
}

static void step(struct receive_flow *flow)
{
	flow->receipts[++flow->cumulative] = RECEIPT_NONE;
	if (serial_difference(flow->max, flow->cumulative) < 0)
		flow->max = flow->cumulative;
}

bool tracker_record(struct connection *connection, const json_t *packet, enum receipt receipt)
{
	struct receive_flow **slot =
		&connection->receiving[(uint64_t)get(packet, "flow") % FLOW_IDS];
	uint16_t fsn = (uint16_t)get(packet, "fsn");

	if (!*slot) {
		*slot = allocate(sizeof(**slot));
		(*slot)->cumulative = (*slot)->max = UINT16_MAX;
	}

	struct receive_flow *flow = *slot;
	bool is_new = serial_difference(fsn, flow->cumulative) > 0 && !flow->receipts[fsn];

	if (!is_new)
		return false;
	flow->receipts[fsn] = (uint8_t)receipt;
	if (serial_difference(fsn, flow->max) > 0)
		flow->max = fsn;
	while (serial_difference(get(packet, "una"), flow->cumulative) > 1)
		step(flow);
	while (flow->receipts[(uint16_t)(flow->cumulative + 1)] == RECEIPT_DELIVERED)
		step(flow);
	if (receipt == RECEIPT_DELIVERED && packet_is(packet, "request"))
		deliver_request(connection, packet);
	return true;
}

static json_t *list_fsns(const struct receive_flow *flow, enum receipt receipt)
{
	int span = MIN(serial_difference(flow->max, flow->cumulative), CODEC_VECTOR_BITS);
	json_t *fsns = json_array();

	for (int i = 1; i <= span; i++) {
		uint16_t fsn = (uint16_t)(flow->cumulative + i);

		if (flow->receipts[fsn] == receipt)
			json_array_append_new(fsns, json_integer(fsn));
	}
	return fsns;
}

void tracker_report(const struct connection *connection, const json_t *packet, json_t *fields)
{
	const struct receive_flow *flow =
		connection->receiving[(uint64_t)get(packet, "flow") % FLOW_IDS];
	json_t *refused = list_fsns(flow, RECEIPT_REFUSED);
	int status = flow->max == flow->cumulative ? CODEC_STATUS_ACK : CODEC_STATUS_SACK;

	put(fields, "status",
	    json_array_size(refused) ? CODEC_STATUS_BRNR + DEFAULT_BACKOFF : status);
	put(fields, "cfsn", flow->cumulative);
	put(fields, "maxfsn", flow->max);
	put(fields, "cdmsn", connection->tags[(uint8_t)get(packet, "tag")].cdmsn);
	json_object_set_new(fields, "sack", list_fsns(flow, RECEIPT_DELIVERED));
	json_object_set_new(fields, "rnr", refused);
}
