/* The device under test, and its addresses. */
#pragma once

#include "session.h"

/*
 * The one with that name. Given NULL, the one that has `address`, or else the first. Returns NULL
 * if there is none.
 */
struct ibv_device *device_choose(struct ibv_device **list, const char *name,
				 const union ibv_gid *address);

bool device_open(struct session *session, struct request *request);
bool device_find_source(struct ibv_context *context, const union ibv_gid *gid,
			struct source *source);

union ibv_gid gid_of_socket(const struct sockaddr_storage *address);
bool gid_parse(const char *text, union ibv_gid *gid);

struct gid_text {
	char text[INET6_ADDRSTRLEN];
};
struct gid_text gid_format(const union ibv_gid *gid);
bool gid_is_ipv4(const union ibv_gid *gid);
