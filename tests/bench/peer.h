/* What the peers that use TCP share. Each function ends the program with a message if it fails. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define MAX_RUN_MS 1000000
/* How long a server waits for its client, and what a run may take beyond its nominal time. */
#define PATIENCE_S 30

uint64_t peer_number(const char *text, uint64_t least, uint64_t most);

/* Both take a numeric address, and return a connection with TCP_NODELAY. */
int peer_accept(const char *address, const char *port);
int peer_connect(const char *address, const char *port);

void peer_send(int fd, const void *data, size_t bytes);
void peer_receive(int fd, void *data, size_t bytes);

/* Ends the program if it still runs this long, and PATIENCE_S, from now. */
void peer_limit_time(uint64_t milliseconds);
