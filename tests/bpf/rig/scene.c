#include "scene.h"

#include <string.h>

#include "check.h"
#include "core/receiver.h"

#define DOMAIN 7
#define GUARD_BYTE 0xa5
#define FIRST_RECEIVE_AT 0x11000
#define RECEIVE_GAP 5
#define FIRST_SOURCE_PORT 0xc123

/* The rings lie end to end from here, so that a map element ends two entries into the first. */
#define FIRST_RING_OFFSET (MRC_ELEMENT_BYTES - sizeof(struct mrc_ring_header) - MRC_CACHE_LINE)

static struct mrc_ring ring_at(uint32_t position, uint32_t depth)
{
	return (struct mrc_ring){
		.offset = FIRST_RING_OFFSET + position * mrc_ring_bytes(RING_DEPTH, MRC_CELL_BYTES),
		.piece = RING_PIECE,
		.depth = depth ? depth : RING_DEPTH,
	};
}

static void *ring_entry(const struct scene *scene, const struct mrc_ring *ring, uint32_t number)
{
	uint8_t *entries = (uint8_t *)(tables_ring(scene->target->tables, ring) + 1);

	return entries + (scene->first_index + number) % ring->depth * MRC_CELL_BYTES;
}

static void add_region(const struct scene *scene, uint32_t key, uint32_t domain, uint32_t access,
		       int64_t at, uint64_t length)
{
	*tables_region(scene->target->tables, key) = (struct mrc_region){
		.key = key,
		.access = access,
		.domain = domain,
		.piece = DATA_PIECE,
		.address = (uint64_t)(REGION_ADDRESS + at),
		.length = length,
		.offset = (uint64_t)(REGION_OFFSET + at),
	};
}

static void add_memory(struct scene *scene)
{
	uint32_t all = MRC_ACCESS_LOCAL_WRITE | MRC_ACCESS_REMOTE_WRITE;

	scene->memory = scene->target->tables->pieces[DATA_PIECE];
	memset(scene->memory, GUARD_BYTE, PIECE_BYTES);
	add_region(scene, GOOD_KEY, DOMAIN, all, 0, REGION_BYTES);
	add_region(scene, OTHER_DOMAIN_KEY, DOMAIN + 1, all, 0, REGION_BYTES);
	add_region(scene, LOCAL_WRITE_KEY, DOMAIN, MRC_ACCESS_LOCAL_WRITE, 0, REGION_BYTES);
	add_region(scene, READ_ONLY_KEY, DOMAIN, 0, 0, REGION_BYTES);
	add_region(scene, HUGE_KEY, DOMAIN, all, HUGE_AT, HUGE_BYTES);
	/* A free slot has key zero, which must not open it whatever else is left there. */
	add_region(scene, 0, DOMAIN, all, 0, REGION_BYTES);
}

static void add_cq(struct scene *scene)
{
	struct tables *tables = scene->target->tables;

	scene->cq = &tables->cqs[CQ_INDEX];
	*scene->cq = (struct mrc_cq){
		.ring = ring_at(0, scene->setup.cq_depth),
		.produced = scene->first_index,
		.consumed = scene->first_index,
	};
	scene->cq_header = tables_ring(tables, &scene->cq->ring);
	scene->cq_header->client_index.value = scene->first_index;
	/* Each slot has the stamp of the lap before. */
	for (uint32_t i = 0; i < scene->cq->ring.depth; i++) {
		struct mrc_completion_entry *entry = ring_entry(scene, &scene->cq->ring, i);

		entry->stamp = scene->first_index + i + 1 - scene->cq->ring.depth;
	}
}

static void add_tag(struct scene *scene, uint32_t number)
{
	mrc_handle handle = scene->setup.in_later_chunks
				    ? mrc_make_handle(1 + number % 2, 15 - number)
				    : mrc_make_handle(0, 7 - number);
	struct mrc_tag *tag = tables_tag(scene->target->tables, handle);

	memset(tag, 0, sizeof(*tag));
	receiver_prepare_tag(tag, (uint16_t)scene->first_msn,
			     (uint16_t)((uint32_t)scene->first_csn - scene->first_index));
	tag->number = number;
	tag->receive_cq = CQ_INDEX;
	tag->receives = ring_at(1 + number, scene->setup.rq_depth);
	tag->receives_done = scene->first_index;
	tag->next_tx_msn = (uint16_t)(scene->first_msn + MESSAGES_SENT);

	struct mrc_ring_header *header = tables_ring(scene->target->tables, &tag->receives);

	header->client_index.value = header->device_index.value = scene->first_index;
	scene->qp->tags[number] = handle;
	scene->tags[number] = tag;
}

static void add_flows(const struct scene *scene)
{
	uint16_t first = (uint16_t)scene->first_fsn;

	receiver_prepare_flows(scene->qp);
	for (uint32_t i = 0; i < RX_FLOWS; i++)
		scene->qp->rx_flows[i].cumulative_fsn += first;
	for (uint32_t i = 0; i < TX_FLOWS; i++)
		scene->qp->tx_flows[i] = (struct mrc_tx_flow){
			.snd_nxt = first,
			/* No stall of the test can make an acknowledgment too old. */
			.max_ack_age_ns = UINT32_MAX,
			.acked = {.snd_una = first,
				  .cumulative_fsn = (uint16_t)(first - 1),
				  .lost_before = first},
		};
}

static void add_qp(struct scene *scene)
{
	struct tables *tables = scene->target->tables;
	mrc_handle handle =
		scene->setup.in_later_chunks ? mrc_make_handle(2, 31) : mrc_make_handle(0, 5);
	struct mrc_qp *qp = tables_qp(tables, handle);

	memset(qp, 0, sizeof(*qp));
	qp->state = MRC_QP_READY;
	qp->number = OUR_QP;
	qp->peer_number = PEER_QP;
	qp->index = QP_INDEX;
	qp->domain = DOMAIN;
	qp->mtu = scene->setup.mtu;
	qp->rx_flow_count = RX_FLOWS;
	qp->tx_flow_count = TX_FLOWS;
	qp->exact_sends = scene->setup.exact_sends;
	tables->qp_index->by_number[OUR_QP % MRC_RANDOM_SLOTS] = handle;
	scene->qp = qp;
	add_flows(scene);
	for (uint32_t i = 0; i < TAG_COUNT; i++)
		add_tag(scene, i);
}

void scene_start(struct scene *scene, const struct target *target, uint32_t ip_version,
		 const struct setup *setup)
{
	*scene = (struct scene){
		.target = target,
		.setup = *setup,
		.ip_version = ip_version,
		.traffic_class = 24 << 2 | 2, /* ECT(0) */
		.next_receive_at = FIRST_RECEIVE_AT,
	};
	if (!setup->mtu)
		scene->setup.mtu = 1024;
	if (setup->wraps) {
		scene->first_fsn = 0xfffe;
		scene->first_msn = 0xffff;
		scene->first_csn = 0xfffe;
		scene->first_index = UINT32_MAX - 1;
	}
	if (target->prepare)
		target->prepare(setup->in_later_chunks ? TARGET_CHUNKS : 1);
	*target->tables->config = (struct mrc_config){.udp_port = ROCE_PORT,
						      .ack_traffic_class = ACK_TRAFFIC_CLASS,
						      .rnr_backoff = BACKOFF_CODE};
	memset(target->tables->bell, 0, sizeof(struct mrc_bell));
	memset(target->tables->pieces[RING_PIECE], 0, PIECE_BYTES);
	add_memory(scene);
	add_cq(scene);
	add_qp(scene);
}

uint64_t scene_receive_id(uint32_t tag, int32_t csn)
{
	return 0x1d00000000000000 | (uint64_t)tag << 32 | (uint32_t)csn;
}

void scene_post(struct scene *scene, const struct receives *receives)
{
	const struct mrc_ring *ring = &scene->tags[receives->tag]->receives;

	for (uint32_t i = 0; i < receives->count; i++) {
		uint32_t number = scene->posted[receives->tag]++;
		int64_t at = receives->at ? receives->at : scene->next_receive_at;
		struct mrc_receive_entry *entry = ring_entry(scene, ring, number);

		*entry = (struct mrc_receive_entry){
			.id = scene_receive_id(receives->tag, (int32_t)number),
			.address = (uint64_t)(REGION_ADDRESS + at),
			.length = receives->length,
			.key = receives->key ? receives->key : GOOD_KEY,
		};
		scene->receive_at[receives->tag][number % RING_DEPTH] = at;
		scene->next_receive_at += receives->length + RECEIVE_GAP;
		tables_ring(scene->target->tables, ring)->client_index.value++;
	}
}

const struct mrc_completion_entry *scene_completion(const struct scene *scene, uint32_t number)
{
	const struct mrc_completion_entry *entry = ring_entry(scene, &scene->cq->ring, number);

	return entry->stamp == scene->first_index + number + 1 ? entry : NULL;
}

/* What the peer sends differs from a reply in every field that a reply could copy by mistake. */
static struct route route_from(const struct scene *scene, const struct endpoint *from,
			       uint32_t flow)
{
	bool is_reply = from == &this_host;

	return (struct route){
		.from = from,
		.to = is_reply ? &peer_host : &this_host,
		.ip_version = scene->ip_version,
		.traffic_class = is_reply ? scene->target->tables->config->ack_traffic_class
					  : scene->traffic_class,
		.hop_limit = is_reply ? 64 : 57,
		.label = is_reply ? 0 : 0xbeef,
		.source_port = FIRST_SOURCE_PORT + flow,
	};
}

void scene_wrap(const struct scene *scene, const uint8_t *datagram, uint32_t length,
		struct frame *frame)
{
	struct route route = route_from(scene, &peer_host, 0);

	frame_wrap(frame, &route, datagram, length);
}

void scene_frame(const struct scene *scene, const struct endpoint *from,
		 const struct packet *packet, const uint8_t *payload, struct frame *frame)
{
	struct route route = route_from(scene, from, packet->flow);
	struct packet sent = *packet;
	uint8_t datagram[FRAME_ROOM];

	if (!sent.dest_qp)
		sent.dest_qp = from == &peer_host ? OUR_QP : PEER_QP;
	if (!sent.source_qp)
		sent.source_qp = from == &peer_host ? PEER_QP : OUR_QP;
	if (!sent.key || sent.key == ZERO_KEY)
		sent.key = sent.key ? 0 : GOOD_KEY;
	sent.at += REGION_ADDRESS;
	sent.fsn += scene->first_fsn;
	sent.una += scene->first_fsn;
	sent.msn += scene->first_msn;
	sent.csn += scene->first_csn;
	sent.ack.cumulative += scene->first_fsn;
	sent.ack.max += scene->first_fsn;
	sent.ack.cdmsn += scene->first_msn;
	frame_wrap(frame, &route, datagram, packet_encode(datagram, &sent, payload));
}

void scene_snapshot(const struct scene *scene, struct snapshot *snapshot)
{
	memcpy(&snapshot->qp, scene->qp, sizeof(snapshot->qp));
	snapshot->cq = *scene->cq;
	for (uint32_t i = 0; i < MRC_MAX_FLOWS; i++) {
		struct mrc_tx_flow *flow = &snapshot->qp.tx_flows[i];

		snapshot->qp.rx_flows[i].lock &= 1;
		flow->lock &= 1;
		flow->acked.rtt_ns = flow->acked.srtt_ns = flow->acked.mdev_ns = 0;
	}
	for (uint32_t i = 0; i < TAG_COUNT; i++) {
		memcpy(&snapshot->tags[i], scene->tags[i], sizeof(snapshot->tags[i]));
		snapshot->tags[i].lock &= 1;
	}
}

void check_snapshots(const struct snapshot *got, const struct snapshot *expected)
{
	check_bytes("the QP", &got->qp, &expected->qp, sizeof(got->qp));
	check_bytes("the tags", got->tags, expected->tags, sizeof(got->tags));
	CHECK_EQUAL(got->cq.produced, expected->cq.produced);
	CHECK_EQUAL(got->cq.overflowed, expected->cq.overflowed);
}
