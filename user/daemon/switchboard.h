/* The daemons' TCP port: listening on each interface, and dialling over whichever gets through. */
#pragma once

#include "daemon/connection.h"

int switchboard_listen(struct interface *interface);
void switchboard_stop_listening(struct interface *interface);

/* Both return a socket's error, and set no message. */
int switchboard_dial(struct connection *connection);

/* After `error` on one port, tries the next. Fails once there is none, or no time. */
int switchboard_dial_elsewhere(struct connection *connection, int error);
