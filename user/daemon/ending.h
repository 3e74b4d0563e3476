/* How a QP or one of its tags ends, and what its client and its peer are told. */
#pragma once

#include "daemon/qp.h"

int ending_disconnect(struct call *call);
int ending_flush(struct call *call);
int ending_flush_tag(struct call *call);
int ending_destroy_tag(struct call *call);

/* Ends a tag that has failed at the peer, or notes its last words for ending_by_peer(). */
void ending_take_farewells(struct qp *qp, const struct handshake *message);
void ending_by_peer(struct qp *qp, enum mroce_event_type type, const char *what);

/* The engine has reported the QP or tag with this index. `context` is the daemon. */
void ending_on_qp_report(void *context, uint32_t index);
void ending_on_tag_report(void *context, uint32_t index);
