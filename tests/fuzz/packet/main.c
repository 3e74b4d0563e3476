/* The packet target: frames, time and clients against the transport core. */
#include "world.h"

/* Far more than the rings and windows can ask for while no frame arrives and no time passes. */
#define MAX_ROUNDS 20000

static struct client *pick_client(struct input *body)
{
	return &world.clients[input_below(body, ACTIVE_CLIENTS)];
}

static bool take_doorbells(void)
{
	bool was_busy = false;

	for (struct client *client = world.clients; client < world.clients + ACTIVE_CLIENTS;
	     client++)
		was_busy |= device_take_doorbell(&world.device, &client->space, &client->doorbell);
	return was_busy;
}

static bool run_round(void)
{
	struct device *device = &world.device;
	bool was_busy = device_take_looped(device);

	was_busy |= device_take_news(device);
	device_run_timers(device);
	was_busy |= take_doorbells();
	was_busy |= device_can_transmit(device);
	device_transmit(device);

	struct space *space = space_begin_next(device);

	if (space)
		client_finish_batch(CONTAINER_OF(space, struct client, space), 0);
	return was_busy || space;
}

/* The device must come to rest, and must not then ask to be woken at once. */
static void settle(void)
{
	for (uint32_t rounds = 0; run_round(); rounds++)
		CHECK(rounds < MAX_ROUNDS);
	CHECK(device_deadline(&world.device) > world.device.now);
}

static void step_settle(struct input *body UNUSED)
{
	settle();
}

static void step_exchange(struct input *body)
{
	for (uint32_t count = 1 + input_below(body, 8); count; count--) {
		settle();
		world.device.now += 5 * MICROSECOND;
		wire_flush();
	}
}

/* Any part of a round, without the others. */
static void step_turn(struct input *body)
{
	uint8_t skipped = input_byte(body);

	if (!(skipped & 1))
		device_take_news(&world.device);
	if (!(skipped & 2))
		device_run_timers(&world.device);
	if (!(skipped & 4))
		take_doorbells();
	for (uint32_t turns = 1 + input_below(body, 4); !(skipped & 8) && turns; turns--)
		device_transmit(&world.device);
}

static void step_wait(struct input *body)
{
	world.device.now += input_time(body);
}

static void step_time_out(struct input *body)
{
	for (uint32_t count = 1 + input_below(body, 16); count; count--) {
		settle();
		if (device_deadline(&world.device) != NEVER)
			world.device.now = device_deadline(&world.device);
	}
}

static void step_begin_batch(struct input *body UNUSED)
{
	space_begin_next(&world.device);
}

static void step_finish_batch(struct input *body)
{
	struct client *client = pick_client(body);

	client_finish_batch(client, input_byte(body));
}

static void expose_segments(struct client *client, const struct mrc_work *work)
{
	const struct mrc_segment *segments = work ? (const struct mrc_segment *)(work + 1) : NULL;

	for (uint32_t i = 0; work && i < QUEUE_SEGMENTS; i++)
		client_expose(client, segments[i].key);
}

static void ring(struct client *client, struct mrc_pending *set, uint32_t index)
{
	mrc_pending_add(set, index, &client->doorbell.sleeping);
}

static void step_post_send(struct input *body)
{
	struct qp *qp = pick_qp(body);
	struct qp_tag *tag = pick_tag(body, qp);
	struct client *client = qp->client;

	for (uint32_t count = 1 + input_below(body, 4); count; count--) {
		struct input same = *body;

		expose_segments(client, queue_post_send(&tag->sends, &same, ++world.next_id,
							client_buffers(client),
							client_buffers(qp->peer->client)));
	}
	ring(client, &client->doorbell.tags, tag->core.setup.index);
}

static void step_post_receive(struct input *body)
{
	struct qp *qp = pick_qp(body);
	struct qp_tag *tag = pick_tag(body, qp);
	struct client *client = qp->client;
	const struct srq *srq = tag->core.setup.srq;
	const struct queue *queue = srq ? &client->shared_receives : &tag->receives;

	for (uint32_t count = 1 + input_below(body, 4); count; count--) {
		struct input same = *body;

		expose_segments(client, queue_post_receive(queue, &same, ++world.next_id,
							   client_buffers(client)));
	}
	if (queue->header->armed.value)
		ring(client, srq ? &client->doorbell.srqs : &client->doorbell.tags,
		     srq ? srq->index : tag->core.setup.index);
}

/* Unless the client has scribbled, each completion is for its own work, and is the only one. */
static void poll_client(struct client *client)
{
	struct mrc_completion_entry completion;

	while (queue_poll(&client->completions, &completion)) {
		uint32_t index = completion.qp_number - world.qps[0].number;

		if (client->has_scribbled)
			continue;
		CHECK(index < QPS && world.qps[index].client == client);
		CHECK(completion.id && completion.id <= world.next_id);
		CHECK(!world.has_completed[completion.id]);
		world.has_completed[completion.id] = true;
	}
}

static void step_poll(struct input *body)
{
	struct client *client = pick_client(body);

	poll_client(client);
	client->completions.header->armed.value = input_byte(body);
}

static void step_scribble(struct input *body)
{
	struct qp *qp = pick_qp(body);
	struct qp_tag *tag = pick_tag(body, qp);
	struct client *client = qp->client;
	const struct queue *queues[] = {&tag->sends, &tag->receives, &client->shared_receives,
					&client->completions};

	client->has_scribbled = true;
	for (uint32_t i = 0; i < REGIONS_EACH; i++)
		client_expose(client, client->buffers[i].key);
	queue_scribble(INPUT_PICK(body, queues), body);
	ring(client, &client->doorbell.tags, (uint32_t)input_near(body, tag->core.setup.index));
	ring(client, &client->doorbell.srqs, (uint32_t)input_near(body, client->srq.index));
}

static void step_deregister(struct input *body)
{
	struct client *client = pick_client(body);

	client_finish_batch(client, 0);
	region_deregister(&client->regions[input_below(body, REGIONS_EACH)]);
}

static void take_farewell(struct qp *qp, uint32_t number, struct input *body)
{
	struct farewell farewell = tag_farewell(&qp->peer->tags[number].core);

	farewell.cdmsn = (uint16_t)input_near(body, farewell.cdmsn);
	farewell.nak = (uint8_t)input_near(body, farewell.nak);
	farewell.finished_msn = (uint16_t)input_near(body, farewell.finished_msn);
	qp->tags[number].core.peer_farewell = farewell;
	qp->tags[number].core.has_peer_farewell = true;
}

static void step_peer_tag_fails(struct input *body)
{
	struct qp *qp = pick_qp(body);
	struct tag *tag = &pick_tag(body, qp)->core;

	if (!qp->endpoint.next_hop || qp->endpoint.has_ended)
		return;
	take_farewell(qp, tag->setup.number, body);
	tag_on_peer_failed(tag);
}

/* As in the daemon, only a QP that is connected can end. */
static void step_end(struct input *body)
{
	struct qp *qp = pick_qp(body);

	if (!qp->endpoint.next_hop)
		return;
	for (uint32_t i = 0; qp->peer->endpoint.has_ended && i < qp->tag_count; i++)
		take_farewell(qp, i, body);
	endpoint_end(&qp->endpoint);
}

static void step_reset(struct input *body)
{
	struct qp *qp = pick_qp(body);

	qp_reset(qp, TAGS - input_below(body, TAGS));
}

static void step_add_tag(struct input *body)
{
	qp_add_tag(pick_qp(body));
}

static void step_connect(struct input *body)
{
	qp_connect(pick_qp(body));
}

static bool is_empty(const struct queue *queue)
{
	return queue->header->client_index.value == queue->header->device_index.value;
}

/* Whatever has happened, ending a QP gives an honest client all of its work back. */
static void end_all(void)
{
	for (struct qp *qp = world.qps; qp < world.qps + QPS; qp++) {
		qp_connect(qp);
		endpoint_end(&qp->endpoint);
		client_finish_batch(qp->client, 0);
	}
	settle();
	for (struct qp *qp = world.qps; qp < world.qps + QPS; qp++) {
		for (struct qp_tag *tag = qp->tags; tag < qp->tags + qp->tag_count; tag++)
			CHECK(qp->client->has_scribbled ||
			      (is_empty(&tag->sends) &&
			       (tag->core.setup.srq || is_empty(&tag->receives))));
		poll_client(qp->client);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	/* The kept inputs name steps by their place here. */
	static step_fn *const steps[] = {
		step_exchange,	     step_post_send,	step_post_receive, step_forge_data,
		step_forge_ack,	     step_forge_cancel, step_forge_echo,   step_forge_raw,
		step_deliver,	     step_drop,		step_tamper,	   step_jam,
		step_settle,	     step_turn,		step_wait,	   step_time_out,
		step_begin_batch,    step_finish_batch, step_poll,	   step_scribble,
		step_deregister,     step_end,		step_reset,	   step_connect,
		step_peer_tag_fails, step_add_tag,
	};
	struct input input = {data, size};

	world_open(&input);
	input_run(&input, steps, ARRAY_LENGTH(steps), NULL);
	settle();
	/* Otherwise the QPs are removed as they are. */
	if (size % 2)
		end_all();
	world_close();
	return 0;
}
