/* Ordinary memory for a test, which lasts until its contexts are closed. */
#pragma once

#include <unistd.h>

#include "fixture.h"

#define PAGE ((size_t)sysconf(_SC_PAGESIZE))

uint8_t *new_heap_memory(size_t length);
uint8_t *new_anonymous_mapping(size_t length);

/* A shared mapping of a new file, whose descriptor the caller closes. */
uint8_t *new_file_mapping(size_t length, int *fd);

void free_ordinary_memory(void);

/* Replaces the end's region by a copy of it at `bytes`. */
void move_region(struct end *end, uint8_t *bytes);
