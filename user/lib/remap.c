#include "lib/remap.h"

#include <stdlib.h>

#include "lib/pages.h"
#include "lib/remapping.h"
#include "lib/snapshot.h"

/* Taken before a heap's lock. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, claim) claims;
static LIST_HEAD(, remapping) remappings; /* only retired ones overlap others */
static struct snapshots snapshots;
static bool lacks_snapshots;

void remap_lock(void)
{
	pthread_mutex_lock(&lock);
}

void remap_unlock(void)
{
	pthread_mutex_unlock(&lock);
}

void remap_claim(struct claim *claim, struct span span, bool is_writable)
{
	*claim = (struct claim){.span = span, .is_writable = is_writable};
	remap_lock();
	LIST_INSERT_HEAD(&claims, claim, link);
	remap_unlock();
}

/* A region can outlast its frame, and the pages would then be replaced under running code. */
static struct span own_stack(void)
{
	static __thread struct span stack;
	uintptr_t frame = (uintptr_t)__builtin_frame_address(0);
	pthread_attr_t attributes;
	void *start;
	size_t length;

	if (!stack.end && !pthread_getattr_np(pthread_self(), &attributes)) {
		if (!pthread_attr_getstack(&attributes, &start, &length))
			stack = (struct span){(uintptr_t)start, (uintptr_t)start + length};
		pthread_attr_destroy(&attributes);
	}
	/* The first thread's limit may take in other memory. */
	return frame >= stack.start ? (struct span){frame, stack.end} : (struct span){0};
}

static struct span idle_pages(const struct claim *claim)
{
	struct span idle = span_avoid(claim->span, own_stack());
	const struct remapping *remapping;
	const struct claim *other;

	LIST_FOREACH(remapping, &remappings, link) {
		if (!remapping->is_retired)
			idle = span_avoid(idle, remapping->span);
	}
	LIST_FOREACH(other, &claims, link) {
		if (other != claim && other->is_writable)
			idle = span_avoid(idle, other->span);
	}
	return pages_inside(idle);
}

/* The heap's remapping that has most of a span, or NULL. */
static struct remapping *best_to_share(const struct heap *heap, struct span span)
{
	struct remapping *best = NULL;
	struct remapping *remapping;
	size_t most = 0;

	LIST_FOREACH(remapping, &remappings, link) {
		size_t common = span_length(span_common(remapping->span, span));

		if (remapping->heap == heap && !remapping->is_retired && common > most) {
			best = remapping;
			most = common;
		}
	}
	return best;
}

struct span remap_pages(const struct claim *claim, struct heap *heap, struct mrc_location *location)
{
	remap_lock();

	struct remapping *used = best_to_share(heap, claim->span);
	struct span mapped = used ? remapping_intact_part(used, claim->span) : (struct span){0};
	struct span idle = idle_pages(claim);
	struct remapping *added =
		span_length(idle) > span_length(mapped) ? remapping_create(heap, idle) : NULL;

	if (added) {
		LIST_INSERT_HEAD(&remappings, added, link);
		used = added;
		mapped = added->span;
	}
	if (used && span_length(mapped))
		*location = block_location(used->block, remapping_view(used, mapped.start));
	remap_unlock();
	return mapped;
}

static bool is_claimed(struct span span)
{
	const struct claim *claim;

	LIST_FOREACH(claim, &claims, link) {
		if (span_overlaps(claim->span, span))
			return true;
	}
	return false;
}

/* The remapping, not retired, that put a mapping where it is; or NULL. */
static const struct remapping *find_in_place(const struct mapping *mapping)
{
	const struct remapping *remapping;

	LIST_FOREACH(remapping, &remappings, link) {
		if (!remapping->is_retired && remapping_is_in_place(remapping, mapping))
			break;
	}
	return remapping;
}

static bool may_be_mapped(const struct remapping *retired)
{
	struct mappings mappings;
	struct mapping mapping;
	bool is_found = false;

	if (!mappings_open(&mappings, ALL_ADDRESSES))
		return true;
	while (!is_found && mappings_next(&mappings, &mapping))
		is_found = remapping_may_be_in(retired, &mapping) && !find_in_place(&mapping);
	return !mappings_close(&mappings) || is_found;
}

static void destroy(struct remapping *remapping)
{
	LIST_REMOVE(remapping, link);
	remapping_destroy(remapping);
}

/*
 * Pages that mremap() has moved are left as they are, since any thread may be writing to what is
 * now another buffer. Their memory waits here until they are unmapped.
 */
static void sweep(void)
{
	for (struct remapping *remapping = LIST_FIRST(&remappings), *next; remapping;
	     remapping = next) {
		next = LIST_NEXT(remapping, link);
		if (remapping->is_retired && !may_be_mapped(remapping))
			destroy(remapping);
	}
}

/* The first run of the pages that no claim touches. */
static struct span first_unclaimed(struct span pages)
{
	const struct claim *claim = LIST_FIRST(&claims);
	struct span run = pages;

	while (claim && span_length(run)) {
		struct span touched = pages_around(claim->span);

		if (span_overlaps(touched, run) && touched.start <= run.start) {
			run = (struct span){touched.end, pages.end};
			claim = LIST_FIRST(&claims);
			continue;
		}
		if (span_overlaps(touched, run))
			run.end = touched.start;
		claim = LIST_NEXT(claim, link);
	}
	return run;
}

/* Each page goes back with its last region, since the program may write to it from then on. */
static void restore_pages(struct remapping *remapping, struct span pages)
{
	for (struct span run; span_length(run = first_unclaimed(pages)); pages.start = run.end)
		remapping_restore(remapping, run);
}

/* Returns whether any remapping has ended. */
static bool restore_unclaimed(struct span span)
{
	bool has_ended = false;

	for (struct remapping *remapping = LIST_FIRST(&remappings), *next; remapping;
	     remapping = next) {
		next = LIST_NEXT(remapping, link);
		if (remapping->is_retired || !span_overlaps(remapping->span, span))
			continue;
		if (is_claimed(remapping->span)) {
			restore_pages(remapping, span_common(remapping->span, pages_around(span)));
			continue;
		}
		has_ended = true;
		remapping_restore(remapping, remapping->span);
		if (remapping->restored == span_length(remapping->span))
			destroy(remapping);
		else
			remapping->is_retired = true;
	}
	return has_ended;
}

void remap_release(struct claim *claim)
{
	if (!span_length(claim->span))
		return;
	remap_lock();
	LIST_REMOVE(claim, link);
	if (restore_unclaimed(claim->span))
		sweep();
	remap_unlock();
}

void remap_leave_heap(const struct heap *heap)
{
	remap_lock();
	sweep();
	for (struct remapping *remapping = LIST_FIRST(&remappings), *next; remapping;
	     remapping = next) {
		next = LIST_NEXT(remapping, link);
		/* At worst its pages stay as they are, since no piece is used again. */
		if (remapping->heap == heap && !remapping_leave_heap(remapping)) {
			LIST_REMOVE(remapping, link);
			free(remapping);
		}
	}
	remap_unlock();
}

static bool may_be_remapped(const struct mapping *mapping)
{
	const struct remapping *remapping;

	LIST_FOREACH(remapping, &remappings, link) {
		if (remapping_may_be_in(remapping, mapping))
			return true;
	}
	return false;
}

static bool add_snapshot(const struct mapping *mapping)
{
	const struct remapping *remapping = find_in_place(mapping);

	if (remapping)
		return snapshots_add(&snapshots, mapping,
				     remapping_view(remapping, mapping->span.start));
	return !may_be_remapped(mapping) || snapshots_add(&snapshots, mapping, NULL);
}

/* Returns false if any is missing. */
static bool take_snapshots(void)
{
	struct mappings mappings;
	struct mapping mapping;
	bool has_all = true;

	if (!mappings_open(&mappings, ALL_ADDRESSES))
		return false;
	while (mappings_next(&mappings, &mapping))
		has_all &= !mapping.is_shared || add_snapshot(&mapping);
	has_all &= mappings_close(&mappings);
	snapshots_fill(&snapshots);
	return has_all;
}

/* By the time that the child could make the copies, its parent is changing the pages. */
static void before_fork(void)
{
	remap_lock();
	lacks_snapshots = !LIST_EMPTY(&remappings) && !take_snapshots();
}

static void in_parent(void)
{
	snapshots_drop(&snapshots);
	remap_unlock();
}

/* The parent may have had none left to read its mappings with. The child has no use for a heap's.
 */
static void free_a_descriptor(void)
{
	const struct remapping *remapping;

	LIST_FOREACH(remapping, &remappings, link) {
		if (remapping->block) {
			block_close_fd(remapping->block);
			return;
		}
	}
}

static void in_child(void)
{
	struct claim *claim;

	snapshots_install(&snapshots);
	/* Late is better than writing to the parent. */
	if (lacks_snapshots) {
		free_a_descriptor();
		take_snapshots();
		snapshots_install(&snapshots);
	}
	for (struct remapping *remapping; (remapping = LIST_FIRST(&remappings));) {
		LIST_REMOVE(remapping, link);
		free(remapping);
	}
	LIST_FOREACH(claim, &claims, link)
		claim->span = (struct span){0};
	LIST_INIT(&claims);
	remap_unlock();
}

/* Early, so that the copies are the last thing before a fork and the first thing after it. */
__attribute__((constructor)) static void watch_forks(void)
{
	pthread_atfork(before_fork, in_parent, in_child);
}
