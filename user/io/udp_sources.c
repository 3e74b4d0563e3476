#include "io/udp_sources.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/channel.h"

#define RETRY_AFTER SECOND
/* Were busy sockets evicted too, one flow more than the limit would cost a bind for every burst. */
#define EVICT_AFTER SECOND
#define EXPIRE_BATCH 4
#define SHARE 4

uint32_t udp_sources_reserve(int any_fd, uint32_t port_count)
{
	uint32_t limit =
		(uint32_t)MIN((uint32_t)getdtablesize() / port_count, UDP_ENTROPY_PORTS) / SHARE;
	int fd = fcntl(any_fd, F_DUPFD_CLOEXEC, limit * port_count);

	close_fd(&fd);
	return limit;
}

void udp_sources_init(struct udp_sources *sources, uint32_t ifindex, uint32_t limit, uint64_t life)
{
	sources->life = life;
	sources->ifindex = ifindex;
	sources->limit = limit;
	TAILQ_INIT(&sources->by_age);
}

static bool close_oldest(struct udp_sources *sources, uint64_t idle_time, uint64_t now)
{
	struct udp_source *oldest = TAILQ_FIRST(&sources->by_age);

	if (!oldest || oldest->holds || now < oldest->time + idle_time)
		return false;
	TAILQ_REMOVE(&sources->by_age, oldest, link);
	close_fd(&oldest->fd);
	oldest->is_open = false;
	sources->count--;
	return true;
}

void udp_sources_close(struct udp_sources *sources)
{
	while (sources->count)
		close_oldest(sources, 0, NEVER);
}

static bool try_open(struct udp_sources *sources, struct udp_source *source,
		     struct udp_binding binding, uint64_t now)
{
	if (now < source->time ||
	    (sources->count == sources->limit && !close_oldest(sources, EVICT_AFTER, now)))
		return false;
	source->fd = udp_open_send_only(binding);
	source->is_open = source->fd >= 0;
	source->time = now + RETRY_AFTER;
	sources->count += source->is_open;
	return source->is_open;
}

int udp_sources_get(struct udp_sources *sources, uint8_t ip_version, uint16_t port, uint64_t now)
{
	/* Replies mirror any port, and a stranger must not make us take that of a service. */
	if (port < MRC_FIRST_ENTROPY_PORT)
		return -1;

	struct udp_source *source =
		&sources->by_port[ip_version == 6][port - MRC_FIRST_ENTROPY_PORT];
	struct udp_binding binding = {sources->ifindex, port, ip_version, sources->mimics_frames};

	if (source->is_open)
		TAILQ_REMOVE(&sources->by_age, source, link);
	else if (!try_open(sources, source, binding, now))
		return -1;
	TAILQ_INSERT_TAIL(&sources->by_age, source, link);
	source->time = now;
	return source->fd;
}

struct udp_source *udp_sources_hold_latest(struct udp_sources *sources)
{
	struct udp_source *source = TAILQ_LAST(&sources->by_age, udp_source_list);

	source->holds++;
	return source;
}

uint64_t udp_sources_expire(struct udp_sources *sources, uint64_t now)
{
	for (uint32_t i = 0; i < EXPIRE_BATCH; i++)
		close_oldest(sources, sources->life, now);
	return sources->count ? TAILQ_FIRST(&sources->by_age)->time + sources->life : NEVER;
}
