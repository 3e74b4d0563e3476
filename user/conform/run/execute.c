/* Blocks, variables and assertions, and the table of statements. */
#include <string.h>

#include "base/clock.h"
#include "conform/run/run.h"

int run_check_deadline(const struct run *run)
{
	return clock_now() < run->deadline ? 0 : FAIL(ETIMEDOUT, "the case has run for too long");
}

static int evaluate_count(struct run *run, const char *name, const struct expression *expression,
			  uint64_t *count)
{
	json_auto_t *value = evaluate(&run->scope, expression);
	int64_t number;

	if (!value || value_to_integer(name, value, &number))
		return -EINVAL;
	*count = (uint64_t)MAX(number, 0);
	return 0;
}

int run_option(struct run *run, const struct statement *statement, const char *key, uint64_t *value)
{
	const struct word *word = find_key(statement->options, key);

	return word ? evaluate_count(run, key, word->value, value) : 0;
}

static void assign(struct run *run, const char *name, json_t *value)
{
	json_object_set(has(run->scope.keys, name) ? run->scope.keys : run->scope.variables, name,
			value);
}

static int assert_of(struct run *run, const struct word *assertions, json_t *value)
{
	json_auto_t *set = value_as_list(value);
	json_t *member;
	size_t i;

	if (!json_array_size(set))
		return FAIL(EPROTO, "expected %s, seen an empty set", assertions->text);
	json_array_foreach(set, i, member) {
		for (const struct word *word = assertions; word; word = word->next) {
			if (!condition_assert(&run->scope, word, member))
				continue;
			run_note(run, "in", member);
			return -EPROTO;
		}
	}
	return 0;
}

int run_give(struct run *run, const struct statement *statement, const char *variable,
	     json_t *value)
{
	if (variable)
		assign(run, variable, value);
	if (statement->binding)
		assign(run, statement->binding, value);
	return statement->assertions ? assert_of(run, statement->assertions, value) : 0;
}

static int run_check(struct run *run, const struct statement *statement)
{
	if (statement->assertions) {
		json_auto_t *value = evaluate(&run->scope, statement->words->value);

		return value ? run_give(run, statement, NULL, value) : -EINVAL;
	}
	for (const struct word *word = statement->words; word; word = word->next) {
		if (condition_assert(&run->scope, word, NULL))
			return -EPROTO;
	}
	return 0;
}

static int run_let(struct run *run, const struct statement *statement)
{
	for (const struct word *word = statement->words; word; word = word->next) {
		json_auto_t *value = evaluate(&run->scope, word->value);

		if (!value)
			return -EINVAL;
		assign(run, word->key, value);
	}
	return 0;
}

static int run_if(struct run *run, const struct statement *statement)
{
	int truth = evaluate_truth(&run->scope, statement->operand);

	return truth < 0 ? truth : run_block(run, truth ? statement->body : statement->otherwise);
}

static int run_turn(struct run *run, const struct statement *loop)
{
	return run_check_deadline(run) ? -ETIMEDOUT : run_block(run, loop->body);
}

static int run_for(struct run *run, const struct statement *statement)
{
	json_auto_t *value = evaluate(&run->scope, statement->operand);
	int result = 0;

	if (!value)
		return -EINVAL;

	json_auto_t *list = value_as_list(value);

	for (size_t i = 0; !result && i < json_array_size(list); i++) {
		assign(run, statement->name, json_array_get(list, i));
		result = run_turn(run, statement);
	}
	return result == FLOW_BREAK ? 0 : result;
}

static int run_repeat(struct run *run, const struct statement *statement)
{
	uint64_t count = 0;
	int result = evaluate_count(run, "the count", statement->operand, &count);

	while (!result && count--)
		result = run_turn(run, statement);
	return result == FLOW_BREAK ? 0 : result;
}

static int run_while(struct run *run, const struct statement *statement)
{
	int result;

	while ((result = evaluate_truth(&run->scope, statement->operand)) > 0) {
		result = run_turn(run, statement);
		if (result)
			break;
	}
	return result == FLOW_BREAK ? 0 : result;
}

static int run_break(UNUSED struct run *run, UNUSED const struct statement *statement)
{
	return FLOW_BREAK;
}

static int run_return(UNUSED struct run *run, UNUSED const struct statement *statement)
{
	return FLOW_RETURN;
}

static int run_print(struct run *run, const struct statement *statement)
{
	json_auto_t *text = evaluate(&run->scope, statement->operand);

	if (!text)
		return -EINVAL;
	run_log(run, "#", text);
	return 0;
}

static int run_fail(struct run *run, const struct statement *statement)
{
	json_auto_t *text = evaluate(&run->scope, statement->operand);

	if (!text)
		return -EINVAL;
	run->skipping = !strcmp(statement->command->name, "skip");
	run->unable = !strcmp(statement->command->name, "unable");
	return FAIL(EPROTO, "%s", value_show(text).text);
}

/* A default is evaluated in the procedure, so it can use the keys before it. */
static int run_call(struct run *run, const struct statement *statement)
{
	json_auto_t *keys = evaluate_keys(&run->scope, statement->words);
	json_t *outer = run->scope.keys;
	int result = 0;

	if (!keys)
		return -EINVAL;
	if (run->calls >= NESTING_MAX)
		return FAIL(ELOOP, "procedures nest too deeply");
	run->scope.keys = keys;
	run->calls++;
	for (const struct word *key = statement->procedure->keys; key && !result; key = key->next) {
		if (!has(keys, key->key))
			result = json_object_set_new(keys, key->key,
						     evaluate(&run->scope, key->value));
	}
	if (!result)
		result = run_block(run, statement->procedure->body);
	run->calls--;
	run->scope.keys = outer;
	if (result < 0 && run->outcome->place)
		run->outcome->case_place = &statement->place;
	return result == FLOW_RETURN ? 0 : result;
}

int run_block(struct run *run, const struct statement *block)
{
	for (const struct statement *s = block; s; s = s->next) {
		int result = run_check_deadline(run);

		if (!result)
			result = s->command ? s->command->run(run, s) : run_call(run, s);
		if (result < 0 && !run->outcome->place)
			run->outcome->place = &s->place;
		if (result)
			return result;
	}
	return 0;
}

#define ACKNOWLEDGING "each mark delay age hold"

static const struct command commands[] = {
	{"target", run_target, FORM_VERB, BLOCK_NONE, true, NULL},
	{"try", run_try, FORM_VERB, BLOCK_NONE, true, NULL},
	{"peer", run_peer, FORM_OPTIONS, BLOCK_NONE, true, "qpn mtu sq_msn sq_csn rq_msn rq_csn"},
	{"use", run_use, FORM_EXPRESSION, BLOCK_NONE, false, NULL},
	{"next", run_next, FORM_OPTIONS, BLOCK_NONE, false, "flow fsn una tag msn csn"},
	{"send", run_send, FORM_PACKET, BLOCK_NONE, true, "size spread"},
	{"build", run_build, FORM_PACKET, BLOCK_NONE, true, "size spread"},
	{"expect", run_expect, FORM_FILTER, BLOCK_NONE, true, "within"},
	{"quiet", run_quiet, FORM_FILTER, BLOCK_NONE, false, "for"},
	{"collect", run_collect, FORM_FILTER, BLOCK_NONE, true, "count min idle for"},
	{"drain", run_drain, FORM_FILTER, BLOCK_NONE, false, NULL},
	{"timeouts", run_timeouts, FORM_TEXT, BLOCK_NONE, false, NULL},
	{"wait", run_wait, FORM_EXPRESSION, BLOCK_NONE, false, NULL},
	{"ack", run_ack, FORM_PACKET, BLOCK_NONE, true, ACKNOWLEDGING},
	{"refuse", run_refuse, FORM_PACKET, BLOCK_NONE, true, ACKNOWLEDGING},
	{"nak", run_nak, FORM_PACKET, BLOCK_NONE, true, ACKNOWLEDGING},
	{"serve", run_serve, FORM_SERVE, BLOCK_NONE, true, "count for mark delay age"},
	{"let", run_let, FORM_KEYS, BLOCK_NONE, false, NULL},
	{"check", run_check, FORM_EXPRESSIONS, BLOCK_NONE, true, NULL},
	{"if", run_if, FORM_EXPRESSION, BLOCK_BRANCH, false, NULL},
	{"elif", run_if, FORM_EXPRESSION, BLOCK_BRANCH, false, NULL},
	{"for", run_for, FORM_LOOP, BLOCK_LOOP, false, NULL},
	{"repeat", run_repeat, FORM_EXPRESSION, BLOCK_LOOP, false, NULL},
	{"while", run_while, FORM_EXPRESSION, BLOCK_LOOP, false, NULL},
	{"break", run_break, FORM_NOTHING, BLOCK_NONE, false, NULL},
	{"return", run_return, FORM_NOTHING, BLOCK_NONE, false, NULL},
	{"print", run_print, FORM_TEXT, BLOCK_NONE, false, NULL},
	{"fail", run_fail, FORM_TEXT, BLOCK_NONE, false, NULL},
	{"skip", run_fail, FORM_TEXT, BLOCK_NONE, false, NULL},
	{"unable", run_fail, FORM_TEXT, BLOCK_NONE, false, NULL},
};

const struct command *command_find(const char *name)
{
	for (size_t i = 0; i < ARRAY_LENGTH(commands); i++) {
		if (!strcmp(commands[i].name, name))
			return &commands[i];
	}
	return NULL;
}
