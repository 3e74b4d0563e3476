#include "daemon/capacity.h"

#include <sys/resource.h>

#include "daemon/path.h"
#include "daemon/ping.h"

/* For the daemon's own use, and for a request that is being answered. */
#define SPARE_DESCRIPTORS 48

static uint64_t count_descriptors(struct daemon *daemon)
{
	struct rlimit limit = {0};
	uint64_t own = SPARE_DESCRIPTORS;

	getrlimit(RLIMIT_NOFILE, &limit);
	FOR_EACH_INTERFACE(interface, daemon)
		own += port_fd_count(&interface->port);
	if (daemon->datapath.kind == DATAPATH_UDP || sending_has_bulk(daemon))
		own += limit.rlim_cur / 4; /* the most that source ports take */
	return limit.rlim_cur - MIN(own, limit.rlim_cur / 2);
}

void capacity_divide(struct daemon *daemon)
{
	const uint64_t capacity[RESOURCE_COUNT] = {
		[RESOURCE_MEMORY] = INT64_MAX, /* memory_limit has a check of its own */
		[RESOURCE_QPS] = MRC_MAX_QPS,
		[RESOURCE_CONNECTIONS] = MAX_CONNECTIONS,
		[RESOURCE_CONTEXTS] = MAX_CONTEXTS,
		[RESOURCE_DESCRIPTORS] = count_descriptors(daemon),
		[RESOURCE_PIECES] = MRC_MAX_PIECES,
		[RESOURCE_REGIONS] = MAX_REGIONS,
		[RESOURCE_TAGS] = MAX_TABLE_ENTRIES,
		[RESOURCE_CQS] = MRC_MAX_CQS,
		[RESOURCE_SRQS] = MRC_MAX_SRQS,
		[RESOURCE_LISTENERS] = MAX_LISTENERS,
		[RESOURCE_PINGS] = MAX_PINGS,
		[RESOURCE_PATHS] = MAX_PATHS,
		[RESOURCE_LINGERING] = MAX_LINGERING_ENTRIES,
		[RESOURCE_EVENTS] = MAX_QUEUED_EVENTS,
	};

	quotas_init(&daemon->quotas, &daemon->settings, capacity);
}
