#include "verbs/ibverbs/object.h"

#include <linux/futex.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "verbs/ibverbs/async.h"

/* In `unacknowledged`: a thread is waiting to destroy the object. */
#define AWAITED (1u << 31)

void *object_create(struct ibv_context *context, enum object_kind kind, size_t bytes, size_t offset,
		    void (*release)(struct object *object))
{
	uint8_t *memory = calloc(1, bytes);

	if (!memory) {
		error_set("out of memory");
		return NULL;
	}

	struct object *object = (struct object *)(memory + offset);

	*object = (struct object){
		.context = context_of(context), .kind = kind, .release = release, .memory = memory};
	LIST_INSERT_HEAD(&object->context->objects, object, link);
	return memory;
}

void object_free(struct object *object)
{
	object->is_going = true;
	async_forget(object->context, object);
	LIST_REMOVE(object, link);
	object->release(object);
	free(object->memory);
}

void object_note_event(struct object *object)
{
	__atomic_add_fetch(&object->unacknowledged, 1, __ATOMIC_SEQ_CST);
}

/* Some programs acknowledge more than they have read. The object may be gone before the wake-up. */
void object_acknowledge(struct object *object, uint32_t count)
{
	uint32_t *word = &object->unacknowledged;
	uint32_t before = __atomic_load_n(word, __ATOMIC_SEQ_CST);

	while (!__atomic_compare_exchange_n(word, &before, before - MIN(count, before & ~AWAITED),
					    false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST))
		continue;
	if (before & AWAITED)
		syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}

static void await_acknowledgments(struct object *object)
{
	uint32_t *word = &object->unacknowledged;

	for (uint32_t seen; (seen = __atomic_or_fetch(word, AWAITED, __ATOMIC_SEQ_CST)) != AWAITED;)
		syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, seen, NULL, NULL, 0);
}

int object_destroy(const char *call, struct object *object)
{
	if (session_enter(&object->context->verbs.context))
		return session_leave(call, 0);
	if (object->users)
		return session_leave(call, FAIL(EBUSY, "it is in use; destroy what uses it first"));
	object->is_going = true;
	async_forget(object->context, object);
	/* Whoever has an event may use the object before acknowledging that. */
	mroce_verbs_unlock();
	await_acknowledgments(object);
	mroce_verbs_lock();
	object_free(object);
	return session_leave(call, 0);
}

bool object_leave(const char *call, struct object *object, int error)
{
	if (error && object)
		object_free(object);
	return !session_leave(call, error);
}

int object_check_context(const struct object *object, struct ibv_context *context, const char *name)
{
	if (object->context == context_of(context))
		return 0;
	return FAIL(EINVAL, "the %s belongs to another ibv_context", name);
}
