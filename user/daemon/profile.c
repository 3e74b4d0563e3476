/* Using profiles. profile_build.c makes them. */
#include "daemon/profile.h"

#include <string.h>

#include "base/error.h"

struct profile *profiles_find(const struct profiles *profiles, const char *name)
{
	struct profile *profile;
	const char *before = "";

	STAILQ_FOREACH(profile, &profiles->list, link)
	{
		if (!strcasecmp(profile->name, name))
			return profile;
	}
	error_set("there is no profile '%.40s'; there are", name);
	STAILQ_FOREACH(profile, &profiles->list, link)
	{
		error_set("%s%s %s", error_message(), before, profile->name);
		before = ",";
	}
	return NULL;
}

static const struct profile *match(const struct profiles *profiles, const struct mrc_address *peer)
{
	const struct profile_route *best = NULL;

	for (size_t i = 0; peer && i < profiles->route_count; i++) {
		const struct profile_route *route = &profiles->routes[i];

		if ((!best || route->prefix.length > best->prefix.length) &&
		    prefix_contains(&route->prefix, peer))
			best = route;
	}
	return best ? best->profile : profiles->fallback;
}

int profiles_choose(const struct profiles *profiles, struct profile_query query,
		    const struct profile **profile, struct settings *settings)
{
	bool is_named = query.name && *query.name;
	const struct profile *chosen =
		is_named ? profiles_find(profiles, query.name) : match(profiles, query.peer);

	if (!chosen)
		return -ENOENT;
	if (chosen->state == PROFILE_UNUSABLE)
		return FAIL(ENOTSUP, "%s", chosen->problem);
	if (is_named && !chosen->is_selectable)
		return FAIL(EACCES,
			    "applications may not choose the profile %s; mroced's operator can "
			    "allow it with --set %s.selectable=on",
			    chosen->name, chosen->name);

	struct settings own = chosen->settings;
	int error = query.own_settings ? settings_assign_for_qp(&own, query.own_settings) : 0;

	if (error && query.peer)
		error_set("under the profile %s, %s", chosen->name, error_message());
	if (error)
		return error;
	*profile = chosen;
	*settings = own;
	return 0;
}

/* Those that are not the daemon's. */
static json_t *describe_settings(const struct settings *settings, const struct settings *daemon)
{
	json_t *values = json_object();

	for (size_t i = 0; i < settings_count; i++) {
		const struct setting_info *info = &settings_list[i];
		struct quantity_text value = settings_format(settings, info);

		if (strcmp(value.text, settings_format(daemon, info).text) != 0)
			json_object_set_new(values, info->name, json_string(value.text));
	}
	return values;
}

static json_t *describe_prefixes(const struct profiles *profiles, const struct profile *profile)
{
	json_t *prefixes = json_array();

	for (size_t i = 0; i < profiles->route_count; i++) {
		if (profiles->routes[i].profile == profile)
			json_array_append_new(
				prefixes,
				json_string(prefix_format(&profiles->routes[i].prefix).text));
	}
	return prefixes;
}

static json_t *describe_profile(const struct profiles *profiles, const struct profile *profile)
{
	const struct controller *controller = profile->settings.controller;

	if (profile->state == PROFILE_UNUSABLE)
		return json_pack("{s:s, s:s*, s:o?}", "name", profile->name, "help", profile->help,
				 "problem", json_string(profile->problem));

	json_t *entry = json_pack(
		"{s:s, s:s*, s:s*, s:b, s:o, s:o}", "name", profile->name, "help", profile->help,
		"based_on", profile->base ? profile->base->name : NULL, "selectable",
		profile->is_selectable, "prefixes", describe_prefixes(profiles, profile),
		"settings", describe_settings(&profile->settings, &profiles->settings));

	if (controller)
		json_object_update_new(entry, json_pack("{s:s, s:o?, s:o}", "controller",
							controller->code->name, "controller_path",
							json_string(controllers_path(controller)),
							"parameters",
							controllers_describe_values(controller)));
	return entry;
}

json_t *profiles_describe(const struct profiles *profiles)
{
	const struct profile *profile;
	json_t *list = json_array();

	STAILQ_FOREACH(profile, &profiles->list, link)
	json_array_append_new(list, describe_profile(profiles, profile));
	return json_pack("{s:s, s:o, s:o}", "default_profile", profiles->fallback->name, "profiles",
			 list, "controllers", controllers_describe(&profiles->controllers));
}
