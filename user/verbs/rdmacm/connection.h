/* Making and ending an id's connection. */
#pragma once

#include "verbs/rdmacm/id.h"

/* Makes a new id, which has the peer's greeting, the passive end of a request. */
void connection_take_request(struct id *id, uint64_t request);

/* `rejection` is an enum rejection. It succeeds if the peer has given up. */
int connection_refuse(const struct device *device, uint64_t request, uint8_t rejection,
		      const void *private_data, uint8_t length);

/* The sender of a request that the program has read has given up. */
void connection_note_withdrawal(struct id *id);

/* Tells the program that its connection, or its attempt at one, is over, if it has either. */
void connection_lose(struct id *id, int error);

/* For an id that is being destroyed: rejects or disconnects the peer, with no event here. */
void connection_abandon(struct id *id);
