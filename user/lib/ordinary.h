/* Ordinary memory, which the daemon reaches through this process's /proc/self/mem. */
#pragma once

#include "lib/context.h"

/*
 * Checks that a range may be registered, and that the daemon has the means to reach it. The range
 * must not wrap. Errors: -EFAULT, -EPERM.
 */
int ordinary_prepare(struct mroce_context *context, const void *address, size_t length,
		     bool must_be_writable);
