/*
 * The one piece of client memory, which all hosts share: a cluster moves more bytes than this
 * machine has. Every Write has the same target, and each packet is checked there as it lands.
 */
#pragma once

#include "../sim/queue.h"
#include "core/tables.h"

#define MEMORY_DOMAIN 1
#define MEMORY_SOURCE_KEY 0x5a0001
#define MEMORY_TARGET_KEY 0x7a0002
#define MEMORY_TARGET_ADDRESS 0x7e0000000000

void memory_init(void);

/* Gives a host the piece and its two regions. */
void memory_register(struct tables *tables);

/* An empty ring of at least `depth` entries. */
struct queue memory_take_queue(uint32_t depth, uint32_t entry_bytes);

/* Where a message's bytes come from. They differ with `name`. */
struct mrc_segment memory_source(uint64_t name, uint32_t length);

/* Whether that range of the target holds that range of the message. It does not afterwards. */
bool memory_take_target(uint64_t name, uint32_t offset, uint32_t length);
