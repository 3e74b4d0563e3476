#include "io/bulk.h"

#include <stdlib.h>

#define REST SECOND
/* The ports are the host's, and a QP that only sent one burst has no need of them. */
#define SOURCE_LIFE (5 * SECOND)

struct bulk *bulk_create(uint32_t ifindex, uint32_t source_limit, struct frame_taker to_port)
{
	struct bulk *bulk = calloc(1, sizeof(*bulk));

	if (!bulk)
		return NULL;
	bulk->outbox.ifindex = ifindex;
	bulk->outbox.is_segmenting = true;
	bulk->outbox.second_chance = to_port;
	udp_sources_init(&bulk->sources, ifindex, source_limit, SOURCE_LIFE);
	return bulk;
}

void bulk_destroy(struct bulk *bulk)
{
	if (bulk)
		udp_sources_close(&bulk->sources);
	free(bulk);
}

static int choose_socket(void *context, const struct mrc_envelope *envelope, uint32_t count UNUSED)
{
	struct bulk *bulk = context;

	return udp_sources_get(&bulk->sources, envelope->ip_version, envelope->source_port,
			       bulk->now);
}

uint64_t bulk_send(struct bulk *bulk, uint64_t now)
{
	bulk->now = now;
	if (bulk->rests_until && now >= bulk->rests_until) {
		bulk->rests_until = 0;
		bulk->outbox.refusal = 0;
	}
	udp_outbox_send(&bulk->outbox, choose_socket, bulk);
	if (bulk->outbox.refusal && !bulk->rests_until)
		bulk->rests_until = now + REST;
	return udp_sources_expire(&bulk->sources, now);
}

void bulk_add_to_report(const struct bulk *bulk, struct bulk_report *report)
{
	const struct udp_outbox *outbox = &bulk->outbox;

	report->frames_sent += bulk->frames_taken - outbox->count - outbox->refused;
	report->frames_returned += outbox->refused;
	report->source_sockets += bulk->sources.count;
	if (outbox->refusal)
		report->refusal = outbox->refusal;
	if (outbox->segmenting_error)
		report->segmenting_error = outbox->segmenting_error;
}
