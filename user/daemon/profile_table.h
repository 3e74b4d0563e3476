/* The profiles that every daemon has. */
#pragma once

#include <stddef.h>

/* Files cannot define names that start so, and so never clash with a later release's profiles. */
#define PROFILE_RESERVED_PREFIX "mroce-"

struct shipped_profile {
	const char *name;
	const char *help;
	const char *keys; /* KEY=VALUE, parted by spaces; the keys are those of a file's section */
};

extern const struct shipped_profile shipped_profiles[];
extern const size_t shipped_profile_count;
