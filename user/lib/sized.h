/* Structs that start with their size, so that caller and library can be of different ages. */
#pragma once

#include "base/util.h"

/* Copies the caller's struct, which may be NULL, into ours; what it lacks is zero. */
int sized_read(void *ours, size_t our_size, const void *theirs);

/* Whether the caller's struct can be filled. */
int sized_check(const void *theirs);

/* Fills as much of the caller's struct as it has, keeping its size; what ours lacks is zero. */
void sized_write(void *theirs, const void *ours, size_t our_size);

bool is_all_zero(const void *bytes, size_t length);
