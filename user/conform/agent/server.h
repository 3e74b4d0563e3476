/* The listening socket, and a thread for each connection. */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>
#include <sys/socket.h>

/* Only ADDRESS[:PORT], with the address written in full: no name, and no "0" for all addresses. */
bool server_parse_address(const char *text, struct sockaddr_storage *address);

/* Returns the socket, or -1 with errno. A port of 0 in `address` becomes the one that was chosen.
 */
int server_listen(struct sockaddr_storage *address);

uint16_t server_port(const struct sockaddr_storage *address);

_Noreturn void server_run(int listener, struct ibv_device *device);
