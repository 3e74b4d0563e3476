#include "base/install.h"

#include <libgen.h>
#include <stdio.h>
#include <unistd.h>

void install_find(char path[PATH_MAX], const char *name)
{
	char program[PATH_MAX] = "";

	if (readlink("/proc/self/exe", program, sizeof(program) - 1) < 0)
		program[0] = '\0';
	snprintf(path, PATH_MAX, "%s/lib/mroce/%s", dirname(dirname(program)), name);
}
