/* Echo requests that clients ask for, from sending one to its response or timeout. */
#pragma once

#include "daemon/client.h"

#define MAX_PINGS 1024

int ping_start(struct call *call);

/* Gives their results to the clients of those that are answered. */
void pings_deliver(struct daemon *daemon);

void pings_close(struct daemon *daemon);
