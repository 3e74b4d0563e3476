#include "lib/memory.h"

#include "base/error.h"
#include "lib/ordinary.h"
#include "lib/remap.h"
#include "lib/sized.h"

struct mroce_mr {
	struct handle handle;
	struct block *block; /* NULL outside the heap */
	struct claim claim;  /* only outside it */
	void *address;
	uint64_t iova;
	size_t length;
	size_t mapped_length;
	uint32_t key;
};

int mroce_memory_alloc(struct mroce_context *context, size_t length, void **address)
{
	struct block *block;
	int error = heap_alloc(&context->heap, length, BLOCK_APPLICATION, &block);

	if (!error)
		*address = block->address;
	return error;
}

int mroce_memory_free(struct mroce_context *context, void *address)
{
	return address ? heap_release_public(&context->heap, address) : 0;
}

void mr_release_memory(struct handle *handle)
{
	struct mroce_mr *mr = CONTAINER_OF(handle, struct mroce_mr, handle);

	heap_unpin(&handle->context->heap, mr->block);
	remap_release(&mr->claim);
}

static void free_mr(struct mroce_mr *mr)
{
	mr_release_memory(&mr->handle);
	handle_free(&mr->handle);
}

static void claim_range(struct mroce_mr *mr, bool may_remap, struct mrc_region_request *region)
{
	struct span whole = {region->address, region->address + region->length};

	mr->handle.kind = HANDLE_ORDINARY_REGION;
	remap_claim(&mr->claim, whole, !(region->access & MROCE_ACCESS_READ_ONLY));

	struct span mapped =
		may_remap ? remap_pages(&mr->claim, &mr->handle.context->heap, &region->location)
			  : (struct span){0};

	mr->mapped_length = span_length(mapped);
	if (mr->mapped_length) {
		region->head = mapped.start - whole.start;
		region->tail = whole.end - mapped.end;
	}
}

/* Takes over a pin on `block`, even if it fails. */
static int create_mr(struct mroce_context *context, struct block *block, void *address,
		     size_t length, const struct mroce_mr_options *options, struct mroce_mr **mr)
{
	struct mroce_mr *self = handle_alloc(context, sizeof(*self));
	struct mrc_request request = {
		.type = MRC_REQUEST_REGION_CREATE,
		.region = {.address = (uintptr_t)address,
			   .iova = options->flags & MROCE_MR_IOVA ? options->iova
								  : (uintptr_t)address,
			   .length = length,
			   .access = options->access,
			   .domain = options->domain},
	};
	struct mrc_response response;

	if (!self) {
		heap_unpin(&context->heap, block);
		return -ENOMEM;
	}
	self->block = block;
	if (block) {
		request.region.location = block_location(block, address);
		self->mapped_length = length;
	} else {
		claim_range(self, options->flags & MROCE_MR_REMAP, &request.region);
	}

	int error = handle_create(&self->handle, &request, &response, false);

	if (error) {
		free_mr(self);
		return error;
	}
	self->address = address;
	self->iova = request.region.iova;
	self->length = length;
	self->key = response.number;
	*mr = self;
	return 0;
}

static int read_options(struct mroce_mr_options *known, const struct mroce_mr_options *options)
{
	int error = sized_read(known, sizeof(*known), options);

	if (error)
		return error;
	if (known->flags & ~(uint32_t)(MROCE_MR_IOVA | MROCE_MR_REMAP))
		return FAIL(EINVAL, "the flags have a bit that this version does not know");
	if (known->iova && !(known->flags & MROCE_MR_IOVA))
		return FAIL(EINVAL, "`iova` is set, but the flags lack MROCE_MR_IOVA");
	return 0;
}

int mroce_mr_register(struct mroce_context *context, void *address, size_t length,
		      const struct mroce_mr_options *options, struct mroce_mr **mr)
{
	struct mroce_mr_options known;
	struct block *block;
	int error = read_options(&known, options);

	if (!error)
		error = heap_pin(&context->heap, address, length, &block);
	if (!error && !block)
		error = ordinary_prepare(context, address, length,
					 !(known.access & MROCE_ACCESS_READ_ONLY));
	return error ? error : create_mr(context, block, address, length, &known, mr);
}

int mroce_mr_alloc(struct mroce_context *context, size_t length,
		   const struct mroce_mr_options *options, struct mroce_mr **mr)
{
	struct mroce_mr_options known;
	struct block *block;
	int error = read_options(&known, options);

	if (!error)
		error = heap_alloc(&context->heap, length, BLOCK_REGIONS, &block);
	if (!error)
		error = heap_pin(&context->heap, block->address, length, &block);
	return error ? error : create_mr(context, block, block->address, length, &known, mr);
}

int mroce_mr_deregister(struct mroce_mr *mr)
{
	int error = mr ? context_destroy_object(mr->handle.context, mr->handle.id) : 0;

	if (mr && !error)
		free_mr(mr);
	return error;
}

void *mroce_mr_address(const struct mroce_mr *mr)
{
	return mr->address;
}

uint64_t mroce_mr_iova(const struct mroce_mr *mr)
{
	return mr->iova;
}

size_t mroce_mr_length(const struct mroce_mr *mr)
{
	return mr->length;
}

size_t mroce_mr_mapped_length(const struct mroce_mr *mr)
{
	return mr->mapped_length;
}

uint32_t mroce_mr_key(const struct mroce_mr *mr)
{
	return mr->key;
}
