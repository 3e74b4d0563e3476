/* A queue of events behind a descriptor, which the program may poll or make non-blocking. */
#pragma once

#include <sys/queue.h>

#include "base/util.h"

struct letter {
	TAILQ_ENTRY(letter) link;
};

/* Its letters are under the lock of verbs/bridge.h. */
struct mailbox {
	int fd;
	TAILQ_HEAD(, letter) letters;
};

int mailbox_open(struct mailbox *mailbox);

/* Its letters stay the caller's to free. */
void mailbox_close(struct mailbox *mailbox);

void mailbox_put(struct mailbox *mailbox, struct letter *letter);

/* Takes back one that has not been read. */
void mailbox_remove(struct mailbox *mailbox, struct letter *letter);

/*
 * Called without the lock, and returns with it held unless it fails. It waits as read() does, and
 * is a cancellation point. Errors, with no message: -EAGAIN, -EINTR, -EBADF.
 */
int mailbox_take(struct mailbox *mailbox, struct letter **letter);
