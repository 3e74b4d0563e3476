/* The language's values, which are jansson's: numbers, text, lists and records. */
#pragma once

#include <jansson.h>

#include "base/error.h"

#define LIST_MAX (1 << 20)

/* For functions that return a value: sets the error's message, and gives NULL. */
#define NO_VALUE(...) (error_set(__VA_ARGS__), (json_t *)NULL)

enum comparison {
	COMPARE_EQUAL,
	COMPARE_UNEQUAL,
	COMPARE_LESS,
	COMPARE_AT_MOST,
	COMPARE_MORE,
	COMPARE_AT_LEAST,
};

struct value_text {
	char text[400];
};

/* Zeroed memory. A tester that has none has nothing to report, so this exits. */
void *allocate(size_t size);

/* For people, and cut short if it is long. */
struct value_text value_show(const json_t *value);

/* The value itself if it is a list, and otherwise a list of it. */
json_t *value_as_list(json_t *value);

/* These return 1, 0 or an error. */
int value_is_true(const json_t *value);
int value_compare(const json_t *left, enum comparison comparison, const json_t *right);

int value_to_integer(const char *name, const json_t *value, int64_t *integer);

/* The number that begins `text`, with its unit, or NULL. */
json_t *value_parse_number(const char *text, const char **end);

/* A number if all of it is one, and otherwise the text. */
json_t *value_from_text(const char *text);

static inline bool has(const json_t *record, const char *field)
{
	return json_object_get(record, field) != NULL;
}

static inline int64_t get_or(const json_t *record, const char *field, int64_t fallback)
{
	const json_t *value = json_object_get(record, field);

	if (json_is_real(value))
		return (int64_t)json_real_value(value);
	return json_is_integer(value) ? json_integer_value(value) : fallback;
}

static inline int64_t get(const json_t *record, const char *field)
{
	return get_or(record, field, 0);
}

static inline const char *get_text(const json_t *record, const char *field)
{
	const char *text = json_string_value(json_object_get(record, field));

	return text ? text : "";
}

static inline void put(json_t *record, const char *field, int64_t value)
{
	json_object_set_new(record, field, json_integer(value));
}

static inline void put_text(json_t *record, const char *field, const char *text)
{
	json_object_set_new(record, field, json_string(text));
}

/* Returns whether the field was missing. */
static inline bool put_default(json_t *record, const char *field, int64_t value)
{
	if (has(record, field))
		return false;
	put(record, field, value);
	return true;
}

/* `a - b`, for 16-bit sequence numbers. */
static inline int serial_difference(int64_t a, int64_t b)
{
	return (int16_t)(uint16_t)((uint64_t)a - (uint64_t)b);
}
