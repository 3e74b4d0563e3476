#include "cli/perf/pattern.h"
#include "crowd.h"

/* Each end of each pair has one of each. The last three get the peer's source. */
enum slot {
	SOURCE,
	WRITTEN,
	READ,
	RECEIVED,
	SLOTS,
};

struct traffic {
	struct crowd *crowd;
	uint32_t bytes;
	uint32_t wanted_rounds;
	uint32_t behind; /* pairs that have done fewer */
	uint32_t busy;
	uint64_t verified;
};

static struct mroce_buffer buffer_of(const struct traffic *traffic, uint32_t number, uint32_t side,
				     enum slot slot)
{
	return mroce_mr_buffer(traffic->crowd->side[side].data,
			       ((size_t)number * SLOTS + slot) * traffic->bytes, traffic->bytes);
}

static uint64_t key_of(const struct traffic *traffic, uint32_t number, uint32_t side)
{
	return pattern_key(traffic->crowd->seed, number * SIDES + side,
			   traffic->crowd->pairs[number].rounds);
}

static void prepare(const struct traffic *traffic, uint32_t number, uint32_t side)
{
	struct mroce_receive_request receive = {
		.id = number, .buffer = buffer_of(traffic, number, side, RECEIVED)};

	pattern_fill(buffer_of(traffic, number, side, SOURCE).address, traffic->bytes,
		     key_of(traffic, number, side));
	for (enum slot slot = WRITTEN; slot < SLOTS; slot++)
		pattern_spoil(buffer_of(traffic, number, side, slot).address, traffic->bytes,
			      key_of(traffic, number, !side));
	must(mroce_qp_post_receive(traffic->crowd->pairs[number].qp[side], &receive, 1));
}

static void post(const struct traffic *traffic, uint32_t number, uint32_t side,
		 enum mroce_opcode opcode, enum slot local, enum slot remote)
{
	struct mroce_buffer peers = buffer_of(traffic, number, !side, remote);
	struct mroce_send_request request = {
		.id = number,
		.opcode = opcode,
		.buffer = buffer_of(traffic, number, side, local),
		.remote_address = (uintptr_t)peers.address,
		.remote_key = peers.key,
	};

	must(mroce_qp_post_send(traffic->crowd->pairs[number].qp[side], &request, 1));
}

static void begin_round(struct traffic *traffic, uint32_t number)
{
	for (uint32_t side = 0; side < SIDES; side++)
		prepare(traffic, number, side);
	for (uint32_t side = 0; side < SIDES; side++) {
		post(traffic, number, side, MROCE_OP_WRITE, SOURCE, WRITTEN);
		post(traffic, number, side, MROCE_OP_READ, READ, SOURCE);
		post(traffic, number, side, MROCE_OP_SEND, SOURCE, RECEIVED);
	}
	traffic->crowd->pairs[number].awaited = SIDES * 4;
	traffic->busy++;
}

static void verify(const struct traffic *traffic, uint32_t number, uint32_t side)
{
	for (enum slot slot = WRITTEN; slot < SLOTS; slot++) {
		size_t wrong = pattern_compare(buffer_of(traffic, number, side, slot).address,
					       traffic->bytes, key_of(traffic, number, !side));

		if (wrong < traffic->bytes)
			errx(1, "pair %u has a wrong byte at %zu of slot %u, at %s", number, wrong,
			     slot, traffic->crowd->side[side].address);
	}
}

static void take(struct traffic *traffic, const struct mroce_completion *completion)
{
	uint32_t number = (uint32_t)completion->id;
	struct pair *pair = &traffic->crowd->pairs[number];

	if (completion->status)
		errx(1, "pair %u failed: %s", number, mroce_status_message(completion->status));
	if (!pair->awaited)
		errx(1, "pair %u has a completion too many", number);
	if (--pair->awaited)
		return;
	for (uint32_t side = 0; side < SIDES; side++)
		verify(traffic, number, side);
	traffic->verified++;
	traffic->busy--;
	traffic->behind -= ++pair->rounds == traffic->wanted_rounds;
	if (traffic->behind)
		begin_round(traffic, number);
}

/* The wait is short, since the next completion may come to the other side. */
static bool take_some(struct traffic *traffic, uint32_t side, int timeout_ms)
{
	struct mroce_completion completions[256];
	int count = must(mroce_cq_wait(traffic->crowd->side[side].cq, completions,
				       ARRAY_LENGTH(completions), timeout_ms));

	for (int i = 0; i < count; i++)
		take(traffic, &completions[i]);
	return count;
}

uint64_t crowd_exchange(struct crowd *crowd, uint32_t rounds, uint32_t bytes)
{
	struct traffic traffic = {crowd, bytes, rounds, .behind = crowd->count};
	uint64_t deadline = clock_deadline(PATIENCE_MS) + (uint64_t)rounds * 10 * SECOND;

	crowd->seed++;
	for (uint32_t side = 0; side < SIDES; side++)
		must(mroce_mr_alloc(
			crowd->side[side].context, (size_t)crowd->count * SLOTS * bytes,
			MROCE_OPTIONS(mroce_mr_options, .access = MROCE_ACCESS_REMOTE_WRITE |
								  MROCE_ACCESS_REMOTE_READ),
			&crowd->side[side].data));
	for (uint32_t number = 0; number < crowd->count; number++) {
		crowd->pairs[number].rounds = 0;
		begin_round(&traffic, number);
	}
	while (traffic.busy) {
		bool had_some = take_some(&traffic, 0, 0);

		take_some(&traffic, 1, had_some ? 0 : 1);
		if (clock_now() > deadline)
			errx(1, "%u pairs have not done their rounds in time", traffic.behind);
	}
	for (uint32_t side = 0; side < SIDES; side++)
		must(mroce_mr_deregister(crowd->side[side].data));
	return traffic.verified;
}
