#include "jobs.h"

#define GUARD_BYTES 13 /* odd, so that buffers come at every alignment */
#define CHUNK_BYTES 4096u

static uint32_t immediate_of(uint64_t id)
{
	return 0xa1b2c3d4u + (uint32_t)id;
}

static bool takes_receive(const struct job *job)
{
	return job->opcode != MROCE_OP_WRITE;
}

struct mrc_send_entry jobs_add(struct jobs *jobs, enum mroce_opcode opcode, uint32_t length,
			       enum flaw flaw)
{
	uint32_t id = jobs->posted;

	if (jobs->wiped == id)
		jobs->next_offset = GUARD_BYTES;
	assert_true(id < MAX_JOBS);
	jobs->list[jobs->posted++] = (struct job){opcode, flaw, length, jobs->next_offset, 0};
	jobs->next_offset += length + GUARD_BYTES;
	jobs->highest_offset = MAX(jobs->highest_offset, jobs->next_offset);
	assert_true(jobs->next_offset <= HOST_REGION_BYTES);
	return (struct mrc_send_entry){
		.id = id,
		.length = length,
		.remote_address = HOST_REGION_ADDRESS + jobs->list[id].offset,
		.remote_key = HOST_KEY + (flaw == FLAW_REMOTE_KEY),
		.immediate = immediate_of(id),
		.opcode = opcode,
	};
}

void jobs_fill(uint8_t *bytes, uint64_t id, uint32_t offset, uint32_t length)
{
	for (uint32_t i = 0; i < length; i += sizeof(uint64_t)) {
		uint64_t state = id << 32 | (offset + i);
		uint64_t word = random_next(&state) | 0x0101010101010101u;

		if (length - i >= sizeof(word))
			memcpy(bytes + i, &word, sizeof(word));
		else
			memcpy(bytes + i, &word, length - i);
	}
}

void jobs_post_receives(struct jobs *jobs, uint32_t count)
{
	for (; count && jobs->receives_posted < jobs->posted; jobs->receives_posted++) {
		uint32_t id = jobs->receives_posted;
		const struct job *job = &jobs->list[id];
		/* Every other receive has room to spare, which must stay untouched. */
		uint32_t length = job->length + id % 2 * GUARD_BYTES;

		if (!takes_receive(job))
			continue;
		count--;
		host_post_receive(jobs->responder,
				  &(struct mrc_receive_entry){
					  .id = id,
					  .address = HOST_REGION_ADDRESS + job->offset,
					  .length = job->flaw == FLAW_SHORT_RECEIVE
							    ? job->length - 1
							    : length,
					  .key = HOST_KEY + (job->flaw == FLAW_RECEIVE_KEY),
				  });
	}
}

static void expect_placed(const struct jobs *jobs, uint32_t id)
{
	const struct job *job = &jobs->list[id];
	uint8_t expected[CHUNK_BYTES];

	for (uint32_t offset = 0; offset < job->length; offset += CHUNK_BYTES) {
		uint32_t length = MIN(job->length - offset, CHUNK_BYTES);

		jobs_fill(expected, id, offset, length);
		if (memcmp(jobs->responder->memory + job->offset + offset, expected, length) != 0)
			fail_msg("job %u has a wrong byte at or after offset %u", id, offset);
	}
}

static void wipe(struct jobs *jobs, uint32_t id)
{
	memset(jobs->responder->memory + jobs->list[id].offset, 0, jobs->list[id].length);
}

static void wipe_finished(struct jobs *jobs)
{
	for (; jobs->wiped < jobs->sent; jobs->wiped++) {
		const struct job *job = &jobs->list[jobs->wiped];

		if (job->status || (takes_receive(job) && jobs->wiped >= jobs->received))
			return;
		wipe(jobs, jobs->wiped);
	}
}

void jobs_on_sent(struct jobs *jobs, const struct mrc_completion_entry *completion)
{
	struct job *job = &jobs->list[jobs->sent];

	assert_true(jobs->sent < jobs->posted);
	assert_int_equal(completion->id, jobs->sent);
	assert_int_equal(completion->source, MRC_FROM_SEND_QUEUE);
	assert_int_equal(completion->opcode, job->opcode);
	job->status = completion->status;
	if (job->status == MROCE_STATUS_SUCCESS)
		assert_int_equal(completion->length, job->length);
	if (job->status == MROCE_STATUS_SUCCESS || job->status == MROCE_STATUS_COMPLETE_FLUSHED)
		expect_placed(jobs, jobs->sent);
	jobs->sent++;
	wipe_finished(jobs);
}

static void on_received(struct jobs *jobs, const struct mrc_completion_entry *completion)
{
	static const uint8_t last_opcodes[] = {
		[MROCE_OP_SEND] = MRC_OP_SEND_LAST,
		[MROCE_OP_SEND_IMMEDIATE] = MRC_OP_SEND_IMMEDIATE,
		[MROCE_OP_WRITE_IMMEDIATE] = MRC_OP_WRITE_IMMEDIATE_LAST,
	};
	const struct job *job;
	uint32_t id;

	/* §3.3.1: a receive's completion vouches for the Writes before it too. */
	do {
		assert_true(jobs->received < jobs->receives_posted);
		id = jobs->received++;
		job = &jobs->list[id];
		if (id >= jobs->wiped)
			expect_placed(jobs, id);
	} while (!takes_receive(job));
	assert_int_equal(completion->id, id);
	assert_int_equal(completion->status, MROCE_STATUS_SUCCESS);
	assert_int_equal(completion->source, MRC_FROM_RECEIVE_QUEUE);
	assert_int_equal(completion->opcode, last_opcodes[job->opcode]);
	assert_int_equal(completion->length, job->length);
	assert_int_equal(completion->qp_number, jobs->responder->qp.number);
	if (job->opcode != MROCE_OP_SEND)
		assert_int_equal(completion->immediate, immediate_of(id));
}

void jobs_poll(struct jobs *jobs)
{
	struct mrc_completion_entry completion;

	while (host_poll(jobs->responder, &completion))
		on_received(jobs, &completion);
	wipe_finished(jobs);
}

void jobs_expect_success(struct jobs *jobs, uint32_t count)
{
	const uint8_t *memory = jobs->responder->memory;

	assert_int_equal(jobs->sent, jobs->posted);
	for (uint32_t id = 0; id < count; id++)
		assert_int_equal(jobs->list[id].status, MROCE_STATUS_SUCCESS);
	assert_int_equal(jobs->wiped, count);
	for (uint32_t id = count; id < jobs->posted; id++) {
		enum flaw flaw = jobs->list[id].flaw;

		/* Part of a failed job may have landed, but not without the right key. */
		if (flaw == FLAW_NONE || flaw == FLAW_SHORT_RECEIVE)
			wipe(jobs, id);
	}
	if (memory[0] || memcmp(memory, memory + 1, jobs->highest_offset) != 0)
		fail_msg("%s", "memory was written outside a message, or after its completion");
}

void jobs_expect_failure(struct jobs *jobs, uint32_t id, enum mroce_status status)
{
	jobs_expect_success(jobs, id);
	assert_int_equal(jobs->list[id].status, status);
	while (++id < jobs->posted)
		assert_in_range(jobs->list[id].status, MROCE_STATUS_FLUSHED,
				MROCE_STATUS_COMPLETE_FLUSHED);
}
