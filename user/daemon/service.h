/* What the engine does for a QP. Every call needs the engine's lock. */
#pragma once

#include "daemon/engine.h"

/* After the client has rung: takes its new send requests, and flushes receives if the QP ended. */
void service_work_queues(struct engine *engine, struct engine_qp *qp);

/* After the receive core has rung, or anything else has changed the sender. */
void service_news(struct engine *engine, struct engine_qp *qp);

void service_deadline(struct engine *engine, struct engine_qp *qp);

/* Runs the receive core on a frame that XDP handed over. */
void service_frame(struct engine *engine, const uint8_t *frame, uint32_t length);

/* Queues a batch of packets, taking QPs in turn. Returns whether there were any. */
bool service_transmit(struct engine *engine);

/* Takes a QP off the engine's lists. */
void service_forget(struct engine *engine, struct engine_qp *qp);
