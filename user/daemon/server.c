#include "daemon/server.h"

#include <libgen.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "daemon/attach.h"
#include "daemon/capture.h"
#include "daemon/connection.h"
#include "daemon/cq.h"
#include "daemon/door.h"
#include "daemon/drain.h"
#include "daemon/ending.h"
#include "daemon/husk.h"
#include "daemon/listener.h"
#include "daemon/memory.h"
#include "daemon/modify.h"
#include "daemon/ping.h"
#include "daemon/port_info.h"
#include "daemon/qp.h"
#include "daemon/region.h"
#include "daemon/rights.h"
#include "daemon/stats.h"
#include "io/wary.h"

/* Its requests, its events, its doorbell and its ordinary memory. */
#define CONTEXT_DESCRIPTORS 4
#define BLOCKED_AFTER SECOND

static int (*const handlers[MRC_REQUEST_TYPES])(struct call *call) = {
	[MRC_REQUEST_HELLO] = client_hello,
	[MRC_REQUEST_STATS] = stats_report,
	[MRC_REQUEST_PIECE_CREATE] = piece_create,
	[MRC_REQUEST_REGION_CREATE] = region_create,
	[MRC_REQUEST_CQ_CREATE] = cq_create,
	[MRC_REQUEST_QP_CREATE] = qp_create,
	[MRC_REQUEST_LISTENER_CREATE] = listener_create,
	[MRC_REQUEST_DESTROY] = client_destroy_object,
	[MRC_REQUEST_QP_CONNECT] = connection_connect,
	[MRC_REQUEST_QP_ACCEPT] = listener_accept,
	[MRC_REQUEST_QP_CONFIRM] = connection_confirm,
	[MRC_REQUEST_QP_DISCONNECT] = ending_disconnect,
	[MRC_REQUEST_QP_QUERY] = qp_query,
	[MRC_REQUEST_REJECT] = listener_reject,
	[MRC_REQUEST_SPACE_OPEN] = region_open_space,
	[MRC_REQUEST_SRQ_CREATE] = srq_create,
	[MRC_REQUEST_TAG_CREATE] = qp_add_tag,
	[MRC_REQUEST_QP_ATTACH] = attach_qp,
	[MRC_REQUEST_QP_RESET] = qp_reset,
	[MRC_REQUEST_PING] = ping_start,
	[MRC_REQUEST_PORT_DRAIN] = drain_begin,
	[MRC_REQUEST_PORT_ENABLE] = drain_end,
	[MRC_REQUEST_PORT_QUERY] = port_info_query,
	[MRC_REQUEST_PORT_WATCH] = port_info_watch,
	[MRC_REQUEST_PATH_FIND] = port_info_find_path,
	[MRC_REQUEST_QP_CONFIGURE] = modify_settings,
	[MRC_REQUEST_QP_FLUSH] = ending_flush,
	[MRC_REQUEST_TAG_SEQUENCE] = modify_sequence,
	[MRC_REQUEST_TAG_FLUSH] = ending_flush_tag,
	[MRC_REQUEST_TAG_DESTROY] = ending_destroy_tag,
	[MRC_REQUEST_CQ_GROW] = cq_grow,
	[MRC_REQUEST_CAPTURE] = capture_start,
};

static int handle(struct call *call, size_t length)
{
	const struct mrc_request *request = call->request;

	if (length != sizeof(*request) || request->version != MRC_CONTROL_VERSION)
		return FAIL(EPROTO,
			    "libmroce and mroced " MROCE_VERSION " are of different versions; "
			    "restart the one that is older");
	if (request->type >= MRC_REQUEST_TYPES || !handlers[request->type] ||
	    (request->type != MRC_REQUEST_HELLO && !call->client->engine.engine))
		return FAIL(EPROTO, "the daemon did not expect request %u", request->type);
	return handlers[request->type](call);
}

/*
 * A request can give buffers back to the client, so none is served while a copy to its ordinary
 * memory is running. Returns whether none is.
 */
static bool pause_copies(struct client *client, bool is_paused)
{
	struct client_space *space = client->engine.space;

	if (!space || space->fd < 0)
		return true;
	engine_lock(&client->daemon->engine);
	space_pause(&space->core, is_paused);

	bool is_idle = !space->core.is_running;

	engine_unlock(&client->daemon->engine);
	return is_idle;
}

static void set_postponed(struct client *client, bool is_postponed)
{
	client->is_postponed = is_postponed;
	loop_modify(&client->daemon->loop, &client->request_watch, is_postponed ? 0 : EPOLLIN);
}

void server_resume(struct daemon *daemon)
{
	struct client *client;

	LIST_FOREACH(client, &daemon->clients, link) {
		if (client->is_postponed)
			set_postponed(client, false);
	}
}

/* Returns false if the client has ended. Unless `may_serve`, it has hung up. */
static bool serve(struct client *client, bool may_serve)
{
	struct mrc_request request = {0};
	struct call call = {.client = client, .request = &request};
	int fd = client->request_watch.fd;
	ssize_t length = wary_receive(fd, &request, sizeof(request), &call.extras, client->uid);
	bool is_goodbye = length > 0 && request.type == MRC_REQUEST_GOODBYE;
	/* Each stray descriptor costs a thread to close, so a client gets to send only one. */
	bool is_served = may_serve && length > 0 && !is_goodbye &&
			 (call.extras.fd < 0 || request.type == MRC_REQUEST_SPACE_OPEN);

	if (is_served) {
		int error = handle(&call, (size_t)length);

		if (error || !call.is_deferred)
			call_respond(&call, fd, error);
	}
	wary_close_passed(call.extras.fd, client->uid);
	if ((is_served && call.extras.fd < 0) || (length == -EAGAIN && may_serve))
		return true;
	client->has_died = !is_goodbye;
	return false;
}

static void on_request(struct watch *watch, uint32_t events)
{
	struct client *client = CONTAINER_OF(watch, struct client, request_watch);
	bool is_idle = pause_copies(client, true);

	if (!is_idle && !(events & (EPOLLHUP | EPOLLERR)))
		set_postponed(client, true);
	else if (serve(client, is_idle))
		pause_copies(client, false);
	else
		client_close(client);
}

/* Or a user could have thread after thread blocked, until the daemon could start no more. */
static int check_blocked(const struct tenant *user)
{
	uint32_t blocked = wary_count_holds(user->uid, clock_now() - BLOCKED_AFTER);

	if (!blocked || blocked < user_room(user, RESOURCE_CONTEXTS))
		return 0;
	return FAIL(ENOSPC,
		    "%u closed contexts of user %u still block on its memory or files, and count "
		    "against user_context_limit; end what serves those",
		    blocked, user->uid);
}

static int admit(struct daemon *daemon, struct client *client, int fd)
{
	struct ucred peer;
	socklen_t length = sizeof(peer);

	if (setsockopt(fd, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)) ||
	    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &length))
		return FAIL_ERRNO("the daemon cannot tell who is calling");
	client->uid = peer.uid;
	client->pid = peer.pid;
	client->may_attach = rights_allow_by_hand(&daemon->settings, fd, &peer);

	int error = bill_open_for(&client->bill, &daemon->quotas, peer.uid);

	error = error ? error : check_blocked(client->bill.user);
	error = error ? error : bill_charge(&client->bill, RESOURCE_CONTEXTS, 1);
	error = error ? error
		      : bill_charge(&client->bill, RESOURCE_DESCRIPTORS, CONTEXT_DESCRIPTORS);
	if (error)
		bill_close(&client->bill);
	else
		ids_take(&daemon->domains, MAX_CONTEXTS, &client->domain); /* the bill holds one */
	return error;
}

static void on_accept(void *context, int fd)
{
	struct daemon *daemon = context;
	struct client *client = calloc(1, sizeof(*client));
	int error =
		client ? admit(daemon, client, fd) : FAIL(ENOMEM, "the daemon is out of memory");

	if (error) {
		call_respond(&(struct call){0}, fd, error);
		wary_close(fd, client ? client->uid : 0);
		free(client);
		return;
	}
	client->daemon = daemon;
	client->request_watch = (struct watch){fd, on_request};
	client->event_watch.fd = -1;
	client->engine.doorbell_fd = -1;
	TAILQ_INIT(&client->events);
	LIST_INSERT_HEAD(&daemon->clients, client, link);
	if (loop_add(&daemon->loop, &client->request_watch, EPOLLIN))
		client_close(client);
}

static int open_socket(void)
{
	return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

int server_check_path(const char *path)
{
	struct sockaddr_un address;
	struct stat status;
	int error = channel_address(&address, path);

	if (error || lstat(path, &status))
		return error;
	if (!S_ISSOCK(status.st_mode))
		return FAIL(EEXIST, "%s exists and is not a socket; choose another with --socket",
			    path);

	int fd = open_socket();
	bool is_stale =
		connect(fd, (struct sockaddr *)&address, sizeof(address)) && errno == ECONNREFUSED;

	close_fd(&fd);
	if (!is_stale)
		return FAIL(
			EADDRINUSE,
			"another program is serving %s; stop it, or choose another with --socket",
			path);
	unlink(path);
	return 0;
}

/* One that is made here is the owner's, who can then remove the socket. */
static void make_folder(struct sockaddr_un address, struct account owner)
{
	const char *folder = dirname(address.sun_path);
	mode_t mask = umask(0);

	if (!mkdir(folder, 0755) && lchown(folder, owner.uid, owner.gid))
		log_line("cannot give %s to user %u: %m", folder, owner.uid);
	umask(mask);
}

int server_open(struct daemon *daemon, const char *path, struct account owner, const char *group)
{
	struct sockaddr_un address;
	int error = channel_address(&address, path);

	if (error)
		return error;
	make_folder(address, owner);

	int fd = open_socket();

	/* The file gets the socket's mode. */
	if (fd < 0 || fchmod(fd, 0600) || bind(fd, (struct sockaddr *)&address, sizeof(address))) {
		close_fd(&fd);
		return FAIL(errno, "cannot make the socket %s: %m; choose another with --socket",
			    path);
	}
	daemon->socket_path = path;
	error = door_admit(path, owner, group, &daemon->socket_group);
	if (error) {
		close_fd(&fd);
		return error;
	}
	return acceptor_open(&daemon->client_acceptor, &daemon->loop, fd, on_accept, daemon);
}

void server_close(struct daemon *daemon)
{
	if (daemon->socket_path && unlink(daemon->socket_path) && errno != ENOENT)
		log_line("leaving %s for the next daemon to remove: %m", daemon->socket_path);
	acceptor_close(&daemon->client_acceptor);
	for (struct client *client = LIST_FIRST(&daemon->clients), *next; client; client = next) {
		next = LIST_NEXT(client, link);
		client->has_died = true;
		client_close(client);
	}
	husks_close(daemon);
}
