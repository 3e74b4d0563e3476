#include "base/quantity.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/group.h"

#define MAX_DIGITS 24
#define FRACTION_DECIMALS 5 /* enough to tell any two apart */

__extension__ typedef unsigned __int128 wide_t;

struct unit {
	const char *name;
	uint64_t scale;
};

/* Largest first, and for each scale the name that is printed first. */
static const struct unit byte_units[] = {
	{"T", TIB},   {"TB", TIB},  {"TiB", TIB}, {"G", GIB},	{"GB", GIB},
	{"GiB", GIB}, {"M", MIB},   {"MB", MIB},  {"MiB", MIB}, {"K", KIB},
	{"KB", KIB},  {"KiB", KIB}, {"", 1},	  {"B", 1},	{NULL, 0},
};
static const struct unit time_units[] = {
	{"s", SECOND}, {"ms", MILLISECOND}, {"us", MICROSECOND},
	{"ns", 1},     {"µs", MICROSECOND}, {"μs", MICROSECOND}, /* the micro sign, and mu */
	{NULL, 0},
};
#define RATE_UNITS(prefix, scale)                                                               \
	{prefix, scale}, {prefix "bit", scale}, {prefix "bit/s", scale}, {prefix "b/s", scale}, \
	{                                                                                       \
		prefix "bps", scale                                                             \
	}
/* A bare number could be meant as any of these, so it is refused. */
static const struct unit rate_units[] = {
	RATE_UNITS("T", TERABIT),
	RATE_UNITS("G", GIGABIT),
	RATE_UNITS("M", MEGABIT),
	RATE_UNITS("K", 1000),
	{"bit", 1},
	{NULL, 0},
};
static const struct unit count_units[] = {{"", 1}, {NULL, 0}};
static const struct unit fraction_units[] = {{"", FRACTION_ONE}, {NULL, 0}};
static const struct unit switch_words[] = {
	{"on", 1},    {"off", 0}, {"yes", 1}, {"no", 0}, {"true", 1},
	{"false", 0}, {"1", 1},	  {"0", 0},   {NULL, 0},
};

static const struct {
	const struct unit *units;
	const char *example;
} kinds[] = {
	[QUANTITY_COUNT] = {count_units, "a whole number"},
	[QUANTITY_BYTES] = {byte_units, "a size such as 4096, 64K or 1M"},
	[QUANTITY_TIME] = {time_units, "a time with a unit, such as 200us, 5ms or 1s"},
	[QUANTITY_SECONDS] = {time_units, "a time such as 5, 0.5 or 200ms"},
	[QUANTITY_FRACTION] = {fraction_units, "a number such as 0.5"},
	[QUANTITY_SWITCH] = {switch_words, "on or off"},
	[QUANTITY_RATE] = {rate_units, "bits per second with a unit, such as 200M or 25G"},
	[QUANTITY_RIGHT] = {switch_words, "on, off or a group that exists"},
};

static const struct unit *find_unit(const struct unit *units, const char *name)
{
	for (; units->name; units++) {
		if (!strcasecmp(units->name, name))
			return units;
	}
	return NULL;
}

/* Reads digits and at most one point as numerator / denominator. Returns the rest, or NULL. */
static const char *read_decimal(const char *text, wide_t *numerator, wide_t *denominator)
{
	uint32_t digits = 0;
	bool is_past_point = false;

	*numerator = 0;
	*denominator = 1;
	for (; isdigit((unsigned char)*text) || (*text == '.' && !is_past_point); text++) {
		if (*text == '.') {
			is_past_point = true;
			continue;
		}
		if (++digits > MAX_DIGITS)
			return NULL;
		*numerator = *numerator * 10 + (uint32_t)(*text - '0');
		*denominator *= is_past_point ? 10 : 1;
	}
	return digits ? text + strspn(text, " ") : NULL;
}

/* Only the words count as a switch: 0 and 1 could as well be groups, and are refused. */
static bool read_right(const char *text, wide_t *value)
{
	const struct unit *word = find_unit(switch_words, text);
	gid_t group = 0;

	if (word ? isdigit((unsigned char)*text) : group_find(text, &group))
		return false;
	*value = word ? word->scale : (wide_t)RIGHT_OF_GROUP + group;
	return true;
}

static bool read_quantity(enum quantity_kind kind, const char *text, wide_t *value)
{
	wide_t denominator;

	if (kind == QUANTITY_RIGHT)
		return read_right(text, value);
	if (kind == QUANTITY_SWITCH) {
		const struct unit *word = find_unit(switch_words, text);

		*value = word ? word->scale : 0;
		return word;
	}

	const char *rest = read_decimal(text, value, &denominator);

	/* To some, 4.000 is four thousand. */
	if (!rest ||
	    (denominator > 1 && !*rest && (kind == QUANTITY_COUNT || kind == QUANTITY_BYTES)))
		return false;
	if (!*rest && (kind == QUANTITY_SECONDS || (kind == QUANTITY_TIME && !*value)))
		rest = "s";
	if (!*rest && kind == QUANTITY_RATE && !*value)
		rest = "bit";
	/* Tools disagree on whether a capital B is a byte. */
	if (kind == QUANTITY_RATE && strchr(rest, 'B') && !strcasestr(rest, "bit"))
		return false;

	const struct unit *unit = find_unit(kinds[kind].units, rest);

	if (!unit || (kind != QUANTITY_FRACTION && *value * unit->scale % denominator))
		return false;
	*value = (*value * unit->scale + denominator / 2) / denominator;
	return true;
}

int quantity_parse(const char *name, const char *text, struct quantity_range range, uint64_t *value)
{
	wide_t parsed;

	if (!read_quantity(range.kind, text, &parsed))
		return FAIL(EINVAL, "%s takes %s, not '%s'", name, kinds[range.kind].example, text);
	if (parsed < range.min || parsed > range.max)
		return FAIL(ERANGE, "%s must be from %s to %s, not %s", name,
			    quantity_format(range.kind, range.min).text,
			    quantity_format(range.kind, range.max).text, text);
	*value = (uint64_t)parsed;
	return 0;
}

static struct quantity_text format_fraction(uint64_t value)
{
	struct quantity_text out;
	wide_t parsed;

	for (int decimals = 0; decimals <= FRACTION_DECIMALS; decimals++) {
		snprintf(out.text, sizeof(out.text), "%.*f", decimals,
			 (double)value / FRACTION_ONE);
		if (read_quantity(QUANTITY_FRACTION, out.text, &parsed) && parsed == value)
			break;
	}
	return out;
}

static struct quantity_text format_group(gid_t group)
{
	struct group_text name = group_format(group);
	struct quantity_text out;

	if (snprintf(out.text, sizeof(out.text), "%s", name.text) >= (int)sizeof(out.text) ||
	    find_unit(switch_words, name.text))
		snprintf(out.text, sizeof(out.text), "%u", group);
	return out;
}

struct quantity_text quantity_format(enum quantity_kind kind, uint64_t value)
{
	const struct unit *unit = kinds[kind].units;
	struct quantity_text out;

	if (kind == QUANTITY_RIGHT && value >= RIGHT_OF_GROUP) {
		out = format_group((gid_t)(value - RIGHT_OF_GROUP));
	} else if (kind == QUANTITY_SWITCH || kind == QUANTITY_RIGHT) {
		snprintf(out.text, sizeof(out.text), "%s", value ? "on" : "off");
	} else if (kind == QUANTITY_FRACTION || !value) {
		out = format_fraction(value);
	} else {
		while (value % unit->scale)
			unit++;
		snprintf(out.text, sizeof(out.text), "%" PRIu64 "%s", value / unit->scale,
			 unit->name);
	}
	return out;
}
