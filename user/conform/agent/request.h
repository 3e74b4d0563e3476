/*
 * One line from the tester, and its answer. The first failure stands, and after it the readers give
 * harmless values, so a verb reads all of its keys and then asks request_is_sound() once.
 */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LINE_BYTES 16384
#define ANSWER_BYTES 65536
#define MAX_KEYS 48

#define BAD_LINE EBADMSG
#define OVER_LIMIT EDQUOT

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define FORMATS(index) __attribute__((format(printf, index, (index) + 1)))

struct request {
	const char *verb;
	struct key {
		const char *name;
		char *value;
		bool was_read;
	} keys[MAX_KEYS];
	size_t key_count;
	bool has_failed;
	size_t answer_length;
	char answer[ANSWER_BYTES];
};

/* Tables of these end with a NULL name. */
struct word {
	const char *name;
	int value;
};

/* Cuts `line` up in place, and starts the answer as "ok". */
void request_parse(struct request *request, char *line, size_t length);

bool request_has(struct request *request, const char *key);

/* NULL if the key is absent. The caller may cut the value up. */
char *request_value(struct request *request, const char *key);
const char *request_text(struct request *request, const char *key, const char *fallback);
uint64_t request_number(struct request *request, const char *key, uint64_t fallback, uint64_t max);
bool request_switch(struct request *request, const char *key, bool fallback);
int request_word(struct request *request, const char *key, int fallback, const struct word *words);
unsigned int request_access(struct request *request);

/* A number whose maximum is the agent's limit, and not the width of a field. */
uint32_t request_amount(struct request *request, const char *key, uint32_t fallback,
			uint32_t limit);

/* For a part of the value of `key`. */
uint64_t request_parse_number(struct request *request, const char *key, const char *text,
			      uint64_t max);

/* Whether nothing has failed, and every key has been read. */
bool request_is_sound(struct request *request);

void request_answer(struct request *request, const char *format, ...) FORMATS(2);
void request_fail(struct request *request, int error, const char *format, ...) FORMATS(3);

/* Whether `result`, from that call of verbs, is a success. If not, the request fails. */
bool request_check(struct request *request, const char *call, int result);

const char *word_name(const struct word *words, int value);
