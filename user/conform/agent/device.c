#include "device.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <fcntl.h>
#include <string.h>

#include "commands.h"

#define PROTOCOL_VERSION 1
#define MAX_SOURCES 256

static const uint8_t ipv4_prefix[12] = {[10] = 0xff, [11] = 0xff};

bool gid_is_ipv4(const union ibv_gid *gid)
{
	return !memcmp(gid->raw, ipv4_prefix, sizeof(ipv4_prefix));
}

union ibv_gid gid_of_socket(const struct sockaddr_storage *address)
{
	union ibv_gid gid;

	if (address->ss_family == AF_INET6) {
		memcpy(gid.raw, &((const struct sockaddr_in6 *)address)->sin6_addr, sizeof(gid));
		return gid;
	}
	memcpy(gid.raw, ipv4_prefix, sizeof(ipv4_prefix));
	memcpy(gid.raw + sizeof(ipv4_prefix), &((const struct sockaddr_in *)address)->sin_addr,
	       sizeof(struct in_addr));
	return gid;
}

bool gid_parse(const char *text, union ibv_gid *gid)
{
	memcpy(gid->raw, ipv4_prefix, sizeof(ipv4_prefix));
	return inet_pton(AF_INET, text, gid->raw + sizeof(ipv4_prefix)) == 1 ||
	       inet_pton(AF_INET6, text, gid->raw) == 1;
}

struct gid_text gid_format(const union ibv_gid *gid)
{
	struct gid_text out;

	if (gid_is_ipv4(gid))
		inet_ntop(AF_INET, gid->raw + sizeof(ipv4_prefix), out.text, sizeof(out.text));
	else
		inet_ntop(AF_INET6, gid->raw, out.text, sizeof(out.text));
	return out;
}

/* A RoCE device lists each address again for version 1, which does not travel over UDP. */
static bool read_source(struct ibv_context *context, struct source *source)
{
	struct ibv_gid_entry entry;

	if (ibv_query_gid_ex(context, source->port, source->index, &entry, 0) ||
	    entry.gid_type == IBV_GID_TYPE_ROCE_V1)
		return false;
	source->gid = entry.gid;
	return true;
}

static size_t list_sources(struct ibv_context *context, struct source sources[MAX_SOURCES])
{
	struct ibv_device_attr device;
	struct ibv_port_attr attr;
	size_t count = 0;

	if (ibv_query_device(context, &device))
		return 0;
	for (int port = 1; port <= device.phys_port_cnt; port++) {
		if (ibv_query_port(context, (uint8_t)port, &attr))
			continue;
		for (int i = 0; i < attr.gid_tbl_len && i < UINT8_MAX && count < MAX_SOURCES; i++) {
			sources[count] =
				(struct source){.port = (uint8_t)port, .index = (uint8_t)i};
			count += read_source(context, &sources[count]);
		}
	}
	return count;
}

/* If the device lacks that address, gives its first of the same IP version, and returns false. */
bool device_find_source(struct ibv_context *context, const union ibv_gid *gid,
			struct source *source)
{
	struct source sources[MAX_SOURCES];

	*source = (struct source){.port = 1};
	for (size_t i = list_sources(context, sources); i--;) {
		if (gid_is_ipv4(&sources[i].gid) != gid_is_ipv4(gid))
			continue;
		*source = sources[i];
		if (!memcmp(source->gid.raw, gid->raw, sizeof(gid->raw)))
			return true;
	}
	return false;
}

static bool has_address(struct ibv_device *device, const union ibv_gid *address)
{
	struct ibv_context *context = ibv_open_device(device);
	struct source source;

	if (!context)
		return false;

	bool has = device_find_source(context, address, &source);

	ibv_close_device(context);
	return has;
}

struct ibv_device *device_choose(struct ibv_device **list, const char *name,
				 const union ibv_gid *address)
{
	for (struct ibv_device **device = list; *device; device++) {
		if (name ? !strcmp(ibv_get_device_name(*device), name)
			 : has_address(*device, address))
			return *device;
	}
	return name ? NULL : *list;
}

bool device_open(struct session *session, struct request *request)
{
	struct ibv_context *context = ibv_open_device(session->device);

	if (!context)
		return request_check(request, "ibv_open_device", -1);
	if (!request_check(request, "ibv_query_device",
			   ibv_query_device(context, &session->limits)) ||
	    !request_check(request, "fcntl", fcntl(context->async_fd, F_SETFL, O_NONBLOCK))) {
		ibv_close_device(context);
		return false;
	}
	session->context = context;
	device_find_source(context, &session->reached, &session->source);
	return true;
}

static void answer_firmware(struct request *request, const char *version, size_t size)
{
	size_t length = strnlen(version, size);

	request_answer(request, " firmware=%s", length ? "" : "none");
	for (size_t i = 0; i < length; i++)
		request_answer(request, "%c",
			       isgraph((unsigned char)version[i]) ? version[i] : '_');
}

void command_device(struct session *session, struct request *request)
{
	const struct ibv_device_attr *limits = &session->limits;
	const struct source *source = &session->source;
	struct ibv_port_attr port;

	if (!request_is_sound(request) ||
	    !request_check(request, "ibv_query_port",
			   ibv_query_port(session->context, source->port, &port)))
		return;
	request_answer(request, " protocol=%d name=%s vendor=0x%x part=%u", PROTOCOL_VERSION,
		       ibv_get_device_name(session->device), limits->vendor_id,
		       limits->vendor_part_id);
	answer_firmware(request, limits->fw_ver, sizeof(limits->fw_ver));
	request_answer(request, " ports=%u max_qp_wr=%d max_sge=%d max_cqe=%d max_srq=%d",
		       limits->phys_port_cnt, limits->max_qp_wr, limits->max_sge, limits->max_cqe,
		       limits->max_srq);
	request_answer(request, " max_rd_atomic=%d max_dest_rd_atomic=%d atomics=%d",
		       limits->max_qp_init_rd_atom, limits->max_qp_rd_atom,
		       limits->atomic_cap != IBV_ATOMIC_NONE);
	request_answer(request, " address=%s port=%u sgid_index=%u mtu=%u max_message=%u",
		       gid_format(&source->gid).text, source->port, source->index,
		       128u << port.active_mtu, port.max_msg_sz);
}

void command_gids(struct session *session, struct request *request)
{
	struct source sources[MAX_SOURCES];
	size_t count = request_is_sound(request) ? list_sources(session->context, sources) : 0;

	request_answer(request, " count=%zu", count);
	for (size_t i = 0; i < count; i++)
		request_answer(request, "%s%s",
			       i ? "," : " address=", gid_format(&sources[i].gid).text);
	for (size_t i = 0; i < count; i++)
		request_answer(request, "%s%u", i ? "," : " port=", sources[i].port);
	for (size_t i = 0; i < count; i++)
		request_answer(request, "%s%u", i ? "," : " sgid_index=", sources[i].index);
}
