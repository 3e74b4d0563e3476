/* Expressions and conditions. Values are new references, or NULL with an error. */
#pragma once

#include "conform/run/syntax.h"

struct scope {
	json_t *keys; /* of the procedure that is running, or NULL */
	json_t *variables;
	json_t *subject; /* what `.` is, or NULL */
	int64_t mtu;
};

struct function {
	const char *name;
	unsigned least;
	unsigned most;
	bool of_subject; /* the first argument may be left out */
	json_t *(*call)(const struct scope *scope, json_t *arguments);
};

const struct function *function_find(const char *name, unsigned arguments);

json_t *evaluate(const struct scope *scope, const struct expression *expression);
json_t *arithmetic(char sign, const json_t *left, const json_t *right);

/* A record of the words' keys and values. */
json_t *evaluate_keys(const struct scope *scope, const struct word *words);

/* These return 1, 0 or an error. */
int evaluate_truth(const struct scope *scope, const struct expression *expression);
int conditions_hold(const struct scope *scope, const struct word *conditions, json_t *subject);

/* Fails, with what was expected and what was seen, unless it holds. `subject` may be NULL. */
int condition_assert(const struct scope *scope, const struct word *condition, json_t *subject);

/* Whether this is a condition such as `ack`, `hrnr|brnr` or `!nak`. */
bool are_kinds(const char *text);
