/* Regions with MROCE_MR_REMAP, and what the process has mapped. */
#pragma once

#include "ordinary_memory.h"

struct mroce_mr *remap_range(const struct end *end, void *address, size_t length);

/* Replaces the end's region by a remapped copy of it at `bytes`. */
void remap_region(struct end *end, uint8_t *bytes);

/* How many bytes of a range are in shared mappings, as the kernel tells it. */
size_t shared_bytes(const void *address, size_t length);

/* Bytes that are never zero, and depend on their place and on `salt`. */
void paint(uint8_t *bytes, size_t length, size_t salt);
bool is_painted(const uint8_t *bytes, size_t length, size_t salt);

/* The client writes the start of its region to one of the server's, which must then have it. */
void expect_write_to(const struct mroce_mr *mr);
