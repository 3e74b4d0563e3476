/* Numbers as people type them: 4M, 200us, 0.5, on. */
#pragma once

#include "base/util.h"

#define FRACTION_ONE 65536

enum quantity_kind {
	QUANTITY_COUNT,
	QUANTITY_BYTES,	   /* K, M, G and T are powers of 1024, with or without B or iB */
	QUANTITY_TIME,	   /* nanoseconds; needs ns, us, ms or s unless it is zero */
	QUANTITY_SECONDS,  /* the same, but a bare number is seconds */
	QUANTITY_FRACTION, /* in units of 1 / FRACTION_ONE */
	QUANTITY_SWITCH,   /* on or off */
	QUANTITY_RATE,	   /* bits per second; K, M, G and T are powers of 1000 */
	QUANTITY_RIGHT,	   /* on, off or a Unix group */
};

#define RIGHT_OFF 0
#define RIGHT_ON 1
#define RIGHT_OF_GROUP 2 /* plus the group's number */
#define RIGHT_MAX (RIGHT_OF_GROUP + (UINT32_MAX - 1ull))

struct quantity_range {
	enum quantity_kind kind;
	uint64_t min;
	uint64_t max;
};

struct quantity_text {
	char text[32];
};

/* `name` is what the error calls the value. Leaves `*value` alone on failure. */
int quantity_parse(const char *name, const char *text, struct quantity_range range,
		   uint64_t *value);

/* The shortest text that parses back to `value`. */
struct quantity_text quantity_format(enum quantity_kind kind, uint64_t value);
