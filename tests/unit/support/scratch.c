#include "scratch.h"

#include <ftw.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "test.h"

#define OPEN_FOLDERS 8

static char folder[] = "/tmp/mroce-unit-XXXXXX";

static const char *join(const char *start, const char *name)
{
	static char paths[8][PATH_MAX];
	static size_t next;
	char *path = paths[next++ % ARRAY_LENGTH(paths)];

	assert_true(snprintf(path, PATH_MAX, "%s/%s", start, name) < PATH_MAX);
	return path;
}

static int remove_one(const char *path, const struct stat *status UNUSED, int kind UNUSED,
		      struct FTW *walk UNUSED)
{
	return remove(path);
}

static void remove_folder(void)
{
	nftw(folder, remove_one, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
}

const char *scratch_path(const char *name)
{
	static bool is_made;

	if (!is_made) {
		umask(S_IWGRP | S_IWOTH);
		assert_non_null(mkdtemp(folder));
		atexit(remove_folder);
		is_made = true;
	}
	return join(folder, name);
}

const char *scratch_write(const char *name, const void *bytes, size_t length)
{
	const char *path = scratch_path(name);
	FILE *file = fopen(path, "w");

	assert_non_null(file);
	assert_int_equal(fwrite(bytes, 1, length, file), length);
	assert_int_equal(fclose(file), 0);
	return path;
}

const char *built_path(const char *name)
{
	char program[PATH_MAX] = "";

	assert_true(readlink("/proc/self/exe", program, sizeof(program) - 1) > 0);
	return join(dirname(dirname(program)), name);
}
