/* Connecting a QP by hand, from addresses and numbers. */
#pragma once

#include "daemon/client.h"

int attach_qp(struct call *call);
