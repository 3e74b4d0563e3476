#pragma once

#include "base/util.h"

/* Copies bytes and returns their CRC-32, continued from `crc` as zlib's crc32() does. */
uint32_t crc_copy(uint32_t crc, uint8_t *to, const uint8_t *from, size_t length);
