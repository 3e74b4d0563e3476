/* The reading end of a capture's rings (abi/tap.h), which merges them by time. */
#pragma once

#include "abi/control.h"
#include "abi/tap.h"

struct tap_ring {
	uint64_t *consumed;
	const uint64_t *produced;
	const uint8_t *bytes; /* mapped twice in a row, so that no record wraps */
	uint64_t scanned;     /* how far the previous round got */
};

struct reader {
	int socket; /* hangs up when the daemon goes */
	const struct mrc_tap_file *file;
	struct tap_ring rings[2];
	uint32_t ring_count;
	uint32_t ring_bytes;
	uint64_t horizon; /* all that is older has been passed on */
	const struct mrc_tap_record **due;
	size_t due_count;
};

/* Returns false to take no more. */
typedef bool record_fn(void *context, const struct mrc_tap_record *record);

/* Starts a capture. The caller frees `due`; the mappings go with the process. */
int reader_open(struct reader *reader, const struct mrc_capture_request *request);

/* Passes on the records that no earlier one can still precede; with `is_last`, all. */
void reader_take(struct reader *reader, bool is_last, record_fn *on_record, void *context);

/* Ends the capture, and returns the frames that found no room, if the daemon has said. */
uint64_t reader_stop(struct reader *reader);
