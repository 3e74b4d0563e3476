#include "queue.h"

#include <string.h>
#include <sys/param.h>

#include "mroce/mroce.h"
#include "proto/wire.h"

/* An error ends a tag, so choices that mostly make one take a byte from here up. */
#define RARE 0xc0
#define LONGEST 16384

struct mrc_segment buffers_pick(struct buffers buffers, struct input *input, uint32_t length)
{
	uint32_t choice = input_byte(input);
	struct mrc_segment segment =
		buffers.list[choice % (choice < RARE ? 2 : 256) % buffers.count];

	/* At the region's end, one step aside leaves it. */
	if (input_byte(input) & 1)
		segment.address += segment.length - length;
	segment.address = input_near(input, segment.address);
	segment.key = (uint32_t)input_near(input, segment.key);
	segment.length = length;
	return segment;
}

uint32_t pick_length(struct input *input)
{
	static const uint32_t lengths[] = {8,	 0,    1,    61,   1023,   1024,
					   1025, 2048, 3001, 8192, LONGEST};

	return (uint32_t)input_near(input, INPUT_PICK(input, lengths));
}

uint32_t pick_mtu(struct input *input)
{
	return (uint32_t)MRC_MIN_MTU << input_below(input, 4);
}

static void *entry_at(const struct queue *queue, uint32_t index)
{
	return (uint8_t *)queue->header + mrc_ring_slot(queue->depth, index, queue->entry_bytes);
}

static void *claim_entry(const struct queue *queue)
{
	struct mrc_ring_header *header = queue->header;

	if (header->client_index.value - header->device_index.value >= queue->depth)
		return NULL;
	return entry_at(queue, header->client_index.value++);
}

/* `room` is what the entry has after `work`. */
static void scatter(struct mrc_work *work, size_t room, struct input *input, struct buffers local)
{
	struct mrc_segment *segments = (struct mrc_segment *)(work + 1);
	uint32_t count = 1 + input_below(input, (uint32_t)(room / sizeof(*segments)));
	uint32_t left = work->length;

	for (uint32_t i = 0; i < count; left -= segments[i++].length) {
		uint32_t share = i + 1 < count ? pick_length(input) : left;

		segments[i] = buffers_pick(local, input, MIN(share, left));
	}
	work->segment_count = (uint8_t)input_near(input, count);
	work->length = (uint32_t)input_near(input, work->length);
}

const struct mrc_work *queue_post_send(const struct queue *queue, struct input *input, uint64_t id,
				       struct buffers local, struct buffers remote)
{
	struct mrc_send_entry *entry = claim_entry(queue);
	uint8_t choice = input_byte(input);
	uint8_t opcode = choice % (MROCE_OP_COMPARE_SWAP + (choice < RARE ? 1 : 2));
	uint32_t length = pick_length(input);

	if (opcode >= MROCE_OP_FETCH_ADD && choice < RARE)
		length = MRC_ATOMIC_BYTES;

	struct mrc_segment target = buffers_pick(remote, input, length);
	uint8_t flags = input_byte(input);

	if (!entry)
		return NULL;
	*entry = (struct mrc_send_entry){
		.remote_address = target.address,
		.remote_key = target.key,
		.immediate = target.key,
		.operand = id,
		.work = {.id = id, .length = length, .opcode = opcode},
	};
	entry->work.flags =
		flags < RARE ? flags % MRC_WORK_INLINE : flags % (2 * MRC_WORK_INLINE + 1);
	if (flags == UINT8_MAX)
		entry->work.flags = MRC_WORK_BODY;
	scatter(&entry->work, queue->entry_bytes - sizeof(*entry), input, local);
	return &entry->work;
}

const struct mrc_work *queue_post_receive(const struct queue *queue, struct input *input,
					  uint64_t id, struct buffers local)
{
	struct mrc_work *work = claim_entry(queue);

	if (!work)
		return NULL;
	*work = (struct mrc_work){.id = id, .length = pick_length(input)};

	uint8_t choice = input_byte(input);

	work->flags = choice % 4;
	if (choice < RARE)
		work->length = LONGEST;
	scatter(work, queue->entry_bytes - sizeof(*work), input, local);
	return work;
}

bool queue_poll(const struct queue *queue, struct mrc_completion_entry *completion)
{
	uint32_t *index = &queue->header->client_index.value;

	memcpy(completion, entry_at(queue, *index), sizeof(*completion));
	if (completion->stamp != *index + 1)
		return false;
	++*index;
	return true;
}

void queue_scribble(const struct queue *queue, struct input *input)
{
	struct mrc_ring_header *header = queue->header;
	uint32_t *entry = entry_at(queue, header->device_index.value + input_below(input, 4));
	uint32_t *words[] = {
		&header->client_index.value,
		&header->device_index.value,
		&header->armed.value,
		entry + input_byte(input) % (queue->entry_bytes / sizeof(*entry)),
	};
	uint32_t *word = INPUT_PICK(input, words);

	*word = (uint32_t)input_near(input, *word + 1);
}
