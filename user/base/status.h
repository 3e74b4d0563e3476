#pragma once

#include "base/util.h"

/* Words for an enum mroce_status. */
const char *status_message(uint32_t status);
