/* Whole messages, with descriptors, over Unix sockets. */
#pragma once

#include <sys/types.h>
#include <sys/un.h>

#include "base/util.h"

#define CHANNEL_MAX_DESCRIPTORS 4

struct descriptors {
	int fd[CHANNEL_MAX_DESCRIPTORS];
	uint32_t count;
};

/* Where the daemon is, unless a program is told otherwise. */
const char *channel_default_path(void);

/* Errors: -ENAMETOOLONG, -EINVAL (empty). */
int channel_address(struct sockaddr_un *address, const char *path);

/* A connected pair of SOCK_SEQPACKET sockets, on which only the first can send. */
int channel_pair(int fds[2]);

/*
 * Never blocks. `descriptors` may be NULL. Returns zero or a negative errno, and sets no message.
 */
int channel_send(int fd, const void *message, size_t length, const struct descriptors *descriptors);

/*
 * Returns the message's length, zero if the other end has closed, or a negative errno: -EMFILE if
 * there was no room for its descriptors. With `descriptors` NULL, any that came are dropped.
 */
ssize_t channel_receive(int fd, void *message, size_t capacity, struct descriptors *descriptors,
			int flags);

void descriptors_close(struct descriptors *descriptors);

/* Closes `*fd` unless it is negative, and makes it so. */
void close_fd(int *fd);
