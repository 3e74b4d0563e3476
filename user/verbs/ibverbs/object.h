/* What a context's objects have in common: who uses them, and how they go. */
#pragma once

#include "verbs/ibverbs/session.h"

enum object_kind {
	OBJECT_PD,
	OBJECT_MR,
	OBJECT_CHANNEL,
	OBJECT_CQ,
	OBJECT_SRQ,
	OBJECT_QP,
};

struct object {
	LIST_ENTRY(object) link;
	struct context *context;
	enum object_kind kind;
	uint32_t users;
	uint32_t unacknowledged; /* events that the program has read; see object_note_event() */
	bool is_going;		 /* it gets no further event */
	/* Undoes all of it but its memory, however little was set up. Called with the lock held. */
	void (*release)(struct object *object);
	void *memory;
};

/* Makes `bytes` of zeros with a struct object at `offset`, or sets the message. Needs the lock. */
void *object_create(struct ibv_context *context, enum object_kind kind, size_t bytes, size_t offset,
		    void (*release)(struct object *object));
#define OBJECT_CREATE(context, kind, type, release) \
	((type *)object_create(context, kind, sizeof(type), offsetof(type, object), release))

/* Needs the lock. */
void object_free(struct object *object);

/*
 * The whole of a public call that destroys it. It waits until its events are acknowledged, and in a
 * forked child does nothing. Errors: EBUSY.
 */
int object_destroy(const char *call, struct object *object);

/* The end of a public call that makes it: frees it after an error, and leaves. Accepts NULL. */
bool object_leave(const char *call, struct object *object, int error);

/* These two need no lock. */
void object_note_event(struct object *object);
void object_acknowledge(struct object *object, uint32_t count);

/* Errors: -EINVAL (it is another context's). `name` is what the error calls it. */
int object_check_context(const struct object *object, struct ibv_context *context,
			 const char *name);
