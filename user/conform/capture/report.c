#include "conform/capture/report.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>

enum outcome {
	PASSED,
	FAILED,
	SKIPPED,
	OUTCOME_COUNT
};

static const char *const outcome_names[] = {"passed", "failed", "skipped"};

static enum outcome outcome_of(const struct verdict *verdict)
{
	if (verdict->broken)
		return FAILED;
	return verdict->held ? PASSED : SKIPPED;
}

static uint32_t count_rules(const struct checker *checker, enum outcome outcome)
{
	uint32_t count = 0;

	for (enum rule rule = 0; rule < RULE_COUNT; rule++)
		count += outcome_of(&checker->verdicts[rule]) == outcome;
	return count;
}

static const char *why_unchecked(const struct checker *checker, enum rule rule)
{
	const char *why = checker->verdicts[rule].why_unknown;

	if (capture_rules[rule].why_invisible)
		return capture_rules[rule].why_invisible;
	return why ? why : "the capture has no packet that it applies to";
}

static const char *address_text(const struct end *end, char text[INET6_ADDRSTRLEN])
{
	if (IN6_IS_ADDR_V4MAPPED(&end->address))
		return inet_ntop(AF_INET, end->address.s6_addr + 12, text, INET6_ADDRSTRLEN);
	return inet_ntop(AF_INET6, &end->address, text, INET6_ADDRSTRLEN);
}

static uint32_t count_flows(const struct totals *totals)
{
	uint32_t count = 0;

	for (size_t i = 0; i < ARRAY_LENGTH(totals->flows); i++)
		count += (uint32_t)__builtin_popcountll(totals->flows[i]);
	return count;
}

static double seconds_of(const struct totals *totals)
{
	return totals->packets ? (double)(totals->last_time - totals->first_time) / SECOND : 0;
}

static double goodput_gbps(const struct totals *totals)
{
	return seconds_of(totals) > 0 ? (double)totals->bytes * 8 / seconds_of(totals) / GIGABIT
				      : 0;
}

static bool is_active(const struct direction *direction)
{
	return direction->totals.packets || direction->totals.acks;
}

static void put_count(json_t *object, const char *key, uint64_t count)
{
	json_object_set_new(object, key, json_integer((json_int_t)count));
}

static void print_json(json_t *value)
{
	json_dumpf(value, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(6));
	putchar('\n');
	json_decref(value);
}

static json_t *rule_json(enum rule rule)
{
	const struct rule_text *text = &capture_rules[rule];

	return json_pack("{ssssss}", "rule", text->id, "section", text->section, "statement",
			 text->statement);
}

static json_t *verdict_json(const struct checker *checker, enum rule rule)
{
	const struct verdict *verdict = &checker->verdicts[rule];
	json_t *object = rule_json(rule);

	json_object_set_new(object, "result", json_string(outcome_names[outcome_of(verdict)]));
	put_count(object, "held", verdict->held);
	put_count(object, "violations", verdict->broken);
	put_count(object, "not_checked", verdict->unknown);
	if (verdict->unknown || outcome_of(verdict) == SKIPPED)
		json_object_set_new(object, "reason", json_string(why_unchecked(checker, rule)));
	return object;
}

static json_t *direction_json(const struct direction *direction)
{
	const struct totals *totals = &direction->totals;
	char from[INET6_ADDRSTRLEN], to[INET6_ADDRSTRLEN];
	json_t *object = json_pack("{sssIsssIsfsf}", "source", address_text(&direction->from, from),
				   "source_qp", (json_int_t)direction->from.qp, "destination",
				   address_text(&direction->reverse->from, to), "destination_qp",
				   (json_int_t)direction->reverse->from.qp, "seconds",
				   seconds_of(totals), "goodput_gbps", goodput_gbps(totals));

	put_count(object, "bytes", totals->bytes);
	put_count(object, "packets", totals->packets);
	put_count(object, "retransmissions", totals->retransmissions);
	put_count(object, "timeouts", totals->timeouts);
	put_count(object, "duplicates", totals->duplicates);
	put_count(object, "flows", count_flows(totals));
	put_count(object, "marks", totals->marks);
	put_count(object, "marks_reported", totals->marks_reported);
	put_count(object, "acks", totals->acks);
	put_count(object, "rnrs", totals->rnrs);
	put_count(object, "naks", totals->naks);
	return object;
}

static json_t *connections_json(const struct checker *checker)
{
	json_t *list = json_array();

	for (const struct connection *one = checker->connections.first; one; one = one->next) {
		for (int side = 0; side < 2; side++) {
			if (is_active(&one->directions[side]))
				json_array_append_new(list, direction_json(&one->directions[side]));
		}
	}
	return list;
}

static json_t *failure_json(const struct failure *failure)
{
	const struct rule_text *text = &capture_rules[failure->rule];

	return json_pack("{sIssssss}", "frame", (json_int_t)failure->frame, "rule", text->id,
			 "section", text->section, "message", failure->message);
}

static json_t *report_json(const struct checker *checker)
{
	json_t *report = json_object(), *failures = json_array(), *rules = json_array();

	for (enum outcome outcome = 0; outcome < OUTCOME_COUNT; outcome++)
		put_count(report, outcome_names[outcome], count_rules(checker, outcome));
	for (size_t i = 0; i < checker->failure_count; i++)
		json_array_append_new(failures, failure_json(&checker->failures[i]));
	for (enum rule rule = 0; rule < RULE_COUNT; rule++)
		json_array_append_new(rules, verdict_json(checker, rule));
	json_object_set_new(report, "failures", failures);
	put_count(report, "frames", checker->frames);
	put_count(report, "packets", checker->packets);
	put_count(report, "cut_packets", checker->cut);
	put_count(report, "merged_frames", checker->merged);
	put_count(report, "later_fragments", checker->fragments);
	put_count(report, "other_frames", checker->others);
	json_object_set_new(report, "partial_last_record", json_boolean(checker->ends_early));
	json_object_set_new(report, "connections", connections_json(checker));
	json_object_set_new(report, "rules", rules);
	return report;
}

static void print_direction(const struct direction *direction)
{
	const struct totals *totals = &direction->totals;
	char from[INET6_ADDRSTRLEN], to[INET6_ADDRSTRLEN];

	printf("\n%s QP %u to %s QP %u\n", address_text(&direction->from, from), direction->from.qp,
	       address_text(&direction->reverse->from, to), direction->reverse->from.qp);
	printf("  goodput %.4g Gb/s: %" PRIu64 " bytes in %.6f s; flows %u\n", goodput_gbps(totals),
	       totals->bytes, seconds_of(totals), count_flows(totals));
	printf("  packets %" PRIu64 ", retransmissions %" PRIu64 " (by timeout %" PRIu64
	       "), duplicates %" PRIu64 ", marks %" PRIu64 "\n",
	       totals->packets, totals->retransmissions, totals->timeouts, totals->duplicates,
	       totals->marks);
	printf("  acknowledgments %" PRIu64 ", RNRs %" PRIu64 ", NAKs %" PRIu64
	       ", marks reported %" PRIu64 "\n",
	       totals->acks, totals->rnrs, totals->naks, totals->marks_reported);
}

static void print_frames(const struct checker *checker)
{
	printf("Frames %" PRIu64 ": MetaRoCE packets %" PRIu64 " (cut %" PRIu64
	       "), merged frames %" PRIu64 ", later fragments %" PRIu64 ", other frames %" PRIu64
	       "\n",
	       checker->frames, checker->packets, checker->cut, checker->merged, checker->fragments,
	       checker->others);
	if (checker->ends_early)
		printf("The file ends in a partial record, which was left out.\n");
}

static void print_unchecked(const struct checker *checker)
{
	printf("\nNot checked:\n");
	for (enum rule rule = 0; rule < RULE_COUNT; rule++) {
		const struct verdict *verdict = &checker->verdicts[rule];
		bool is_skipped = outcome_of(verdict) == SKIPPED;

		if (!is_skipped && !verdict->unknown)
			continue;
		printf("  %-24s §%-7s", capture_rules[rule].id, capture_rules[rule].section);
		if (!is_skipped)
			printf("for %" PRIu64 " of the packets: ", verdict->unknown);
		printf("%s\n", why_unchecked(checker, rule));
	}
}

static void print_failures(const struct checker *checker)
{
	printf("\nViolations:\n");
	for (size_t i = 0; i < checker->failure_count; i++) {
		const struct failure *failure = &checker->failures[i];

		printf("  frame %" PRIu64 ": %s (§%s): %s\n", failure->frame,
		       capture_rules[failure->rule].id, capture_rules[failure->rule].section,
		       failure->message);
	}
	for (enum rule rule = 0; rule < RULE_COUNT; rule++) {
		if (checker->verdicts[rule].broken > FAILURES_KEPT)
			printf("  and %" PRIu64 " more of %s\n",
			       checker->verdicts[rule].broken - FAILURES_KEPT,
			       capture_rules[rule].id);
	}
}

static void print_text(const struct checker *checker)
{
	print_frames(checker);
	for (const struct connection *one = checker->connections.first; one; one = one->next) {
		for (int side = 0; side < 2; side++) {
			if (is_active(&one->directions[side]))
				print_direction(&one->directions[side]);
		}
	}
	if (checker->packets)
		print_unchecked(checker);
	if (checker->failure_count)
		print_failures(checker);
	printf("\nRules: %u passed, %u failed, %u not checked\n", count_rules(checker, PASSED),
	       count_rules(checker, FAILED), count_rules(checker, SKIPPED));
}

static int compare_failures(const void *left, const void *right)
{
	const struct failure *one = left, *other = right;

	if (one->frame != other->frame)
		return one->frame < other->frame ? -1 : 1;
	return (int)one->rule - (int)other->rule;
}

void capture_print_report(struct checker *checker, bool as_json)
{
	qsort(checker->failures, checker->failure_count, sizeof(struct failure), compare_failures);
	if (as_json)
		print_json(report_json(checker));
	else
		print_text(checker);
}

void capture_print_rules(bool as_json)
{
	json_t *list = as_json ? json_array() : NULL;

	for (enum rule rule = 0; rule < RULE_COUNT; rule++) {
		const struct rule_text *text = &capture_rules[rule];

		if (as_json)
			json_array_append_new(list, rule_json(rule));
		else
			printf("%-24s §%-7s%s%s\n", text->id, text->section, text->statement,
			       text->why_invisible ? " (never checked)" : "");
	}
	if (as_json)
		print_json(list);
}
