/*
 * A QP that was attached by hand has no TCP connection to tell it that its peer has gone. With the
 * setting `keepalive`, it asks by echoes.
 */
#pragma once

#include "io/loop.h"

struct qp;

struct keepalive {
	struct alarm alarm;
	uint64_t asking_since; /* when the oldest question that may be open was put */
};

/* After the QP is attached, and whenever its settings change. */
void keepalive_start(struct qp *qp);
void keepalive_stop(struct qp *qp);
