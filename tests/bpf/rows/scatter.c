/* Receives that are lists of segments, which the client is free to lie about. */
#include "rows.h"

#define SEND(bytes_sent, ...) IN(OP_SEND_LAST, .bytes = (bytes_sent), __VA_ARGS__)
#define ARRIVES(bytes) PLACED, ACK(0, 0), COMPLETES({OP_SEND_LAST, .length = (bytes)})

static const struct span backwards[] = {
	{900, 3, GOOD_KEY}, {500, 1, GOOD_KEY}, {100, 60, LOCAL_WRITE_KEY}};
static const struct span with_empty[] = {
	{1, 0, UNKNOWN_KEY}, {900, 3, GOOD_KEY}, {1, 0, GOOD_KEY}, {100, 5, GOOD_KEY}};
static const struct span bad_tail[] = {{900, 8, GOOD_KEY}, {100, 8, UNKNOWN_KEY}};
static const struct span bad_head[] = {{900, MTU, UNKNOWN_KEY}, {3000, 8, GOOD_KEY}};
static const struct span past_the_region[] = {{900, 4, GOOD_KEY}, {REGION_BYTES - 4, 5, GOOD_KEY}};
static const struct span endless[] = {{900, 4, GOOD_KEY}, {100, UINT32_MAX, GOOD_KEY}};

/* The whole list, last packet first, in each of a few entries of the ring. */
static void fill(struct scene *scene, const struct span *spans, uint32_t count)
{
	uint32_t mtu = scene->setup.mtu;
	uint32_t length = 0;
	int32_t fsn = 0;

	for (uint32_t i = 0; i < count; i++)
		length += spans[i].length;
	scene_post(scene, &(struct receives){.count = 3, .list = {spans, count, 0}});
	for (int32_t msn = 0; msn < 3; msn++) {
		for (uint32_t posn = (length + mtu - 1) / mtu; posn--; fsn++) {
			uint32_t rest = length - posn * mtu;

			PLAY(scene,
			     IN(rest > mtu ? OP_SEND : OP_SEND_LAST, .fsn = fsn, .msn = msn,
				.csn = msn, .posn = posn, .bytes = MIN(rest, mtu)),
			     PLACED, ACK(fsn, posn ? msn - 1 : msn),
			     COMPLETES({posn ? 0 : OP_SEND_LAST, msn, .length = length}));
		}
	}
}

static void lay_out(struct span *spans, uint32_t count, uint32_t length, uint32_t growth)
{
	for (uint32_t i = 0; i < count; i++)
		spans[i] = (struct span){(int64_t)(count - i) * 7001, length + i * growth, 0};
}

static void most_segments_in_one_packet(struct scene *scene)
{
	struct span spans[MRC_MAX_SEGMENTS];

	lay_out(spans, MRC_MAX_SEGMENTS, 1, 1);
	fill(scene, spans, MRC_MAX_SEGMENTS);
}

static void most_segments_in_many_packets(struct scene *scene)
{
	struct span spans[MRC_MAX_SEGMENTS];

	lay_out(spans, MRC_MAX_SEGMENTS, 1, 37);
	fill(scene, spans, MRC_MAX_SEGMENTS);
}

static void segments_as_long_as_packets(struct scene *scene)
{
	struct span spans[4];

	lay_out(spans, 4, MTU, 0);
	fill(scene, spans, 4);
}

static void segments_across_elements(struct scene *scene)
{
	static const struct span spans[] = {
		{ELEMENT_END - 1, 2, GOOD_KEY},
		{ELEMENT_END + 2 * MRC_ELEMENT_BYTES - 5000, 9001, GOOD_KEY},
		{ELEMENT_END + MRC_ELEMENT_BYTES - 4100, 4100, GOOD_KEY},
		{ELEMENT_END + MRC_ELEMENT_BYTES, 5000, GOOD_KEY}};

	fill(scene, spans, ARRAY_LENGTH(spans));
}

static void most_segments_of_a_read(struct scene *scene)
{
	struct span spans[MRC_MAX_SEGMENTS];

	lay_out(spans, MRC_MAX_SEGMENTS, 32, 0);
	for (int32_t n = 0; n < 3; n++)
		PLAY(scene, ASK_READ(n, MTU, SPANS(spans)),
		     IN(OP_READ_RESPONSE, .fsn = n, .msn = n, .bytes = MTU), PLACED, ACK(n, -1),
		     .tag_news = MRC_NEWS_ANSWER);
}

/* An entry for 32 segments is rounded up to whole cells, and so has room for one more. */
static void one_segment_too_many(struct scene *scene)
{
	struct span spans[MRC_MAX_SEGMENTS + 1];

	lay_out(spans, MRC_MAX_SEGMENTS + 1, 4, 0);
	PLAY(scene, POST(1, SPANS(spans), .list.claimed = 255), SEND(4 * 33), .spilled = 4 * 32,
	     BAD_RECEIVE);
}

static const struct row rows[] = {
	{"scatter__three_segments", .setup.segments = 3,
	 STEPS({POST(1, SPANS(backwards)), SEND(64), ARRIVES(64)})},
	{"scatter__message_ends_inside_a_segment", .setup.segments = 3,
	 STEPS({POST(1, SPANS(backwards)), SEND(5, .pad = 3), ARRIVES(5)})},
	{"scatter__undisclosed_padding", .setup.segments = 3,
	 STEPS({POST(1, SPANS(backwards)), SEND(67), .trimmed = 3, ARRIVES(64)})},
	{"scatter__message_longer_than_the_list", .setup.segments = 3,
	 STEPS({POST(1, SPANS(backwards)), SEND(68), TOO_LONG})},
	{"scatter__empty_segments_need_no_key", .setup.segments = 4,
	 STEPS({POST(1, SPANS(with_empty)), SEND(8), ARRIVES(8)})},
	{"scatter__empty_list_takes_an_empty_message",
	 STEPS({POST(1, .list.spans = backwards), SEND(0), ARRIVES(0)})},
	{"scatter__32_segments_in_one_packet", .setup.segments = 32,
	 .generate = most_segments_in_one_packet},
	{"scatter__32_segments_in_many_packets", .setup.segments = 32,
	 .generate = most_segments_in_many_packets},
	{"scatter__32_segments_at_mtu_8192", .setup = {.segments = 32, .mtu = 8192},
	 .generate = most_segments_in_many_packets},
	{"scatter__32_segments_of_a_read", .setup.segments = 32,
	 .generate = most_segments_of_a_read},
	{"scatter__segments_as_long_as_packets", .setup.segments = 4,
	 .generate = segments_as_long_as_packets},
	{"scatter__segments_across_elements", .setup.segments = 4,
	 .generate = segments_across_elements},
	{"scatter__segments_across_elements_at_mtu_8192", .setup = {.segments = 4, .mtu = 8192},
	 .generate = segments_across_elements},
	{"scatter__bad_segment_that_is_not_reached", .setup.segments = 2,
	 STEPS({POST(1, SPANS(bad_tail)), SEND(8), ARRIVES(8)})},
	{"scatter__bad_segment_that_is_reached", .setup.segments = 2,
	 STEPS({POST(1, SPANS(bad_tail)), SEND(9), .spilled = 8, BAD_RECEIVE})},
	{"scatter__bad_segment_fails_its_own_packet", .setup.segments = 2,
	 STEPS({POST(1, SPANS(bad_head)), SEND(8, .posn = 1), PLACED, ACK(0, -1)},
	       {IN(OP_SEND, .fsn = 1, .bytes = MTU), BAD_RECEIVE})},
	{"scatter__segment_past_its_region", .setup.segments = 2,
	 STEPS({POST(1, SPANS(past_the_region)), SEND(8), .spilled = 4, BAD_RECEIVE})},
	{"scatter__segment_of_4_gib", .setup.segments = 2,
	 STEPS({POST(1, SPANS(endless), .length = UINT32_MAX), SEND(8), .spilled = 4,
		BAD_RECEIVE})},
	{"scatter__length_claims_more_than_the_segments", .setup.segments = 3,
	 STEPS({POST(1, SPANS(backwards), .length = 4 * MTU), SEND(65), .spilled = 64,
		BAD_RECEIVE})},
	{"scatter__packet_starts_past_the_segments", .setup.segments = 3,
	 STEPS({POST(1, SPANS(backwards), .length = UINT32_MAX), SEND(8, .posn = 65535),
		BAD_RECEIVE})},
	{"scatter__length_claims_less_than_the_segments", .setup.segments = 3,
	 STEPS({POST(1, SPANS(backwards), .length = 4), SEND(8), TOO_LONG})},
	{"scatter__length_without_a_segment",
	 STEPS({POST(1, .list.spans = backwards, .length = 8), SEND(8), BAD_RECEIVE})},
	{"scatter__count_claims_less", .setup.segments = 3,
	 STEPS({POST(1, SPANS(backwards), .list.claimed = 2), SEND(8), .spilled = 4, BAD_RECEIVE})},
	{"scatter__count_claims_more_than_the_entry_holds",
	 STEPS({POST(1, SPANS(backwards)), SEND(8), .spilled = 3, BAD_RECEIVE})},
	{"scatter__count_claims_more_than_32", .setup.segments = 32,
	 .generate = one_segment_too_many},
};

TABLE(scatter_rows, rows);
