/*
 * mroce's files lie beside its programs in the same way in a build tree and when installed. Under
 * another LIBDIR, lib/mroce is a link.
 */
#pragma once

#include <limits.h>

/* The path of `name` in lib/mroce, whether or not it exists. */
void install_find(char path[PATH_MAX], const char *name);

/* The same, beside the running program. */
void install_find_program(char path[PATH_MAX], const char *name);
