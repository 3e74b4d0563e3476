/* Sends the echoes, and keeps count. */
#include "cli/ping/ping.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>

#include "base/address.h"
#include "base/clock.h"

static volatile sig_atomic_t is_interrupted;

static void on_interrupt(int signal_number UNUSED)
{
	is_interrupted = 1;
}

/* Once, so that every request goes to the same address and none waits for a name server. */
static int resolve(struct ping_run *run)
{
	const struct ping_options *options = run->options;
	struct addrinfo *addresses;
	int error = address_resolve(options->host, &addresses);

	if (error)
		return error;

	const struct addrinfo *address = addresses;

	while (address && options->family && address->ai_family != options->family)
		address = address->ai_next;
	if (!address || getnameinfo(address->ai_addr, address->ai_addrlen, run->address,
				    sizeof(run->address), NULL, 0, NI_NUMERICHOST))
		error = FAIL(ENXIO, "%s has no address of that family; leave out -4 and -6",
			     options->host);
	freeaddrinfo(addresses);
	return error;
}

/* The signal is held from the test until the sleep, or it could fall between them. */
static void sleep_until(uint64_t deadline)
{
	struct timespec left;
	sigset_t interrupt;
	sigset_t usual;

	sigemptyset(&interrupt);
	sigaddset(&interrupt, SIGINT);
	sigprocmask(SIG_BLOCK, &interrupt, &usual);
	while (!is_interrupted && clock_now() < deadline)
		ppoll(NULL, 0, clock_until(deadline, &left), &usual);
	sigprocmask(SIG_SETMASK, &usual, NULL);
}

static void count_reply(struct ping_run *run, const struct mroce_ping_reply *reply)
{
	bool is_complaint = ping_is_complaint(run->options, reply);
	double deviation = (double)reply->rtt_ns - run->mean;

	run->received++;
	run->shortest = MIN(run->shortest, reply->rtt_ns);
	run->longest = MAX(run->longest, reply->rtt_ns);
	/* Welford's method, which loses nothing to cancellation. */
	run->mean += deviation / (double)run->received;
	run->squared_deviations += deviation * ((double)reply->rtt_ns - run->mean);
	if (is_complaint || !run->complaints)
		run->answer = *reply;
	run->complaints += is_complaint;
}

/* A route that was there at first may come back, and watching for that is a use of ping. */
static bool can_go_on(const struct ping_run *run, int error)
{
	return !error || error == -ETIMEDOUT || error == -EBADMSG ||
	       (error == -ENETUNREACH && run->transmitted);
}

static int echo(struct ping_run *run, struct mroce_context *context)
{
	const struct ping_options *options = run->options;
	struct mroce_ping_options request = {
		.size = sizeof(request),
		.timeout_ms = (uint32_t)howmany(options->timeout, MILLISECOND),
		.payload_length = (uint32_t)options->size,
		.qp_number = (uint32_t)options->qp,
		.source_qp_number = (uint32_t)options->source_qp,
		.tag = (uint32_t)options->tag,
		.flow = (uint32_t)options->flow,
	};
	struct mroce_ping_reply reply = {.size = sizeof(reply)};
	int error = cli_check(mroce_ping(context, run->address, &request, &reply));

	/* A request whose wait was cut short is not known to be lost, so it does not count. */
	if (error == -EINTR)
		return 0;
	if (!can_go_on(run, error))
		return error;
	run->transmitted++;
	if (error) {
		run->errors += error != -ETIMEDOUT;
		ping_print_miss(run, error);
	} else {
		count_reply(run, &reply);
		ping_print_reply(run, &reply);
	}
	return 0;
}

static int echo_all(struct ping_run *run, struct mroce_context *context)
{
	const struct ping_options *options = run->options;
	/* The first interrupt ends the run in good order; the second ends the program. */
	struct sigaction action = {.sa_handler = on_interrupt, .sa_flags = (int)SA_RESETHAND};
	int error = 0;

	sigaction(SIGINT, &action, NULL);
	ping_print_header(run);
	run->started = clock_now();
	while (!is_interrupted) {
		uint64_t next = clock_now() + options->interval;

		error = echo(run, context);
		if (error || (options->count && run->transmitted == options->count))
			break;
		sleep_until(next);
	}
	run->ended = clock_now();
	if (!error || run->transmitted)
		ping_print_statistics(run);
	return error;
}

static int judge(const struct ping_run *run)
{
	if (run->complaints)
		return FAIL(EREMOTEIO, "%s says: %s; compare with mroce stats there", run->address,
			    ping_answer(run->options, &run->answer).text);
	if (!run->received)
		return FAIL(
			ETIMEDOUT,
			"%s did not answer; check that mroced runs there, and that the path lets "
			"UDP packets of this size through",
			run->address);
	return 0;
}

int ping_run(const struct ping_options *options)
{
	struct ping_run run = {.options = options, .shortest = UINT64_MAX};
	struct mroce_context *context = NULL;
	int error = resolve(&run);

	error = error ? error : cli_check(mroce_context_open(NULL, &context));
	error = error ? error : echo_all(&run, context);
	mroce_context_close(context);
	if (error)
		return cli_fail(PING_EXIT_ERROR);
	return judge(&run) ? cli_fail(PING_EXIT_UNANSWERED) : EXIT_SUCCESS;
}
