/* Frames with IEEE 802.1Q tags. A reply is compared whole, so it must have its packet's tag. */
#include "rows.h"

#define OURS 0x564
#define C_TAG(priority, id) (0x81000000u | (priority) << 13 | (id))
#define S_TAG(id) (0x88a80000u | (id))
#define TAGGED .vlan_tag = C_TAG(5, OURS)
#define IN_VLAN .before = serve_vlan
#define LARGEST 8192

static void serve_vlan(struct scene *scene)
{
	if (scene->target->is_kernel)
		kernel_serve_vlan(OURS);
}

static void add_outer_c_tag(struct frame *frame)
{
	frame_add_tag(frame, C_TAG(0, OURS));
}

static void add_outer_s_tag(struct frame *frame)
{
	frame_add_tag(frame, S_TAG(OURS));
}

static void end_inside_udp_header(struct frame *frame)
{
	frame->length = frame_udp(frame) + 4 + 7;
}

static void lose_last_byte(struct frame *frame)
{
	frame->length--;
}

static void every_priority(struct scene *scene)
{
	for (int32_t i = 0; i < 8; i++)
		PLAY(scene, IN_VLAN, WRITE8(i, i), .vlan_tag = C_TAG((uint32_t)i, OURS), PLACED,
		     ACK(i, i));
}

static void every_bit_of_the_id(struct scene *scene)
{
	for (uint32_t bit = 0; bit < 12; bit++)
		PLAY(scene, IN_VLAN, WRITE8(0, 0), .vlan_tag = C_TAG(0, OURS ^ 1u << bit),
		     .fate = PASSED);
}

#define PASSES(...) STEPS({WRITE8(0, 0), .fate = PASSED, __VA_ARGS__})
#define XDP_PASSES(...) .is_kernel_only = true, PASSES(__VA_ARGS__)

static const struct row rows[] = {
	{"vlan__every_priority", .generate = every_priority},
	{"vlan__largest_packet", .setup.mtu = LARGEST,
	 STEPS({IN_VLAN, TAGGED, IN(OP_WRITE, .length = LARGEST, .bytes = LARGEST), PLACED,
		ACK(0, 0)})},
	{"vlan__reply_longer_than_the_packet",
	 STEPS({IN_VLAN, TAGGED, SEND8(0, 0, 0), FIRST_IS_STARVED})},
	{"vlan__handed_over_with_its_tag",
	 STEPS({IN_VLAN, TAGGED, WRITE8(0, 0, .key = ORDINARY_KEY), .parts = PARTS_WRITTEN, PLACED,
		ACK(0, 0)})},
	{"vlan__priority_alone_counts_as_untagged",
	 STEPS({.vlan_tag = C_TAG(3, 0), WRITE8(0, 0), PLACED, ACK(0, 0)},
	       {.vlan_tag = C_TAG(0, 0), WRITE8(1, 1), PLACED, ACK(1, 1)},
	       {WRITE8(2, 2), PLACED, ACK(2, 2)})},
	{"vlan__tag_does_not_count_as_payload",
	 STEPS({IN_VLAN, TAGGED, WRITE8(0, 0), .damage = lose_last_byte,
		.counts.drop_bad_length = 1})},
	{"vlan__other_vlan", .is_kernel_only = true, .generate = every_bit_of_the_id},
	{"vlan__tagged_to_an_untagged_port", XDP_PASSES(TAGGED)},
	{"vlan__untagged_to_a_vlan", XDP_PASSES(IN_VLAN)},
	{"vlan__priority_alone_to_a_vlan", XDP_PASSES(IN_VLAN, .vlan_tag = C_TAG(3, 0))},
	{"vlan__other_address",
	 XDP_PASSES(IN_VLAN, TAGGED, .flip4 = {AT_UDP4 - 1, 1}, .flip6 = {AT_UDP6 - 1, 1})},
	{"vlan__fragment",
	 PASSES(IN_VLAN, TAGGED, .flip4 = {AT_IP + 6, 0x60}, .flip6 = {AT_IP + 6, 17 ^ 44})},
	{"vlan__service_tag", PASSES(IN_VLAN, .vlan_tag = S_TAG(OURS))},
	{"vlan__two_tags", PASSES(IN_VLAN, TAGGED, .damage = add_outer_c_tag)},
	{"vlan__inside_a_service_tag", PASSES(IN_VLAN, TAGGED, .damage = add_outer_s_tag)},
	{"vlan__ends_inside_udp_header", PASSES(IN_VLAN, TAGGED, .damage = end_inside_udp_header)},
};

TABLE(vlan_rows, rows);
