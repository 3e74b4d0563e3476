/* An id: one end of a connection, or a listener. */
#pragma once

#include <semaphore.h>

#include "verbs/rdmacm/greeting.h"

enum id_state {
	ID_NEW,
	ID_BOUND,
	ID_LISTENING,
	ID_ADDRESS_RESOLVED,
	ID_ROUTE_RESOLVED,
	ID_REQUESTED, /* the passive end, until the program answers */
	ID_CONNECTING,
	ID_RESPONDED, /* the active end with no `qp`, until rdma_establish() */
	ID_ACCEPTED,  /* its peer, meanwhile */
	ID_CONNECTED,
	ID_ENDED, /* disconnected, or never to be connected */
};

struct id {
	struct rdma_cm_id public;
	struct device *device;
	LIST_ENTRY(id) link;
	enum id_state state;
	bool is_synchronous; /* its channel is its own */

	TAILQ_HEAD(, event) unread;
	uint32_t unacked;
	bool awaits_acks;
	sem_t acked;
	/* Each comes once at most, and so needs no memory at a time when no call could fail. */
	struct event outcome;
	struct event ending;

	struct binding *binding;
	LIST_ENTRY(id) binding_link; /* of a request */
	bool reuses_address;
	bool is_family_only;
	uint32_t backlog;
	uint32_t unread_requests;

	struct mroce_path path;
	bool has_fixed_source; /* the program named an address, or a link */
	struct ibv_sa_path_rec path_record;
	uint8_t gid_index;
	uint8_t tos;
	uint8_t ack_timeout;

	uint64_t request;
	struct event *unread_request;
	bool was_withdrawn;
	struct greeting peer; /* all zeros until it has been heard from */
	uint8_t responder_resources;
	uint8_t initiator_depth;
	uint8_t retry_count;
	struct ibv_ece ece;

	struct mroce_private_data own_request; /* the active end's */
	bool will_establish;		       /* it had no `qp` then */
	uint64_t redials_until;

	void (*on_due)(struct id *id); /* NULL unless its timer is set */
	uint64_t due_at;

	struct bridge_owner owner;
	struct ibv_qp *claimed;	  /* the program's QP, if that is the carrier */
	struct mroce_qp *carrier; /* of the daemon's connection */

	bool has_qp_template; /* from rdma_create_ep(), for the QPs of its requests */
	struct ibv_qp_init_attr qp_template;
};

static inline struct id *id_of(struct rdma_cm_id *id)
{
	return CONTAINER_OF(id, struct id, public);
}

static inline bool is_ip(const struct sockaddr *address)
{
	return address->sa_family == AF_INET || address->sa_family == AF_INET6;
}

/* It has no channel yet. Returns NULL with the message set. */
struct id *id_create(struct device *device, enum rdma_port_space port_space);

/* Ends all that it does, and frees it once its events have been acknowledged. */
void id_destroy(struct id *id);

/* NULL makes it synchronous. */
int id_set_channel(struct id *id, struct rdma_event_channel *channel);

/* Begins a public call. It takes the lock even if it fails. */
int id_lock(struct rdma_cm_id *id);

/* Ends a public call that has an event for its result, which a synchronous id waits for. */
int id_complete(const char *call, struct rdma_cm_id *id, int error);

/* Acknowledges the event that a synchronous id holds. */
void id_ack_own_event(struct id *id);

/* Errors: -EINVAL. */
int id_check_state(const struct id *id, enum id_state state);
