/* A daemon that follows one which held much. */
#include <signal.h>
#include <stdlib.h>

#include "base/clock.h"
#include "daemons.h"

/* $QPS connected QPs, and $PIECES more contexts, each of which takes a piece of memory. */
static struct end *load_server(void)
{
	uint32_t count = number_from("PIECES");
	struct end *others = calloc(count + 1, sizeof(*others));

	assert_non_null(others);
	for (uint32_t i = 0; i < count; i++) {
		others[i].context = open_context(&server);
		new_region(others[i].context, 1, REMOTE_RIGHTS);
	}
	for (uint32_t i = number_from("QPS"); i; i--)
		reconnect(QP(.send_depth = 1, .receive_depth = 1),
			  QP(.send_depth = 1, .receive_depth = 1));
	return others;
}

static void expect_fresh_server(void)
{
	mroce_context_close(server.context);
	server.context = open_context(&server);
	await_statistic(&server, "in_use", "clients", 1, 1);
	await_statistic(&server, "in_use", "memory_bytes", 0, 0);
	assert_int_equal(statistic(&server, "in_use", "qps"), 0);
	assert_int_equal(statistic(&server, "in_use", "regions"), 0);
	assert_int_equal(statistic(&server, "in_use", "listeners"), 0);
	assert_int_equal(counter(&server, "rx_messages"), 0);
	if (uses_xdp(&server))
		run_command("CHECK_MAPS");
	mroce_context_close(server.context);
	mroce_context_close(client.context);
	open_ends();
	expect_working_connection();
}

/* Its clients still map their memory when the successor starts. */
static void succeed(int signal_number, const char *error_name, const char *start_name)
{
	struct mroce_event event = {.size = sizeof(event)};

	expect_working_connection();

	struct end *others = load_server();
	uint64_t start = signal_daemon(&server, signal_number);
	int result;

	while ((result = mroce_event_wait(server.context, &event, PATIENCE_MS)) > 0)
		continue;
	assert_returns(result, -EPIPE);
	print_time(error_name, clock_now() - start);
	await_daemon_end(&server);
	start_daemon(&server);
	print_time(start_name, clock_now() - start);
	expect_fresh_server();
	for (struct end *other = others; other->context; other++)
		mroce_context_close(other->context);
	free(others);
}

TEST(successor__starts_afresh_after_sigkill)
{
	succeed(SIGKILL, "loaded, client's error", "loaded, SIGKILL to service");
}

TEST(successor__starts_afresh_after_sigterm)
{
	succeed(SIGTERM, "loaded, SIGTERM to error", "loaded, SIGTERM to service");
}
