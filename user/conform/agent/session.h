/* One connection: a thread, a context of its own on the device, and the objects that it has named.
 */
#pragma once

#include <infiniband/verbs.h>
#include <netinet/in.h>

#include "request.h"

#define NAME_BYTES 32
#define MAX_OBJECTS 256
#define MAX_EVENTS 256
#define MAX_SGES 16
#define MAX_DEPTH 65536
#define MEMORY_LIMIT (1u << 30)
/* Memory of ours behind each region, so that a case can overrun the region without harm. */
#define REGION_SLACK 4096

enum kind {
	KIND_PD,
	KIND_REGION,
	KIND_CQ,
	KIND_SRQ,
	KIND_QP
};

struct object {
	struct object *older;
	char name[NAME_BYTES];
	enum kind kind;
	size_t charge; /* bytes, against MEMORY_LIMIT */
	union {
		void *handle;
		struct ibv_pd *pd;
		struct ibv_mr *mr; /* NULL once it is deregistered */
		struct ibv_cq *cq;
		struct ibv_srq *srq;
		struct ibv_qp *qp;
	};
	struct region {
		uint8_t *bytes; /* a mapping as long as the charge */
		uint64_t iova;
		uint32_t length;
		uint32_t lkey;
	} region;
};

/* One of the device's addresses. */
struct source {
	union ibv_gid gid;
	uint8_t port;
	uint8_t index;
};

struct session {
	int socket;
	union ibv_gid tester;
	union ibv_gid reached;
	struct ibv_device *device;
	struct ibv_context *context;
	struct ibv_device_attr limits;
	struct source source; /* the best match for `reached` */
	struct object *newest;
	size_t object_count;
	uint64_t sends;
	uint64_t receives;
	struct event {
		enum ibv_event_type type;
		char object[NAME_BYTES];
	} events[MAX_EVENTS];
	size_t event_count;
	struct request request;
	char line[LINE_BYTES + 1];
};

/* Answers lines until the connection ends, and then frees all that they made. */
void session_serve(struct session *session);

/* Sleeps a little. Returns false in place of that once the time is up, or the tester has gone. */
struct wait {
	uint64_t start_us;
	uint64_t timeout_us;
};
struct wait wait_start(struct request *request, uint32_t default_ms);
bool wait_more(const struct session *session, const struct wait *wait);
