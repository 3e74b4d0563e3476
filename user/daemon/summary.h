/* What mroced --check prints: the configuration as it was understood. */
#pragma once

#include "daemon/daemon.h"

void summary_print(const struct daemon_options *options, const struct config *config);
