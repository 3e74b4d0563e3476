/*
 * Bytes at the peer that many Writes and Reads of an ordered lane share. Each is planned as if
 * they ran one at a time, and the model then expects just that of them.
 */
#pragma once

#include "world.h"

struct board *board_create(const struct lane *lane);

/* May move a planned Write or Read to its lane's board, with another length, data and a fence. */
void board_plan(struct operation *operation);

/* For an operation that has been moved: its part of the board. */
struct buffer *board_range(const struct operation *operation);
