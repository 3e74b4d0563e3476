/* Operations between the two ends' QPs and regions, with every byte and field checked. */
#pragma once

#include "fixture.h"

/* A Send, Write or Read. Overwrites the start of both regions. */
void exercise(enum mroce_opcode opcode, uint32_t length);

/* Every opcode, at the sizes around the QP's MTU. */
void exercise_all(void);

/* On the word at `offset` in the server's region. The old value goes to that in the client's. */
struct mroce_send_request atomic_for(uint64_t id, enum mroce_opcode opcode, size_t offset,
				     uint64_t operand);

uint64_t word_at(const uint8_t *bytes);

/* Bytes that are never zero, and differ from call to call. */
void fill(uint8_t *bytes, size_t length);
