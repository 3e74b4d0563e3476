/* The life of a QP, as its daemon leads it: made, connected, given tags, ended and removed. */
#pragma once

#include "world.h"

/* Makes the QP with tag 0. It is connected after `delay`. */
void side_create(struct side *side, uint64_t delay);

/* Makes the tag after `delay`. */
void lane_create_in(struct lane *lane, uint64_t delay);

/* The program disconnects or, if `will_destroy` is set, destroys it after `delay`. */
void side_end_in(struct side *side, uint64_t delay);

/* At the end of the run, first the one and then the other. */
void side_close(struct side *side);
void side_remove(struct side *side);

void connection_on_endpoint_failed(struct endpoint *endpoint);
void connection_on_tag_trouble(struct tag *tag);
