/* The daemon as a whole. All but the engine and the worker belong to the control thread. */
#pragma once

#include "daemon/datapath.h"
#include "daemon/engine.h"
#include "daemon/interface.h"
#include "daemon/linger.h"
#include "daemon/lobby.h"
#include "daemon/privilege.h"
#include "daemon/profile.h"
#include "daemon/quota.h"
#include "daemon/trimmer.h"
#include "daemon/vigil.h"
#include "daemon/wiring.h"
#include "io/acceptor.h"
#include "io/ledger.h"
#include "io/maps.h"
#include "io/netlink.h"
#include "io/worker.h"

struct daemon {
	struct settings settings;
	const struct profiles *profiles;
	struct loop loop;
	struct netlink netlink;
	struct interface interfaces[MRC_MAX_PORTS];
	uint32_t interface_count;
	uint32_t parent_count; /* see daemon/vlans.h */
	enum wiring wiring;
	struct datapath datapath;
	struct maps maps;
	struct engine engine;
	struct worker worker;
	struct ledger ledger; /* the worker's */

	const char *socket_path; /* NULL until this daemon has bound it */
	gid_t socket_group;
	struct acceptor client_acceptor;
	struct watch signal_watch;
	struct watch report_watch;
	struct watch notice_watch;
	struct watch ethtool_watch;
	struct alarm attachment_check;
	uint64_t timeouts_checked; /* the counter, as neighbours_check() last saw it */

	LIST_HEAD(, client) clients;
	LIST_HEAD(, connection) connections;
	LIST_HEAD(, listener) listeners;
	LIST_HEAD(, path) paths;
	struct vigil_list vigils;
	struct lingering lingering;
	LIST_HEAD(, husk) husks;
	struct lobby lobby;
	struct quotas quotas;
	struct client *capture_reader; /* or NULL */
	struct trimmer trimmer;
	uint32_t region_count;
	uint64_t memory_bytes;
	uint32_t removals_waiting; /* for the worker; with atomics */
	uint64_t last_id;
	struct ids domains;
	struct ids piece_slots;
	struct ids cq_indices;
	struct ids qp_indices;
	struct ids srq_indices;
	struct ids tag_indices;
	uint16_t entropy;
	uint32_t port_seed;

	bool is_stopping;
	int error; /* why, if not by a signal */
};

struct daemon_options {
	struct profiles *profiles; /* with the daemon's own settings */
	enum datapath_kind datapath;
	struct modes modes;
	enum wiring wiring;
	const char *ifnames[MRC_MAX_PORTS];
	uint32_t ifname_count;
	const char *socket_path;
	const char *socket_group; /* or NULL */
	const char *user;	  /* or NULL */
	const char *object_path;
	cpu_set_t engine_cpus;
	bool keeps_privileges; /* for a caller that has other work to do */
};

/* Serves until SIGTERM or SIGINT, then leaves everything as it was found. */
int daemon_run(const struct daemon_options *options);

/* Its first part, for a caller that turns the loop by itself. `daemon` must be all zeros. */
int daemon_open(struct daemon *daemon, const struct daemon_options *options);

/* Ends daemon_run() with an error, whose message has been set. */
void daemon_abort(struct daemon *daemon, int error);

/* A number that nobody can guess. */
uint32_t daemon_random(void);
