#include "objects.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "commands.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-."

static const char *const kind_names[] = {
	[KIND_PD] = "pd",   [KIND_REGION] = "region", [KIND_CQ] = "cq",
	[KIND_SRQ] = "srq", [KIND_QP] = "qp",
};

static atomic_size_t memory_in_use;

static bool reserve_memory(size_t bytes)
{
	size_t used = memory_in_use;

	do {
		if (bytes > MEMORY_LIMIT - used)
			return false;
	} while (!atomic_compare_exchange_weak(&memory_in_use, &used, used + bytes));
	return true;
}

struct object *object_look_up(const struct session *session, const char *name)
{
	struct object *object = session->newest;

	while (object && strcmp(object->name, name) != 0)
		object = object->older;
	return object;
}

struct object *object_find(struct session *session, const char *name, enum kind kind)
{
	struct object *object = object_look_up(session, name);

	if (object && object->kind == kind)
		return object;
	request_fail(&session->request, BAD_LINE, "there is no %s named '%.40s'", kind_names[kind],
		     name);
	return NULL;
}

struct object *object_named(struct session *session, enum kind kind)
{
	const char *key = kind_names[kind];

	return object_find(session, request_text(&session->request, key, key), kind);
}

const char *object_name_of(const struct session *session, const void *handle)
{
	for (const struct object *object = session->newest; object; object = object->older) {
		if (handle && object->handle == handle)
			return object->name;
	}
	return "none";
}

const char *object_name_of_qp(const struct session *session, uint32_t number)
{
	for (const struct object *object = session->newest; object; object = object->older) {
		if (object->kind == KIND_QP && object->qp->qp_num == number)
			return object->name;
	}
	return "none";
}

static bool may_add(struct session *session, const char *name)
{
	struct request *request = &session->request;

	if (strlen(name) >= NAME_BYTES || name[strspn(name, NAME_CHARACTERS)])
		request_fail(request, BAD_LINE, "a name is up to %d letters, digits, _, - and .",
			     NAME_BYTES - 1);
	else if (object_look_up(session, name))
		request_fail(request, BAD_LINE, "the name '%s' is taken; give another name=", name);
	else if (session->object_count == MAX_OBJECTS)
		request_fail(request, OVER_LIMIT, "a connection has at most %d objects",
			     MAX_OBJECTS);
	return !request->has_failed;
}

struct object *object_begin(struct session *session, const char *name, enum kind kind,
			    size_t charge)
{
	if (!may_add(session, name))
		return NULL;
	if (!reserve_memory(charge)) {
		request_fail(&session->request, OVER_LIMIT,
			     "all connections together have at most %u bytes", MEMORY_LIMIT);
		return NULL;
	}

	struct object *object = malloc(sizeof(*object));

	if (!object) {
		memory_in_use -= charge;
		request_fail(&session->request, ENOMEM, "the agent is out of memory");
		return NULL;
	}
	*object = (struct object){.kind = kind, .charge = charge};
	snprintf(object->name, sizeof(object->name), "%s", name);
	return object;
}

static void discard(struct object *object)
{
	if (object->region.bytes)
		munmap(object->region.bytes, object->charge);
	memory_in_use -= object->charge;
	free(object);
}

struct object *object_finish(struct session *session, struct object *object, const char *call,
			     void *handle)
{
	if (!handle) {
		request_check(&session->request, call, -1);
		discard(object);
		return NULL;
	}
	object->handle = handle;
	object->older = session->newest;
	session->newest = object;
	session->object_count++;
	return object;
}

static int release(struct object *object)
{
	switch (object->kind) {
	case KIND_PD:
		return ibv_dealloc_pd(object->pd);
	case KIND_REGION:
		return object->mr ? ibv_dereg_mr(object->mr) : 0;
	case KIND_CQ:
		return ibv_destroy_cq(object->cq);
	case KIND_SRQ:
		return ibv_destroy_srq(object->srq);
	default:
		return ibv_destroy_qp(object->qp);
	}
}

void command_destroy(struct session *session, struct request *request)
{
	const char *name = request_text(request, "name", "");
	struct object *object = object_look_up(session, name);
	struct object **link = &session->newest;

	if (!object) {
		request_fail(request, BAD_LINE, "there is no object named '%.40s'", name);
		return;
	}
	if (!request_is_sound(request) || !request_check(request, name, release(object)))
		return;
	while (*link != object)
		link = &(*link)->older;
	*link = object->older;
	session->object_count--;
	discard(object);
}

/* An object depends only on older ones. */
void objects_destroy_all(struct session *session)
{
	while (session->newest) {
		struct object *object = session->newest;

		session->newest = object->older;
		/* The device might still write there, so the addresses must never be used again. */
		if (release(object))
			object->region.bytes = NULL;
		discard(object);
	}
}
