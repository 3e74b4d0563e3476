/* A file's lines, as cases, procedures, parameters and blocks. */
#include <string.h>

#include "conform/run/commands.h"

struct reader {
	struct library *library;
	const char *unread;
	unsigned lines_read;
	struct place place;
	const char *keyword; /* empty at the end of the file */
	const char *rest;
	unsigned depth;
	unsigned loops;
	bool built_in;
};

/* Adds a line to `line`, without its comment or outer spaces. Returns the new length. */
static size_t read_line(struct reader *reader, char *line, size_t length)
{
	const char *at = reader->unread + strspn(reader->unread, " \t");
	bool quoted = false;

	for (; *at && *at != '\n' && (quoted || *at != '#'); at++) {
		quoted ^= *at == '"';
		line[length++] = *at;
	}
	while (length && strchr(" \t\r", line[length - 1]))
		length--;
	at += strcspn(at, "\n");
	reader->unread = at + (*at == '\n');
	reader->lines_read++;
	return length;
}

static int advance(struct reader *reader)
{
	char line[4096];
	size_t length = 0;

	while (*reader->unread) {
		if (!length)
			reader->place.line = reader->lines_read + 1;
		if (length + strcspn(reader->unread, "\n") >= sizeof(line))
			return FAIL(EINVAL, "the line is too long");
		length = read_line(reader, line, length);
		if (length && line[length - 1] != '\\')
			break;
		length -= length != 0;
	}

	const char *text = library_copy(reader->library, line, length);
	json_auto_t *valid = json_string(text);

	length = strcspn(text, " \t");
	reader->place.text = text;
	reader->keyword = library_copy(reader->library, text, length);
	reader->rest = text + length + strspn(text + length, " \t");
	return valid ? 0 : FAIL(EINVAL, "the line is not UTF-8");
}

static bool is_at(const struct reader *reader, const char *keywords)
{
	return is_listed(keywords, reader->keyword);
}

static int read_block(struct reader *reader, struct statement **block);

static int read_end(struct reader *reader, const struct place *opened)
{
	if (is_at(reader, "end") && !*reader->rest)
		return advance(reader);
	reader->place.line = opened->line;
	return FAIL(EINVAL, "this has no 'end'");
}

static int read_statement(struct reader *reader, struct statement **made);

static int read_body(struct reader *reader, struct statement *statement)
{
	bool loop = statement->command->block == BLOCK_LOOP;

	if (++reader->depth > NESTING_MAX)
		return FAIL(EINVAL, "blocks nest too deeply");
	reader->loops += loop;

	int result = read_block(reader, &statement->body);

	if (!result && !loop && is_at(reader, "elif")) {
		result = read_statement(reader, &statement->otherwise);
	} else if (!result) {
		if (!loop && is_at(reader, "else") && !*reader->rest &&
		    (advance(reader) || read_block(reader, &statement->otherwise)))
			return -EINVAL;
		result = read_end(reader, &statement->place);
	}
	reader->loops -= loop;
	reader->depth--;
	return result;
}

static int read_statement(struct reader *reader, struct statement **made)
{
	struct statement *statement = library_allocate(reader->library, sizeof(*statement));

	*made = statement;
	statement->place = reader->place;
	if (is_at(reader, "break") && !reader->loops)
		return FAIL(EINVAL, "break is outside any loop");
	if (parse_statement(reader->library, statement) || advance(reader))
		return -EINVAL;
	return statement->command && statement->command->block ? read_body(reader, statement) : 0;
}

static int read_block(struct reader *reader, struct statement **block)
{
	for (; *reader->keyword && !is_at(reader, "case proc param end else elif");
	     block = &(*block)->next) {
		if (read_statement(reader, block))
			return -EINVAL;
	}
	return 0;
}

static void add_words(json_t *list, const char *text)
{
	while (*text) {
		size_t length = strcspn(text, " \t");

		json_array_append_new(list, json_stringn(text, length));
		text += length + strspn(text + length, " \t");
	}
}

static int read_header(struct reader *reader, struct test_case *test)
{
	while (is_at(reader, "title section level shows optional alone")) {
		if (is_at(reader, "alone"))
			test->alone = true;
		else if (!*reader->rest)
			return FAIL(EINVAL, "%s needs a value", reader->keyword);
		else if (is_at(reader, "title"))
			test->title = reader->rest;
		else if (is_at(reader, "optional"))
			test->optional = reader->rest;
		else if (is_at(reader, "section shows"))
			add_words(is_at(reader, "shows") ? test->shows : test->sections,
				  reader->rest);
		else if (is_listed("MUST should may", reader->rest))
			test->level = reader->rest;
		else
			return FAIL(EINVAL, "the level is MUST, should or may");
		if (advance(reader))
			return -EINVAL;
	}
	return 0;
}

static int read_case(struct reader *reader)
{
	struct test_case *test = library_allocate(reader->library, sizeof(*test));
	struct test_case **tail = &reader->library->cases;
	const char *name = reader->rest;

	*test = (struct test_case){
		.place = reader->place,
		.name = name,
		.sections = library_keep(reader->library, json_array()),
		.shows = library_keep(reader->library, json_array()),
		.built_in = reader->built_in,
	};
	if (!*name || strpbrk(name, " \t/*?[") || *name == '.')
		return FAIL(EINVAL, "a case needs a name of one word, which can name a file");
	for (; *tail; tail = &(*tail)->next) {
		if ((*tail)->built_in == test->built_in && !strcmp((*tail)->name, name))
			return FAIL(EINVAL, "there is already a case %s, at %s:%u", name,
				    (*tail)->place.file, (*tail)->place.line);
	}
	*tail = test;
	if (advance(reader) || read_header(reader, test) || read_block(reader, &test->body))
		return -EINVAL;
	if (test->title && test->level && json_array_size(test->sections) && test->body)
		return 0;
	reader->place.line = test->place.line;
	return FAIL(EINVAL, "a case needs a title, a section and a level, and then statements");
}

static int read_procedure(struct reader *reader)
{
	struct library *library = reader->library;
	struct procedure *procedure = library_allocate(library, sizeof(*procedure));
	const char *rest = reader->rest;

	procedure->place = reader->place;
	if (next_word(library, &rest, &procedure->name) <= 0 || command_find(procedure->name) ||
	    strchr(procedure->name, '='))
		return FAIL(EINVAL, "a procedure needs a name that no statement has");
	for (const struct procedure *p = library->procedures; p; p = p->next) {
		if (p->place.file == reader->place.file && !strcmp(p->name, procedure->name))
			return FAIL(EINVAL, "there is already a procedure %s", p->name);
	}
	procedure->next = library->procedures;
	library->procedures = procedure;
	if (parse_keys(library, rest, &procedure->keys) || advance(reader) ||
	    read_block(reader, &procedure->body))
		return -EINVAL;
	return read_end(reader, &procedure->place);
}

static int read_parameters(struct reader *reader)
{
	json_t *parameters = reader->library->parameters;
	struct scope scope = {0};
	struct word *keys = NULL;

	if (parse_keys(reader->library, reader->rest, &keys))
		return -EINVAL;
	for (const struct word *key = keys; key; key = key->next) {
		json_auto_t *value = evaluate(&scope, key->value);
		const json_t *earlier = json_object_get(parameters, key->key);

		if (!value)
			return -EINVAL;
		if (earlier && value_compare(earlier, COMPARE_EQUAL, value) != 1)
			return FAIL(EINVAL, "%s already has the default %s", key->key,
				    value_show(earlier).text);
		json_object_set(parameters, key->key, value);
	}
	return advance(reader);
}

int library_parse(struct library *library, const char *file, const char *text, bool built_in)
{
	struct reader reader = {
		.library = library,
		.unread = text,
		.place.file = file,
		.built_in = built_in,
	};
	int result = advance(&reader);

	while (!result && *reader.keyword) {
		if (is_at(&reader, "case"))
			result = read_case(&reader);
		else if (is_at(&reader, "proc"))
			result = read_procedure(&reader);
		else if (is_at(&reader, "param"))
			result = read_parameters(&reader);
		else
			result = FAIL(EINVAL, "expected case, proc or param, not '%s'",
				      reader.keyword);
	}
	return result ? FAIL(EINVAL, "%s:%u: %s", file, reader.place.line, error_message()) : 0;
}
