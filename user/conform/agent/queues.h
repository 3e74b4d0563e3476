/* Protection domains, and every kind of queue. */
#pragma once

#include "session.h"

/* These make the default one when it is first named. NULL means that the request has failed. */
struct ibv_pd *queues_find_pd(struct session *session);
struct ibv_cq *queues_find_cq(struct session *session, const char *name);
