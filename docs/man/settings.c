/* Prints the parts of mroced.conf(5) that list the settings and the shipped profiles. */
#include "core/settings.h"

#include <stdio.h>

#include "daemon/profile_table.h"

static void print_scope(enum setting_scope scope, const char *heading)
{
	printf(".SS %s\n", heading);
	for (const struct setting_info *info = settings_list; info < settings_list + settings_count;
	     info++) {
		struct quantity_range range = info->range;

		if (info->scope != scope)
			continue;
		printf(".TP\n.BR %s \" = %s\"\n\\&%s", info->name,
		       settings_format(&settings_defaults, info).text, info->help);
		if (range.kind != QUANTITY_SWITCH && range.kind != QUANTITY_RIGHT)
			printf(" (%s to %s)", quantity_format(range.kind, range.min).text,
			       quantity_format(range.kind, range.max).text);
		putchar('\n');
	}
}

int main(void)
{
	print_scope(SCOPE_HOST, "Of the whole host");
	print_scope(SCOPE_PROFILE, "Of the host or a profile");
	print_scope(SCOPE_QP, "Of the host, a profile or one QP");
	printf(".SH SHIPPED PROFILES\n");
	for (size_t i = 0; i < shipped_profile_count; i++)
		printf(".TP\n.B %s\n\\&%s\n", shipped_profiles[i].name, shipped_profiles[i].help);
	return fflush(stdout) != 0;
}
