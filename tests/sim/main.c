/* Shares seeds out to worker processes, so that a seed which crashes or hangs is named too. */
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "memory.h"
#include "report.h"
#include "run.h"

#define QUICK_SEEDS 1500
#define MAX_JOBS 256
#define MAX_FAILURES 20
#define CPU_SECONDS_PER_SEED 60

struct options {
	uint64_t from;
	uint64_t seeds;
	uint64_t jobs;
};

struct worker {
	pid_t pid;
	uint64_t seed;
	struct totals totals;
};

/* Shared with the workers. */
struct board {
	uint64_t next_seed;
	uint64_t end;
	uint64_t passed;
	struct worker workers[MAX_JOBS];
};

static _Noreturn void die(const char *message)
{
	fprintf(stderr, "sim: %s\n", message);
	exit(2);
}

static uint64_t parse_number(const char *text)
{
	char *end;
	uint64_t number = strtoull(text, &end, 10);

	if (*text < '0' || *text > '9' || *end || number > INT64_MAX)
		die("an option needs a whole number; see scripts/sim --help");
	return number;
}

static struct options parse_options(int argc, char **argv)
{
	static const struct option known[] = {
		{"seeds", required_argument, NULL, 'n'}, {"from", required_argument, NULL, 'f'},
		{"seed", required_argument, NULL, 's'},	 {"jobs", required_argument, NULL, 'j'},
		{"trace", no_argument, NULL, 't'},	 {0},
	};
	struct options options = {.from = 1, .seeds = QUICK_SEEDS, .jobs = 1};

	for (int option; (option = getopt_long(argc, argv, "", known, NULL)) != -1;) {
		if (option == 'n')
			options.seeds = parse_number(optarg);
		else if (option == 'f')
			options.from = parse_number(optarg);
		else if (option == 's')
			options = (struct options){parse_number(optarg), 1, 1};
		else if (option == 'j')
			options.jobs = parse_number(optarg);
		else if (option == 't')
			is_tracing = true;
		else
			die("see scripts/sim --help");
	}
	if (optind < argc || !options.seeds || !options.jobs || options.jobs > MAX_JOBS)
		die("it takes options only, at least one seed, and 1 to 256 jobs");
	return options;
}

static _Noreturn void work(struct board *board, struct worker *worker)
{
	totals = &worker->totals;
	while ((worker->seed = mrc_fetch_add(&board->next_seed, 1)) < mrc_load(&board->end)) {
		setitimer(ITIMER_VIRTUAL,
			  &(struct itimerval){.it_value.tv_sec = CPU_SECONDS_PER_SEED}, NULL);
		run_seed(worker->seed);
		mrc_fetch_add(&board->passed, 1);
	}
	exit(0);
}

static void start(struct board *board, struct worker *worker)
{
	pid_t pid = fork();

	if (pid < 0)
		die("cannot start a worker; ask for fewer jobs");
	if (!pid)
		work(board, worker);
	worker->pid = pid;
}

/* Returns the number of seeds that failed. */
static uint32_t supervise(struct board *board)
{
	uint32_t failures = 0;
	int status;

	for (pid_t pid; (pid = wait(&status)) > 0;) {
		struct worker *worker = board->workers;

		if (!status)
			continue;
		while (worker->pid != pid)
			worker++;
		if (WIFSIGNALED(status))
			printf("# seed %" PRIu64 ": %s\n", worker->seed,
			       strsignal(WTERMSIG(status)));
		printf("#   to replay: scripts/sim --seed %" PRIu64 " --trace\n", worker->seed);
		if (++failures >= MAX_FAILURES)
			mrc_store(&board->end, 0);
		else if (mrc_load(&board->next_seed) < board->end)
			start(board, worker);
	}
	return failures;
}

/* With no arguments it runs the quick set, and prints TAP. */
int main(int argc, char **argv)
{
	struct options options = parse_options(argc, argv);
	struct board *board = mmap(NULL, sizeof(*board), PROT_READ | PROT_WRITE,
				   MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	uint64_t started = clock_now();
	struct totals sum = {0};

	if (board == MAP_FAILED)
		die("out of memory");
	setvbuf(stdout, NULL, _IOLBF, 0);
	memory_prepare_data();
	board->next_seed = options.from;
	board->end = options.from + options.seeds;
	for (uint32_t i = 0; i < options.jobs; i++)
		start(board, &board->workers[i]);

	uint32_t failures = supervise(board);

	for (uint32_t i = 0; i < options.jobs; i++)
		totals_add(&sum, &board->workers[i].totals);
	if (argc == 1) {
		printf("%sok 1 %d seeds agree with the model\n", failures ? "not " : "",
		       QUICK_SEEDS);
		return !totals_test(&sum, 2) || failures;
	}
	if (!failures && !is_tracing)
		totals_print(&sum);
	printf("%" PRIu64 " seeds passed and %u failed in %.1f s\n", board->passed, failures,
	       (double)(clock_now() - started) / SECOND);
	return failures != 0;
}
