#include <string.h>

#include "crowd.h"

/* Within a listener's default backlog. */
#define CONNECTING_AT_ONCE 32

void crowd_open(struct crowd *crowd)
{
	for (struct side *side = crowd->side; side < crowd->side + SIDES; side++) {
		side->context = must_open(side->socket_path);
		must(mroce_cq_create(side->context,
				     MROCE_OPTIONS(mroce_cq_options, .depth = 4 * MAX_PAIRS),
				     &side->cq));
	}
	must(mroce_listener_create(crowd->side[1].context, 0, NULL, &crowd->listener));
}

void crowd_close(struct crowd *crowd)
{
	for (uint32_t side = 0; side < SIDES; side++)
		mroce_context_close(crowd->side[side].context);
}

static struct pair *add_pair(struct crowd *crowd)
{
	if (crowd->count == MAX_PAIRS)
		errx(2, "there can be %d pairs at most", MAX_PAIRS);

	struct pair *pair = &crowd->pairs[crowd->count++];

	for (uint32_t side = 0; side < SIDES; side++)
		must(mroce_qp_create(
			crowd->side[side].context,
			MROCE_OPTIONS(mroce_qp_options, .send_cq = crowd->side[side].cq),
			&pair->qp[side]));
	return pair;
}

static struct mroce_event await_event(const struct side *side, enum mroce_event_type type)
{
	struct mroce_event event = {.size = sizeof(event)};

	if (!must(mroce_event_wait(side->context, &event, PATIENCE_MS)))
		errx(1, "no event came at %s", side->address);
	if (event.type != type)
		errx(1, "event %u came at %s, not %u: %s", event.type, side->address, type,
		     event.message);
	return event;
}

/* The private data is the number of the pair. */
static void call_next(struct crowd *crowd)
{
	uint32_t number = crowd->count;

	must(mroce_qp_connect(add_pair(crowd)->qp[0], crowd->side[1].address,
			      mroce_listener_port(crowd->listener),
			      MROCE_OPTIONS(mroce_connect_options, .private_data = &number,
					    .private_length = sizeof(number),
					    .timeout_ms = PATIENCE_MS,
					    .flags = MROCE_CONNECT_NO_WAIT),
			      NULL));
}

static void accept_next(struct crowd *crowd)
{
	struct mroce_event event = await_event(&crowd->side[1], MROCE_EVENT_CONNECT_REQUEST);
	uint32_t number;

	memcpy(&number, event.private_data.bytes, sizeof(number));
	if (number >= crowd->count)
		errx(1, "a request came for pair %u, which is not there", number);
	must(mroce_qp_accept(crowd->pairs[number].qp[1], event.request, NULL));
}

void crowd_connect(struct crowd *crowd, uint32_t count)
{
	while (count) {
		uint32_t batch = MIN(count, CONNECTING_AT_ONCE);

		for (uint32_t i = 0; i < batch; i++)
			call_next(crowd);
		for (uint32_t i = 0; i < batch; i++)
			accept_next(crowd);
		for (uint32_t i = 0; i < batch; i++)
			await_event(&crowd->side[0], MROCE_EVENT_CONNECTED);
		count -= batch;
	}
}

void crowd_attach(struct crowd *crowd, uint32_t count)
{
	for (; count; count--) {
		struct pair *pair = add_pair(crowd);

		for (uint32_t side = 0; side < SIDES; side++)
			must(mroce_qp_attach(pair->qp[side], crowd->side[!side].address,
					     mroce_qp_number(pair->qp[!side]), NULL));
	}
}

void crowd_disband(struct crowd *crowd)
{
	for (uint32_t first = 0; first < SIDES; first++) {
		for (uint32_t i = 0; i < crowd->count; i++)
			must(mroce_qp_destroy(crowd->pairs[i].qp[(i + first) % SIDES]));
	}
	crowd->count = 0;
}
