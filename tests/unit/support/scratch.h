/* Files for a test to read, and the build's own. */
#pragma once

#include <stddef.h>

/* These return one of a few static buffers, used in turn. */

/* `name` in a private folder, which is removed when the program ends. */
const char *scratch_path(const char *name);

/* Writes that file, and returns its path. */
const char *scratch_write(const char *name, const void *bytes, size_t length);

/* `name` in the build folder that holds this program. */
const char *built_path(const char *name);
