/*
 * What the librdmacm stand-in needs from the libibverbs one, beyond verbs.
 *
 * All of a process's ibv_contexts share one mroce_context. A thread reads its events, and hands on
 * those of listeners and of claimed QPs.
 */
#pragma once

#include <infiniband/verbs.h>

#include "base/util.h"
#include "mroce/mroce.h"

/*
 * With these `src_path_bits`, which no port can have, RTR leaves connecting the QP to whoever will
 * claim it.
 */
#define BRIDGE_PATH_BITS 0xff

/*
 * The `user` of a listener, and of a QP that is made with libmroce itself. Its functions are
 * called with the lock held, and may use verbs.
 */
struct bridge_owner {
	/* On the event thread. If the daemon has gone, a claim's owner gets MROCE_EVENT_PEER_LOST.
	 */
	void (*on_event)(struct bridge_owner *owner, const struct mroce_event *event);
	/* The program has destroyed or reset the claimed QP, which ends the claim and the
	 * connection. */
	void (*on_qp_gone)(struct bridge_owner *owner);
	/* ibv_modify_qp() has moved the claimed QP to ERR, which ends only the connection. */
	void (*on_qp_flushed)(struct bridge_owner *owner);
};

/*
 * One lock for all but posting and polling. It is recursive, holds off cancellation, and is free
 * again in a forked child. No event is read while it is held, so none is about a destroyed object.
 */
void mroce_verbs_lock(void);
void mroce_verbs_unlock(void);

/* NULL if the context was inherited through fork(), and so cannot be used. */
struct mroce_context *mroce_verbs_context(struct ibv_context *context);

/* Has `on_loss` called once, on the event thread and with the lock held, if the daemon goes. */
void mroce_verbs_watch_daemon(struct ibv_context *context, void (*on_loss)(struct ibv_context *));

/*
 * Reserves a QP for mroce_qp_connect() or mroce_qp_accept(), so that RTR does not attach it.
 * Returns NULL if the process has no such QP, or it has been claimed or attached. Needs the lock.
 */
struct ibv_qp *mroce_verbs_claim(struct ibv_context *context, uint32_t qp_num,
				 struct bridge_owner *owner, struct mroce_qp **qp);

/* Ends the claim, and leaves the QP as it is. Needs the lock. */
void mroce_verbs_release(struct ibv_qp *qp);
