#include "core/loopback.h"

#include <stdlib.h>

#define MAX_QUEUED_BYTES (16 * MIB)

struct looped_frame {
	STAILQ_ENTRY(looped_frame) link;
	uint32_t length;
	uint8_t bytes[];
};

void loopback_init(struct loopback *loopback)
{
	STAILQ_INIT(&loopback->frames);
	loopback->bytes = 0;
}

uint8_t *loopback_add(struct loopback *loopback, uint32_t length)
{
	struct looped_frame *frame =
		loopback->bytes < MAX_QUEUED_BYTES ? malloc(sizeof(*frame) + length) : NULL;

	if (!frame)
		return NULL;
	frame->length = length;
	STAILQ_INSERT_TAIL(&loopback->frames, frame, link);
	loopback->bytes += length;
	return frame->bytes;
}

bool loopback_drain(struct loopback *loopback,
		    void (*on_frame)(void *context, const uint8_t *frame, uint32_t length),
		    void *context)
{
	struct looped_frame *frame = STAILQ_FIRST(&loopback->frames);

	if (!frame)
		return false;
	loopback_init(loopback);
	for (struct looped_frame *next; frame; frame = next) {
		next = STAILQ_NEXT(frame, link);
		on_frame(context, frame->bytes, frame->length);
		free(frame);
	}
	return true;
}

static void ignore(void *context UNUSED, const uint8_t *frame UNUSED, uint32_t length UNUSED)
{
}

void loopback_free(struct loopback *loopback)
{
	loopback_drain(loopback, ignore, NULL);
}
