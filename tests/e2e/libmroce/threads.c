/* One context under many threads. Only the main one may use cmocka, so the others count faults. */
#include <stdatomic.h>
#include <stdio.h>

#include "base/clock.h"
#include "fixture.h"

#define THREADS 4
#define MESSAGES 20000
#define MESSAGE_BYTES (REGION_BYTES / MESSAGES)
#define BATCH 16

static atomic_uint faults;

static struct {
	uint64_t deadline;
	atomic_uint claimed;
	struct tally {
		atomic_uint total;
		atomic_uchar seen[MESSAGES];
	} sent, received;
} traffic;

static void require(bool condition)
{
	if (!condition && !faults++)
		fprintf(stderr, "# a thread failed; its latest error: %s\n", mroce_error_message());
}

static void run_threads(void *(*run)(void *))
{
	pthread_t threads[THREADS];

	faults = 0;
	for (size_t i = 0; i < THREADS; i++)
		assert_int_equal(pthread_create(&threads[i], NULL, run, NULL), 0);
	for (size_t i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	assert_int_equal(faults, 0);
}

/* A message names itself by its id at the client, and by its immediate at the server. */
static void reap(const struct end *end, struct tally *tally)
{
	struct mroce_completion completions[BATCH];
	int count = mroce_cq_wait(end->cq, completions, BATCH, 0);

	require(count >= 0);
	for (int i = 0; i < count; i++) {
		uint64_t number = end == &client ? completions[i].id : completions[i].immediate;

		require(!completions[i].status && number < MESSAGES && !tally->seen[number]++);
		tally->total++;
	}
}

/* Returns whether the queue took it. */
static bool try_message(uint32_t number)
{
	struct mroce_send_request request = request_for(number, MROCE_OP_WRITE_IMMEDIATE,
							number * MESSAGE_BYTES, MESSAGE_BYTES);

	request.immediate = number;

	int result = mroce_qp_post_send(client.qp, &request, 1);

	require(result == 1 || result == -EAGAIN);
	return result == 1;
}

static void *post_and_poll(void *argument UNUSED)
{
	const struct mroce_receive_request receive = {0};
	uint32_t number = traffic.claimed++;

	while (!faults && (traffic.sent.total < MESSAGES || traffic.received.total < MESSAGES)) {
		mroce_qp_post_receive(server.qp, &receive, 1);
		if (number < MESSAGES && try_message(number))
			number = traffic.claimed++;
		reap(&client, &traffic.sent);
		reap(&server, &traffic.received);
		require(clock_now() < traffic.deadline);
	}
	return NULL;
}

TEST(threads__post_to_and_poll_the_same_queues)
{
	renew_cq(&client, MESSAGES, 0);
	renew_cq(&server, MESSAGES, 0);
	renew_qps();
	connect_qps();
	traffic.deadline = clock_deadline(3 * PATIENCE_MS);
	run_threads(post_and_poll);
	assert_arrived(0, MESSAGES * MESSAGE_BYTES);
}

static void *make_and_destroy(void *argument UNUSED)
{
	for (size_t i = 1; i <= 100 && !faults; i++) {
		struct mroce_mr *mr = NULL;
		struct mroce_cq *cq = NULL;
		struct mroce_qp *qp = NULL;

		require(!mroce_mr_alloc(client.context, i * 1000, NULL, &mr));
		require(!mroce_cq_create(client.context, NULL, &cq));
		require(!mroce_qp_create(client.context,
					 MROCE_OPTIONS(mroce_qp_options, .send_cq = cq), &qp));
		require(!mroce_qp_destroy(qp) && !mroce_cq_destroy(cq) && !mroce_mr_deregister(mr));
	}
	return NULL;
}

TEST(threads__make_and_destroy_objects_at_once)
{
	run_threads(make_and_destroy);
	assert_int_equal(statistic(&client, "in_use", "qps"), 1);
	assert_int_equal(statistic(&client, "in_use", "regions"), 1);
	expect_working_connection();
}

static atomic_uint last_tag;

static void *add_tags_and_ordinary_regions(void *argument UNUSED)
{
	static uint8_t bytes[MROCE_MAX_TAGS];
	struct mroce_tag *tag;
	struct mroce_mr *mr;

	for (uint32_t number; (number = ++last_tag) < MROCE_MAX_TAGS;) {
		require(!mroce_mr_register(client.context, bytes + number, 1, NULL, &mr));
		require(!mroce_tag_create(client.qp, number, NULL, &tag));
	}
	return NULL;
}

TEST(threads__add_tags_and_the_first_ordinary_regions_at_once)
{
	run_threads(add_tags_and_ordinary_regions);
	assert_int_equal(statistic(&client, "in_use", "regions"), MROCE_MAX_TAGS);
	expect_working_connection();
}

static void *fail_otherwise(void *argument UNUSED)
{
	require(mroce_cq_destroy(client.cq) == -EBUSY && strstr(mroce_error_message(), "in use"));
	return NULL;
}

TEST(error_message__belongs_to_its_thread)
{
	assert_returns(mroce_qp_accept(client.qp, 1, NULL), -EISCONN);
	run_threads(fail_otherwise);
	assert_contains(mroce_error_message(), "connected before");
}
