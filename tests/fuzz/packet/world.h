/*
 * The packet target's scene: one device, whose QPs are connected to each other in pairs over a wire
 * that the input controls. So there is an honest peer to draw on, and frames can be forged too.
 */
#pragma once

#include "../support/queue.h"
#include "core/endpoint.h"
#include "core/space.h"
#include "core/tag.h"

/* The last is a bystander, which has regions and no QP. */
#define CLIENTS 3
#define ACTIVE_CLIENTS 2
#define QPS 4
#define TAGS 3 /* in each of the first two QPs; the others have one */
#define REGIONS_EACH 6
#define REGION_BYTES (16 * KIB)
#define MAX_WORK_IDS 4096

struct region {
	uint8_t *bytes; /* poisoned unless the device has a reason to touch them */
	struct mrc_region *shared;
	bool may_change;
};

struct client {
	struct space space;
	struct mrc_doorbell doorbell;
	struct srq srq;
	struct queue shared_receives;
	struct queue completions;
	struct region regions[REGIONS_EACH];
	/* Its own regions, and then the bystander's. */
	struct mrc_segment buffers[2 * REGIONS_EACH];
	bool has_scribbled;
};

struct qp_tag {
	struct tag core;
	struct queue sends;
	struct queue receives;
};

struct qp {
	struct endpoint endpoint;
	struct next_hop next_hop;
	struct client *client;
	struct qp *peer;
	struct qp_tag tags[TAGS];
	uint32_t tag_count;
	uint32_t number;
};

struct world {
	struct device device;
	struct settings settings;
	struct client clients[CLIENTS];
	struct qp qps[QPS];
	uint32_t mtu;
	uint32_t next_id;
	bool has_completed[MAX_WORK_IDS];
};

extern struct world world;

/* world.c */

void world_open(struct input *input);
void world_close(void);

/* Accepts a QP that is connected already, or has ended. */
void qp_connect(struct qp *qp);

/* Takes it out of the device, and puts it back as new. */
void qp_reset(struct qp *qp, uint32_t max_tags);

/* Returns false if it has all of its tags, or has ended. */
bool qp_add_tag(struct qp *qp);

struct qp *pick_qp(struct input *input);
struct qp_tag *pick_tag(struct input *input, struct qp *qp);

/* memory.c */

void memory_open(struct tables *tables);

/* Checks that nothing has changed that may not. */
void memory_close(void);

struct buffers client_buffers(const struct client *client);

/* The client has named this key in a work request. */
void client_expose(struct client *client, uint32_t key);
void region_deregister(struct region *region);

/* Does nothing unless a batch is running. Bit i of `failures` fails every eighth copy from i. */
void client_finish_batch(struct client *client, uint8_t failures);

/* wire.c */

uint8_t *wire_next_frame(struct device *device, uint32_t lane, uint32_t length);
void wire_commit(struct device *device, uint32_t lane, uint32_t length);
void wire_clear(void);

/* Delivers the frames that are on the wire now. */
void wire_flush(void);

/* Gives the device a copy that has no byte to spare. */
void wire_inject(const uint8_t *frame, uint32_t length);

/* Puts the framing and the mCRC around `length` bytes that are at their place, and injects that. */
void wire_seal(uint8_t *frame, const struct mrc_envelope *envelope, uint32_t length);

step_fn step_deliver, step_drop, step_tamper, step_jam;

/* forge.c */

step_fn step_forge_data, step_forge_ack, step_forge_cancel, step_forge_echo, step_forge_raw;
