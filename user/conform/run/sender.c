/* The runner's end of a QP as a sender: numbers packets, and cuts messages into them. */
#include <string.h>

#include "base/clock.h"
#include "conform/run/run.h"

#define DEFAULT_LENGTH 64
#define MESSAGE_PACKETS_MAX 65536
#define QPN_STEP 4 /* leaves numbers that belong to the case, and to no connection */

struct connection *connection_find(struct run *run, int64_t my_qpn)
{
	for (unsigned i = 0; i < run->connection_count; i++) {
		if (run->connections[i]->my_qpn == my_qpn)
			return run->connections[i];
	}
	if (!run->current)
		error_set("there is no connection yet; begin with connect or peer");
	return run->current;
}

static void make_current(struct run *run, struct connection *connection, json_t *record)
{
	run->current = connection;
	run->scope.mtu = connection->mtu;
	json_object_update(run->scope.variables, record);
	json_object_set(run->scope.variables, "conn", record);
}

int run_peer(struct run *run, const struct statement *statement)
{
	json_auto_t *keys = evaluate_keys(&run->scope, statement->options);

	if (!keys || packet_check_fields(keys))
		return -EINVAL;
	if (run->connection_count == CONNECTIONS_MAX)
		return FAIL(ENOSPC, "a case has at most %d connections", CONNECTIONS_MAX);
	if (get_or(keys, "mtu", 1) < 1 || get(keys, "mtu") > DATAGRAM_MAX)
		return FAIL(EINVAL, "mtu=%jd is out of range", get(keys, "mtu"));

	struct connection *connection = allocate(sizeof(*connection));
	json_auto_t *record = json_object();

	connection->qpn = get(keys, "qpn");
	connection->my_qpn = run->inbox.first_qpn + QPN_STEP * (run->connection_count + 1);
	connection->mtu = get_or(keys, "mtu", 1024);
	connection->messages = json_object();
	for (size_t tag = 0; tag < TAGS; tag++) {
		connection->tags[tag].msn = (uint16_t)get(keys, "rq_msn");
		connection->tags[tag].csn = (uint16_t)get(keys, "rq_csn");
		connection->tags[tag].cdmsn = (uint16_t)((uint16_t)get(keys, "sq_msn") - 1);
	}
	run->connections[run->connection_count++] = connection;
	put(record, "qpn", connection->qpn);
	put(record, "my_qpn", connection->my_qpn);
	put(record, "mtu", connection->mtu);
	if (has(run->scope.variables, "addr") && has(run->scope.variables, "rkey")) {
		put(record, "addr", get(run->scope.variables, "addr"));
		put(record, "rkey", get(run->scope.variables, "rkey"));
	}
	make_current(run, connection, record);
	return run_give(run, statement, NULL, record);
}

int run_use(struct run *run, const struct statement *statement)
{
	json_auto_t *record = evaluate(&run->scope, statement->operand);

	if (!record)
		return -EINVAL;
	if (!has(record, "my_qpn") || !run->current)
		return FAIL(EINVAL, "'%s' is not a connection", value_show(record).text);
	make_current(run, connection_find(run, get(record, "my_qpn")), record);
	return 0;
}

static size_t flow_of(const json_t *packet)
{
	return (uint64_t)get(packet, "flow") % FLOW_IDS;
}

int run_next(struct run *run, const struct statement *statement)
{
	json_auto_t *keys = evaluate_keys(&run->scope, statement->options);
	struct connection *c = keys ? connection_find(run, 0) : NULL;

	if (!c || packet_check_fields(keys))
		return -EINVAL;

	size_t flow = flow_of(keys);
	uint8_t tag = (uint8_t)get(keys, "tag");

	c->sending[flow].next = (uint16_t)get_or(keys, "fsn", c->sending[flow].next);
	c->sending[flow].una = (uint16_t)get_or(keys, "una", c->sending[flow].una);
	c->tags[tag].msn = (uint16_t)get_or(keys, "msn", c->tags[tag].msn);
	c->tags[tag].csn = (uint16_t)get_or(keys, "csn", c->tags[tag].csn);
	return 0;
}

void sender_hear(struct run *run, const json_t *ack)
{
	struct connection *connection = connection_find(run, get(ack, "dqp"));

	if (!connection || connection->my_qpn != get(ack, "dqp"))
		return;

	uint16_t *una = &connection->sending[flow_of(ack)].una;

	if (serial_difference(get(ack, "cfsn"), *una) >= 0)
		*una = (uint16_t)(get(ack, "cfsn") + 1);
}

static void number_message(struct connection *connection, json_t *packet, bool ends)
{
	uint8_t tag = (uint8_t)get(packet, "tag");
	bool request = packet_is(packet, "request");

	if (put_default(packet, "msn", connection->tags[tag].msn) && request && ends)
		connection->tags[tag].msn++;
	if (put_default(packet, "csn", request ? connection->tags[tag].csn : 0) && ends &&
	    packet_takes_receive(packet))
		connection->tags[tag].csn++;
}

static void fill_data(struct run *run, struct connection *connection, json_t *packet)
{
	if (put_default(packet, "fsn", connection->sending[flow_of(packet)].next))
		connection->sending[flow_of(packet)].next++;
	put_default(packet, "a", 1);
	put_default(packet, "posn", 0);
	put_default(packet, "r", 0);
	put_default(packet, "t", 0);
	put_default(packet, "tag", 0);
	if (packet_can_have(packet, FIELD_ADDRESS))
		put_default(packet, "addr", get(run->scope.variables, "addr"));
	if (packet_can_have(packet, FIELD_RKEY))
		put_default(packet, "rkey", get(run->scope.variables, "rkey"));
	if (packet_can_have(packet, FIELD_LENGTH))
		put_default(packet, "length",
			    packet_has_payload(packet)
				    ? (uint16_t)get(packet, "posn") * connection->mtu +
					      get(packet, "len")
				    : DEFAULT_LENGTH);
	number_message(connection, packet, packet_ends_message(packet, connection->mtu));
}

static void fill_ack(json_t *packet)
{
	int64_t status = has(packet, "sack") ? CODEC_STATUS_SACK : CODEC_STATUS_ACK;

	put_default(packet, "status", has(packet, "rnr") ? CODEC_STATUS_BRNR : status);
	put_default(packet, "maxfsn", get(packet, "cfsn"));
	if (has(packet, "backoff") && (packet_is(packet, "hrnr") || packet_is(packet, "brnr")))
		put(packet, "status",
		    (get(packet, "status") & ~(int64_t)CODEC_BACKOFF_MASK) |
			    (get(packet, "backoff") & CODEC_BACKOFF_MASK));
}

static void fill(struct run *run, struct connection *connection, json_t *packet)
{
	put_default(packet, "flow", 0);
	put_default(packet, "dqp", connection->qpn);
	put_default(packet, "sqp", connection->my_qpn);
	if (has(packet, "payload"))
		put(packet, "len", (int64_t)strlen(get_text(packet, "payload")) / 2);
	put_default(packet, "len", packet_has_payload(packet) ? DEFAULT_LENGTH : 0);
	if (packet_can_have(packet, FIELD_ID))
		put_default(packet, "id", ++run->echo_id);
	if (packet_is(packet, "data"))
		fill_data(run, connection, packet);
	else if (packet_is(packet, "ack"))
		fill_ack(packet);
}

/* The kind of a message's other packets. */
static const char *leading_kind(const json_t *last)
{
	if (packet_is(last, "sends"))
		return "send";
	return packet_is(last, "write_imm") ? "write_imm_part" : get_text(last, "kind");
}

static json_t *cut_message(struct run *run, struct connection *connection, json_t *whole)
{
	int64_t mtu = connection->mtu;
	int64_t size = get(whole, "size");
	int64_t spread = get_or(whole, "spread", 1);

	if (size < 0 || size > MESSAGE_PACKETS_MAX * mtu || spread < 1 || !packet_is(whole, "data"))
		return NO_VALUE("size and spread need a kind of data, and at most %d packets",
				MESSAGE_PACKETS_MAX);

	int64_t payload = packet_has_payload(whole) ? size : 0;
	int64_t count = MAX((payload + mtu - 1) / mtu, 1);
	json_t *set = json_array();

	json_object_del(whole, "size");
	json_object_del(whole, "spread");
	if (packet_can_have(whole, FIELD_LENGTH))
		put_default(whole, "length", size);
	number_message(connection, whole, true);
	for (int64_t posn = 0; posn < count; posn++) {
		json_t *packet = json_copy(whole);

		if (posn < count - 1 && strcmp(leading_kind(whole), get_text(whole, "kind")) != 0)
			json_object_update_new(packet, packet_new(leading_kind(whole)));
		put(packet, "flow", (int64_t)flow_of(whole) + posn % spread);
		put(packet, "posn", posn);
		put(packet, "len", MIN(mtu, payload - posn * mtu));
		if (has(whole, "fsn"))
			put(packet, "fsn", (uint16_t)((uint16_t)get(whole, "fsn") + posn / spread));
		fill(run, connection, packet);
		json_array_append_new(set, packet);
	}
	return set;
}

json_t *sender_build(struct run *run, struct connection *connection, const char *kind,
		     const json_t *fields)
{
	json_auto_t *packet = packet_new(kind);

	if (!packet)
		return NULL;
	json_object_update(packet, (json_t *)fields);
	if (has(packet, "size"))
		return cut_message(run, connection, packet);
	fill(run, connection, packet);
	return json_incref(packet);
}

static json_t *send_copy(struct run *run, json_t *original, const json_t *changes)
{
	if (!packet_is(original, "any"))
		return NO_VALUE("'%s' is not a packet", value_show(original).text);

	json_auto_t *packet = json_copy(original);
	const struct connection *connection = connection_find(run, get(original, "sqp"));

	if (!connection)
		return NULL;
	packet_forget_derived(packet);
	if (has(packet, "time") && packet_is(packet, "data")) {
		json_object_del(packet, "ts");
		json_object_del(packet, "una");
	}
	if (changes)
		json_object_update(packet, (json_t *)changes);
	if (packet_is(packet, "data"))
		put_default(packet, "una", connection->sending[flow_of(packet)].una);
	if (!packet_is(packet, "rnr_cancel"))
		packet_derive(packet, "ts", json_integer((uint32_t)clock_now()));
	return wire_send(run, packet) ? NULL : json_incref(packet);
}

json_t *sender_send(struct run *run, json_t *packets, const json_t *changes)
{
	json_auto_t *sent = json_array();
	json_t *packet;
	size_t i;

	if (!json_is_array(packets))
		return send_copy(run, packets, changes);
	json_array_foreach(packets, i, packet) {
		if (json_array_append_new(sent, send_copy(run, packet, changes)))
			return NULL;
	}
	return json_incref(sent);
}

static json_t *fields_of(struct run *run, const struct statement *statement)
{
	json_auto_t *fields = evaluate_keys(&run->scope, statement->words);

	if (!fields ||
	    json_object_update_new(fields, evaluate_keys(&run->scope, statement->options)) ||
	    packet_check_fields(fields))
		return NULL;
	return json_incref(fields);
}

/* A kind's name means the kind, even if a variable of that name holds a number. */
static json_t *operand_of(struct run *run, const struct statement *statement)
{
	const struct expression *operand = statement->operand;
	json_auto_t *value = evaluate(&run->scope, operand);

	if (json_is_number(value) && operand->type == EXPRESSION_NAME && is_kind(operand->name))
		return json_string(operand->name);
	return json_incref(value);
}

static json_t *build(struct run *run, const json_t *kind, const json_t *fields)
{
	struct connection *connection = connection_find(run, 0);

	if (!json_is_string(kind))
		return NO_VALUE("expected a kind of packet, not '%s'", value_show(kind).text);
	return connection ? sender_build(run, connection, json_string_value(kind), fields) : NULL;
}

int run_build(struct run *run, const struct statement *statement)
{
	json_auto_t *kind = operand_of(run, statement);
	json_auto_t *fields = kind ? fields_of(run, statement) : NULL;
	json_auto_t *built = fields ? build(run, kind, fields) : NULL;

	return built ? run_give(run, statement, NULL, built) : -EINVAL;
}

int run_send(struct run *run, const struct statement *statement)
{
	json_auto_t *operand = operand_of(run, statement);
	json_auto_t *fields = operand ? fields_of(run, statement) : NULL;
	bool fresh = json_is_string(operand);

	if (!fields || wire_receive(run))
		return -EINVAL;
	if (!fresh && statement->options)
		return FAIL(EINVAL, "size and spread are only for a new message");

	json_auto_t *packets = fresh ? build(run, operand, fields) : json_incref(operand);
	json_auto_t *sent = packets ? sender_send(run, packets, fresh ? NULL : fields) : NULL;

	return sent ? run_give(run, statement, "sent", sent) : -EINVAL;
}
