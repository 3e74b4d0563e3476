/* A listening socket in an event loop. */
#pragma once

#include "io/loop.h"

struct acceptor {
	struct loop *loop; /* NULL while it is closed */
	struct watch watch;
	struct alarm pause;
	/* Owns `fd`, which does not block. */
	void (*on_accept)(void *context, int fd);
	void *context;
};

/* Takes over `fd`, a bound socket that does not block, even if it fails. */
int acceptor_open(struct acceptor *acceptor, struct loop *loop, int fd,
		  void (*on_accept)(void *context, int fd), void *context);
void acceptor_close(struct acceptor *acceptor);
