/* What users do to the memory that they share with the daemon. */
#include "user.h"

struct user *pick_user(struct input *input)
{
	return &users[input_below(input, USERS)];
}

static struct tag_record *pick_tag(struct user *user, struct input *input)
{
	return user->tag_count
		       ? &user->tags[user->tag_count - 1 - input_below(input, user->tag_count)]
		       : NULL;
}

/* A user with no region has one whose key is zero. */
static struct buffers buffers_of(const struct user *user)
{
	return (struct buffers){user->buffers, MAX(user->buffer_count, 1)};
}

static void ring(struct user *user, const struct tag_record *tag)
{
	struct mrc_doorbell *doorbell = user->doorbell;

	mrc_pending_add(&doorbell->tags, tag->index, &doorbell->sleeping);
	if (tag->srq)
		mrc_pending_add(&doorbell->srqs, tag->srq->number, &doorbell->sleeping);
}

void step_post_send(struct input *body)
{
	struct user *user = pick_user(body);
	struct tag_record *tag = pick_tag(user, body);

	if (!tag)
		return;
	queue_post_send(&tag->sends, body, 1, buffers_of(user), buffers_of(&users[user == users]));
	ring(user, tag);
}

void step_post_receive(struct input *body)
{
	struct user *user = pick_user(body);
	struct tag_record *tag = pick_tag(user, body);

	if (!tag)
		return;
	queue_post_receive(tag->srq ? &tag->srq->queue : &tag->receives, body, 1, buffers_of(user));
	ring(user, tag);
}

void step_read(struct input *body)
{
	struct user *user = pick_user(body);
	struct record *cq = user_pick(user, OBJECT_CQ, body);
	struct mrc_completion_entry completion;

	user_read(user);
	if (!cq)
		return;
	for (uint32_t i = 0; i < cq->queue.depth && queue_poll(&cq->queue, &completion); i++)
		continue;
	cq->queue.header->armed.value = 1;
}

void step_scribble(struct input *body)
{
	struct user *user = pick_user(body);
	struct tag_record *tag = pick_tag(user, body);
	struct record *cq = user_pick(user, OBJECT_CQ, body);

	if (!tag || !cq)
		return;

	struct mrc_doorbell *doorbell = user->doorbell;
	const struct queue *queues[] = {&tag->sends, &tag->receives, &cq->queue,
					tag->srq ? &tag->srq->queue : &tag->sends};

	queue_scribble(INPUT_PICK(body, queues), body);
	ring(user, tag);
	mrc_pending_add(&doorbell->tags, input_u16(body), &doorbell->sleeping);
	mrc_pending_add(&doorbell->srqs, input_u16(body), &doorbell->sleeping);
	doorbell->tags.groups ^= input_u64(body);
}

void step_furnish(struct input *body)
{
	user_furnish(pick_user(body));
}
