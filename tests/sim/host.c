#include "host.h"

#include <stdlib.h>
#include <string.h>

#include "core/echo.h"
#include "draw.h"
#include "machine.h"
#include "report.h"
#include "scratch.h"

#define TURNS_PER_ROUND 4

struct host_memory {
	struct host *host;
	struct machine machine;
	/* These are cleared as they are taken. */
	struct mrc_qp qps[HOST_MAX_QPS];
	struct mrc_tag tags[HOST_MAX_TAGS];
};

static struct host *host_of(struct device *device)
{
	return CONTAINER_OF(device, struct host_memory, machine.device)->host;
}

static bool misbehaves(const struct host *host, uint32_t chance)
{
	return chance && events_now() < host->timing.calm_at && draw_below(1000) < chance;
}

static uint8_t *next_frame(struct device *device, uint32_t lane UNUSED, uint32_t length)
{
	struct host *host = host_of(device);

	CHECK(!host->open_frame, "a frame was begun and never committed");
	host->frames_in_round++;
	if (misbehaves(host, host->timing.refusal_chance))
		return NULL;
	host->open_frame = frame_create(length);
	return host->open_frame->bytes;
}

static void commit(struct device *device, uint32_t lane, uint32_t length)
{
	struct host *host = host_of(device);
	struct frame *frame = host->open_frame;
	struct mrc_envelope envelope = frame_envelope(frame);

	CHECK(lane_port(lane) == port_of(&envelope.source), "a frame left by the wrong port");
	frame->port = port_of(&envelope.dest);
	CHECK(frame->length == length, "a frame is not as long as was announced");
	host->open_frame = NULL;
	host->ops->observe(host);
	frame_trace(frame, "sent");
	host->ops->send(host, frame);
}

static void on_endpoint_failed(struct device *device, struct endpoint *endpoint)
{
	host_of(device)->ops->on_endpoint_failed(endpoint);
}

static void on_tag_trouble(struct device *device, struct tag *tag)
{
	host_of(device)->ops->on_tag_trouble(tag);
}

/* Only the core's probes are sent, and it takes their responses itself. */
static void on_echo_response(struct device *device, const struct echo *echo)
{
	CHECK(!receiver_find_qp(&device->receiver, echo->dest_qp),
	      "an echo that nobody sent was answered");
}

static const struct device_ops device_ops = {
	.next_frame = next_frame,
	.commit = commit,
	.on_endpoint_failed = on_endpoint_failed,
	.on_tag_trouble = on_tag_trouble,
	.on_echo_response = on_echo_response,
};

struct device *host_enter(struct host *host)
{
	uint64_t time = events_now() + draw_below(host->timing.longest_wake + 1);

	event_due_by(&host->round, MAX(time, host->busy_until));
	host->device->now = events_now();
	return host->device;
}

static void carry_out(struct process *process, struct copy *copy)
{
	uint8_t *bytes = process->reach(process, copy->address, copy->length);
	struct atomic_operands *operands = (struct atomic_operands *)copy->bytes;

	copy->has_failed = !bytes;
	if (!bytes)
		return;
	if (copy->kind == COPY_FROM_CLIENT)
		memcpy(copy->bytes, bytes, copy->length);
	else if (copy->kind == COPY_TO_CLIENT)
		memcpy(bytes, copy->bytes, copy->length);
	else if (copy->kind == COPY_FETCH_ADD)
		operands->original = mrc_fetch_add((uint64_t *)bytes, operands->operand);
	else
		operands->original =
			mrc_compare_swap((uint64_t *)bytes, operands->compare, operands->operand);
}

/* Time passes both before the copies and after them. */
static void continue_batch(struct event *event)
{
	struct process *process = CONTAINER_OF(event, struct process, batch);
	struct host *host = process->host;

	if (process->has_copied) {
		TRACE("batch of %u copies ends", process->space.copy_count);
		totals->slow_batches += host->frames_taken != process->frames_before_batch;
		host_enter(host);
		space_finish(&process->space);
	} else {
		for (uint32_t i = 0; i < process->space.copy_count; i++)
			carry_out(process, &process->space.copies[i]);
		event_due_in(event, draw_scaled(host->timing.longest_copy));
	}
	process->has_copied = !process->has_copied;
	host->ops->observe(host);
}

static void begin_batches(struct host *host)
{
	for (struct space *space; (space = space_begin_next(host->device));) {
		struct process *process = CONTAINER_OF(space, struct process, space);

		TRACE("batch of %u copies begins", space->copy_count);
		process->frames_before_batch = host->frames_taken;
		event_due_in(&process->batch, draw_scaled(host->timing.longest_copy));
	}
}

/* Only frames take time, so a device that is busy without them stops the clock. */
static void run_round(struct event *event)
{
	struct host *host = CONTAINER_OF(event, struct host, round);
	struct device *device = host->device;
	struct process *process;

	if (misbehaves(host, host->timing.stall_chance)) {
		host->busy_until = events_now() + draw_scaled(host->timing.longest_stall);
		event_due_by(event, host->busy_until);
		return;
	}
	device->now = events_now();
	host->frames_in_round = device_take_looped(device) ? MAX_BURST / 4 : 0;
	device_take_news(device);
	LIST_FOREACH(process, &host->processes, link)
		device_take_doorbell(device, &process->space, &process->doorbell);
	device_run_timers(device);
	for (uint32_t i = 0; i < TURNS_PER_ROUND && device_can_transmit(device); i++)
		device_transmit(device);
	begin_batches(host);
	host->ops->observe(host);
	host->busy_until = events_now() + host->frames_in_round * host->timing.frame_time;
	if (device_can_transmit(device) ||
	    machine_has_news(CONTAINER_OF(device, struct machine, device)))
		event_due_by(event, host->busy_until);
	else
		event_due_by(event, MAX(device_deadline(device), host->busy_until));
}

static void flap(struct event *event)
{
	struct host *host = CONTAINER_OF(event, struct host, flap);
	uint64_t left = host->timing.calm_at - MIN(events_now(), host->timing.calm_at);

	host->ports.ready = left ? (uint16_t) ~(draw_bits() & draw_below(UINT16_MAX)) : UINT16_MAX;
	TRACE("ports %x are ready", host->ports.ready & 7);
	device_set_ports(host_enter(host), &host->ports);
	if (left)
		event_due_in(event,
			     MIN(draw_between(1, 50 * host->timing.longest_stall) / 8 + 1, left));
}

void host_set_ports(struct host *host, uint32_t count, uint64_t rate)
{
	host->ports = (struct port_status){count, UINT16_MAX, {rate, rate, rate}};
	host->flap.fire = flap;
	device_set_ports(host->device, &host->ports);
	if (count > 1 && draw_percent(50))
		event_due_in(&host->flap, draw_scaled(host->timing.longest_stall));
}

void host_take_frame(struct host *host, const struct frame *frame)
{
	frame_trace(frame, "arrives");
	host->frames_taken++;
	host->device->ingress_port = frame->port;
	device_take_frame(host_enter(host), frame->bytes, frame->length);
	host->ops->observe(host);
}

void host_init(struct host *host, const struct host_ops *ops, void *owner,
	       const struct settings *settings, const struct host_timing *timing)
{
	struct host_memory *memory = scratch_mapping(sizeof(*memory));

	*host = (struct host){
		.ops = ops,
		.owner = owner,
		.timing = *timing,
		.device = &memory->machine.device,
		.tables = &memory->machine.tables,
		.settings = *settings,
		.round.fire = run_round,
	};
	memory->host = host;
	machine_init(&memory->machine, &device_ops, &host->settings, memory->qps, memory->tags);
}

void host_free(struct host *host)
{
	struct process *process;

	LIST_FOREACH(process, &host->processes, link) {
		space_free(&process->space);
		host->tables->cqs[process->number] = (struct mrc_cq){0};
	}
	totals_add_counters(&host->device->counters);
	device_free(host->device);
}

void host_add_process(struct host *host, struct process *process, uint8_t *piece)
{
	process->host = host;
	process->number = host->process_count++;
	process->batch.fire = continue_batch;
	host->tables->pieces[process->number] = piece;
	space_init(&process->space, host->device);
	LIST_INSERT_HEAD(&host->processes, process, link);
}

mrc_handle host_take_qp(struct host *host, uint32_t number, uint32_t domain)
{
	CHECK(host->qp_count < HOST_MAX_QPS, "a host has too many QPs");

	mrc_handle handle = mrc_make_handle(0, host->qp_count);
	struct mrc_qp *qp = memset(tables_qp(host->tables, handle), 0, sizeof(*qp));

	qp->number = number;
	qp->index = host->qp_count++;
	qp->domain = domain;
	return handle;
}

mrc_handle host_take_tag(struct host *host, uint32_t *index)
{
	CHECK(host->tag_count < HOST_MAX_TAGS, "a host has too many tags");
	*index = host->tag_count++;

	mrc_handle handle = mrc_make_handle(0, *index);

	memset(tables_tag(host->tables, handle), 0, sizeof(struct mrc_tag));
	return handle;
}

bool process_quiesce(struct process *process)
{
	space_pause(&process->space, true);
	return !process->space.is_running;
}
