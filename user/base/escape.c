#include "base/escape.h"

#include <stdio.h>
#include <string.h>

#define ESCAPE_LENGTH 4

/* How many bytes at `text` are one character that can stay, or zero. */
typedef size_t keep_fn(const uint8_t *text);

/* Unicode's controls, line separators, surrogates and default-ignorable code points. */
static const struct {
	uint32_t first;
	uint32_t last;
} unsafe[] = {
	{0x0000, 0x001f}, {0x007f, 0x009f},   {0x00ad, 0x00ad},	  {0x034f, 0x034f},
	{0x061c, 0x061c}, {0x115f, 0x1160},   {0x17b4, 0x17b5},	  {0x180b, 0x180f},
	{0x200b, 0x200f}, {0x2028, 0x202e},   {0x2060, 0x206f},	  {0x3164, 0x3164},
	{0xd800, 0xdfff}, {0xfe00, 0xfe0f},   {0xfeff, 0xfeff},	  {0xffa0, 0xffa0},
	{0xfff0, 0xffff}, {0x1bca0, 0x1bca3}, {0x1d173, 0x1d17a}, {0xe0000, UINT32_MAX},
};

/* Returns the length of a well-formed sequence in its shortest form, or zero. */
static size_t decode(const uint8_t *text, uint32_t *point)
{
	static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};

	*point = *text;
	if (*text < 0x80)
		return 1;
	if (*text < 0xc0 || *text >= 0xf8)
		return 0;

	size_t length = *text < 0xe0 ? 2 : *text < 0xf0 ? 3 : 4;

	*point &= 0x7fu >> length;
	for (size_t i = 1; i < length; i++) {
		if ((text[i] & 0xc0) != 0x80)
			return 0;
		*point = *point << 6 | (text[i] & 0x3f);
	}
	return *point < least[length] ? 0 : length;
}

static size_t keep_in_line(const uint8_t *text)
{
	uint32_t point;
	size_t length = decode(text, &point);

	for (size_t i = 0; i < ARRAY_LENGTH(unsafe); i++) {
		if (point >= unsafe[i].first && point <= unsafe[i].last)
			return 0;
	}
	return length;
}

static size_t keep_in_name(const uint8_t *text)
{
	return *text >= ' ' && *text <= '~' && !strchr("\"'\\", *text);
}

static void escape(char *out, size_t capacity, const char *text, keep_fn *keep)
{
	size_t used = 0;

	for (const uint8_t *next = (const uint8_t *)text; *next;) {
		size_t kept = keep(next);
		size_t needed = kept ? kept : ESCAPE_LENGTH;

		if (used + needed >= capacity)
			break;
		if (kept)
			memcpy(out + used, next, kept);
		else
			snprintf(out + used, ESCAPE_LENGTH + 1, "\\x%02x", *next);
		used += needed;
		next += kept ? kept : 1;
	}
	out[used] = '\0';
}

struct escaped_name escape_name(const char *name)
{
	struct escaped_name out;

	escape(out.text, sizeof(out.text), name, keep_in_name);
	return out;
}

void escape_line(char *out, size_t capacity, const char *line)
{
	escape(out, capacity, line, keep_in_line);
}
