/* Attaching the two ends' QPs to each other. */
#pragma once

#include "fixture.h"

#define TERMS(...) MROCE_OPTIONS(mroce_attach_options, __VA_ARGS__)

int try_attach(const struct end *end, const struct mroce_attach_options *options);
void attach_both(const struct mroce_attach_options *at_client,
		 const struct mroce_attach_options *at_server);
