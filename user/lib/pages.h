/*
 * Putting other memory in the place of pages that are in use. Each replacement is filled elsewhere
 * and then moved in one step, so a reader sees neither zeros nor a fault.
 */
#pragma once

#include "lib/span.h"

size_t page_bytes(void);

/* The pages that lie wholly inside a span. */
struct span pages_inside(struct span span);

/* Those that it touches. */
struct span pages_around(struct span span);

/* Each of these two makes a writable mapping, or returns NULL. */
void *pages_of_file(int fd, uint64_t offset, size_t length);
void *pages_anonymous(size_t length);

/* Moves a mapping over `target`. A failure unmaps it, and leaves the target be. */
bool pages_replace(struct span target, void *pages, int protection);

void pages_free(void *pages, size_t length);
