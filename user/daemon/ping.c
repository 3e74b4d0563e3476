#include "daemon/ping.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/address.h"
#include "base/clock.h"
#include "base/error.h"
#include "daemon/path.h"
#include "daemon/rights.h"

#define DEFAULT_TIMEOUT_MS 1000
/* While the neighbour's address is being looked up. */
#define MAX_RETRY_INTERVAL (250 * MILLISECOND)

struct ping {
	struct engine_ping engine;
	struct daemon *daemon;
	struct bill bill;
	struct path *path;
	struct watch watch; /* where the client waits; it hangs up if it stops */
	struct alarm alarm;
	uint64_t deadline;
	uint64_t retry_interval;
	uint8_t payload[];
};

static void destroy(struct ping *ping)
{
	struct daemon *daemon = ping->daemon;

	engine_lock(&daemon->engine);
	LIST_REMOVE(&ping->engine, link);
	engine_unlock(&daemon->engine);
	loop_set_alarm(&daemon->loop, &ping->alarm, NEVER);
	loop_remove(&daemon->loop, &ping->watch);
	path_put(ping->path);
	bill_close(&ping->bill);
	free(ping);
}

static bool is_answered(struct ping *ping)
{
	engine_lock(&ping->daemon->engine);
	bool result = ping->engine.is_answered;
	engine_unlock(&ping->daemon->engine);

	return result;
}

static void give_result(struct ping *ping)
{
	struct address_text peer = address_format(&ping->path->next_hop.envelope.dest);
	struct call call = {0};
	int error = 0;

	if (is_answered(ping))
		call.response.ping = ping->engine.reply;
	else
		error = FAIL(
			ETIMEDOUT,
			"no answer from %s; check that mroced runs there, and that UDP port %u "
			"is let through",
			peer.text, (uint32_t)ping->daemon->settings.port);
	if (!error && !ping->engine.is_intact)
		error = FAIL(EBADMSG, "%s did not echo the payload as it was sent", peer.text);
	snprintf(call.response.ping.peer, sizeof(call.response.ping.peer), "%s", peer.text);
	call_respond(&call, ping->watch.fd, error);
	destroy(ping);
}

static void try_to_send(struct ping *ping)
{
	struct engine *engine = &ping->daemon->engine;

	if (ping->path->next_hop.is_known) {
		engine_lock(engine);
		ping->engine.request.timestamp = (uint32_t)engine->device.now;
		engine_send_ping(engine, &ping->engine, &ping->path->next_hop);
		engine_unlock(engine);
	}
	ping->retry_interval = MIN(2 * ping->retry_interval + MILLISECOND, MAX_RETRY_INTERVAL);

	uint64_t retry_at = ping->engine.sent_at ? NEVER : clock_now() + ping->retry_interval;

	loop_set_alarm(&ping->daemon->loop, &ping->alarm, MIN(retry_at, ping->deadline));
}

static void on_due(struct alarm *alarm)
{
	struct ping *ping = CONTAINER_OF(alarm, struct ping, alarm);

	if (ping->engine.sent_at || clock_now() >= ping->deadline)
		give_result(ping);
	else
		try_to_send(ping);
}

static void on_hangup(struct watch *watch, uint32_t events UNUSED)
{
	destroy(CONTAINER_OF(watch, struct ping, watch));
}

static int check(const struct mroce_ping_options *options, const struct route *route)
{
	uint32_t overhead = mrc_framing_bytes(address_is_ipv4(&route->peer) ? 4 : 6) +
			    ECHO_HEADER_BYTES + MRC_CRC_BYTES;
	uint32_t frame = (uint32_t)MIN(route->interface->port.max_frame,
				       route->mtu + sizeof(struct mrc_ethernet));

	if (options->tag >= MRC_MAX_TAGS || options->flow > MRC_FLOW_MASK)
		return FAIL(EINVAL, "a tag is at most %d, and a flow at most %d", MRC_MAX_TAGS - 1,
			    MRC_FLOW_MASK);
	if (options->payload_length % 4 || options->payload_length > MROCE_MAX_PING_PAYLOAD)
		return FAIL(EINVAL, "an echo's payload is a multiple of 4 bytes, and at most %d",
			    MROCE_MAX_PING_PAYLOAD);
	if (overhead + options->payload_length > frame && !route_is_looped(route))
		return FAIL(EMSGSIZE,
			    "the link carries an echo payload of %u bytes at most; send less, or "
			    "raise its MTU",
			    frame > overhead ? (frame - overhead) / 4 * 4 : 0);
	return 0;
}

static struct ping *create(struct daemon *daemon, const struct mroce_ping_options *options)
{
	struct ping *ping = calloc(1, sizeof(*ping) + options->payload_length);
	uint32_t timeout_ms = options->timeout_ms ? options->timeout_ms : DEFAULT_TIMEOUT_MS;

	if (!ping)
		return NULL;
	arc4random_buf(ping->payload, options->payload_length);
	ping->engine.request = (struct echo){
		.dest_qp = options->qp_number,
		.source_qp = options->source_qp_number,
		.identifier = (uint16_t)daemon_random(),
		.flow = (uint16_t)options->flow,
		.flows = (uint16_t)daemon->settings.tx_flows,
		.tag = (uint8_t)options->tag,
		.payload = ping->payload,
		.payload_length = options->payload_length,
	};
	ping->daemon = daemon;
	ping->watch = (struct watch){-1, on_hangup};
	ping->alarm.on_due = on_due;
	ping->deadline = clock_now() + timeout_ms * MILLISECOND;
	engine_lock(&daemon->engine);
	LIST_INSERT_HEAD(&daemon->engine.pings, &ping->engine, link);
	engine_unlock(&daemon->engine);
	return ping;
}

static int open_channel(struct call *call, struct ping *ping)
{
	int fds[2];
	int error = channel_pair(fds);

	if (error)
		return error;
	ping->watch.fd = fds[0];
	call_pass(call, fds[1]);
	return loop_add(&ping->daemon->loop, &ping->watch, 0);
}

int ping_start(struct call *call)
{
	const struct mrc_ping_request *request = &call->request->ping;
	struct daemon *daemon = call->client->daemon;
	struct route route;
	int error = rights_check_by_hand(call->client, "send echoes");

	error = error ? error : route_survey(daemon, &request->address, &route);
	error = error ? error : check(&request->options, &route);
	if (error)
		return error;

	struct ping *ping = create(daemon, &request->options);

	if (!ping)
		return FAIL(ENOMEM, "the daemon is out of memory");
	bill_open(&ping->bill, call->client->bill.user);
	error = bill_charge(&ping->bill, RESOURCE_PINGS, 1);
	error = error ? error : bill_charge(&ping->bill, RESOURCE_DESCRIPTORS, 1);
	error = error ? error : path_get(&route, NULL, &ping->path);
	error = error ? error : open_channel(call, ping);
	if (error)
		destroy(ping);
	else
		try_to_send(ping);
	return error;
}

/* Only the control thread changes the list. */
static void sweep(struct daemon *daemon, void (*visit)(struct ping *ping))
{
	for (struct engine_ping *ping = LIST_FIRST(&daemon->engine.pings), *next; ping;
	     ping = next) {
		next = LIST_NEXT(ping, link);
		visit(CONTAINER_OF(ping, struct ping, engine));
	}
}

static void deliver_if_answered(struct ping *ping)
{
	if (mrc_peek(&ping->engine.is_answered))
		give_result(ping);
}

void pings_deliver(struct daemon *daemon)
{
	sweep(daemon, deliver_if_answered);
}

void pings_close(struct daemon *daemon)
{
	sweep(daemon, destroy);
}
