/* Work queues, as the control thread sees them: what a tag holds, and shared receive queues. */
#pragma once

#include "daemon/cq.h"

struct shared_queue {
	struct object object;
	struct srq core;
	struct mrc_ring ring;
	struct piece *piece;
	bool is_added;
};

struct qp_tag {
	TAILQ_ENTRY(qp_tag) link;
	struct bill bill;
	struct tag core;
	struct tag_setup setup;
	struct cq *send_cq;
	struct cq *receive_cq;
	struct shared_queue *srq;
	struct piece *send_piece;
	struct piece *receive_piece;
	mrc_handle handle;
	bool has_index;
	/* What its client has been told. */
	bool has_told_failure;
	bool has_told_overflow;
};

int srq_create(struct call *call);

/* Checks the request, and holds all that the tag needs. The device does not know of it yet. */
int qp_tag_create(struct client *client, const struct mrc_tag_request *request,
		  struct qp_tag **created);

/* Lets go of its rings, completion queues and SRQ, which nothing uses any more. */
void qp_tag_release_queues(struct qp_tag *tag);

/* The device does not know of it any more, and XDP has been waited out. */
void qp_tag_destroy(struct daemon *daemon, struct qp_tag *tag);
