/* One end of a connection over plain memory: a real device, one QP, and a client's queues. */
#pragma once

#include "core/echo.h"
#include "core/space.h"
#include "test.h"

#define HOST_TAGS 3
#define HOST_RING_DEPTH 4096
#define HOST_AREA_BYTES (80 * MIB)
#define HOST_REGION_ADDRESS 0x7f1200000000u
#define HOST_MAX_ECHO 64
#define HOST_MAX_PORTS 4

/* The first three name all of the host's memory, and only the third allows invalidation. */
#define HOST_KEY 0x5eed0007u
#define HOST_ORDINARY_KEY 0x5eed0017u
#define HOST_SPARE_KEY 0x5eed0027u
#define HOST_BAD_KEY (HOST_KEY + MRC_RANDOM_SLOTS)

/* Each is the index of a completion queue, and of the area of memory that such work uses. */
enum host_role {
	HOST_ASKS,
	HOST_SERVES,
	HOST_ROLES,
};

struct host_send {
	struct mrc_send_entry entry;
	struct mrc_segment segment;
};

struct host_receive {
	struct mrc_work work;
	struct mrc_segment segment;
};

#define HOST_RING(type)                        \
	struct {                               \
		struct mrc_ring_header header; \
		type entries[HOST_RING_DEPTH]; \
	} __attribute__((aligned(MRC_CACHE_LINE)))

/* What a client shares with its device. */
struct host_client {
	HOST_RING(struct host_send) sends[HOST_TAGS];
	HOST_RING(struct host_receive) receives[HOST_TAGS + 1]; /* the last is the SRQ */
	HOST_RING(struct mrc_completion_entry) completions[HOST_ROLES];
	uint8_t memory[HOST_ROLES][HOST_AREA_BYTES];
};

/* It must start as zeros. Most of it is never touched, so it belongs in a fresh mapping. */
struct host {
	struct mrc_qp qp;
	struct mrc_tag shared_tags[HOST_TAGS];
	struct mrc_cq cqs[HOST_ROLES];
	struct mrc_srq shared_srq;
	struct host_client client;

	struct device device;
	struct mrc_counters *counters;
	struct space space;
	struct endpoint endpoint;
	struct tag tags[HOST_TAGS];
	struct srq srq;
	struct next_hop next_hop;
	struct next_hop further_hops[HOST_MAX_PORTS * HOST_MAX_PORTS - 1];
	bool is_unmapped;    /* every copy to or from ordinary memory fails */
	bool has_retired;    /* the test has taken its endpoint out */
	bool is_inattentive; /* its client takes no completions */

	/* The frame being written, and who gets it. */
	_Alignas(2) uint8_t frame[DATAGRAM_MAX_FRAME];
	uint32_t lane;
	void (*on_frame)(void *context, struct host *host, uint32_t length);
	void *context;

	/* What the device has reported. */
	uint32_t failures;
	uint32_t troubles[HOST_TAGS];
	uint32_t echoes;
	struct echo echo;
	uint8_t echo_payload[HOST_MAX_ECHO];

	struct tables tables;
	struct mrc_config config;
	struct mrc_bell bell;
	struct mrc_doorbell doorbell;
	struct mrc_qp_index qp_index;
	struct mrc_region regions[MRC_RANDOM_SLOTS];
};

/* Leaves the QP unconnected, and without a tag. */
void host_init(struct host *host, const struct settings *settings, uint32_t qp_number);
void host_free(struct host *host);

void host_add_tag(struct host *host, uint8_t number, uint32_t flags, bool uses_srq);

/* These two ring the doorbell when the library would. */
void host_post_send(struct host *host, uint8_t tag, const struct host_send *send);
void host_post_receive(struct host *host, uint8_t tag, const struct host_receive *receive);

/* Takes the next completion, if there is one. */
bool host_poll(struct host *host, enum host_role role, struct mrc_completion_entry *completion);

/* Does all that a daemon would at this instant. */
void host_service(struct host *host);

/* For a space that the test has paused: one batch, in its two steps. */
void host_begin_batch(struct host *host);
void host_finish_batch(struct host *host);
