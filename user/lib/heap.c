#include "lib/heap.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "abi/maps.h"
#include "base/error.h"
#include "lib/context.h"

#define PAGE_BYTES 4096
/*
 * Each new piece is as large as all before it, or a quarter of that for a queue, within these
 * bounds; or as the block it is for.
 */
#define MIN_PIECE_BYTES (4 * MIB)
#define MAX_PIECE_BYTES (256 * MIB)
#define MAX_BLOCK_BYTES (64 * TIB)

struct heap_piece {
	LIST_ENTRY(heap_piece) link;
	TAILQ_HEAD(block_list, block) blocks;
	uint64_t id;
	int fd;
	uint8_t *memory;
	size_t bytes;
	uint8_t *untouched; /* from here on it has never been handed out, and is still zero */
};

/* Blocks that overlap are equal, so a one-byte block finds the one that has that byte. */
static int compare_blocks(const void *left, const void *right)
{
	const struct block *a = left;
	const struct block *b = right;
	uintptr_t a_start = (uintptr_t)a->address;
	uintptr_t b_start = (uintptr_t)b->address;

	return (a_start >= b_start + b->length) - (b_start >= a_start + a->length);
}

void heap_init(struct heap *heap, struct mroce_context *context)
{
	*heap = (struct heap){.lock = PTHREAD_MUTEX_INITIALIZER, .context = context};
}

static void unmap_piece(struct heap *heap, struct heap_piece *piece)
{
	for (struct block *block = TAILQ_FIRST(&piece->blocks), *next; block; block = next) {
		next = TAILQ_NEXT(block, link);
		if (block->owner == BLOCK_FREE)
			LIST_REMOVE(block, free_link);
		else
			tdelete(block, &heap->used_blocks, compare_blocks);
		free(block);
	}
	munmap(piece->memory, piece->bytes);
	close_fd(&piece->fd);
	heap->mapped_bytes -= piece->bytes;
	LIST_REMOVE(piece, link);
	free(piece);
}

void heap_free(struct heap *heap)
{
	for (struct heap_piece *piece = LIST_FIRST(&heap->pieces), *next; piece; piece = next) {
		next = LIST_NEXT(piece, link);
		unmap_piece(heap, piece);
	}
}

static int map_piece(struct heap *heap, size_t bytes, struct heap_piece *piece)
{
	struct mrc_request request = {.type = MRC_REQUEST_PIECE_CREATE, .piece_bytes = bytes};
	struct mrc_response response;
	struct descriptors descriptors;
	int error = context_call(heap->context, &request, &response, &descriptors, 1);

	if (error)
		return error;

	void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptors.fd[0], 0);

	if (memory == MAP_FAILED) {
		descriptors_close(&descriptors);
		context_destroy_object(heap->context, response.object);
		return FAIL(ENOMEM, "cannot map %zu MiB from the daemon; check ulimit -v",
			    bytes >> 20);
	}
	*piece = (struct heap_piece){
		.id = response.object,
		.fd = descriptors.fd[0],
		.memory = memory,
		.bytes = bytes,
		.untouched = memory,
	};
	return 0;
}

static int add_piece(struct heap *heap, size_t length, enum block_owner owner, struct block **whole)
{
	size_t growth = owner == BLOCK_QUEUE
				? roundup(heap->mapped_bytes / 4, (size_t)MRC_ELEMENT_BYTES)
				: heap->mapped_bytes;
	size_t needed = roundup(length, (size_t)MRC_ELEMENT_BYTES);
	size_t wanted = MAX(needed, MIN(MAX(growth, MIN_PIECE_BYTES), MAX_PIECE_BYTES));
	struct heap_piece *piece = malloc(sizeof(*piece));
	struct block *block = malloc(sizeof(*block));
	int error = piece && block ? map_piece(heap, wanted, piece) : FAIL(ENOMEM, "out of memory");

	if (error == -ENOMEM && piece && block && needed < wanted)
		error = map_piece(heap, needed, piece);
	if (error) {
		free(piece);
		free(block);
		return error;
	}
	*block = (struct block){.piece = piece, .address = piece->memory, .length = piece->bytes};
	TAILQ_INIT(&piece->blocks);
	TAILQ_INSERT_HEAD(&piece->blocks, block, link);
	LIST_INSERT_HEAD(&heap->free_blocks, block, free_link);
	LIST_INSERT_HEAD(&heap->pieces, piece, link);
	heap->mapped_bytes += piece->bytes;
	*whole = block;
	return 0;
}

/* Cuts a free block after `length` bytes. Returns the second part, or NULL with no memory. */
static struct block *split(struct heap *heap, struct block *block, size_t length)
{
	struct block *rest = malloc(sizeof(*rest));

	if (!rest)
		return NULL;
	*rest = *block;
	rest->address += length;
	rest->length -= length;
	block->length = length;
	TAILQ_INSERT_AFTER(&block->piece->blocks, block, rest, link);
	LIST_INSERT_HEAD(&heap->free_blocks, rest, free_link);
	return rest;
}

static size_t gap_before(const struct block *block, size_t alignment)
{
	return -(uintptr_t)block->address & (alignment - 1);
}

static int alloc_locked(struct heap *heap, size_t length, enum block_owner owner,
			struct block **result)
{
	/* Aligned to pages, queues would each leave a gap, which every later search walks past. */
	size_t alignment =
		length >= PAGE_BYTES && owner != BLOCK_QUEUE ? PAGE_BYTES : MRC_CACHE_LINE;
	struct block *block;

	length = roundup(length, (size_t)MRC_CACHE_LINE);
	LIST_FOREACH(block, &heap->free_blocks, free_link) {
		if (block->length >= gap_before(block, alignment) + length)
			break;
	}

	int error = block ? 0 : add_piece(heap, length, owner, &block);

	if (error)
		return error;
	if (gap_before(block, alignment))
		block = split(heap, block, gap_before(block, alignment));
	if (!block || (block->length > length && !split(heap, block, length)) ||
	    !tsearch(block, &heap->used_blocks, compare_blocks))
		return FAIL(ENOMEM, "out of memory");
	LIST_REMOVE(block, free_link);
	block->owner = owner;

	struct heap_piece *piece = block->piece;

	if (block->address < piece->untouched)
		memset(block->address, 0, MIN(length, (size_t)(piece->untouched - block->address)));
	piece->untouched = MAX(piece->untouched, block->address + length);
	*result = block;
	return 0;
}

int heap_alloc(struct heap *heap, size_t length, enum block_owner owner, struct block **block)
{
	if (!length)
		return FAIL(EINVAL, "cannot allocate no bytes");
	if (length > MAX_BLOCK_BYTES)
		return FAIL(ENOMEM, "cannot allocate %zu bytes", length);
	pthread_mutex_lock(&heap->lock);
	int error = alloc_locked(heap, length, owner, block);
	pthread_mutex_unlock(&heap->lock);
	return error;
}

/* Makes `block` take in the one after it, if both are free. Returns whether it did. */
static bool merge_with_next(struct block *block)
{
	struct block *next = block ? TAILQ_NEXT(block, link) : NULL;

	if (!next || block->owner != BLOCK_FREE || next->owner != BLOCK_FREE)
		return false;
	block->length += next->length;
	TAILQ_REMOVE(&block->piece->blocks, next, link);
	LIST_REMOVE(next, free_link);
	free(next);
	return true;
}

static void release_locked(struct heap *heap, struct block *block)
{
	struct heap_piece *piece = block->piece;
	struct block *previous = TAILQ_PREV(block, block_list, link);

	tdelete(block, &heap->used_blocks, compare_blocks);
	block->owner = BLOCK_FREE;
	LIST_INSERT_HEAD(&heap->free_blocks, block, free_link);
	merge_with_next(block);
	if (merge_with_next(previous))
		block = previous;
	/* Small pieces stay, so that making and destroying one object after another is cheap. */
	if (block->length == piece->bytes && piece->bytes > MIN_PIECE_BYTES) {
		uint64_t id = piece->id;

		/* In this order, since the daemon counts a piece for as long as it is mapped. */
		unmap_piece(heap, piece);
		context_destroy_object(heap->context, id);
	}
}

void heap_release(struct heap *heap, struct block *block)
{
	if (!block)
		return;
	pthread_mutex_lock(&heap->lock);
	release_locked(heap, block);
	pthread_mutex_unlock(&heap->lock);
}

static struct block *find_public(struct heap *heap, void *address)
{
	struct block byte = {.address = address, .length = 1};
	struct block **node = tfind(&byte, &heap->used_blocks, compare_blocks);

	return node && (*node)->owner != BLOCK_QUEUE && (*node)->owner != BLOCK_REMAPPED ? *node
											 : NULL;
}

static bool overlaps_a_piece(const struct heap *heap, uintptr_t start, size_t length)
{
	const struct heap_piece *piece;

	LIST_FOREACH(piece, &heap->pieces, link) {
		uintptr_t memory = (uintptr_t)piece->memory;

		if (start < memory + piece->bytes && memory < start + length)
			return true;
	}
	return false;
}

int heap_pin(struct heap *heap, void *address, size_t length, struct block **block)
{
	int error = 0;

	if (!length || length > UINTPTR_MAX - (uintptr_t)address)
		return FAIL(EINVAL,
			    "a region must have a length, and end inside the address space");
	pthread_mutex_lock(&heap->lock);
	*block = find_public(heap, address);
	if (*block && length <= (size_t)((*block)->address + (*block)->length - (uint8_t *)address))
		(*block)->regions++;
	else if (overlaps_a_piece(heap, (uintptr_t)address, length))
		error = FAIL(EINVAL, "a region in kernel-mapped memory must lie inside one block "
				     "from mroce_memory_alloc()");
	pthread_mutex_unlock(&heap->lock);
	return error;
}

void heap_unpin(struct heap *heap, struct block *block)
{
	if (!block)
		return;
	pthread_mutex_lock(&heap->lock);
	if (!--block->regions && block->owner == BLOCK_REGIONS)
		release_locked(heap, block);
	pthread_mutex_unlock(&heap->lock);
}

struct mrc_location block_location(const struct block *block, const void *address)
{
	return (struct mrc_location){block->piece->id,
				     (uint64_t)((const uint8_t *)address - block->piece->memory)};
}

int block_fd(const struct block *block)
{
	return block->piece->fd;
}

void block_close_fd(const struct block *block)
{
	close_fd(&block->piece->fd);
}

int heap_release_public(struct heap *heap, void *address)
{
	int error = 0;

	pthread_mutex_lock(&heap->lock);

	struct block *block = find_public(heap, address);

	if (!block || block->address != address)
		error = FAIL(EINVAL, "the address is not one that mroce_memory_alloc() returned");
	else if (block->regions)
		error = FAIL(EBUSY, "the memory is still registered; deregister it first");
	else
		release_locked(heap, block);
	pthread_mutex_unlock(&heap->lock);
	return error;
}
