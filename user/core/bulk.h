/*
 * Which bursts are bulk. The owner may send those by another way than single packets, and from
 * another thread. A flow changes between them only when nothing of it can be overtaken.
 */
#pragma once

#include "base/util.h"

struct burst;
struct flow;
struct sender;

/* Notices a way that swallows bulk, such as a filter on the host that other frames do not pass. */
struct bulk_watch {
	uint64_t failed_at;
	uint64_t rests_until;
	uint32_t failures; /* in a row, each with an answer to other packets before it */
};

/* For a burst that has been filled, before its flow is told that it is sent. */
void bulk_judge(struct sender *sender, struct burst *burst, uint64_t now);

void bulk_on_delivery(struct sender *sender, const struct flow *flow);

/* Before the flow's timer restarts. */
void bulk_on_timeout(struct sender *sender, const struct flow *flow, uint64_t now);
