/* Sets a case up, runs it, and keeps what became of it. */
#include "conform/run/run.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"

#define CASE_LIMIT (60 * SECOND) /* on top of ten times the patience */

void run_log(const struct run *run, const char *what, const json_t *value)
{
	if (run->suite->verbose && run->outcome)
		fprintf(stderr, "%s: %s %s\n", run->outcome->test->name, what,
			value_show(value).text);
}

void run_note(struct run *run, const char *what, const json_t *value)
{
	json_array_append_new(run->outcome->seen,
			      json_sprintf("%s %s", what, value_show(value).text));
}

static struct run *run_open(struct suite *suite, struct outcome *outcome)
{
	struct run *run = allocate(sizeof(*run));

	if (inbox_open(&suite->network, &run->inbox)) {
		free(run);
		return NULL;
	}
	run->suite = suite;
	run->outcome = outcome;
	run->scope.variables = json_copy(suite->parameters);
	run->deadline = clock_now() + CASE_LIMIT + 10 * suite->patience;
	run->queue = json_array();
	run->latest = json_array();
	run->target.socket = -1;
	STAILQ_INIT(&run->trace);
	return run;
}

static void run_close(struct run *run)
{
	target_close(&run->target, run->suite->patience);
	inbox_close(&run->suite->network, &run->inbox);
	for (unsigned i = 0; i < run->connection_count; i++) {
		for (size_t flow = 0; flow < FLOW_IDS; flow++)
			free(run->connections[i]->receiving[flow]);
		json_decref(run->connections[i]->messages);
		free(run->connections[i]);
	}
	datagrams_free(&run->trace);
	json_decref(run->scope.variables);
	json_decref(run->queue);
	json_decref(run->latest);
	free(run);
}

static int open_network(struct suite *suite, uint16_t port)
{
	const char *other = get_text(suite->parameters, "other_address");
	struct target *target = allocate(sizeof(*target));
	struct in6_addr address;
	int result = target_connect(target, suite->host, suite->agent_port, suite->patience);

	if (!result)
		result = network_open(&suite->network, target->socket, port);
	target_close(target, 0);
	free(target);
	if (result || !*other)
		return result;
	return network_parse_address(other, &address) ? -EINVAL
						      : network_listen(&suite->network, &address);
}

int suite_open(struct suite *suite, uint16_t port)
{
	const struct network *network = &suite->network;

	if (open_network(suite, port))
		return -EIO;
	put(suite->parameters, "tolerance", (int64_t)suite->tolerance);
	put(suite->parameters, "patience", (int64_t)suite->patience);
	put(suite->parameters, "ip", IN6_IS_ADDR_V4MAPPED(&network->target) ? 4 : 6);
	put(suite->parameters, "path_mtu", network->path_mtu);
	put_text(suite->parameters, "host", network_show_address(&network->target).text);
	put_text(suite->parameters, "my_address",
		 network_show_address(&network->receivers[0].address).text);

	struct run *run = run_open(suite, NULL);

	if (!run)
		return -EIO;
	suite->answers_echo = wire_barrier(run, suite->patience) > 0;
	run_close(run);
	return 0;
}

int suite_check_reached(const struct suite *suite)
{
	const struct network *network = &suite->network;

	if (!suite->is_cut_off)
		return 0;
	return FAIL(ETIMEDOUT,
		    "no packet came to UDP port %u of %s, so there is no verdict; stop this host's "
		    "mroced, and check the firewalls and --udp-port",
		    network->port, network_show_address(&network->receivers[0].address).text);
}

static int save_pcap(const struct run *run, const char *path)
{
	const struct datagram *datagram;

	if (mkdir(run->suite->pcap_folder, 0777) && errno != EEXIST)
		return FAIL_ERRNO("cannot make %s", run->suite->pcap_folder);

	FILE *file = fopen(path, "we");

	if (!file)
		return FAIL_ERRNO("cannot write %s", path);
	codec_pcap_begin(file);
	for (datagram = STAILQ_FIRST(&run->trace); datagram; datagram = STAILQ_NEXT(datagram, link))
		codec_pcap_add(file, &datagram->wire);

	bool failed = ferror(file);

	return fclose(file) || failed ? FAIL_ERRNO("cannot write %s", path) : 0;
}

static void record_stop(struct run *run)
{
	struct outcome *outcome = run->outcome;
	const struct test_case *test = outcome->test;
	bool required = !strcmp(test->level, "MUST") && !test->optional;
	bool skipped = run->unable || (run->skipping && !required);

	outcome->verdict = skipped ? VERDICT_SKIPPED : VERDICT_FAILED;
	outcome->message =
		json_sprintf("%s%s", run->skipping && required ? "a MUST cannot be skipped: " : "",
			     error_message());
	if (!outcome->message)
		outcome->message = json_string("the reason is not UTF-8");
	if (outcome->verdict == VERDICT_SKIPPED)
		return;
	wire_receive(run);

	json_auto_t *path = json_sprintf("%s/%s.pcap", run->suite->pcap_folder, test->name);

	if (path && !save_pcap(run, json_string_value(path)))
		outcome->pcap = json_incref(path);
	else
		json_array_append_new(outcome->seen, json_sprintf("no pcap: %s", error_message()));
}

/* All its patience went by, and not one datagram has come since the run began. */
static bool waited_in_vain(const struct run *run, uint64_t start)
{
	return !run->suite->network.has_heard && run->target.socket >= 0 && !run->skipping &&
	       !run->unable && clock_now() - start >= run->suite->patience;
}

void run_case(struct suite *suite, struct outcome *outcome)
{
	uint64_t start = clock_now();
	struct run *run = run_open(suite, outcome);

	outcome->seen = json_array();
	if (!run) {
		outcome->verdict = VERDICT_FAILED;
		outcome->message = json_string(error_message());
		return;
	}
	if (target_connect(&run->target, suite->host, suite->agent_port, suite->patience) ||
	    run_block(run, outcome->test->body) < 0 || wire_receive(run)) {
		if (waited_in_vain(run, start))
			suite->is_cut_off = true;
		else
			record_stop(run);
	}
	run_close(run);
	outcome->duration = clock_now() - start;
}

void outcome_free(struct outcome *outcome)
{
	json_decref(outcome->message);
	json_decref(outcome->seen);
	json_decref(outcome->pcap);
}
