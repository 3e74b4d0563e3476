/* What mroce ping prints. Each line is flushed, for whoever watches through a pipe. */
#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>

#include "cli/ping/ping.h"

bool ping_is_complaint(const struct ping_options *options, const struct mroce_ping_reply *reply)
{
	return reply->state != MROCE_PING_OK &&
	       (reply->state != MROCE_PING_UNKNOWN_QP || options->qp);
}

struct ping_words ping_answer(const struct ping_options *options,
			      const struct mroce_ping_reply *reply)
{
	uint32_t qp = (uint32_t)options->qp;
	uint32_t tag = (uint32_t)options->tag;
	uint32_t flow = (uint32_t)options->flow;
	struct ping_words words;
	char *text = words.text;
	size_t room = sizeof(words.text);

	switch (reply->state) {
	case MROCE_PING_OK:
		snprintf(text, room,
			 "QP %u is connected to this host, with tag %u and flow %u of %u", qp, tag,
			 flow, reply->flows);
		break;
	case MROCE_PING_UNKNOWN_QP:
		snprintf(text, room, "there is no QP %u", qp);
		break;
	case MROCE_PING_UNKNOWN_TAG:
		snprintf(text, room, "QP %u has no tag %u", qp, tag);
		break;
	case MROCE_PING_WRONG_SOURCE:
		snprintf(text, room, "QP %u is not connected to this host's address", qp);
		break;
	case MROCE_PING_WRONG_DESTINATION:
		snprintf(text, room, "flow %u of QP %u does not use the address that was asked",
			 flow, qp);
		break;
	case MROCE_PING_UNKNOWN_FLOW:
		snprintf(text, room, "QP %u has no flow %u", qp, flow);
		break;
	default:
		snprintf(text, room, "error state %u, which has no known meaning", reply->state);
	}
	return words;
}

static bool is_worth_words(const struct ping_options *options, const struct mroce_ping_reply *reply)
{
	return options->qp || ping_is_complaint(options, reply);
}

static double in_ms(double nanoseconds)
{
	return nanoseconds / MILLISECOND;
}

void ping_print_header(const struct ping_run *run)
{
	if (run->options->json)
		return;
	printf("PING %s (%s) over MetaRoCE, %" PRIu64 " bytes of data.\n", run->options->host,
	       run->address, run->options->size);
	fflush(stdout);
}

void ping_print_reply(const struct ping_run *run, const struct mroce_ping_reply *reply)
{
	if (run->options->quiet || run->options->json)
		return;
	printf("%u bytes from %s: seq=%" PRIu64 " time=%.3f ms", reply->payload_length, reply->peer,
	       run->transmitted, in_ms((double)reply->rtt_ns));
	if (reply->active_ports)
		printf(" ports=0x%x", reply->active_ports);
	if (is_worth_words(run->options, reply))
		printf(" (%s)", ping_answer(run->options, reply).text);
	putchar('\n');
	fflush(stdout);
}

void ping_print_miss(const struct ping_run *run, int error)
{
	if (run->options->quiet || run->options->json)
		return;
	printf("no reply from %s: seq=%" PRIu64, run->address, run->transmitted);
	if (error == -ETIMEDOUT)
		printf(" timeout=%.10g ms\n", in_ms((double)run->options->timeout));
	else
		printf(" (%s)\n", error_message());
	fflush(stdout);
}

static double loss_percent(const struct ping_run *run)
{
	return 100 * (double)(run->transmitted - run->received) / (double)MAX(run->transmitted, 1);
}

/* The standard deviation, as ping's mdev is. Newton's method, since nothing else needs libm. */
static double deviation(const struct ping_run *run)
{
	double variance = run->squared_deviations / (double)run->received;
	double root = variance;

	if (variance < 1)
		return 0;
	while (root - variance / root > root * 1e-9)
		root = (root + variance / root) / 2;
	return root;
}

static void set_count(json_t *report, const char *key, uint64_t count)
{
	json_object_set_new(report, key, json_integer((json_int_t)count));
}

static void set_time(json_t *report, const char *key, double nanoseconds)
{
	json_object_set_new(report, key, json_real(in_ms(nanoseconds)));
}

static void print_json(const struct ping_run *run)
{
	const struct ping_options *options = run->options;
	json_t *report = json_pack("{s:s, s:s}", "host", options->host, "address", run->address);

	set_count(report, "size", options->size);
	set_count(report, "transmitted", run->transmitted);
	set_count(report, "received", run->received);
	set_count(report, "errors", run->errors);
	set_count(report, "complaints", run->complaints);
	json_object_set_new(report, "loss_percent", json_real(loss_percent(run)));
	set_time(report, "time_ms", (double)(run->ended - run->started));
	if (run->received) {
		set_time(report, "min_ms", (double)run->shortest);
		set_time(report, "avg_ms", run->mean);
		set_time(report, "max_ms", (double)run->longest);
		set_time(report, "mdev_ms", deviation(run));
		set_count(report, "flows", run->answer.flows);
		set_count(report, "active_ports", run->answer.active_ports);
	}
	if (run->received && is_worth_words(options, &run->answer)) {
		set_count(report, "state", run->answer.state);
		json_object_set_new(report, "answer",
				    json_string(ping_answer(options, &run->answer).text));
	}
	json_dumpf(report, stdout, JSON_REAL_PRECISION(6));
	putchar('\n');
	json_decref(report);
}

static void print_text(const struct ping_run *run)
{
	printf("\n--- %s ping statistics ---\n", run->options->host);
	printf("%" PRIu64 " packets transmitted, %" PRIu64 " received, ", run->transmitted,
	       run->received);
	if (run->errors)
		printf("+%" PRIu64 " errors, ", run->errors);
	if (run->complaints)
		printf("%" PRIu64 " with a complaint, ", run->complaints);
	printf("%g%% packet loss, time %" PRIu64 "ms\n", loss_percent(run),
	       (run->ended - run->started) / MILLISECOND);
	if (run->received)
		printf("rtt min/avg/max/mdev = %.3f/%.3f/%.3f/%.3f ms\n",
		       in_ms((double)run->shortest), in_ms(run->mean), in_ms((double)run->longest),
		       in_ms(deviation(run)));
}

void ping_print_statistics(const struct ping_run *run)
{
	if (run->options->json)
		print_json(run);
	else
		print_text(run);
	fflush(stdout);
}
