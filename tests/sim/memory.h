/*
 * A client's memory, kernel-mapped and ordinary. Every buffer lies between guard bytes, and is
 * poisoned while it is not in use, so that a stray or late write shows.
 */
#pragma once

#include "host.h"

#define BUFFER_MAX_LENGTH MIB
#define BUFFER_CLASSES 22

/* What can be wrong with a buffer. */
enum flaw {
	FLAW_WRONG_KEY,
	FLAW_OTHER_DOMAIN,
	FLAW_NO_RIGHT,
	FLAW_PAST_REGION,
	FLAW_UNMAPPED,
	FLAW_DEREGISTERED, /* at some time, which may be too late to matter */
	FLAW_INVALIDATED,  /* likewise, by the request before it */
	FLAWS,
};

/* One segment, and the head of a list. An empty list is NULL. */
struct buffer {
	struct buffer *next;
	struct buffer *older; /* among all of its memory's */
	struct memory *memory;
	uint8_t *block;
	uint8_t *bytes;
	struct mrc_segment segment;
	uint32_t own_key; /* of a region that is for it alone, or zero */
	uint8_t size_class;
	bool is_ordinary;
	bool is_released;
	bool is_kept; /* at the head of a list that others share: releasing it does nothing */
	bool is_flawed;
	bool is_sealed; /* `seal` is the CRC of its bytes since then */
	uint32_t seal;
	struct event deregistration;
};

struct arena {
	uint8_t *start;
	uint64_t used;
	uint32_t key;
	struct buffer *released[BUFFER_CLASSES];
};

struct memory {
	struct process process;
	uint32_t domain;
	uint32_t ordinary_percent;
	struct arena arenas[2]; /* by `is_ordinary` */
	struct buffer *newest;
};

/* `memory` is all zeros. */
void memory_init(struct memory *memory, struct host *host, uint32_t ordinary_percent);

/* Checks every guard and all poison, and takes the regions away. */
void memory_free(struct memory *memory);

/* An empty ring in kernel-mapped memory. */
struct mrc_ring memory_take_ring(struct memory *memory, uint32_t depth, uint32_t entry_bytes);

/* BUFFER_MAX_LENGTH bytes that differ from call to call. None of them looks like poison. */
const uint8_t *memory_draw_data(void);
void memory_prepare_data(void);

/* A poisoned list of up to `count` segments. */
struct buffer *buffer_create(struct memory *memory, uint32_t length, uint32_t count);

/* From here on nothing may write to the list. */
void buffer_release(struct buffer *list);

void buffer_fill(struct buffer *list, const uint8_t *data);
void buffer_read(const struct buffer *list, uint8_t *data);

/* Whether a range of the list equals the same range of `data`. */
bool buffer_holds(const struct buffer *list, const uint8_t *data, uint32_t offset, uint32_t length);

/* Whether each byte of the list is poison, or among the first `length` and as in `data`. */
bool buffer_holds_at_most(const struct buffer *list, const uint8_t *data, uint32_t length);

/* Gives one segment a region of its own, which a Send may invalidate. */
struct mrc_region *buffer_register(struct buffer *buffer);

/* From here on its bytes must stay as they are. */
void buffer_seal(struct buffer *buffer);

/* Spoils one segment. A deregistration comes within `longest_wait`. */
void buffer_spoil(struct buffer *buffer, enum flaw flaw, uint64_t longest_wait);
