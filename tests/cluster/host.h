/* A host: the real device, which transmits only as fast as its ports drain. */
#pragma once

#include "../sim/machine.h"
#include "../sim/queue.h"
#include "abi/doorbell.h"
#include "core/space.h"
#include "link.h"

struct qp {
	struct endpoint endpoint;
	struct tag tag;
	struct host *host;
	struct queue sends;
	struct queue receives;
	/* The owner's. Either may be NULL. */
	struct connection *outgoing;
	struct connection *incoming;
	struct next_hop next_hops[]; /* one for each plane */
};

/* What the programs on the hosts do. */
struct host_ops {
	void (*on_placed)(struct qp *qp, const struct mrc_packet *packet);
	void (*on_completion)(struct qp *qp, const struct mrc_completion_entry *completion);
};

/* Makes the fabric and its hosts, none of which will have more than `most_qps`. */
void hosts_init(const struct host_ops *ops, uint32_t most_qps, uint32_t depth);
void hosts_free(void);

/* Makes a QP on each of two hosts, and connects them over every plane. */
void hosts_connect(uint32_t first, uint32_t second, struct qp *ends[2]);

struct mrc_counters hosts_counters(void);

/* A QP's first message has MSN zero. */
void qp_post_write(struct qp *qp, const struct mrc_segment *source, bool has_immediate);
void qp_post_receive(struct qp *qp);
