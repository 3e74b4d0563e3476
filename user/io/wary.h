/*
 * Reading a Unix socket whose other end is not trusted. It can send descriptors, and whoever drops
 * the last reference to one can be blocked for as long as the sender likes, by SO_LINGER for one.
 */
#pragma once

#include <sys/queue.h>
#include <sys/socket.h>

#include "base/util.h"

/* A thread that waits on behalf of a client that has gone. */
struct wary_hold {
	LIST_ENTRY(wary_hold) link;
	uid_t uid;
	uint64_t since;
};

struct wary_extras {
	int fd;		     /* or -1; it needs wary_close_passed() */
	struct ucred sender; /* zeros unless the socket has SO_PASSCRED */
};

/*
 * Returns the message's whole length, zero at the end, -EAGAIN, or -EPROTO if it has more than one
 * descriptor.
 */
ssize_t wary_receive(int fd, void *message, size_t capacity, struct wary_extras *extras, uid_t uid);

/*
 * Closes a user's socket, and whatever is unread in it, on a thread of its own. A wait that a
 * signal can end is ended.
 */
void wary_close(int fd, uid_t uid);

/* The same for a descriptor that it brought. Accepts -1. */
void wary_close_passed(int fd, uid_t uid);

/* For any thread. Each of those closings is a hold too. */
void wary_begin_hold(struct wary_hold *hold, uid_t uid);
void wary_end_hold(struct wary_hold *hold);
uint32_t wary_count_holds(uid_t uid, uint64_t begun_before);
