/* Packets that are right for a victim's state, of which some are then mutated. */
#include "barrage.h"

#define ATOMIC_BYTES 8

static struct packet *add(struct volley *volley, const struct packet *packet)
{
	volley->packets[volley->count] = *packet;
	return &volley->packets[volley->count++];
}

static struct packet *add_data(struct victim *victim, struct volley *volley,
			       const struct packet *model)
{
	struct packet *packet = add(volley, model);

	packet->flow = draw(VICTIM_FLOWS);
	packet->fsn = victim->next_fsn[packet->flow]++;
	packet->una = victim->una[packet->flow];
	packet->quiet = one_in(2);
	return packet;
}

/* The last packet gets `last_opcode`. */
static void add_message(struct victim *victim, struct volley *volley, struct packet model,
			uint32_t bytes, uint32_t last_opcode)
{
	for (; bytes > victim->mtu; bytes -= victim->mtu, model.posn++)
		add_data(victim, volley, &model)->bytes = victim->mtu;
	model.opcode = last_opcode;
	model.bytes = bytes;
	model.pad = -bytes % 4;
	add_data(victim, volley, &model);
}

/* Mostly short, and often all that there is room for. */
static uint32_t draw_length(uint32_t room)
{
	return one_in(4) ? room : 1 + draw(one_in(4) ? room : MIN(room, 256));
}

/* Mostly against one end of a range, and now and then a little past it, or with no right to it. */
static void aim(const struct victim *victim, struct packet *model)
{
	struct mroce_buffer range = arena_draw_range(victim->kind, !one_in(64));
	bool is_atomic = model->opcode == OP_FETCH_ADD || model->opcode == OP_COMPARE_SWAP;

	model->key = range.key;
	model->length = is_atomic ? ATOMIC_BYTES : draw_length(range.length);

	uint32_t slack = range.length - model->length;
	uint32_t offset = one_in(3) ? draw(slack + 1) : slack * draw(2);

	model->at = (intptr_t)range.address + offset;
	if (is_atomic)
		model->at = offset < ATOMIC_BYTES ? roundup(model->at, ATOMIC_BYTES)
						  : model->at & -ATOMIC_BYTES;
	if (one_in(32))
		model->at += (int64_t)(offset ? 1 : -1) * (is_atomic ? ATOMIC_BYTES : 1 + draw(2));
}

static void number(struct victim *victim, struct packet *model, bool takes_receive)
{
	struct victim_tag *tag = &victim->tags[model->tag];

	model->msn = victim->sequence.receive_msn + tag->messages++;
	model->csn = victim->sequence.receive_csn + tag->receives_taken;
	tag->receives_taken = (uint16_t)(tag->receives_taken + takes_receive);
}

static void add_write(struct victim *victim, struct volley *volley, struct packet model)
{
	bool has_immediate = one_in(4);

	model.opcode = has_immediate ? OP_WRITE_IMMEDIATE : OP_WRITE;
	aim(victim, &model);
	number(victim, &model, has_immediate);
	add_message(victim, volley, model, model.length,
		    has_immediate ? OP_WRITE_IMMEDIATE_LAST : OP_WRITE);
}

static void add_send(struct victim *victim, struct volley *volley, struct packet model)
{
	uint32_t room =
		victim_receive_length(victim, model.tag, victim->tags[model.tag].receives_taken);
	uint32_t bytes = one_in(32) ? room + 1 + draw(4) : draw_length(room);
	uint32_t last_opcode = one_in(2) ? OP_SEND_LAST : OP_SEND_IMMEDIATE;

	model.opcode = OP_SEND;
	model.key = arena_frail_key(victim->kind);
	number(victim, &model, true);
	add_message(victim, volley, model, bytes, one_in(32) ? OP_SEND_INVALIDATE : last_opcode);
}

static void add_request(struct victim *victim, struct volley *volley, struct packet model)
{
	static const uint32_t opcodes[] = {OP_READ, OP_READ, OP_READ_IMMEDIATE, OP_FETCH_ADD,
					   OP_COMPARE_SWAP};

	model.opcode = opcodes[draw(ARRAY_LENGTH(opcodes))];
	model.operand = random_next(&random_state);
	model.compare = 0xa5a5a5a5a5a5a5a5; /* what it is likely to find */
	aim(victim, &model);
	number(victim, &model, model.opcode == OP_READ_IMMEDIATE);
	add_data(victim, volley, &model);
}

static void add_response(struct victim *victim, struct volley *volley, struct packet model)
{
	uint32_t index = victim->tags[model.tag].responses++ % VICTIM_REQUESTS;
	uint32_t bytes = victim_read_buffer(victim, model.tag, index).length;

	model.msn = victim->sequence.send_msn + (int32_t)index;
	model.opcode = index < VICTIM_READS ? OP_READ_RESPONSE : OP_ATOMIC_RESPONSE;
	if (index < VICTIM_READS)
		add_message(victim, volley, model, bytes + one_in(32), model.opcode);
	else
		add_data(victim, volley, &model);
}

static uint32_t draw_status(void)
{
	if (one_in(24))
		return STATUS_BAD_FLOW + draw(5);
	if (one_in(6))
		return (one_in(2) ? STATUS_HRNR : STATUS_BRNR) + draw(8);
	return draw(2);
}

/* Nothing that the victim sends is read, so its FSNs are guessed. They start at zero. */
static void add_ack(struct victim *victim, struct volley *volley, struct packet model)
{
	model.opcode = OP_ACK;
	model.flow = draw(VICTIM_TX_FLOWS);
	model.timestamp = (uint32_t)(clock_now() - (one_in(16) ? SECOND : 50 * MICROSECOND));
	model.ack = (struct ack){
		.status = draw_status(),
		.ce = one_in(4) ? draw(16) : 0,
		.tag = model.tag,
		.cumulative = (int32_t)draw(2 + 3 * victim->age) - 1,
		.cdmsn = victim->sequence.send_msn - 1 + (int32_t)draw(VICTIM_REQUESTS + 2),
		.ports = 1,
		.rate = draw(100),
		.delivered = {draw(16)},
		.refused = {draw(16)},
	};
	model.ack.max = model.ack.cumulative;
	if (model.ack.status == STATUS_SACK || STATUS_CLASS(model.ack.status) == STATUS_BRNR)
		model.ack.max += (int32_t)draw(6) - 1;
	add(volley, &model);
}

/* With all of their fields zero, these are an echo request and an RNR-Cancel for tag 0. */
static void add_control(struct volley *volley, struct packet model)
{
	model.opcode = one_in(2) ? OP_CONTROL : OP_RNR_CANCEL;
	model.bytes = model.opcode == OP_CONTROL ? 4 * draw(64) : 0;
	add(volley, &model);
}

/* Seldom one that is known to have failed. */
static uint32_t draw_tag(const struct victim *victim)
{
	uint32_t tag = draw(VICTIM_TAGS);

	while (victim->ended_tags >> tag & 1 && !one_in(16))
		tag = draw(VICTIM_TAGS);
	return tag;
}

static void add_any(struct victim *victim, struct volley *volley)
{
	struct packet model = {
		.dest_qp = victim->number,
		.source_qp = victim->peer_number,
		.tag = draw_tag(victim),
		.timestamp = draw(UINT32_MAX),
		.immediate = draw(UINT32_MAX),
	};
	uint32_t share = draw(100);

	if (share < 35)
		add_write(victim, volley, model);
	else if (share < 55)
		add_send(victim, volley, model);
	else if (share < 67)
		add_request(victim, volley, model);
	else if (share < 79)
		add_response(victim, volley, model);
	else if (share < 97)
		add_ack(victim, volley, model);
	else
		add_control(volley, model);
}

static void disturb(struct victim *victim, struct volley *volley, uint32_t index)
{
	struct packet *other = &volley->packets[draw(volley->count)];
	struct packet *packet = &volley->packets[index];
	struct packet copy = *packet;

	if (one_in(8)) {
		*packet = *other;
		*other = copy;
	}
	if (one_in(16) && volley->count < ARRAY_LENGTH(volley->packets))
		add(volley, &copy)->retransmitted = true;
	if (one_in(victim->odds))
		mutate_packet(victim, packet);
}

void forge_volley(struct victim *victim, struct volley *volley)
{
	memcpy(victim->una, victim->next_fsn, sizeof(victim->una));
	volley->count = 0;
	while (volley->count < VOLLEY_PACKETS)
		add_any(victim, volley);
	for (uint32_t i = 0; i < volley->count; i++)
		disturb(victim, volley, i);
}
