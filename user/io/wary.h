/*
 * Reading a Unix socket whose other end is not trusted. It can send descriptors, and whoever drops
 * the last reference to one can be blocked for as long as the sender likes, by SO_LINGER for one.
 */
#pragma once

#include <sys/types.h>

/*
 * Returns the message's whole length, zero at the end, -EAGAIN, or -EPROTO if it has more than one
 * descriptor. `*passed` gets that one, or -1; it needs wary_close_passed().
 */
ssize_t wary_receive(int fd, void *message, size_t capacity, int *passed);

/* Closes the socket, and whatever is unread in it, on a thread of its own. */
void wary_close(int fd);

/* The same for a descriptor that it brought. Accepts -1. */
void wary_close_passed(int fd);
