/*
 * The side channel: JSON objects, one per line, over TCP.
 *
 *	client: the plan                  server: {port, address, key}
 *	client: {messages} for each QP    server: the summary
 *
 * The server may send {error} in place of either, or at any time between them.
 */
#pragma once

#include <jansson.h>

#include "cli/perf/perf.h"

/* Each returns a descriptor or a negative errno. */
int side_listen(uint16_t port);
int side_connect(const char *host, uint16_t port);

/* Makes a dead peer show as an error. */
void side_watch_peer(int fd);

/* Takes over `message`. */
int side_send(int fd, json_t *message);

/* Whether side_receive() has something to read, or to report, within that time. */
bool side_is_readable(int fd, int timeout_ms);

/* Reads one message as json_unpack() would. Errors: -EBADMSG (a failed comparison), others. */
int side_receive(int fd, int timeout_ms, const char *format, ...);

/* Sends the current error, which has the code `error`. */
void side_send_error(int fd, int error);

int side_send_plan(int fd, const struct plan *plan);
int side_receive_plan(int fd, int timeout_ms, struct plan *plan);

int side_send_summary(int fd, const struct summary *summary);
int side_receive_summary(int fd, int timeout_ms, struct summary *summary);
