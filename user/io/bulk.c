#include "io/bulk.h"

#include <stdlib.h>

#define REST SECOND
/* The ports are the host's, and a QP that only sent one burst has no need of them. */
#define SOURCE_LIFE (5 * SECOND)

struct bulk_sockets *bulk_sockets_create(uint32_t ifindex, uint32_t limit)
{
	struct bulk_sockets *sockets = calloc(1, sizeof(*sockets));

	if (!sockets)
		return NULL;
	pthread_mutex_init(&sockets->lock, NULL);
	udp_sources_init(&sockets->sources, ifindex, limit, SOURCE_LIFE);
	sockets->sources.mimics_frames = true;
	return sockets;
}

void bulk_sockets_destroy(struct bulk_sockets *sockets)
{
	if (sockets)
		udp_sources_close(&sockets->sources);
	free(sockets);
}

struct bulk *bulk_create(struct bulk_sockets *sockets, struct frame_taker to_port)
{
	struct bulk *bulk = calloc(1, sizeof(*bulk));

	if (!bulk)
		return NULL;
	bulk->sockets = sockets;
	bulk->expires_at = NEVER;
	bulk->outbox.ifindex = sockets->sources.ifindex;
	bulk->outbox.is_segmenting = true;
	bulk->outbox.second_chance = to_port;
	return bulk;
}

void bulk_commit(struct bulk *bulk, uint32_t length)
{
	const struct frame_taker *port = &bulk->outbox.second_chance;
	const uint8_t *frame = udp_outbox_next_frame(&bulk->outbox);
	const struct mrc_tagged_start *start = (const void *)frame;

	/* The sockets are the parent's, and would send it with no tag. */
	if (start->vlan.type == mrc_swap16(MRC_ETHERTYPE_VLAN)) {
		port->take(port->context, frame, length);
		return;
	}
	bulk->frames_taken++;
	udp_outbox_commit(&bulk->outbox, length);
}

static struct udp_sources *lock_and_release(struct bulk *bulk)
{
	pthread_mutex_lock(&bulk->sockets->lock);
	if (bulk->held)
		udp_source_release(bulk->held);
	bulk->held = NULL;
	return &bulk->sockets->sources;
}

static int choose_socket(void *context, const struct mrc_envelope *envelope, uint32_t count UNUSED)
{
	struct bulk *bulk = context;
	struct udp_sources *sources = lock_and_release(bulk);
	int fd = udp_sources_get(sources, envelope->ip_version, envelope->source_port, bulk->now);

	if (fd >= 0)
		bulk->held = udp_sources_hold_latest(sources);
	pthread_mutex_unlock(&bulk->sockets->lock);
	return fd;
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
	if (bulk->held || now >= bulk->expires_at) {
		bulk->expires_at = udp_sources_expire(lock_and_release(bulk), now);
		pthread_mutex_unlock(&bulk->sockets->lock);
	}
	return bulk->expires_at;
}

void bulk_add_to_report(const struct bulk *bulk, struct bulk_report *report)
{
	const struct udp_outbox *outbox = &bulk->outbox;

	report->frames_sent += bulk->frames_taken - outbox->count - outbox->refused;
	report->frames_returned += outbox->refused;
	report->source_sockets = bulk->sockets->sources.count;
	if (outbox->refusal)
		report->refusal = outbox->refusal;
	if (outbox->segmenting_error)
		report->segmenting_error = outbox->segmenting_error;
}
