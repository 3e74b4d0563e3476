/* Completion queues, and the channels that their notifications come on. */
#pragma once

#include "verbs/ibverbs/members.h"
#include "verbs/ibverbs/object.h"

struct cq {
	union {
		struct ibv_cq ibv;
		struct ibv_cq_ex extended;
	};
	struct object object;
	struct mroce_cq *mroce;
	struct members members;
	uint32_t empty_polls; /* in a row */
	bool has_told_failure;
	/* From ibv_start_poll() to ibv_end_poll(). */
	pthread_mutex_t poll_lock;
	struct ibv_wc current;
};

static inline struct cq *cq_of(struct ibv_cq *cq)
{
	return CONTAINER_OF(cq, struct cq, ibv);
}

struct ibv_cq_ex *cq_create_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr);
int cq_poll(struct ibv_cq *cq, int num_entries, struct ibv_wc *wc);
int cq_notify(struct ibv_cq *cq, int solicited_only);

/* Sets the functions of the extended interface. */
void cq_extend(struct cq *cq);

/* The rest need the lock. */

void cq_on_overflow(struct session *session, const struct mroce_cq *overflowed);

int channel_add_cq(struct ibv_comp_channel *channel, struct cq *cq);

/* Afterwards the channel gives no event for the queue. */
void channel_mute_cq(struct cq *cq);

void channel_remove_cq(struct cq *cq);
