/* An id's addresses, and the path between them. */
#pragma once

#include "verbs/rdmacm/id.h"

/* Errors: -EINVAL. The functions below take addresses that have passed. */
int route_check_address(const struct sockaddr *address);

void route_copy_address(struct sockaddr_storage *to, const struct sockaddr *address);
__be16 route_port(const struct sockaddr *address);
void route_set_port(struct sockaddr *address, __be16 port);
struct mroce_address route_ip(const struct sockaddr *address);

/* The interface that a link-local address names, or zero. */
uint32_t route_scope(const struct sockaddr *address);

bool route_is_wildcard(const struct sockaddr *address);
bool route_is_loopback(const struct sockaddr *address);

/* Puts the id on the device's port, and gives it the GIDs of a path, whose peer may be unknown. */
void route_take_path(struct id *id, const struct mroce_path *path);

/* Gives a new id, which has the peer's greeting, the route that a request for `port` came by. */
int route_take_request(struct id *id, const struct mroce_event *request, __be16 port);

/* Gives an id that has connected the source that its peer sees, which the daemon may have chosen.
 */
int route_take_connection(struct id *id, const struct mroce_event *connected);
