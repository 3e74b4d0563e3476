/* Asynchronous events. All of this needs the lock. */
#pragma once

#include "verbs/ibverbs/object.h"

/* `element` is the object's struct ibv_cq, ibv_qp or ibv_srq. */
void async_raise(struct object *object, enum ibv_event_type type, void *element);

/* Replaces an unread one of the same kind, so that a program which reads none does not grow. */
void async_raise_for_port(struct context *context, enum ibv_event_type type, uint32_t port_num);

/* Drops the unread events of an object, or with NULL those of the device and its ports. */
void async_forget(struct context *context, const struct object *object);
