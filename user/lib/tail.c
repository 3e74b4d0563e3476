#include "lib/tail.h"

#include <string.h>

/* The longest aligned word that ends the Write, so that a flag there is never seen in halves. */
uint32_t tail_length(uint64_t remote_address, uint64_t length)
{
	uint32_t word = sizeof(uint64_t);

	if (!length)
		return 0;
	while (word > length || (remote_address + length) % word)
		word /= 2;
	return word < length ? word : 0;
}

static void move_segments(struct mrc_work *body, struct mrc_work *tail)
{
	struct mrc_segment *from = (struct mrc_segment *)(body + 1);
	struct mrc_segment *to = (struct mrc_segment *)(tail + 1);
	uint32_t kept = body->length;
	uint8_t cut = 0;

	while (kept >= from[cut].length)
		kept -= from[cut++].length;
	tail->segment_count = (uint8_t)(body->segment_count - cut);
	memcpy(to, from + cut, tail->segment_count * sizeof(*to));
	to->address += kept;
	to->length -= kept;
	from[cut].length = kept;
	body->segment_count = (uint8_t)(cut + (kept != 0));
}

void tail_split(struct mrc_send_entry *body, struct mrc_send_entry *tail, uint32_t length)
{
	*tail = *body;
	body->work.length -= length;
	body->work.flags |= MRC_WORK_BODY;
	tail->work.length = length;
	tail->remote_address += body->work.length;
	if (body->work.flags & MRC_WORK_INLINE)
		memcpy(tail + 1, (uint8_t *)(body + 1) + body->work.length, length);
	else
		move_segments(&body->work, &tail->work);
}
