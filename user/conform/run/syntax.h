/* Scripts, parsed. All of it belongs to the library, and does not change while cases run. */
#pragma once

#include "conform/run/value.h"

#define NESTING_MAX 64
#define OPERANDS_MAX 256

enum expression_type {
	EXPRESSION_CONSTANT,
	EXPRESSION_NAME,
	EXPRESSION_SUBJECT,
	EXPRESSION_TEXT, /* its operands, joined */
	EXPRESSION_LIST,
	EXPRESSION_CALL,
	EXPRESSION_FIELD,
	EXPRESSION_INDEX,
	EXPRESSION_FILTER,
	EXPRESSION_NOT,
	EXPRESSION_CHOICE,
	EXPRESSION_EITHER,
	EXPRESSION_BOTH,
	EXPRESSION_COMPARE,
	EXPRESSION_UNION,
	EXPRESSION_RANGE,
	EXPRESSION_ARITHMETIC, /* named by its operator */
};

struct expression {
	enum expression_type type;
	enum comparison comparison;
	const char *name;
	json_t *constant;
	const struct function *function;
	struct word *conditions;
	struct expression *operands;
	struct expression *next; /* among its parent's operands */
};

/* `key=value`, a comparison with a field, kinds of packet (no value), or an expression (no key). */
struct word {
	const char *text;
	const char *key;
	enum comparison comparison;
	struct expression *value;
	struct word *next;
};

struct place {
	const char *file;
	unsigned line;
	const char *text;
};

struct statement {
	struct place place;
	const struct command *command; /* NULL for a call */
	const char *name; /* of the procedure, the loop's variable or the agent's verb */
	const struct procedure *procedure;
	struct expression *operand;
	struct word *words;
	struct word *options; /* the statement's own keys */
	const char *binding;
	struct word *assertions;
	struct statement *body;
	struct statement *otherwise;
	struct statement *next;
};

struct procedure {
	struct place place;
	const char *name;
	struct word *keys;
	struct statement *body;
	struct procedure *next;
};

struct test_case {
	struct place place;
	const char *name;
	const char *title;
	const char *level;
	const char *optional;
	json_t *sections;
	json_t *shows;
	bool alone;
	bool built_in;
	struct statement *body;
	struct test_case *next;
};

struct library {
	struct test_case *cases;
	struct procedure *procedures;
	json_t *parameters;
	json_t *constants;
	struct allocation *allocations;
};

struct built_in_file {
	const char *name;
	const unsigned char *text;
};

/* Made from user/conform/cases by run.mk. The last has no name. */
extern const struct built_in_file built_in_files[];

void library_init(struct library *library);
void library_free(struct library *library);
void *library_allocate(struct library *library, size_t size);
char *library_copy(struct library *library, const char *text, size_t length);
json_t *library_keep(struct library *library, json_t *value);

/* Errors begin with the file and line. */
int library_parse(struct library *library, const char *file, const char *text, bool built_in);
int library_parse_file(struct library *library, const char *path);
/* Finds the procedure of each call, once all files are parsed. */
int library_link(struct library *library);

/* Returns 1 with the next word of `*text`, which it moves on, or 0 at the end, or an error. */
int next_word(struct library *library, const char **text, const char **word);
size_t name_length(const char *text);

/* These return NULL on an error. */
struct expression *parse_expression(struct library *library, const char *text);
struct expression *parse_text(struct library *library, const char *text);
struct word *parse_condition(struct library *library, const char *text);

/* All of a statement but its body. */
int parse_statement(struct library *library, struct statement *statement);
/* Words that are all `key=value`. */
int parse_keys(struct library *library, const char *text, struct word **keys);

void append_word(struct word **list, struct word *word);
const struct word *find_key(const struct word *words, const char *key);

/* Whether `word` is in `list`, whose words are parted by spaces. */
bool is_listed(const char *list, const char *word);
