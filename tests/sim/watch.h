/* The model of the wire: each frame is judged, against memory too, as it leaves its host. */
#pragma once

#include "world.h"

void watch_frame(struct world *world, const struct frame *frame);
