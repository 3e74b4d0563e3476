/* The one capture that can run. It lasts as long as the client that asked for it. */
#pragma once

#include "daemon/client.h"

int capture_start(struct call *call);

/* Does nothing unless the capture is this client's. */
void capture_end(struct client *client);
