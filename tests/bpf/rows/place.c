/*
 * Placement around the end of a map element, where XDP changes how it copies: directly, through a
 * scratch buffer within 4096 bytes of the end, and in parts of at most that.
 */
#include <inttypes.h>

#include "rows.h"

/* Every offset is tried this close to a change, and one in SPARSE elsewhere. */
#define DENSE 9
#define SPARSE 97

static bool is_awkward(int64_t before_end, uint32_t length)
{
	return imaxabs(before_end) <= DENSE || imaxabs(before_end - length) <= DENSE ||
	       imaxabs(before_end - 4096) <= DENSE || imaxabs(before_end - 8192) <= DENSE ||
	       before_end % SPARSE == 0;
}

static void sweep(struct scene *scene, uint32_t length)
{
	int32_t count = 0;

	for (int64_t before_end = (length > 4096 ? 3 * 4096 : 4096) + DENSE; before_end >= -DENSE;
	     before_end--) {
		if (!is_awkward(before_end, length))
			continue;

		/* Taking turns at two ends shows a write that goes to the wrong element. */
		int64_t end = ELEMENT_END + count % 2 * MRC_ELEMENT_BYTES;

		PLAY(scene,
		     IN(OP_WRITE, .fsn = count, .msn = count, .at = end - before_end,
			.length = length, .bytes = length, .pad = -length % 4),
		     PLACED, ACK(count, count));
		count++;
	}
}

static void full_packets(struct scene *scene)
{
	sweep(scene, scene->setup.mtu);
}

static void nearly_full_packets(struct scene *scene)
{
	sweep(scene, scene->setup.mtu - 1);
}

static void just_over_a_part(struct scene *scene)
{
	sweep(scene, 4097);
}

static void two_bytes(struct scene *scene)
{
	sweep(scene, 2);
}

/* A Send over a whole element and both of its ends, last packet first. */
static void long_send(struct scene *scene)
{
	uint32_t mtu = scene->setup.mtu;
	int32_t last = (int32_t)(MRC_ELEMENT_BYTES / mtu + 1);
	uint32_t length = (uint32_t)(last + 1) * mtu;

	scene_post(scene, &(struct receives){1, length, .at = ELEMENT_END - mtu / 2 - 1});
	for (int32_t fsn = 0; fsn < last; fsn++)
		PLAY(scene,
		     IN(fsn ? OP_SEND : OP_SEND_LAST, .fsn = fsn, .posn = (uint32_t)(last - fsn),
			.bytes = mtu),
		     PLACED, ACK(fsn, -1));
	PLAY(scene, IN(OP_SEND, .fsn = last, .bytes = mtu), PLACED, ACK(last, 0),
	     COMPLETES({OP_SEND_LAST, .length = length}));
}

/* A test run's frame is linear up to about 3,500 bytes, and has a second buffer from there. */
static void lengths_around_the_second_buffer(struct scene *scene)
{
	for (int32_t i = 0; i < 160; i++) {
		uint32_t length = 3340 + (uint32_t)i;

		PLAY(scene,
		     IN(OP_WRITE, .fsn = i, .msn = i, .at = i % 2 * (ELEMENT_END - 3400),
			.length = length, .bytes = length),
		     PLACED, ACK(i, i));
	}
}

static const struct row rows[] = {
	{"place__two_bytes", .generate = two_bytes},
	{"place__full_packets_at_mtu_1024", .setup.mtu = 1024, .generate = full_packets},
	{"place__full_packets_at_mtu_2048", .setup.mtu = 2048, .generate = full_packets},
	{"place__full_packets_at_mtu_4096", .setup.mtu = 4096, .generate = full_packets},
	{"place__nearly_full_packets_at_mtu_4096", .setup.mtu = 4096,
	 .generate = nearly_full_packets},
	{"place__full_packets_at_mtu_8192", .setup.mtu = 8192, .generate = full_packets},
	{"place__nearly_full_packets_at_mtu_8192", .setup.mtu = 8192,
	 .generate = nearly_full_packets},
	{"place__one_byte_more_than_a_part", .setup.mtu = 8192, .generate = just_over_a_part},
	{"place__long_send_at_mtu_8192", .setup.mtu = 8192, .generate = long_send},
	{"place__long_send_at_mtu_1024", .setup.mtu = 1024, .generate = long_send},
	{"place__long_send_at_mtu_2048", .setup.mtu = 2048, .generate = long_send},
	{"place__long_send_at_mtu_4096", .setup.mtu = 4096, .generate = long_send},
	{"place__lengths_around_the_second_buffer", .setup.mtu = 4096,
	 .generate = lengths_around_the_second_buffer},
};

TABLE(place_rows, rows);
