/* A connection to the agent, and its lines. */
#pragma once

#include "conform/run/value.h"

#define TARGET_LINE_MAX 65536
/* A reply with this field can stand for the object that its request named. */
#define OBJECT_NAME "_name"

struct target {
	int socket;
	size_t length;
	char unread[TARGET_LINE_MAX];
};

int target_connect(struct target *target, const char *host, const char *port, uint64_t timeout);
void target_close(struct target *target, uint64_t timeout);

/* The line for a request, as text. A key whose value is `default` is left out. */
json_t *target_format(const char *verb, const json_t *keys);
int target_send(struct target *target, const char *line);
/* Reads what is there. Returns 1 with the reply, 0 if it is not whole yet, or an error. */
int target_receive(struct target *target, json_t **reply);
