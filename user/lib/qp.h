/* Queue pairs and their tags. */
#pragma once

#include "lib/queue.h"

struct mroce_tag {
	struct mroce_qp *qp;
	struct queue sends;
	struct queue receives; /* with an SRQ, only the device fills it */
	uint32_t doorbell_index;
	uint32_t max_inline;
	uint32_t number;
	uint32_t flags; /* enum mroce_queue_flag */
	bool has_srq;
	bool is_held; /* under the lock of `sends` */
	LIST_ENTRY(mroce_tag) link;
};

struct mroce_qp {
	struct handle handle;
	uint64_t max_message; /* zero until it is connected */
	struct mroce_tag first_tag;
	LIST_HEAD(, mroce_tag) further_tags; /* under the context's handle_lock */
	/* The objects, which may be gone with tag 0. */
	uint64_t send_cq;
	uint64_t receive_cq;
	uint32_t number;
	bool lacks_first_tag; /* it has been destroyed */
};

/* Leaves `copy` as it is if `settings` is NULL. Errors: -EINVAL. */
int qp_copy_settings(char copy[MRC_SETTINGS_BYTES], const char *settings);

/* Frees the further tags, and leaves their rings to go with the heap. */
void qp_forget_tags(struct mroce_qp *qp);

/* Makes a zeroed tag's rings, and describes it. After a failure the caller still frees them. */
int tag_init(struct mroce_tag *tag, struct mroce_qp *qp, struct mroce_tag_options options,
	     struct mrc_tag_request *request);

void tag_free_rings(struct mroce_tag *tag);
