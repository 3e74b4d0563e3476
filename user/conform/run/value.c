#include "conform/run/value.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void *allocate(size_t size)
{
	void *memory = calloc(1, size ? size : 1);

	if (!memory) {
		fputs("mroce: out of memory\n", stderr);
		_Exit(EXIT_FAILURE);
	}
	return memory;
}

static void print_value(FILE *out, const json_t *value);

static void print_list(FILE *out, const json_t *list)
{
	const json_t *member;
	size_t i;

	if (json_is_object(json_array_get(list, 0))) {
		fprintf(out, "a set of %zu", json_array_size(list));
		return;
	}
	fputc('[', out);
	json_array_foreach(list, i, member) {
		fputs(i ? "," : "", out);
		print_value(out, member);
	}
	fputc(']', out);
}

/* Leaves out what would bury the rest. */
static bool is_noise(const char *field, const json_t *value)
{
	if (!strcmp(field, "version") || !strcmp(field, "reserved"))
		return !json_integer_value(value);
	return *field == '_' || !strcmp(field, "payload") || !strcmp(field, "time") ||
	       !strcmp(field, "from") || !strcmp(field, "to");
}

static void print_record(FILE *out, const json_t *record)
{
	const char *separator = "";
	const char *field;
	const json_t *value;

	json_object_foreach((json_t *)record, field, value) {
		if (is_noise(field, value))
			continue;
		fprintf(out, "%s%s=", separator, field);
		if (json_is_integer(value) &&
		    (!strcmp(field, "opcode") || !strcmp(field, "status")))
			fprintf(out, "0x%02llx", json_integer_value(value));
		else
			print_value(out, value);
		separator = " ";
	}
}

static void print_value(FILE *out, const json_t *value)
{
	if (json_is_integer(value))
		fprintf(out, "%lld", json_integer_value(value));
	else if (json_is_real(value))
		fprintf(out, "%g", json_real_value(value));
	else if (json_is_string(value))
		fputs(json_string_value(value), out);
	else if (json_is_array(value))
		print_list(out, value);
	else if (json_is_object(value))
		print_record(out, value);
	else
		fputs("nothing", out);
}

struct value_text value_show(const json_t *value)
{
	struct value_text shown = {""};
	FILE *out = fmemopen(shown.text, sizeof(shown.text) - 4, "w");

	if (!out)
		return shown;
	print_value(out, value);
	fclose(out);

	size_t length = strlen(shown.text);

	if (length >= sizeof(shown.text) - 5)
		memcpy(shown.text + length, "...", 4);
	return shown;
}

json_t *value_as_list(json_t *value)
{
	return json_is_array(value) ? json_incref(value) : json_pack("[O]", value);
}

int value_is_true(const json_t *value)
{
	if (json_is_string(value) && json_string_length(value))
		return FAIL(EINVAL, "'%s' is text, or no variable; it is neither true nor false",
			    json_string_value(value));
	if (json_is_array(value))
		return json_array_size(value) != 0;
	return json_is_object(value) || json_number_value(value) != 0;
}

int value_to_integer(const char *name, const json_t *value, int64_t *integer)
{
	double real = json_real_value(value);

	if (!json_is_number(value) || !(real > -0x1p63 && real < 0x1p63))
		return FAIL(EINVAL, "%s must be a number, not '%s'", name, value_show(value).text);
	*integer = json_is_real(value) ? (int64_t)real : json_integer_value(value);
	return 0;
}

static int order_of(const json_t *left, const json_t *right)
{
	if (json_is_integer(left) && json_is_integer(right))
		return (json_integer_value(left) > json_integer_value(right)) -
		       (json_integer_value(left) < json_integer_value(right));
	return (json_number_value(left) > json_number_value(right)) -
	       (json_number_value(left) < json_number_value(right));
}

/* What the agent says for a number that a completion does not hold. */
static bool is_none(const json_t *value)
{
	return json_is_string(value) && !strcmp(json_string_value(value), "none");
}

static int incomparable(const json_t *left, const json_t *right)
{
	return FAIL(EINVAL, "cannot compare '%s' with '%s'; is one a misspelt variable?",
		    value_show(left).text, value_show(right).text);
}

static int is_equal(const json_t *left, const json_t *right);

static int is_member(const json_t *value, const json_t *list)
{
	int result = 0;

	for (size_t i = 0; !result && i < json_array_size(list); i++)
		result = is_equal(value, json_array_get(list, i));
	return result;
}

static int lists_are_equal(const json_t *left, const json_t *right)
{
	int result = json_array_size(left) == json_array_size(right);

	for (size_t i = 0; result > 0 && i < json_array_size(left); i++)
		result = is_equal(json_array_get(left, i), json_array_get(right, i));
	return result;
}

static int all_compare(const json_t *list, enum comparison comparison, const json_t *right)
{
	int result = json_array_size(list) != 0;

	for (size_t i = 0; result > 0 && i < json_array_size(list); i++)
		result = value_compare(json_array_get(list, i), comparison, right);
	return result;
}

static int is_equal(const json_t *left, const json_t *right)
{
	if (json_is_array(right))
		return json_is_array(left) ? lists_are_equal(left, right) : is_member(left, right);
	if (json_is_array(left))
		return all_compare(left, COMPARE_EQUAL, right);
	if (json_is_number(left) && json_is_number(right))
		return !order_of(left, right);
	if (json_typeof(left) != json_typeof(right) && !is_none(left) && !is_none(right))
		return incomparable(left, right);
	return json_equal(left, right);
}

int value_compare(const json_t *left, enum comparison comparison, const json_t *right)
{
	if (comparison == COMPARE_EQUAL || comparison == COMPARE_UNEQUAL) {
		int equal = is_equal(left, right);

		return equal < 0 || comparison == COMPARE_EQUAL ? equal : !equal;
	}
	if (json_is_array(left))
		return all_compare(left, comparison, right);
	if (!json_is_number(left) || !json_is_number(right))
		return incomparable(left, right);

	int order = order_of(left, right);

	if (!order)
		return comparison == COMPARE_AT_MOST || comparison == COMPARE_AT_LEAST;
	return (order < 0) == (comparison == COMPARE_LESS || comparison == COMPARE_AT_MOST);
}

static uint64_t read_unit(const char **at)
{
	static const struct {
		const char *name;
		uint64_t scale;
	} units[] = {
		{"ns", 1},  {"us", MICROSECOND}, {"ms", MILLISECOND}, {"s", SECOND},
		{"K", KIB}, {"M", MIB},		 {"G", GIB},
	};

	for (size_t i = 0; i < ARRAY_LENGTH(units); i++) {
		if (!strncmp(*at, units[i].name, strlen(units[i].name))) {
			*at += strlen(units[i].name);
			return units[i].scale;
		}
	}
	return 0;
}

json_t *value_parse_number(const char *text, const char **end)
{
	bool hexadecimal = !strncmp(text, "0x", 2);
	char *stop;

	if (!isdigit((unsigned char)*text))
		return NULL;
	errno = 0;

	uint64_t whole = strtoull(text, &stop, hexadecimal ? 16 : 10);
	bool fraction = !hexadecimal && stop[0] == '.' && isdigit((unsigned char)stop[1]);
	double real = fraction ? strtod(text, &stop) : 0;

	*end = stop;

	uint64_t scale = read_unit(end);

	if (errno || isalnum((unsigned char)**end) || real * (double)scale >= 0x1p63)
		return NULL;
	if (fraction)
		return scale ? json_integer(llround(real * (double)scale)) : json_real(real);
	if (scale && __builtin_mul_overflow(whole, scale, &whole))
		return NULL;
	return json_integer((int64_t)whole);
}

json_t *value_from_text(const char *text)
{
	const char *end = text;
	json_t *number = value_parse_number(text, &end);

	if (number && !*end)
		return number;
	json_decref(number);

	json_t *string = json_string(text);

	return string ? string : json_string("(not UTF-8)");
}
