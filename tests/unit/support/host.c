#include "host.h"

#define DOMAIN 3

enum piece {
	PIECE_RECEIVES,
	PIECE_COMPLETIONS,
	PIECE_MEMORY,
};

static void point_tables(struct host *host)
{
	struct tables *tables = &host->tables;

	tables->config = &host->config;
	tables->bell = &host->bell;
	tables->qp_index = &host->qp_index;
	tables->regions = host->regions;
	tables->cqs = &host->cq;
	tables->qps.chunk[0] = (uint8_t *)&host->qp;
	tables->tags.chunk[0] = (uint8_t *)&host->tag;
	tables->pieces[PIECE_RECEIVES] = (uint8_t *)&host->receives;
	tables->pieces[PIECE_COMPLETIONS] = (uint8_t *)&host->completions;
	tables->pieces[PIECE_MEMORY] = host->memory;
}

void host_init(struct host *host, uint32_t qp_number, uint32_t peer_number)
{
	point_tables(host);
	host->receiver = (struct receiver){.tables = &host->tables, .counters = &host->counters};
	host->config.udp_port = MRC_UDP_PORT;
	host->cq.ring = (struct mrc_ring){.piece = PIECE_COMPLETIONS, .depth = HOST_RING_DEPTH};
	host->tag.receives = (struct mrc_ring){.piece = PIECE_RECEIVES, .depth = HOST_RING_DEPTH};
	*tables_region(&host->tables, HOST_KEY) = (struct mrc_region){
		.key = HOST_KEY,
		.access = MRC_ACCESS_LOCAL_WRITE | MRC_ACCESS_REMOTE_WRITE,
		.domain = DOMAIN,
		.piece = PIECE_MEMORY,
		.address = HOST_REGION_ADDRESS,
		.length = HOST_REGION_BYTES,
	};
	host->qp.state = MRC_QP_READY;
	host->qp.number = qp_number;
	host->qp.peer_number = peer_number;
	host->qp.domain = DOMAIN;
	host->qp.exact_sends = true;
	host->qp.tags[0] = mrc_make_handle(0, 0);
	host->qp_index.by_number[qp_number % MRC_RANDOM_SLOTS] = mrc_make_handle(0, 0);
}

void host_post_receive(struct host *host, const struct mrc_receive_entry *receive)
{
	struct mrc_ring_header *header = &host->receives.header;
	uint32_t index = header->client_index.value;

	assert_true(index - mrc_load(&header->device_index.value) < HOST_RING_DEPTH);
	host->receives.entries[index % HOST_RING_DEPTH] = *receive;
	mrc_store(&header->client_index.value, index + 1);
}

bool host_poll(struct host *host, struct mrc_completion_entry *completion)
{
	struct mrc_ring_header *header = &host->completions.header;
	uint32_t index = header->client_index.value;
	struct mrc_completion_entry *entry = &host->completions.entries[index % HOST_RING_DEPTH];

	if (mrc_load(&entry->stamp) != index + 1)
		return false;
	*completion = *entry;
	mrc_store(&header->client_index.value, index + 1);
	return true;
}
