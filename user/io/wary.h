/*
 * Reading a Unix socket whose other end is not trusted. It can send descriptors, and whoever drops
 * the last reference to one can be blocked for as long as the sender likes, by SO_LINGER for one.
 */
#pragma once

#include <sys/types.h>

/*
 * Returns the message's whole length, zero at the end, -EAGAIN, or -EPROTO if it has descriptors.
 */
ssize_t wary_receive(int fd, void *message, size_t capacity);

/* Closes the socket, and whatever is unread in it, on a thread of its own. */
void wary_close(int fd);
