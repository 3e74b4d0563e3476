/*
 * Text that someone else chose, made safe to print. A byte that is not safe becomes \xNN. What does
 * not fit is cut between two characters.
 */
#pragma once

#include "base/util.h"

/* Room for any text of `length` bytes. */
#define ESCAPED_BYTES(length) (4 * (length) + 1)

struct escaped_name {
	char text[ESCAPED_BYTES(64)];
};

/*
 * Leaves only printable ASCII other than quotes and backslashes. So the result cannot close a
 * quotation or pass for another name, and it takes one column for each byte.
 */
struct escaped_name escape_name(const char *name);

/*
 * For a whole message, which may have escaped names in it. Leaves quotes, backslashes and UTF-8,
 * but nothing that is malformed, ends a line, commands a terminal, is invisible or reorders text.
 */
void escape_line(char *out, size_t capacity, const char *line);
