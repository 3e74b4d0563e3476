/* Owns what is parsed, and joins calls to procedures. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "conform/run/syntax.h"

#define FILE_MAX (4 * MIB)

struct allocation {
	struct allocation *next;
	max_align_t memory[];
};

void library_init(struct library *library)
{
	*library = (struct library){.parameters = json_object(), .constants = json_array()};
}

void library_free(struct library *library)
{
	while (library->allocations) {
		struct allocation *allocation = library->allocations;

		library->allocations = allocation->next;
		free(allocation);
	}
	json_decref(library->parameters);
	json_decref(library->constants);
}

void *library_allocate(struct library *library, size_t size)
{
	struct allocation *allocation = allocate(sizeof(*allocation) + size);

	allocation->next = library->allocations;
	library->allocations = allocation;
	return allocation->memory;
}

char *library_copy(struct library *library, const char *text, size_t length)
{
	return memcpy(library_allocate(library, length + 1), text, length);
}

json_t *library_keep(struct library *library, json_t *value)
{
	json_array_append_new(library->constants, value);
	return value;
}

int library_parse_file(struct library *library, const char *path)
{
	FILE *file = fopen(path, "re");

	if (!file)
		return FAIL_ERRNO("cannot open %s", path);

	char *text = allocate(FILE_MAX + 1);
	size_t length = fread(text, 1, FILE_MAX, file);
	int result;

	if (ferror(file))
		result = FAIL_ERRNO("cannot read %s", path);
	else if (length == FILE_MAX || strlen(text) != length)
		result = FAIL(EINVAL, "%s is not a script: it is not text, or is over 4 MiB", path);
	else
		result = library_parse(library, path, text, false);
	free(text);
	fclose(file);
	return result;
}

/* The file's own, or else the first that was parsed. */
static const struct procedure *find_procedure(const struct library *library,
					      const struct statement *call)
{
	const struct procedure *found = NULL;

	for (const struct procedure *p = library->procedures; p; p = p->next) {
		if (strcmp(p->name, call->name) != 0)
			continue;
		if (p->place.file == call->place.file)
			return p;
		found = p;
	}
	return found;
}

static int link_call(const struct library *library, struct statement *call)
{
	call->procedure = find_procedure(library, call);
	if (!call->procedure)
		return FAIL(EINVAL, "%s:%u: there is no statement or procedure '%s'",
			    call->place.file, call->place.line, call->name);
	for (const struct word *word = call->words; word; word = word->next) {
		if (!find_key(call->procedure->keys, word->key))
			return FAIL(EINVAL, "%s:%u: %s has no key '%s'", call->place.file,
				    call->place.line, call->name, word->key);
	}
	return 0;
}

static int link_block(const struct library *library, struct statement *block)
{
	for (struct statement *s = block; s; s = s->next) {
		if ((!s->command && link_call(library, s)) || link_block(library, s->body) ||
		    link_block(library, s->otherwise))
			return -EINVAL;
	}
	return 0;
}

int library_link(struct library *library)
{
	for (struct procedure *p = library->procedures; p; p = p->next) {
		if (link_block(library, p->body))
			return -EINVAL;
	}
	for (struct test_case *c = library->cases; c; c = c->next) {
		if (link_block(library, c->body))
			return -EINVAL;
	}
	return 0;
}
