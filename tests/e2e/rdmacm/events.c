/* Channels, acknowledgments, the synchronous calls and threads. */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "fixture.h"

#define THREADS 4
#define ROUNDS 10

static void leave_an_event_unread(void)
{
	client.id = new_id(client.channel);
	assert_ok(rdma_resolve_addr(client.id, NULL, at(OWN_ADDRESS, 1), 1));
	assert_true(has_event(client.channel, 0));
}

TEST(channel__can_be_made_non_blocking)
{
	struct rdma_cm_event *event;

	assert_ok(fcntl(client.channel->fd, F_SETFL, O_NONBLOCK));
	assert_fails(rdma_get_cm_event(client.channel, &event), EAGAIN);
	leave_an_event_unread();
	drop_id(&client);
	assert_false(has_event(client.channel, 0));
	assert_fails(rdma_get_cm_event(client.channel, &event), EAGAIN);
	assert_fails(rdma_get_cm_event(client.channel, NULL), EINVAL);
	assert_fails(rdma_ack_cm_event(NULL), EINVAL);
}

static void *wait_for_ever(void *channel)
{
	struct rdma_cm_event *event;

	rdma_get_cm_event(channel, &event);
	return NULL;
}

TEST(channel__is_let_go_by_a_reader_that_is_cancelled)
{
	pthread_t reader = start(wait_for_ever, client.channel);

	await_readers(1);
	assert_int_equal(pthread_cancel(reader), 0);
	assert_ptr_equal(finish(reader), PTHREAD_CANCELED);
	connect_ends();
}

static void *destroy_id(void *id)
{
	rdma_destroy_id(id);
	return NULL;
}

/* The unread event goes as the call begins, which shows that the thread is in it. */
TEST(destroy__waits_for_acks)
{
	leave_an_event_unread();

	struct rdma_cm_event *event = take_event(client.channel, RDMA_CM_EVENT_ADDR_RESOLVED);

	assert_ok(rdma_resolve_route(client.id, 1));

	pthread_t destroyer = start(destroy_id, client.id);

	client.id = NULL;
	while (has_event(client.channel, 0))
		usleep(100);
	expect_no_event(&client);
	assert_int_equal(pthread_tryjoin_np(destroyer, NULL), EBUSY);
	expect_address(rdma_get_peer_addr(event->id), OWN_ADDRESS, 1);
	assert_ok(rdma_ack_cm_event(event));
	finish(destroyer);
}

TEST(destroy__of_a_request_need_not_wait_for_its_event)
{
	dial_listener(NULL);

	struct rdma_cm_event *event = take_event(server.channel, RDMA_CM_EVENT_CONNECT_REQUEST);

	assert_ok(rdma_destroy_id(event->id));
	assert_ok(rdma_ack_cm_event(event));
	expect_event(&client, RDMA_CM_EVENT_REJECTED, REJECTED_BY_PROGRAM);
}

TEST(migrate__takes_unread_events_along_in_order)
{
	struct end moved = {.channel = server.channel};

	leave_an_event_unread();
	assert_ok(rdma_resolve_route(client.id, 1));
	assert_ok(rdma_migrate_id(client.id, server.channel));
	assert_false(has_event(client.channel, 0));
	moved.id = client.id;
	expect_event(&moved, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
	expect_event(&moved, RDMA_CM_EVENT_ROUTE_RESOLVED, 0);
}

TEST(migrate__takes_the_unread_requests_of_a_listener_along)
{
	struct rdma_event_channel *old = server.channel;

	dial_listener(NULL);
	assert_true(has_event(old, PATIENCE_MS));
	server.channel = rdma_create_event_channel();
	assert_ok(rdma_migrate_id(listener, server.channel));
	assert_false(has_event(old, 0));
	rdma_destroy_event_channel(old);
	answer();
	assert_ptr_equal(server.id->channel, server.channel);
}

TEST(migrate__makes_an_id_synchronous_and_back)
{
	connect_ends();
	assert_ok(rdma_migrate_id(client.id, NULL));
	assert_fails(rdma_migrate_id(client.id, NULL), EINVAL);
	assert_ok(rdma_disconnect(client.id));
	assert_int_equal(client.id->event->event, RDMA_CM_EVENT_DISCONNECTED);
	assert_ok(rdma_disconnect(client.id));
	assert_ok(rdma_migrate_id(client.id, client.channel));
	assert_null(client.id->event);
	expect_no_event(&client);
}

static int create_endpoint(struct rdma_cm_id **id, int flags, uint16_t port)
{
	struct ibv_qp_init_attr attributes = qp_attributes();
	struct rdma_addrinfo hints = {.ai_flags = flags}, *info;
	char service[8];

	snprintf(service, sizeof(service), "%u", port);
	if (rdma_getaddrinfo(OWN_ADDRESS, service, &hints, &info))
		return -1;

	int result = rdma_create_ep(id, info, NULL, &attributes);

	rdma_freeaddrinfo(info);
	return result;
}

static void listen_synchronously(void)
{
	drop_listener();
	assert_ok(create_endpoint(&listener, RAI_PASSIVE, 0));
	assert_ok(rdma_listen(listener, 0));
}

TEST(endpoint__holds_its_request_and_outlives_its_listener)
{
	assert_fails(rdma_get_request(listener, &server.id), EINVAL);
	listen_synchronously();
	dial_listener(&(struct rdma_conn_param){
		.private_data = "hi", .private_data_len = 3, .retry_count = 7});
	assert_ok(rdma_get_request(listener, &server.id));
	drop_listener();
	assert_string_equal(server.id->event->param.conn.private_data, "hi");
	register_bytes(&server, server.id->pd);
	assert_ok(rdma_accept(server.id, NULL));
	assert_int_equal(server.id->event->event, RDMA_CM_EVENT_ESTABLISHED);
	expect_event(&client, RDMA_CM_EVENT_ESTABLISHED, 0);
	expect_working_connection();
}

static void *get_request(void *unused UNUSED)
{
	struct rdma_cm_id *id;

	return rdma_get_request(listener, &id) ? NULL : id;
}

/* Another thread may destroy it from the moment that the request has come. */
TEST(endpoint__does_not_read_its_listener_after_waiting)
{
	listen_synchronously();

	struct ibv_pd *pd = listener->pd;
	struct ibv_pd *other = ibv_alloc_pd(listener->verbs);
	pthread_t getter = start(get_request, NULL);

	await_readers(1);
	listener->pd = other;
	dial_listener(NULL);
	server.id = finish(getter);
	assert_ptr_equal(server.id->qp->pd, pd);
	assert_int_equal(ibv_dealloc_pd(other), 0);
}

static void *refuse_one(void *unused UNUSED)
{
	struct rdma_cm_id *id;

	if (!rdma_get_request(listener, &id)) {
		rdma_reject(id, "no", 3);
		rdma_destroy_ep(id);
	}
	return NULL;
}

TEST(endpoint__has_errno_for_a_rejection_and_for_no_route)
{
	listen_synchronously();
	assert_ok(create_endpoint(&client.id, 0, port_of(listener)));

	pthread_t refuser = start(refuse_one, NULL);

	assert_fails(rdma_connect(client.id, NULL), ECONNREFUSED);
	finish(refuser);
	assert_string_equal(client.id->event->param.conn.private_data, "no");
	server.id = new_id(NULL);
	assert_fails(rdma_resolve_addr(server.id, NULL, at("203.0.113.1", 1), 1), ENETUNREACH);
}

/* Says a byte in private data, and gets it back in a Send. */
static bool call_once(uint8_t byte)
{
	struct rdma_conn_param parameters = {
		.private_data = &byte, .private_data_len = 1, .rnr_retry_count = 7};
	struct rdma_cm_id *id;
	struct ibv_wc completion;
	uint8_t echo = 0;

	if (create_endpoint(&id, 0, port_of(listener)))
		return false;

	struct ibv_mr *mr = rdma_reg_msgs(id, &echo, 1);
	bool has_worked = mr && !rdma_post_recv(id, NULL, &echo, 1, mr) &&
			  !rdma_connect(id, &parameters) &&
			  rdma_get_recv_comp(id, &completion) == 1 && !completion.status &&
			  echo == byte && !rdma_disconnect(id);

	rdma_destroy_ep(id);
	return mr && !rdma_dereg_mr(mr) && has_worked;
}

static bool serve_once(void)
{
	struct rdma_cm_id *id;
	struct ibv_wc completion;

	if (rdma_get_request(listener, &id))
		return false;

	uint8_t byte = *(const uint8_t *)id->event->param.conn.private_data;
	bool has_worked = !rdma_accept(id, NULL) &&
			  !rdma_post_send(id, NULL, &byte, 1, NULL, IBV_SEND_INLINE) &&
			  rdma_get_send_comp(id, &completion) == 1 && !completion.status &&
			  !rdma_disconnect(id);

	rdma_destroy_ep(id);
	return has_worked;
}

struct worker {
	pthread_t thread;
	uint8_t first_byte; /* zero for a server */
	int successes;
};

static void *work(void *argument)
{
	struct worker *worker = argument;

	for (int i = 0; i < ROUNDS; i++)
		worker->successes += worker->first_byte
					     ? call_once((uint8_t)(worker->first_byte + i))
					     : serve_once();
	return NULL;
}

TEST(threads__connect_and_serve_at_once)
{
	struct worker workers[2 * THREADS] = {0};

	listen_synchronously();
	for (size_t i = 0; i < ARRAY_LENGTH(workers); i++) {
		workers[i].first_byte = (uint8_t)(i % 2 ? i * ROUNDS : 0);
		workers[i].thread = start(work, &workers[i]);
	}
	for (size_t i = 0; i < ARRAY_LENGTH(workers); i++)
		finish(workers[i].thread);
	for (size_t i = 0; i < ARRAY_LENGTH(workers); i++)
		assert_int_equal(workers[i].successes, ROUNDS);
}
