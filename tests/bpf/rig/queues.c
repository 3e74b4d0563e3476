/* A scene's rings, and what its client and sender put in them. */
#include <string.h>

#include "base/util.h"
#include "proto/progress.h"
#include "scene.h"

#define FIRST_BUFFER_AT 0x11000
#define BUFFER_GAP 5

/* Where a ring starts so that map element `n` begins `bytes` into its first entry. */
#define ACROSS(n, bytes) ((n)*MRC_ELEMENT_BYTES - sizeof(struct mrc_ring_header) - (bytes))

static void *ring_entry(const struct scene *scene, const struct mrc_ring *ring, uint32_t number)
{
	uint8_t *entries = (uint8_t *)(tables_ring(scene->target->tables, ring) + 1);

	return entries + (scene->first_index + number) % ring->depth * ring->entry_bytes;
}

static struct mrc_ring add_ring(const struct scene *scene, uint64_t offset, uint32_t depth,
				uint32_t entry_bytes)
{
	struct mrc_ring ring = {offset, RING_PIECE, depth, entry_bytes};
	struct mrc_ring_header *header = tables_ring(scene->target->tables, &ring);

	header->client_index.value = header->device_index.value = scene->first_index;
	return ring;
}

static void add_cq(struct scene *scene)
{
	struct tables *tables = scene->target->tables;
	uint32_t depth = scene->setup.cq_depth ? scene->setup.cq_depth : RING_DEPTH;

	scene->cq = &tables->cqs[CQ_INDEX];
	*scene->cq = (struct mrc_cq){
		.ring = add_ring(scene, ACROSS(1, MRC_CACHE_LINE), depth, MRC_CELL_BYTES),
		.produced = scene->first_index,
		.consumed = scene->first_index,
	};
	scene->cq_header = tables_ring(tables, &scene->cq->ring);
	/* Each slot has the stamp of the lap before. */
	for (uint32_t i = 0; i < depth; i++) {
		struct mrc_completion_entry *entry = ring_entry(scene, &scene->cq->ring, i);

		entry->stamp = scene->first_index + i + 1 - depth;
	}
}

/* Three rings lie across the ends of map elements: the CQ, and two that tag 0 takes work from. */
void scene_add_queues(struct scene *scene)
{
	const struct setup *setup = &scene->setup;
	const uint64_t across = ACROSS(3, 2 * MRC_CACHE_LINE);
	const uint64_t receives_at[] = {ACROSS(2, MRC_CACHE_LINE), 0, 220 * KIB, 34 * KIB};
	const uint64_t sends_at[] = {setup->shared ? 162 * KIB : across, 100 * KIB, 106 * KIB,
				     112 * KIB};
	uint32_t segments = MAX(setup->segments, 1);
	uint32_t entry_bytes = mrc_receive_entry_bytes(segments);
	uint32_t longest = setup->segments ? SHORT_RING_DEPTH : RING_DEPTH;
	uint32_t depth = setup->rq_depth ? setup->rq_depth : longest;

	memset(scene->target->tables->pieces[RING_PIECE], 0, PIECE_BYTES);
	scene->next_buffer_at = FIRST_BUFFER_AT;
	add_cq(scene);
	for (uint32_t i = 0; i < STREAM_COUNT; i++) {
		struct mrc_tag *tag = scene->tags[i];

		tag->receives = add_ring(scene, receives_at[i],
					 i == OTHER_STREAM ? MIN(depth, SHORT_RING_DEPTH) : depth,
					 entry_bytes);
		tag->sends = add_ring(scene, sends_at[i], SEND_RING_DEPTH,
				      mrc_send_entry_bytes(segments, 0));
	}
	scene->srq = &scene->target->tables->srqs[SRQ_INDEX];
	*scene->srq = (struct mrc_srq){
		.ring = add_ring(scene, setup->shared ? across : 162 * KIB,
				 MIN(longest, MRC_MESSAGE_WINDOW), entry_bytes),
		.taken = scene->first_index,
	};
}

static const struct mrc_ring *receive_ring(const struct scene *scene, uint32_t queue)
{
	return queue == SRQ ? &scene->srq->ring : &scene->tags[queue]->receives;
}

struct mrc_ring_header *scene_receive_ring(const struct scene *scene, uint32_t queue)
{
	return tables_ring(scene->target->tables, receive_ring(scene, queue));
}

static struct span next_span(struct scene *scene, int64_t at, uint32_t length, uint32_t key)
{
	struct span span = {at ? at : scene->next_buffer_at, length, key};

	scene->next_buffer_at += length + BUFFER_GAP;
	return span;
}

/* Spans for which the entry has no room spill into the next, as a lying client's would. */
static void write_work(struct mrc_work *work, const struct buffers *buffers)
{
	const struct list *list = &buffers->list;
	const struct span *spans = list->spans ? list->spans : &buffers->only;
	uint32_t count = list->spans ? list->count : 1;
	struct mrc_segment *segments = (struct mrc_segment *)(work + 1);

	*work = (struct mrc_work){.id = buffers->id,
				  .segment_count =
					  (uint8_t)(list->claimed ? list->claimed : count)};
	for (uint32_t i = 0; i < count; i++) {
		segments[i] = (struct mrc_segment){(uint64_t)(REGION_ADDRESS + spans[i].at),
						   spans[i].length,
						   spans[i].key ? spans[i].key : GOOD_KEY};
		work->length += spans[i].length;
	}
	if (buffers->only.length)
		work->length = buffers->only.length;
}

uint64_t scene_receive_id(uint32_t queue, int32_t number)
{
	return 0x1d00000000000000 | (uint64_t)queue << 32 | (uint32_t)number;
}

void scene_post(struct scene *scene, const struct receives *receives)
{
	uint32_t queue = receives->tag;

	for (uint32_t i = 0; i < receives->count; i++) {
		uint32_t number = scene->posted[queue]++;
		struct buffers *buffers = &scene->receives[queue][number % RING_DEPTH];
		struct mrc_work *work = ring_entry(scene, receive_ring(scene, queue), number);

		*buffers = (struct buffers){
			.id = scene_receive_id(queue, (int32_t)number),
			.only = next_span(scene, receives->at, receives->length, receives->key),
			.list = receives->list,
		};
		write_work(work, buffers);
		work->flags = receives->is_fenced ? MRC_WORK_COMPLETION_FENCE : 0;
		scene_receive_ring(scene, queue)->client_index.value++;
	}
}

void scene_ask(struct scene *scene, const struct request *request)
{
	struct mrc_tag *tag = scene->tags[request->tag];
	uint16_t msn = (uint16_t)(scene->first_msn + request->msn);
	struct buffers *buffers = &scene->requests[request->tag][request->msn % SEND_RING_DEPTH];
	struct mrc_send_entry *entry = ring_entry(scene, &tag->sends, (uint32_t)request->msn);
	uint32_t last_posn = request->length ? (request->length - 1) / scene->setup.mtu : 0;

	*buffers = (struct buffers){
		.only = next_span(scene, request->at, request->length, request->key),
		.list = request->list,
	};
	write_work(&entry->work, buffers);
	*mrc_tag_answer(tag, msn) = (struct mrc_answer){
		.progress = mrc_progress_of_end(last_posn, 0, 0),
		.length = request->length,
		.ticket = mrc_ticket(request->state, msn),
	};
}

const struct mrc_completion_entry *scene_completion(const struct scene *scene, uint32_t number)
{
	const struct mrc_completion_entry *entry = ring_entry(scene, &scene->cq->ring, number);

	return entry->stamp == scene->first_index + number + 1 ? entry : NULL;
}
