/* The library's link to the daemon, and its record of the objects made through it. */
#pragma once

#include "abi/doorbell.h"
#include "base/channel.h"
#include "base/registry.h"
#include "lib/heap.h"

/* The objects that closing a context must do more for than free them. */
enum handle_kind {
	HANDLE_OTHER,
	HANDLE_QP,
	HANDLE_ORDINARY_REGION,
};

/* The first member of every object. */
struct handle {
	uint64_t id; /* the daemon's */
	LIST_ENTRY(handle) link;
	struct mroce_context *context;
	void *user;
	int fd;		 /* closed with it; or -1 */
	uint32_t resets; /* of a QP; under handle_lock */
	enum handle_kind kind;
};

struct mroce_context {
	int socket;
	int event_fd;
	int doorbell_fd;
	int exit_fd; /* readable once the daemon has wholly ended */
	struct mrc_doorbell *doorbell;
	pthread_mutex_t call_lock;
	pthread_mutex_t handle_lock;
	struct registry handles;
	LIST_HEAD(, handle) handle_list;
	struct heap heap;
	pthread_mutex_t space_lock;
	bool space_is_open;  /* the daemon has this process's /proc/self/mem */
	uint64_t next_check; /* of whether the daemon is still there */
	bool daemon_is_gone;
};

/* Sends a request and waits for its response, which has `count` descriptors if it is a success. */
int context_call(struct mroce_context *context, struct mrc_request *request,
		 struct mrc_response *response, struct descriptors *descriptors, uint32_t count);

/* Sends a request with a descriptor, which stays the caller's, and waits for its response. */
int context_give(struct mroce_context *context, struct mrc_request *request, int fd);

/* Reads a response that comes on a socket of its own. */
int context_await(struct mroce_context *context, int fd, struct mrc_response *response);

/* Succeeds if the daemon has gone, since the object has too. */
int context_destroy_object(struct mroce_context *context, uint64_t id);

/* For polling loops: costs a system call only a few times a second. Errors: -EPIPE. */
int context_check_daemon(struct mroce_context *context);

/* Returns -EPIPE, with the message set, once nothing writes to the client's memory any more. */
int context_lost_daemon(struct mroce_context *context);

/* Makes a zeroed object of `bytes` that starts with a handle; NULL with the message set. */
void *handle_alloc(struct mroce_context *context, size_t bytes);

/*
 * Has the daemon create the object, and records it. `with_fd` says that the response brings the
 * handle's descriptor. After a failure the caller still frees the handle.
 */
int handle_create(struct handle *handle, struct mrc_request *request, struct mrc_response *response,
		  bool with_fd);

void handle_free(struct handle *handle);

/* Returns the object that an event is about, and copies out its `user`; NULL if it is stale. */
void *handle_find(struct mroce_context *context, const struct mrc_event *event, void **user);
