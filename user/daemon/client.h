/* A client: the objects it owns, and the responses and events it is sent. */
#pragma once

#include "abi/control.h"
#include "base/channel.h"
#include "base/escape.h"
#include "base/registry.h"
#include "daemon/daemon.h"
#include "io/wary.h"

/* In the order they are destroyed in: each may use those after it. */
enum object_kind {
	OBJECT_LISTENER,
	OBJECT_QP,
	OBJECT_SRQ,
	OBJECT_CQ,
	OBJECT_REGION,
	OBJECT_PIECE,
	OBJECT_KINDS,
};

struct object {
	uint64_t id;
	LIST_ENTRY(object) link;
	struct client *client;
	enum object_kind kind;
	struct bill bill;
	uint32_t users; /* other objects that need it */
	void (*destroy)(struct object *object);
};

struct client {
	LIST_ENTRY(client) link;
	struct daemon *daemon;
	struct bill bill;
	struct watch request_watch;
	struct watch event_watch;
	TAILQ_HEAD(, queued_event) events; /* those that did not fit the socket */
	struct engine_client engine;
	struct registry objects;
	LIST_HEAD(, object) objects_of_kind[OBJECT_KINDS];
	struct piece_job *awaited_piece;
	uint32_t domain;
	uid_t uid;
	pid_t pid;
	struct escaped_name process;
	struct ucred space_owner; /* the process that opened its ordinary memory */
	bool is_postponed;	  /* its next request waits for a copy to its memory to end */
	bool may_attach;
	bool watches_ports;
	bool is_cut_off; /* for want of room for an event */
	bool has_died;	 /* it is being closed, and did not ask to be */
};

/* One request being answered. */
struct call {
	struct client *client;
	const struct mrc_request *request;
	struct wary_extras extras; /* a handler that keeps the descriptor makes it -1 */
	struct mrc_response response;
	struct descriptors descriptors; /* closed once they are sent */
	bool is_deferred;		/* the handler sees to the response */
};

/* The number by which the device knows one of the client's domains. Errors: -EINVAL. */
int client_find_domain(const struct client *client, uint32_t own, uint32_t *domain);

/* Every request handler returns zero, or a negative errno with the message set. */
int client_hello(struct call *call);
int client_destroy_object(struct call *call);

/* Destroys all that the client owns. */
void client_close(struct client *client);

/* Sends the response, with the current message if `error` is not zero. */
void call_respond(struct call *call, int fd, int error);
void call_pass(struct call *call, int fd);

/*
 * Makes a zeroed object of `bytes` that starts with a struct object, charges the user for it, and
 * names it in the response. Returns NULL with errno and the message set.
 */
void *object_create(struct call *call, enum object_kind kind, size_t bytes,
		    void (*destroy)(struct object *object));

/* Runs its destructor, which frees it. */
void object_destroy(struct object *object);

/* Returns NULL, with the message set, if the client has no such object. */
void *object_find(struct client *client, uint64_t id, enum object_kind kind);

void client_send_event(struct client *client, const struct mrc_event *event);

/* Whether an event of the same type and port is waiting for room in the socket. */
bool client_has_queued(const struct client *client, const struct mrc_event *event);

bool client_has_queued_about(const struct client *client, uint64_t id);

/* Drops the queued events about an object or a connection request. Returns whether it had any. */
bool client_forget_events(struct client *client, uint64_t id);
