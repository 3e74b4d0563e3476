#include "base/quantity.h"

#include "../support/test.h"

struct example {
	enum quantity_kind kind;
	const char *text;
	uint64_t value;
};

/* Each is also how its value is printed. */
static const struct example shortest[] = {
	{QUANTITY_COUNT, "0", 0},
	{QUANTITY_COUNT, "18446744073709551615", UINT64_MAX},
	{QUANTITY_BYTES, "1025", 1025},
	{QUANTITY_BYTES, "1536K", 1572864},
	{QUANTITY_BYTES, "4M", 4194304},
	{QUANTITY_BYTES, "1G", 1073741824},
	{QUANTITY_BYTES, "64T", 70368744177664},
	{QUANTITY_TIME, "0", 0},
	{QUANTITY_TIME, "1001ns", 1001},
	{QUANTITY_TIME, "200us", 200000},
	{QUANTITY_TIME, "1500ms", 1500000000},
	{QUANTITY_SECONDS, "3600s", 3600000000000},
	{QUANTITY_FRACTION, "0.125", 8192},
	{QUANTITY_FRACTION, "0.1", 6554},
	{QUANTITY_FRACTION, "1", 65536},
	{QUANTITY_RATE, "0", 0},
	{QUANTITY_RATE, "1500M", 1500000000},
	{QUANTITY_RATE, "25G", 25000000000},
	{QUANTITY_SWITCH, "on", 1},
	{QUANTITY_SWITCH, "off", 0},
};

static int parse(enum quantity_kind kind, const char *text, uint64_t *value)
{
	return quantity_parse("the knob", text, (struct quantity_range){kind, 0, UINT64_MAX},
			      value);
}

static void expect_parsed(struct example example)
{
	uint64_t value = ~example.value;

	if (parse(example.kind, example.text, &value))
		fail_msg("%s", error_message());
	assert_int_equal(value, example.value);
}

static void quantity_format__the_shortest_text(void **state UNUSED)
{
	for (size_t i = 0; i < ARRAY_LENGTH(shortest); i++) {
		assert_string_equal(quantity_format(shortest[i].kind, shortest[i].value).text,
				    shortest[i].text);
		expect_parsed(shortest[i]);
	}
}

static void quantity_format__always_parses_back(void **state UNUSED)
{
	uint64_t random = 1;

	for (uint64_t i = 0; i <= FRACTION_ONE; i++) {
		enum quantity_kind kind = (enum quantity_kind)(i % QUANTITY_FRACTION);
		uint64_t value = random_next(&random) >> i % 61 << i % 43;

		expect_parsed((struct example){kind, quantity_format(kind, value).text, value});
		/* No setting takes less than an eighth. */
		if (i >= FRACTION_ONE / 8)
			expect_parsed((struct example){
				QUANTITY_FRACTION, quantity_format(QUANTITY_FRACTION, i).text, i});
	}
}

static void quantity_parse__other_spellings(void **state UNUSED)
{
	static const struct example examples[] = {
		{QUANTITY_COUNT, "010", 10},	     {QUANTITY_BYTES, "64k", 65536},
		{QUANTITY_BYTES, "1 MiB", 1048576},  {QUANTITY_BYTES, "1.5KB", 1536},
		{QUANTITY_BYTES, "7B", 7},	     {QUANTITY_TIME, "0.5ms", 500000},
		{QUANTITY_SECONDS, "5", 5000000000}, {QUANTITY_SECONDS, ".25", 250000000},
		{QUANTITY_FRACTION, "0.1", 6554},    {QUANTITY_SWITCH, "YES", 1},
		{QUANTITY_SWITCH, "false", 0},	     {QUANTITY_SWITCH, "1", 1},
	};

	for (size_t i = 0; i < ARRAY_LENGTH(examples); i++)
		expect_parsed(examples[i]);
}

static void expect_refusal(enum quantity_kind kind, const char *text)
{
	uint64_t value = 42;

	assert_fails(parse(kind, text, &value), EINVAL, "the knob takes");
	assert_int_equal(value, 42);
}

static void quantity_parse__bad_input(void **state UNUSED)
{
	static const char *const nonsense[] = {
		"",
		" ",
		".",
		"-1",
		"+1",
		"1.2.3",
		"0x10",
		"1e3",
		"K",
		"1KK",
		"1,000",
		"\xff",
		"9999999999999999999999999999999999999999999",
	};

	for (enum quantity_kind kind = QUANTITY_COUNT; kind <= QUANTITY_SWITCH; kind++) {
		for (size_t i = 0; i < ARRAY_LENGTH(nonsense); i++)
			expect_refusal(kind, nonsense[i]);
	}
	expect_refusal(QUANTITY_COUNT, "1.5");
	expect_refusal(QUANTITY_COUNT, "1K");
	expect_refusal(QUANTITY_BYTES, "0.1K");
	expect_refusal(QUANTITY_BYTES, "5ms");
	expect_refusal(QUANTITY_TIME, "5");
	expect_refusal(QUANTITY_TIME, "0.5ns");
	expect_refusal(QUANTITY_SWITCH, "2");
}

static void quantity_parse__a_rate_must_be_in_bits(void **state UNUSED)
{
	uint64_t value;

	expect_parsed((struct example){QUANTITY_RATE, "2.5 Gb/s", 2500000000});
	expect_parsed((struct example){QUANTITY_RATE, "200MBit", 200000000});
	assert_fails(parse(QUANTITY_RATE, "200", &value), EINVAL, "with a unit");
	assert_fails(parse(QUANTITY_RATE, "200MB/s", &value), EINVAL, "bits per second");
}

static void quantity_parse__out_of_range(void **state UNUSED)
{
	struct quantity_range range = {QUANTITY_BYTES, KIB, MIB};
	uint64_t value = 42;

	assert_fails(quantity_parse("size", "1023", range, &value), ERANGE, "from 1K to 1M");
	assert_fails(quantity_parse("size", "1048577", range, &value), ERANGE, "not 1048577");
	assert_fails(parse(QUANTITY_COUNT, "18446744073709551616", &value), ERANGE, "the knob");
	assert_fails(parse(QUANTITY_BYTES, "16777216T", &value), ERANGE, "the knob");
	assert_fails(parse(QUANTITY_BYTES, "999999999999999999999999T", &value), ERANGE, "knob");
	assert_int_equal(value, 42);
	assert_int_equal(quantity_parse("size", "1K", range, &value), 0);
	assert_int_equal(quantity_parse("size", "1M", range, &value), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(quantity_format__the_shortest_text),
		TEST(quantity_format__always_parses_back),
		TEST(quantity_parse__other_spellings),
		TEST(quantity_parse__bad_input),
		TEST(quantity_parse__out_of_range),
		TEST(quantity_parse__a_rate_must_be_in_bits),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
