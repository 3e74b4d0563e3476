#include "barrage.h"

#define VICTIMS 8
#define MAX_AGE 8
#define RECEIVES 24
#define SHARED_BUFFER 3

/* The others are plain. */
enum tag_role {
	UNORDERED_TAG = 1,
	SHARING_TAG,
	STARVED_TAG,
};

struct victim_counts victim_counts;

static struct victim victims[VICTIMS];
static struct mroce_context *owner;
static struct mroce_cq *cq;
static struct mroce_srq *srq;
static const char *const *peer_addresses;

/* Every third has two buffers. */
static uint32_t receive_buffers(const struct victim *victim, uint32_t tag, uint32_t index,
				struct mroce_buffer buffers[2])
{
	buffers[0] = arena_buffer(victim->kind, tag == SHARING_TAG ? SHARED_BUFFER : tag + index);
	buffers[1] = arena_buffer(!victim->kind, tag + index + 1);
	return tag == SHARING_TAG || index % 3 ? 1 : 2;
}

uint32_t victim_receive_length(const struct victim *victim, uint32_t tag, uint32_t index)
{
	struct mroce_buffer buffers[2];
	uint32_t count = receive_buffers(victim, tag, index, buffers);

	return buffers[0].length + (count == 2 ? buffers[1].length : 0);
}

struct mroce_buffer victim_read_buffer(const struct victim *victim, uint32_t tag, uint32_t index)
{
	return arena_buffer(victim->kind, victim->peer_number + tag + index);
}

static void post_receives(const struct victim *victim, uint32_t tag)
{
	for (uint32_t i = 0; i < (tag == STARVED_TAG ? 2 : RECEIVES); i++) {
		struct mroce_buffer buffers[2];
		struct mroce_receive_request receive = {
			.buffers = buffers,
			.buffer_count = receive_buffers(victim, tag, i, buffers),
		};

		if (tag != SHARING_TAG)
			must(mroce_tag_post_receive(victim->tags[tag].tag, &receive, 1));
		else if (mroce_srq_count(srq) < 2 * RECEIVES)
			must(mroce_srq_post_receive(srq, &receive, 1));
	}
}

static void post_requests(const struct victim *victim, uint32_t tag)
{
	const struct mroce_send_request requests[VICTIM_REQUESTS] = {
		{.opcode = MROCE_OP_READ, .buffer = victim_read_buffer(victim, tag, 0)},
		{.opcode = MROCE_OP_READ, .buffer = victim_read_buffer(victim, tag, 1)},
		{.opcode = MROCE_OP_FETCH_ADD, .buffer = arena_buffer(victim->kind, 0)},
		{.opcode = MROCE_OP_WRITE, .buffer = arena_buffer(victim->kind, 1)},
	};

	must(mroce_tag_post_send(victim->tags[tag].tag, requests, VICTIM_REQUESTS));
}

/* Often just before a wrap. */
static uint16_t draw_first(void)
{
	return (uint16_t)(one_in(4) ? UINT16_MAX - draw(8) : draw(UINT16_MAX));
}

static void attach(struct victim *victim)
{
	victim->former_number = victim->number;
	victim->former_peer_number = victim->peer_number;
	victim->number = mroce_qp_number(victim->qp);
	victim->peer_number = draw(UINT32_MAX) + 1;
	victim->mtu = 1024u << (one_in(2) ? 0 : draw(3));
	victim->age = 0;
	victim->odds = 4u << draw(4);
	victim->ended_tags = 0;
	victim->sequence =
		(struct mroce_sequence){draw_first(), draw_first(), draw_first(), draw_first()};
	memset(victim->next_fsn, 0, sizeof(victim->next_fsn));
	must(mroce_qp_attach(victim->qp, peer_addresses[draw(2)], victim->peer_number,
			     MROCE_OPTIONS(mroce_attach_options, .sequence = victim->sequence,
					   .mtu = victim->mtu)));
	for (uint32_t tag = 0; tag < VICTIM_TAGS; tag++) {
		victim->tags[tag] = (struct victim_tag){.tag = victim->tags[tag].tag};
		post_receives(victim, tag);
		post_requests(victim, tag);
	}
}

static void create(struct victim *victim)
{
	must(mroce_qp_create(owner,
			     MROCE_OPTIONS(mroce_qp_options, .send_cq = cq,
					   .flows = VICTIM_TX_FLOWS, .max_receive_buffers = 2,
					   .settings = "max_served_reads=12"),
			     &victim->qp));
	victim->tags[0].tag = mroce_qp_first_tag(victim->qp);
	for (uint32_t tag = 1; tag < VICTIM_TAGS; tag++) {
		struct mroce_tag_options options = {.size = sizeof(options),
						    .srq = tag == SHARING_TAG ? srq : NULL,
						    .max_receive_buffers = 2};

		if (tag == UNORDERED_TAG)
			options.flags =
				MROCE_QUEUE_UNORDERED_SENDS | MROCE_QUEUE_UNORDERED_RECEIVES;
		must(mroce_tag_create(victim->qp, tag, &options, &victim->tags[tag].tag));
	}
}

void victims_open(struct mroce_context *context, const char *const peers[2])
{
	owner = context;
	peer_addresses = peers;
	must(mroce_cq_create(
		context,
		MROCE_OPTIONS(mroce_cq_options, .depth = 4096, .flags = MROCE_CQ_POLL_ONLY), &cq));
	must(mroce_srq_create(context, NULL, &srq));
	for (uint32_t i = 0; i < VICTIMS; i++) {
		victims[i].kind = i % MEMORY_KINDS;
		create(&victims[i]);
		attach(&victims[i]);
	}
}

static void take_news(void)
{
	struct mroce_event event = {.size = sizeof(event)};
	struct mroce_completion completion;

	while (must(mroce_event_wait(owner, &event, 0)))
		continue;
	while (must(mroce_cq_poll(cq, &completion, 1))) {
		if (completion.status)
			continue;
		victim_counts.receives += completion.opcode >= MROCE_OP_RECEIVE;
		victim_counts.reads += completion.opcode == MROCE_OP_READ;
		victim_counts.atomics += completion.opcode == MROCE_OP_FETCH_ADD;
	}
}

static bool is_spent(struct victim *victim)
{
	struct mroce_qp_info info = {.size = sizeof(info)};

	must(mroce_qp_query(victim->qp, &info));
	victim->ended_tags = info.ended_tags[0];
	return victim->age >= MAX_AGE || info.state != MROCE_QP_CONNECTED ||
	       info.failed_tags > VICTIM_TAGS / 2;
}

/* One that is renewed misses its turn, so that its requests have left before they are answered. */
struct victim *victims_next(void)
{
	static uint32_t turn;

	take_news();
	for (;;) {
		struct victim *victim = &victims[turn++ % VICTIMS];

		if (!victim->age || !is_spent(victim)) {
			victim->age++;
			return victim;
		}
		must(mroce_qp_reset(victim->qp, 0));
		attach(victim);
		if (++victim_counts.renewals % 4 == 0)
			arena_renew_frail_key(draw(MEMORY_KINDS));
	}
}
