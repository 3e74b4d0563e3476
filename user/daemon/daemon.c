/* Bringing the daemon's parts up in order, and down in the reverse. */
#include "daemon/daemon.h"

#include <linux/capability.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/error.h"
#include "base/log.h"
#include "daemon/connection.h"
#include "daemon/cq.h"
#include "daemon/qp.h"
#include "daemon/server.h"

#define CLAIM_TRIES 3
/* One for each connection and path, and a few more. */
#define MAX_ALARMS (2 * MRC_MAX_QPS + MAX_LOOSE_CONNECTIONS + 8)

uint32_t daemon_random(void)
{
	return arc4random();
}

void daemon_abort(struct daemon *daemon, int error)
{
	daemon->error = error;
	daemon->is_stopping = true;
}

static int check_privilege(void)
{
	struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};

	syscall(SYS_capget, &header, sets);

	uint64_t held = (uint64_t)sets[1].effective << 32 | sets[0].effective;
	uint64_t needed = mrc_bit(CAP_SYS_ADMIN) | mrc_bit(CAP_NET_ADMIN) | mrc_bit(CAP_NET_RAW);

	if ((held & needed) != needed)
		return FAIL(EPERM,
			    "loading XDP needs CAP_SYS_ADMIN, CAP_NET_ADMIN and CAP_NET_RAW; "
			    "run mroced as root");
	return 0;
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
	daemon->signal_watch = (struct watch){signalfd(-1, &signals, SFD_CLOEXEC), on_signal};
	return loop_add(&daemon->loop, &daemon->signal_watch, EPOLLIN);
}

static void on_report(struct watch *watch, uint32_t events UNUSED)
{
	struct daemon *daemon = CONTAINER_OF(watch, struct daemon, report_watch);

	eventfd_clear(watch->fd);
	mrc_pending_drain(&daemon->engine.reports.qps, qp_on_report, daemon);
	mrc_pending_drain(&daemon->engine.reports.cqs, cq_on_report, daemon);
}

/* The program that is found may belong to a daemon that is just ending, and go with it. */
static int claim_interface(struct daemon *daemon, const char *object_path)
{
	const struct interface *interface = &daemon->interface;
	struct program *program = &daemon->program;
	int error = program_find_or_load(program, interface->name, interface->index, object_path);

	if (!error)
		error = program_attach(program, interface->name, interface->index);
	if (!error)
		error = port_open(&daemon->port, interface->name, interface->link.mtu,
				  program->is_generic);
	return error ? error : program_check_attached(program, interface->name, interface->index);
}

/* Binding the queues comes before the wipe: it fails if another daemon is using these maps. */
static int open_datapath(struct daemon *daemon, const struct daemon_options *options)
{
	int error = claim_interface(daemon, options->object_path);

	for (uint32_t tries = 1; error == -EAGAIN && tries < CLAIM_TRIES; tries++) {
		port_close(&daemon->port);
		program_close(&daemon->program);
		error = claim_interface(daemon, options->object_path);
	}
	if (!error)
		error = maps_open(&daemon->maps, &daemon->program);
	if (error)
		return error;
	daemon->has_adopted_maps = !daemon->program.object;
	if (daemon->has_adopted_maps)
		maps_wipe(&daemon->maps);
	return port_register(&daemon->port, daemon->maps.fd[MAP_SOCKETS], 0);
}

static int start_threads(struct daemon *daemon)
{
	int error = engine_start(&daemon->engine, &daemon->settings, &daemon->maps.tables,
				 &daemon->port, daemon->maps.fd[MAP_WAKE]);

	if (error)
		return error;
	daemon->report_watch = (struct watch){daemon->engine.report_fd, on_report};
	error = loop_add(&daemon->loop, &daemon->report_watch, EPOLLIN);
	return error ? error : worker_start(&daemon->worker, &daemon->loop);
}

static void enable_xdp(struct daemon *daemon)
{
	const struct settings *settings = &daemon->settings;

	*daemon->maps.tables.config = (struct mrc_config){
		.udp_port = (uint16_t)settings->port,
		.ack_traffic_class = (uint8_t)(settings->ack_dscp << 2),
		.rnr_backoff = (uint8_t)settings->rnr_backoff,
		.receive_in_daemon = (uint8_t)settings->receive_in_daemon,
	};
}

static int start(struct daemon *daemon, const struct daemon_options *options)
{
	int error = loop_open(&daemon->loop, MAX_ALARMS);

	error = error ? error : watch_signals(daemon);
	error = error ? error : netlink_open(&daemon->netlink);
	error = error ? error : interface_find(daemon, options->ifname);
	error = error ? error : check_privilege();
	error = error ? error : open_datapath(daemon, options);
	error = error ? error : start_threads(daemon);
	error = error ? error : connections_listen(daemon);
	error = error ? error : server_check_path(options->socket_path);
	error = error ? error : interface_follow(daemon);
	if (error)
		return error;
	enable_xdp(daemon);
	/* Last, so that a script can take the socket's appearance to mean that all is ready. */
	return server_open(daemon, options->socket_path);
}

static void stop(struct daemon *daemon)
{
	server_close(daemon);
	connections_close(daemon);
	worker_stop(&daemon->worker);
	ledger_free(&daemon->ledger);
	engine_stop(&daemon->engine);
	/* An adopted program outlives the daemon, and would keep its clients' memory. */
	if (daemon->has_adopted_maps)
		maps_wipe(&daemon->maps);
	/* The queues go last: a successor that gets them then sees whether the program stayed. */
	maps_close(&daemon->maps);
	program_close(&daemon->program);
	port_close(&daemon->port);
	netlink_close(&daemon->netlink);
	loop_remove(&daemon->loop, &daemon->signal_watch);
	loop_close(&daemon->loop);
}

static void announce(struct daemon *daemon)
{
	struct mtu_choice mtu = interface_mtu(daemon, 4);

	log_line("ready on %s and %s: %s XDP (%s), AF_XDP in %s mode on %u queue%s, QP MTU up to "
		 "%u (%s)",
		 daemon->interface.name, daemon->socket_path,
		 daemon->program.is_generic ? "generic" : "native",
		 daemon->program.object ? daemon->program.mode_reason : "adopted",
		 port_is_zero_copy(&daemon->port) ? "zero-copy" : "copy", daemon->port.queue_count,
		 daemon->port.queue_count == 1 ? "" : "s", mtu.mtu, mtu.reason);
}

static int serve(struct daemon *daemon)
{
	announce(daemon);
	while (!daemon->is_stopping) {
		int error = loop_run_once(&daemon->loop);

		if (error)
			return error;
	}
	return daemon->error;
}

int daemon_run(const struct daemon_options *options)
{
	struct daemon *daemon = calloc(1, sizeof(*daemon));
	char cause[MRC_MESSAGE_BYTES * 2];

	if (!daemon)
		return FAIL(ENOMEM, "out of memory");
	daemon->settings = options->settings;
	if (!daemon->settings.memory_limit)
		daemon->settings.memory_limit = (uint64_t)sysconf(_SC_PHYS_PAGES) *
						(uint64_t)sysconf(_SC_PAGESIZE) / 2 / MIB * MIB;
	daemon->program = PROGRAM_INIT;
	daemon->signal_watch.fd = -1;
	daemon->entropy = (uint16_t)daemon_random();
	raise_descriptor_limit();

	int error = start(daemon, options);

	if (!error)
		error = serve(daemon);
	snprintf(cause, sizeof(cause), "%s", error_message());
	stop(daemon);
	free(daemon);
	return error ? FAIL(-error, "%s", cause) : 0;
}
