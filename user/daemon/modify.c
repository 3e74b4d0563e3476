#include "daemon/modify.h"

#include <string.h>

#include "base/error.h"
#include "daemon/connection.h"

/* They must also suit the profile that a reset leads back to. */
static int try_settings(const struct qp *qp, const char *text, struct settings *settings)
{
	struct profile_query query = {qp->wanted_profile, NULL, text};
	const struct profile *profile;

	if (!memchr(text, 0, MRC_SETTINGS_BYTES))
		return FAIL(EINVAL, "the request for a QP's settings is malformed");
	if (profiles_choose(qp_daemon(qp)->profiles, query, &profile, settings))
		return -EINVAL;
	if (!qp->legs)
		return 0;
	*settings = qp->profile->settings;
	if (settings_assign_for_qp(settings, text))
		return -EINVAL;
	if (qp->connection && qp->terms.marks_sends && !settings->send_last)
		return FAIL(EINVAL,
			    "the peer was promised send_last; turn it off before connecting");
	return 0;
}

int modify_settings(struct call *call)
{
	struct qp *qp = object_find(call->client, call->request->object, OBJECT_QP);
	struct engine *engine = &call->client->daemon->engine;
	struct settings settings;
	int error = qp ? qp_check_not_connecting(qp) : -EINVAL;

	error = error ? error : try_settings(qp, call->request->settings, &settings);
	if (error)
		return error;
	memcpy(qp->own_settings, call->request->settings, sizeof(qp->own_settings));
	if (!qp->legs)
		return qp_choose_profile(qp, NULL);
	qp->settings = settings;
	engine_lock(engine);
	endpoint_configure(&qp->endpoint, &settings);
	engine_unlock(engine);
	if (qp->connection)
		connection_update_patience(qp->connection);
	keepalive_start(qp);
	return 0;
}

int modify_sequence(struct call *call)
{
	struct engine *engine = &call->client->daemon->engine;
	struct qp_tag *tag;
	struct qp *qp;
	int error = qp_find_tag(call, &qp, &tag);

	error = error ? error : qp_check_not_connecting(qp);
	if (error)
		return error;
	engine_lock(engine);
	bool is_set = tag_set_sequence(&tag->core, &call->request->tag.sequence);
	engine_unlock(engine);

	return is_set ? 0
		      : FAIL(EBUSY, "the tag's numbers are in use, or were agreed by the daemons; "
				    "reset the QP first");
}
