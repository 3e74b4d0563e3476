#include "daemon/writers.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"

#define MAX_LINKS 40

/* Its writers are trusted, so that `sudo` can run a daemon from the tree where a user built it. */
struct program {
	char path[PATH_MAX];
	struct stat status;
};

static bool holds_program(const struct program *program, const char *folder)
{
	size_t length = strlen(folder);

	return !strncmp(program->path, folder, length) && program->path[length] == '/';
}

static int check_one(const struct program *program, const char *path, const struct stat *status)
{
	mode_t others = S_IWGRP | S_IWOTH;

	if (status->st_uid && status->st_uid != geteuid() &&
	    status->st_uid != program->status.st_uid && !holds_program(program, path))
		return FAIL(EPERM, "%s belongs to user %u; give it to root with chown", path,
			    status->st_uid);
	if (program->status.st_mode & S_IWGRP && status->st_gid == program->status.st_gid)
		others = S_IWOTH;
	/* A link's mode means nothing, and in a sticky folder only a file's owner can replace it.
	 */
	if (S_ISLNK(status->st_mode) || (S_ISDIR(status->st_mode) && status->st_mode & S_ISVTX))
		others = 0;
	if (status->st_mode & others && !holds_program(program, path))
		return FAIL(EPERM, "other users can write to %s; stop that with chmod go-w", path);
	return 0;
}

/* Replaces the link that is the first `length` characters of `path` with what it leads to. */
static int follow(char path[PATH_MAX], const char *link, size_t length)
{
	char target[PATH_MAX] = "";
	char joined[PATH_MAX];

	if (readlink(link, target, sizeof(target) - 1) < 0)
		return FAIL_ERRNO("cannot follow %s", link);

	int folder = *target == '/' ? 0 : (int)(strrchr(link, '/') + 1 - link);

	if (snprintf(joined, PATH_MAX, "%.*s%s%s", folder, link, target, path + length) >= PATH_MAX)
		return FAIL(ENAMETOOLONG, "the link %s makes too long a path", link);
	memcpy(path, joined, PATH_MAX);
	return 0;
}

int writers_check(const char *path)
{
	struct program program = {0};
	char whole[PATH_MAX];
	char part[PATH_MAX];
	uint32_t links = 0;

	if (readlink("/proc/self/exe", program.path, sizeof(program.path) - 1) < 0 ||
	    stat("/proc/self/exe", &program.status))
		program = (struct program){0};
	snprintf(whole, sizeof(whole), "%s", path);
	for (size_t length = 0; whole[length];) {
		struct stat status;

		length += 1 + strcspn(whole + length + 1, "/");
		snprintf(part, sizeof(part), "%.*s", (int)length, whole);
		if (lstat(part, &status))
			return FAIL_ERRNO("cannot examine %s", part);

		int error = check_one(&program, part, &status);

		if (!error && S_ISLNK(status.st_mode)) {
			error = ++links > MAX_LINKS ? FAIL(ELOOP, "%s has a loop of links", path)
						    : follow(whole, part, length);
			length = 0;
		}
		if (error)
			return error;
	}
	return 0;
}
