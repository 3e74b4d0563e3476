#include "run.h"

#include "connection.h"
#include "draw.h"
#include "model.h"
#include "scenario.h"
#include "scratch.h"
#include "watch.h"
#include "workload.h"

#define TIMESTAMP_WRAP ((uint64_t)1 << 32)
/* Once the faults are over: the longest time with no packet placed and nothing completed. */
#define LONGEST_STALL (400 * MILLISECOND)
/* After the last work. It allows for timers that are left to run out. */
#define LONGEST_AFTERMATH (8 * SECOND)

static void send_frame(struct host *host, struct frame *frame)
{
	struct world *world = host->owner;
	struct mrc_envelope envelope = frame_envelope(frame);

	watch_frame(world, frame);
	link_carry(&world->links[host - world->hosts][scenario_host_at(&envelope.dest)], frame);
}

static void observe(struct host *host)
{
	struct world *world = host->owner;
	struct process *process;

	/* Frames that a device sends to itself pass no link, where progress would show. */
	if (host->packets_placed != host->device->counters.rx_data)
		world->progress_at = events_now();
	host->packets_placed = host->device->counters.rx_data;
	LIST_FOREACH(process, &host->processes, link) {
		struct app *app = CONTAINER_OF(process, struct app, client.memory.process);

		model_observe(app);
		workload_retry(app);
	}
}

static const struct host_ops host_ops = {send_frame, observe, connection_on_endpoint_failed,
					 connection_on_tag_trouble};

static void expect_finished(const struct world *world, const char *otherwise)
{
	const struct operation *operation = model_find_unfinished(world);

	EXPECT(operation, !operation, otherwise);
}

static void run_until_quiet(const struct world *world)
{
	while (events_next() != NEVER) {
		uint64_t since = MAX(world->progress_at, world->calm_at);

		if (events_next() > since + LONGEST_STALL)
			expect_finished(world, "makes no progress");
		CHECK(events_next() < since + LONGEST_AFTERMATH, "the hosts never go quiet");
		events_fire_next();
	}
	expect_finished(world, "is stuck, with no timer running");
}

static void take_down(struct world *world)
{
	for (uint32_t i = 0; i < 2 * world->connection_count; i++)
		side_remove(world_side(world, i));
	for (uint32_t i = 0; i < world->app_count; i++) {
		struct app *app = world->apps[i];

		if (app->srq)
			device_remove_srq(client_host(&app->client)->device, &app->srq->srq);
		memory_free(&app->client.memory);
	}
	for (uint32_t i = 0; i < world->host_count; i++)
		host_free(&world->hosts[i]);
}

void run_seed(uint64_t seed)
{
	struct world *world = scratch_alloc(sizeof(*world));

	draw_seed(seed);

	uint64_t wrap = TIMESTAMP_WRAP * draw_between(1, 1000);

	events_init(wrap - draw_scaled(TIMESTAMP_WRAP - 1));
	report_begin(seed);
	scenario_draw(world, &host_ops);
	run_until_quiet(world);
	totals->clock_wraps += world->progress_at > wrap;
	world->progress_at = events_now();
	for (uint32_t i = 0; i < 2 * world->connection_count; i++)
		side_close(world_side(world, i));
	run_until_quiet(world);
	model_conclude(world);
	take_down(world);
	scratch_release();
}
