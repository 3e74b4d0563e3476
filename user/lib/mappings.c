#include "lib/mappings.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>

bool mappings_open(struct mappings *mappings, struct span wanted)
{
	*mappings = (struct mappings){.file = fopen(MAPPINGS_PATH, "re"), .wanted = wanted};
	return mappings->file;
}

/* Takes the character after the number too. */
static uint64_t take_number(char **text, int base)
{
	uint64_t number = strtoull(*text, text, base);

	*text += **text != '\0';
	return number;
}

static bool starts_with(const char *text, const char *start)
{
	return !strncmp(text, start, strlen(start));
}

/* The rest of a line is like "rw-p 00001000 00:0f 1234   [heap]". */
static void parse_details(char *text, struct mapping *mapping)
{
	const char *flags = text;

	if (strlen(text) < sizeof("rwxp"))
		return;
	mapping->protection = (flags[0] == 'r' ? PROT_READ : 0) |
			      (flags[1] == 'w' ? PROT_WRITE : 0) |
			      (flags[2] == 'x' ? PROT_EXEC : 0);
	mapping->is_shared = flags[3] == 's';
	text += sizeof("rwxp");
	mapping->offset = take_number(&text, 16);

	uint32_t major = (uint32_t)take_number(&text, 16);

	mapping->device = makedev(major, (uint32_t)take_number(&text, 16));
	mapping->inode = take_number(&text, 10);
	text += strspn(text, " \n");
	mapping->is_anonymous = !mapping->inode && (!*text || starts_with(text, "[heap]") ||
						    starts_with(text, "[anon:"));
}

bool mappings_next(struct mappings *mappings, struct mapping *mapping)
{
	while (span_length(mappings->wanted) &&
	       getline(&mappings->line, &mappings->capacity, mappings->file) > 0) {
		char *text = mappings->line;

		*mapping = (struct mapping){.span.start = take_number(&text, 16)};
		mapping->span.end = take_number(&text, 16);

		bool is_wanted = span_overlaps(mapping->span, mappings->wanted);

		mappings->wanted.start = MAX(mappings->wanted.start, mapping->span.end);
		if (is_wanted) {
			parse_details(text, mapping);
			return true;
		}
	}
	mappings->has_failed = span_length(mappings->wanted) && !feof(mappings->file);
	return false;
}

bool mappings_close(struct mappings *mappings)
{
	free(mappings->line);
	fclose(mappings->file);
	return !mappings->has_failed;
}
