/*
 * crowd SOCKET ADDRESS SOCKET ADDRESS: loads two daemons as its input says, so that a script can
 * measure them between the steps. Each line is answered with a count, once it is done.
 *
 *   connect N    adds N pairs of QPs
 *   exchange N   verified traffic on all pairs at once, until each has done N rounds
 *   clients N    adds N idle contexts on each daemon, each with a completion queue
 *   cycle N      N times: connect, exchange and close. Further pairs are attached by hand, or
 *                closed with their context
 */
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

#include "crowd.h"

/* Three packets at the lab's MTU, the last one padded. */
#define MESSAGE_BYTES 9001
#define CYCLE_MESSAGE_BYTES 101
#define CYCLES_AT_ONCE 32
#define MAX_CLIENTS 1024
#define CYCLES_PER_CONTEXT 1024

static struct crowd crowd;
static struct crowd passing;
static struct mroce_context *clients[MAX_CLIENTS][SIDES];
static uint32_t client_count;

static uint64_t add_clients(uint32_t count)
{
	if (count > MAX_CLIENTS - client_count)
		errx(2, "there can be %d idle clients at most", MAX_CLIENTS);
	for (; count; count--, client_count++) {
		for (uint32_t side = 0; side < SIDES; side++) {
			struct mroce_cq *cq;

			clients[client_count][side] = must_open(crowd.side[side].socket_path);
			must(mroce_cq_create(clients[client_count][side], NULL, &cq));
		}
	}
	return client_count;
}

static void cycle_in_one_context(uint32_t count)
{
	memcpy(passing.side, crowd.side, sizeof(passing.side));
	passing.count = 0;
	crowd_open(&passing);
	while (count) {
		uint32_t batch = MIN(count, CYCLES_AT_ONCE);

		crowd_disband(&passing);
		crowd_connect(&passing, batch);
		crowd_attach(&passing, 2);
		crowd_exchange(&passing, 1, CYCLE_MESSAGE_BYTES);
		count -= batch;
	}
	crowd_close(&passing);
}

static uint64_t cycle(uint32_t count)
{
	for (uint32_t done = 0; done < count; done += CYCLES_PER_CONTEXT)
		cycle_in_one_context(MIN(count - done, CYCLES_PER_CONTEXT));
	return count;
}

static uint64_t obey(const char *verb, uint32_t count)
{
	if (!strcmp(verb, "exchange"))
		return crowd_exchange(&crowd, count, MESSAGE_BYTES);
	if (!strcmp(verb, "clients"))
		return add_clients(count);
	if (!strcmp(verb, "cycle"))
		return cycle(count);
	if (strcmp(verb, "connect") != 0)
		errx(2, "there is no command '%s'", verb);
	crowd_connect(&crowd, count);
	return crowd.count;
}

static void raise_descriptor_limit(void)
{
	struct rlimit limit = {0};

	getrlimit(RLIMIT_NOFILE, &limit);
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
}

int main(int argc, char **argv)
{
	char verb[16];
	char count[16];

	if (argc != 5)
		errx(2, "usage: crowd SOCKET ADDRESS SOCKET ADDRESS");
	raise_descriptor_limit();
	crowd.side[0] = (struct side){argv[1], .address = argv[2]};
	crowd.side[1] = (struct side){argv[3], .address = argv[4]};
	crowd_open(&crowd);
	while (scanf("%15s %15s", verb, count) == 2) {
		printf("%ju\n", (uintmax_t)obey(verb, (uint32_t)must_parse(count, UINT32_MAX)));
		fflush(stdout);
	}
	crowd_close(&crowd);
	for (uint32_t i = 0; i < client_count; i++) {
		for (uint32_t side = 0; side < SIDES; side++)
			mroce_context_close(clients[i][side]);
	}
	return 0;
}
