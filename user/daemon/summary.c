#include "daemon/summary.h"

#include <stdio.h>
#include <string.h>

#include "daemon/options.h"

static void print_changes(const struct settings *settings, const struct settings *base)
{
	for (const struct setting_info *info = settings_list; info < settings_list + settings_count;
	     info++) {
		struct quantity_text value = settings_format(settings, info);

		if (strcmp(value.text, settings_format(base, info).text) != 0)
			printf("%s = %s\n", info->name, value.text);
	}
}

static void print_controller(const struct controller *controller)
{
	printf("controller = %s\n", controller->code ? controllers_path(controller) : "none");
	if (!controller->code)
		return;

	json_t *values = controllers_describe_values(controller);
	const char *name;
	json_t *value;

	json_object_foreach(values, name, value)
		printf("controller.%s = %s\n", name, json_string_value(value));
	json_decref(values);
}

static void print_profile(const struct profiles *profiles, const struct profile *profile)
{
	printf("\n[profile %s]\n", profile->name);
	if (profile->base)
		printf("based_on = %s\n", profile->base->name);
	printf("selectable = %s\n", profile->is_selectable ? "on" : "off");
	for (size_t i = 0; i < profiles->route_count; i++) {
		if (profiles->routes[i].profile == profile)
			printf("prefixes = %s\n", prefix_format(&profiles->routes[i].prefix).text);
	}
	print_changes(&profile->settings,
		      profile->base ? &profile->base->settings : &profiles->settings);
	print_controller(&profile->controller);
}

void summary_print(const struct daemon_options *options, const struct config *config)
{
	const struct profiles *profiles = options->profiles;
	const struct profile *profile;

	printf("[daemon]\n");
	options_print(options, config);
	printf("default_profile = %s\n", profiles->fallback->name);
	print_changes(&profiles->settings, &settings_defaults);
	STAILQ_FOREACH(profile, &profiles->list, link)
	{
		if (config_mentions(config, profile->name))
			print_profile(profiles, profile);
	}
}
