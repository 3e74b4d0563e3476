/* One end of a connection over plain memory: the tables, one QP, its rings and one region. */
#pragma once

#include "core/receiver.h"
#include "test.h"

#define HOST_RING_DEPTH 4096
#define HOST_REGION_BYTES (80 * MIB)
#define HOST_REGION_ADDRESS 0x7f1200000000u
#define HOST_KEY 0x5eed0007u

/* It must start as zeros. Most of it is never touched, so it belongs in a fresh mapping. */
struct host {
	struct tables tables;
	struct receiver receiver;
	struct mrc_counters counters;
	struct mrc_config config;
	struct mrc_bell bell;
	struct mrc_cq cq;
	struct mrc_qp qp;
	struct mrc_tag tag;
	struct {
		struct mrc_ring_header header;
		struct mrc_receive_entry entries[HOST_RING_DEPTH];
	} receives;
	struct {
		struct mrc_ring_header header;
		struct mrc_completion_entry entries[HOST_RING_DEPTH];
	} completions;
	struct mrc_qp_index qp_index;
	struct mrc_region regions[MRC_RANDOM_SLOTS];
	uint8_t memory[HOST_REGION_BYTES];
};

/* Leaves the QP ready, but for its MTU, flows and first sequence numbers. */
void host_init(struct host *host, uint32_t qp_number, uint32_t peer_number);

void host_post_receive(struct host *host, const struct mrc_receive_entry *receive);

/* Takes the next completion, if there is one. */
bool host_poll(struct host *host, struct mrc_completion_entry *completion);
