/* The one link to the daemon that a process's contexts share, and the thread that reads its events.
 */
#pragma once

#include <sys/queue.h>

#include "base/ids.h"
#include "base/registry.h"
#include "verbs/bridge.h"
#include "verbs/mailbox.h"
#include "verbs/report.h"

/* A condition that the daemon does not report, and that the thread therefore looks at now and then.
 */
struct watch {
	LIST_ENTRY(watch) link;
	bool is_on;
	void (*check)(struct watch *watch); /* may stop this watch, and no other */
};

struct session {
	struct session *earlier;     /* one whose daemon has gone, and that is still open */
	struct mroce_context *mroce; /* NULL once it is closed, and left to the thread to free */
	bool is_inherited;
	bool has_lost_daemon;
	bool is_ordered;
	bool remaps;
	int wake_fd;
	LIST_HEAD(, context) contexts;
	LIST_HEAD(, watch) watches;
	struct registry qps; /* by qp_num */
	struct ids domains;
	struct mroce_port_info ports[MROCE_MAX_PORTS]; /* as the program was last told */
};

struct context {
	struct verbs_context verbs;
	LIST_ENTRY(context) link;
	struct session *session;
	LIST_HEAD(, object) objects; /* newest first, so each comes before those that it uses */
	struct mailbox events;
	void (*on_loss)(struct ibv_context *context);
};

static inline struct context *context_of(struct ibv_context *context)
{
	return CONTAINER_OF(context, struct context, verbs.context);
}

static inline struct session *session_of(struct ibv_context *context)
{
	return context_of(context)->session;
}

/* Errors: -EPERM (it was inherited through fork()). */
static inline int session_check(struct ibv_context *context)
{
	return session_of(context)->is_inherited
		       ? FAIL(EPERM,
			      "the device was opened before fork(); open it again in the child")
		       : 0;
}

/* As report(), for the calls that say EINVAL where the link's or the QP's MTU is too small. */
static inline int report_verb(const char *call, int error)
{
	int code = report(call, error);

	return code == EMSGSIZE ? errno = EINVAL : code;
}

/* A public call starts and ends with these. The first takes the lock even if it fails. */
int session_enter(struct ibv_context *context);
int session_leave(const char *call, int error);

/* All of the following need the lock. */

int session_add_context(struct context *context);
void session_remove_context(struct context *context);

void session_start_watch(struct session *session, struct watch *watch);
void session_stop_watch(struct watch *watch);
