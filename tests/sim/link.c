#include "link.h"

#include <stdlib.h>
#include <string.h>

#include "draw.h"
#include "report.h"

#define CERTAIN 1000
#define SHORT_FRAME 170
#define SKEWED_PATHS 4
#define LONGEST_QUEUE (2 * MILLISECOND)
#define LONGEST_JUMP (5 * MILLISECOND)
/* Nothing in the protocol keeps out a frame that returns after half of its flow's FSNs. */
#define LONGEST_DETOUR (2 * MILLISECOND)

static bool happens(uint32_t chance)
{
	return chance && draw_below(CERTAIN) < chance;
}

static uint32_t draw_chance(uint32_t percent, uint32_t highest)
{
	return draw_percent(percent) ? draw_between(1, highest) : 0;
}

static void change_weather(struct link *link)
{
	struct weather *weather = &link->weather;
	uint64_t until = events_now() + draw_between(link->longest_spell / 8, link->longest_spell);

	*weather = (struct weather){.until = MIN(until, link->calm_at), .longest_detour = 1};
	if (events_now() >= link->calm_at) {
		weather->until = NEVER;
		return;
	}
	if (draw_percent(3)) {
		link->added_delay = link->added_delay ? 0 : draw_scaled(LONGEST_JUMP / 1000) * 1000;
		totals->delay_jumps++;
	}
	if (draw_percent(8)) {
		weather->drop = CERTAIN;
		totals->blackouts++;
		return;
	}
	weather->drop = draw_chance(60, (uint32_t)DRAW_FROM(20, 100, 400));
	weather->drop_run = draw_chance(20, 12);
	weather->drop_short = draw_chance(15, CERTAIN);
	weather->duplicate = draw_chance(35, 300);
	weather->overtake = draw_chance(40, 500);
	weather->corrupt = draw_chance(20, 100);
	weather->mark = draw_chance(20, CERTAIN);
	weather->dead_paths = draw_percent(10) ? (uint32_t)draw_bits() : 0;
	weather->dead_ports = draw_percent(20) ? 1u << draw_below(HOST_MAX_PORTS) : 0;
	weather->longest_detour = draw_percent(20) ? LONGEST_DETOUR : (uint32_t)(4 * link->delay);
}

static bool is_lost(struct link *link, const struct frame *frame, uint16_t source_port)
{
	const struct weather *weather = &link->weather;

	if (link->last_arrival > events_now() + link->delay + LONGEST_JUMP + LONGEST_QUEUE)
		return true;
	if (link->drops_left && weather->drop_run) {
		link->drops_left--;
		return true;
	}
	if (happens(weather->drop)) {
		link->drops_left = draw_below(weather->drop_run + 1);
		return true;
	}
	return weather->dead_paths >> source_port % 32 & 1 ||
	       weather->dead_ports >> frame->port & 1 ||
	       (frame->length < SHORT_FRAME && happens(weather->drop_short));
}

/* The framing is spared: Ethernet's own CRC protects it. */
static void corrupt(struct frame *frame, uint32_t framing)
{
	uint32_t at = draw_between(framing, frame->length - 1);

	if (draw_percent(20))
		frame->length = at;
	else
		frame->bytes[at] ^= (uint8_t)draw_between(1, UINT8_MAX);
	totals->corrupted++;
}

static void mark(struct frame *frame, struct mrc_envelope envelope)
{
	if (!(envelope.traffic_class & MRC_ECN_MASK))
		return;
	envelope.traffic_class |= MRC_ECN_CE;
	mrc_build_frame(frame->bytes, &envelope,
			frame->length - mrc_framing_bytes(envelope.ip_version));
}

static void arrive(struct event *event)
{
	struct frame *frame = CONTAINER_OF(event, struct frame, event);
	struct link *link = frame->holder;

	host_take_frame(link->to, frame);
	free(frame);
}

static void schedule(struct link *link, struct frame *frame, uint64_t time)
{
	frame->holder = link;
	frame->event.fire = arrive;
	event_due_by(&frame->event, time);
}

static void duplicate(struct link *link, const struct frame *frame, uint64_t time)
{
	struct frame *copy = frame_create(frame->length);

	copy->port = frame->port;
	memcpy(copy->bytes, frame->bytes, frame->length);
	schedule(link, copy, time + draw_scaled(link->weather.longest_detour));
	totals->duplicated++;
}

void link_carry(struct link *link, struct frame *frame)
{
	struct mrc_envelope envelope = frame_envelope(frame);
	const struct weather *weather = &link->weather;

	if (events_now() >= weather->until)
		change_weather(link);
	if (is_lost(link, frame, envelope.source_port)) {
		frame_trace(frame, "lost");
		totals->dropped++;
		free(frame);
		return;
	}
	link->last_arrival = MAX(link->last_arrival + link->frame_time,
				 events_now() + link->delay + link->added_delay);

	uint64_t time = link->last_arrival + envelope.source_port % SKEWED_PATHS * link->path_skew;

	if (happens(weather->mark))
		mark(frame, envelope);
	if (happens(weather->duplicate))
		duplicate(link, frame, time);
	if (happens(weather->overtake)) {
		time += draw_between(1, weather->longest_detour);
		totals->delayed++;
	}
	if (happens(weather->corrupt)) {
		frame_trace(frame, "corrupt");
		corrupt(frame, mrc_framing_bytes(envelope.ip_version));
	}
	schedule(link, frame, time);
}
