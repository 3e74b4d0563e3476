#include "fixture.h"

#include <arpa/inet.h>
#include <dirent.h>
#include <glob.h>
#include <jansson.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "mroce/mroce.h"

#define LONGEST_INFINIBAND_DATA 196

struct end client;
struct end server;
struct rdma_cm_id *listener;
bool is_daemon_doomed;

static size_t descriptors_before;
static int real_errors;

void check_result(int result, int code, const char *file, int line)
{
	_assert_string_equal(strerror(result ? errno : 0), strerror(code), file, line);
	_assert_true(result == (code ? -1 : 0), "the result is 0 or -1", file, line);
}

/* But for those of libmroce's memory, which it keeps for later. */
static size_t count_descriptors(void)
{
	DIR *folder = opendir("/proc/self/fd");
	size_t count = 0;

	if (!folder)
		abort();
	for (const struct dirent *entry; (entry = readdir(folder));) {
		char target[64] = "";

		if (readlinkat(dirfd(folder), entry->d_name, target, sizeof(target) - 1) > 0)
			count += !strstr(target, "bpf-map") && !strstr(target, "memfd:");
	}
	closedir(folder);
	return count;
}

static json_int_t count_daemon_objects(void)
{
	struct mroce_context *context;
	json_int_t listeners = 0, qps = 0;
	char *text;

	assert_int_equal(mroce_context_open(NULL, &context), 0);
	assert_int_equal(mroce_context_stats(context, NULL, &text), 0);
	mroce_context_close(context);

	json_t *stats = json_loads(text, 0, NULL);

	assert_int_equal(json_unpack(stats, "{s:{s:I, s:I}}", "in_use", "listeners", &listeners,
				     "qps", &qps),
			 0);
	json_decref(stats);
	free(text);
	return listeners + qps;
}

void open_ends(void)
{
	rdma_free_devices(rdma_get_devices(NULL));
	descriptors_before = count_descriptors();
	client = (struct end){.channel = rdma_create_event_channel()};
	server = (struct end){.channel = rdma_create_event_channel()};
	assert_non_null(client.channel);
	assert_non_null(server.channel);
	assert_ok(rdma_create_id(server.channel, &listener, &listener, RDMA_PS_TCP));
	assert_ok(rdma_bind_addr(listener, at("::", 0)));
	assert_ok(rdma_listen(listener, 0));
}

void drop_id(struct end *end)
{
	if (end->id)
		rdma_destroy_ep(end->id);
	if (end->mr)
		assert_ok(rdma_dereg_mr(end->mr));
	end->id = NULL;
	end->mr = NULL;
}

void drop_listener(void)
{
	if (listener)
		assert_ok(rdma_destroy_id(listener));
	listener = NULL;
}

void close_ends(void)
{
	uint64_t deadline = clock_deadline(PATIENCE_MS);

	drop_id(&client);
	drop_id(&server);
	drop_listener();
	assert_false(has_event(client.channel, 0));
	assert_false(has_event(server.channel, 0));
	rdma_destroy_event_channel(client.channel);
	rdma_destroy_event_channel(server.channel);
	if (is_daemon_doomed)
		return;
	assert_int_equal(count_descriptors(), descriptors_before);
	/* What a child had goes a little after the child. */
	while (count_daemon_objects() && clock_now() < deadline)
		usleep(1000);
	assert_int_equal(count_daemon_objects(), 0);
}

struct sockaddr *at(const char *host, uint16_t port)
{
	static union socket_address addresses[4];
	static size_t turn;
	union socket_address *address = &addresses[turn++ % ARRAY_LENGTH(addresses)];

	address->v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port)};
	if (inet_pton(AF_INET, host, &address->v4.sin_addr))
		return &address->any;
	address->v6 = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = htons(port)};
	assert_true(inet_pton(AF_INET6, host, &address->v6.sin6_addr));
	return &address->any;
}

uint16_t port_of(struct rdma_cm_id *id)
{
	return ntohs(rdma_get_src_port(id));
}

void expect_address(const struct sockaddr *address, const char *host, uint16_t port)
{
	struct mrc_address ip = address_from_socket(address);

	assert_int_equal(address->sa_family, strchr(host, ':') ? AF_INET6 : AF_INET);
	assert_string_equal(address_format(&ip).text, host);
	assert_int_equal(ntohs(((const struct sockaddr_in *)address)->sin_port), port);
}

bool has_event(const struct rdma_event_channel *channel, int timeout_ms)
{
	return poll(&(struct pollfd){.fd = channel->fd, .events = POLLIN}, 1, timeout_ms) == 1;
}

static void expect_type(const struct rdma_cm_event *event, enum rdma_cm_event_type type)
{
	assert_string_equal(rdma_event_str(event->event), rdma_event_str(type));
}

static struct rdma_cm_event *take_any(struct rdma_event_channel *channel)
{
	struct rdma_cm_event *event;

	assert_true(has_event(channel, PATIENCE_MS));
	assert_ok(rdma_get_cm_event(channel, &event));
	return event;
}

struct rdma_cm_event *take_event(struct rdma_event_channel *channel, enum rdma_cm_event_type type)
{
	struct rdma_cm_event *event = take_any(channel);

	expect_type(event, type);
	return event;
}

/* It is acknowledged before it is judged, or a failure would hold up destroying the id. */
static struct seen see(struct rdma_event_channel *channel, enum rdma_cm_event_type type, int status)
{
	struct rdma_cm_event *event = take_any(channel);
	const struct rdma_conn_param *parameters = &event->param.conn;
	struct seen seen = {.event = *event};

	if (parameters->private_data)
		memcpy(seen.private_data, parameters->private_data,
		       MAX(parameters->private_data_len, LONGEST_INFINIBAND_DATA));
	assert_ok(rdma_ack_cm_event(event));
	expect_type(&seen.event, type);
	assert_int_equal(seen.event.status, status);
	return seen;
}

struct seen expect_event(const struct end *end, enum rdma_cm_event_type type, int status)
{
	struct seen seen = see(end->channel, type, status);

	assert_ptr_equal(seen.event.id, end->id);
	assert_null(seen.event.listen_id);
	return seen;
}

struct rdma_cm_id *call_without_qp(struct rdma_event_channel *channel, const char *host,
				   uint16_t port)
{
	struct rdma_cm_id *id = new_id(NULL);

	assert_ok(rdma_resolve_addr(id, NULL, at(host, port), PATIENCE_MS));
	assert_ok(rdma_resolve_route(id, PATIENCE_MS));
	assert_ok(rdma_migrate_id(id, channel));
	assert_ok(rdma_connect(id, &(struct rdma_conn_param){0}));
	return id;
}

void expect_no_event(const struct end *end)
{
	struct rdma_event_channel *channel = rdma_create_event_channel();
	struct rdma_cm_id *target = new_id(channel);

	assert_ok(rdma_listen(target, 0));

	struct rdma_cm_id *probe = call_without_qp(channel, OWN_ADDRESS, port_of(target));

	assert_true(has_event(channel, PATIENCE_MS));
	assert_ok(rdma_destroy_id(probe));
	assert_ok(rdma_destroy_id(target));
	rdma_destroy_event_channel(channel);
	assert_false(has_event(end->channel, 0));
}

struct rdma_cm_id *new_id(struct rdma_event_channel *channel)
{
	struct rdma_cm_id *id;

	assert_ok(rdma_create_id(channel, &id, NULL, RDMA_PS_TCP));
	return id;
}

struct ibv_qp_init_attr qp_attributes(void)
{
	return (struct ibv_qp_init_attr){
		.cap = {QUEUE_DEPTH, QUEUE_DEPTH, 1, 1, 0}, .qp_type = IBV_QPT_RC, .sq_sig_all = 1};
}

void register_bytes(struct end *end, struct ibv_pd *pd)
{
	end->mr = ibv_reg_mr(pd, end->bytes, sizeof(end->bytes),
			     IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
				     IBV_ACCESS_REMOTE_READ);
	assert_non_null(end->mr);
}

void give_qp(struct end *end)
{
	struct ibv_qp_init_attr attributes = qp_attributes();

	assert_ok(rdma_create_qp(end->id, NULL, &attributes));
	register_bytes(end, end->id->pd);
}

void resolve(const char *host, uint16_t port)
{
	drop_id(&client);
	client.id = new_id(client.channel);
	assert_ok(rdma_resolve_addr(client.id, NULL, at(host, port), PATIENCE_MS));
	expect_event(&client, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
	assert_ok(rdma_resolve_route(client.id, PATIENCE_MS));
	expect_event(&client, RDMA_CM_EVENT_ROUTE_RESOLVED, 0);
}

void dial(const char *host, uint16_t port, struct rdma_conn_param *parameters)
{
	resolve(host, port);
	give_qp(&client);
	assert_ok(rdma_connect(client.id, parameters));
}

void dial_listener(struct rdma_conn_param *parameters)
{
	dial(OWN_ADDRESS, port_of(listener), parameters);
}

struct seen take_request(void)
{
	drop_id(&server);

	struct seen seen = see(server.channel, RDMA_CM_EVENT_CONNECT_REQUEST, 0);

	server.id = seen.event.id;
	return seen;
}

void answer(void)
{
	take_request();
	give_qp(&server);
	assert_ok(rdma_accept(server.id, NULL));
	expect_event(&server, RDMA_CM_EVENT_ESTABLISHED, 0);
}

void connect_ends(void)
{
	drop_id(&server);
	dial_listener(NULL);
	answer();
	expect_event(&client, RDMA_CM_EVENT_ESTABLISHED, 0);
}

pthread_t start(void *(*body)(void *), void *argument)
{
	pthread_t thread;

	assert_int_equal(pthread_create(&thread, NULL, body, argument), 0);
	return thread;
}

void *finish(pthread_t thread)
{
	struct timespec deadline = {.tv_sec = time(NULL) + PATIENCE_MS / 1000};
	void *result;

	assert_int_equal(pthread_timedjoin_np(thread, &result, &deadline), 0);
	return result;
}

/* This thread is one of them, as it reads its own entry. */
static size_t count_readers(void)
{
	size_t count = 0;
	glob_t paths;

	assert_int_equal(glob("/proc/self/task/*/syscall", 0, NULL, &paths), 0);
	for (size_t i = 0; i < paths.gl_pathc; i++) {
		FILE *file = fopen(paths.gl_pathv[i], "r");
		char text[16], *end;

		if (!file)
			continue;
		if (fgets(text, sizeof(text), file))
			count += strtol(text, &end, 10) == SYS_read && end != text;
		fclose(file);
	}
	globfree(&paths);
	return count;
}

void await_readers(size_t count)
{
	uint64_t deadline = clock_deadline(PATIENCE_MS);

	while (count_readers() != count + 1) {
		assert_true(clock_now() < deadline);
		usleep(1000);
	}
}

void capture_errors(void)
{
	int fd = memfd_create("errors", 0);

	real_errors = dup(STDERR_FILENO);
	assert_int_equal(dup2(fd, STDERR_FILENO), STDERR_FILENO);
	close(fd);
}

void expect_error_line(const char *part)
{
	char text[1024] = "";
	ssize_t length = pread(STDERR_FILENO, text, sizeof(text) - 1, 0);

	dup2(real_errors, STDERR_FILENO);
	close(real_errors);
	assert_string_equal(strstr(text, part) ? part : text, part);
	assert_ptr_equal(strchr(text, '\n'), text + length - 1);
}

struct ibv_qp_attr query_qp(struct ibv_qp *qp)
{
	struct ibv_qp_attr attributes;

	assert_int_equal(ibv_query_qp(qp, &attributes, IBV_QP_STATE, &(struct ibv_qp_init_attr){0}),
			 0);
	return attributes;
}

void post_receive(struct end *end)
{
	assert_ok(rdma_post_recv(end->id, NULL, end->bytes, sizeof(end->bytes), end->mr));
}

struct ibv_wc expect_completion(struct ibv_cq *cq, enum ibv_wc_status status)
{
	uint64_t deadline = clock_deadline(PATIENCE_MS);
	struct ibv_wc completion;
	int count;

	while (!(count = ibv_poll_cq(cq, 1, &completion)) && clock_now() < deadline)
		usleep(100);
	assert_int_equal(count, 1);
	assert_string_equal(ibv_wc_status_str(completion.status), ibv_wc_status_str(status));
	return completion;
}

void send_text(struct end *end, const char *text)
{
	memcpy(end->bytes, text, strlen(text) + 1);
	assert_ok(rdma_post_send(end->id, NULL, end->bytes, strlen(text) + 1, end->mr, 0));
	expect_completion(end->id->send_cq, IBV_WC_SUCCESS);
}

void expect_text(struct end *end, const char *text)
{
	assert_int_equal(expect_completion(end->id->recv_cq, IBV_WC_SUCCESS).byte_len,
			 strlen(text) + 1);
	assert_string_equal(end->bytes, text);
}

void expect_working_connection(void)
{
	post_receive(&server);
	send_text(&client, "there");
	expect_text(&server, "there");
	post_receive(&client);
	send_text(&server, "and back");
	expect_text(&client, "and back");
}

pid_t spawn(void (*body)(void))
{
	pid_t child = fork();

	assert_true(child >= 0);
	if (child)
		return child;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	setenv("CMOCKA_TEST_ABORT", "1", true);
	body();
	_exit(EXIT_SUCCESS);
}

void expect_success_of(pid_t child)
{
	int status;

	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
}
