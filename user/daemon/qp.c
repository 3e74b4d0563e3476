#include "daemon/qp.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "daemon/connection.h"

/* Verbs has 24 bits for a QP's number, and gives 0 and 1 a meaning. */
#define MIN_NUMBER_BITS 24
#define MAX_NUMBER_BITS 32
#define FIRST_QP_NUMBER 2

static uint32_t draw_number(const struct qp *qp)
{
	const struct tables *tables = &qp_daemon(qp)->maps.tables;

	for (;;) {
		uint32_t number = daemon_random() & qp->number_mask;

		if (number >= FIRST_QP_NUMBER && !*tables_qp_slot(tables, number))
			return number;
	}
}

/* Needs the engine's lock. */
static void publish_tag(struct qp *qp, struct qp_tag *tag)
{
	tag->has_told_failure = tag->has_told_overflow = false;
	tag_init(&tag->core, &qp->endpoint, tag->handle, &tag->setup);
}

static int find_settings(struct qp *qp, const struct mrc_address *peer)
{
	struct profile_query query = {qp->wanted_profile, peer, qp->own_settings};
	int error = profiles_choose(qp_daemon(qp)->profiles, query, &qp->profile, &qp->settings);

	return error == -ERANGE ? -EINVAL : error;
}

static void derive_terms(struct qp *qp)
{
	qp->terms.rx_flows = (uint16_t)qp->settings.rx_flows;
	qp->terms.served_reads = (uint16_t)qp->settings.max_served_reads;
	qp->terms.marks_sends = qp->settings.send_last;
}

int qp_choose_profile(struct qp *qp, const struct mrc_address *peer)
{
	struct engine *engine = &qp_daemon(qp)->engine;
	int error = find_settings(qp, peer);

	if (error)
		return error;
	derive_terms(qp);
	engine_lock(engine);
	endpoint_configure(&qp->endpoint, &qp->settings);
	engine_unlock(engine);
	return 0;
}

/* Gives the device a new QP, whose shared state is all zeros. */
static void publish(struct qp *qp, uint32_t number)
{
	struct client *client = qp->object.client;
	struct engine *engine = &client->daemon->engine;
	struct mrc_qp *shared = tables_qp(&client->daemon->maps.tables, qp->handle);
	struct qp_tag *tag;

	/* Random starts keep an old connection's packets out, and make wraps an everyday thing. */
	qp->terms = (struct qp_terms){
		.number = number,
		.message_window = MRC_MESSAGE_WINDOW,
		.first_msn = (uint16_t)daemon_random(),
		.first_csn = (uint16_t)daemon_random(),
	};
	derive_terms(qp);
	qp->mtu = (struct mtu_choice){qp->max_mtu, "the application's choice"};
	qp->state = MROCE_QP_NEW;
	qp->is_published = true;
	shared->number = number;
	shared->index = qp->index;
	shared->domain = qp->domain;
	engine_lock(engine);
	endpoint_init(&qp->endpoint, &engine->device, &client->engine.space->core, qp->handle,
		      &qp->settings);
	TAILQ_FOREACH(tag, &qp->tags, link)
		publish_tag(qp, tag);
	engine_unlock(engine);
}

/* Returns whether it is to linger. */
static bool withdraw(struct qp *qp, bool may_linger)
{
	struct daemon *daemon = qp_daemon(qp);
	bool lingers = false;

	engine_lock(&daemon->engine);
	if (may_linger && daemon->settings.linger)
		lingers = endpoint_retire(&qp->endpoint);
	else
		endpoint_remove(&qp->endpoint);
	engine_unlock(&daemon->engine);
	maps_quiesce(&daemon->maps);
	if (qp->connection)
		connection_close(qp->connection,
				 qp->object.client->has_died ? REASON_EXITED : REASON_APPLICATION);
	keepalive_stop(qp);
	if (qp->legs)
		legs_stop_proving(qp->legs);
	legs_put(qp->legs);
	qp->legs = NULL;
	return lingers;
}

void qp_free_tag(struct qp *qp, struct qp_tag *tag)
{
	TAILQ_REMOVE(&qp->tags, tag, link);
	qp_tag_destroy(qp_daemon(qp), tag);
}

static void free_discarded_tags(struct qp *qp)
{
	for (struct qp_tag *tag = TAILQ_FIRST(&qp->tags), *next; tag; tag = next) {
		next = TAILQ_NEXT(tag, link);
		if (tag->core.is_discarded)
			qp_free_tag(qp, tag);
	}
}

static void destroy_qp(struct object *object)
{
	struct qp *qp = CONTAINER_OF(object, struct qp, object);
	struct daemon *daemon = qp_daemon(qp);

	if (qp->is_published && withdraw(qp, true))
		linger_begin(qp, false);
	for (struct qp_tag *tag = TAILQ_FIRST(&qp->tags), *next; tag; tag = next) {
		next = TAILQ_NEXT(tag, link);
		qp_tag_destroy(daemon, tag);
	}
	maps_give_back_entry(&daemon->maps.qps, qp->handle);
	if (qp->has_index)
		ids_give_back(&daemon->qp_indices, qp->index);
	free(qp);
}

static int add_tag(struct call *call, struct qp *qp, const struct mrc_tag_request *request,
		   struct qp_tag **tag)
{
	int error = qp_tag_create(call->client, request, tag);

	if (error)
		return error;
	TAILQ_INSERT_TAIL(&qp->tags, *tag, link);
	call->response.doorbell_index = (*tag)->setup.index;
	return 0;
}

static int read_options(struct qp *qp, const struct mrc_qp_request *request)
{
	uint32_t bits = request->number_bits ? request->number_bits : MAX_NUMBER_BITS;

	if (bits < MIN_NUMBER_BITS || bits > MAX_NUMBER_BITS)
		return FAIL(EINVAL, "a QP's number has %d to %d bits, not %u", MIN_NUMBER_BITS,
			    MAX_NUMBER_BITS, bits);
	qp->number_mask = UINT32_MAX >> (MAX_NUMBER_BITS - bits);
	qp->max_mtu = request->max_mtu ? request->max_mtu : MRC_MAX_MTU;
	qp->wanted_flows = request->flows;
	if (request->flows > MRC_MAX_FLOWS)
		return FAIL(EINVAL, "a QP can have %d flows at most, not %u", MRC_MAX_FLOWS,
			    request->flows);
	if (request->tag.number || !memchr(request->settings, 0, sizeof(request->settings)) ||
	    !memchr(request->profile, 0, sizeof(request->profile)))
		return FAIL(EINVAL, "the request for a QP is malformed");
	if (settings_check_mtu("a QP's MTU", qp->max_mtu) ||
	    client_find_domain(qp->object.client, request->domain, &qp->domain))
		return -EINVAL;
	memcpy(qp->wanted_profile, request->profile, sizeof(qp->wanted_profile));
	memcpy(qp->own_settings, request->settings, sizeof(qp->own_settings));
	return find_settings(qp, NULL);
}

static int set_up(struct call *call, struct qp *qp)
{
	struct daemon *daemon = qp_daemon(qp);
	struct qp_tag *tag;
	int error = read_options(qp, &call->request->qp);

	error = error ? error : linger_claim_index(daemon, &qp->index);
	if (error)
		return error;
	qp->has_index = true;
	error = add_tag(call, qp, &call->request->qp.tag, &tag);
	return error ? error : linger_claim_entry(daemon, &daemon->maps.qps, &qp->handle);
}

int qp_create(struct call *call)
{
	struct qp *qp = object_create(call, OBJECT_QP, sizeof(*qp), destroy_qp);

	if (!qp)
		return error_negate(errno);
	TAILQ_INIT(&qp->tags);

	int error = set_up(call, qp);

	if (error) {
		object_destroy(&qp->object);
		return error;
	}
	publish(qp, draw_number(qp));
	call->response.number = qp->terms.number;
	return 0;
}

int qp_add_tag(struct call *call)
{
	const struct mrc_tag_request *request = &call->request->tag;
	struct qp *qp = object_find(call->client, call->request->object, OBJECT_QP);
	struct engine *engine = &call->client->daemon->engine;
	struct qp_tag *tag;

	if (!qp)
		return -EINVAL;
	if (!request->number || request->number >= MRC_MAX_TAGS)
		return FAIL(EINVAL, "a further tag's number is 1 to %d, not %u", MRC_MAX_TAGS - 1,
			    request->number);

	const struct tag *taken = endpoint_tag(&qp->endpoint, request->number);

	if (taken)
		return FAIL(EEXIST, "the QP has%s tag %u already",
			    taken->is_discarded ? " had" : "", request->number);

	int error = add_tag(call, qp, request, &tag);

	if (error)
		return error;
	engine_lock(engine);

	bool has_ended = qp->endpoint.has_ended;

	if (!has_ended)
		publish_tag(qp, tag);
	engine_unlock(engine);
	if (!has_ended)
		return 0;
	qp_free_tag(qp, tag);
	return FAIL(ENOTCONN, "the QP has ended; reset it first");
}

/* While the QP cannot be found. FSNs start at 0 again, so a late frame would spoil a new flow. */
static void drop_waiting_frames(struct engine *engine)
{
	engine_lock(engine);
	engine_catch_up(engine);
	engine_unlock(engine);
}

int qp_reset(struct call *call)
{
	struct qp *qp = object_find(call->client, call->request->object, OBJECT_QP);
	const struct tables *tables = &call->client->daemon->maps.tables;
	uint32_t flags = call->request->reset_flags;
	struct qp_tag *tag;

	if (!qp)
		return -EINVAL;
	if (flags & ~(uint32_t)MROCE_RESET_KEEP_NUMBER)
		return FAIL(EINVAL, "the flags have a bit that this version does not know");
	if (qp_check_not_connecting(qp))
		return -EBUSY;

	uint32_t number = flags & MROCE_RESET_KEEP_NUMBER ? qp->terms.number : draw_number(qp);

	if (withdraw(qp, number != qp->terms.number))
		linger_begin(qp, true);
	if (flags & MROCE_RESET_KEEP_NUMBER)
		drop_waiting_frames(&call->client->daemon->engine);
	free_discarded_tags(qp);
	client_forget_events(call->client, qp->object.id);
	memset(tables_qp(tables, qp->handle), 0, sizeof(struct mrc_qp));
	TAILQ_FOREACH(tag, &qp->tags, link)
		memset(tables_tag(tables, tag->handle), 0, sizeof(struct mrc_tag));
	qp->resets++;
	find_settings(qp, NULL); /* this has been tried, so it cannot fail */
	publish(qp, number);
	call->response.number = number;
	return 0;
}

int qp_find_new(struct call *call, struct qp **found)
{
	*found = object_find(call->client, call->request->object, OBJECT_QP);
	if (!*found)
		return -EINVAL;
	if ((*found)->state != MROCE_QP_NEW)
		return FAIL(EISCONN,
			    "the QP has been connected before; reset it, or create another");
	if (!endpoint_tag(&(*found)->endpoint, 0))
		return FAIL(EINVAL, "the QP's tag 0 has been destroyed; create another QP");
	return 0;
}

int qp_find_tag(struct call *call, struct qp **qp, struct qp_tag **found)
{
	uint32_t number = call->request->tag.number;

	*qp = object_find(call->client, call->request->object, OBJECT_QP);
	if (!*qp)
		return -EINVAL;

	struct tag *tag = endpoint_tag(&(*qp)->endpoint, number);

	if (!tag || tag->is_discarded)
		return FAIL(EINVAL, "the QP has no tag %u", number);
	*found = CONTAINER_OF(tag, struct qp_tag, core);
	return 0;
}

int qp_check_not_connecting(const struct qp *qp)
{
	if (qp->state == MROCE_QP_CONNECTING)
		return FAIL(EBUSY, "the QP is connecting; wait for that to end");
	return 0;
}

static int check_drained(const struct pairing_plan *plan)
{
	for (uint32_t i = 0; i < plan->count; i++) {
		if (!plan->routes[i].interface->is_drained || route_is_looped(&plan->routes[i]))
			return 0;
	}
	return FAIL(ENETDOWN, "only drained ports lead to the peer; run mroce port enable %s",
		    plan->routes[0].interface->name);
}

int qp_connect(struct qp *qp, const struct pairing_plan *plan, struct endpoint_terms terms,
	       struct mtu_choice mtu)
{
	struct daemon *daemon = qp_daemon(qp);
	struct legs *legs;
	struct port_pair pairs[MAX_PORT_PAIRS];
	int error = check_drained(plan);

	/* A peer that need not answer echoes was attached by hand, to addresses of the user's
	 * choice. */
	error = error ? error
		      : legs_open(plan, qp->object.bill.user, mtu.mtu, !terms.answers_echoes,
				  &legs);

	if (error)
		return error;
	for (uint32_t i = 0; i < legs->count; i++)
		pairs[i] = (struct port_pair){&legs->leg[i].next_hop, legs->leg[i].remote_port};
	terms.port_seed = daemon->port_seed;
	terms.mtu = mtu.mtu;
	terms.rx_flows = qp->terms.rx_flows;
	terms.tx_flows = (uint16_t)MIN(qp->wanted_flows ? qp->wanted_flows : qp->settings.tx_flows,
				       terms.tx_flows);
	terms.entropy = daemon->entropy;
	engine_lock(&daemon->engine);
	error = endpoint_connect(&qp->endpoint, &terms, pairs, legs->count);
	engine_unlock(&daemon->engine);
	if (error) {
		legs_put(legs);
		return error;
	}
	daemon->entropy += terms.tx_flows;
	qp->legs = legs;
	qp->mtu = mtu;
	qp->state = MROCE_QP_CONNECTED;
	return 0;
}

void qp_start(struct qp *qp)
{
	struct engine *engine = &qp_daemon(qp)->engine;

	engine_lock(engine);
	endpoint_start(&qp->endpoint);
	engine_unlock(engine);
	legs_prove(qp->legs, qp->terms.number, qp->endpoint.terms.peer_number);
}

struct mroce_qp_info qp_info(const struct qp *qp)
{
	const struct endpoint *endpoint = &qp->endpoint;
	const struct mrc_qp *shared = endpoint->shared;
	const struct tag *tag;
	struct mroce_qp_info info = {
		/* The client can have seen the error before the control thread has. */
		.state = endpoint->failure ? MROCE_QP_FAILED : qp->state,
		.peer_number = shared->peer_number,
		.mtu = shared->mtu,
		.flows = endpoint->sender.window.flows,
		.max_message = (uint64_t)shared->mtu * MRC_MAX_MESSAGE_PACKETS,
		.packets_sent = endpoint->sender.packets_sent,
		.retransmits = endpoint->sender.retransmits,
		.max_reads = endpoint->sender.terms.max_asked,
		.failed_tags = endpoint->failed_tags,
	};

	TAILQ_FOREACH(tag, &endpoint->tag_list, link)
		info.ended_tags[tag->setup.number / 64] |=
			tag->is_closed ? mrc_bit(tag->setup.number) : 0;
	return info;
}

int qp_query(struct call *call)
{
	struct qp *qp = object_find(call->client, call->request->object, OBJECT_QP);

	if (!qp)
		return -EINVAL;
	engine_lock(&qp_daemon(qp)->engine);
	call->response.qp = qp_info(qp);
	engine_unlock(&qp_daemon(qp)->engine);
	return 0;
}
