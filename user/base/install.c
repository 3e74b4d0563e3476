#include "base/install.h"

#include <libgen.h>
#include <stdio.h>
#include <unistd.h>

static char *find_program_folder(char program[PATH_MAX])
{
	ssize_t length = readlink("/proc/self/exe", program, PATH_MAX - 1);

	program[length < 0 ? 0 : length] = '\0';
	return dirname(program);
}

void install_find(char path[PATH_MAX], const char *name)
{
	char program[PATH_MAX];

	snprintf(path, PATH_MAX, "%s/lib/mroce/%s", dirname(find_program_folder(program)), name);
}

void install_find_program(char path[PATH_MAX], const char *name)
{
	char program[PATH_MAX];

	snprintf(path, PATH_MAX, "%s/%s", find_program_folder(program), name);
}
