#include "core/settings.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"

#define DEFAULT(name, scope, kind, value, ...) .name = (value),
const struct settings settings_defaults = {SETTINGS(DEFAULT)};

#define INFO(name, scope, kind, value, min, max, help) \
	{#name, help, SCOPE_##scope, {QUANTITY_##kind, min, max}, offsetof(struct settings, name)},
const struct setting_info settings_list[] = {SETTINGS(INFO)};
const size_t settings_count = ARRAY_LENGTH(settings_list);

static int assign(struct settings *settings, const char *assignment, enum setting_scope scope)
{
	size_t length = strcspn(assignment, "=");

	if (!assignment[length])
		return FAIL(EINVAL, "a setting is written KEY=VALUE, not '%s'", assignment);
	for (size_t i = 0; i < settings_count; i++) {
		const struct setting_info *info = &settings_list[i];

		if (strlen(info->name) != length ||
		    strncasecmp(info->name, assignment, length) != 0)
			continue;
		if (info->scope < scope)
			return FAIL(EINVAL,
				    "'%s' cannot be set for one %s; give it to mroced --set%s",
				    assignment, scope == SCOPE_QP ? "QP" : "profile",
				    info->scope == SCOPE_PROFILE ? ", or to a profile" : "");
		return quantity_parse(info->name, assignment + length + 1, info->range,
				      (uint64_t *)((char *)settings + info->offset));
	}
	return FAIL(EINVAL, "there is no setting '%.*s'; mroced --help lists them", (int)length,
		    assignment);
}

int settings_assign(struct settings *settings, const char *assignment)
{
	return assign(settings, assignment, SCOPE_HOST);
}

int settings_assign_for_profile(struct settings *settings, const char *assignment)
{
	return assign(settings, assignment, SCOPE_PROFILE);
}

int settings_assign_for_qp(struct settings *settings, const char *assignments)
{
	static const char separators[] = " \t\r\n,";
	char word[128];

	while (*(assignments += strspn(assignments, separators))) {
		size_t length = strcspn(assignments, separators);

		if (length >= sizeof(word))
			return FAIL(EINVAL, "the setting '%.20s...' is too long", assignments);
		snprintf(word, sizeof(word), "%.*s", (int)length, assignments);

		int error = assign(settings, word, SCOPE_QP);

		if (error)
			return error;
		assignments += length;
	}
	return settings_check(settings);
}

int settings_check_mtu(const char *name, uint64_t mtu)
{
	if (mtu < MRC_MIN_MTU || mtu > MRC_MAX_MTU || !is_power_of_two(mtu))
		return FAIL(EINVAL, "%s must be 1024, 2048, 4096 or 8192, not %" PRIu64, name, mtu);
	return 0;
}

int settings_check(const struct settings *settings)
{
	if (settings->min_rto > settings->max_rto)
		return FAIL(EINVAL, "min_rto is above max_rto; lower the one or raise the other");
	if (settings->max_rate && settings->max_rate < LOWEST_PACED_RATE)
		return FAIL(EINVAL, "max_rate is below 1M; raise it, or set it to 0 for none");
	return settings_check_mtu("max_mtu", settings->max_mtu);
}

struct quantity_text settings_format(const struct settings *settings,
				     const struct setting_info *info)
{
	return quantity_format(info->range.kind,
			       *(const uint64_t *)((const char *)settings + info->offset));
}
