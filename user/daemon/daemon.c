/* Bringing the daemon's parts up in order, and down in the reverse. */
#include "daemon/daemon.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/error.h"
#include "base/group.h"
#include "base/log.h"
#include "daemon/capacity.h"
#include "daemon/connection.h"
#include "daemon/cq.h"
#include "daemon/ending.h"
#include "daemon/notify.h"
#include "daemon/ping.h"
#include "daemon/server.h"
#include "proto/ration.h"

#define LOG_PERIOD (10 * SECOND)

/* Four for each QP and connection, one for each echo, path and listening socket, and a few more. */
#define MAX_ALARMS                                                                               \
	(4 * (MRC_MAX_QPS + MAX_CONNECTIONS + MAX_HALF_OPEN) + 2 * (MAX_PINGS + MRC_MAX_PORTS) + \
	 MAX_PATHS + 8)

uint32_t daemon_random(void)
{
	return arc4random();
}

void daemon_abort(struct daemon *daemon, int error)
{
	daemon->error = error;
	daemon->is_stopping = true;
}

/* Each connection and completion queue takes a descriptor. */
static void raise_descriptor_limit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit))
		return;
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
}

static void on_signal(struct watch *watch, uint32_t events UNUSED)
{
	CONTAINER_OF(watch, struct daemon, signal_watch)->is_stopping = true;
}

/* Before any thread starts, so that they all inherit the mask. */
static int watch_signals(struct daemon *daemon)
{
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGHUP);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN); /* a client chooses the size of a memfd */
	daemon->signal_watch = (struct watch){signalfd(-1, &signals, SFD_CLOEXEC), on_signal};
	return loop_add(&daemon->loop, &daemon->signal_watch, EPOLLIN);
}

static void on_report(struct watch *watch, uint32_t events UNUSED)
{
	struct daemon *daemon = CONTAINER_OF(watch, struct daemon, report_watch);
	struct engine_reports *reports = &daemon->engine.reports;

	eventfd_clear(watch->fd);

	uint32_t kinds = mrc_exchange(&reports->kinds, 0);

	mrc_pending_drain(&reports->cqs, cq_on_report, daemon);
	mrc_pending_drain(&reports->tags, ending_on_tag_report, daemon);
	mrc_pending_drain(&reports->qps, ending_on_qp_report, daemon);
	if (kinds & REPORT_PING) {
		legs_take_proofs(daemon);
		pings_deliver(daemon);
	}
	if (kinds & REPORT_SPACE)
		server_resume(daemon);
}

static int start_threads(struct daemon *daemon, const cpu_set_t *cpus)
{
	int error = engine_start(&daemon->engine, &daemon->settings, &daemon->maps, cpus,
				 sending_has_bulk(daemon));

	if (error)
		return error;
	daemon->report_watch = (struct watch){daemon->engine.report_fd, on_report};
	error = loop_add(&daemon->loop, &daemon->report_watch, EPOLLIN);
	return error ? error : worker_start(&daemon->worker, &daemon->loop);
}

static void enable_receiving(struct daemon *daemon)
{
	const struct settings *settings = &daemon->settings;
	struct mrc_qp_index *index = daemon->maps.tables.qp_index;

	arc4random_buf(index->scatter, sizeof(index->scatter));
	*daemon->maps.tables.config = (struct mrc_config){
		.udp_port = (uint16_t)settings->port,
		.ack_traffic_class = (uint8_t)(settings->ack_dscp << 2),
		.hrnr_backoff = (uint8_t)settings->hrnr_backoff,
		.receive_in_daemon = (uint8_t)settings->receive_in_daemon,
		.stray_replies = mrc_ration_of(settings->stray_reply_rate),
	};
}

/* The server makes the socket's folder if that is missing, but no folder above it. */
static int check_socket_folder(const char *path)
{
	char copy[PATH_MAX];

	snprintf(copy, sizeof(copy), "%s", path);

	char *folder = dirname(copy);

	if (access(folder, F_OK) && errno == ENOENT)
		folder = dirname(folder);
	if (!faccessat(AT_FDCWD, folder, W_OK, AT_EACCESS) || (errno != EACCES && errno != EROFS))
		return 0;
	return FAIL(errno,
		    "cannot make the socket %s, since this user may not write to %s; set "
		    "MROCE_SOCKET to a path of your own, for mroced and for its clients",
		    path, folder);
}

/* The last of what takes privilege. A client that comes now is answered once all is ready. */
static int open_to_clients(struct daemon *daemon, const struct daemon_options *options,
			   struct account account)
{
	struct privilege_needs needs = {daemon->datapath.kind == DATAPATH_XDP,
					(uint16_t)daemon->settings.port};
	int error = check_socket_folder(options->socket_path);

	error = error ? error : server_check_path(options->socket_path);
	error = error ? error
		      : server_open(daemon, options->socket_path, account, options->socket_group);
	return error || options->keeps_privileges ? error : privilege_drop(account, needs);
}

static int start(struct daemon *daemon, const struct daemon_options *options)
{
	struct account account;
	int error = loop_open(&daemon->loop, MAX_ALARMS);

	error = error ? error : privilege_find_account(options->user, &account);
	error = error ? error : watch_signals(daemon);
	error = error ? error : netlink_open(&daemon->netlink);
	error = error ? error : interfaces_find(daemon, options->ifnames, options->ifname_count);
	error = error ? error : datapath_open(daemon, options->datapath, options->object_path);
	error = error ? error : open_to_clients(daemon, options, account);
	error = error ? error : start_threads(daemon, &options->engine_cpus);
	if (error)
		return error;
	capacity_divide(daemon);
	enable_receiving(daemon);
	return interfaces_follow(daemon);
}

/* Returns what engine_stop() does. */
static bool stop(struct daemon *daemon)
{
	mrc_store(&daemon->maps.is_closing, true);
	server_close(daemon);
	linger_end_all(daemon);
	pings_close(daemon);
	connections_close(daemon);
	worker_stop(&daemon->worker);
	ledger_free(&daemon->ledger);

	bool has_stopped = engine_stop(&daemon->engine);

	datapath_close(daemon);
	netlink_close(&daemon->netlink);
	loop_remove(&daemon->loop, &daemon->ethtool_watch);
	loop_remove(&daemon->loop, &daemon->signal_watch);
	loop_close(&daemon->loop);
	return has_stopped;
}

static struct datapath_text summarize(struct daemon *daemon, const struct interface *interface)
{
	struct mtu_choice mtu = interface_mtu(interface, 4);
	struct datapath_text out = {"not open yet"};

	if (!port_is_open(&interface->port))
		return out;
	out = datapath_summarize(daemon, interface);

	size_t length = strlen(out.text);

	snprintf(out.text + length, sizeof(out.text) - length, ", QP MTU up to %u (%s)", mtu.mtu,
		 mtu.reason);
	return out;
}

static void announce(struct daemon *daemon)
{
	bool has_several = daemon->interface_count > 1;

	FOR_EACH_INTERFACE(interface, daemon) {
		if (has_several)
			log_line("%s: port %u, %s, %s", interface->name, interface->number,
				 interface_state_name(interface),
				 summarize(daemon, interface).text);
	}
	log_line("ready on %s and %s: datapath %s (%s), %s%s; for group %s, as %s",
		 interface_names(daemon).text, daemon->socket_path,
		 datapath_name(daemon->datapath.kind), daemon->datapath.reason,
		 has_several ? "wiring " : "",
		 has_several ? wiring_name(daemon->wiring)
			     : summarize(daemon, daemon->interfaces).text,
		 group_format(daemon->socket_group).text, privilege_describe().text);
}

static int serve(struct daemon *daemon)
{
	trimmer_start(&daemon->trimmer, &daemon->loop);
	announce(daemon);
	log_set_limit(daemon->settings.log_limit, LOG_PERIOD);
	notify_manager("READY=1");
	while (!daemon->is_stopping) {
		int error = loop_run_once(&daemon->loop);

		if (error)
			return error;
	}
	notify_manager("STOPPING=1");
	return daemon->error;
}

int daemon_open(struct daemon *daemon, const struct daemon_options *options)
{
	daemon->profiles = options->profiles;
	daemon->settings = options->profiles->settings;
	if (!daemon->settings.memory_limit)
		daemon->settings.memory_limit = (uint64_t)sysconf(_SC_PHYS_PAGES) *
						(uint64_t)sysconf(_SC_PAGESIZE) / 2 / MIB * MIB;
	daemon->signal_watch.fd = daemon->ethtool_watch.fd = -1;
	daemon->entropy = (uint16_t)daemon_random();
	daemon->port_seed = daemon_random();
	daemon->wiring = options->wiring;
	daemon->datapath.modes = options->modes;
	linger_init(&daemon->lingering);
	raise_descriptor_limit();
	return start(daemon, options);
}

int daemon_run(const struct daemon_options *options)
{
	struct daemon *daemon = calloc(1, sizeof(*daemon));
	char cause[MRC_MESSAGE_BYTES * 2];

	if (!daemon)
		return FAIL(ENOMEM, "out of memory");

	int error = daemon_open(daemon, options);

	if (!error)
		error = serve(daemon);
	snprintf(cause, sizeof(cause), "%s", error_message());
	log_set_limit(0, 0);
	if (stop(daemon))
		free(daemon);
	return error ? FAIL(-error, "%s", cause) : 0;
}
