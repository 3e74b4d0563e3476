#include "cli/top/sampler.h"

#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/channel.h"
#include "base/clock.h"
#include "base/error.h"
#include "cli/fields.h"

struct sampler {
	int fd;
	uint32_t qp;
	uint64_t interval;
};

/* All flows of all QPs would be many times the size, so one QP's are fetched by themselves. */
static void add_flows(json_t *report, uint32_t number)
{
	struct mroce_stats_options wanted = {sizeof(wanted), MROCE_STATS_FLOWS, number};
	json_t *qps = json_object_get(report, "qps");
	json_t *detail;
	json_t *qp;
	size_t i;

	if (stats_fetch(&wanted, &detail))
		return;

	json_t *found = json_array_get(json_object_get(detail, "qps"), 0);

	json_array_foreach(qps, i, qp) {
		if (found && number_of(qp, "id") == number_of(found, "id"))
			json_array_set(qps, i, found);
	}
	json_decref(detail);
}

static bool send_sample(const struct sampler *sampler)
{
	struct sample sample = {0};

	if (stats_fetch(NULL, &sample.report))
		snprintf(sample.problem, sizeof(sample.problem), "%s", error_message());
	else if (sampler->qp)
		add_flows(sample.report, sampler->qp);
	if (send(sampler->fd, &sample, sizeof(sample), MSG_NOSIGNAL) > 0)
		return true;
	json_decref(sample.report);
	return false;
}

/* A report that is slow to make is followed by as long a rest, to spare the daemon. */
static void *run(void *argument)
{
	struct sampler *sampler = argument;
	struct pollfd request = {.fd = sampler->fd, .events = POLLIN};
	struct timespec left;

	for (uint64_t began = clock_now(); send_sample(sampler); began = clock_now()) {
		uint64_t due = began + MAX(sampler->interval, 2 * (clock_now() - began));

		if (ppoll(&request, 1, clock_until(due, &left), NULL) > 0 &&
		    read(sampler->fd, &sampler->qp, sizeof(sampler->qp)) <= 0)
			break;
	}
	close_fd(&sampler->fd);
	return NULL;
}

int sampler_start(uint64_t interval, uint32_t qp)
{
	static struct sampler sampler;
	pthread_t thread;
	int fds[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, fds))
		return FAIL_ERRNO("cannot make a socket pair");
	sampler = (struct sampler){fds[1], qp, interval};

	int error = pthread_create(&thread, NULL, run, &sampler);

	if (error)
		return FAIL(error, "cannot start a thread: %s", strerror(error));
	pthread_detach(thread);
	return fds[0];
}
