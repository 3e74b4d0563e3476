/* The frames that the device has sent: each is checked, and waits for the input to deal with it. */
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "world.h"

#define CAPACITY 64

struct frame {
	uint8_t *bytes;
	uint32_t length;
};

static struct {
	struct frame frames[CAPACITY];
	uint32_t count;
	struct frame next;
	bool is_jammed;
} wire;

static struct frame take(uint32_t index)
{
	struct frame frame = wire.frames[index];

	memmove(&wire.frames[index], &wire.frames[index + 1],
		(--wire.count - index) * sizeof(frame));
	return frame;
}

uint8_t *wire_next_frame(struct device *device UNUSED, uint32_t lane UNUSED, uint32_t length)
{
	CHECK(!wire.next.bytes && length <= DATAGRAM_MAX_FRAME);
	wire.next = (struct frame){wire.is_jammed ? NULL : malloc(length), length};
	return wire.next.bytes;
}

static void check_frame(struct frame frame)
{
	struct mrc_headers headers = {0};
	struct mrc_envelope envelope;
	struct mrc_packet packet;
	int32_t length = mrc_parse_frame(&envelope, frame.bytes, frame.length);

	CHECK(length >= MRC_MIN_DATAGRAM && length % 4 == 0);

	const uint8_t *datagram = frame.bytes + mrc_framing_bytes(envelope.ip_version);

	CHECK(datagram + length == frame.bytes + frame.length);
	CHECK(crc32(0, datagram, (uint32_t)length) == MRC_CRC_RESIDUE);
	memcpy(&headers, datagram, MIN((size_t)length, sizeof(headers)));
	CHECK(mrc_decode(&packet, &headers, (uint32_t)length));
	CHECK(packet.layout.headers && !packet.version);
	CHECK(!(packet.layout.headers & MRC_HAS_METH) || packet.payload_length <= world.mtu);
}

void wire_commit(struct device *device UNUSED, uint32_t lane UNUSED, uint32_t length)
{
	CHECK(wire.next.bytes && length == wire.next.length);
	check_frame(wire.next);
	if (wire.count == CAPACITY)
		free(take(0).bytes);
	wire.frames[wire.count++] = wire.next;
	wire.next.bytes = NULL;
}

void wire_clear(void)
{
	while (wire.count)
		free(take(wire.count - 1).bytes);
	memset(&wire, 0, sizeof(wire));
}

void wire_inject(const uint8_t *frame, uint32_t length)
{
	uint8_t *copy = memcpy(malloc(length), frame, length);

	device_take_frame(&world.device, copy, length);
	free(copy);
}

void wire_seal(uint8_t *frame, const struct mrc_envelope *envelope, uint32_t length)
{
	uint32_t framing = mrc_framing_bytes(envelope->ip_version);
	uint32_t crc = (uint32_t)crc32(0, frame + framing, length);

	memcpy(frame + framing + length, &crc, sizeof(crc));
	mrc_build_frame(frame, envelope, length + MRC_CRC_BYTES);
	wire_inject(frame, framing + length + MRC_CRC_BYTES);
}

static void deliver(struct frame frame)
{
	device_take_frame(&world.device, frame.bytes, frame.length);
	free(frame.bytes);
}

void wire_flush(void)
{
	for (uint32_t count = wire.count; count && wire.count; count--)
		deliver(take(0));
}

void step_deliver(struct input *body)
{
	if (wire.count)
		deliver(take(input_below(body, wire.count)));
}

void step_drop(struct input *body)
{
	if (wire.count)
		free(take(input_below(body, wire.count)).bytes);
}

/* Delivers a copy, which may be marked or changed, and leaves the frame on the wire. */
void step_tamper(struct input *body)
{
	static _Alignas(2) uint8_t copy[DATAGRAM_MAX_FRAME];
	struct mrc_envelope envelope = {0};

	if (!wire.count)
		return;

	struct frame frame = wire.frames[input_below(body, wire.count)];
	uint32_t length = (uint32_t)mrc_parse_frame(&envelope, frame.bytes, frame.length);
	uint8_t *datagram = copy + frame.length - length;
	uint8_t options = input_byte(body);

	memcpy(copy, frame.bytes, frame.length);
	envelope.traffic_class |= options & MRC_ECN_MASK;
	if (options >= 0xf0) {
		uint32_t at = input_byte(body) % frame.length;

		copy[at] ^= input_byte(body);
		wire_inject(copy, frame.length - input_below(body, MRC_FRAMING4_BYTES));
		return;
	}
	length -= MRC_CRC_BYTES;
	length = (uint32_t)(input_near(body, length) % (length + 1));
	while (body->left) {
		uint32_t at = input_below(body, sizeof(struct mrc_headers));

		datagram[at] += input_byte(body);
	}
	wire_seal(copy, &envelope, length);
}

void step_jam(struct input *body)
{
	uint8_t options = input_byte(body);

	wire.is_jammed = options & 1;
	pick_qp(body)->next_hop.is_known = !(options & 2);
}
