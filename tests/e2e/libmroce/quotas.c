/* A user who takes all that it may is refused clearly, and leaves some for the others. */
#include <arpa/inet.h>
#include <grp.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "by_hand.h"
#include "lib/qp.h"
#include "slow_file.h"
#include "tag_pair.h"

#define GREEDY 64010
#define MODEST 64011
#define TRUSTED_GROUP 64012 /* attach_by_hand names it */
#define MOST_TRIES 1000
#define MAX_CONTEXTS 8
#define PEER_PORTS 3

static struct {
	struct mroce_context *all[MAX_CONTEXTS];
	uint32_t count;
} contexts;

static void close_contexts(void)
{
	while (contexts.count)
		mroce_context_close(contexts.all[--contexts.count]);
}

/* The daemon goes by the effective IDs at the time of connecting. */
static void act_as(uid_t uid)
{
	assert_int_equal(seteuid(uid), 0);
}

static int try_open(uid_t uid, struct mroce_context **context)
{
	act_as(uid);

	int error = mroce_context_open(
		MROCE_OPTIONS(mroce_context_options, .socket_path = client.socket), context);

	act_as(0);
	if (!error)
		contexts.all[contexts.count++] = *context;
	undo_later(close_contexts);
	return error;
}

static uint64_t held_by(uid_t uid, const char *resource)
{
	return user_statistic(&client, uid, resource);
}

static struct end open_as(uid_t uid)
{
	struct end end = {.socket = client.socket, .address = client.address};

	await_user_statistic(&client, uid, "contexts", 0);
	await_user_statistic(&client, uid, "connections", 0);
	assert_ok(try_open(uid, &end.context));
	renew_cq(&end, 1, MROCE_CQ_POLL_ONLY);
	return end;
}

static struct end open_trusted_as(uid_t uid)
{
	assert_int_equal(setgroups(1, &(gid_t){TRUSTED_GROUP}), 0);

	struct end end = open_as(uid);

	assert_int_equal(setgroups(0, NULL), 0);
	return end;
}

static void is_rationed(int (*take)(struct end *end), const char *resource, const char *setting)
{
	struct end greedy = open_as(GREEDY);
	struct end modest = open_as(MODEST);
	uint64_t refusals = counter(&client, "quota_refusals");
	uint64_t limit = statistic(&client, "user_limits", resource);
	int error = 0;

	for (uint32_t i = 0; !error && i < MOST_TRIES; i++)
		error = take(&greedy);
	assert_true(error == -ENOSPC || error == -ENOMEM);
	assert_contains(mroce_error_message(), "user 64010 may hold");
	assert_contains(mroce_error_message(), setting);
	assert_in_range(held_by(GREEDY, resource),
			strcmp(resource, "memory_bytes") ? limit : limit / 2, limit);
	assert_true(counter(&client, "quota_refusals") > refusals);
	assert_ok(take(&modest));
	expect_working_connection();
	close_contexts();
	await_user_statistic(&client, GREEDY, resource, 0);
}

static int take_memory(struct end *end)
{
	return mroce_memory_alloc(end->context, 4 * MIB, &(void *){0});
}

static int take_qp_of_depth(struct end *end, uint32_t depth)
{
	return mroce_qp_create(end->context,
			       MROCE_OPTIONS(mroce_qp_options, .send_cq = end->cq,
					     .send_depth = depth, .user = end),
			       &end->qp);
}

static int take_qp(struct end *end)
{
	return take_qp_of_depth(end, 1);
}

static int take_connection(struct end *end)
{
	assert_ok(take_qp(end));
	return mroce_qp_connect(end->qp, server.address, mroce_listener_port(listener),
				MROCE_OPTIONS(mroce_connect_options, .flags = MROCE_CONNECT_NO_WAIT,
					      .timeout_ms = 10 * PATIENCE_MS),
				NULL);
}

static int take_context(struct end *end)
{
	return try_open(end->context == contexts.all[0] ? GREEDY : MODEST,
			&(struct mroce_context *){0});
}

static int take_descriptor(struct end *end)
{
	return mroce_cq_create(end->context, MROCE_OPTIONS(mroce_cq_options, .depth = 1),
			       &(struct mroce_cq *){0});
}

static int take_cq(struct end *end)
{
	return mroce_cq_create(
		end->context,
		MROCE_OPTIONS(mroce_cq_options, .depth = 1, .flags = MROCE_CQ_POLL_ONLY),
		&(struct mroce_cq *){0});
}

static int take_srq(struct end *end)
{
	return mroce_srq_create(end->context, NULL, &(struct mroce_srq *){0});
}

static int take_region(struct end *end)
{
	return mroce_mr_alloc(end->context, 1, NULL, &(struct mroce_mr *){0});
}

static int take_listener(struct end *end)
{
	return mroce_listener_create(end->context, 0, NULL, &(struct mroce_listener *){0});
}

static int take_tag(struct end *end)
{
	static uint32_t number;

	if (!end->qp)
		assert_ok(take_qp(end));
	return mroce_tag_create(end->qp, 1 + number++ % (MROCE_MAX_TAGS - 1),
				&TAG(.send_depth = 1, .receive_depth = 1),
				&(struct mroce_tag *){0});
}

/* The descriptors that the response brings are closed, but for one that is left in `*kept`. */
static int ask(struct end *end, struct mrc_request request, int *kept)
{
	struct descriptors descriptors;
	struct mrc_response response;

	request.version = MRC_CONTROL_VERSION;
	assert_int_equal(channel_send(end->context->socket, &request, sizeof(request), NULL), 0);
	assert_int_equal(
		channel_receive(end->context->socket, &response, sizeof(response), &descriptors, 0),
		sizeof(response));
	if (kept && descriptors.count)
		*kept = descriptors.fd[--descriptors.count];
	descriptors_close(&descriptors);
	if (response.error)
		assert_contains(response.message, "raise user_share");
	return response.error;
}

TEST_IN(RATIONED, quota__of_memory)
{
	is_rationed(take_memory, "memory_bytes", "user_memory_limit");
}

TEST_IN(RATIONED, quota__of_qps)
{
	is_rationed(take_qp, "qps", "user_qp_limit");
}

TEST_IN(RATIONED, quota__of_connections)
{
	is_rationed(take_connection, "connections", "user_connection_limit");
}

TEST_IN(RATIONED, quota__of_contexts)
{
	is_rationed(take_context, "contexts", "user_context_limit");
}

static void await_opening(uid_t uid, int result)
{
	uint64_t deadline = clock_deadline(PATIENCE_MS);

	while (try_open(uid, &(struct mroce_context *){0}) != result) {
		assert_true(clock_now() < deadline);
		close_contexts();
		usleep(10000);
	}
}

TEST_IN(RATIONED, quota__counts_closed_contexts_that_block_a_thread)
{
	struct descriptors stray = {{slow_file_open()}, 1};

	for (uint64_t left = statistic(&client, "user_limits", "contexts"); left; left--) {
		assert_ok(channel_send(open_as(GREEDY).context->socket, "", 1, &stray));
		close_contexts();
	}
	await_user_statistic(&client, GREEDY, "contexts", 0);
	await_opening(GREEDY, -ENOSPC);
	assert_contains(mroce_error_message(), "closed contexts of user 64010 still block");
	open_as(MODEST);
	slow_file_release();
	descriptors_close(&stray);
	await_opening(GREEDY, 0);
}

TEST_IN(RATIONED, quota__of_every_other_table)
{
	is_rationed(take_descriptor, "descriptors", "user_share, or mroced's ulimit -n");
	is_rationed(take_cq, "cqs", "user_share");
	is_rationed(take_srq, "srqs", "user_share");
	is_rationed(take_region, "regions", "user_share");
	is_rationed(take_listener, "listeners", "user_share");
	is_rationed(take_tag, "tags", "user_share");
}

TEST_IN(RATIONED, quota__of_pieces)
{
	const struct mrc_request piece = {.type = MRC_REQUEST_PIECE_CREATE,
					  .piece_bytes = 64 * KIB};
	struct end greedy = open_as(GREEDY);

	for (uint64_t i = 1; i < statistic(&client, "user_limits", "pieces"); i++)
		assert_int_equal(ask(&greedy, piece, NULL), 0);
	assert_int_equal(ask(&greedy, piece, NULL), -ENOMEM);
	open_as(MODEST);
}

TEST_IN(RATIONED, quota__of_echoes)
{
	struct mrc_request ping = {.type = MRC_REQUEST_PING,
				   .ping.options.timeout_ms = PATIENCE_MS};
	uint64_t limit = statistic(&client, "user_limits", "pings");
	uint16_t ipv4[2];
	int waits[8] = {0};

	assert_in_range(limit, 1, ARRAY_LENGTH(waits));
	assert_int_equal(inet_pton(AF_INET, silent_address, ipv4), 1);
	ping.ping.address = mrc_address_from_ipv4(ipv4);
	for (uint64_t i = 0; i < limit; i++)
		assert_int_equal(ask(&client, ping, &waits[i]), 0);
	assert_int_equal(ask(&client, ping, NULL), -ENOSPC);
	for (uint64_t i = 0; i < limit; i++)
		close(waits[i]);
	await_user_statistic(&client, 0, "pings", 0);
}

/* The client's host has a route to these through the server's, and nothing is sent to them. */
static struct mroce_address new_distant_address(void)
{
	static uint32_t count;

	count++;
	return (struct mroce_address){
		{[10] = 0xff, 0xff, 198, 18, (uint8_t)(count >> 8), (uint8_t)count}};
}

static int attach_over_paths(struct end *end, uint32_t count)
{
	struct mroce_path paths[MROCE_MAX_PATHS];

	for (uint32_t i = 0; i < count; i++) {
		struct mroce_address peer = new_distant_address();

		assert_ok(mroce_path_find(end->context, &peer, &paths[i]));
	}
	assert_ok(take_qp(end));
	return mroce_qp_attach(end->qp, NULL, 2, TERMS(.paths = paths, .path_count = count));
}

/* Addresses on the link, each of which makes a pair with the client's one port. */
static void attach_to_ports(struct end *end, const char *const ports[static PEER_PORTS])
{
	assert_ok(take_qp(end));
	assert_ok(mroce_qp_attach(end->qp, ports[0], 2,
				  TERMS(.peer_ports = ports, .peer_port_count = PEER_PORTS)));
}

static size_t count_pairs(const struct end *end)
{
	json_t *stats = read_stats(end);
	size_t count = json_array_size(json_object_get(own_qp(stats, end), "pairs"));

	json_decref(stats);
	return count;
}

TEST_IN(RATIONED, quota__of_paths)
{
	uint64_t limit = statistic(&client, "user_limits", "paths");
	struct end greedy = open_trusted_as(GREEDY);
	struct end modest = open_trusted_as(MODEST);

	for (uint64_t room; (room = limit - held_by(GREEDY, "paths")) > 1;)
		assert_ok(attach_over_paths(&greedy, (uint32_t)MIN(room, MROCE_MAX_PATHS)));
	attach_to_ports(&greedy, (const char *[]){"192.0.2.31", "192.0.2.32", "192.0.2.33"});
	assert_int_equal(count_pairs(&greedy), 2);
	assert_int_equal(held_by(GREEDY, "paths"), limit);
	assert_returns(attach_over_paths(&greedy, 2), -ENOSPC);
	assert_contains(mroce_error_message(), "paths, has");
	assert_ok(attach_over_paths(&greedy, 1));
	attach_to_ports(&modest, (const char *[]){"192.0.2.41", "192.0.2.42", "192.0.2.43"});
	assert_int_equal(count_pairs(&modest), PEER_PORTS);
	close_contexts();
	await_user_statistic(&client, GREEDY, "paths", 0);
}

static void attach_new_qp(struct end *end)
{
	assert_ok(take_qp(end));
	assert_ok(mroce_qp_attach(end->qp, server.address, 2, NULL));
}

/* It fails before anything is sent. */
static const struct mroce_send_request keyless = {.buffer.length = 1};

/* That is two events, and a third if the end's CQ has not overflowed before. */
static void fail_and_overflow_a_tag(struct end *end, uint32_t number)
{
	const struct mroce_send_request requests[] = {keyless, keyless};
	struct mroce_tag *tag =
		new_tag(end, number, TAG(.send_cq = end->cq, .send_depth = 2, .receive_depth = 1));

	assert_returns(mroce_tag_post_send(tag, requests, 2), 2);
}

/* What the socket holds is not counted, and a QP takes its other events with it. */
static void fill_event_socket(struct end *end)
{
	bool is_full = false;

	for (uint32_t round = 0; !is_full; round++) {
		assert_true(round < MOST_TRIES);
		attach_new_qp(end);
		for (uint32_t number = 1; number < 64; number++)
			fail_and_overflow_a_tag(end, number);
		is_full = held_by(GREEDY, "events");
		assert_ok(mroce_qp_destroy(end->qp));
	}
	assert_int_equal(held_by(GREEDY, "events"), 0);
}

TEST_IN(RATIONED, quota__of_events_cuts_off_only_a_context_that_reads_none)
{
	uint64_t limit = statistic(&client, "user_limits", "events");
	struct end stalled = open_trusted_as(GREEDY);
	struct end reader = {.socket = client.socket};
	uint32_t number = 1;

	fill_event_socket(&stalled);
	attach_new_qp(&stalled);
	/* The quota of tags is too small for it to be done with two events from each. */
	for (uint64_t held = 0; held < limit;) {
		bool has_own_cq = number <= 30 + limit % 2;

		if (has_own_cq)
			renew_cq(&stalled, 1, MROCE_CQ_POLL_ONLY);
		fail_and_overflow_a_tag(&stalled, number++);
		held += 2U + has_own_cq;
	}
	await_user_statistic(&client, GREEDY, "events", limit);

	assert_ok(try_open(GREEDY, &reader.context));
	renew_cq(&reader, 1, MROCE_CQ_POLL_ONLY);
	assert_ok(take_qp(&reader));
	assert_ok(mroce_qp_connect(
		reader.qp, server.address, 1,
		MROCE_OPTIONS(mroce_connect_options, .flags = MROCE_CONNECT_NO_WAIT), NULL));
	expect_event(&reader, MROCE_EVENT_CONNECT_FAILED);

	fail_and_overflow_a_tag(&stalled, number);
	await_user_statistic(&client, GREEDY, "contexts", 1);
	assert_int_equal(held_by(GREEDY, "events"), 0);
	assert_returns(take_qp(&stalled), -EPIPE);
	assert_ok(take_qp(&reader));
	expect_working_connection();
}

TEST_IN(RATIONED, quota__counts_the_daemons_memory_behind_a_send_queue)
{
	struct end greedy = open_as(GREEDY);
	uint64_t before = held_by(GREEDY, "memory_bytes");

	assert_ok(take_qp_of_depth(&greedy, 1024));
	assert_in_range(held_by(GREEDY, "memory_bytes") - before, 128 * KIB, MIB);
	assert_ok(mroce_qp_destroy(greedy.qp));
	assert_int_equal(held_by(GREEDY, "memory_bytes"), before);
}

TEST_IN(RATIONED, quota__counts_freed_memory_that_its_user_still_holds)
{
	const struct mrc_request piece = {.type = MRC_REQUEST_PIECE_CREATE,
					  .piece_bytes = 16 * MIB};
	struct end greedy = open_as(GREEDY);
	void *address;
	int kept = -1;

	assert_int_equal(ask(&greedy, piece, &kept), 0);
	close_contexts();
	greedy = open_as(GREEDY);

	struct end modest = open_as(MODEST);

	assert_returns(mroce_memory_alloc(greedy.context, 16 * MIB, &address), -ENOMEM);
	assert_contains(mroce_error_message(), "still mapped");
	assert_ok(mroce_memory_alloc(modest.context, 16 * MIB, &address));
	close(kept);
	assert_ok(mroce_memory_alloc(greedy.context, 16 * MIB, &address));
}

TEST_IN(RATIONED, quota__counts_a_closed_context_whose_descriptors_are_unread)
{
	const struct mrc_request stats = {MRC_CONTROL_VERSION, .type = MRC_REQUEST_STATS};
	struct end greedy = open_as(GREEDY);

	for (int i = 0; i < 2; i++)
		assert_int_equal(channel_send(greedy.context->socket, &stats, sizeof(stats), NULL),
				 0);
	await_user_statistic(&client, GREEDY, "cqs", 0);
	assert_int_equal(held_by(GREEDY, "contexts"), 1);
	close_contexts();
	await_user_statistic(&client, GREEDY, "contexts", 0);
}

TEST_IN(RATIONED, stats__show_a_user_only_its_own_use)
{
	struct end modest = open_as(MODEST);

	assert_int_equal(user_statistic(&modest, MODEST, "contexts"), 1);
	assert_int_equal(user_statistic(&modest, 0, "contexts"), 0);
	assert_int_equal(held_by(0, "contexts"), 1);
}

TEST_IN(RATIONED, by_hand__is_a_right_of_one_group)
{
	struct mroce_ping_reply reply = {.size = sizeof(reply)};
	struct end stranger = open_as(GREEDY);
	struct end member = open_trusted_as(MODEST);

	assert_ok(take_qp(&stranger));
	assert_returns(mroce_qp_attach(stranger.qp, server.address, 2, NULL), -EPERM);
	assert_contains(mroce_error_message(), "attach_by_hand = 64012");
	assert_returns(mroce_ping(stranger.context, server.address, NULL, &reply), -EPERM);
	assert_ok(take_connection(&stranger));
	assert_ok(mroce_qp_destroy(stranger.qp));
	assert_ok(take_qp(&member));
	assert_ok(mroce_qp_attach(member.qp, server.address, 2, NULL));
}
