/* Who writes incoming data: XDP, unless the memory is ordinary or the datapath is UDP. */
#include "exercise.h"
#include "ordinary_memory.h"
#include "tag_pair.h"

#define PACKETS 100
#define LENGTH (PACKETS * MTU)

struct tally {
	uint64_t kernel;
	uint64_t daemon;
};

static struct tally start_tally(const struct end *end)
{
	return (struct tally){counter(end, "rx_data_kernel"), counter(end, "rx_data_daemon")};
}

static void expect_placed_by_daemon(const struct end *end, struct tally before)
{
	assert_int_equal(counter(end, "rx_data_kernel"), before.kernel);
	assert_int_equal(counter(end, "rx_data_daemon"), before.daemon + PACKETS);
}

/* XDP may hand a packet over when it finds a lock taken. */
static void expect_placed_by_kernel(const struct end *end, struct tally before)
{
	if (!uses_xdp(end)) {
		expect_placed_by_daemon(end, before);
		return;
	}
	await_counter(end, "rx_data_kernel", before.kernel, PACKETS * 9 / 10);
	assert_in_range(counter(end, "rx_data_daemon") - before.daemon, 0, PACKETS / 10);
}

TEST(kernel__places_read_responses)
{
	struct tally before = start_tally(&client);

	exercise(MROCE_OP_READ, LENGTH);
	expect_placed_by_kernel(&client, before);
}

static void send_on(struct mroce_tag *tag)
{
	post_on(tag, request_for(1, MROCE_OP_SEND, 0, LENGTH));
	expect_on(&client, 9, 1, MROCE_STATUS_SUCCESS);
	expect_on(&server, 9, 2, MROCE_STATUS_SUCCESS);
	assert_arrived(0, LENGTH);
}

TEST(kernel__places_sends_on_a_further_tag)
{
	struct tally before = start_tally(&server);
	struct tag_pair pair = new_tag_pair(9);

	post_receive_on(pair.server, 2, 0, LENGTH);
	send_on(pair.client);
	expect_placed_by_kernel(&server, before);
}

TEST(kernel__draws_from_an_srq_and_scatters)
{
	struct tally before = start_tally(&server);
	struct mroce_buffer parts[] = {mroce_mr_buffer(server.mr, 0, 5),
				       mroce_mr_buffer(server.mr, 5, LENGTH)};
	struct mroce_receive_request receive = {.id = 2, .buffers = parts, .buffer_count = 2};
	struct mroce_srq *srq;

	assert_ok(mroce_srq_create(server.context,
				   MROCE_OPTIONS(mroce_srq_options, .max_buffers = 2), &srq));
	assert_returns(mroce_srq_post_receive(srq, &receive, 1), 1);
	new_tag(&server, 9, TAG(.srq = srq));
	send_on(new_tag(&client, 9, TAG()));
	expect_placed_by_kernel(&server, before);
}

TEST(kernel__leaves_ordinary_memory_to_the_daemon)
{
	struct tally before = start_tally(&server);

	move_region(&server, new_heap_memory(REGION_BYTES));
	exercise(MROCE_OP_WRITE, LENGTH);
	expect_placed_by_daemon(&server, before);
}
