/*
 * The QPs that complete into a queue. As on hardware, a signalled request keeps its place in the
 * send queue until its completion is polled, so posting until ENOMEM cannot overflow a queue that
 * was sized for the QP. And no completion outlives its QP, whose `wr_id`s may be pointers.
 */
#pragma once

#include <pthread.h>

#include "base/registry.h"
#include "mroce/mroce.h"

struct member {
	uint64_t qp_num;   /* zero while it is in no queue */
	uint32_t unpolled; /* signalled send requests; with atomics */
};

struct members {
	pthread_mutex_t lock; /* nothing else is taken under it */
	struct registry by_qp_num;
	struct member *latest;
};

/* Errors: -ENOMEM. */
int members_add(struct members *members, struct member *member, uint32_t qp_num);

/* Accepts one that was never added. */
void members_remove(struct members *members, struct member *member);

/* Accounts for completions that have been taken, and keeps those of members. Returns how many. */
uint32_t members_sift(struct members *members, struct mroce_completion *completions,
		      uint32_t count);

/* Posts as mroce_tag_post_send() does, while fewer than `depth` signalled requests are unpolled. */
int member_post(struct member *member, uint32_t depth, struct mroce_tag *tag,
		const struct mroce_send_request *requests, uint32_t count);
