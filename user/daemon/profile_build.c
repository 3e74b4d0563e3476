/* Making the daemon's settings and its profiles from a configuration. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "daemon/profile.h"
#include "daemon/profile_table.h"

#define PARAMETER_PREFIX "controller."
#define MAX_PROFILES 1024
#define MAX_ROUTES 16384
#define MAX_WORD 128

struct builder {
	struct profiles *profiles;
	const struct config *config;
	/* Since this entry, the settings in hand have contradicted each other. */
	const struct config_entry *suspect;
};

static bool is_key(const struct config_entry *entry, const char *key)
{
	return !strcmp(entry->key, key);
}

static bool has_prefix(const char *text, const char *prefix)
{
	return !strncmp(text, prefix, strlen(prefix));
}

static bool is_profile_key(const struct config_entry *entry)
{
	return is_key(entry, "based_on") || is_key(entry, "prefixes") ||
	       is_key(entry, "selectable") || is_key(entry, "controller") ||
	       has_prefix(entry->key, PARAMETER_PREFIX);
}

static bool is_daemon_key(const struct config_entry *entry)
{
	return is_key(entry, "default_profile") ||
	       (is_key(entry, "format") && entry->source == CONFIG_FILE);
}

/* Copies the next word of a list, and moves `*rest` past it. A word that is too long is cut. */
static bool next_word(const char **rest, const char *separators, char word[MAX_WORD])
{
	const char *start = *rest + strspn(*rest, separators);

	*rest = start + strcspn(start, separators);
	snprintf(word, MAX_WORD, "%.*s", (int)MIN(*rest - start, MAX_WORD), start);
	return *word;
}

static int declare(struct profiles *profiles, const char *name, const char *help)
{
	struct profile *profile = calloc(1, sizeof(*profile));

	if (!profile)
		return FAIL(ENOMEM, "there is no memory for the profile %s", name);
	snprintf(profile->name, sizeof(profile->name), "%s", name);
	profile->help = help;
	STAILQ_INSERT_TAIL(&profiles->list, profile, link);
	return 0;
}

static int declare_shipped(struct profiles *profiles, struct config *config,
			   const struct shipped_profile *shipped)
{
	int error = declare(profiles, shipped->name, shipped->help);
	char word[MAX_WORD];

	for (const char *rest = shipped->keys; !error && next_word(&rest, " ", word);) {
		struct config_entry entry = {.source = CONFIG_SHIPPED, .profile = shipped->name};
		char *value = word;

		entry.key = strsep(&value, "=");
		entry.value = value ? value : "";
		error = config_add(config, &entry);
	}
	return error;
}

/* Only a file's heading makes a profile, so that a slip in --set makes none. */
static int declare_all(struct profiles *profiles, struct config *config)
{
	const struct config_entry *entry;
	size_t count = shipped_profile_count;
	int error = 0;

	for (size_t i = 0; !error && i < shipped_profile_count; i++)
		error = declare_shipped(profiles, config, &shipped_profiles[i]);
	if (error)
		return error;
	STAILQ_FOREACH(entry, &config->entries, link)
	{
		if (!*entry->profile || *entry->key || profiles_find(profiles, entry->profile))
			continue;
		if (has_prefix(entry->profile, PROFILE_RESERVED_PREFIX))
			error = FAIL(EINVAL, "names that start with " PROFILE_RESERVED_PREFIX
					     " are kept for shipped profiles; choose another");
		else if (++count > MAX_PROFILES)
			error = FAIL(EINVAL, "there can be %d profiles at most", MAX_PROFILES);
		else
			error = declare(profiles, entry->profile, NULL);
		if (error)
			return config_blame(entry, error);
	}
	STAILQ_FOREACH(entry, &config->entries, link)
	{
		if (*entry->profile && !profiles_find(profiles, entry->profile))
			return -ENOENT;
	}
	return 0;
}

static int apply_setting(struct builder *builder, struct settings *settings,
			 const struct config_entry *entry)
{
	char text[2 * MAX_WORD];

	if (snprintf(text, sizeof(text), "%s=%s", entry->key, entry->value) >= (int)sizeof(text))
		return FAIL(EINVAL, "the value of %s is too long", entry->key);

	int error =
		(*entry->profile ? settings_assign_for_profile : settings_assign)(settings, text);

	if (error)
		return error;
	if (!settings_check(settings))
		builder->suspect = NULL;
	else if (!builder->suspect)
		builder->suspect = entry;
	return 0;
}

static int check_settings(struct builder *builder, const struct settings *settings)
{
	int error = settings_check(settings);

	return error && builder->suspect ? config_blame(builder->suspect, error) : error;
}

static int apply_daemon_entries(struct builder *builder, struct settings *settings,
				enum config_source source)
{
	const struct config_entry *entry;

	STAILQ_FOREACH(entry, &builder->config->entries, link)
	{
		if (entry->source != source || *entry->profile || !*entry->key || entry->is_taken ||
		    is_daemon_key(entry))
			continue;

		int error =
			is_profile_key(entry)
				? FAIL(EINVAL, "%s belongs to a profile; write %s%s", entry->key,
				       source == CONFIG_FILE ? "it under [profile NAME]"
							     : "--set PROFILE.",
				       source == CONFIG_FILE ? "" : entry->key)
				: apply_setting(builder, settings, entry);

		if (error)
			return config_blame(entry, error);
	}
	return 0;
}

static int add_route(struct profiles *profiles, const struct profile *profile, const char *text)
{
	struct profile_route route = {.profile = profile};
	int error = prefix_parse(text, &route.prefix);

	if (error)
		return error;
	for (size_t i = 0; i < profiles->route_count; i++) {
		const struct profile_route *other = &profiles->routes[i];

		if (other->prefix.length == route.prefix.length &&
		    address_equals(&other->prefix.address, &route.prefix.address))
			return FAIL(EINVAL, "the profile %s has %s already; remove one of the two",
				    other->profile->name, text);
	}
	if (profiles->route_count == MAX_ROUTES)
		return FAIL(EINVAL, "there can be %d prefixes at most", MAX_ROUTES);

	struct profile_route *routes =
		reallocarray(profiles->routes, profiles->route_count + 1, sizeof(route));

	if (!routes)
		return FAIL(ENOMEM, "there is no memory for the prefix %s", text);
	routes[profiles->route_count++] = route;
	profiles->routes = routes;
	return 0;
}

static int add_routes(struct builder *builder, const struct profile *profile,
		      const struct config_entry *entry)
{
	char word[MAX_WORD];
	int error = 0;

	/* The command line's list takes the place of the file's. */
	if (entry->source != config_find(builder->config, profile->name, entry->key)->source)
		return 0;
	for (const char *rest = entry->value; !error && next_word(&rest, " \t,", word);)
		error = add_route(builder->profiles, profile, word);
	return error;
}

static int set_controller(struct profiles *profiles, struct profile *profile,
			  const struct config_entry *entry)
{
	const char *name = entry->value;
	const char *slash = entry->source == CONFIG_FILE ? strrchr(entry->file, '/') : NULL;
	struct controller controller = {0};
	char path[PATH_MAX + 1];

	/* A relative path starts at the file that has it. */
	if (slash && strchr(name, '/') && *name != '/') {
		snprintf(path, sizeof(path), "%.*s/%s", (int)(slash - entry->file), entry->file,
			 name);
		name = path;
	}

	int error = !strcasecmp(name, "none")
			    ? 0
			    : controllers_load(&profiles->controllers, name, &controller);

	/* Parameters that were set before last as long as their controller does. */
	if (!error && controller.code != profile->controller.code)
		profile->controller = controller;
	return error;
}

static int set_selectable(struct profile *profile, const struct config_entry *entry)
{
	uint64_t is_on = false;
	int error = quantity_parse(entry->key, entry->value,
				   (struct quantity_range){QUANTITY_SWITCH, 0, 1}, &is_on);

	profile->is_selectable = is_on;
	return error;
}

static int apply_entry(struct builder *builder, struct profile *profile,
		       const struct config_entry *entry)
{
	if (!*entry->key || is_key(entry, "based_on"))
		return 0;
	if (is_daemon_key(entry))
		return FAIL(EINVAL, "%s belongs to the daemon; write it under [daemon]",
			    entry->key);
	if (is_key(entry, "controller"))
		return set_controller(builder->profiles, profile, entry);
	if (is_key(entry, "prefixes"))
		return add_routes(builder, profile, entry);
	if (is_key(entry, "selectable"))
		return set_selectable(profile, entry);
	if (!has_prefix(entry->key, PARAMETER_PREFIX))
		return apply_setting(builder, &profile->settings, entry);
	if (!profile->controller.code)
		return FAIL(EINVAL, "%s needs a controller; name one, or remove it", entry->key);
	return controllers_set_parameter(&profile->controller,
					 entry->key + strlen(PARAMETER_PREFIX), entry->value);
}

/* The controller goes first, wherever it was written, since its parameters need it. */
static int apply_profile_entries(struct builder *builder, struct profile *profile,
				 enum config_source source)
{
	const struct config_entry *entry;

	for (int pass = 0; pass < 2; pass++) {
		STAILQ_FOREACH(entry, &builder->config->entries, link)
		{
			if (entry->source != source || strcmp(entry->profile, profile->name) != 0 ||
			    is_key(entry, "controller") != (pass == 0))
				continue;

			int error = apply_entry(builder, profile, entry);

			if (error)
				return config_blame(entry, error);
		}
	}
	return 0;
}

/* Its base is ready. */
static int fill(struct builder *builder, struct profile *profile)
{
	const struct profile *base = profile->base;

	builder->suspect = NULL;
	profile->settings = base ? base->settings : builder->profiles->settings;
	profile->controller = base ? base->controller : (struct controller){0};
	profile->is_selectable = !base || base->is_selectable;

	int error = apply_profile_entries(builder, profile, CONFIG_SHIPPED);

	if (!error)
		error = apply_profile_entries(builder, profile, CONFIG_FILE);
	/* Or else --set could seem to do nothing at all. */
	if (!error && profile == builder->profiles->fallback)
		error = apply_daemon_entries(builder, &profile->settings, CONFIG_COMMAND_LINE);
	if (!error)
		error = apply_profile_entries(builder, profile, CONFIG_COMMAND_LINE);
	profile->settings.controller = profile->controller.code ? &profile->controller : NULL;
	return error ? error : check_settings(builder, &profile->settings);
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than MAX_PROFILES */
static int resolve(struct builder *builder, struct profile *profile)
{
	const struct config_entry *entry = config_find(builder->config, profile->name, "based_on");
	int error = 0;

	if (profile->state != PROFILE_DECLARED)
		return profile->error ? FAIL(-profile->error, "%s", profile->problem) : 0;
	if (entry) {
		struct profile *base = profiles_find(builder->profiles, entry->value);

		profile->state = PROFILE_AWAITS_BASE;
		profile->base = base;
		if (!base)
			error = config_blame(entry, -ENOENT);
		else if (base->state == PROFILE_AWAITS_BASE)
			error = config_blame(
				entry,
				FAIL(EINVAL, "based_on leads from %s back to it", profile->name));
		else
			error = resolve(builder, base);
	}
	profile->error = error ? error : fill(builder, profile);
	profile->state = profile->error ? PROFILE_UNUSABLE : PROFILE_READY;
	if (profile->error)
		snprintf(profile->problem, sizeof(profile->problem), "%s", error_message());
	return profile->error;
}

static bool is_mentioned(const struct builder *builder, const struct profile *profile)
{
	return config_mentions(builder->config, profile->name) ||
	       profile == builder->profiles->fallback;
}

static int build(struct profiles *profiles, struct config *config)
{
	struct builder builder = {profiles, config, NULL};
	const struct config_entry *fallback = config_find(config, "", "default_profile");
	struct profile *profile;
	int error = apply_daemon_entries(&builder, &profiles->settings, CONFIG_FILE);

	if (!error)
		error = apply_daemon_entries(&builder, &profiles->settings, CONFIG_COMMAND_LINE);
	if (!error)
		error = check_settings(&builder, &profiles->settings);
	if (!error)
		error = declare_all(profiles, config);
	if (error)
		return error;
	profiles->fallback =
		fallback ? profiles_find(profiles, fallback->value) : STAILQ_FIRST(&profiles->list);
	if (fallback && !profiles->fallback)
		return config_blame(fallback, -ENOENT);
	STAILQ_FOREACH(profile, &profiles->list, link)
	{
		error = resolve(&builder, profile);
		if (error == -ENOMEM || (error && is_mentioned(&builder, profile)))
			return error;
	}
	return 0;
}

int profiles_create(struct config *config, const char *controller_folder, struct profiles **out)
{
	struct profiles *profiles = calloc(1, sizeof(*profiles));

	if (!profiles)
		return FAIL(ENOMEM, "there is no memory for the profiles");
	profiles->settings = settings_defaults;
	profiles->controllers.folder = controller_folder;
	STAILQ_INIT(&profiles->list);

	int error = build(profiles, config);

	if (error)
		profiles_destroy(profiles);
	else
		*out = profiles;
	return error;
}

void profiles_destroy(struct profiles *profiles)
{
	if (!profiles)
		return;
	for (struct profile *profile = STAILQ_FIRST(&profiles->list), *next; profile;
	     profile = next) {
		next = STAILQ_NEXT(profile, link);
		free(profile);
	}
	controllers_unload(&profiles->controllers);
	free(profiles->routes);
	free(profiles);
}
