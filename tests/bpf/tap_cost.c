/*
 * For scripts/bench: times two XDP objects on the same maps, in turns. One has its tap switched
 * off, and the other was built without one.
 */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "io/program.h"
#include "rig/scene.h"

#define RUNS 40000
/* Where the kernel happens to put a program changes its speed by a few percent. */
#define COPIES 16
#define PAYLOAD_BYTES 64

static struct scene scene;

static int load_on_same_maps(const char *path)
{
	struct program tapped = {.fd = kernel_program_fd()};
	struct bpf_object *object = bpf_object__open(path);
	struct bpf_map *map;

	if (!object)
		return FAIL_ERRNO("cannot read %s", path);
	bpf_object__for_each_map(map, object)
	{
		if (!bpf_map__is_internal(map) &&
		    bpf_map__reuse_fd(map, program_open_map(&tapped, bpf_map__name(map))))
			return FAIL_ERRNO("cannot share %s", bpf_map__name(map));
	}
	if (bpf_object__load(object))
		return FAIL_ERRNO("cannot load %s", path);
	return bpf_program__fd(bpf_object__find_program_by_name(object, MRC_PROGRAM_NAME));
}

/* A small Write that is placed and answered meets both of the tap's tests, and does little else. */
static uint32_t time_write(int program_fd, int32_t number)
{
	static const uint8_t payload[PAYLOAD_BYTES];
	static struct frame frame;
	struct packet packet = {OP_WRITE, .fsn = number, .msn = number, .length = PAYLOAD_BYTES,
				.bytes = PAYLOAD_BYTES};

	scene_frame(&scene, &peer_host, &packet, payload, &frame);

	LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = frame.bytes, .data_size_in = frame.length);

	bpf_prog_test_run_opts(program_fd, &run);
	return run.duration;
}

static int compare(const void *one, const void *other)
{
	return (int)*(const uint32_t *)one - (int)*(const uint32_t *)other;
}

/* Finer than a median of whole nanoseconds, and as blind to interrupts. */
static double mean_of_middle_half(uint32_t *times)
{
	double sum = 0;

	qsort(times, RUNS, sizeof(*times), compare);
	for (uint32_t i = RUNS / 4; i < RUNS - RUNS / 4; i++)
		sum += times[i];
	return 2 * sum / RUNS;
}

int main(int argc, char **argv)
{
	static uint32_t times[2][RUNS];
	int programs[2][COPIES];

	if (argc != 3 || targets_open(NULL))
		return 2;
	for (uint32_t i = 0; i < 2 * COPIES; i++) {
		int which = __builtin_parity(i);

		programs[which][i / 2] = load_on_same_maps(argv[1 + which]);
		if (programs[which][i / 2] < 0) {
			fprintf(stderr, "%s\n", error_message());
			return 1;
		}
	}
	scene_start(&scene, &kernel_target, 4, &(struct setup){0});
	for (int32_t i = 0; i < 2 * RUNS; i++) {
		/* The parity of a count has no period for the flow's state to fall in with. */
		int which = __builtin_parity((uint32_t)i);

		times[which][i / 2] = time_write(programs[which][i / 2 * COPIES / RUNS], i);
	}
	if (scene.qp->rx_flows[0].bytes != (uint64_t)2 * RUNS * PAYLOAD_BYTES) {
		fputs("not every Write was placed\n", stderr);
		return 1;
	}
	printf("%.2f %.2f\n", mean_of_middle_half(times[0]), mean_of_middle_half(times[1]));
	return 0;
}
