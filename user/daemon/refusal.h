/* Why a connection could not be made, in words with a cure. Each returns a negative errno. */
#pragma once

#include "daemon/connection.h"

/* `error` is the socket's, or -EPROTO with the message set. */
int refusal_from_socket(const struct connection *connection, int error);

/* `reason` is an enum handshake_reason. */
int refusal_from_peer(const struct connection *connection, uint8_t reason);
int refusal_at_this_end(const struct connection *connection, uint8_t reason);
