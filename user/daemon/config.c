#include "daemon/config.h"

#include <ctype.h>
#include <ini.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"

#define MAX_FILE_BYTES MIB
#define MAX_LINE_BYTES (64 * 1024)
#define MAX_HEADING 50 /* inih cuts a longer one short, silently */
#define MAX_KEY 80
#define FORMAT "1"
#define BLANKS " \t"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"

/* Only Debian's inih has this. Elsewhere, lines are as long as its builder chose. */
extern int ini_max_line __attribute__((weak)); /* NOLINT(readability-redundant-declaration) */

struct parser {
	struct config *config;
	const char *rest;
	struct config_entry entry; /* of the current line */
	char profile[CONFIG_MAX_NAME + 1];
	bool is_at_heading;
	int error;
};

void config_init(struct config *config)
{
	*config = (struct config){.entries = STAILQ_HEAD_INITIALIZER(config->entries)};
}

void config_free(struct config *config)
{
	for (struct config_entry *entry = STAILQ_FIRST(&config->entries), *next; entry;
	     entry = next) {
		next = STAILQ_NEXT(entry, link);
		free(entry);
	}
	config_init(config);
}

bool config_is_name(const char *text)
{
	size_t length = 0;

	while (isalnum((unsigned char)text[length]) || text[length] == '_' || text[length] == '-')
		length++;
	return length && length <= CONFIG_MAX_NAME && !text[length];
}

/* Returns the copy, and moves `*space` past it. */
static char *store(char **space, const char *text, bool in_lower_case)
{
	char *copy = *space;

	do {
		*(*space)++ = (char)(in_lower_case ? tolower((unsigned char)*text) : *text);
	} while (*text++);
	return copy;
}

int config_add(struct config *config, const struct config_entry *entry)
{
	struct config_entry *copy = malloc(sizeof(*copy) + strlen(entry->profile) +
					   strlen(entry->key) + strlen(entry->value) + 3);

	if (!copy)
		return FAIL(ENOMEM, "there is no memory for the configuration");

	char *space = (char *)(copy + 1);

	*copy = *entry;
	copy->profile = store(&space, entry->profile, true);
	copy->key = store(&space, entry->key, true);
	copy->value = store(&space, entry->value, false);
	STAILQ_INSERT_TAIL(&config->entries, copy, link);
	return 0;
}

static const struct config_entry *find_from(const struct config *config, enum config_source source,
					    const char *profile, const char *key)
{
	const struct config_entry *entry;
	const struct config_entry *last = NULL;

	STAILQ_FOREACH(entry, &config->entries, link)
	{
		if (entry->source == source && !strcasecmp(entry->key, key) &&
		    !strcasecmp(entry->profile, profile))
			last = entry;
	}
	return last;
}

const struct config_entry *config_find(const struct config *config, const char *profile,
				       const char *key)
{
	const struct config_entry *entry = NULL;

	for (uint32_t source = CONFIG_SOURCES; !entry && source--;)
		entry = find_from(config, source, profile, key);
	return entry;
}

bool config_mentions(const struct config *config, const char *profile)
{
	const struct config_entry *entry;

	STAILQ_FOREACH(entry, &config->entries, link)
	{
		if (entry->source != CONFIG_SHIPPED && !strcmp(entry->profile, profile))
			return true;
	}
	return false;
}

int config_blame(const struct config_entry *entry, int error)
{
	if (entry->source == CONFIG_FILE)
		error_set("%s:%u: %s", entry->file, entry->line, error_message());
	else if (*entry->profile)
		error_set("profile %s: %s", entry->profile, error_message());
	return error;
}

int config_set(struct config *config, const char *assignment)
{
	struct config_entry entry = {.source = CONFIG_COMMAND_LINE, .profile = ""};
	size_t length = strcspn(assignment, "=");
	char key[CONFIG_MAX_NAME + 1 + MAX_KEY];

	snprintf(key, sizeof(key), "%.*s", (int)length, assignment);

	char *dot = strchr(key, '.');

	entry.key = dot ? dot + 1 : key;
	if (!assignment[length] || !*entry.key || dot == key)
		return FAIL(EINVAL, "a setting is written KEY=VALUE, not '%s'", assignment);
	if (dot) {
		*dot = '\0';
		entry.profile = key;
	}
	entry.value = assignment + length + 1;
	return config_add(config, &entry);
}

int config_set_default_profile(struct config *config, const char *name)
{
	return config_add(config, &(struct config_entry){.source = CONFIG_COMMAND_LINE,
							 .profile = "",
							 .key = "default_profile",
							 .value = name});
}

/* Takes the blanks from both ends, and then a pair of quotes. */
static char *trim(char *text)
{
	text += strspn(text, BLANKS);

	size_t length = strlen(text);

	while (length && isblank((unsigned char)text[length - 1]))
		text[--length] = '\0';
	if (length < 2 || !strchr("\"'", text[0]) || text[length - 1] != text[0])
		return text;
	text[length - 1] = '\0';
	return text + 1;
}

static int begin_section(struct parser *parser, const char *heading)
{
	char copy[MAX_HEADING + 1];

	snprintf(copy, sizeof(copy), "%s", heading);

	char *name = trim(copy);
	const char *kind = strsep(&name, BLANKS);

	name = name ? trim(name) : "";
	if (strcasecmp(kind, *name ? "profile" : "daemon") != 0)
		return FAIL(EINVAL, "a section is [daemon] or [profile NAME], not [%s]", heading);
	if (*name && !config_is_name(name))
		return FAIL(EINVAL, "a profile's name is " CONFIG_NAME_RULE ", not '%s'", name);
	snprintf(parser->profile, sizeof(parser->profile), "%s", name);

	const struct config_entry *earlier = find_from(parser->config, CONFIG_FILE, name, "");

	if (earlier)
		return FAIL(EINVAL, "[%s] began on line %u already; join the two sections", heading,
			    earlier->line);
	parser->entry.key = parser->entry.value = "";
	return config_add(parser->config, &parser->entry);
}

static int add_value(struct parser *parser, const char *name, char *value)
{
	char key[MAX_KEY];

	snprintf(key, sizeof(key), "%s", name);
	for (char *dash = key; (dash = strchr(dash, '-'));)
		*dash = '_';
	value = trim(value);
	if (!*key)
		return FAIL(EINVAL, "a line is written KEY = VALUE, and this one has no key");
	if (!*value)
		return FAIL(EINVAL, "%s has no value; give it one, or remove the line", name);
	if (strchr("\"'", *value))
		return FAIL(EINVAL,
			    "the quote in %.60s is not closed; a # or ; after a blank starts a "
			    "comment, even between quotes",
			    value);
	if (!*parser->profile && !strcasecmp(key, "format") && strcmp(value, FORMAT) != 0)
		return FAIL(EINVAL, "this mroced reads format " FORMAT ", not '%s'; upgrade it",
			    value);

	/* The lines of a list add up. */
	bool is_list = !strcasecmp(key, "prefixes") || !strcasecmp(key, "iface");
	const struct config_entry *earlier =
		is_list ? NULL : find_from(parser->config, CONFIG_FILE, parser->profile, key);
	struct config_entry entry = parser->entry;

	if (earlier)
		return FAIL(EINVAL, "%s was set on line %u already; remove one of the two", name,
			    earlier->line);
	entry.key = key;
	entry.value = value;
	return config_add(parser->config, &entry);
}

static int on_pair(void *context, const char *section, const char *name, const char *value)
{
	struct parser *parser = context;

	/* The value lies in the buffer that next_line() filled, so it can be changed. */
	parser->error = parser->is_at_heading ? begin_section(parser, section)
					      : add_value(parser, name, (char *)value);
	parser->is_at_heading = false;
	return !parser->error;
}

/* Up to a comment, and without the blanks at the end. */
static size_t content_length(const char *line, size_t length)
{
	size_t end = 0;

	for (size_t i = 0; i < length; i++) {
		if ((line[i] == '#' || line[i] == ';') &&
		    (!i || isblank((unsigned char)line[i - 1])))
			break;
		if (!isblank((unsigned char)line[i]))
			end = i + 1;
	}
	return end;
}

/* Refuses what inih would misread, or would refuse without saying why. */
static int check_line(const char *line, size_t length, size_t limit)
{
	if (length > limit)
		return FAIL(EINVAL, "the line has more than %zu characters; divide it", limit);
	if (*line == '[' && (strchr(line, ']') != line + length - 1 || length > MAX_HEADING))
		return FAIL(EINVAL,
			    "a heading is [daemon] or [profile NAME] on a line of its own, with a "
			    "name of " CONFIG_NAME_RULE "; not '%.60s'",
			    line);
	if (*line && *line != '[' && !strchr(line, '=') && !strstr(line, ": "))
		return FAIL(EINVAL, "a line is written KEY = VALUE, not '%.60s'", line);
	return 0;
}

/*
 * Gives inih lines with no indentation, which it would take as continuing a value, and no
 * comments. It tells only of keys, so a made-up one follows each heading.
 */
static char *next_line(char *line, int capacity, void *context)
{
	struct parser *parser = context;

	if (parser->is_at_heading)
		return memcpy(line, "=", sizeof("="));
	if (parser->error || !*parser->rest)
		return NULL;

	const char *start = parser->rest + strspn(parser->rest, BLANKS);
	const char *end = start + strcspn(start, "\r\n");
	size_t length = content_length(start, (size_t)(end - start));

	parser->rest = end + (!strncmp(end, "\r\n", 2) ? 2 : *end != '\0');
	parser->entry.line++;
	snprintf(line, (size_t)capacity, "%.*s", (int)length, start);
	parser->error = check_line(line, length, (size_t)capacity - 2);
	parser->is_at_heading = *line == '[';
	return parser->error ? NULL : line;
}

static int parse(struct config *config, char *text)
{
	struct parser parser = {
		.config = config,
		.rest = text,
		.entry = {.source = CONFIG_FILE, .file = config->file, .profile = parser.profile},
	};

	if (!strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)))
		parser.rest += strlen(BYTE_ORDER_MARK);
	/* Text that was copied from a web page has these, and no message could show them. */
	for (char *space = text; (space = strstr(space, NO_BREAK_SPACE));)
		memset(space, ' ', strlen(NO_BREAK_SPACE));
	if (&ini_max_line)
		ini_max_line = MAX_LINE_BYTES + 2;
	if (ini_parse_stream(next_line, &parser, on_pair, &parser) && !parser.error)
		return FAIL(EINVAL, "%s is not an INI file", config->file);
	return parser.error ? config_blame(&parser.entry, parser.error) : 0;
}

/* `text` is zeroed, and has room for two bytes more than a file may have. */
static int load(const char *path, char *text)
{
	FILE *file = fopen(path, "re");

	if (!file)
		return FAIL_ERRNO("cannot open the configuration file %s", path);

	size_t length = fread(text, 1, MAX_FILE_BYTES + 1, file);
	int error = ferror(file) ? FAIL_ERRNO("cannot read the configuration file %s", path) : 0;

	fclose(file);
	if (!error && strlen(text) != length)
		return FAIL(EINVAL, "%s has zero bytes in it, as UTF-16 does; save it as UTF-8",
			    path);
	if (!error && length > MAX_FILE_BYTES)
		return FAIL(EFBIG, "%s is larger than the 1 MiB that a configuration can be", path);
	return error;
}

int config_read(struct config *config, const char *path)
{
	if (config->file)
		return FAIL(EINVAL, "there can be only one --config; join %s and %s", config->file,
			    path);
	config->file = path;

	char *text = calloc(1, MAX_FILE_BYTES + 2);
	int error = text ? load(path, text) : FAIL(ENOMEM, "there is no memory to read %s", path);

	if (!error)
		error = parse(config, text);
	free(text);
	return error;
}
