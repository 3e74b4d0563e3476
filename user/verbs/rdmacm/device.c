#include "verbs/rdmacm/device.h"

#include <ifaddrs.h>
#include <stdlib.h>

#include "abi/control.h"
#include "base/address.h"
#include "verbs/rdmacm/connection.h"

static struct device *latest;

static void on_loss(struct ibv_context *verbs)
{
	struct device *device = latest;
	struct id *id;

	while (device && device->verbs != verbs)
		device = device->earlier;
	if (!device)
		return;
	device->is_lost = true;
	LIST_FOREACH(id, &device->ids, link) {
		if (id->state == ID_LISTENING)
			event_post(event_prepare(&id->ending, id, RDMA_CM_EVENT_DEVICE_REMOVAL, 0));
		else
			connection_lose(id, -ENODEV);
	}
}

static int open_verbs(struct ibv_context **verbs)
{
	struct ibv_device **list = ibv_get_device_list(NULL);

	*verbs = list && list[0] ? ibv_open_device(list[0]) : NULL;
	if (list)
		ibv_free_device_list(list);
	return *verbs ? 0 : FAIL(ENODEV, "there is no device; start mroced, or set MROCE_SOCKET");
}

static int set_up(struct device *device)
{
	struct ibv_device_attr limits;
	int error = from_verbs(ibv_query_device(device->verbs, &limits), "query the device");

	if (error)
		return error;
	device->pd = ibv_alloc_pd(device->verbs);
	if (!device->pd)
		return FAIL_ERRNO("cannot make a protection domain");
	device->context = mroce_verbs_context(device->verbs);
	device->max_responder_resources = (uint8_t)MIN(limits.max_qp_rd_atom, UINT8_MAX);
	device->max_initiator_depth = (uint8_t)MIN(limits.max_qp_init_rd_atom, UINT8_MAX);
	return 0;
}

static int open_device(void)
{
	struct device *device = calloc(1, sizeof(*device));

	if (!device)
		return FAIL(ENOMEM, "out of memory");

	int error = open_verbs(&device->verbs);

	error = error ? error : set_up(device);
	if (error) {
		if (device->verbs)
			ibv_close_device(device->verbs);
		free(device);
		return error;
	}
	device->earlier = latest;
	latest = device;
	mroce_verbs_watch_daemon(device->verbs, on_loss);
	return 0;
}

int device_get(struct device **device)
{
	int error = !latest || latest->is_lost || device_is_inherited(latest) ? open_device() : 0;

	*device = latest;
	return error;
}

bool device_is_inherited(const struct device *device)
{
	return !mroce_verbs_context(device->verbs);
}

static bool host_has_address(const struct mrc_address *address)
{
	struct ifaddrs *list;
	bool is_found = false;

	if (getifaddrs(&list))
		return false;
	for (const struct ifaddrs *entry = list; entry && !is_found; entry = entry->ifa_next) {
		if (!entry->ifa_addr || !is_ip(entry->ifa_addr))
			continue;

		struct mrc_address own = address_from_socket(entry->ifa_addr);

		is_found = address_equals(&own, address);
	}
	freeifaddrs(list);
	return is_found;
}

int device_find_port(const struct device *device, const struct mroce_address *address,
		     uint32_t scope, uint32_t *port)
{
	struct mroce_port_info info = {.size = sizeof(info), .port_count = 1};
	struct mrc_address wanted = mrc_address_from_api(address);

	for (*port = 0; *port < info.port_count; ++*port) {
		int error = from_mroce(mroce_port_query(device->context, *port, &info));

		if (error)
			return error;
		if (scope && scope != info.ifindex)
			continue;
		for (uint32_t i = 0; i < info.address_count; i++) {
			if (!memcmp(&info.addresses[i], address, sizeof(*address)))
				return 0;
		}
	}
	if (!host_has_address(&wanted))
		return FAIL(EADDRNOTAVAIL, "%s is no address of this host",
			    address_format(&wanted).text);
	return FAIL(ENODEV, "%s is not on an interface that mroced serves",
		    address_format(&wanted).text);
}

int device_find_link(const struct device *device, uint32_t scope, struct mroce_path *path)
{
	struct mroce_port_info info = {.size = sizeof(info), .port_count = 1};

	for (path->port = 0; path->port < info.port_count; path->port++) {
		int error = from_mroce(mroce_port_query(device->context, path->port, &info));

		if (error)
			return error;
		for (uint32_t i = 0; info.ifindex == scope && i < info.address_count; i++) {
			struct mrc_address own = mrc_address_from_api(&info.addresses[i]);

			path->local = info.addresses[i];
			if (address_is_link_local(&own))
				return 0;
		}
	}
	return FAIL(ENETUNREACH, "mroced serves no link-local address on interface %u", scope);
}

struct ibv_context **rdma_get_devices(int *num_devices)
{
	struct ibv_context **list = calloc(2, sizeof(struct ibv_context *));
	struct device *device;

	mroce_verbs_lock();

	int error = list ? device_get(&device) : FAIL(ENOMEM, "out of memory");

	if (error) {
		free(list);
		list = NULL;
	} else {
		list[0] = device->verbs;
	}
	if (num_devices)
		*num_devices = !error;
	unlock_and_conclude(__func__, error);
	return list;
}

void rdma_free_devices(struct ibv_context **list)
{
	free(list);
}
