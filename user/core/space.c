#include "core/space.h"

#include <stdlib.h>
#include <string.h>

#include "core/responder.h"
#include "core/transmit.h"

/* Of frames, while a batch is blocked. */
#define MAX_WAITING_BYTES (16 * MIB)
/* Once all spaces together have this much, each gets only the minimum. */
#define MAX_ALL_WAITING_BYTES (256 * MIB)
#define MIN_WAITING_BYTES (256 * KIB)

enum job_kind {
	JOB_FRAME,
	JOB_BURST,
	JOB_ATOMIC,
};

struct space_job {
	STAILQ_ENTRY(space_job) link;
	enum job_kind kind;
	struct endpoint *endpoint;
	struct tag *tag; /* for an atomic */
	size_t bytes;
	/* For a frame: the receiver's and the device's, when it came. */
	uint64_t purges_done;
	uint32_t ingress_port;
	uint16_t flow;
	uint16_t fsn;
	bool is_duplicate; /* of an earlier frame in its batch */
	SLIST_ENTRY(space_job) bucket_link;
	/* Where each packet's copies start, and the last one's end. A frame or atomic is one. */
	uint16_t copies[MAX_BURST + 1];
	uint32_t denied; /* a bit for each packet of a burst */
	struct atomic_operands operands;
	uint64_t data[]; /* the frame; or the burst, and then its payloads */
};

void space_init(struct space *space, struct device *device)
{
	memset(space, 0, offsetof(struct space, copies));
	space->device = device;
	STAILQ_INIT(&space->waiting);
	STAILQ_INIT(&space->running);
}

static void update_listing(struct space *space)
{
	bool is_due = !STAILQ_EMPTY(&space->waiting) && !space->is_running && !space->is_paused;

	if (is_due && !space->is_listed)
		TAILQ_INSERT_TAIL(&space->device->busy_spaces, space, busy_link);
	else if (!is_due && space->is_listed)
		TAILQ_REMOVE(&space->device->busy_spaces, space, busy_link);
	space->is_listed = is_due;
}

void space_pause(struct space *space, bool is_paused)
{
	space->is_paused = is_paused;
	update_listing(space);
}

static struct space_job *take_first(struct space_jobs *jobs)
{
	struct space_job *job = STAILQ_FIRST(jobs);

	if (job)
		STAILQ_REMOVE_HEAD(jobs, link);
	return job;
}

void space_free(struct space *space)
{
	for (struct space_job *job; (job = take_first(&space->running));)
		free(job);
}

void space_forget(struct endpoint *endpoint)
{
	struct space *space = endpoint->space;
	struct space_jobs kept = STAILQ_HEAD_INITIALIZER(kept);

	for (struct space_job *job; (job = take_first(&space->waiting));) {
		if (job->endpoint == endpoint) {
			space->waiting_bytes -= job->bytes;
			space->device->waiting_bytes -= job->bytes;
			free(job);
		} else {
			STAILQ_INSERT_TAIL(&kept, job, link);
		}
	}
	STAILQ_CONCAT(&space->waiting, &kept);
	update_listing(space);
}

static size_t waiting_limit(const struct device *device)
{
	return device->waiting_bytes < MAX_ALL_WAITING_BYTES ? MAX_WAITING_BYTES
							     : MIN_WAITING_BYTES;
}

static struct space_job *add_job(struct endpoint *endpoint, enum job_kind kind, size_t bytes)
{
	struct space *space = endpoint->space;
	bool has_room = kind != JOB_FRAME || space->waiting_bytes < waiting_limit(space->device);
	struct space_job *job = has_room ? malloc(sizeof(*job) + bytes) : NULL;

	if (!job) {
		space->device->counters.drop_backlog++;
		return NULL;
	}
	*job = (struct space_job){.kind = kind, .endpoint = endpoint, .bytes = bytes};
	STAILQ_INSERT_TAIL(&space->waiting, job, link);
	space->waiting_bytes += bytes;
	space->device->waiting_bytes += bytes;
	update_listing(space);
	return job;
}

void space_add_frame(struct endpoint *endpoint, const uint8_t *frame, uint32_t length)
{
	struct space_job *job = add_job(endpoint, JOB_FRAME, length);

	if (!job)
		return;
	job->purges_done = endpoint->device->receiver.purges_done;
	job->ingress_port = endpoint->device->ingress_port;
	memcpy(job->data, frame, length);
}

bool space_add_burst(struct endpoint *endpoint, const struct burst *burst)
{
	size_t bytes = sizeof(*burst);

	for (uint32_t i = 0; i < burst->count; i++)
		bytes += burst->packets[i].packet.payload_length;

	struct space_job *job = add_job(endpoint, JOB_BURST, bytes);

	if (job)
		memcpy(job->data, burst,
		       offsetof(struct burst, packets) + burst->count * sizeof(burst->packets[0]));
	return job;
}

bool space_add_atomic(struct tag *tag)
{
	struct space_job *job = add_job(tag->endpoint, JOB_ATOMIC, 0);

	if (job)
		job->tag = tag;
	return job;
}

static void add_copy(struct space *space, enum copy_kind kind, uint64_t address, void *bytes,
		     uint32_t length)
{
	space->copies[space->copy_count++] =
		(struct copy){address, bytes, length, (uint8_t)kind, false};
	space->device->counters.ordinary_bytes += length;
}

static bool has_copied(struct space *space, const struct space_job *job, uint32_t packet)
{
	for (uint32_t i = job->copies[packet]; i < job->copies[packet + 1]; i++) {
		if (space->copies[i].has_failed) {
			space->device->counters.ordinary_faults++;
			return false;
		}
	}
	return !(job->denied >> packet & 1);
}

static enum mrc_verdict retake(struct device *device, const struct space_job *job,
			       enum ordinary_parts parts_state)
{
	uint64_t purges_done = device->receiver.purges_done;

	device->receiver.purges_done = job->purges_done;
	device->ingress_port = job->ingress_port;

	enum mrc_verdict verdict = device_retake_frame(device, (const uint8_t *)job->data,
						       (uint32_t)job->bytes, parts_state);

	device->receiver.purges_done = purges_done;
	return verdict;
}

/* Returns false if another frame of the batch has the same FSN, which is not recorded yet. */
static bool claim_fsn(struct space *space, struct space_job *job, const struct mrc_packet *packet)
{
	uint32_t hash =
		(job->endpoint->shared->index + packet->flow) * MAX_BURST + packet->data.fsn;
	struct space_bucket *bucket = &space->frames[hash % SPACE_BUCKETS];
	const struct space_job *other;

	SLIST_FOREACH(other, bucket, bucket_link)
	{
		if (other->endpoint == job->endpoint && other->flow == packet->flow &&
		    other->fsn == packet->data.fsn)
			return false;
	}
	job->flow = packet->flow;
	job->fsn = packet->data.fsn;
	SLIST_INSERT_HEAD(bucket, job, bucket_link);
	return true;
}

/* Each begin_ function returns false if nothing is left of the job. */
static bool begin_frame(struct space *space, struct space_job *job)
{
	const struct receiver *receiver = &space->device->receiver;

	if (retake(space->device, job, PARTS_UNWRITTEN) != MRC_FOR_DAEMON)
		return false;
	/* A program that polls a flag and clears it must not see it set again. */
	job->is_duplicate = !claim_fsn(space, job, &receiver->arrival.packet);
	if (job->is_duplicate)
		return true;

	uint8_t *payload = (uint8_t *)receiver_payload(receiver);

	if (receiver->arrival.packet.opcode == MRC_OP_ATOMIC_RESPONSE)
		payload = memcpy(&job->operands.original, payload, MRC_ATOMIC_BYTES);
	for (uint32_t i = 0; i < receiver->part_count; i++) {
		const struct payload_part *part = &receiver->parts[i];

		add_copy(space, COPY_TO_CLIENT, part->address, payload + part->from, part->length);
	}
	job->copies[1] = (uint16_t)space->copy_count;
	return true;
}

static void finish_frame(struct space *space, const struct space_job *job)
{
	/* It is answered as one by now, or else is lost like a packet. */
	if (job->is_duplicate)
		retake(space->device, job, PARTS_UNWRITTEN);
	else
		retake(space->device, job,
		       has_copied(space, job, 0) ? PARTS_WRITTEN : PARTS_UNWRITABLE);
}

static bool plan_payload(struct space *space, const struct endpoint *endpoint,
			 const struct outgoing *outgoing, uint8_t *payload)
{
	struct source_part parts[MRC_MAX_SEGMENTS];
	uint32_t count = transmit_locate(endpoint, outgoing, parts);

	for (uint32_t i = 0; i < count; payload += parts[i++].length) {
		if (parts[i].location.bytes)
			memcpy(payload, parts[i].location.bytes, parts[i].length);
		else
			add_copy(space, COPY_FROM_CLIENT, parts[i].location.address, payload,
				 parts[i].length);
	}
	return count;
}

static bool begin_burst(struct space *space, struct space_job *job)
{
	struct burst *burst = (struct burst *)job->data;
	uint8_t *payload = (uint8_t *)(burst + 1);

	sender_renew_burst(&job->endpoint->sender, space->device->now, burst);
	for (uint32_t i = 0; i < burst->count; i++) {
		struct outgoing *outgoing = &burst->packets[i];
		uint32_t length = outgoing->packet.payload_length;

		if (outgoing->message && length &&
		    !plan_payload(space, job->endpoint, outgoing, payload))
			job->denied |= 1u << i;
		job->copies[i + 1] = (uint16_t)space->copy_count;
		payload += length;
	}
	return true;
}

static void finish_burst(struct space *space, struct space_job *job)
{
	struct endpoint *endpoint = job->endpoint;
	struct burst *burst = (struct burst *)job->data;
	uint32_t count = burst->count;
	const uint8_t *payloads[MAX_BURST + 1] = {(const uint8_t *)(burst + 1)};

	for (uint32_t i = 0; i < count; i++)
		payloads[i + 1] = payloads[i] + burst->packets[i].packet.payload_length;
	sender_renew_burst(&endpoint->sender, space->device->now, burst);
	for (uint32_t i = 0; i < count; i++) {
		const struct outgoing *outgoing = &burst->packets[i];

		if (flow_find(&endpoint->sender.flows[burst->flow], outgoing->packet.data.fsn))
			transmit_packet(endpoint, burst, outgoing,
					has_copied(space, job, i) ? payloads[i] : NULL);
	}
	endpoint->awaits_burst = false;
	endpoint_set_ready(endpoint, true);
}

static bool begin_atomic(struct space *space, struct space_job *job)
{
	struct location location;
	const struct message *atomic = responder_locate_atomic(job->tag, &location);

	if (!atomic || location.bytes) {
		job->tag->is_executing = false;
		responder_execute(job->tag);
		return false;
	}
	job->operands = (struct atomic_operands){atomic->entry.operand, atomic->entry.compare, 0};
	add_copy(space,
		 atomic->request_opcode == MRC_OP_FETCH_ADD ? COPY_FETCH_ADD : COPY_COMPARE_SWAP,
		 location.address, &job->operands, MRC_ATOMIC_BYTES);
	job->copies[1] = (uint16_t)space->copy_count;
	return true;
}

static void finish_atomic(struct space *space, struct space_job *job)
{
	job->tag->is_executing = false;
	responder_on_executed(job->tag, has_copied(space, job, 0) ? &job->operands.original : NULL);
	responder_execute(job->tag);
}

static bool begin(struct space *space, struct space_job *job)
{
	job->copies[0] = (uint16_t)space->copy_count;
	if (job->kind == JOB_FRAME)
		return begin_frame(space, job);
	return job->kind == JOB_BURST ? begin_burst(space, job) : begin_atomic(space, job);
}

struct space *space_begin_next(struct device *device)
{
	struct space *space = TAILQ_FIRST(&device->busy_spaces);
	struct space_job *job;

	if (!space)
		return NULL;
	space->is_running = true;
	space->copy_count = 0;
	memset(space->frames, 0, sizeof(space->frames));
	update_listing(space);
	while (space->copy_count <= SPACE_MAX_COPIES - MAX_BURST * MRC_MAX_SEGMENTS &&
	       (job = take_first(&space->waiting))) {
		space->waiting_bytes -= job->bytes;
		space->device->waiting_bytes -= job->bytes;
		if (begin(space, job))
			STAILQ_INSERT_TAIL(&space->running, job, link);
		else
			free(job);
	}
	return space;
}

static void resume_endpoints(struct space *space)
{
	struct endpoint *endpoint;
	struct tag *tag;

	space->is_awaited = false;
	LIST_FOREACH(endpoint, &space->endpoints, space_link) {
		if (!endpoint->awaits_space)
			continue;
		endpoint->awaits_space = false;
		TAILQ_FOREACH(tag, &endpoint->tag_list, link) {
			tag_advance(tag);
			tag_take_work(tag);
		}
	}
}

void space_finish(struct space *space)
{
	space->is_running = false;
	for (struct space_job *job; (job = take_first(&space->running));) {
		if (job->kind == JOB_FRAME)
			finish_frame(space, job);
		else if (job->kind == JOB_BURST)
			finish_burst(space, job);
		else
			finish_atomic(space, job);
		free(job);
	}
	if (space->is_awaited)
		resume_endpoints(space);
	update_listing(space);
}
