/* Ordered data, serial Writes and empty Writes. These requests share bytes, so they are no jobs. */
#include "../support/rig.h"

/* Offsets in the requester's memory, each full of a byte of its own, and in the responder's. */
#define A 0x10000
#define B 0x20000
#define RESULT 0x30000
#define X 0x10000
#define Y 0x20000
#define A_BYTE 0xaa
#define B_BYTE 0xbb
#define AREA_BYTES 0x10000

#define ORDERED MROCE_QUEUE_ORDERED_DATA
#define SERIAL MROCE_QUEUE_SERIAL_WRITES

struct request {
	enum mroce_opcode opcode;
	uint32_t local;
	uint32_t remote;
	uint32_t length;
	uint8_t flags;
	uint32_t remote_key; /* zero stands for HOST_KEY */
};

#define REQUEST(operation, from, to, ...)                 \
	((struct request){.opcode = MROCE_OP_##operation, \
			  .local = (from),                \
			  .remote = (to),                 \
			  .length = __VA_ARGS__})
#define WRITE(from, to, ...) REQUEST(WRITE, from, to, __VA_ARGS__)
#define READ(from, length) REQUEST(READ, RESULT, from, length)
#define SEND(from) REQUEST(SEND, from, 0, 8)
#define ADD(to) REQUEST(FETCH_ADD, RESULT, to, MRC_ATOMIC_BYTES)

static uint8_t *local(struct rig *rig, uint32_t offset)
{
	return rig->requester.client.memory[HOST_ASKS] + offset;
}

static uint8_t *remote(struct rig *rig, uint32_t offset)
{
	return rig->responder.client.memory[HOST_ASKS] + offset;
}

static struct rig *connect_with(void **state, uint32_t queue_flags)
{
	struct rig *rig = *state;

	rig->terms.queue_flags = queue_flags;
	rig->terms.tags = 2;
	rig_connect_spread(rig);
	rig->requester.is_inattentive = rig->responder.is_inattentive = true;
	memset(local(rig, A), A_BYTE, AREA_BYTES);
	memset(local(rig, B), B_BYTE, AREA_BYTES);
	return rig;
}

static struct stream *requests_of(struct rig *rig)
{
	return &rig->requester.tags[0].requests;
}

/* Its id is its order. */
static void post(struct rig *rig, struct request request)
{
	struct host *host = &rig->requester;
	struct host_send send = {
		.entry.remote_address = HOST_REGION_ADDRESS + request.remote,
		.entry.remote_key = request.remote_key ? request.remote_key : HOST_KEY,
		.entry.operand = 1,
		.entry.work = {requests_of(rig)->next_order, request.length, 1, request.flags,
			       (uint8_t)request.opcode, 0},
		.segment = {HOST_REGION_ADDRESS + request.local, request.length, HOST_KEY},
	};

	if (request.flags & MRC_WORK_INLINE) {
		send.entry.work.segment_count = 0;
		memcpy(&send.segment, local(rig, request.local), request.length);
	}
	host_post_send(host, 0, &send);
	host->device.now = rig->service_at = rig->now;
	device_take_doorbell(&host->device, &host->space, &host->doorbell);
}

static void post_receive(struct rig *rig, uint32_t offset)
{
	struct host_receive receive = {
		.work = {.length = 8, .segment_count = 1},
		.segment = {HOST_REGION_ADDRESS + offset, 8, HOST_KEY},
	};

	host_post_receive(&rig->responder, 0, &receive);
}

static bool poll_requester(struct rig *rig, struct mrc_completion_entry *completion)
{
	rig->requester.is_inattentive = false;

	bool has_one = host_poll(&rig->requester, HOST_ASKS, completion);

	rig->requester.is_inattentive = true;
	return has_one;
}

static void expect_completion(struct rig *rig, uint64_t id, enum mroce_status status,
			      uint32_t length)
{
	struct mrc_completion_entry completion = {0};

	assert_true(poll_requester(rig, &completion));
	assert_int_equal(completion.id, id);
	assert_int_equal(completion.status, status);
	assert_int_equal(completion.length, length);
}

static void expect_no_completion(struct rig *rig)
{
	assert_false(poll_requester(rig, &(struct mrc_completion_entry){0}));
}

static void finish(struct rig *rig)
{
	rig_settle(rig);
	assert_false(stream_has_failed(requests_of(rig)));
	assert_int_equal(stream_oldest(requests_of(rig)), requests_of(rig)->next_order);
}

/* Returns how many leave at once. The first is then lost, so that it lands after those. */
static uint32_t race(struct rig *rig, const struct request *requests, size_t count)
{
	uint32_t first = rig->sent_count;

	for (size_t i = 0; i < count; i++)
		post(rig, requests[i]);

	uint32_t started = rig_service(rig);

	link_lose(&rig->link, rig->sent[first].packet.flow, rig_sent(rig, first)->fsn);
	finish(rig);
	return started;
}

#define RACE(rig, ...)                                   \
	race(rig, (const struct request[]){__VA_ARGS__}, \
	     sizeof((const struct request[]){__VA_ARGS__}) / sizeof(struct request))

static void relaxed__a_read_and_a_write_overtake_a_lost_write(void **state)
{
	struct rig *rig = connect_with(state, 0);

	assert_int_equal(RACE(rig, WRITE(A, X, 8), READ(X, 8)), 2);
	assert_int_equal(*local(rig, RESULT), 0);
	assert_int_equal(RACE(rig, WRITE(A, Y, 8), WRITE(B, Y, 8)), 2);
	assert_int_equal(*remote(rig, Y), A_BYTE);
}

static void read__sees_an_earlier_write_send_or_atomic(void **state)
{
	struct rig *rig = connect_with(state, ORDERED);

	assert_int_equal(RACE(rig, WRITE(A, X, 8), READ(X, 8)), 1);
	assert_int_equal(*local(rig, RESULT), A_BYTE);
	post_receive(rig, X);
	assert_int_equal(RACE(rig, SEND(B), READ(X, 8)), 1);
	assert_int_equal(*local(rig, RESULT), B_BYTE);
	assert_int_equal(RACE(rig, ADD(Y), REQUEST(READ, RESULT + 8, Y, 8)), 1);
	assert_memory_equal(local(rig, RESULT + 8), &(uint64_t){1}, 8);
}

static void read__holds_back_neither_reads_nor_writes(void **state)
{
	struct rig *rig = connect_with(state, SERIAL);

	assert_int_equal(RACE(rig, READ(X, 8), READ(X, 8), WRITE(A, X, 8)), 3);
}

static void reads__leave_together_once_the_write_has_landed(void **state)
{
	struct rig *rig = connect_with(state, ORDERED);

	post(rig, WRITE(A, X, 8));
	for (uint32_t i = 0; i < 3; i++)
		post(rig, READ(X, 8));
	assert_int_equal(rig_service(rig), 1);
	RIG_POST(rig, MROCE_OP_READ, 1, .tag = 1);
	assert_int_equal(rig_service(rig), 1);
	assert_int_equal(rig_deliver(rig, 0, 0), 3);
}

static void write__lands_after_one_that_it_overlaps(void **state)
{
	struct rig *rig = connect_with(state, ORDERED);

	assert_int_equal(RACE(rig, WRITE(A, X, 8), WRITE(B, X + 7, 8)), 1);
	assert_int_equal(*remote(rig, X + 7), B_BYTE);
	assert_int_equal(RACE(rig, WRITE(A, X, 8), WRITE(B, X - 7, 8)), 1);
	assert_int_equal(*remote(rig, X), B_BYTE);
	assert_int_equal(RACE(rig, WRITE(A, X, 8), WRITE(B, X, 8, .remote_key = HOST_ORDINARY_KEY)),
			 1);
	assert_int_equal(*remote(rig, X), B_BYTE);
	post_receive(rig, Y);
	assert_int_equal(RACE(rig, WRITE(A, X, 8), REQUEST(WRITE_IMMEDIATE, B, X + 2, 1)), 1);
	assert_int_equal(*remote(rig, X + 2), B_BYTE);
}

static void write__lands_after_an_atomic_that_it_overlaps(void **state)
{
	struct rig *rig = connect_with(state, ORDERED);

	assert_int_equal(RACE(rig, WRITE(A, X, 8), ADD(X), WRITE(A, X + 8, 8), WRITE(A, X, 8)), 3);
	assert_memory_equal(remote(rig, X), local(rig, A), 8);
}

static void write__waits_for_no_neighbour_repeat_or_send(void **state)
{
	struct rig *rig = connect_with(state, ORDERED);

	assert_int_equal(RACE(rig, WRITE(A, X, 8), WRITE(B, X + 8, 8), WRITE(B, X - 8, 8)), 3);
	assert_int_equal(RACE(rig, WRITE(A, X, 8), WRITE(B, Y, 8), WRITE(A, X, 8), WRITE(B, Y, 8)),
			 4);
	post_receive(rig, Y);
	assert_int_equal(RACE(rig, SEND(A), WRITE(A, 0, 8)), 2);
}

static void write__repeats_only_the_latest_on_its_bytes(void **state)
{
	struct rig *rig = connect_with(state, ORDERED);

	post(rig, WRITE(A, X, 8));
	post(rig, WRITE(B, X + 4, 1));
	post(rig, WRITE(A, X, 8));
	post(rig, WRITE(A, X, 8));
	assert_int_equal(rig_service(rig), 1);
	assert_int_equal(rig_deliver(rig, 0, 0), 1);
	assert_int_equal(rig_deliver(rig, 1, 0), 2);
	finish(rig);
	assert_int_equal(*remote(rig, X + 4), A_BYTE);
}

static void write__that_is_inline_repeats_by_its_bytes(void **state)
{
	struct rig *rig = connect_with(state, ORDERED);
	const uint8_t flags = MRC_WORK_INLINE;

	assert_int_equal(RACE(rig, WRITE(A, X, 8, .flags = flags),
			      WRITE(A + 1, X, 8, .flags = flags), WRITE(B, X, 8, .flags = flags)),
			 2);
	assert_int_equal(*remote(rig, X), B_BYTE);
}

static void waiting__outlasts_a_hold_a_fence_and_one_read_slot(void **state)
{
	struct rig *rig = *state;

	rig->settings.max_reads = 1;
	connect_with(state, ORDERED);
	post(rig, SEND(A));
	post(rig, ADD(Y));
	post(rig, WRITE(B, X, 8));
	post(rig, READ(X, 8));
	post(rig, WRITE(A, X, 8, .flags = MRC_WORK_FENCE));
	post(rig, REQUEST(READ, RESULT + 8, X, 8));
	rig_run_for(rig, 10 * RIG_BACKOFF);
	expect_no_completion(rig);
	post_receive(rig, Y + 8);
	finish(rig);
	assert_int_equal(*local(rig, RESULT), B_BYTE);
	assert_int_equal(*local(rig, RESULT + 8), A_BYTE);
}

static void waiting__behind_a_failure_ends_in_a_flush(void **state)
{
	struct rig *rig = connect_with(state, ORDERED);

	post(rig, WRITE(A, X, 8, .remote_key = HOST_BAD_KEY));
	post(rig, WRITE(B, X, 8));
	rig_settle(rig);
	post(rig, WRITE(A, X, 8));
	expect_completion(rig, 0, MROCE_STATUS_REMOTE_ACCESS, 0);
	expect_completion(rig, 1, FLUSHED, 0);
	expect_completion(rig, 2, FLUSHED, 0);
	assert_int_equal(rig->sent_count, 1);
}

static bool must_follow(const struct request *later, const struct request *earlier)
{
	if (later->opcode == MROCE_OP_FETCH_ADD || earlier->opcode == MROCE_OP_READ)
		return false;
	return later->opcode == MROCE_OP_READ ||
	       (later->remote < earlier->remote + earlier->length &&
		earlier->remote < later->remote + later->length &&
		(earlier->opcode != MROCE_OP_WRITE || later->local != earlier->local ||
		 later->remote != earlier->remote || later->length != earlier->length));
}

/* Mostly a cycle through so many slots. */
static struct request draw_request(uint64_t *random, uint32_t step, uint32_t slots)
{
	uint32_t kind = (uint32_t)(random_next(random) % 100);
	uint32_t anywhere = X + (uint32_t)(random_next(random) % (16 * slots));

	if (kind < 1)
		return READ(anywhere, 8);
	if (kind < 3)
		return ADD(anywhere / 8 * 8);
	if (kind < 7)
		return WRITE(A, anywhere, 1 + anywhere % 23);
	return WRITE(kind < 9 ? B : A, X + 16 * (step % slots), 8);
}

static void waits__are_exactly_those_of_a_search_of_every_pair(void **state)
{
	static const uint32_t cycles[] = {1, 2, 5, 16, 64, 700};
	static struct request requests[2400];
	struct rig *rig = connect_with(state, ORDERED);
	const struct stream *stream = requests_of(rig);
	uint64_t random = 1;
	uint64_t expected = 0;
	uint64_t actual = 0;

	for (uint32_t i = 0; i < ARRAY_LENGTH(requests); i++) {
		requests[i] = draw_request(&random, i, cycles[i / 200 % ARRAY_LENGTH(cycles)]);
		post(rig, requests[i]);
		expected = MAX(expected, stream_oldest(stream));
		for (uint64_t earlier = expected; earlier < i; earlier++) {
			if (must_follow(&requests[i], &requests[earlier]))
				expected = earlier + 1;
		}
		actual = MAX(actual, TAILQ_LAST(&stream->messages, message_list)->starts_at);
		assert_int_equal(MAX(actual, stream_oldest(stream)), expected);
		if (random_next(&random) % 16 == 0)
			rig_run_for(rig, 2 * RIG_ROUND_TRIP);
	}
	finish(rig);
}

static void write__finds_a_rival_at_the_far_end_of_the_window(void **state)
{
	struct rig *rig = connect_with(state, ORDERED);

	for (uint32_t i = 0; i < MRC_MESSAGE_WINDOW - 1; i++)
		post(rig, WRITE(A, X + i, 1));
	post(rig, WRITE(B, X, 1));
	assert_int_equal(TAILQ_LAST(&requests_of(rig)->messages, message_list)->starts_at, 1);
	finish(rig);
}

static void serial__a_write_starts_once_all_changes_have_landed(void **state)
{
	struct rig *rig = connect_with(state, SERIAL);

	post_receive(rig, Y);
	assert_int_equal(RACE(rig, WRITE(A, X, 2 * RIG_MTU), WRITE(A, Y, 8)), 2);
	assert_int_equal(RACE(rig, WRITE(A, X, 8), WRITE(A, X, 8)), 1);
	assert_int_equal(RACE(rig, SEND(A), WRITE(A, X, 8)), 1);
	assert_int_equal(RACE(rig, ADD(Y), WRITE(A, X, 8)), 1);
	assert_int_equal(RACE(rig, WRITE(A, X, 8), READ(Y, 8)), 1);
}

static void body__lands_before_its_tail_which_completes_for_both(void **state)
{
	struct rig *rig = connect_with(state, SERIAL);

	assert_int_equal(RACE(rig, WRITE(A, X, 100, .flags = MRC_WORK_BODY), WRITE(A, X + 100, 4)),
			 1);
	expect_completion(rig, 1, OK, 104);
	RACE(rig, WRITE(A, X, 9, .flags = MRC_WORK_BODY | MRC_WORK_UNSIGNALLED),
	     WRITE(A, X + 9, 1, .flags = MRC_WORK_UNSIGNALLED), WRITE(A, X, 2));
	expect_completion(rig, 4, OK, 2);
	expect_no_completion(rig);
}

static void body__passes_its_error_to_its_tail(void **state)
{
	struct rig *rig = connect_with(state, SERIAL);

	post(rig, WRITE(A, X, 8, .flags = MRC_WORK_BODY, .remote_key = HOST_BAD_KEY));
	post(rig, WRITE(A, X + 8, 8, .flags = MRC_WORK_UNSIGNALLED));
	post(rig, WRITE(A, X, 8));
	rig_settle(rig);
	expect_completion(rig, 1, MROCE_STATUS_REMOTE_ACCESS, 0);
	expect_completion(rig, 2, FLUSHED, 0);
	expect_no_completion(rig);
	assert_int_equal(*remote(rig, X + 8), 0);
}

static void body__that_arrived_behind_a_failure_does_not_vouch_for_its_tail(void **state)
{
	struct rig *rig = connect_with(state, SERIAL);

	post(rig, REQUEST(READ, RESULT, X, 8, .remote_key = HOST_BAD_KEY));
	post(rig, WRITE(A, X, 8, .flags = MRC_WORK_BODY));
	post(rig, WRITE(A, X + 8, 8));
	assert_int_equal(rig_service(rig), 2);
	rig_deliver(rig, 1, 0);
	rig_settle(rig);
	assert_int_equal(*remote(rig, X), A_BYTE);
	expect_completion(rig, 0, MROCE_STATUS_REMOTE_ACCESS, 0);
	expect_completion(rig, 2, FLUSHED, 0);
}

static void expect_malformed(struct rig *rig, struct request request)
{
	post(rig, request);
	assert_int_equal(rig_service(rig), 0);
	expect_completion(rig, 0, MROCE_STATUS_LOCAL_OPERATION, 0);
}

static void body__is_malformed_in_another_queue(void **state)
{
	expect_malformed(connect_with(state, ORDERED), WRITE(A, X, 8, .flags = MRC_WORK_BODY));
}

static void body__is_malformed_unless_it_is_a_plain_write(void **state)
{
	expect_malformed(connect_with(state, SERIAL),
			 REQUEST(SEND, A, 0, 8, .flags = MRC_WORK_BODY));
}

static void bodies__with_no_tail_only_free_their_slots(void **state)
{
	struct rig *rig = connect_with(state, SERIAL);

	RACE(rig, WRITE(A, X, 8, .flags = MRC_WORK_BODY), WRITE(A, X, 8, .flags = MRC_WORK_BODY));
	expect_no_completion(rig);
	assert_int_equal(rig->requester.client.sends[0].header.device_index.value, 2);
}

static void empty_write__is_malformed_unless_asked_for(void **state)
{
	expect_malformed(connect_with(state, SERIAL), WRITE(A, X, 0));
}

static void empty_write__travels_as_a_read_and_orders_nothing(void **state)
{
	struct rig *rig = connect_with(state, SERIAL | MROCE_QUEUE_EMPTY_WRITES);
	struct mrc_completion_entry completion = {0};

	assert_int_equal(RACE(rig, WRITE(A, X, 0, .remote_key = HOST_BAD_KEY), WRITE(A, X, 8),
			      WRITE(A, X, 0, .flags = MRC_WORK_INLINE)),
			 3);
	assert_int_equal(rig->sent[0].packet.opcode, MRC_OP_READ);
	assert_true(poll_requester(rig, &completion));
	assert_int_equal(completion.opcode, MROCE_OP_WRITE);
	expect_completion(rig, 1, OK, 8);
	expect_completion(rig, 2, OK, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(relaxed__a_read_and_a_write_overtake_a_lost_write),
		RIG_TEST(read__sees_an_earlier_write_send_or_atomic),
		RIG_TEST(read__holds_back_neither_reads_nor_writes),
		RIG_TEST(reads__leave_together_once_the_write_has_landed),
		RIG_TEST(write__lands_after_one_that_it_overlaps),
		RIG_TEST(write__lands_after_an_atomic_that_it_overlaps),
		RIG_TEST(write__waits_for_no_neighbour_repeat_or_send),
		RIG_TEST(write__repeats_only_the_latest_on_its_bytes),
		RIG_TEST(write__that_is_inline_repeats_by_its_bytes),
		RIG_TEST(waiting__outlasts_a_hold_a_fence_and_one_read_slot),
		RIG_TEST(waiting__behind_a_failure_ends_in_a_flush),
		RIG_TEST(waits__are_exactly_those_of_a_search_of_every_pair),
		RIG_TEST(write__finds_a_rival_at_the_far_end_of_the_window),
		RIG_TEST(serial__a_write_starts_once_all_changes_have_landed),
		RIG_TEST(body__lands_before_its_tail_which_completes_for_both),
		RIG_TEST(body__passes_its_error_to_its_tail),
		RIG_TEST(body__that_arrived_behind_a_failure_does_not_vouch_for_its_tail),
		RIG_TEST(body__is_malformed_in_another_queue),
		RIG_TEST(body__is_malformed_unless_it_is_a_plain_write),
		RIG_TEST(bodies__with_no_tail_only_free_their_slots),
		RIG_TEST(empty_write__is_malformed_unless_asked_for),
		RIG_TEST(empty_write__travels_as_a_read_and_orders_nothing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
