#include "daemon/options.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/channel.h"
#include "base/error.h"
#include "base/group.h"
#include "daemon/door.h"
#include "daemon/privilege.h"

#define HELP_COLUMN 24
#define MAX_NAME 32
#define MAX_INTERFACE_NAME 127 /* an alternative one */

enum value_kind {
	VALUE_TEXT,   /* kept in `field`, as it is */
	VALUE_PATH,   /* the same, and absolute in a file */
	VALUE_SWITCH, /* a bool in `field` */
	VALUE_WORD,   /* given to `parse`, in lower case */
	VALUE_INTERFACES,
};

struct row {
	const char *name; /* its key has _ for - */
	const char *value_name;
	const char *help;
	enum value_kind kind;
	size_t field;
	int (*parse)(struct daemon_options *options, const char *word);
	int (*look_up)(const char *text); /* of a file's text, while its line is known */
};

#define TEXT(member) .kind = VALUE_TEXT, .field = offsetof(struct daemon_options, member)
#define PATH(member) .kind = VALUE_PATH, .field = offsetof(struct daemon_options, member)
#define SWITCH(member) .kind = VALUE_SWITCH, .field = offsetof(struct daemon_options, member)
#define WORD(function) .kind = VALUE_WORD, .parse = (function)

static int parse_wiring(struct daemon_options *options, const char *word)
{
	return wiring_parse(word, &options->wiring);
}

static int parse_datapath(struct daemon_options *options, const char *word)
{
	return datapath_parse(word, &options->datapath);
}

static int parse_engine_cpus(struct daemon_options *options, const char *word)
{
	return placement_parse_cpus(word, &options->engine_cpus);
}

static int parse_xdp_mode(struct daemon_options *options, const char *word)
{
	return modes_parse_xdp(word, &options->modes);
}

static int parse_af_xdp_mode(struct daemon_options *options, const char *word)
{
	return modes_parse_af_xdp(word, &options->modes);
}

static int parse_transmit(struct daemon_options *options, const char *word)
{
	return sending_parse(word, &options->modes.transmit);
}

static int look_up_group(const char *name)
{
	return group_find(name, &(gid_t){0});
}

static int look_up_user(const char *name)
{
	return privilege_find_account(name, &(struct account){0});
}

static const struct row rows[] = {
	{"iface", "IF", "an interface; the first is port 0, and so on", .kind = VALUE_INTERFACES},
	{"wiring", "NAME",
	 "which ports of two hosts a QP pairs:\n"
	 "planes  each with one: as routes say, or else by number\n"
	 "full    each with all that it has a route to\n"
	 "auto    the default: full within a subnet, else planes",
	 WORD(parse_wiring)},
	{"datapath", "NAME",
	 "how packets move:\n"
	 "xdp     needs root and Ethernet; adopts mroce's program\n"
	 "        if the interface has it, or else attaches it\n"
	 "udp     plain sockets; needs no privilege\n"
	 "auto    the default: xdp where it can be, or else udp",
	 WORD(parse_datapath)},
	{"xdp-mode", "NAME", "native, generic, or auto: native where the driver can",
	 WORD(parse_xdp_mode)},
	{"af-xdp-mode", "NAME", "zero-copy, copy, or auto: zero-copy where it can",
	 WORD(parse_af_xdp_mode)},
	{"transmit", "NAME",
	 "how the xdp datapath sends: af_xdp, udp, or auto: bursts\n"
	 "by udp where AF_XDP would copy, and the rest by af_xdp",
	 WORD(parse_transmit)},
	{"strict", NULL,
	 "make it an error to fall back to udp, generic, copy or a\n"
	 "smaller QP MTU; what an option names is no fallback",
	 SWITCH(modes.is_strict)},
	{"engine-cpus", "LIST", "pin the engine threads to these CPUs, as in 2,4-7",
	 WORD(parse_engine_cpus)},
	{"socket", "PATH",
	 "where clients connect; default $MROCE_SOCKET, or else\n" MROCE_DEFAULT_SOCKET,
	 PATH(socket_path)},
	{"socket-group", "GROUP",
	 "who may connect; default the group " DOOR_DEFAULT_GROUP ", or else that\n"
	 "of the user who ran sudo, or else the daemon's own",
	 TEXT(socket_group), .look_up = look_up_group},
	{"user", "USER", "run as this user after set-up", TEXT(user), .look_up = look_up_user},
};

_Static_assert(ARRAY_LENGTH(rows) <= OPTIONS_MAX, "raise OPTIONS_MAX");

struct key {
	char text[MAX_NAME];
};

static struct key key_of(const struct row *row)
{
	struct key key;

	snprintf(key.text, sizeof(key.text), "%s", row->name);
	for (char *dash = key.text; (dash = strchr(dash, '-'));)
		*dash = '_';
	return key;
}

static const struct row *find_row(const char *key)
{
	for (size_t i = 0; i < ARRAY_LENGTH(rows); i++) {
		if (!strcmp(key_of(&rows[i]).text, key))
			return &rows[i];
	}
	return NULL;
}

void options_list(struct option known[OPTIONS_MAX + 1])
{
	for (size_t i = 0; i < ARRAY_LENGTH(rows); i++)
		known[i] = (struct option){
			.name = rows[i].name,
			.has_arg = rows[i].kind == VALUE_SWITCH ? optional_argument
								: required_argument,
			.val = OPTIONS_FIRST_CODE + (int)i,
		};
	known[ARRAY_LENGTH(rows)] = (struct option){0};
}

int options_note(struct config *config, int code, const char *value)
{
	struct key key = key_of(&rows[code - OPTIONS_FIRST_CODE]);

	return config_add(config, &(struct config_entry){.source = CONFIG_COMMAND_LINE,
							 .profile = "",
							 .key = key.text,
							 .value = value ? value : "on"});
}

/* The command line's list takes the place of the file's. */
static bool is_overridden(const struct config *config, const struct config_entry *entry)
{
	return config_find(config, "", entry->key)->source != entry->source;
}

static int add_interface(struct daemon_options *options, const char *name)
{
	if (options->ifname_count == MRC_MAX_PORTS)
		return FAIL(EINVAL,
			    "a daemon serves %d interfaces at most; start another for the rest, "
			    "with its own --socket",
			    MRC_MAX_PORTS);
	options->ifnames[options->ifname_count++] = name;
	return 0;
}

static int check_listed_interface(const struct daemon_options *options, const char *name)
{
	if (strlen(name) > MAX_INTERFACE_NAME || strpbrk(name, "/:;\"'[]"))
		return FAIL(EINVAL, "'%.60s' cannot name an interface; write iface = eth0, eth1",
			    name);
	for (uint32_t i = 0; i < options->ifname_count; i++) {
		if (!strcmp(options->ifnames[i], name))
			return FAIL(EINVAL, "%s is named twice; remove one of the two", name);
	}
	return 0;
}

/* A line of a file is a list. Each name becomes an entry, so that it lasts as long as the rest. */
static int add_listed_interfaces(struct daemon_options *options, struct config *config,
				 const struct config_entry *line)
{
	static const char separators[] = " \t,";
	struct config_entry entry = *line;
	char name[MAX_INTERFACE_NAME + 2];
	int error = 0;

	entry.value = name;
	entry.is_taken = true;
	for (const char *rest = line->value; !error && *(rest += strspn(rest, separators));) {
		size_t length = strcspn(rest, separators);

		snprintf(name, sizeof(name), "%.*s", (int)length, rest);
		rest += length;
		error = check_listed_interface(options, name);
		error = error ? error : config_add(config, &entry);
		error = error ? error
			      : add_interface(options, config_find(config, "", entry.key)->value);
	}
	return error;
}

static int set_switch(bool *field, const struct config_entry *entry)
{
	uint64_t is_on = false;
	int error = quantity_parse(entry->key, entry->value,
				   (struct quantity_range){QUANTITY_SWITCH, 0, 1}, &is_on);

	*field = is_on;
	return error;
}

static int set_word(struct daemon_options *options, const struct row *row,
		    const struct config_entry *entry)
{
	char word[2 * MAX_NAME];

	snprintf(word, sizeof(word), "%s", entry->value);
	for (char *letter = word; *letter; letter++)
		*letter = (char)tolower((unsigned char)*letter);

	int error = row->parse(options, word);

	/* The parsers name the option, and a file has the key. */
	if (error && entry->source == CONFIG_FILE && !strncmp(error_message(), "--", 2))
		error_set("%s", error_message() + 2);
	return error;
}

static int apply(struct daemon_options *options, struct config *config, const struct row *row,
		 const struct config_entry *entry)
{
	void *field = (char *)options + row->field;
	bool is_in_file = entry->source == CONFIG_FILE;

	if (*entry->profile)
		return FAIL(EINVAL, "%s belongs to the daemon; write it under [daemon]",
			    entry->key);
	if (row->kind == VALUE_INTERFACES && is_overridden(config, entry))
		return 0;
	if (row->kind == VALUE_INTERFACES)
		return is_in_file ? add_listed_interfaces(options, config, entry)
				  : add_interface(options, entry->value);
	if (row->kind == VALUE_SWITCH)
		return set_switch(field, entry);
	if (row->kind == VALUE_WORD)
		return set_word(options, row, entry);
	if (row->kind == VALUE_PATH && is_in_file && *entry->value != '/')
		return FAIL(EINVAL, "%s takes a path that starts with /, not '%s'", entry->key,
			    entry->value);
	*(const char **)field = entry->value;
	return row->look_up && is_in_file && !is_overridden(config, entry)
		       ? row->look_up(entry->value)
		       : 0;
}

int options_take(struct daemon_options *options, struct config *config)
{
	struct config_entry *entry;

	for (uint32_t source = CONFIG_FILE; source < CONFIG_SOURCES; source++) {
		STAILQ_FOREACH(entry, &config->entries, link)
		{
			const struct row *row = find_row(entry->key);

			if (!row || entry->source != source || entry->is_taken)
				continue;

			int error = apply(options, config, row, entry);

			if (error)
				return config_blame(entry, error);
			entry->is_taken = true;
		}
	}
	return modes_check(&options->modes);
}

void options_print_help(void)
{
	for (const struct row *row = rows; row < rows + ARRAY_LENGTH(rows); row++) {
		int used = printf("  --%s %s", row->name, row->value_name ? row->value_name : "");

		for (const char *line = row->help; *line; used = 0) {
			int length = (int)strcspn(line, "\n");

			printf("%*s%.*s\n", MAX(HELP_COLUMN - used, 1), "", length, line);
			line += length + (line[length] == '\n');
		}
	}
}

void options_print(const struct daemon_options *options, const struct config *config)
{
	for (uint32_t i = 0; i < options->ifname_count; i++)
		printf("iface = %s\n", options->ifnames[i]);
	for (const struct row *row = rows; row < rows + ARRAY_LENGTH(rows); row++) {
		const struct config_entry *entry = config_find(config, "", key_of(row).text);

		if (!entry || row->kind == VALUE_INTERFACES)
			continue;
		printf("%s = ", entry->key);
		if (row->kind == VALUE_SWITCH)
			fputs(*((const bool *)options + row->field) ? "on" : "off", stdout);
		for (const char *rest = entry->value; row->kind != VALUE_SWITCH && *rest; rest++)
			putchar(row->kind == VALUE_WORD ? tolower((unsigned char)*rest) : *rest);
		putchar('\n');
	}
}
