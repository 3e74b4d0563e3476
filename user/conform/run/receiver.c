/* Statements that acknowledge. */
#include "base/clock.h"
#include "conform/run/tracker.h"

#define CE_MAX 15

struct manner {
	enum receipt receipt; /* RECEIPT_NONE for a NAK */
	uint64_t each;
	uint64_t mark;
	uint64_t delay;
	uint64_t age;
	uint64_t hold;
	json_t *fields; /* replace the right ones */
};

static int read_manner(struct run *run, const struct statement *statement, struct manner *manner)
{
	return !manner->fields || packet_check_fields(manner->fields) ||
			       run_option(run, statement, "each", &manner->each) ||
			       run_option(run, statement, "mark", &manner->mark) ||
			       run_option(run, statement, "delay", &manner->delay) ||
			       run_option(run, statement, "age", &manner->age) ||
			       run_option(run, statement, "hold", &manner->hold)
		       ? -EINVAL
		       : 0;
}

static int wait_after(struct run *run, const json_t *packet, uint64_t delay)
{
	uint64_t due = (uint64_t)get(packet, "time") + delay;
	uint64_t now = clock_read(CLOCK_REALTIME);

	return delay && due > now ? wire_sleep(run, clock_now() + due - now) : 0;
}

static json_t *answer(struct run *run, struct connection *connection, const json_t *packet,
		      const struct manner *manner, int64_t marks)
{
	json_auto_t *fields = json_object();

	put(fields, "flow", get(packet, "flow"));
	put(fields, "tag", get(packet, "tag"));
	put(fields, "ts", (uint32_t)((uint64_t)get(packet, "ts") - manner->age));
	put(fields, "ce", marks);
	put(fields, "_mirrored", get(packet, "sport"));
	if (has(packet, "from")) {
		put_text(fields, "to", get_text(packet, "from"));
		put_text(fields, "from", get_text(packet, "to"));
	}
	if (manner->receipt) {
		tracker_report(connection, packet, fields);
	} else {
		put(fields, "status", CODEC_STATUS_NAK_INVALID);
		put(fields, "cfsn", get(packet, "fsn"));
		put(fields, "maxfsn", get(packet, "fsn"));
		put(fields, "cdmsn", get(packet, "msn"));
	}
	json_object_update(fields, manner->fields);

	json_auto_t *ack = sender_build(run, connection, "ack", fields);

	if (!ack || wait_after(run, packet, manner->delay))
		return NULL;
	return manner->hold ? json_incref(ack) : sender_send(run, ack, NULL);
}

static bool same_flow(const json_t *a, const json_t *b)
{
	return get(a, "flow") == get(b, "flow") && get(a, "dqp") == get(b, "dqp");
}

static bool is_last_of_flow(const json_t *set, size_t index)
{
	for (size_t i = index + 1; i < json_array_size(set); i++) {
		if (same_flow(json_array_get(set, i), json_array_get(set, index)))
			return false;
	}
	return true;
}

static json_t *acknowledge(struct run *run, const json_t *set, const struct manner *manner)
{
	json_auto_t *acks = json_array();
	uint8_t marks[FLOW_IDS] = {0};
	const json_t *packet;
	size_t i;

	json_array_foreach(set, i, packet) {
		struct connection *connection = connection_find(run, get(packet, "dqp"));
		uint8_t *unreported = &marks[(uint64_t)get(packet, "flow") % FLOW_IDS];

		if (!connection)
			return NULL;
		if (!packet_is(packet, "data"))
			return NO_VALUE("only data can be acknowledged, not '%s'",
					value_show(packet).text);
		if (manner->receipt)
			tracker_record(connection, packet, manner->receipt);
		if (manner->mark)
			++*unreported;
		if (manner->receipt && !manner->each && *unreported < CE_MAX &&
		    !is_last_of_flow(set, i))
			continue;
		if (json_array_append_new(acks,
					  answer(run, connection, packet, manner, *unreported)))
			return NULL;
		*unreported = 0;
	}
	return json_incref(acks);
}

static int run_receipt(struct run *run, const struct statement *statement, enum receipt receipt)
{
	json_auto_t *packets = evaluate(&run->scope, statement->operand);
	json_auto_t *fields = packets ? evaluate_keys(&run->scope, statement->words) : NULL;
	struct manner manner = {.receipt = receipt, .fields = fields};

	if (read_manner(run, statement, &manner))
		return -EINVAL;

	json_auto_t *set = value_as_list(packets);
	json_auto_t *acks = acknowledge(run, set, &manner);

	if (!acks)
		return -EINVAL;
	return run_give(run, statement, "sent",
			json_is_array(packets) ? acks : json_array_get(acks, 0));
}

int run_ack(struct run *run, const struct statement *statement)
{
	return run_receipt(run, statement, RECEIPT_DELIVERED);
}

int run_refuse(struct run *run, const struct statement *statement)
{
	return run_receipt(run, statement, RECEIPT_REFUSED);
}

int run_nak(struct run *run, const struct statement *statement)
{
	return run_receipt(run, statement, RECEIPT_NONE);
}

struct service {
	struct manner manner;
	uint64_t most;
	int64_t seed;
	int64_t original;
	size_t next; /* in the queue */
	json_t *served;
};

static int respond(struct run *run, struct connection *connection, const json_t *request,
		   const struct service *service)
{
	bool atomic = packet_can_have(request, FIELD_OPERAND);
	json_auto_t *fields = json_object();

	if (!atomic && !packet_is(request, "read") && !packet_is(request, "read_imm"))
		return 0;
	put(fields, "tag", get(request, "tag"));
	put(fields, "msn", get(request, "msn"));
	put(fields, "size", get(request, "length"));
	put(fields, "seed", service->seed);
	put(fields, "original", service->original);

	json_auto_t *built =
		sender_build(run, connection, atomic ? "atomic_response" : "read_response", fields);
	json_auto_t *sent = built ? sender_send(run, built, NULL) : NULL;

	return sent ? 0 : -EIO;
}

static int serve_packet(struct run *run, json_t *packet, struct service *service)
{
	struct connection *connection = connection_find(run, get(packet, "dqp"));

	if (!connection)
		return -EINVAL;

	bool is_new = tracker_record(connection, packet, RECEIPT_DELIVERED);
	json_auto_t *ack =
		answer(run, connection, packet, &service->manner, service->manner.mark != 0);

	if (run->shows_timeouts || !get(packet, "t"))
		json_array_append(service->served, packet);
	return !ack || (is_new && respond(run, connection, packet, service)) ? -EIO : 0;
}

static int serve_queued(struct run *run, void *context)
{
	struct service *service = context;

	while (service->next < json_array_size(run->queue) &&
	       json_array_size(service->served) < service->most) {
		json_auto_t *packet = json_incref(json_array_get(run->queue, service->next));

		if (!packet_is(packet, "data")) {
			service->next++;
			continue;
		}
		json_array_remove(run->queue, service->next);
		if (serve_packet(run, packet, service))
			return -EIO;
	}
	return 0;
}

/* With no time given, each packet may take as long as `expect` waits. */
static int serve_until(struct run *run, struct service *service, uint64_t time)
{
	uint64_t deadline = clock_now() + (time == NEVER ? run->suite->patience : time);
	size_t count = 0;

	for (bool over = false;;) {
		if (serve_queued(run, service))
			return -EIO;
		if (time == NEVER && json_array_size(service->served) > count) {
			deadline = clock_now() + run->suite->patience;
			over = false;
		}
		count = json_array_size(service->served);
		if (count >= service->most || (over && time != NEVER))
			return 0;
		if (over)
			return FAIL(ETIMEDOUT, "expected %ju data packets, seen %zu", service->most,
				    count);
		over = clock_now() >= deadline;
		if (wire_wait(run, -1, deadline))
			return -EPROTO;
	}
}

int run_serve(struct run *run, const struct statement *statement)
{
	json_auto_t *fields = evaluate_keys(&run->scope, statement->options);
	json_auto_t *served = json_array();
	struct service service = {
		.manner = {.receipt = RECEIPT_DELIVERED, .fields = fields},
		.most = UINT64_MAX,
		.seed = get(fields, "seed"),
		.original = get(fields, "original"),
		.served = served,
	};
	uint64_t time = NEVER;

	if (read_manner(run, statement, &service.manner) ||
	    run_option(run, statement, "count", &service.most) ||
	    run_option(run, statement, "for", &time))
		return -EINVAL;
	if (statement->name ? time != NEVER : time == NEVER && service.most == UINT64_MAX)
		return FAIL(EINVAL, "serve needs count=, or one of for= and target");

	json_auto_t *given =
		statement->name ? ask(run, statement, serve_queued, &service) : json_incref(served);

	if (!given ||
	    (statement->name ? ask_require_ok(run, given) : serve_until(run, &service, time)))
		return -EPROTO;
	json_object_set(run->scope.variables, "served", served);
	return run_give(run, statement, statement->name ? "reply" : NULL, given);
}
