/* Changing a QP's settings and a tag's first numbers, before or after it is connected. */
#pragma once

#include "daemon/client.h"

int modify_settings(struct call *call);
int modify_sequence(struct call *call);
