/*
 * Every test starts with a listener, and a client and a server that have a channel each and no id.
 * All are on this host. It ends by checking that the daemon and the process got everything back.
 */
#pragma once

#include <errno.h>
#include <pthread.h>
#include <rdma/rdma_verbs.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include "base/address.h"
#include "base/util.h"

#include <cmocka.h>

/* Only a failure waits this long. */
#define PATIENCE_MS 20000
#define QUEUE_DEPTH 4
#define MAX_PRIVATE_DATA 232
#define REJECTED_NO_RESOURCES 3
#define REJECTED_GAVE_UP 4
#define REJECTED_NO_LISTENER 8
#define REJECTED_BY_PROGRAM 28

#define TEST(name)                                                  \
	static void name(void **state);                             \
	__attribute__((constructor)) static void enrol_##name(void) \
	{                                                           \
		enrol(#name, name);                                 \
	}                                                           \
	static void name(void **state UNUSED)

void enrol(const char *name, CMUnitTestFunction test);

/* Checks a call that returns 0, or -1 with errno set. */
#define assert_fails(call, code) check_result(call, code, __FILE__, __LINE__)
#define assert_ok(call) assert_fails(call, 0)

void check_result(int result, int code, const char *file, int line);

/* A variable that rdmacm.bats sets, and describes. */
const char *variable(const char *name);

#define OWN_ADDRESS variable("OWN_ADDRESS")

struct end {
	struct rdma_event_channel *channel;
	struct rdma_cm_id *id;
	struct ibv_mr *mr;
	char bytes[64];
};

extern struct end client;
extern struct end server;
extern struct rdma_cm_id *listener; /* on the server's channel and every address, or NULL */

void open_ends(void);
void close_ends(void);

/* Destroys the end's id and all that hangs on it, if it has one. */
void drop_id(struct end *end);
void drop_listener(void);

/* The daemon has gone, or is about to, so the test cannot ask it what is left. */
extern bool is_daemon_doomed;

/* Addresses. The result lasts for a few more calls. Ports are in the host's order. */
struct sockaddr *at(const char *host, uint16_t port);
uint16_t port_of(struct rdma_cm_id *id);
void expect_address(const struct sockaddr *address, const char *host, uint16_t port);

/* Events */

struct seen {
	struct rdma_cm_event event;
	uint8_t private_data[UINT8_MAX + 1]; /* as far as a program may read on InfiniBand */
};

bool has_event(const struct rdma_event_channel *channel, int timeout_ms);

/* The caller acknowledges it. */
struct rdma_cm_event *take_event(struct rdma_event_channel *channel, enum rdma_cm_event_type type);

struct seen expect_event(const struct end *end, enum rdma_cm_event_type type, int status);

/* First has an event pass through the daemon, behind any that is on its way. */
void expect_no_event(const struct end *end);

/* Connections */

struct rdma_cm_id *new_id(struct rdma_event_channel *channel);
struct ibv_qp_init_attr qp_attributes(void);
void give_qp(struct end *end);

/* Gives the client a new id with a route. */
void resolve(const char *host, uint16_t port);

/* That, then a QP and rdma_connect(). */
void dial(const char *host, uint16_t port, struct rdma_conn_param *parameters);
void dial_listener(struct rdma_conn_param *parameters);

/* Returns a new id that is connecting. */
struct rdma_cm_id *call_without_qp(struct rdma_event_channel *channel, const char *host,
				   uint16_t port);

/* Gives the server the id of the next request. */
struct seen take_request(void);

/* Takes a request, and accepts it with a new QP. */
void answer(void);

void connect_ends(void);

/* Threads */

pthread_t start(void *(*body)(void *), void *argument);
void *finish(pthread_t thread);

/* Waits until that many threads are blocked in read(), as those that wait for an event are. */
void await_readers(size_t count);

/* Standard error goes to a file from the one call until the other, which looks in it. */
void capture_errors(void);
void expect_error_line(const char *part);

/* Work */

struct ibv_qp_attr query_qp(struct ibv_qp *qp);
void register_bytes(struct end *end, struct ibv_pd *pd);
void post_receive(struct end *end);
struct ibv_wc expect_completion(struct ibv_cq *cq, enum ibv_wc_status status);
void send_text(struct end *end, const char *text);
void expect_text(struct end *end, const char *text);
void expect_working_connection(void);

/* Other processes */

/* Runs `body` in a child, where a failed assertion aborts. */
pid_t spawn(void (*body)(void));
void expect_success_of(pid_t child);
