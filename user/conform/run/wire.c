/* A case's packets, in and out, and its record of them. */
#include <stdlib.h>

#include "base/clock.h"
#include "conform/run/run.h"

#define TRACE_MAX (16 * MIB) /* the oldest packets go first */
#define QUEUE_MAX 100000
#define LATEST 4
#define FIRST_SOURCE_PORT 61000 /* above the ones that Linux hands out */
#define BARRIER_QPN (QPNS_PER_CASE - 1)

static void trace(struct run *run, struct datagram *datagram)
{
	run->traced_bytes += sizeof(*datagram) + datagram->wire.length;
	STAILQ_INSERT_TAIL(&run->trace, datagram, link);
	for (struct datagram *oldest;
	     run->traced_bytes > TRACE_MAX && (oldest = STAILQ_FIRST(&run->trace)); free(oldest)) {
		STAILQ_REMOVE_HEAD(&run->trace, link);
		run->traced_bytes -= sizeof(*oldest) + oldest->wire.length;
	}
}

static void describe_outer(json_t *packet, const struct codec_datagram *datagram)
{
	packet_derive(packet, "sport", json_integer(datagram->source_port));
	put(packet, "ecn", datagram->traffic_class & 3);
	put(packet, "dscp", datagram->traffic_class >> 2);
	put(packet, "ttl", datagram->hop_limit);
	put(packet, "time", (int64_t)datagram->time);
	put_text(packet, "from", network_show_address(&datagram->source).text);
	put_text(packet, "to", network_show_address(&datagram->destination).text);
}

int wire_send(struct run *run, json_t *packet)
{
	struct network *network = &run->suite->network;
	const struct connection *connection = connection_find(run, get(packet, "sqp"));
	int64_t port =
		get_or(packet, "_mirrored", FIRST_SOURCE_PORT + get(packet, "flow") % FLOW_IDS);
	uint8_t bytes[DATAGRAM_MAX];
	int length = packet_encode(packet, connection ? connection->mtu : 0, bytes);
	struct codec_datagram datagram = {
		.source = network->receivers[0].address,
		.destination = network->target,
		.source_port = (uint16_t)get_or(packet, "sport", port),
		.destination_port = network->port,
		.traffic_class =
			(uint8_t)((uint8_t)get(packet, "dscp") << 2 |
				  (get_or(packet, "ecn", packet_is(packet, "data") ? 2 : 0) & 3)),
		.hop_limit = (uint8_t)get_or(packet, "ttl", 64),
		.checksum =
			get_or(packet, "checksum", 1) ? CODEC_CHECKSUM_RIGHT : CODEC_CHECKSUM_ZERO,
		.bytes = bytes,
		.length = (uint32_t)length,
	};

	if (length < 0 ||
	    (has(packet, "from") &&
	     network_parse_address(get_text(packet, "from"), &datagram.source)) ||
	    (has(packet, "to") &&
	     network_parse_address(get_text(packet, "to"), &datagram.destination)) ||
	    network_send(network, &datagram, has(packet, "sport")))
		return -EIO;
	describe_outer(packet, &datagram);
	if (get(packet, "sqp") != run->inbox.first_qpn + BARRIER_QPN) {
		run_log(run, ">", packet);
		trace(run, datagram_copy(&datagram));
	}
	return 0;
}

/* Takes the datagram over. */
static int admit(struct run *run, struct datagram *datagram)
{
	json_auto_t *packet = packet_decode(datagram->bytes, datagram->wire.length);

	if (get(packet, "dqp") == run->inbox.first_qpn + BARRIER_QPN) {
		run->barriers_passed++;
		free(datagram);
		return 0;
	}
	if (packet)
		describe_outer(packet, &datagram->wire);
	trace(run, datagram);
	if (!packet)
		return FAIL(EPROTO, "expected a well-formed packet, seen one with %s",
			    error_message());
	if (json_array_size(run->queue) >= QUEUE_MAX)
		return FAIL(EPROTO, "%d packets have come that no statement took", QUEUE_MAX);
	run_log(run, "<", packet);
	if (packet_is(packet, "positive") || packet_is(packet, "brnr"))
		sender_hear(run, packet);
	json_array_append(run->queue, packet);
	json_array_append(run->latest, packet);
	if (json_array_size(run->latest) > LATEST)
		json_array_remove(run->latest, 0);
	return 0;
}

int wire_receive(struct run *run)
{
	struct datagrams taken = STAILQ_HEAD_INITIALIZER(taken);
	int result = 0;

	inbox_take(&run->suite->network, &run->inbox, &taken);
	for (struct datagram *datagram; !result && (datagram = STAILQ_FIRST(&taken));) {
		STAILQ_REMOVE_HEAD(&taken, link);
		result = admit(run, datagram);
	}
	datagrams_free(&taken);
	return result;
}

int wire_wait(struct run *run, int other, uint64_t deadline)
{
	bool readable =
		inbox_wait(&run->suite->network, &run->inbox, other, MIN(deadline, run->deadline));

	return wire_receive(run) || run_check_deadline(run) ? -EPROTO : readable;
}

int wire_sleep(struct run *run, uint64_t deadline)
{
	while (clock_now() < deadline) {
		if (wire_wait(run, -1, deadline))
			return -EPROTO;
	}
	return 0;
}

int wire_barrier(struct run *run, uint64_t timeout)
{
	json_auto_t *echo = packet_new("echo");
	uint64_t deadline = clock_now() + timeout;
	uint64_t passed = run->barriers_passed;

	put(echo, "sqp", run->inbox.first_qpn + BARRIER_QPN);
	if (wire_send(run, echo))
		return -EIO;
	while (run->barriers_passed == passed && clock_now() < deadline) {
		if (wire_wait(run, -1, deadline))
			return -EPROTO;
	}
	return run->barriers_passed != passed;
}
