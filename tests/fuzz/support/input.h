/*
 * A fuzzer's input: a list of steps, each a byte for its kind, a byte for its length, and a body.
 * A body reads as zeros past its end, and zero always chooses what an honest party would do. So
 * short steps are valid ones, and a mutation of one step leaves the others as they were.
 */
#pragma once

#include "base/util.h"

/* Fixed, so that a new kind of step leaves most of the kept inputs as they were. */
#define INPUT_MAX_KINDS 32
#define INPUT_MAX_BODY 64

#define CHECK(condition) ((condition) ? (void)0 : check_failed(__FILE__, __LINE__, #condition))

#define INPUT_PICK(input, array) ((array)[input_below(input, ARRAY_LENGTH(array))])

struct input {
	const uint8_t *bytes;
	size_t left;
};

typedef void step_fn(struct input *body);

/* What the target reads before the first step. */
extern const size_t input_preamble_bytes;

/* What libFuzzer calls. */
int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

_Noreturn void check_failed(const char *file, int line, const char *condition);

/* Runs the steps that are left, with `after_each` between them unless that is NULL. */
void input_run(struct input *input, step_fn *const *steps, uint32_t count,
	       void (*after_each)(void));

void input_fill(struct input *input, void *bytes, size_t length);
uint8_t input_byte(struct input *input);
uint16_t input_u16(struct input *input);
uint64_t input_u64(struct input *input);

/* `limit` is 1 to 256. */
uint32_t input_below(struct input *input, uint32_t limit);

/* True for one byte in eight. */
bool input_is_odd(struct input *input);

/* Mostly `usual`; else a value beside it, a window or a wrap away from it, or any at all. */
uint64_t input_near(struct input *input, uint64_t usual);

/* From a microsecond to half a minute. */
uint64_t input_time(struct input *input);

/* Writes a list of settings for a QP, none by default. `text` has MRC_SETTINGS_BYTES. */
void input_settings(struct input *input, char *text);
