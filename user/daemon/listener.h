/* Listeners, and the connection requests that wait for their application's answer. */
#pragma once

#include "daemon/connection.h"

int listener_create(struct call *call);
int listener_accept(struct call *call);
int listener_reject(struct call *call);

/* Offers a request to the listener on its address and port, or rejects it. */
void listener_offer(struct connection *connection, const struct handshake *request);

/* The request has been answered, or else its sender has gone. Both accept NULL. */
void offer_close(struct offer *offer);
void offer_withdraw(struct offer *offer);

int private_data_check(const struct mroce_private_data *private_data);
