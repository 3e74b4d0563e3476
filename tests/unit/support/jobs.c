#include "jobs.h"

#define GUARD_BYTES 13 /* odd, so that buffers come at every alignment */

static bool is_atomic(const struct job *job)
{
	return job->opcode == MROCE_OP_FETCH_ADD || job->opcode == MROCE_OP_COMPARE_SWAP;
}

static bool fetches(const struct job *job)
{
	return job->opcode == MROCE_OP_READ || job->opcode == MROCE_OP_READ_IMMEDIATE ||
	       is_atomic(job);
}

/* The opcode in the completion of its receive, or zero if it takes none. */
static uint8_t receive_opcode(const struct jobs *jobs, const struct job *job)
{
	static const uint8_t opcodes[] = {
		[MROCE_OP_SEND] = MRC_OP_SEND_LAST,
		[MROCE_OP_SEND_IMMEDIATE] = MRC_OP_SEND_IMMEDIATE,
		[MROCE_OP_WRITE_IMMEDIATE] = MRC_OP_WRITE_IMMEDIATE_LAST,
		[MROCE_OP_SEND_INVALIDATE] = MRC_OP_SEND_INVALIDATE,
		[MROCE_OP_READ_IMMEDIATE] = MRC_OP_READ_IMMEDIATE,
	};

	if (job->opcode == MROCE_OP_SEND && !jobs->requester->endpoint.settings.send_last)
		return MRC_OP_SEND;
	return job->opcode < ARRAY_LENGTH(opcodes) ? opcodes[job->opcode] : 0;
}

static uint8_t *buffer(const struct jobs *jobs, const struct job *job, enum host_role role)
{
	return (role == HOST_ASKS ? jobs->requester : jobs->responder)->client.memory[role] +
	       job->offset;
}

static uint64_t address(const struct job *job, enum host_role role)
{
	return HOST_REGION_ADDRESS + (uint64_t)role * HOST_AREA_BYTES + job->offset;
}

static uint8_t *source(const struct jobs *jobs, uint32_t id)
{
	return buffer(jobs, &jobs->list[id], fetches(&jobs->list[id]) ? HOST_SERVES : HOST_ASKS);
}

uint8_t *jobs_destination(const struct jobs *jobs, uint32_t id)
{
	return buffer(jobs, &jobs->list[id], fetches(&jobs->list[id]) ? HOST_ASKS : HOST_SERVES);
}

/* Eight of a job's bytes, none of them zero. */
static uint64_t pattern(uint64_t id, uint32_t offset)
{
	uint64_t state = id << 32 | offset;

	return random_next(&state) | 0x0101010101010101u;
}

static void fill_source(const struct jobs *jobs, uint32_t id)
{
	uint8_t *bytes = source(jobs, id);
	uint32_t length = jobs->list[id].length;

	for (uint32_t i = 0; i < length; i += sizeof(uint64_t))
		memcpy(bytes + i, &(uint64_t){pattern(id, i)}, MIN(length - i, sizeof(uint64_t)));
}

bool jobs_has_landed(const struct jobs *jobs, uint32_t id)
{
	const void *expected =
		is_atomic(&jobs->list[id]) ? (void *)&(uint64_t){pattern(id, 0)} : source(jobs, id);

	return !memcmp(jobs_destination(jobs, id), expected, jobs->list[id].length);
}

static bool is_zeros(const uint8_t *bytes, uint32_t length)
{
	return !length || (!bytes[0] && !memcmp(bytes, bytes + 1, length - 1));
}

bool jobs_is_untouched(const struct jobs *jobs, uint32_t id)
{
	return is_zeros(jobs_destination(jobs, id), jobs->list[id].length);
}

uint64_t jobs_executions(const struct jobs *jobs, uint32_t id)
{
	return (*(const uint64_t *)source(jobs, id) - pattern(id, 0)) / JOB_ADDEND;
}

static uint32_t key_or_default(uint32_t key)
{
	return key ? key : HOST_KEY;
}

static void post_request(struct jobs *jobs, uint32_t id)
{
	const struct job *job = &jobs->list[id];
	uint64_t word = pattern(id, 0);
	struct host_send send = {
		.entry.remote_address = address(job, HOST_SERVES) + job->remote_skew,
		.entry.remote_key = key_or_default(job->remote_key),
		.entry.immediate = JOB_IMMEDIATE + id,
		.entry.operand = JOB_ADDEND + (job->opcode == MROCE_OP_COMPARE_SWAP ? word : 0),
		.entry.compare = word,
		.entry.work = {id, job->length, 1, job->flags, (uint8_t)job->opcode, 0},
		.segment = {address(job, HOST_ASKS), job->length, key_or_default(job->local_key)},
	};

	host_post_send(jobs->requester, job->tag, &send);
}

uint32_t jobs_post(struct jobs *jobs, struct job job)
{
	uint32_t id = jobs->posted++;

	job.offset = jobs->next_offset + GUARD_BYTES;
	if (is_atomic(&job))
		job.offset += -job.offset % MRC_ATOMIC_BYTES;
	jobs->next_offset = job.offset + job.length;
	jobs->highest_offset = MAX(jobs->highest_offset, jobs->next_offset + GUARD_BYTES);
	assert_true(id < MAX_JOBS && jobs->highest_offset <= HOST_AREA_BYTES);
	jobs->list[id] = job;
	jobs->statuses[id] = jobs->receive_statuses[id] = NONE;
	fill_source(jobs, id);
	if (receive_opcode(jobs, &job) && !job.lacks_receive)
		jobs_post_receive(jobs, id);
	post_request(jobs, id);
	return id;
}

void jobs_post_receive(struct jobs *jobs, uint32_t id)
{
	struct job *job = &jobs->list[id];
	/* Every other receive has room to spare, which must stay untouched. */
	uint32_t length =
		job->receive_length ? job->receive_length : job->length + id % 2 * GUARD_BYTES;
	struct host_receive receive = {
		.work = {id, length, 1, job->receive_flags, 0, 0},
		.segment = {address(job, HOST_SERVES), length, key_or_default(job->receive_key)},
	};

	assert_false(job->has_receive);
	job->has_receive = true;
	host_post_receive(jobs->responder, job->tag, &receive);
}

void jobs_post_receives(struct jobs *jobs, uint32_t count)
{
	for (; count && jobs->next_receive < jobs->posted; jobs->next_receive++) {
		const struct job *job = &jobs->list[jobs->next_receive];

		if (job->has_receive || !receive_opcode(jobs, job))
			continue;
		count--;
		jobs_post_receive(jobs, jobs->next_receive);
	}
}

static void expect_landed(const struct jobs *jobs, uint32_t id)
{
	if (!jobs->list[id].is_wiped && !jobs_has_landed(jobs, id))
		fail_msg("job %u has a wrong byte", id);
}

static void wipe(struct jobs *jobs, uint32_t id)
{
	memset(jobs_destination(jobs, id), 0, jobs->list[id].length);
	jobs->list[id].is_wiped = true;
}

static bool has_succeeded(const struct jobs *jobs, uint32_t id)
{
	return jobs->statuses[id] == OK &&
	       jobs->receive_statuses[id] == (receive_opcode(jobs, &jobs->list[id]) ? OK : NONE);
}

static void on_sent(struct jobs *jobs, const struct mrc_completion_entry *completion, uint32_t id)
{
	const struct job *job = &jobs->list[id];

	assert_int_equal(jobs->statuses[id], NONE);
	assert_int_equal(completion->source, MRC_FROM_SEND_QUEUE);
	assert_int_equal(completion->opcode, job->opcode);
	if (!(jobs->requester->tags[job->tag].setup.flags & MROCE_QUEUE_UNORDERED_SENDS))
		assert_true(id >= jobs->sent_before[job->tag]);
	jobs->sent_before[job->tag] = id + 1;
	if (completion->status == OK || completion->status == COMPLETE_FLUSHED)
		expect_landed(jobs, id);
	jobs->statuses[id] = completion->status;
	jobs->sent++;
}

/* §3.3.1: a receive's completion vouches for the Writes before it too. */
static void expect_earlier_writes(const struct jobs *jobs, uint32_t id)
{
	uint8_t tag = jobs->list[id].tag;

	for (uint32_t earlier = jobs->received_before[tag]; earlier < id; earlier++) {
		if (jobs->list[earlier].tag == tag && jobs->list[earlier].opcode == MROCE_OP_WRITE)
			expect_landed(jobs, earlier);
	}
}

static void on_received(struct jobs *jobs, const struct mrc_completion_entry *completion,
			uint32_t id)
{
	const struct job *job = &jobs->list[id];
	bool is_ordered = !jobs->responder->shared_tags[job->tag].is_unordered;

	assert_int_equal(jobs->receive_statuses[id], NONE);
	assert_int_equal(completion->source, MRC_FROM_RECEIVE_QUEUE);
	assert_true(!is_ordered || id >= jobs->received_before[job->tag]);
	if (completion->status == OK) {
		assert_int_equal(completion->opcode, receive_opcode(jobs, job));
		if (job->opcode == MROCE_OP_SEND_INVALIDATE)
			assert_int_equal(completion->immediate, job->remote_key);
		else if (job->opcode != MROCE_OP_SEND)
			assert_int_equal(completion->immediate, JOB_IMMEDIATE + id);
		expect_landed(jobs, id);
		if (is_ordered)
			expect_earlier_writes(jobs, id);
	}
	jobs->received_before[job->tag] = id + 1;
	jobs->receive_statuses[id] = completion->status;
	jobs->received++;
}

static void poll_host(struct jobs *jobs, struct host *host, enum host_role role)
{
	struct mrc_completion_entry completion;

	while (host_poll(host, role, &completion)) {
		uint32_t id = (uint32_t)completion.id;

		assert_true(completion.id < jobs->posted);
		assert_int_equal(completion.qp_number, host->qp.number);
		assert_int_equal(completion.tag, jobs->list[id].tag);
		assert_int_equal(completion.length, completion.status ? 0 : jobs->list[id].length);
		if (role == HOST_ASKS)
			on_sent(jobs, &completion, id);
		else
			on_received(jobs, &completion, id);
		if (has_succeeded(jobs, id))
			wipe(jobs, id);
	}
}

void jobs_poll(struct jobs *jobs)
{
	poll_host(jobs, jobs->responder, HOST_SERVES);
	poll_host(jobs, jobs->requester, HOST_ASKS);
}

static bool has_bad_key(const struct job *job)
{
	return job->local_key == HOST_BAD_KEY || job->receive_key == HOST_BAD_KEY ||
	       (job->remote_key == HOST_BAD_KEY && job->opcode != MROCE_OP_SEND_INVALIDATE);
}

void jobs_expect_tidy(struct jobs *jobs)
{
	for (; jobs->checked < jobs->posted; jobs->checked++) {
		uint32_t id = jobs->checked;
		const struct job *job = &jobs->list[id];

		if (is_atomic(job) && jobs->statuses[id] == OK)
			assert_int_equal(jobs_executions(jobs, id), 1);
		if (!job->is_wiped && !has_bad_key(job))
			wipe(jobs, id);
		memset(source(jobs, id), 0, job->length);
	}
	jobs->next_offset = 0;
	if (!is_zeros(jobs->requester->client.memory[HOST_ASKS], jobs->highest_offset) ||
	    !is_zeros(jobs->responder->client.memory[HOST_SERVES], jobs->highest_offset))
		fail_msg("%s", "memory was written outside a message, or after its completion");
}

void jobs_expect_success(struct jobs *jobs, uint32_t count)
{
	assert_int_equal(jobs->sent, jobs->posted);
	for (uint32_t id = 0; id < count; id++) {
		if (!has_succeeded(jobs, id))
			fail_msg("job %u has status %u, and its receive %u", id, jobs->statuses[id],
				 jobs->receive_statuses[id]);
	}
	jobs_expect_tidy(jobs);
}

void jobs_expect_failure(struct jobs *jobs, uint32_t id, enum mroce_status status)
{
	jobs_expect_success(jobs, id);
	assert_int_equal(jobs->statuses[id], status);
	while (++id < jobs->posted)
		assert_in_range(jobs->statuses[id], FLUSHED, COMPLETE_FLUSHED);
}
