/*
 * What each user holds of everything that the daemon can run out of. Whatever holds some has a
 * bill, and closing that gives it all back. For the control thread only.
 */
#pragma once

#include <jansson.h>
#include <sys/queue.h>
#include <sys/types.h>

#include "core/settings.h"

/* X(NAME, its key in the statistics, what a refusal calls it, the setting that limits it) */
#define RESOURCES(X)                                                       \
	X(MEMORY, memory_bytes, "of memory", user_memory_limit)            \
	X(QPS, qps, "QPs", user_qp_limit)                                  \
	X(CONNECTIONS, connections, "connections", user_connection_limit)  \
	X(CONTEXTS, contexts, "contexts", user_context_limit)              \
	X(DESCRIPTORS, descriptors, "of mroced's descriptors", user_share) \
	X(PIECES, pieces, "pieces of memory", user_share)                  \
	X(REGIONS, regions, "regions", user_share)                         \
	X(TAGS, tags, "tags", user_share)                                  \
	X(CQS, cqs, "completion queues", user_share)                       \
	X(SRQS, srqs, "shared receive queues", user_share)                 \
	X(LISTENERS, listeners, "listeners", user_share)                   \
	X(PINGS, pings, "unanswered echoes", user_share)                   \
	X(PATHS, paths, "paths", user_share)                               \
	X(LINGERING, lingering, "lingering QPs and tags", user_share)      \
	X(EVENTS, events, "unread events", user_share)

enum resource {
#define RESOURCE_ENUMERATOR(NAME, ...) RESOURCE_##NAME,
	RESOURCES(RESOURCE_ENUMERATOR)
#undef RESOURCE_ENUMERATOR
	RESOURCE_COUNT
};

struct quotas {
	LIST_HEAD(, tenant) users;
	uint64_t capacity[RESOURCE_COUNT]; /* for all users together */
	uint64_t limit[RESOURCE_COUNT];	   /* for each */
	uint64_t used[RESOURCE_COUNT];
	uint64_t refusals;
};

/* A user ID. Lasts as long as it has a bill. */
struct tenant {
	LIST_ENTRY(tenant) link;
	struct quotas *quotas;
	uid_t uid;
	uint32_t bills;
	uint64_t used[RESOURCE_COUNT];
};

/* All zeros is a closed one. */
struct bill {
	struct tenant *user;
	uint64_t amount[RESOURCE_COUNT];
};

/* Works out the limits, and puts into `settings` those that were left at zero. */
void quotas_init(struct quotas *quotas, struct settings *settings,
		 const uint64_t capacity[RESOURCE_COUNT]);

/* The limits, and what the users hold: all of them for root, and otherwise only `viewer`. */
json_t *quotas_describe(const struct quotas *quotas, uid_t viewer);

/* How much more the user could be charged. */
uint64_t user_room(const struct tenant *user, enum resource resource);

/* Errors: -ENOMEM. */
int bill_open_for(struct bill *bill, struct quotas *quotas, uid_t uid);
void bill_open(struct bill *bill, struct tenant *user);

/* Errors: -ENOMEM for memory, and otherwise -ENOSPC. */
int bill_charge(struct bill *bill, enum resource resource, uint64_t amount);
void bill_refund(struct bill *bill, enum resource resource, uint64_t amount);

/* Accepts one that is closed. */
void bill_close(struct bill *bill);
