#include "input.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define MAX_STEPS 256

void check_failed(const char *file, int line, const char *condition)
{
	fprintf(stderr, "%s:%d: this does not hold: %s\n", file, line, condition);
	abort();
}

void input_run(struct input *input, step_fn *const *steps, uint32_t count, void (*after_each)(void))
{
	for (uint32_t i = 0; input->left && i < MAX_STEPS; i++) {
		step_fn *step = steps[input_below(input, INPUT_MAX_KINDS) % count];
		uint32_t length = input_below(input, INPUT_MAX_BODY);
		struct input body = {input->bytes, MIN(length, input->left)};

		input->bytes += body.left;
		input->left -= body.left;
		step(&body);
		if (after_each)
			after_each();
	}
}

void input_fill(struct input *input, void *bytes, size_t length)
{
	size_t taken = MIN(length, input->left);

	memcpy(bytes, input->bytes, taken);
	memset((uint8_t *)bytes + taken, 0, length - taken);
	input->bytes += taken;
	input->left -= taken;
}

uint8_t input_byte(struct input *input)
{
	if (!input->left)
		return 0;
	input->left--;
	return *input->bytes++;
}

uint16_t input_u16(struct input *input)
{
	uint16_t value;

	input_fill(input, &value, sizeof(value));
	return value;
}

uint64_t input_u64(struct input *input)
{
	uint64_t value;

	input_fill(input, &value, sizeof(value));
	return value;
}

uint32_t input_below(struct input *input, uint32_t limit)
{
	return input_byte(input) % limit;
}

bool input_is_odd(struct input *input)
{
	return input_byte(input) >= 0xe0;
}

uint64_t input_near(struct input *input, uint64_t usual)
{
	static const int64_t offsets[] = {
		1,   2,	  3,   4,   8,	 32,   64,     -1,     -2,	-3,	   -8,	      -256,
		254, 255, 256, 511, 512, 1024, 0x7fff, 0x8000, 0x10000, INT32_MAX, INT64_MAX,
	};
	uint8_t choice = input_byte(input);

	if (choice < 0xe0)
		return usual;
	choice -= 0xe0;
	if (choice < ARRAY_LENGTH(offsets))
		return usual + (uint64_t)offsets[choice];
	if (choice % 4 < 2)
		return choice % 4 ? UINT64_MAX : 0;
	return choice % 4 == 2 ? input_byte(input) : input_u64(input);
}

uint64_t input_time(struct input *input)
{
	return MICROSECOND << input_below(input, 26);
}

void input_settings(struct input *input, char *text)
{
	static const char *const choices[] = {
		"sack=0 ",	  "sack_delay=0.5 ",	   "retry_timeout=2ms ",
		"retry_count=1 ", "work_timeout=5ms ",	   "rnr_timeout=1ms ",
		"max_reads=1 ",	  "max_served_reads=2 ",   "hrnr_timeout=20ms ",
		"send_last=0 ",	  "overflow_fails_tag=1 ", "tail_probe=0 ",
	};
	uint32_t chosen = input_u16(input);

	*text = '\0';
	for (uint32_t i = 0; i < ARRAY_LENGTH(choices); i++) {
		if (chosen >> i & 1)
			text = stpcpy(text, choices[i]);
	}
}
