/* The language's functions. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "conform/run/evaluate.h"
#include "conform/run/packet.h"

#define FUNCTION(name) static json_t *name(UNUSED const struct scope *scope, json_t *arguments)

static int integer_at(const json_t *arguments, size_t index, int64_t *integer)
{
	return value_to_integer("the argument", json_array_get(arguments, index), integer);
}

/* All the arguments in one list, which must be of numbers. */
static json_t *numbers_of(const json_t *arguments)
{
	json_auto_t *numbers = json_array();
	json_t *value;
	int64_t unused;
	size_t i;

	json_array_foreach(arguments, i, value) {
		json_auto_t *list = value_as_list(value);

		json_array_extend(numbers, list);
	}
	for (i = 0; i < json_array_size(numbers); i++) {
		if (integer_at(numbers, i, &unused))
			return NULL;
	}
	return json_incref(numbers);
}

FUNCTION(call_count)
{
	const json_t *value = json_array_get(arguments, 0);

	return json_integer(json_is_array(value) ? (int64_t)json_array_size(value) : 1);
}

FUNCTION(call_sum)
{
	json_auto_t *numbers = numbers_of(arguments);
	json_t *sum = numbers ? json_integer(0) : NULL;

	for (size_t i = 0; sum && i < json_array_size(numbers); i++) {
		json_auto_t *earlier = sum;

		sum = arithmetic('+', earlier, json_array_get(numbers, i));
	}
	return sum;
}

static int compare_numbers(const void *a, const void *b)
{
	const json_t *left = *(const json_t *const *)a;
	const json_t *right = *(const json_t *const *)b;

	return value_compare(left, COMPARE_MORE, right) - value_compare(left, COMPARE_LESS, right);
}

FUNCTION(call_sort)
{
	json_auto_t *numbers = numbers_of(arguments);

	if (!numbers)
		return NULL;

	size_t count = json_array_size(numbers);
	void **members = allocate(count * sizeof(*members));
	json_t *sorted = json_array();

	for (size_t i = 0; i < count; i++)
		members[i] = json_array_get(numbers, i);
	qsort(members, count, sizeof(*members), compare_numbers);
	for (size_t i = 0; i < count; i++)
		json_array_append(sorted, members[i]);
	free(members);
	return sorted;
}

static json_t *extreme(const struct scope *scope, json_t *arguments, bool greatest)
{
	json_auto_t *sorted = call_sort(scope, arguments);
	size_t count = json_array_size(sorted);

	if (!count)
		return sorted ? NO_VALUE("expected some numbers, seen none") : NULL;
	return json_incref(json_array_get(sorted, greatest ? count - 1 : 0));
}

FUNCTION(call_min)
{
	return extreme(scope, arguments, false);
}

FUNCTION(call_max)
{
	return extreme(scope, arguments, true);
}

FUNCTION(call_distinct)
{
	json_auto_t *list = value_as_list(json_array_get(arguments, 0));
	json_auto_t *seen = json_object();
	json_t *distinct = json_array();
	json_t *member;
	size_t i;

	json_array_foreach(list, i, member) {
		char *key = json_dumps(member, JSON_ENCODE_ANY);

		if (key && !has(seen, key)) {
			put(seen, key, 1);
			json_array_append(distinct, member);
		}
		free(key);
	}
	return distinct;
}

FUNCTION(call_reverse)
{
	json_auto_t *list = value_as_list(json_array_get(arguments, 0));
	json_t *reversed = json_array();

	for (size_t i = json_array_size(list); i--;)
		json_array_append(reversed, json_array_get(list, i));
	return reversed;
}

FUNCTION(call_abs)
{
	json_t *value = json_array_get(arguments, 0);
	json_auto_t *sign = json_integer(json_number_value(value) < 0 ? -1 : 1);

	return arithmetic('*', value, sign);
}

static json_t *rounded(const json_t *arguments, double (*how)(double))
{
	const json_t *value = json_array_get(arguments, 0);
	int64_t whole;

	if (integer_at(arguments, 0, &whole))
		return NULL;
	return json_integer(json_is_real(value) ? (int64_t)how(json_real_value(value)) : whole);
}

FUNCTION(call_floor)
{
	return rounded(arguments, floor);
}

FUNCTION(call_ceil)
{
	return rounded(arguments, ceil);
}

FUNCTION(call_ms)
{
	int64_t time;

	if (integer_at(arguments, 0, &time))
		return NULL;
	return json_integer(time / (int64_t)MILLISECOND + (time % (int64_t)MILLISECOND > 0));
}

static json_t *masked(const json_t *value, int64_t mask)
{
	json_auto_t *list = json_array();
	int64_t integer;

	if (!json_is_array(value))
		return value_to_integer("the argument", value, &integer)
			       ? NULL
			       : json_integer(integer & mask);
	for (size_t i = 0; i < json_array_size(value); i++) {
		if (json_array_append_new(list, masked(json_array_get(value, i), mask)))
			return NULL;
	}
	return json_incref(list);
}

FUNCTION(call_u16)
{
	return masked(json_array_get(arguments, 0), UINT16_MAX);
}

FUNCTION(call_u32)
{
	return masked(json_array_get(arguments, 0), UINT32_MAX);
}

FUNCTION(call_diff)
{
	int64_t a;
	int64_t b;

	if (integer_at(arguments, 0, &a) || integer_at(arguments, 1, &b))
		return NULL;
	return json_integer(serial_difference(a, b));
}

FUNCTION(call_before)
{
	json_auto_t *difference = call_diff(scope, arguments);

	return difference ? json_integer(json_integer_value(difference) < 0) : NULL;
}

FUNCTION(call_after)
{
	json_auto_t *difference = call_diff(scope, arguments);

	return difference ? json_integer(json_integer_value(difference) > 0) : NULL;
}

static const json_t *packet_and_number(const json_t *arguments, int64_t *number)
{
	const json_t *packet = json_array_get(arguments, 0);

	if (!has(packet, "opcode"))
		return NO_VALUE("expected a packet, not '%s'", value_show(packet).text);
	return integer_at(arguments, 1, number) ? NULL : packet;
}

static bool lists_fsn(const json_t *ack, const char *vector, int64_t fsn)
{
	json_auto_t *wanted = json_integer(fsn & UINT16_MAX);

	return has(ack, vector) &&
	       value_compare(wanted, COMPARE_EQUAL, json_object_get(ack, vector)) > 0;
}

FUNCTION(call_acked)
{
	int64_t fsn;
	const json_t *ack = packet_and_number(arguments, &fsn);

	if (!ack)
		return NULL;
	if (!packet_is(ack, "positive") && !packet_is(ack, "brnr"))
		return json_integer(0);
	return json_integer(serial_difference(fsn, get(ack, "cfsn")) <= 0 ||
			    (get(ack, "status") && lists_fsn(ack, "sack", fsn)));
}

FUNCTION(call_refused)
{
	int64_t fsn;
	const json_t *ack = packet_and_number(arguments, &fsn);

	return ack ? json_integer(packet_is(ack, "brnr") && lists_fsn(ack, "rnr", fsn)) : NULL;
}

FUNCTION(call_patterned)
{
	int64_t seed;
	const json_t *packet = packet_and_number(arguments, &seed);

	return packet ? json_integer(packet_has_pattern(packet, seed, scope->mtu)) : NULL;
}

FUNCTION(call_has)
{
	const char *field = json_string_value(json_array_get(arguments, 1));

	if (!field)
		return NO_VALUE("has needs a field's name; quote it if a variable has that name");
	return json_integer(has(json_array_get(arguments, 0), field));
}

static json_t *call_now(UNUSED const struct scope *scope, UNUSED json_t *arguments)
{
	return json_integer((int64_t)clock_read(CLOCK_REALTIME));
}

static const struct function functions[] = {
	{"count", 1, 1, false, call_count},
	{"sum", 1, OPERANDS_MAX, false, call_sum},
	{"min", 1, OPERANDS_MAX, false, call_min},
	{"max", 1, OPERANDS_MAX, false, call_max},
	{"distinct", 1, 1, false, call_distinct},
	{"sort", 1, 1, false, call_sort},
	{"reverse", 1, 1, false, call_reverse},
	{"abs", 1, 1, false, call_abs},
	{"floor", 1, 1, false, call_floor},
	{"ceil", 1, 1, false, call_ceil},
	{"ms", 1, 1, false, call_ms},
	{"u16", 1, 1, false, call_u16},
	{"u32", 1, 1, false, call_u32},
	{"diff", 2, 2, false, call_diff},
	{"before", 2, 2, false, call_before},
	{"after", 2, 2, false, call_after},
	{"acked", 1, 2, true, call_acked},
	{"refused", 1, 2, true, call_refused},
	{"patterned", 1, 2, true, call_patterned},
	{"has", 1, 2, true, call_has},
	{"now", 0, 0, false, call_now},
};

const struct function *function_find(const char *name, unsigned arguments)
{
	for (size_t i = 0; i < ARRAY_LENGTH(functions); i++) {
		if (strcmp(functions[i].name, name) != 0)
			continue;
		if (arguments >= functions[i].least && arguments <= functions[i].most)
			return &functions[i];
		error_set("%s does not take %u arguments", name, arguments);
		return NULL;
	}
	error_set("there is no function '%s'", name);
	return NULL;
}
