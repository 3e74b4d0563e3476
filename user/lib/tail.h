/*
 * With MROCE_QUEUE_SERIAL_WRITES, a plain Write's end is a message of its own. One copy may store
 * its bytes in any order, so nothing less makes the last byte land last.
 */
#pragma once

#include "proto/ring.h"

/* How many of a Write's bytes go in its tail, or zero if it is not split. */
uint32_t tail_length(uint64_t remote_address, uint64_t length);

/* Moves the last `length` bytes of the Write in `body` to the entry that follows it. */
void tail_split(struct mrc_send_entry *body, struct mrc_send_entry *tail, uint32_t length);
