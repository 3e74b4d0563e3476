#include "daemon/feeder.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>

#include "base/channel.h"
#include "base/error.h"
#include "core/ports.h"
#include "daemon/idling.h"
#include "io/loop.h"

/* Its flow may have gone on by another thread, and FSNs wrap. */
#define STALE_AFTER (20 * MILLISECOND)
#define DRAIN_SPIN (100 * MICROSECOND)

static bool send_job(struct feeder *feeder, const struct feeder_job *job, uint64_t now)
{
	struct port *port = feeder->ports.port[lane_port(job->lane)];
	uint32_t lane = lane_source(job->lane);
	uint8_t *frame = port && now < job->made_at + STALE_AFTER
				 ? port_next_frame(port, lane, job->length)
				 : NULL;

	if (!frame)
		return false;
	if (job->is_whole)
		memcpy(frame, job->frame, job->length);
	else
		datagram_write_frame(frame, &job->envelope, &job->datagram);
	port_commit(port, lane, job->length);
	return true;
}

static bool can_send(struct feeder *feeder)
{
	return mrc_load(&feeder->added) != feeder->taken &&
	       port_set_has_room(&feeder->ports, mrc_peek(&feeder->ready_ports));
}

/* Returns when there is next something to do, unless packets are added. */
static uint64_t send_batch(struct feeder *feeder, uint64_t now)
{
	uint32_t count = 0;

	pthread_mutex_lock(&feeder->lock);
	for (uint32_t lane = 0; count < PORT_ROOM && can_send(feeder); count++) {
		const struct feeder_job *job = &feeder->jobs[feeder->taken % FEEDER_JOBS];

		/* A burst is not cut in two. */
		if (count >= PORT_BATCH && job->lane != lane)
			break;
		lane = job->lane;

		uint64_t *tally = send_job(feeder, job, now) ? &feeder->frames : &feeder->dropped;

		mrc_store(tally, *tally + 1);
		mrc_store(&feeder->taken, feeder->taken + 1);
	}
	if (count && mrc_exchange(&feeder->is_awaited, 0))
		eventfd_ring(feeder->room_fd);
	port_set_flush(&feeder->ports, now);
	if (count)
		mrc_store(&feeder->flushed, feeder->taken);

	uint64_t deadline = count || can_send(feeder) ? now : port_set_deadline(&feeder->ports);

	pthread_mutex_unlock(&feeder->lock);
	return deadline;
}

/* `seen` is the count of packets added, from before the last batch. */
static void sleep_until(struct feeder *feeder, uint64_t seen, uint64_t deadline)
{
	struct pollfd wake = {.fd = feeder->wake_fd, .events = POLLIN};
	struct timespec left;

	mrc_exchange(&feeder->sleeps, 1);
	if (mrc_load(&feeder->added) == seen &&
	    ppoll(&wake, 1, clock_until(deadline, &left), NULL) > 0)
		eventfd_clear(feeder->wake_fd);
	mrc_store(&feeder->sleeps, 0);
}

static void *run(void *argument)
{
	struct feeder *feeder = argument;
	uint64_t idle_since = 0;
	uint64_t next_yield = 0;

	prctl(PR_SET_TIMERSLACK, MICROSECOND);
	pthread_setname_np(pthread_self(), "mroced-feeder");
	while (!mrc_load(&feeder->is_stopping)) {
		uint64_t seen = mrc_load(&feeder->added);
		uint64_t now = clock_now();
		uint64_t deadline = send_batch(feeder, now);

		if (deadline <= now)
			idle_since = clock_now();
		else if (now - idle_since < feeder->spin)
			idling_spin(&next_yield, now, now - idle_since);
		else
			sleep_until(feeder, seen, deadline);
	}
	return NULL;
}

static void free_feeder(struct feeder *feeder)
{
	close_fd(&feeder->wake_fd);
	free(feeder);
}

int feeder_start(struct feeder **made, const struct placement *placement, uint32_t thread,
		 uint64_t spin, int room_fd)
{
	struct feeder *feeder = aligned_alloc(_Alignof(struct feeder), sizeof(*feeder));

	if (!feeder)
		return FAIL(ENOMEM, "out of memory");
	memset(feeder, 0, offsetof(struct feeder, jobs));
	feeder->spin = spin;
	feeder->room_fd = room_fd;
	feeder->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	pthread_mutex_init(&feeder->lock, NULL);

	int error = feeder->wake_fd < 0
			    ? FAIL_ERRNO("cannot set up an engine thread")
			    : placement_start(placement, thread, &feeder->thread, run, feeder);

	if (error) {
		free_feeder(feeder);
		return error;
	}
	pthread_getcpuclockid(feeder->thread, &feeder->cpu_clock);
	*made = feeder;
	return 0;
}

void feeder_stop(struct feeder *feeder)
{
	mrc_store(&feeder->is_stopping, true);
	eventfd_ring(feeder->wake_fd);
	pthread_join(feeder->thread, NULL);
	free_feeder(feeder);
}

/* A port that is full holds the feeder up only until it counts as stuck. */
void feeder_drain(struct feeder *feeder)
{
	uint64_t added = mrc_load(&feeder->added);

	if (mrc_load(&feeder->taken) >= added)
		return;
	eventfd_ring(feeder->wake_fd);
	for (uint64_t start = clock_now(); mrc_load(&feeder->taken) < added;) {
		if (clock_now() - start < DRAIN_SPIN)
			sched_yield();
		else
			nanosleep(&(struct timespec){.tv_nsec = DRAIN_SPIN}, NULL);
	}
}

void feeder_set_port(struct feeder *feeder, uint32_t number, struct port *share)
{
	pthread_mutex_lock(&feeder->lock);
	port_set_put(&feeder->ports, number, share);
	pthread_mutex_unlock(&feeder->lock);
	eventfd_ring(feeder->wake_fd);
}

bool feeder_await_room(struct feeder *feeder)
{
	if (feeder_has_room(feeder))
		return true;
	mrc_exchange(&feeder->is_awaited, 1);
	return feeder_has_room(feeder);
}

static struct feeder_job *next_job(struct feeder *feeder)
{
	return feeder_backlog(feeder) < FEEDER_JOBS ? &feeder->jobs[feeder->added % FEEDER_JOBS]
						    : NULL;
}

static void add_job(struct feeder *feeder, uint32_t lane, uint32_t length, bool is_whole,
		    uint64_t now)
{
	struct feeder_job *job = &feeder->jobs[feeder->added % FEEDER_JOBS];

	job->made_at = now;
	job->lane = lane;
	job->length = length;
	job->is_whole = is_whole;
	mrc_store(&feeder->added, feeder->added + 1);
}

uint8_t *feeder_next_frame(struct feeder *feeder, uint32_t length)
{
	struct feeder_job *job = length <= PORT_MAX_FRAME ? next_job(feeder) : NULL;

	return job ? job->frame : NULL;
}

void feeder_commit(struct feeder *feeder, uint32_t lane, uint32_t length, uint64_t now)
{
	add_job(feeder, lane, length, true, now);
}

bool feeder_lend(struct feeder *feeder, uint32_t lane, const struct mrc_envelope *envelope,
		 const struct datagram *datagram, uint64_t now)
{
	struct feeder_job *job = next_job(feeder);

	if (!job)
		return false;
	job->envelope = *envelope;
	job->headers = *datagram->headers;
	job->datagram = *datagram;
	job->datagram.headers = &job->headers;
	add_job(feeder, lane, datagram_frame_length(envelope, datagram), false, now);
	return true;
}

void feeder_announce(struct feeder *feeder)
{
	if (feeder->announced == feeder->added)
		return;
	feeder->announced = feeder->added;
	if (mrc_exchange(&feeder->sleeps, 0))
		eventfd_ring(feeder->wake_fd);
}
