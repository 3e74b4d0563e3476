/* Packets as the language's records, and as bytes. */
#pragma once

#include "conform/codec/codec.h"
#include "conform/run/value.h"

#define DATAGRAM_MAX 65000

bool is_packet_field(const char *name);
/* Also the kinds of damage, and the like. */
bool is_settable_field(const char *name);
/* Whether each has the type that its name calls for. */
int packet_check_fields(const json_t *given);

/* These take classes, such as `data` and `nak`, too. */
bool is_kind(const char *name);
bool packet_is(const json_t *packet, const char *kind);

/* NULL for an opcode that is not defined. */
const char *kind_name(uint64_t opcode, uint64_t type);
/* The opcode of its kind, whatever its `opcode` field says. */
uint8_t kind_opcode(const json_t *packet);

/* A record with only its kind and what that fixes, or NULL. */
json_t *packet_new(const char *kind);
bool packet_can_have(const json_t *packet, enum codec_field field);
bool packet_has_payload(const json_t *packet);
bool packet_takes_receive(const json_t *packet);
bool packet_ends_message(const json_t *packet, int64_t mtu);
bool packet_has_pattern(const json_t *packet, int64_t seed, int64_t mtu);

/* Gives a field a value that packet_forget_derived() takes away, unless it has one. */
void packet_derive(json_t *packet, const char *field, json_t *value);
void packet_forget_derived(json_t *packet);

/* Returns the length, and leaves in the record what was put on the wire. */
int packet_encode(json_t *packet, int64_t mtu, uint8_t bytes[DATAGRAM_MAX]);
/* NULL if it is malformed. */
json_t *packet_decode(const uint8_t *bytes, uint32_t length);
