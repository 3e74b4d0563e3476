/*
 * The order of data that the protocol leaves open (§3.2.5), for queues that ask for it. The sender
 * alone makes it, by starting a request only once certain earlier ones have completed.
 */
#pragma once

#include "core/message.h"

/* Each `after_` field is the order that follows the latest such request, or zero. */
struct data_order {
	uint64_t after_awaited; /* one that a later request waits for */
	uint64_t after_change;	/* a Write, Send or atomic */
	uint64_t after_atomic;

	/* These spare the usual pipelines a search. No Write can meet another in the gap. */
	uint64_t gap_address;
	uint64_t gap_length;
	const struct message *repeated; /* by the latest Write to repeat one; it may be freed */
	uint64_t repeated_order;
};

/*
 * Sets `starts_at` in the sound request that was last posted to an ordered stream, as the queue's
 * enum mroce_queue_flag asks.
 */
void order_place(struct message *message, uint32_t queue_flags);
