/* The one device. Everything in this folder is under the lock of verbs/bridge.h. */
#pragma once

#include <rdma/rdma_cma.h>
#include <string.h>
#include <sys/queue.h>

#include "verbs/bridge.h"
#include "verbs/report.h"

/* It is never freed, since programs keep its context. */
struct device {
	struct ibv_context *verbs;
	struct mroce_context *context;
	struct ibv_pd *pd;	    /* for programs that bring none */
	struct mroce_cq *hidden_cq; /* of the hidden QPs; made with the first */
	uint8_t max_responder_resources;
	uint8_t max_initiator_depth;
	bool is_lost;
	bool is_ticking; /* the thread of its ids' timers runs */
	LIST_HEAD(, id) ids;
	LIST_HEAD(, binding) bindings;
	struct device *earlier; /* one that was lost or inherited */
};

/* Opens it on first use, and again after a fork or the loss of the daemon. */
int device_get(struct device **device);

bool device_is_inherited(const struct device *device);

/*
 * Finds the daemon's port with an address, on the interface `scope` unless that is zero.
 * Errors: -ENODEV, -EADDRNOTAVAIL (not this host's).
 */
int device_find_port(const struct device *device, const struct mroce_address *address,
		     uint32_t scope, uint32_t *port);

/* Sets the port and the local address for a link-local peer on that interface. */
int device_find_link(const struct device *device, uint32_t scope, struct mroce_path *path);

/* Passes on the errno that a verb returned. */
static inline int from_verbs(int code, const char *what)
{
	return code ? FAIL(code, "cannot %s: %s", what, strerror(code)) : 0;
}

/* Ends a public call: returns 0, or -1 with errno set. */
static inline int conclude(const char *call, int error)
{
	return report(call, error) ? -1 : 0;
}

static inline int unlock_and_conclude(const char *call, int error)
{
	mroce_verbs_unlock();
	return conclude(call, error);
}
