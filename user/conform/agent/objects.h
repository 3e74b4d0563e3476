/* A connection's objects, by name. A function that returns NULL has failed the request. */
#pragma once

#include "session.h"

/* Reserves a name, and `charge` bytes of the agent's memory. */
struct object *object_begin(struct session *session, const char *name, enum kind kind,
			    size_t charge);

/* Takes what `call` of verbs returned. If that is NULL, the object goes. */
struct object *object_finish(struct session *session, struct object *object, const char *call,
			     void *handle);

/* This one fails nothing. */
struct object *object_look_up(const struct session *session, const char *name);
struct object *object_find(struct session *session, const char *name, enum kind kind);

/* The one that the key with the kind's own name gives, as in qp=NAME. */
struct object *object_named(struct session *session, enum kind kind);

/* "none" if it has been destroyed. */
const char *object_name_of(const struct session *session, const void *handle);
const char *object_name_of_qp(const struct session *session, uint32_t number);

void objects_destroy_all(struct session *session);
