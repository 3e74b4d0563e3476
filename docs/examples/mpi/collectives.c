/*
 * Times MPI's all-reduce and all-to-all, and checks every element of every result. It knows
 * nothing of mroce; docs/verbs.md says how to run it there.
 *
 *	mpicc -O2 -o collectives collectives.c
 *	mpirun collectives [ROUNDS]
 */
#include <inttypes.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#define DEFAULT_ROUNDS 20
#define MAX_ROUNDS 10000

struct collective {
	const char *name;
	int has_part_for_each_rank;
	void (*run)(const uint64_t *input, uint64_t *output, int count);
	/* Element `i` of this rank's result. */
	uint64_t (*expected)(int i, int count);
};

/* Libraries send these inline, from a buffer of their own, in pieces, and by rendezvous. */
static const int sizes[] = {8, 4 << 10, 64 << 10, 1 << 20};

static int rank;
static int ranks;
/* Counts the operations, so that no stale result is right. */
static uint64_t serial;

/* Element `i` of a rank's input. */
static uint64_t element(int owner, int i)
{
	uint64_t value = (serial << 44 ^ (uint64_t)owner << 32 ^ (uint64_t)i) * 0x9e3779b97f4a7c15;

	return value ^ value >> 32;
}

static void all_reduce(const uint64_t *input, uint64_t *output, int count)
{
	MPI_Allreduce(input, output, count, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
}

static uint64_t expected_sum(int i, int count)
{
	uint64_t sum = 0;

	(void)count;
	for (int owner = 0; owner < ranks; owner++)
		sum += element(owner, i);
	return sum;
}

static void all_to_all(const uint64_t *input, uint64_t *output, int count)
{
	MPI_Alltoall(input, count, MPI_UINT64_T, output, count, MPI_UINT64_T, MPI_COMM_WORLD);
}

static uint64_t expected_part(int i, int count)
{
	return element(i / count, rank * count + i % count);
}

static const struct collective collectives[] = {
	{"all-reduce", 0, all_reduce, expected_sum},
	{"all-to-all", 1, all_to_all, expected_part},
};

static _Noreturn void give_up(void)
{
	MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
	exit(EXIT_FAILURE);
}

static void *allocate(int count, size_t size)
{
	void *memory = calloc((size_t)count, size);

	if (memory)
		return memory;
	fprintf(stderr, "rank %d is out of memory\n", rank);
	give_up();
}

static void check(const struct collective *collective, const uint64_t *output, int count, int total)
{
	for (int i = 0; i < total; i++) {
		uint64_t expected = collective->expected(i, count);

		if (output[i] == expected)
			continue;
		fprintf(stderr,
			"%s: element %d of %d on rank %d is %#" PRIx64 ", not %#" PRIx64 "\n",
			collective->name, i, total, rank, output[i], expected);
		give_up();
	}
}

static int compare_times(const void *left, const void *right)
{
	double difference = *(const double *)left - *(const double *)right;

	return (difference > 0) - (difference < 0);
}

static void print_row(const char *name, int size, double *seconds, int rounds)
{
	double sum = 0;

	qsort(seconds, (size_t)rounds, sizeof(*seconds), compare_times);
	for (int round = 0; round < rounds; round++)
		sum += seconds[round];
	printf("%-10s %8d %10.3f %10.3f\n", name, size,
	       1000 * (seconds[(rounds - 1) / 2] + seconds[rounds / 2]) / 2, 1000 * sum / rounds);
}

/* Returns how many elements were checked. Round 0 is not timed, as it may have to connect. */
static uint64_t measure(const struct collective *collective, int size, int rounds)
{
	int count = size / (int)sizeof(uint64_t);
	int total = collective->has_part_for_each_rank ? count * ranks : count;
	uint64_t *input = allocate(total, sizeof(*input));
	uint64_t *output = allocate(total, sizeof(*output));
	double *seconds = allocate(1 + rounds, sizeof(*seconds));

	for (int round = 0; round <= rounds; round++) {
		serial++;
		for (int i = 0; i < total; i++)
			input[i] = element(rank, i);
		MPI_Barrier(MPI_COMM_WORLD);

		double start = MPI_Wtime();

		collective->run(input, output, count);
		seconds[round] = MPI_Wtime() - start;
		check(collective, output, count, total);
	}
	/* A round takes as long as its slowest rank. */
	MPI_Allreduce(MPI_IN_PLACE, seconds + 1, rounds, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
	if (rank == 0)
		print_row(collective->name, size, seconds + 1, rounds);
	free(seconds);
	free(output);
	free(input);
	return (uint64_t)total * (uint64_t)(1 + rounds);
}

static void measure_all(int rounds)
{
	uint64_t checked = 0;

	if (rank == 0)
		printf("%-10s %8s %10s %10s\n", "operation", "bytes", "median_ms", "mean_ms");
	for (size_t i = 0; i < sizeof(collectives) / sizeof(*collectives); i++) {
		for (size_t j = 0; j < sizeof(sizes) / sizeof(*sizes); j++)
			checked += measure(&collectives[i], sizes[j], rounds);
	}
	MPI_Allreduce(MPI_IN_PLACE, &checked, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
	if (rank == 0)
		printf("all %" PRIu64 " elements on %d ranks were right\n", checked, ranks);
}

/* Zero if they are wrong. */
static int read_arguments(int argc, char **argv)
{
	if (argc < 2)
		return DEFAULT_ROUNDS;

	char *end;
	long rounds = strtol(argv[1], &end, 10);

	return argc == 2 && !*end && rounds > 0 && rounds <= MAX_ROUNDS ? (int)rounds : 0;
}

int main(int argc, char **argv)
{
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);

	int rounds = read_arguments(argc, argv);

	if (rounds)
		measure_all(rounds);
	else if (rank == 0)
		fprintf(stderr, "usage: collectives [ROUNDS], from 1 to %d\n", MAX_ROUNDS);
	MPI_Finalize();
	return rounds ? EXIT_SUCCESS : EXIT_FAILURE;
}
