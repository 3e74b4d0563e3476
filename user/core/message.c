#include "core/message.h"

#include <stdlib.h>
#include <string.h>

static const struct {
	uint8_t first;
	uint8_t last;
} wire_opcodes[] = {
	[MROCE_OP_SEND] = {MRC_OP_SEND, MRC_OP_SEND_LAST},
	[MROCE_OP_SEND_IMMEDIATE] = {MRC_OP_SEND, MRC_OP_SEND_IMMEDIATE},
	[MROCE_OP_WRITE] = {MRC_OP_WRITE, MRC_OP_WRITE},
	[MROCE_OP_WRITE_IMMEDIATE] = {MRC_OP_WRITE_IMMEDIATE, MRC_OP_WRITE_IMMEDIATE_LAST},
	[MROCE_OP_SEND_INVALIDATE] = {MRC_OP_SEND, MRC_OP_SEND_INVALIDATE},
	[MROCE_OP_READ] = {MRC_OP_READ, MRC_OP_READ},
	[MROCE_OP_READ_IMMEDIATE] = {MRC_OP_READ_IMMEDIATE, MRC_OP_READ_IMMEDIATE},
	[MROCE_OP_FETCH_ADD] = {MRC_OP_FETCH_ADD, MRC_OP_FETCH_ADD},
	[MROCE_OP_COMPARE_SWAP] = {MRC_OP_COMPARE_SWAP, MRC_OP_COMPARE_SWAP},
};

/* Not calloc(), which passes glibc's cache of small blocks by. */
struct message *message_create(size_t extra_bytes)
{
	struct message *message = malloc(sizeof(*message) + extra_bytes);

	if (message)
		memset(message, 0, sizeof(*message));
	return message;
}

void message_free(struct message *message)
{
	if (message)
		free(message->refused);
	free(message);
}

uint8_t message_wire_opcode(const struct message *message, bool is_last, bool has_send_last)
{
	uint8_t opcode = message->entry.work.opcode;

	if (message->request_opcode)
		return mrc_is_read(message->request_opcode) ? MRC_OP_READ_RESPONSE
							    : MRC_OP_ATOMIC_RESPONSE;
	/* It has failed, and is never sent. */
	if (opcode >= ARRAY_LENGTH(wire_opcodes))
		return MRC_OP_WRITE;
	if (message_is_empty_write(message))
		return MRC_OP_READ;
	if (!is_last || (opcode == MROCE_OP_SEND && !has_send_last))
		return wire_opcodes[opcode].first;
	return wire_opcodes[opcode].last;
}

bool message_asks(const struct message *message)
{
	uint8_t opcode = message_wire_opcode(message, false, false);

	return mrc_is_read(opcode) || mrc_is_atomic(opcode);
}

bool message_takes_receive(const struct message *message)
{
	return mrc_takes_receive(message_wire_opcode(message, false, false));
}

uint32_t message_payload_length(const struct message *message)
{
	return message_asks(message) ? 0 : message->entry.work.length;
}
