/* Clients that speak abi/control.h by themselves, and remember what they have been given. */
#pragma once

#include "../support/queue.h"
#include "abi/control.h"
#include "abi/doorbell.h"
#include "daemon/client.h"

#define USERS 2
#define MAX_RECORDS 256
#define MAX_TAG_RECORDS 128
#define MAX_CHANNELS 32
#define MAX_BUFFERS 8
#define MAX_OFFERS 8
#define USER_PORT 7000 /* plus the user's index */
#define ORDINARY_BYTES (64 * KIB)

/* An object. Only the fields that its kind has are set. */
struct record {
	uint64_t id;
	enum object_kind kind;
	bool is_gone;
	uint32_t number; /* a QP's, or an SRQ's index in the doorbell */
	struct queue queue;
	uint8_t *memory; /* a piece's; it stays mapped until the user hangs up */
	uint64_t bytes;
	uint64_t used;
};

struct tag_record {
	struct queue sends;
	struct queue receives;
	const struct record *srq;
	uint32_t index;
};

/* A socket on which a second response comes. */
struct channel {
	int fd;
	bool is_answered;
};

struct user {
	int fd; /* -1 while it is not connected */
	int event_fd;
	struct mrc_doorbell *doorbell;
	struct record records[MAX_RECORDS];
	uint32_t record_count;
	struct tag_record tags[MAX_TAG_RECORDS];
	uint32_t tag_count;
	struct channel channels[MAX_CHANNELS];
	uint32_t channel_count;
	struct mrc_segment buffers[MAX_BUFFERS];
	uint32_t buffer_count;
	uint64_t offers[MAX_OFFERS];
	uint32_t offer_count; /* ever; the latest few are kept */
};

/* A request as it is sent. */
struct letter {
	struct mrc_request request;
	uint8_t excess[8];
	size_t length;
	struct descriptors descriptors; /* closed once they are sent */
};

extern struct user users[USERS];

/* user.c */

void users_begin(void);
void users_hang_up(void);
void user_hang_up(struct user *user);

/* Connects anew, and says nothing. */
void user_dial(struct user *user);

/* Returns false if the daemon has cut the user off. */
bool user_send(struct user *user, struct letter *letter);

/* Sends it, and checks that one response comes, or the end if the letter calls for that. */
void user_call(struct user *user, struct letter *letter);

/* Takes and checks events and second responses. */
void user_read(struct user *user);

/* Its latest object of that kind by default, or NULL if it has none. */
struct record *user_pick(struct user *user, enum object_kind kind, struct input *input);

/* requests.c */

/* Writes a request that, with an empty input, is a valid one if any can be. */
void letter_write(struct letter *letter, struct user *user, uint32_t type, struct input *input);
void user_request(struct user *user, uint32_t type, struct input *input);

/* Connects anew, and makes an object of each kind, and a region of ordinary memory. */
void user_furnish(struct user *user);

/* A file that can stand for a client's ordinary memory. */
int ordinary_memory_open(void);

/* steps.c */

struct user *pick_user(struct input *input);

step_fn step_post_send, step_post_receive, step_read, step_scribble, step_furnish;

/* For a port of a peer: mostly one that has a route. */
struct mrc_address pick_port_address(struct input *input);
