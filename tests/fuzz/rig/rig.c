#include "rig.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/channel.h"
#include "base/error.h"
#include "base/log.h"
#include "daemon/client.h"
#include "daemon/connection.h"
#include "daemon/qp.h"
#include "system.h"

#define START_TIME (1000 * SECOND)
#define MAX_ROUNDS 64
/* Far more events than an input can cause; a loop that stays ready would spin the daemon. */
#define MAX_TURNS 10000
#define MAX_DESCRIPTORS 512

const size_t input_preamble_bytes = 0;

static struct {
	struct daemon daemon;
	struct sockaddr_un address;
	uint32_t descriptors;
	bool is_held;
} rig;

struct daemon *rig_daemon(void)
{
	return &rig.daemon;
}

/* No controller is to be found, so the profiles that have one are unusable. */
static struct profiles *make_profiles(void)
{
	struct profiles *profiles;
	struct config config;

	config_init(&config);
	CHECK(!config_set(&config, "memory_limit=1M") &&
	      !config_set(&config, "spec.prefixes=127.0.0.2"));
	CHECK(!config_set(&config, "spec.rx_flows=4") && !config_set(&config, "spec.max_rto=50ms"));
	CHECK(!profiles_create(&config, "/nonexistent", &profiles));
	config_free(&config);
	return profiles;
}

/* The socket stays reachable through a descriptor, so that a crash leaves no file behind. */
static void open_daemon(void)
{
	static char path[64];
	char folder[] = "/tmp/mroce-fuzz-XXXXXX";
	struct daemon_options options = {.profiles = make_profiles(),
					 .datapath = DATAPATH_UDP,
					 .ifnames = {"lo"},
					 .ifname_count = 1,
					 .socket_path = path,
					 .keeps_privileges = true};

	CHECK(mkdtemp(folder));
	snprintf(path, sizeof(path), "%s/socket", folder);
	if (daemon_open(&rig.daemon, &options)) {
		log_line("%s", error_message());
		rmdir(folder);
		exit(EXIT_FAILURE);
	}
	rig.address.sun_family = AF_UNIX;
	snprintf(rig.address.sun_path, sizeof(rig.address.sun_path), "/proc/self/fd/%d",
		 open(path, O_PATH | O_CLOEXEC));
	CHECK(!unlink(path) && !rmdir(folder));
}

void rig_open(void)
{
	sigset_t signals;

	sandbox_enter();
	sigprocmask(SIG_BLOCK, NULL, &signals);
	fake = (struct system){.now = START_TIME, .drops_threads = true};
	open_daemon();
	fake.drops_threads = false;
	sigprocmask(SIG_SETMASK, &signals, NULL);
	/* It would never end, and with no other thread it has nothing to watch. */
	rig.daemon.engine.copier.has_watchdog = true;
	rig_settle();
}

static uint32_t count_descriptors(void)
{
	static struct pollfd fds[MAX_DESCRIPTORS];
	uint32_t count = 0;

	for (int i = 0; i < MAX_DESCRIPTORS; i++)
		fds[i].fd = i;
	while (poll(fds, MAX_DESCRIPTORS, 0) < 0)
		CHECK(errno == EINTR);
	for (int i = 0; i < MAX_DESCRIPTORS; i++)
		count += !(fds[i].revents & POLLNVAL);
	return count;
}

void rig_begin(void)
{
	fake.now = START_TIME;
	fake.random = 0;
	rig.daemon.last_id = 0;
	rig.daemon.entropy = 0;
	rig.daemon.engine.device.counters = (struct mrc_counters){0};
	rig.descriptors = count_descriptors();
}

int rig_connect(void)
{
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	CHECK(!connect(fd, (struct sockaddr *)&rig.address, sizeof(rig.address)));
	return fd;
}

static bool run_worker(struct worker *worker)
{
	struct job *job = STAILQ_FIRST(&worker->waiting);

	if (!job)
		return false;
	STAILQ_REMOVE_HEAD(&worker->waiting, link);
	job->run(job);
	STAILQ_INSERT_TAIL(&worker->done, job, link);
	eventfd_ring(worker->done_watch.fd);
	return true;
}

static void run_control(void)
{
	uint32_t turns = 0;

	do {
		CHECK(turns++ < MAX_TURNS);
		CHECK(!loop_run_once(&rig.daemon.loop) && !rig.daemon.is_stopping);
	} while (fake.had_event ||
		 (!rig.is_held && (run_worker(&rig.daemon.worker) || system_run_threads())));
}

static bool run_engine(struct engine *engine)
{
	/* Only a user that is thought slow has its copies made by a thread that can be held. */
	memset(engine->copier.slow_until, rig.is_held ? UINT8_MAX : 0,
	       sizeof(engine->copier.slow_until));
	pthread_mutex_lock(&engine->lock);

	bool was_busy = engine_run_round(engine, fake.now) || device_can_transmit(&engine->device);

	if (!TAILQ_EMPTY(&engine->device.busy_spaces))
		was_busy = copier_run_next(&engine->copier);
	pthread_mutex_unlock(&engine->lock);
	return was_busy || engine->reports.qps.groups || engine->reports.tags.groups;
}

static void check_connections(const struct daemon *daemon)
{
	const struct connection *connection;
	uint32_t half_open = 0;

	LIST_FOREACH(connection, &daemon->connections, link) {
		enum connection_state state = connection->state;
		bool is_active = state <= CONNECTION_REQUESTED;
		bool is_joined = state == CONNECTION_ACCEPTED || state == CONNECTION_ESTABLISHED;
		const struct qp *qp = connection->qp;

		CHECK(!qp == !(is_active || is_joined));
		CHECK(!connection->offer == (state != CONNECTION_OFFERED));
		CHECK(!qp || qp->connection == connection);
		CHECK(!qp || qp->state == (is_active ? MROCE_QP_CONNECTING : MROCE_QP_CONNECTED));
		CHECK(!connection->tether.lifeline || state >= CONNECTION_ACCEPTED);
		CHECK(!connection->bill.user == !!connection->caller.source);
		half_open += !connection->bill.user;
	}
	CHECK(half_open == daemon->lobby.count);
}

void rig_settle(void)
{
	run_control();
	for (uint32_t i = 0; i < MAX_ROUNDS && run_engine(&rig.daemon.engine); i++) {
		fake.now += MICROSECOND;
		run_control();
	}
	check_connections(&rig.daemon);
}

void rig_hold(bool is_held)
{
	rig.is_held = is_held;
}

void step_wait(struct input *body)
{
	fake.now += input_time(body);
}

void step_hold(struct input *body)
{
	rig_hold(!(input_byte(body) & 1));
}

static bool is_zeros(const void *bytes, size_t length)
{
	static const struct ids zeros;

	return !memcmp(bytes, &zeros, MIN(length, sizeof(zeros)));
}

static void check_released(const struct daemon *daemon)
{
	const struct engine *engine = &daemon->engine;
	const struct ids *pools[] = {
		&daemon->domains,	&daemon->piece_slots,	 &daemon->cq_indices,
		&daemon->qp_indices,	&daemon->srq_indices,	 &daemon->tag_indices,
		&daemon->maps.qps.used, &daemon->maps.tags.used,
	};

	CHECK(LIST_EMPTY(&daemon->clients) && LIST_EMPTY(&daemon->listeners));
	CHECK(LIST_EMPTY(&daemon->connections) && LIST_EMPTY(&daemon->paths));
	CHECK(LIST_EMPTY(&engine->proofs) && LIST_EMPTY(&daemon->quotas.users));
	CHECK(!daemon->region_count && !daemon->memory_bytes);
	for (uint32_t i = 0; i < ARRAY_LENGTH(pools); i++)
		CHECK(is_zeros(pools[i], sizeof(*pools[i])));
	CHECK(timers_next(&daemon->loop.timers) == NEVER && !fake.mappings);
	CHECK(LIST_EMPTY(&engine->clients) && LIST_EMPTY(&engine->pings) && engine->threads == 1);
	CHECK(device_deadline(&engine->device) == NEVER && !device_can_transmit(&engine->device));
	/* Indices are handed out lowest first, so the front of each table is all that was used. */
	CHECK(is_zeros(engine->cqs, sizeof(engine->cqs)));
	CHECK(is_zeros(engine->device.endpoints, sizeof(engine->device.endpoints)));
	CHECK(is_zeros(engine->device.tags, sizeof(engine->device.tags)));
	CHECK(is_zeros(engine->device.srqs, sizeof(engine->device.srqs)));
	CHECK(is_zeros(daemon->maps.tables.pieces, sizeof(daemon->maps.tables.pieces)));
}

void rig_release(void)
{
	rig_hold(false);
	rig_settle();
	/* Outlasts peers that never hang up, and the source sockets. */
	do {
		fake.now += 60 * SECOND;
		rig_settle();
	} while (rig.daemon.interfaces[0].port.flush_at != NEVER);
	check_released(&rig.daemon);
}

void rig_end(void)
{
	CHECK(count_descriptors() == rig.descriptors);
}
