/* The contents of verified messages: different for every message, and at every offset in one. */
#pragma once

#include "base/util.h"

uint64_t pattern_key(uint64_t seed, uint64_t qp, uint64_t message);
void pattern_fill(uint8_t *bytes, size_t length, uint64_t key);

/* The offset of the first byte that is wrong, or `length`. */
size_t pattern_compare(const uint8_t *bytes, size_t length, uint64_t key);
