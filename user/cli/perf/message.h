/* What a QP's nth message is, and whether it arrived as it should. A mismatch is -EBADMSG. */
#pragma once

#include "cli/perf/perf.h"

/* Sets the opcode, and an atomic's operands. */
void message_set_operation(const struct plan *plan, struct mroce_send_request *request, uint64_t qp,
			   uint64_t message);

/* Readies the client's buffer: with the data to send, or the opposite of what it will fetch. */
void message_prepare(const struct plan *plan, uint8_t *bytes, uint64_t qp, uint64_t message);

/* Fills the server's region for Reads. */
void message_fill_readable(const struct plan *plan, uint8_t *region);

/* Checks the bytes where the message arrived, and the guard after them. */
int message_compare(const struct plan *plan, const uint8_t *bytes, uint64_t qp, uint64_t message);

/* Checks the QP's word in the server's region, and its guard, after the last of `count` atomics. */
int message_compare_word(const struct plan *plan, const uint8_t *region, uint64_t qp,
			 uint64_t count);

/* The error for a completion that does not describe the message. */
int message_misreported(uint64_t qp, uint64_t message);
