/*
 * What the operator has said, in a file (docs/profiles.md) and on the command line. It is only
 * collected here; options.h and profile.h give it a meaning.
 */
#pragma once

#include <sys/queue.h>

#include "base/util.h"

#define CONFIG_MAX_NAME 31 /* characters in a profile's name */

/* A later one wins, whichever was read first. */
enum config_source {
	CONFIG_SHIPPED,
	CONFIG_FILE,
	CONFIG_COMMAND_LINE,
	CONFIG_SOURCES,
};

struct config_entry {
	STAILQ_ENTRY(config_entry) link;
	enum config_source source;
	const char *file; /* and line: only of CONFIG_FILE */
	uint32_t line;
	const char *profile; /* in lower case, like the key; empty for the daemon's own */
	const char *key;     /* empty for the heading of a section */
	const char *value;
	bool is_taken; /* by options.h, so it is no setting */
};

STAILQ_HEAD(config_entries, config_entry);

struct config {
	struct config_entries entries;
	const char *file;
};

void config_init(struct config *config);
void config_free(struct config *config);

/* --config FILE. `path` must outlive `config`. */
int config_read(struct config *config, const char *path);

/* --set KEY=VALUE, or --set PROFILE.KEY=VALUE. */
int config_set(struct config *config, const char *assignment);

/* --profile NAME */
int config_set_default_profile(struct config *config, const char *name);

/* Adds a copy. */
int config_add(struct config *config, const struct config_entry *entry);

/* The entry that wins, or NULL. */
const struct config_entry *config_find(const struct config *config, const char *profile,
				       const char *key);

/* Whether the operator has said anything of that profile. */
bool config_mentions(const struct config *config, const char *profile);

/* Puts where `entry` was written in front of the current error message. Returns `error`. */
int config_blame(const struct config_entry *entry, int error);

/* Whether `text` can name a profile, a controller, or a parameter or counter of one. */
bool config_is_name(const char *text);

#define CONFIG_NAME_RULE "1 to 31 letters, digits, _ or -"
