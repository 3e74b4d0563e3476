/*
 * A mapping of a FUSE file of zeros, in which a fault on any page but the first blocks until it is
 * released. While one does, this process must not map or unmap anything: that would block too.
 */
#pragma once

#include "fixture.h"

/* Needs root. Skips the test if the kernel has no FUSE. The mapping goes when the test ends. */
uint8_t *slow_file_map(void);

/* In place of that: a descriptor, each copy of which blocks when it is closed, until the release.
 */
int slow_file_open(void);

void slow_file_await_fault(void);

/* For good. It happens by itself after PATIENCE_MS. */
void slow_file_release(void);
