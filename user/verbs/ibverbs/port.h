/* Ports, which are the daemon's interfaces numbered from 1, and GIDs, which are their addresses. */
#pragma once

#include <string.h>

#include "verbs/ibverbs/session.h"

#undef ibv_query_port

/* §10.5 */
#define MTU_8192 6

static inline uint32_t mtu_bytes(uint32_t code)
{
	return 128u << code;
}

/* Fills a struct whose size is that of the program's headers, which may be older or newer. */
static inline void copy_out(void *theirs, size_t their_size, const void *ours, size_t our_size)
{
	memset(theirs, 0, their_size);
	memcpy(theirs, ours, MIN(their_size, our_size));
}

int port_query(struct ibv_context *context, uint8_t port_num, struct ibv_port_attr *port_attr,
	       size_t port_attr_len);

/* Errors: -EINVAL (there is no such port). */
int port_check(struct ibv_context *context, uint32_t port_num);

/* Errors: also -ENODATA (that entry is empty). */
int port_find_gid(struct ibv_context *context, uint32_t port_num, uint32_t index,
		  struct mroce_address *gid);

/* A LID is the low half of an IPv4 address on the subnet of `own`. Errors: -ENETUNREACH. */
int port_find_lid(const struct mroce_address *own, uint16_t lid, struct mroce_address *peer);

/* These need the lock. */
int ports_survey(struct session *session);
void port_on_change(struct session *session, uint32_t port);
