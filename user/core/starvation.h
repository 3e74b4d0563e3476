/* Telling a peer that what it was refused for is there now: RNR-Cancel (§4.10.1). */
#pragma once

#include "core/endpoint.h"

/* After a refusal for want of a receive, and after the client has posted some. */
void starvation_review(struct tag *tag);
void starvation_review_srq(struct device *device, struct srq *srq);

/* For a tag that is added after the QP was connected. */
void starvation_on_new_tag(struct tag *tag);

/* Sends the cancel that an HRNR calls for, once there is room. */
void starvation_review_endpoint(struct endpoint *endpoint);

void starvation_forget(struct tag *tag);
