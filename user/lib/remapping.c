#include "lib/remapping.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "lib/pages.h"

/*
 * Each remapping splits a mapping, and the kernel does not join the parts again. The application
 * must keep most of vm.max_map_count, which is 65530 by default.
 */
#define MAX_MAPPINGS 16384
#define REMAPPINGS_PER_COUNT 256

typedef bool mapping_test(const struct remapping *remapping, const struct mapping *mapping);

static struct span longest_run(struct span span, mapping_test *passes,
			       const struct remapping *remapping)
{
	struct span best = {0};
	struct span run = {0};
	struct mappings mappings;
	struct mapping mapping;

	if (!span_length(span) || !mappings_open(&mappings, span))
		return best;
	while (mappings_next(&mappings, &mapping)) {
		if (!passes(remapping, &mapping))
			continue;
		if (run.end != mapping.span.start)
			run.start = mapping.span.start;
		run.end = mapping.span.end;
		best = span_longer(best, span_common(run, span));
	}
	mappings_close(&mappings);
	return best;
}

static bool is_replaceable(const struct remapping *remapping UNUSED, const struct mapping *mapping)
{
	return mapping->is_anonymous && !mapping->is_shared &&
	       mapping->protection == (PROT_READ | PROT_WRITE);
}

static bool has_few_mappings(void)
{
	struct mappings mappings;
	struct mapping mapping;
	uint32_t count = 0;

	if (!mappings_open(&mappings, ALL_ADDRESSES))
		return false;
	while (count < MAX_MAPPINGS && mappings_next(&mappings, &mapping))
		count++;
	return mappings_close(&mappings) && count < MAX_MAPPINGS;
}

static bool may_add_mappings(void)
{
	static uint32_t allowance;

	if (!allowance && !has_few_mappings())
		return false;
	allowance = (allowance ? allowance : REMAPPINGS_PER_COUNT) - 1;
	return true;
}

/*
 * All BPF maps show the same inode. So a block has a spare page in front, and no remapping starts
 * at offset zero, as a whole piece does that comes to lie where a buffer was. That page also keeps
 * the kernel from joining two remappings.
 */
static bool take_block(struct remapping *remapping)
{
	size_t page = page_bytes();
	struct stat status;

	if (heap_alloc(remapping->heap, page + span_length(remapping->span), BLOCK_REMAPPED,
		       &remapping->block) ||
	    fstat(block_fd(remapping->block), &status))
		return false;

	uint8_t *start = remapping->block->address;

	remapping->view = start + (page - (uintptr_t)start % page);
	remapping->offset = block_location(remapping->block, remapping->view).offset;
	remapping->device = status.st_dev;
	remapping->inode = status.st_ino;
	return true;
}

static bool move_in(const struct remapping *remapping)
{
	size_t length = span_length(remapping->span);
	void *pages = pages_of_file(block_fd(remapping->block), remapping->offset, length);

	if (!pages)
		return false;
	memcpy(pages, (void *)remapping->span.start, length);
	return pages_replace(remapping->span, pages, PROT_READ | PROT_WRITE);
}

struct remapping *remapping_create(struct heap *heap, struct span pages)
{
	struct span span = longest_run(pages, is_replaceable, NULL);
	struct remapping *remapping =
		span_length(span) && may_add_mappings() ? malloc(sizeof(*remapping)) : NULL;

	if (!remapping)
		return NULL;
	*remapping = (struct remapping){.span = span, .heap = heap};
	if (take_block(remapping) && move_in(remapping))
		return remapping;
	remapping_destroy(remapping);
	return NULL;
}

bool remapping_may_be_in(const struct remapping *remapping, const struct mapping *mapping)
{
	return mapping->is_shared && mapping->device == remapping->device &&
	       mapping->inode == remapping->inode && mapping->offset &&
	       mapping->offset < remapping->offset + span_length(remapping->span) &&
	       remapping->offset < mapping->offset + span_length(mapping->span);
}

bool remapping_is_in_place(const struct remapping *remapping, const struct mapping *mapping)
{
	return remapping_may_be_in(remapping, mapping) &&
	       mapping->span.start - mapping->offset == remapping->span.start - remapping->offset &&
	       span_length(span_common(mapping->span, remapping->span)) ==
		       span_length(mapping->span);
}

struct span remapping_intact_part(const struct remapping *remapping, struct span span)
{
	return longest_run(span_common(span, remapping->span), remapping_is_in_place, remapping);
}

uint8_t *remapping_view(const struct remapping *remapping, uintptr_t address)
{
	return remapping->view + (address - remapping->span.start);
}

static bool move_out(const struct remapping *remapping, struct span span, int protection)
{
	void *pages = pages_anonymous(span_length(span));

	if (!pages)
		return false;
	/* The pages themselves can fault, once free() has given them MADV_DONTNEED. */
	memcpy(pages, remapping_view(remapping, span.start), span_length(span));
	return pages_replace(span, pages, protection);
}

void remapping_restore(struct remapping *remapping, struct span pages)
{
	struct mappings mappings;
	struct mapping mapping;

	if (!span_length(pages) || !mappings_open(&mappings, pages))
		return;
	while (mappings_next(&mappings, &mapping)) {
		struct span part = span_common(mapping.span, pages);

		if (remapping_is_in_place(remapping, &mapping) &&
		    move_out(remapping, part, mapping.protection))
			remapping->restored += span_length(part);
	}
	mappings_close(&mappings);
}

bool remapping_leave_heap(struct remapping *remapping)
{
	uint8_t *piece = pages_of_file(block_fd(remapping->block), 0,
				       remapping->offset + span_length(remapping->span));

	if (!piece)
		return false;
	remapping->view = piece + remapping->offset;
	remapping->heap = NULL;
	remapping->block = NULL;
	return true;
}

void remapping_destroy(struct remapping *remapping)
{
	if (remapping->heap)
		heap_release(remapping->heap, remapping->block);
	else
		pages_free(remapping->view - remapping->offset,
			   remapping->offset + span_length(remapping->span));
	free(remapping);
}
