#include "peer.h"

#include "base/clock.h"
#include "random.h"

static uint32_t below(struct peer *peer, uint32_t limit)
{
	return random_below(&peer->random, limit);
}

static bool one_in(struct peer *peer, uint32_t chances)
{
	return !below(peer, chances);
}

#define PICK(peer, array) ((array)[below(peer, ARRAY_LENGTH(array))])

/* Mostly `number` or just past it; now and then a little behind, or far ahead. */
static int32_t near(struct peer *peer, int32_t number)
{
	if (one_in(peer, 12))
		return number - 4 + (int32_t)below(peer, one_in(peer, 2) ? 4 : 600);
	return number + (int32_t)(one_in(peer, 2) ? 0 : below(peer, 4));
}

/* Close to the end of a map element, with room for any message after it. */
static int64_t random_place(uint64_t *random)
{
	int64_t end = ELEMENT_END + (int64_t)random_below(random, 3) * MRC_ELEMENT_BYTES;

	return end + 64 - random_below(random, 2 * MRC_MAX_MTU);
}

static uint32_t random_key(uint64_t *random, uint32_t honesty)
{
	if (!random_below(random, honesty))
		return NTH_KEY(random_below(random, KEY_COUNT + 1));
	return random_below(random, 8) ? GOOD_KEY : ORDINARY_KEY;
}

struct list random_list(uint64_t *random, const struct scene *scene, uint32_t length,
			struct span spans[MRC_MAX_SEGMENTS])
{
	uint32_t count = 1 + random_below(random, MAX(scene->setup.segments, 1));

	for (uint32_t i = 0; i < count; i++) {
		uint32_t left = count - i;
		uint32_t part = left == 1 ? length : random_below(random, 2 * length / left + 1);

		spans[i].at = random_place(random);
		spans[i].length = part;
		spans[i].key = random_key(random, 60 * count);
		length -= part;
	}
	return (struct list){spans, count,
			     random_below(random, 60) ? 0 : random_below(random, 256)};
}

/* Has this host ask for what the peer then responds with. */
static void plan_response(struct peer *peer, struct peer_stream *stream, struct packet *last)
{
	bool is_atomic = last->opcode == OP_ATOMIC_RESPONSE;
	struct span spans[MRC_MAX_SEGMENTS];
	struct request request = {
		.state = is_atomic ? MRC_AWAITS_ATOMIC : MRC_AWAITS_READ,
		.msn = stream->next_asked++,
		.length = is_atomic ? 8 : last->length,
		.tag = last->tag,
	};

	if (one_in(peer, 30))
		request.state = MRC_ANSWER_ABANDONED;
	request.list = random_list(&peer->random, peer->scenes[0], request.length, spans);
	scene_ask(peer->scenes[0], &request);
	scene_ask(peer->scenes[1], &request);
	last->msn = request.msn;
}

static bool takes_receive(uint32_t opcode)
{
	return is_send(opcode) || opcode == OP_WRITE_IMMEDIATE_LAST || opcode == OP_READ_IMMEDIATE;
}

static uint32_t plan_opcode(struct peer *peer, uint32_t stream)
{
	static const uint32_t opcodes[] = {
		OP_WRITE,	   OP_WRITE,	      OP_WRITE_IMMEDIATE_LAST, OP_SEND,
		OP_SEND_LAST,	   OP_SEND_LAST,      OP_SEND_IMMEDIATE,       OP_READ,
		OP_READ_IMMEDIATE, OP_FETCH_ADD,      OP_COMPARE_SWAP,	       OP_READ_RESPONSE,
		OP_READ_RESPONSE,  OP_ATOMIC_RESPONSE};
	/* Rare, since a scene has one key to invalidate. */
	uint32_t opcode = one_in(peer, 50) ? OP_SEND_INVALIDATE : PICK(peer, opcodes);

	return stream == OTHER_STREAM && is_response(opcode) ? OP_WRITE : opcode;
}

static void plan_message(struct peer *peer, uint32_t number, struct peer_message *message)
{
	struct peer_stream *stream = &peer->streams[number];
	struct packet *last = &message->last;
	uint32_t mtu = peer->scenes[0]->setup.mtu;

	*last = (struct packet){.opcode = plan_opcode(peer, number),
				.tag = number % TAG_COUNT,
				.dest_qp = number == OTHER_STREAM ? OTHER_QP : OUR_QP};
	last->posn = one_in(peer, 2) ? 0 : below(peer, PEER_MAX_PACKETS);
	last->bytes = 1 + below(peer, one_in(peer, 2) ? mtu - 1 : 64);
	if (last->opcode != OP_SEND && one_in(peer, 4))
		last->bytes = mtu;
	last->length = last->posn * mtu + last->bytes;
	if (is_request(last->opcode) || last->opcode == OP_ATOMIC_RESPONSE)
		last->posn = last->bytes = 0;
	last->pad = one_in(peer, 4) ? 0 : -last->bytes % 4;
	last->at = random_place(&peer->random) / 8 * 8 + ALIGNED_AT;
	last->key = last->opcode == OP_SEND_INVALIDATE
			    ? REVOCABLE_KEY
			    : random_key(&peer->random, 4 * peer->honesty);
	last->operand = random_next(&peer->random);
	last->compare = random_next(&peer->random);
	last->immediate = (uint32_t)random_next(&peer->random);
	if (is_response(last->opcode))
		plan_response(peer, stream, last);
	else
		last->msn = stream->next_msn++;
	last->csn = takes_receive(last->opcode) ? stream->next_csn++ : (int32_t)below(peer, 65536);
	message->unsent = (2u << last->posn) - 1;
}

static struct packet nth_packet(const struct peer_message *message, uint32_t posn, uint32_t mtu)
{
	struct packet packet = message->last;

	if (posn == packet.posn)
		return packet;
	packet.posn = posn;
	packet.bytes = mtu;
	packet.pad = 0;
	if (is_send(packet.opcode))
		packet.opcode = OP_SEND;
	if (packet.opcode == OP_WRITE_IMMEDIATE_LAST)
		packet.opcode = OP_WRITE_IMMEDIATE;
	return packet;
}

static void falsify(struct peer *peer, struct packet *packet)
{
	static const uint32_t lengths[] = {1,	     7,		8, 1024, 8192, 65536 * 1024 + 1,
					   1u << 31, UINT32_MAX};
	static const int64_t places[] = {-1, 6, REGION_BYTES - 1, 1ll << 32, -REGION_ADDRESS - 4};

	switch (below(peer, 11)) {
	case 0:
		packet->opcode = 0xc0 + below(peer, 32);
		break;
	case 1:
		packet->posn = one_in(peer, 4) ? 65535 : below(peer, PEER_MAX_PACKETS + 1);
		break;
	case 2:
		packet->bytes = one_in(peer, 2) ? packet->bytes + below(peer, 6)
						: below(peer, MRC_MAX_MTU + 100);
		break;
	case 3:
		packet->length = one_in(peer, 2) ? 0 : PICK(peer, lengths);
		break;
	case 4:
		packet->at = PICK(peer, places);
		break;
	case 5:
		packet->key = random_key(&peer->random, 1);
		break;
	case 6:
		packet->msn = near(peer, packet->msn - 1);
		break;
	case 7:
		packet->csn = near(peer, packet->csn - 1);
		break;
	case 8:
		packet->tag = below(peer, TAG_COUNT + 1);
		break;
	case 9:
		packet->flow = RX_FLOWS + below(peer, 4000);
		break;
	default:
		packet->cut = below(peer, 9);
	}
}

static void make_data(struct peer *peer, uint32_t flow, struct packet *packet)
{
	const struct scene *scene = peer->scenes[0];
	uint32_t stream = below(peer, STREAM_COUNT);
	struct peer_message *message = &PICK(peer, peer->streams[stream].messages);
	int32_t expected =
		scene_qp(scene, stream)->rx_flows[flow].cumulative_fsn + 1 - scene->first_fsn;

	if (!message->unsent)
		plan_message(peer, stream, message);
	do
		peer->latest_posn = below(peer, PEER_MAX_PACKETS);
	while (!(message->unsent >> peer->latest_posn & 1));
	peer->latest = message;
	*packet = nth_packet(message, peer->latest_posn, scene->setup.mtu);
	packet->flow = flow;
	packet->fsn = near(peer, expected);
	packet->una = one_in(peer, 2) ? packet->fsn : expected;
	packet->quiet = one_in(peer, 2);
	packet->retransmitted = one_in(peer, 8);
	/* Or one that cannot be taken would keep its place for ever. */
	if (is_response(packet->opcode) && one_in(peer, 8))
		message->unsent = 0;
	if (one_in(peer, peer->honesty))
		falsify(peer, packet);
}

static void make_ack(struct peer *peer, uint32_t flow, struct packet *packet)
{
	static const uint32_t statuses[] = {STATUS_ACK,	 STATUS_ACK,	  STATUS_SACK,
					    STATUS_SACK, STATUS_BRNR + 3, STATUS_ACCESS};
	struct mrc_tx_flow *sent = &peer->scenes[0]->qp->tx_flows[flow];
	struct ack *ack = &packet->ack;

	sent->snd_nxt = (uint16_t)(sent->acked.snd_una + 1 + below(peer, 256));
	peer->scenes[1]->qp->tx_flows[flow].snd_nxt = sent->snd_nxt;
	packet->opcode = OP_ACK;
	ack->status = PICK(peer, statuses);
	ack->ce = below(peer, 16);
	ack->tag = below(peer, TAG_COUNT + 1);
	ack->cumulative = near(peer, sent->acked.snd_una - 1 - peer->scenes[0]->first_fsn);
	ack->max = ack->cumulative + (ack->status ? (int32_t)below(peer, 200) - 4 : 0);
	ack->cdmsn = (int32_t)below(peer, MESSAGES_SENT + 1);
	for (uint32_t i = 0; i < 8; i++) {
		ack->delivered[i] = (uint32_t)random_next(&peer->random);
		ack->refused[i] = (uint32_t)random_next(&peer->random) & ~ack->delivered[i];
	}
	packet->cut = one_in(peer, 3) ? below(peer, 21) : 0;
}

/* Changes any one bit of the headers, and mostly makes the mCRC agree. */
static void corrupt(struct peer *peer, struct frame *frame)
{
	uint32_t start = frame_udp(frame) + 8;
	uint32_t length = frame->length - start;
	uint32_t at = below(peer, MIN(length, 60));

	frame->bytes[start + at] ^= (uint8_t)(1 << below(peer, 8));
	if (!one_in(peer, 4))
		datagram_seal(frame->bytes + start, length - 4);
}

void peer_make_frame(struct peer *peer, struct frame *frame)
{
	struct scene *scene = peer->scenes[0];
	uint32_t flow = below(peer, PEER_FLOWS);
	struct packet packet = {.flow = flow};
	uint8_t payload[FRAME_ROOM];

	peer->latest = NULL;
	if (one_in(peer, 50))
		packet.opcode = one_in(peer, 2) ? OP_CONTROL : OP_RNR_CANCEL;
	else if (one_in(peer, 6))
		make_ack(peer, flow, &packet);
	else
		make_data(peer, flow, &packet);
	packet.timestamp = (uint32_t)clock_now();
	random_fill(&peer->random, payload, packet.bytes);
	scene->traffic_class = one_in(peer, 4) ? 3 : 2;
	scene_frame(scene, &peer_host, &packet, payload, frame);
	if (one_in(peer, peer->honesty))
		corrupt(peer, frame);
}

void peer_note_delivery(struct peer *peer)
{
	if (peer->latest)
		peer->latest->unsent &= ~(1u << peer->latest_posn);
}
