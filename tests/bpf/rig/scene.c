#include "scene.h"

#include <string.h>

#include "check.h"

#define DOMAIN 7
#define GUARD_BYTE 0xa5
#define FIRST_SOURCE_PORT 0xc123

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
	uint32_t all = MRC_ACCESS_LOCAL_WRITE | MRC_ACCESS_REMOTE_WRITE | MRC_ACCESS_REMOTE_READ |
		       MRC_ACCESS_REMOTE_ATOMIC;
	uint32_t revocable = all | MRC_ACCESS_REMOTE_INVALIDATE;
	struct mrc_region *ordinary = tables_region(scene->target->tables, ORDINARY_KEY);
	struct mrc_region *remapped = tables_region(scene->target->tables, REMAPPED_KEY);

	scene->memory = scene->target->tables->pieces[DATA_PIECE];
	memset(scene->memory, GUARD_BYTE, PIECE_BYTES);
	add_region(scene, GOOD_KEY, DOMAIN, all, 0, REGION_BYTES);
	add_region(scene, OTHER_DOMAIN_KEY, DOMAIN + 1, revocable, 0, REGION_BYTES);
	add_region(scene, LOCAL_WRITE_KEY, DOMAIN, MRC_ACCESS_LOCAL_WRITE, 0, REGION_BYTES);
	add_region(scene, READ_ONLY_KEY, DOMAIN, MRC_ACCESS_REMOTE_READ, 0, REGION_BYTES);
	add_region(scene, WRITE_ONLY_KEY, DOMAIN, MRC_ACCESS_REMOTE_WRITE, 0, REGION_BYTES);
	add_region(scene, ATOMIC_ONLY_KEY, DOMAIN, MRC_ACCESS_REMOTE_ATOMIC, 0, REGION_BYTES);
	add_region(scene, REVOCABLE_KEY, DOMAIN, revocable, 0, REGION_BYTES);
	add_region(scene, HUGE_KEY, DOMAIN, all, HUGE_AT, HUGE_BYTES);
	/* A free slot has key zero, which must not open it whatever else is left there. */
	add_region(scene, 0, DOMAIN, revocable, 0, REGION_BYTES);
	add_region(scene, ORDINARY_KEY, DOMAIN, all, 0, REGION_BYTES);
	ordinary->piece = MRC_ORDINARY;
	ordinary->offset += ORDINARY_ADDRESS;
	add_region(scene, REMAPPED_KEY, DOMAIN, all, 0, REGION_BYTES);
	remapped->head = remapped->tail = EDGE_BYTES;
	remapped->offset += EDGE_BYTES;
	remapped->client_address = ordinary->offset;
}

static void add_tag(struct scene *scene, uint32_t stream)
{
	mrc_handle handle = scene->setup.in_later_chunks
				    ? mrc_make_handle(1 + stream % 2, 15 - stream)
				    : mrc_make_handle(0, 7 - stream);
	struct mrc_tag *tag = tables_tag(scene->target->tables, handle);

	memset(tag, 0, sizeof(*tag));
	receiver_prepare_tag(tag, (uint16_t)scene->first_msn,
			     (uint16_t)((uint32_t)scene->first_csn - scene->first_index));
	tag->number = stream % TAG_COUNT;
	tag->index = FIRST_TAG_INDEX + stream;
	tag->receive_cq = CQ_INDEX;
	tag->receives_done = scene->first_index;
	tag->is_unordered = scene->setup.unordered >> stream & 1;
	if (scene->setup.shared >> stream & 1) {
		tag->srq = SRQ_INDEX + 1;
		tag->drawn = scene->first_index;
	}
	tag->first_tx_msn = (uint16_t)((uint32_t)scene->first_msn - scene->first_index);
	tag->next_tx_msn = (uint16_t)(scene->first_msn + MESSAGES_SENT);
	scene_qp(scene, stream)->tags[tag->number] = handle;
	scene->tags[stream] = tag;
}

static void add_flows(const struct scene *scene, struct mrc_qp *qp)
{
	uint16_t first = (uint16_t)scene->first_fsn;

	receiver_prepare_flows(qp);
	for (uint32_t i = 0; i < RX_FLOWS; i++)
		qp->rx_flows[i].cumulative_fsn += first;
	for (uint32_t i = 0; i < TX_FLOWS; i++)
		qp->tx_flows[i] = (struct mrc_tx_flow){
			.snd_nxt = first,
			/* No stall of the test can make an acknowledgment too old. */
			.max_ack_age_ns = UINT32_MAX,
			.acked = {.snd_una = first,
				  .cumulative_fsn = (uint16_t)(first - 1),
				  .lost_before = first},
		};
}

static struct mrc_qp *add_qp(const struct scene *scene, uint32_t number, uint32_t position)
{
	struct tables *tables = scene->target->tables;
	mrc_handle handle = scene->setup.in_later_chunks ? mrc_make_handle(2, 31 - position)
							 : mrc_make_handle(0, 5 - position);
	struct mrc_qp *qp = tables_qp(tables, handle);

	memset(qp, 0, sizeof(*qp));
	qp->state = MRC_QP_READY;
	qp->number = number;
	qp->peer_number = PEER_QP;
	qp->index = QP_INDEX + position;
	qp->domain = DOMAIN;
	qp->mtu = scene->setup.mtu;
	qp->rx_flow_count = RX_FLOWS;
	qp->tx_flow_count = TX_FLOWS;
	qp->exact_sends = scene->setup.exact_sends;
	qp->rnr_backoff = BACKOFF_CODE;
	*tables_qp_slot(tables, number) = handle;
	add_flows(scene, qp);
	return qp;
}

void scene_start(struct scene *scene, const struct target *target, uint32_t ip_version,
		 const struct setup *setup)
{
	*scene = (struct scene){
		.target = target,
		.setup = *setup,
		.ip_version = ip_version,
		.traffic_class = 24 << 2 | 2, /* ECT(0) */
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
						      .hrnr_backoff = BACKOFF_CODE};
	memset(target->tables->bell, 0, sizeof(struct mrc_bell));
	the_daemon.on_next_request = the_daemon.on_later_request = MRC_DELIVERED;
	the_daemon.receiver.is_behind_xdp = false;
	add_memory(scene);
	scene->qp = add_qp(scene, OUR_QP, 0);
	scene->other_qp = add_qp(scene, OTHER_QP, 1);
	for (uint32_t i = 0; i < STREAM_COUNT; i++)
		add_tag(scene, i);
	scene_add_queues(scene);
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

static void snapshot_qp(struct mrc_qp *copy, const struct mrc_qp *qp)
{
	memcpy(copy, qp, sizeof(*copy));
	for (uint32_t i = 0; i < MRC_MAX_FLOWS; i++) {
		struct mrc_tx_flow *flow = &copy->tx_flows[i];

		copy->rx_flows[i].lock &= 1;
		flow->lock &= 1;
		flow->acked.rtt_ns = flow->acked.srtt_ns = flow->acked.mdev_ns = 0;
	}
}

void scene_snapshot(const struct scene *scene, struct snapshot *snapshot)
{
	snapshot_qp(&snapshot->qps[0], scene->qp);
	snapshot_qp(&snapshot->qps[1], scene->other_qp);
	for (uint32_t i = 0; i < STREAM_COUNT; i++) {
		memcpy(&snapshot->tags[i], scene->tags[i], sizeof(snapshot->tags[i]));
		snapshot->tags[i].lock &= 1;
	}
	for (uint32_t i = 0; i < KEY_COUNT; i++)
		snapshot->regions[i] = *tables_region(scene->target->tables, NTH_KEY(i));
	snapshot->srq = *scene->srq;
	snapshot->cq = *scene->cq;
}

void check_snapshots(const struct snapshot *got, const struct snapshot *expected)
{
	check_bytes("the QPs", got->qps, expected->qps, sizeof(got->qps));
	check_bytes("the tags", got->tags, expected->tags, sizeof(got->tags));
	check_bytes("the regions", got->regions, expected->regions, sizeof(got->regions));
	CHECK_EQUAL(got->srq.lock & 1, expected->srq.lock & 1);
	CHECK_EQUAL(got->srq.taken, expected->srq.taken);
	CHECK_EQUAL(got->cq.produced, expected->cq.produced);
	CHECK_EQUAL(got->cq.overflowed, expected->cq.overflowed);
}
