#include "daemon/pressure.h"

/* Waking a thread takes about as long as a burst, so it pays only for traffic that lasts. */
#define PRESSED_ROUNDS 8
#define SAMPLE_INTERVAL MILLISECOND
/* Longer than a time slice. */
#define VERDICT_AFTER (8 * MILLISECOND)
/* Of that time on two CPUs. Two threads that share them with a third lose a quarter at best. */
#define MOST_LOST (2 * VERDICT_AFTER / 5)
#define FIRST_REST MILLISECOND
#define LONGEST_REST (256 * MILLISECOND)
/* After such a pause, the next traffic may well be another program's. */
#define FORGET_AFTER (20 * MILLISECOND)

static void take_sample(struct pressure *pressure, uint64_t now)
{
	uint64_t cpu = pressure->read_cpu(pressure->context);

	if (pressure->is_sampling) {
		pressure->wall_time += now - pressure->sampled_at;
		pressure->cpu_time += cpu - pressure->sampled_cpu;
	}
	pressure->sampled_at = now;
	pressure->sampled_cpu = cpu;
}

static void judge(struct pressure *pressure, uint64_t now)
{
	uint64_t lost = 2 * pressure->wall_time - MIN(pressure->cpu_time, 2 * pressure->wall_time);
	/* Waiting for a spare that is at work is no fault of its CPU. */
	bool is_good = lost + MIN(pressure->waited, lost) <= MOST_LOST;

	if (is_good && pressure->wall_time < VERDICT_AFTER)
		return;
	if (is_good) {
		pressure->rest = 0;
	} else {
		pressure->rest = MIN(MAX(4 * pressure->rest, FIRST_REST), LONGEST_REST);
		pressure->rests_until = now + pressure->rest;
		pressure->rests++;
	}
	pressure->wall_time = pressure->cpu_time = pressure->waited = 0;
}

static void watch_spare(struct pressure *pressure, bool is_waiting, uint64_t now)
{
	bool is_in_use =
		now >= pressure->rests_until && (pressure->rounds == PRESSED_ROUNDS || is_waiting);

	if (pressure->is_sampling && pressure->waiting_at)
		pressure->waited += now - pressure->waiting_at;
	pressure->waiting_at = is_waiting ? now : 0;
	if (is_in_use != pressure->is_sampling ||
	    (is_in_use && now - pressure->sampled_at >= SAMPLE_INTERVAL)) {
		take_sample(pressure, now);
		judge(pressure, now);
	}
	pressure->is_sampling = is_in_use && now >= pressure->rests_until;
}

void pressure_note(struct pressure *pressure, bool is_pressed, bool is_waiting, uint64_t now)
{
	if (is_pressed && now - pressure->pressed_at >= FORGET_AFTER)
		pressure->rest = pressure->rests_until = 0;
	if (is_pressed)
		pressure->pressed_at = now;
	pressure->rounds = is_pressed ? MIN(pressure->rounds + 1, PRESSED_ROUNDS) : 0;
	if (pressure->read_cpu)
		watch_spare(pressure, is_waiting, now);
	pressure->wants_help = pressure->rounds == PRESSED_ROUNDS && now >= pressure->rests_until;
}
