#include "verbs/rdmacm/id.h"

#include <stdlib.h>

#include "verbs/rdmacm/binding.h"
#include "verbs/rdmacm/connection.h"

/* 4.096 µs times 2 to this, as Linux has for RoCE. */
#define DEFAULT_ACK_TIMEOUT 19
#define MAX_ACK_TIMEOUT 31

struct id *id_create(struct device *device, enum rdma_port_space port_space)
{
	struct id *id = calloc(1, sizeof(*id));

	if (!id) {
		error_set("out of memory");
		return NULL;
	}
	id->public.ps = port_space;
	id->public.qp_type = IBV_QPT_RC;
	id->device = device;
	id->ack_timeout = DEFAULT_ACK_TIMEOUT;
	TAILQ_INIT(&id->unread);
	sem_init(&id->acked, 0, 0);
	LIST_INSERT_HEAD(&device->ids, id, link);
	return id;
}

void id_ack_own_event(struct id *id)
{
	if (id->public.event)
		event_ack(CONTAINER_OF(id->public.event, struct event, public));
	id->public.event = NULL;
}

void id_destroy(struct id *id)
{
	connection_abandon(id);
	events_drop(id);
	binding_leave(id);
	id_ack_own_event(id);
	events_await_acks(id);
	if (id->public.channel)
		channel_release(channel_of(id->public.channel));
	LIST_REMOVE(id, link);
	sem_destroy(&id->acked);
	free(id);
}

int id_set_channel(struct id *id, struct rdma_event_channel *channel)
{
	struct channel *acquired;
	int error = channel_acquire(channel, &acquired);

	if (error)
		return error;
	if (id->public.channel) {
		events_move(id, acquired);
		channel_release(channel_of(id->public.channel));
	}
	id->public.channel = &acquired->public;
	id->is_synchronous = !channel;
	return 0;
}

int id_lock(struct rdma_cm_id *id)
{
	mroce_verbs_lock();
	if (device_is_inherited(id_of(id)->device))
		return FAIL(EINVAL, "the id was inherited through fork(); create another");
	return 0;
}

int id_complete(const char *call, struct rdma_cm_id *id, int error)
{
	if (error || !id_of(id)->is_synchronous)
		return unlock_and_conclude(call, error);
	id_ack_own_event(id_of(id));
	mroce_verbs_unlock();
	error = channel_read(channel_of(id->channel), &id->event);
	if (error || !id->event->status)
		return conclude(call, error);
	/* A fault of the host was reported when it became an event. */
	errno = id->event->event == RDMA_CM_EVENT_REJECTED ? ECONNREFUSED : -id->event->status;
	return -1;
}

int id_check_state(const struct id *id, enum id_state state)
{
	static const char *const names[] = {
		[ID_NEW] = "new",
		[ID_BOUND] = "bound",
		[ID_LISTENING] = "listening",
		[ID_ADDRESS_RESOLVED] = "resolved to an address",
		[ID_ROUTE_RESOLVED] = "resolved to a route",
		[ID_REQUESTED] = "an unanswered request",
		[ID_CONNECTING] = "connecting",
		[ID_RESPONDED] = "waiting to be established",
		[ID_ACCEPTED] = "waiting for its peer to establish it",
		[ID_CONNECTED] = "connected",
		[ID_ENDED] = "ended",
	};

	if (id->state != state)
		return FAIL(EINVAL, "the id must be %s, but is %s", names[state], names[id->state]);
	return 0;
}

static int create(struct rdma_event_channel *channel, struct rdma_cm_id **created, void *context,
		  enum rdma_port_space port_space)
{
	struct device *device;

	if (port_space == RDMA_PS_UDP || port_space == RDMA_PS_IPOIB)
		return FAIL(EOPNOTSUPP, "MetaRoCE has no datagrams; use RDMA_PS_TCP");
	if (port_space != RDMA_PS_TCP && port_space != RDMA_PS_IB)
		return FAIL(EINVAL, "there is no port space %#x", port_space);

	int error = device_get(&device);

	if (error)
		return error;

	struct id *id = id_create(device, port_space);

	if (!id)
		return -ENOMEM;
	id->public.context = context;
	error = id_set_channel(id, channel);
	if (error)
		id_destroy(id);
	else
		*created = &id->public;
	return error;
}

int rdma_create_id(struct rdma_event_channel *channel, struct rdma_cm_id **id, void *context,
		   enum rdma_port_space ps)
{
	mroce_verbs_lock();
	return unlock_and_conclude(__func__, create(channel, id, context, ps));
}

/* An inherited one keeps its memory, which events and a binding that are the parent's point to. */
int rdma_destroy_id(struct rdma_cm_id *id)
{
	if (id_lock(id)) {
		id_of(id)->state = ID_ENDED;
		channel_release(channel_of(id->channel));
	} else {
		id_destroy(id_of(id));
	}
	mroce_verbs_unlock();
	return 0;
}

static int migrate(struct id *id, struct rdma_event_channel *channel)
{
	if (id->is_synchronous && !channel)
		return FAIL(EINVAL, "the id is synchronous already");
	id_ack_own_event(id);
	events_await_acks(id);
	return id_set_channel(id, channel);
}

int rdma_migrate_id(struct rdma_cm_id *id, struct rdma_event_channel *channel)
{
	int error = id_lock(id);

	return unlock_and_conclude(__func__, error ? error : migrate(id_of(id), channel));
}

static int read_byte(uint8_t *byte, const void *value, size_t length, uint8_t limit)
{
	if (!value || length != sizeof(*byte) || *(const uint8_t *)value > limit)
		return FAIL(EINVAL, "the option is one byte, of %u at most", limit);
	*byte = *(const uint8_t *)value;
	return 0;
}

static int read_switch(bool *is_on, const void *value, size_t length)
{
	if (!value || length != sizeof(int))
		return FAIL(EINVAL, "the option is an int");
	*is_on = *(const int *)value;
	return 0;
}

static int set_option(struct id *id, int level, int name, const void *value, size_t length)
{
	if (level == RDMA_OPTION_IB && name == RDMA_OPTION_IB_PATH)
		return FAIL(EOPNOTSUPP,
			    "paths are the daemon's to choose; use rdma_resolve_route()");
	if (level != RDMA_OPTION_ID)
		return FAIL(ENOSYS, "there is no option %d at level %d", name, level);
	switch (name) {
	case RDMA_OPTION_ID_TOS:
		return read_byte(&id->tos, value, length, UINT8_MAX);
	case RDMA_OPTION_ID_ACK_TIMEOUT:
		return read_byte(&id->ack_timeout, value, length, MAX_ACK_TIMEOUT);
	case RDMA_OPTION_ID_REUSEADDR:
	case RDMA_OPTION_ID_AFONLY:
		if (id->state > ID_BOUND)
			return FAIL(EINVAL, "the option must be set before the id is used");
		return read_switch(name == RDMA_OPTION_ID_AFONLY ? &id->is_family_only
								 : &id->reuses_address,
				   value, length);
	default:
		return FAIL(ENOSYS, "there is no option %d", name);
	}
}

int rdma_set_option(struct rdma_cm_id *id, int level, int optname, void *optval, size_t optlen)
{
	int error = id_lock(id);

	return unlock_and_conclude(
		__func__, error ? error : set_option(id_of(id), level, optname, optval, optlen));
}

static int check_ece(const struct rdma_cm_id *id, const struct ibv_ece *ece)
{
	return !ece || id->qp ? FAIL(EINVAL, "ECE is for a QP that the program manages itself") : 0;
}

int rdma_set_local_ece(struct rdma_cm_id *id, struct ibv_ece *ece)
{
	int error = id_lock(id);

	error = error ? error : check_ece(id, ece);
	if (!error && (!ece->vendor_id || ece->comp_mask))
		error = FAIL(EINVAL, "ECE needs a vendor_id, and no comp_mask");
	if (!error)
		id_of(id)->ece = *ece;
	return unlock_and_conclude(__func__, error);
}

int rdma_get_remote_ece(struct rdma_cm_id *id, struct ibv_ece *ece)
{
	const struct greeting *peer = &id_of(id)->peer;
	int error = id_lock(id);

	error = error ? error : check_ece(id, ece);
	if (!error)
		*ece = (struct ibv_ece){be32toh(peer->ece_vendor), be32toh(peer->ece_options), 0};
	return unlock_and_conclude(__func__, error);
}
