/* A client that writes to its rings behind the library's back harms nobody but itself. */
#include <stdlib.h>

#include "lib/qp.h"
#include "ordinary_memory.h"
#include "refusal.h"
#include "tag_pair.h"

#define SCRIBBLE_ROUNDS 40

/* Small numbers make indices, lengths and opcodes that pass a first check. */
static void scribble(void *memory, size_t bytes, unsigned int *seed)
{
	volatile uint32_t *words = memory;

	for (size_t i = 0; i < bytes / sizeof(*words); i++) {
		uint32_t value = (uint32_t)rand_r(seed);

		words[i] = value % 3 ? value / 3 % 8 : value * 2654435761U;
	}
}

static void scribble_on_queue(struct queue *queue, unsigned int *seed)
{
	scribble(queue->header, mrc_ring_bytes(queue->depth, queue->entry_bytes), seed);
}

static void scribble_on_end(const struct end *end, struct mroce_tag *tag, struct mroce_srq *srq,
			    unsigned int seed)
{
	struct mroce_context *context = end->context;
	uint64_t one = 1;

	scribble_on_queue(&end->qp->first_tag.sends, &seed);
	scribble_on_queue(&end->qp->first_tag.receives, &seed);
	scribble_on_queue(&tag->sends, &seed);
	scribble_on_queue(&tag->receives, &seed);
	scribble_on_queue(&end->cq->completions, &seed);
	if (srq)
		scribble_on_queue(&srq->receives, &seed);
	memset(&context->doorbell->tags, 0xff, sizeof(context->doorbell->tags));
	memset(&context->doorbell->srqs, 0xff, sizeof(context->doorbell->srqs));
	assert_int_equal(write(context->doorbell_fd, &one, sizeof(one)), sizeof(one));
}

/* Spoils one end of a connection that has Sends and Reads in flight. */
static void scribble_once(unsigned int round)
{
	const uint32_t flags = round / 2 % 4;
	struct mroce_event event = {.size = sizeof(event)};
	struct mroce_srq *srq;

	assert_ok(mroce_srq_create(server.context, NULL, &srq));
	reconnect(QP(.flags = flags, .max_send_buffers = 3),
		  QP(.flags = flags, .max_receive_buffers = 3));

	struct tag_pair pair = {new_tag(&client, 1, TAG()), new_tag(&server, 1, TAG(.srq = srq))};
	struct mroce_receive_request shared = {.buffer = mroce_mr_buffer(server.mr, 0, 16 * MTU)};

	for (uint64_t id = 0; id < 32; id++) {
		post_receive(&server, id, 0, 16 * MTU);
		assert_returns(mroce_srq_post_receive(srq, &shared, 1), 1);
		post(request_for(id, id % 2 ? MROCE_OP_SEND : MROCE_OP_READ, 0, 16 * MTU));
		post_on(pair.client, request_for(id, MROCE_OP_SEND, 0, 16 * MTU));
	}
	if (round % 2)
		scribble_on_end(&client, pair.client, NULL, round);
	else
		scribble_on_end(&server, pair.server, srq, round);
	mroce_event_wait(server.context, &event, 10);
	assert_ok(mroce_qp_destroy(client.qp));
	assert_ok(mroce_qp_destroy(server.qp));
	assert_ok(mroce_srq_destroy(srq));
}

static void survives_scribbles(void)
{
	const struct end spared[] = {client, server};

	for (unsigned int round = 0; round < SCRIBBLE_ROUNDS; round++) {
		renew_cq(&client, 64, 0);
		renew_cq(&server, 64, 0);
		scribble_once(round);
		assert_ok(mroce_cq_destroy(client.cq));
		assert_ok(mroce_cq_destroy(server.cq));
	}
	client = spared[0];
	server = spared[1];
	expect_working_connection();
	assert_zeroed(server.bytes + 16 * MTU, REGION_BYTES / 2);
}

TEST_IN(PLAIN | SHARED, rings__are_scribbled_on_without_harm_to_other_qps)
{
	survives_scribbles();
}

TEST_IN(PLAIN | SHARED, rings__are_scribbled_on_without_harm_to_ordinary_memory)
{
	move_region(&client, new_heap_memory(REGION_BYTES));
	move_region(&server, new_heap_memory(REGION_BYTES));
	survives_scribbles();
}

/* Queues a forged request, and then a sound one that rings the doorbell for both. */
static void is_failed_by_the_daemon(struct mrc_work work, enum mroce_status status)
{
	reconnect(QP(), QP());

	struct queue *sends = &client.qp->first_tag.sends;
	struct mrc_send_entry *entry = queue_entry(sends, sends->index++);

	*entry = (struct mrc_send_entry){(uintptr_t)server.bytes, mroce_mr_key(server.mr),
					 .work = work};
	*(struct mrc_segment *)(entry + 1) =
		(struct mrc_segment){(uintptr_t)client.bytes, work.length, mroce_mr_key(client.mr)};
	post(request_for(1, MROCE_OP_WRITE, 0, 1));
	expect_completion(&client, 0, status);
	expect_completion(&client, 1, MROCE_STATUS_FLUSHED);
	expect_failure(&client, MROCE_EVENT_QP_ERROR);
	expect_failure(&server, MROCE_EVENT_PEER_LOST);
	assert_zeroed(server.bytes, REGION_BYTES);
}

TEST(send_entry__that_is_malformed_fails_in_its_completion)
{
	const struct mrc_work malformed[] = {
		{.opcode = MROCE_OP_COMPARE_SWAP + 1},
		{.opcode = MROCE_OP_WRITE},
		{.opcode = MROCE_OP_WRITE, .length = 1, .segment_count = 2},
		{.opcode = MROCE_OP_WRITE, .length = 1, .segment_count = 0},
		{.opcode = MROCE_OP_WRITE, .length = 17, .flags = MRC_WORK_INLINE},
		{.opcode = MROCE_OP_READ, .length = 1, .flags = MRC_WORK_INLINE},
	};

	for (size_t i = 0; i < ARRAY_LENGTH(malformed); i++)
		is_failed_by_the_daemon(malformed[i], MROCE_STATUS_LOCAL_OPERATION);
}

TEST(send_entry__of_a_wrong_length_fails_in_its_completion)
{
	const struct mrc_work wrong[] = {
		{.opcode = MROCE_OP_WRITE, .length = 65536 * MTU + 1, .segment_count = 1},
		{.opcode = MROCE_OP_FETCH_ADD, .length = 4, .segment_count = 1},
	};

	for (size_t i = 0; i < ARRAY_LENGTH(wrong); i++)
		is_failed_by_the_daemon(wrong[i], MROCE_STATUS_LOCAL_LENGTH);
}
