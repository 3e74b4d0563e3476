#include "configure.h"

#include <limits.h>
#include <stdio.h>

#include "scratch.h"
#include "test.h"

int configure_from(struct profiles **profiles, const char *text, const char *const *assignments)
{
	static char folder[PATH_MAX];
	struct config config;
	int error = 0;

	snprintf(folder, sizeof(folder), "%s", built_path("lib/mroce/controllers"));
	config_init(&config);
	/* Before the file, to show that the order does not decide. */
	while (!error && *assignments)
		error = config_set(&config, *assignments++);
	if (!error && text)
		error = config_read(&config, scratch_write("test.conf", text, strlen(text)));
	if (!error)
		error = profiles_create(&config, folder, profiles);
	config_free(&config);
	return error;
}
