/* The one device, which is the daemon, and its contexts. */
#include <endian.h>
#include <stdlib.h>
#include <string.h>

#include "verbs/ibverbs/async.h"
#include "verbs/ibverbs/cq.h"
#include "verbs/ibverbs/port.h"
#include "verbs/ibverbs/post.h"
#include "verbs/ibverbs/srq.h"

#define DEVICE_NAME "mroce0"
/* What the daemon holds for all of its clients together. */
#define MAX_QPS 16384
#define MAX_CQS 16384
#define MAX_SRQS 4096
#define MAX_REGIONS 61440

static struct {
	struct ibv_device ibv;
	/* Vendors' libraries look here to see whether a device is theirs. */
	uint8_t private_part[256];
	uint64_t guid;
} the_device = {.ibv = {
			.node_type = IBV_NODE_CA,
			.transport_type = IBV_TRANSPORT_IB,
			.name = DEVICE_NAME,
			.dev_name = DEVICE_NAME,
			.dev_path = "/sys/class/infiniband_verbs/" DEVICE_NAME,
			.ibdev_path = "/sys/class/infiniband/" DEVICE_NAME,
		}};

/* The EUI-64 of the first port's MAC address. */
static __be64 make_guid(const struct mroce_port_info *port)
{
	const uint8_t *mac = port->mac;
	uint8_t bytes[] = {mac[0] ^ 2, mac[1], mac[2], 0xff, 0xfe, mac[3], mac[4], mac[5]};
	__be64 guid;

	memcpy(&guid, bytes, sizeof(guid));
	return guid;
}

static int find_device(void)
{
	struct mroce_port_info port = {.size = sizeof(port)};
	struct mroce_context *context = NULL;
	int error = from_mroce(mroce_context_open(NULL, &context));

	error = error ? error : from_mroce(mroce_port_query(context, 0, &port));
	mroce_context_close(context);
	if (!error)
		__atomic_store_n(&the_device.guid, make_guid(&port), __ATOMIC_RELAXED);
	return error;
}

struct ibv_device **ibv_get_device_list(int *num_devices)
{
	static bool has_explained;
	struct ibv_device **list = calloc(2, sizeof(struct ibv_device *));

	if (num_devices)
		*num_devices = 0;
	if (!list)
		return NULL;
	mroce_verbs_lock();
	int error = find_device();
	mroce_verbs_unlock();

	if (error) {
		if (!__atomic_exchange_n(&has_explained, true, __ATOMIC_RELAXED))
			report_line("%s", error_message());
		return list;
	}
	list[0] = &the_device.ibv;
	if (num_devices)
		*num_devices = 1;
	return list;
}

void ibv_free_device_list(struct ibv_device **list)
{
	free(list);
}

const char *ibv_get_device_name(struct ibv_device *device)
{
	return device->name;
}

/* It is the kernel's number, and this says that there is none. */
int ibv_get_device_index(struct ibv_device *device UNUSED)
{
	return -1;
}

__be64 ibv_get_device_guid(struct ibv_device *device UNUSED)
{
	return __atomic_load_n(&the_device.guid, __ATOMIC_RELAXED);
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *device_attr)
{
	int error = session_enter(context);
	const struct mroce_port_info *port = &session_of(context)->ports[0];

	*device_attr = (struct ibv_device_attr){
		.fw_ver = MROCE_VERSION,
		.node_guid = make_guid(port),
		.sys_image_guid = make_guid(port),
		.max_mr_size = INT64_MAX,
		.page_size_cap = ~(uint64_t)0xfff,
		.max_qp = MAX_QPS,
		.max_qp_wr = MROCE_MAX_QUEUE_DEPTH,
		.device_cap_flags = IBV_DEVICE_CURR_QP_STATE_MOD | IBV_DEVICE_PORT_ACTIVE_EVENT |
				    IBV_DEVICE_SYS_IMAGE_GUID | IBV_DEVICE_RC_RNR_NAK_GEN,
		.max_sge = MROCE_MAX_BUFFERS,
		.max_sge_rd = MROCE_MAX_BUFFERS,
		.max_cq = MAX_CQS,
		.max_cqe = MROCE_MAX_CQ_DEPTH,
		.max_mr = MAX_REGIONS,
		.max_pd = MROCE_MAX_DOMAINS,
		.max_qp_rd_atom = QP_MAX_READS,
		.max_res_rd_atom = QP_MAX_READS * MAX_QPS,
		.max_qp_init_rd_atom = QP_MAX_READS,
		.atomic_cap = IBV_ATOMIC_HCA,
		.max_srq = MAX_SRQS,
		.max_srq_wr = MROCE_MAX_QUEUE_DEPTH,
		.max_srq_sge = MROCE_MAX_BUFFERS,
		.max_pkeys = 1,
		.phys_port_cnt = (uint8_t)port->port_count,
	};
	return session_leave(__func__, error);
}

static int query_device_ex(struct ibv_context *context,
			   const struct ibv_query_device_ex_input *input UNUSED,
			   struct ibv_device_attr_ex *attr, size_t attr_size)
{
	struct ibv_device_attr_ex full = {0};
	int code = ibv_query_device(context, &full.orig_attr);

	full.device_cap_flags_ex = full.orig_attr.device_cap_flags;
	full.phys_port_cnt_ex = full.orig_attr.phys_port_cnt;
	copy_out(attr, attr_size, &full, sizeof(full));
	return code;
}

/* The inline calls of verbs.h refuse with EOPNOTSUPP what is left out here. */
static const struct verbs_context blank_context = {
	.query_port = port_query,
	.create_cq_ex = cq_create_ex,
	.query_device_ex = query_device_ex,
	.create_qp_ex = qp_create_ex,
	.create_srq_ex = srq_create_ex,
	.sz = sizeof(struct verbs_context),
	.context =
		{
			.device = &the_device.ibv,
			.ops =
				{
					._compat_query_device = ibv_query_device,
					._compat_query_port = ibv_query_port,
					.poll_cq = cq_poll,
					.req_notify_cq = cq_notify,
					.post_srq_recv = post_srq_receives,
					.post_send = post_sends,
					.post_recv = post_receives,
				},
			.cmd_fd = -1,
			.num_comp_vectors = 1,
			.mutex = PTHREAD_MUTEX_INITIALIZER,
			.abi_compat = __VERBS_ABI_IS_EXTENDED,
		},
};

static int set_up(struct context *context, const struct ibv_device *wanted)
{
	int error = mailbox_open(&context->events);

	if (!error && wanted != &the_device.ibv)
		error = FAIL(ENODEV, "the device is not one from ibv_get_device_list()");
	context->verbs = blank_context;
	context->verbs.context.async_fd = context->events.fd;
	error = error ? error : session_add_context(context);
	if (error)
		mailbox_close(&context->events);
	return error;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	struct context *context = calloc(1, sizeof(*context));

	mroce_verbs_lock();

	int error = context ? set_up(context, device) : FAIL(ENOMEM, "out of memory");

	if (error)
		free(context);
	session_leave(__func__, error);
	return error ? NULL : &context->verbs.context;
}

int ibv_close_device(struct ibv_context *context)
{
	struct context *self = context_of(context);

	if (session_enter(context))
		return session_leave(__func__, 0);
	/* QPs go first, or their peers would see access errors. */
	for (struct object *object = LIST_FIRST(&self->objects), *next; object; object = next) {
		next = LIST_NEXT(object, link);
		if (object->kind == OBJECT_QP)
			object_free(object);
	}
	while (!LIST_EMPTY(&self->objects))
		object_free(LIST_FIRST(&self->objects));
	async_forget(self, NULL);
	mailbox_close(&self->events);
	session_remove_context(self);
	free(self);
	return session_leave(__func__, 0);
}

/* The daemon reaches memory by address, so it never follows a page into a child. */
int ibv_fork_init(void)
{
	return 0;
}

enum ibv_fork_status ibv_is_fork_initialized(void)
{
	return IBV_FORK_UNNEEDED;
}
