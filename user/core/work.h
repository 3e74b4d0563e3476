/* A tag's send queue: taking requests from the client's ring, and completing them. */
#pragma once

#include "core/endpoint.h"

void work_fetch(struct tag *tag);
void work_complete(struct tag *tag);
