/* Draws settings and terms. `is_wide` asks for few flows with full windows. */
#pragma once

#include "world.h"

struct settings tuning_for_host(bool is_wide);
struct host_timing tuning_timing(uint64_t link_delay, uint64_t calm_at);

/* Sets the settings and terms of both sides. */
void tuning_for_connection(struct connection *connection, bool is_wide);

/* Gives one side time limits that the faults can exceed. */
void tuning_make_impatient(struct connection *connection);

/* For the two ends of a tag. */
void tuning_sequences(struct mroce_sequence *one, struct mroce_sequence *other);
