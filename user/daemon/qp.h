/* Queue pairs, as the control thread sees them: made, connected, ended and destroyed. */
#pragma once

#include "daemon/cq.h"
#include "daemon/handshake.h"
#include "daemon/path.h"

struct qp {
	struct object object;
	struct engine_qp engine;
	enum mroce_qp_state state;
	struct connection *connection;
	struct path *path;
	struct qp_terms terms; /* its own */
	struct mtu_choice mtu; /* what it was created with, and later what was agreed */
	uint32_t wanted_flows;
	struct cq *send_cq;
	struct cq *receive_cq;
	struct piece *send_piece;
	struct piece *receive_piece;
	mrc_handle handle;
	mrc_handle tag_handle;
	uint32_t index;
	bool has_index;
};

int qp_create(struct call *call);
int qp_query(struct call *call);
int qp_disconnect(struct call *call);

/* The QP that a request names, if it is new. Errors: -EINVAL, -EISCONN. */
int qp_find_new(struct call *call, struct qp **found);

/* Makes the QP receive and take work. Packets leave after qp_start(). */
int qp_connect(struct qp *qp, const struct mrc_address *local, const struct mrc_address *peer,
	       const struct qp_terms *peer_terms, struct mtu_choice mtu);
void qp_start(struct qp *qp);

/* The connection has ended from the other side; `farewell` is NULL if that said nothing. */
void qp_on_peer_gone(struct qp *qp, enum mroce_event_type type, const char *what,
		     const struct qp_farewell *farewell);

/* The engine has seen the QP with this index fail. `context` is the daemon. */
void qp_on_report(void *context, uint32_t index);

/* Needs the engine's lock. */
struct mroce_qp_info qp_info(const struct qp *qp);
