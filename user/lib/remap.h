/*
 * When pages are remapped, shared and restored. Replacing a page would lose what the daemon writes
 * to it meanwhile, so this knows every region outside the heaps, in all of the process's contexts.
 */
#pragma once

#include "lib/heap.h"
#include "lib/span.h"

/* A region's range, from before the daemon has the region until after. */
struct claim {
	LIST_ENTRY(claim) link;
	struct span span; /* empty while it is not listed */
	bool is_writable;
};

/* Between these, no page is replaced. */
void remap_lock(void);
void remap_unlock(void);

void remap_claim(struct claim *claim, struct span span, bool is_writable);

/*
 * Makes as much of a claim kernel-mapped as it can, in one run, and says where that is in the heap.
 * Returns the run, which may be empty.
 */
struct span remap_pages(const struct claim *claim, struct heap *heap,
			struct mrc_location *location);

/* Restores the pages that no other claim needs. Accepts a claim that is all zeros. */
void remap_release(struct claim *claim);

/* Before a heap is freed, and after its context's claims are released. */
void remap_leave_heap(const struct heap *heap);
