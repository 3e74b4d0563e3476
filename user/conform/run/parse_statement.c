/* One statement, by the form that its command gives. */
#include <string.h>

#include "conform/run/commands.h"
#include "conform/run/packet.h"

bool is_listed(const char *list, const char *word)
{
	size_t length = strlen(word);

	while (list && *list) {
		size_t listed = strcspn(list, " ");

		if (listed == length && !strncmp(list, word, length))
			return true;
		list += listed + (list[listed] == ' ');
	}
	return false;
}

const struct word *find_key(const struct word *words, const char *key)
{
	while (words && (!words->key || strcmp(words->key, key) != 0))
		words = words->next;
	return words;
}

static struct word *parse_key(struct library *library, const char *text)
{
	size_t length = name_length(text);

	if (!length || text[length] != '=' || text[length + 1] == '=') {
		error_set("expected KEY=VALUE, not '%s'", text);
		return NULL;
	}
	return parse_condition(library, text);
}

int parse_keys(struct library *library, const char *text, struct word **keys)
{
	const char *word;
	int more;

	while ((more = next_word(library, &text, &word)) > 0) {
		struct word *key = parse_key(library, word);

		if (!key)
			return -EINVAL;
		append_word(keys, key);
	}
	return more;
}

static int take_name(struct library *library, const char **rest, const char *after,
		     const char **name)
{
	if (next_word(library, rest, name) <= 0 || name_length(*name) != strlen(*name))
		return FAIL(EINVAL, "expected a name after '%s'", after);
	return 0;
}

/* A misspelt field would match nothing, and so pass `quiet`. */
static int check_field(const struct word *word)
{
	if (word->key && !is_packet_field(word->key))
		return FAIL(EINVAL, "packets have no field '%s'", word->key);
	if (!word->key && word->value && word->value->type == EXPRESSION_NAME)
		return FAIL(EINVAL, "'%s' is no kind of packet", word->text);
	return 0;
}

static struct word *parse_bare(struct library *library, const char *text)
{
	struct word *word = library_allocate(library, sizeof(*word));

	word->text = text;
	word->value = parse_expression(library, text);
	return word->value ? word : NULL;
}

static int add_word(struct library *library, struct statement *statement, const char *text)
{
	const struct command *command = statement->command;
	enum form form = statement->name ? FORM_KEYS : command->form;
	char *key = library_copy(library, text, name_length(text));
	bool option =
		!statement->name && is_listed(command->options, key) && text[strlen(key)] == '=';
	struct word *word;

	if (form == FORM_EXPRESSIONS)
		word = parse_bare(library, text);
	else if (form == FORM_FILTER && !option)
		word = parse_condition(library, text);
	else
		word = parse_key(library, text);
	if (!word)
		return -EINVAL;
	if (!option && form == FORM_FILTER && check_field(word))
		return -EINVAL;
	if (!option && (form == FORM_PACKET || form == FORM_SERVE) && !is_settable_field(key))
		return FAIL(EINVAL, "%s takes no '%s'", command->name, key);
	if (!option && form == FORM_OPTIONS)
		return FAIL(EINVAL, "%s takes no '%s'", command->name, key);
	append_word(option || form == FORM_SERVE ? &statement->options : &statement->words, word);
	return 0;
}

static int parse_assertions(struct library *library, struct statement *statement, const char *rest)
{
	const char *text;
	int more;

	while ((more = next_word(library, &rest, &text)) > 0) {
		struct word *word = parse_condition(library, text);

		if (!word || (statement->command->form == FORM_FILTER && check_field(word)))
			return -EINVAL;
		append_word(&statement->assertions, word);
	}
	return more || statement->assertions ? more : FAIL(EINVAL, "nothing follows '=>'");
}

static int parse_words(struct library *library, struct statement *statement, const char *rest)
{
	const struct command *command = statement->command;
	const char *text;
	int result;

	while ((result = next_word(library, &rest, &text)) > 0) {
		bool asserts = !strcmp(text, "=>");

		if ((asserts || !strcmp(text, "as")) && !command->gives)
			return FAIL(EINVAL, "%s gives nothing for '%s'", command->name, text);
		if (asserts)
			return parse_assertions(library, statement, rest);
		if (!strcmp(text, "as"))
			result = take_name(library, &rest, text, &statement->binding);
		else if (command->form == FORM_SERVE && !statement->name && !strcmp(text, "target"))
			result = take_name(library, &rest, text, &statement->name);
		else
			result = add_word(library, statement, text);
		if (result)
			break;
	}
	return result;
}

static int parse_operand(struct library *library, struct statement *statement, const char *text)
{
	statement->operand = parse_expression(library, text);
	return statement->operand ? 0 : -EINVAL;
}

static int parse_arguments(struct library *library, struct statement *statement, const char *rest)
{
	const char *name = statement->command->name;
	const char *word;

	switch (statement->command->form) {
	case FORM_NOTHING:
		return *rest ? FAIL(EINVAL, "nothing may follow %s", name) : 0;
	case FORM_TEXT:
		statement->operand = (*rest == '"' ? parse_expression : parse_text)(library, rest);
		return statement->operand ? 0 : -EINVAL;
	case FORM_EXPRESSION:
		return parse_operand(library, statement, rest);
	case FORM_LOOP:
		if (take_name(library, &rest, name, &statement->name) ||
		    next_word(library, &rest, &word) <= 0 || strcmp(word, "in") != 0)
			return FAIL(EINVAL, "expected for NAME in LIST");
		return parse_operand(library, statement, rest);
	case FORM_PACKET:
		if (next_word(library, &rest, &word) <= 0)
			return FAIL(EINVAL, "expected a packet or its kind after %s", name);
		return parse_operand(library, statement, word)
			       ? -EINVAL
			       : parse_words(library, statement, rest);
	case FORM_VERB:
		return take_name(library, &rest, name, &statement->name)
			       ? -EINVAL
			       : parse_words(library, statement, rest);
	case FORM_EXPRESSIONS:
		if (parse_words(library, statement, rest))
			return -EINVAL;
		if (!statement->words || (statement->assertions && statement->words->next))
			return FAIL(EINVAL, "expected conditions, or one value and '=>'");
		return 0;
	default:
		return parse_words(library, statement, rest);
	}
}

int parse_statement(struct library *library, struct statement *statement)
{
	const char *text = statement->place.text;
	size_t length = strcspn(text, " \t");
	const char *name = library_copy(library, text, length);
	const char *rest = text + length + strspn(text + length, " \t");

	statement->command = command_find(name);
	if (statement->command)
		return parse_arguments(library, statement, rest);
	statement->name = name;
	if (!parse_keys(library, rest, &statement->words))
		return 0;
	return FAIL(EINVAL, "'%s' is no statement, and as a call: %s", name, error_message());
}
