/* Reading what this process has mapped. */
#pragma once

#include <stdio.h>

#include "lib/span.h"

#define MEMORY_PATH "/proc/self/mem"
#define MAPPINGS_PATH "/proc/self/maps"

struct mapping {
	struct span span;
	int protection; /* as for mmap() */
	bool is_shared;
	bool is_anonymous; /* and neither the first thread's stack nor one of the kernel's own */
	uint64_t offset;   /* in its file */
	dev_t device;
	ino_t inode;
};

struct mappings {
	FILE *file;
	char *line;
	size_t capacity;
	struct span wanted; /* what is left of it */
	bool has_failed;
};

/* For those that overlap `wanted`. Returns false with errno set. */
bool mappings_open(struct mappings *mappings, struct span wanted);

/* They come whole, and by address. */
bool mappings_next(struct mappings *mappings, struct mapping *mapping);

/* Returns false if reading has failed, and so some may have been missed. */
bool mappings_close(struct mappings *mappings);
