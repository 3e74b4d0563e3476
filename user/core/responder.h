/* Serving the peer's Reads and atomics (§3.3.1, §3.4.3). */
#pragma once

#include "core/endpoint.h"

/* Whether a peer that an HRNR holds may go on. */
bool responder_has_room(const struct endpoint *endpoint);

/* As mrc_env_judge_request(). `is_next` says that no earlier message of the tag is open. */
int responder_judge(const struct endpoint *endpoint, bool is_next);

/* Takes a request that the receive core has just delivered. */
void responder_take(struct tag *tag, const struct mrc_packet *request);

/* Executes the atomics whose turn has come. */
void responder_execute(struct tag *tag);

/* Where the atomic whose turn it is acts. Returns NULL if none is left, or if it failed. */
const struct message *responder_locate_atomic(struct tag *tag, struct location *location);

/* For that atomic, in ordinary memory. `original` is NULL if that could not be reached. */
void responder_on_executed(struct tag *tag, const uint64_t *original);

/* Acts on the responses that have been acknowledged, or have failed. */
void responder_complete(struct tag *tag);

/* The peer has had the responses to all its requests up to that MSN. */
void responder_on_peer_closed(struct tag *tag, uint16_t finished_msn);

/* Drops the atomics of a tag that has closed. Its responses go on. */
void responder_close(struct tag *tag);

void responder_free(struct tag *tag);

void responder_send_notices(struct endpoint *endpoint);
