#include "fixture.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"

enum lab lab;
uint32_t number_bits;
struct end client;
struct end server;
struct mroce_listener *listener;
char silent_address[64];

void check_result(int result, int expected, const char *file, int line)
{
	if (result != expected && result < 0)
		_assert_string_equal(mroce_error_message(),
				     expected < 0 ? strerror(-expected) : "success", file, line);
	_assert_int_equal((uintmax_t)result, (uintmax_t)expected, file, line);
	if (result < 0)
		_assert_true(*mroce_error_message() && !strchr(mroce_error_message(), '\n'),
			     "the message is one line", file, line);
}

struct mroce_context *open_context(const struct end *end)
{
	struct mroce_context *context;

	assert_ok(mroce_context_open(
		MROCE_OPTIONS(mroce_context_options, .socket_path = end->socket), &context));
	return context;
}

struct mroce_mr *new_region(struct mroce_context *context, size_t length, uint64_t access)
{
	struct mroce_mr *mr;

	assert_ok(mroce_mr_alloc(context, length, MROCE_OPTIONS(mroce_mr_options, .access = access),
				 &mr));
	return mr;
}

struct mroce_mr *register_range(const struct end *end, void *address, size_t length,
				uint64_t access)
{
	struct mroce_mr *mr;

	assert_ok(mroce_mr_register(end->context, address, length,
				    MROCE_OPTIONS(mroce_mr_options, .access = access), &mr));
	return mr;
}

void renew_cq(struct end *end, uint32_t depth, uint32_t flags)
{
	assert_ok(mroce_cq_create(end->context,
				  MROCE_OPTIONS(mroce_cq_options, .depth = depth, .flags = flags),
				  &end->cq));
}

void renew_qp(struct end *end, struct mroce_qp_options options)
{
	options.size = sizeof(options);
	options.send_cq = end->cq;
	options.user = end;
	if (!options.number_bits)
		options.number_bits = number_bits;
	options.send_depth = options.send_depth ? options.send_depth : QUEUE_DEPTH;
	options.receive_depth = options.receive_depth ? options.receive_depth : QUEUE_DEPTH;
	assert_ok(mroce_qp_create(end->context, &options, &end->qp));
}

void renew_qps(void)
{
	renew_qp(&client, (struct mroce_qp_options){0});
	renew_qp(&server, (struct mroce_qp_options){0});
}

static void open_end(struct end *end)
{
	end->context = open_context(end);
	end->mr = new_region(end->context, REGION_BYTES, REMOTE_RIGHTS);
	end->bytes = mroce_mr_address(end->mr);
	renew_cq(end, 0, 0);
}

void open_ends(void)
{
	open_end(&client);
	open_end(&server);
	/* A prime period, so that a packet in the wrong place shows. */
	for (size_t i = 0; i < REGION_BYTES; i++)
		client.bytes[i] = (uint8_t)(i % 251 + 1);
	assert_ok(mroce_listener_create(server.context, 0,
					MROCE_OPTIONS(mroce_listener_options, .user = &listener),
					&listener));
	renew_qps();
	connect_qps();
}

static void close_end(struct end *end)
{
	struct end observer = {.context = open_context(end)};

	mroce_context_close(end->context);
	end->context = NULL;
	if (lab != SHARED) {
		await_statistic(&observer, "in_use", "clients", 1, 1);
		assert_int_equal(statistic(&observer, "in_use", "qps"), 0);
		assert_int_equal(statistic(&observer, "in_use", "regions"), 0);
		await_statistic(&observer, "in_use", "memory_bytes", 0, 0);
	}
	await_user_statistic(&observer, geteuid(), "contexts", 1);
	await_user_statistic(&observer, geteuid(), "memory_bytes", 0);
	mroce_context_close(observer.context);
}

void close_ends(void)
{
	close_end(&client);
	close_end(&server);
}

struct mroce_qp_info query(const struct end *end)
{
	struct mroce_qp_info info = {.size = sizeof(info)};

	assert_ok(mroce_qp_query(end->qp, &info));
	return info;
}

json_t *read_stats(const struct end *end)
{
	char *text;

	assert_ok(mroce_context_stats(end->context, NULL, &text));

	json_t *stats = json_loads(text, 0, NULL);

	free(text);
	return stats;
}

const json_t *own_qp(const json_t *stats, const struct end *end)
{
	const json_t *qp;
	size_t i;

	json_array_foreach(json_object_get(stats, "qps"), i, qp) {
		if (json_integer_value(json_object_get(qp, "number")) == mroce_qp_number(end->qp))
			return qp;
	}
	fail_msg("the statistics lack the QP");
	return NULL;
}

uint64_t statistic(const struct end *end, const char *group, const char *name)
{
	json_t *stats = read_stats(end);
	json_int_t value = 0;

	assert_int_equal(json_unpack(stats, "{s:{s:I}}", group, name, &value), 0);
	json_decref(stats);
	return (uint64_t)value;
}

void await_statistic(const struct end *end, const char *group, const char *name, uint64_t low,
		     uint64_t high)
{
	uint64_t deadline = clock_deadline(PATIENCE_MS);
	uint64_t value;

	while (((value = statistic(end, group, name)) < low || value > high) &&
	       clock_now() < deadline)
		usleep(1000);
	assert_in_range(value, low, high);
}

uint64_t user_statistic(const struct end *end, uid_t uid, const char *name)
{
	json_t *stats = read_stats(end);
	json_int_t value = 0;
	json_t *user;
	size_t i;

	json_array_foreach(json_object_get(stats, "users"), i, user) {
		if (json_integer_value(json_object_get(user, "uid")) == uid)
			assert_int_equal(json_unpack(user, "{s:{s:I}}", "in_use", name, &value), 0);
	}
	json_decref(stats);
	return (uint64_t)value;
}

void await_user_statistic(const struct end *end, uid_t uid, const char *name, uint64_t expected)
{
	uint64_t deadline = clock_deadline(PATIENCE_MS);
	uint64_t value;

	while ((value = user_statistic(end, uid, name)) != expected && clock_now() < deadline)
		usleep(1000);
	assert_int_equal(value, expected);
}

uint64_t counter(const struct end *end, const char *name)
{
	return statistic(end, "counters", name);
}

void await_counter(const struct end *end, const char *name, uint64_t before, uint64_t amount)
{
	await_statistic(end, "counters", name, before + amount, UINT64_MAX);
}

bool uses_xdp(const struct end *end)
{
	json_t *stats = read_stats(end);
	const char *datapath = "";

	assert_int_equal(json_unpack(stats, "{s:s}", "datapath", &datapath), 0);

	bool is_xdp = !strcmp(datapath, "xdp");

	json_decref(stats);
	return is_xdp;
}

static void *run_dial(void *argument)
{
	struct dial *dial = argument;

	dial->result = mroce_qp_connect(dial->qp, server.address, dial->port, &dial->options,
					&dial->answer);
	return NULL;
}

struct dial *dial_start(const struct mroce_listener *to, struct mroce_connect_options options)
{
	/* Not on the stack, which a failed assertion would take from under the thread. */
	struct dial *dial = malloc(sizeof(*dial));

	if (!dial)
		abort();
	options.size = sizeof(options);
	*dial = (struct dial){.qp = client.qp, .port = mroce_listener_port(to), .options = options};
	assert_int_equal(pthread_create(&dial->thread, NULL, run_dial, dial), 0);
	return dial;
}

int dial_finish(struct dial *dial, struct mroce_private_data *answer)
{
	pthread_join(dial->thread, NULL);

	int result = dial->result;

	if (answer)
		*answer = dial->answer;
	free(dial);
	return result;
}

void connect_qps(void)
{
	struct dial *dial = dial_start(listener, (struct mroce_connect_options){0});
	struct mroce_event event = expect_event(&server, MROCE_EVENT_CONNECT_REQUEST);

	assert_ok(mroce_qp_accept(server.qp, event.request, NULL));
	assert_int_equal(dial_finish(dial, NULL), 0);
}

void reconnect(struct mroce_qp_options at_client, struct mroce_qp_options at_server)
{
	renew_qp(&client, at_client);
	renew_qp(&server, at_server);
	connect_qps();
}

struct mroce_event expect_event(const struct end *end, enum mroce_event_type type)
{
	struct mroce_event event = {.size = sizeof(event)};

	assert_returns(mroce_event_wait(end->context, &event, PATIENCE_MS), 1);
	if (event.type != type)
		assert_string_equal(event.message, "an event of another type");
	assert_true(event.message[0]);
	if (type != MROCE_EVENT_CONNECT_REQUEST && type != MROCE_EVENT_REQUEST_WITHDRAWN &&
	    type != MROCE_EVENT_CQ_OVERFLOW) {
		assert_ptr_equal(event.qp, end->qp);
		assert_ptr_equal(event.user, end);
	}
	return event;
}

void expect_no_event(const struct end *end)
{
	struct mroce_event event = {.size = sizeof(event)};

	assert_returns(mroce_event_wait(end->context, &event, 0), 0);
}

struct mroce_send_request request_for(uint64_t id, enum mroce_opcode opcode, size_t offset,
				      uint32_t length)
{
	return (struct mroce_send_request){
		.id = id,
		.opcode = opcode,
		.buffer = mroce_mr_buffer(client.mr, offset, length),
		.remote_address = (uintptr_t)server.bytes + offset,
		.remote_key = mroce_mr_key(server.mr),
	};
}

void post(struct mroce_send_request request)
{
	assert_returns(mroce_qp_post_send(client.qp, &request, 1), 1);
}

void post_all(const struct mroce_send_request *requests, uint32_t count)
{
	assert_returns(mroce_qp_post_send(client.qp, requests, count), (int)count);
}

void post_receive(const struct end *end, uint64_t id, size_t offset, uint32_t length)
{
	struct mroce_receive_request request = {.id = id,
						.buffer = mroce_mr_buffer(end->mr, offset, length)};

	assert_returns(mroce_qp_post_receive(end->qp, &request, 1), 1);
}

struct mroce_completion next_completion(struct mroce_cq *cq)
{
	struct mroce_completion completion;

	assert_returns(mroce_cq_wait(cq, &completion, 1, PATIENCE_MS), 1);
	return completion;
}

struct mroce_completion expect_completion(const struct end *end, uint64_t id,
					  enum mroce_status status)
{
	struct mroce_completion completion = next_completion(end->cq);

	assert_int_equal(completion.id, id);
	assert_string_equal(mroce_status_message(completion.status), mroce_status_message(status));
	assert_int_equal(completion.qp_number, mroce_qp_number(end->qp));
	if (status)
		assert_int_equal(completion.length, 0);
	return completion;
}

void expect_no_completion(const struct end *end)
{
	struct mroce_completion completion;

	assert_returns(mroce_cq_poll(end->cq, &completion, 1), 0);
}

struct mroce_completion complete(struct mroce_send_request request)
{
	post(request);
	return expect_completion(&client, request.id, MROCE_STATUS_SUCCESS);
}

void await_refusals(void)
{
	await_counter(&server, "brnrs_sent", counter(&server, "brnrs_sent"), 5);
}

void expect_working_connection(void)
{
	const uint32_t length = 100;
	const size_t offset = REGION_BYTES - length;

	memset(server.bytes + offset, 0, length);
	post_receive(&server, UINT64_MAX, offset, length);
	post(request_for(UINT64_MAX, MROCE_OP_SEND, offset, length));
	expect_completion(&client, UINT64_MAX, MROCE_STATUS_SUCCESS);
	expect_completion(&server, UINT64_MAX, MROCE_STATUS_SUCCESS);
	assert_arrived(offset, length);
}

size_t leading_zeros(const void *bytes, size_t length)
{
	size_t count = 0;

	while (count < length && !((const uint8_t *)bytes)[count])
		count++;
	return count;
}
