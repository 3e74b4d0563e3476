/* Queue pairs, as the control thread sees them: made, connected, ended, reset and destroyed. */
#pragma once

#include "daemon/keepalive.h"
#include "daemon/legs.h"
#include "daemon/queues.h"

struct qp {
	struct object object;
	struct endpoint endpoint;
	const struct profile *profile;
	struct settings settings; /* the profile's, under the application's own */
	char wanted_profile[MRC_PROFILE_BYTES];
	char own_settings[MRC_SETTINGS_BYTES];
	TAILQ_HEAD(, qp_tag) tags;
	enum mroce_qp_state state;
	struct connection *connection;
	struct legs *legs; /* NULL until it is connected */
	struct keepalive keepalive;
	struct qp_terms terms; /* its own */
	uint32_t domain;
	uint32_t max_mtu;
	struct mtu_choice mtu; /* its own limit, and later what was agreed */
	uint32_t wanted_flows; /* or zero */
	uint32_t number_mask;
	uint32_t resets;
	mrc_handle handle;
	uint32_t index;
	bool has_index;
	bool is_published;
};

int qp_create(struct call *call);
int qp_add_tag(struct call *call);
int qp_reset(struct call *call);
int qp_query(struct call *call);

/* The QP that a request names, if it is new. Errors: -EINVAL, -EISCONN. */
int qp_find_new(struct call *call, struct qp **found);

/* The QP and the tag that a request names. Errors: -EINVAL. */
int qp_find_tag(struct call *call, struct qp **qp, struct qp_tag **found);

/* Errors: -EBUSY. */
int qp_check_not_connecting(const struct qp *qp);

/* As qp_tag_destroy(), for one of its own. */
void qp_free_tag(struct qp *qp, struct qp_tag *tag);

/* Settles the profile of a QP that is about to be connected, and with it its `terms`. */
int qp_choose_profile(struct qp *qp, const struct mrc_address *peer);

/*
 * Makes the QP receive and take work. Requests leave after qp_start(). `terms` has all that the
 * peer decides, with its limit as `tx_flows`.
 */
int qp_connect(struct qp *qp, const struct pairing_plan *plan, struct endpoint_terms terms,
	       struct mtu_choice mtu);
void qp_start(struct qp *qp);

/* Needs the engine's lock. */
struct mroce_qp_info qp_info(const struct qp *qp);

static inline struct daemon *qp_daemon(const struct qp *qp)
{
	return qp->object.client->daemon;
}
