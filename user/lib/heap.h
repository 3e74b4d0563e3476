/*
 * The allocator of kernel-mapped memory. Getting a piece from the daemon takes milliseconds, so
 * pieces are large and are divided here. Its records are in ordinary memory, out of a peer's reach.
 */
#pragma once

#include <pthread.h>
#include <sys/queue.h>

#include "abi/control.h"
#include "base/util.h"

enum block_owner {
	BLOCK_FREE,
	BLOCK_QUEUE,
	BLOCK_REMAPPED,
	BLOCK_APPLICATION, /* until mroce_memory_free() */
	BLOCK_REGIONS,	   /* until the last region in it is deregistered */
};

struct block {
	TAILQ_ENTRY(block) link; /* in its piece, by address */
	LIST_ENTRY(block) free_link;
	struct heap_piece *piece;
	uint8_t *address;
	size_t length;
	uint32_t regions;
	enum block_owner owner;
};

struct heap {
	pthread_mutex_t lock;
	struct mroce_context *context;
	LIST_HEAD(, heap_piece) pieces;
	LIST_HEAD(, block) free_blocks;
	void *used_blocks; /* a tsearch() tree, by address */
	size_t mapped_bytes;
};

void heap_init(struct heap *heap, struct mroce_context *context);

/* Unmaps everything, without a word to the daemon. */
void heap_free(struct heap *heap);

/* The block is zeroed. */
int heap_alloc(struct heap *heap, size_t length, enum block_owner owner, struct block **block);

/* Accepts NULL. */
void heap_release(struct heap *heap, struct block *block);

/* Releases a block by the address that the application knows. */
int heap_release_public(struct heap *heap, void *address);

/*
 * Finds the application's block that has all of a range, and counts one more region in it. The
 * block is NULL for a range that lies wholly outside the heap.
 */
int heap_pin(struct heap *heap, void *address, size_t length, struct block **block);

/* Accepts NULL. */
void heap_unpin(struct heap *heap, struct block *block);

struct mrc_location block_location(const struct block *block, const void *address);

/* The descriptor of the block's piece, which stays the heap's. */
int block_fd(const struct block *block);
void block_close_fd(const struct block *block);
