/*
 * A run of the application's pages, with a block of a heap mapped in their place. The application
 * may unmap, move or protect any of them without a word, so each step first looks at what is there.
 */
#pragma once

#include "lib/heap.h"
#include "lib/mappings.h"

struct remapping {
	LIST_ENTRY(remapping) link;
	struct span span;
	/* Both NULL once its context is closed. */
	struct heap *heap;
	struct block *block;
	uint8_t *view; /* the same memory, where the application cannot take it away */
	/* As in a struct mapping. */
	uint64_t offset;
	dev_t device;
	ino_t inode;
	size_t restored; /* bytes that have been given private memory again */
	bool is_retired; /* no region needs it, but some of its memory is still mapped */
};

/* Remaps the longest run of `pages` that can be. Returns NULL if none is. */
struct remapping *remapping_create(struct heap *heap, struct span pages);

/* The longest run of a span that still has the remapping's memory, where it was put. */
struct span remapping_intact_part(const struct remapping *remapping, struct span span);

/* Puts private memory back in those of the pages that it still has. */
void remapping_restore(struct remapping *remapping, struct span pages);

/* Whether a mapping has some of its memory where it was put; and whether it may have it at all. */
bool remapping_is_in_place(const struct remapping *remapping, const struct mapping *mapping);
bool remapping_may_be_in(const struct remapping *remapping, const struct mapping *mapping);

/* Where the view has the byte that was put at `address`. */
uint8_t *remapping_view(const struct remapping *remapping, uintptr_t address);

/* Makes it independent of a heap that is about to go. Returns false if it cannot. */
bool remapping_leave_heap(struct remapping *remapping);

/* Its memory may then be used again. */
void remapping_destroy(struct remapping *remapping);
