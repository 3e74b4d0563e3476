/*
 * Reading a Unix socket whose other end is not trusted. It can send descriptors, and whoever drops
 * the last reference to one can be blocked for as long as the sender likes, by SO_LINGER for one.
 */
#pragma once

#include <sys/socket.h>

struct wary_extras {
	int fd;		     /* or -1; it needs wary_close_passed() */
	struct ucred sender; /* zeros unless the socket has SO_PASSCRED */
};

/*
 * Returns the message's whole length, zero at the end, -EAGAIN, or -EPROTO if it has more than one
 * descriptor.
 */
ssize_t wary_receive(int fd, void *message, size_t capacity, struct wary_extras *extras);

/* Closes the socket, and whatever is unread in it, on a thread of its own. */
void wary_close(int fd);

/* The same for a descriptor that it brought. Accepts -1. */
void wary_close_passed(int fd);
