/* Prints docs/reference.md, from the lists that the programs are built from. */
#include <stdio.h>

#include "core/settings.h"
#include "proto/counters.h"

static const char introduction[] =
	"# Settings and counters\n"
	"\n"
	"`make reference` writes this page from the lists in the source.\n"
	"\n"
	"## Settings\n"
	"\n"
	"Give one as `mroced --set min_rto=1ms`, or in the\n"
	"[configuration file](profiles.md#the-configuration-file). `mroce stats --all` shows those "
	"in "
	"force.\n"
	"`mroced --help` has the keys that are also options, such as `iface` and `engine_cpus`.\n";

static const char counters_introduction[] = "\n"
					    "## Counters\n"
					    "\n"
					    "[`mroce stats`](observing.md) shows them for the "
					    "whole device, since the daemon started. Where "
					    "a name\n"
					    "ends in `_kernel`, XDP did the work, and there is a "
					    "second counter in `_daemon` for the rest.\n"
					    "\n"
					    "| counter | counts |\n"
					    "| --- | --- |\n";

static void print_range(struct quantity_range range)
{
	if (range.kind == QUANTITY_RIGHT)
		fputs("off, on or a group", stdout);
	else
		printf("%s %s %s", quantity_format(range.kind, range.min).text,
		       range.kind == QUANTITY_SWITCH ? "or" : "to",
		       quantity_format(range.kind, range.max).text);
}

static void print_settings(enum setting_scope scope, const char *heading)
{
	printf("\n### %s\n\n| setting | default | range | meaning |\n| --- | --- | --- | --- |\n",
	       heading);
	for (const struct setting_info *info = settings_list; info < settings_list + settings_count;
	     info++) {
		if (info->scope != scope)
			continue;
		printf("| `%s` | %s | ", info->name,
		       settings_format(&settings_defaults, info).text);
		print_range(info->range);
		printf(" | %s |\n", info->help);
	}
}

int main(void)
{
	fputs(introduction, stdout);
	print_settings(SCOPE_HOST, "Of the whole host");
	print_settings(SCOPE_PROFILE, "Of the host or a profile");
	print_settings(SCOPE_QP, "Of the host, a profile or one QP");
	fputs(counters_introduction, stdout);
#define SPLIT(name, help) "| `" #name "_kernel`, `" #name "_daemon` | " help " |\n"
#define TOTAL(name, help) "| `" #name "` | " help " |\n"
	fputs(MRC_COUNTERS(SPLIT, TOTAL), stdout);
	return fflush(stdout) != 0;
}
