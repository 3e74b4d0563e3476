/*
 * A program that spins on its completion queues would keep the daemon, which it is waiting for,
 * from a CPU that they share.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Before a poll of a queue that has been empty so many times in a row. */
void courtesy_before_poll(uint32_t empty_polls);

/* After a poll of any queue that found something. */
void courtesy_on_completion(void);
