#include "daemon/pressure.h"

/* Waking a thread takes about as long as a burst, so it pays only for traffic that lasts. */
#define PRESSED_ROUNDS 8
#define SAMPLE_INTERVAL MILLISECOND
/* Longer than a time slice. */
#define VERDICT_AFTER (8 * MILLISECOND)
/* Of one CPU. Two threads that share two CPUs with a third get 150% at best. */
#define LEAST_PERCENT 160
#define FIRST_REST (10 * MILLISECOND)
#define LONGEST_REST (320 * MILLISECOND)
/* After such a pause, the next traffic may well be another program's. */
#define FORGET_AFTER (20 * MILLISECOND)

static void take_sample(struct pressure *pressure, uint64_t now)
{
	uint64_t cpu = pressure->read_cpu(pressure->context);

	if (pressure->wants_help) {
		pressure->wall_time += now - pressure->sampled_at;
		pressure->cpu_time += cpu - pressure->sampled_cpu;
	}
	pressure->sampled_at = now;
	pressure->sampled_cpu = cpu;
}

static void judge(struct pressure *pressure, uint64_t now)
{
	if (pressure->cpu_time * 100 >= pressure->wall_time * LEAST_PERCENT) {
		pressure->rest = 0;
	} else {
		pressure->rest = MIN(MAX(2 * pressure->rest, FIRST_REST), LONGEST_REST);
		pressure->rests_until = now + pressure->rest;
		pressure->rests++;
	}
	pressure->wall_time = pressure->cpu_time = 0;
}

void pressure_note(struct pressure *pressure, bool is_pressed, uint64_t now)
{
	if (is_pressed && now - pressure->pressed_at >= FORGET_AFTER)
		pressure->rest = pressure->rests_until = 0;
	if (is_pressed)
		pressure->pressed_at = now;
	pressure->rounds = is_pressed ? MIN(pressure->rounds + 1, PRESSED_ROUNDS) : 0;

	bool wants_help = pressure->rounds == PRESSED_ROUNDS && now >= pressure->rests_until;

	if (pressure->read_cpu && (wants_help != pressure->wants_help ||
				   (wants_help && now - pressure->sampled_at >= SAMPLE_INTERVAL))) {
		take_sample(pressure, now);
		if (pressure->wall_time >= VERDICT_AFTER)
			judge(pressure, now);
	}
	pressure->wants_help = wants_help && now >= pressure->rests_until;
}
