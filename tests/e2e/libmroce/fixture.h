/*
 * Every test starts with a connected QP at each of two daemons, and ends by checking that closing
 * the contexts gave both daemons everything back.
 */
#pragma once

#include <errno.h>
#include <jansson.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include "base/util.h"
#include "mroce/mroce.h"

#include <cmocka.h>

#define REGION_BYTES (1 << 20)
#define MTU 4096
/* Of a QP from renew_qp(), unless the test says. */
#define QUEUE_DEPTH 256
/* Only a failure waits this long. */
#define PATIENCE_MS 20000
/*
 * The client's daemon has this memory_limit, and a short linger. The server's has an rnr_timeout,
 * and a linger that outlasts the tests.
 */
#define CLIENT_MEMORY_LIMIT (64 * MIB)

#define REMOTE_RIGHTS \
	(MROCE_ACCESS_REMOTE_WRITE | MROCE_ACCESS_REMOTE_READ | MROCE_ACCESS_REMOTE_ATOMIC)

/* The kinds of lab. tests/e2e/api makes a plain one, and library.bats the others. */
enum lab {
	PLAIN = 1 << 0,
	LOSSY = 1 << 1,
	/* The link carries 9000 bytes, the server has $SERVER_ALIAS too, and tests run as root. */
	EQUIPPED = 1 << 2,
	/* ports.bats makes this one. Tests run as root, and have $LAB_SET and $ON_SERVER. */
	PLANES = 1 << 3,
	/* isolation.bats makes these two, and tests run as root. The daemons have tight limits. */
	RATIONED = 1 << 4,
	/* Another user has a transfer under way, with the profile "spec". */
	SHARED = 1 << 5,
};

extern enum lab lab;

#define TEST_IN(labs, name)                                         \
	static void name(void **state);                             \
	__attribute__((constructor)) static void enrol_##name(void) \
	{                                                           \
		enrol(#name, name, labs);                           \
	}                                                           \
	static void name(void **state UNUSED)
#define TEST(name) TEST_IN(PLAIN, name)
#define TEST_WITH_LOSS(name) TEST_IN(PLAIN | LOSSY, name)

void enrol(const char *name, CMUnitTestFunction test, uint32_t labs);

/* Has `undo` called when the test ends, even if it fails, and before the contexts are closed. */
void undo_later(void (*undo)(void));

/* Checks a call's result. A failure shows the library's message, at the caller's line. */
#define assert_returns(call, expected) check_result(call, expected, __FILE__, __LINE__)
#define assert_ok(call) assert_returns(call, 0)
#define assert_contains(text, part) assert_string_equal(strstr(text, part) ? (part) : (text), part)

void check_result(int result, int expected, const char *file, int line);

struct end {
	const char *socket;
	const char *address;
	struct mroce_context *context;
	struct mroce_cq *cq;
	struct mroce_qp *qp; /* its `user` is this end */
	struct mroce_mr *mr; /* with REMOTE_RIGHTS */
	uint8_t *bytes;	     /* of the region: the client's are never zero, and the server's are */
};

extern struct end client;
extern struct end server;
extern struct mroce_listener *listener; /* the server's; its `user` is this variable */

/* What renew_qp() asks for by default. */
extern uint32_t number_bits;

/* An address on the lab's link that no host has. */
extern char silent_address[64];

void open_ends(void);
void close_ends(void);

/* Objects, all of which go with their context. */

struct mroce_context *open_context(const struct end *end);
struct mroce_mr *new_region(struct mroce_context *context, size_t length, uint64_t access);

struct mroce_mr *register_range(const struct end *end, void *address, size_t length,
				uint64_t access);

/* Gives the end a new CQ, which its next QP uses. */
void renew_cq(struct end *end, uint32_t depth, uint32_t flags);

/* Gives the end a QP that is not connected, and leaves the old one be. Fills in send_cq. */
void renew_qp(struct end *end, struct mroce_qp_options options);

/* Both ends get default QPs, which are not connected. */
void renew_qps(void);

struct mroce_qp_info query(const struct end *end);

/* The daemon's statistics, which the caller frees, and the entry in them for the end's QP. */
json_t *read_stats(const struct end *end);
const json_t *own_qp(const json_t *stats, const struct end *end);

/* A number from a group in the daemon's statistics. */
uint64_t statistic(const struct end *end, const char *group, const char *name);
void await_statistic(const struct end *end, const char *group, const char *name, uint64_t low,
		     uint64_t high);

/* What a user holds of a resource. */
uint64_t user_statistic(const struct end *end, uid_t uid, const char *name);
void await_user_statistic(const struct end *end, uid_t uid, const char *name, uint64_t expected);

uint64_t counter(const struct end *end, const char *name);

/* Waits until the counter is `amount` or more above `before`. */
void await_counter(const struct end *end, const char *name, uint64_t before, uint64_t amount);

bool uses_xdp(const struct end *end);

/* Connections */

/* A call of mroce_qp_connect() to the server, on a thread so that the test can answer it. */
struct dial {
	struct mroce_qp *qp;
	uint16_t port;
	struct mroce_connect_options options;
	struct mroce_private_data answer;
	int result;
	pthread_t thread;
};

/* Dials with the client's QP. */
struct dial *dial_start(const struct mroce_listener *to, struct mroce_connect_options options);

/* Returns the call's result. `answer` may be NULL. */
int dial_finish(struct dial *dial, struct mroce_private_data *answer);

void connect_qps(void);

/* For the calls that fill in `size` themselves. */
#define QP(...) ((struct mroce_qp_options){.size = 0, __VA_ARGS__})

/* Both ends get new QPs, connected to each other. */
void reconnect(struct mroce_qp_options at_client, struct mroce_qp_options at_server);

struct mroce_event expect_event(const struct end *end, enum mroce_event_type type);
void expect_no_event(const struct end *end);

/* Work. Data goes from an offset in the client's region to the same one in the server's. */

struct mroce_send_request request_for(uint64_t id, enum mroce_opcode opcode, size_t offset,
				      uint32_t length);
void post(struct mroce_send_request request);
void post_all(const struct mroce_send_request *requests, uint32_t count);
void post_receive(const struct end *end, uint64_t id, size_t offset, uint32_t length);
struct mroce_completion next_completion(struct mroce_cq *cq);
struct mroce_completion expect_completion(const struct end *end, uint64_t id,
					  enum mroce_status status);
void expect_no_completion(const struct end *end);

/* Posts a request whose success is the client's next completion. */
struct mroce_completion complete(struct mroce_send_request request);

/* Returns once the server has refused several more packets for want of a receive. */
void await_refusals(void);

/* A Send goes from the client to the server's last bytes, and completes at both. */
void expect_working_connection(void);

#define assert_arrived(offset, length) \
	assert_memory_equal(server.bytes + (offset), client.bytes + (offset), length)
#define assert_zeroed(bytes, length) assert_int_equal(leading_zeros(bytes, length), length)

size_t leading_zeros(const void *bytes, size_t length);
