/* Statements for the agent. */
#include <string.h>

#include "base/clock.h"
#include "conform/run/run.h"

#define AGENT_WAIT_MAX 60000 /* milliseconds */

/* Waits that the script left open last as long as those for a packet. */
static uint64_t choose_timeout(const struct run *run, const char *verb, json_t *keys)
{
	if (is_listed("poll event", verb))
		put_default(keys, "timeout",
			    (int64_t)MIN(run->suite->patience / MILLISECOND, AGENT_WAIT_MAX));
	return MIN((uint64_t)get(keys, "timeout"), AGENT_WAIT_MAX) * MILLISECOND +
	       2 * run->suite->patience;
}

json_t *ask(struct run *run, const struct statement *statement, ask_meanwhile *meanwhile,
	    void *context)
{
	json_auto_t *keys = evaluate_keys(&run->scope, statement->words);
	json_t *reply = NULL;

	if (!keys)
		return NULL;

	uint64_t deadline = clock_now() + choose_timeout(run, statement->name, keys);
	json_auto_t *line = target_format(statement->name, keys);
	int result = line ? target_send(&run->target, json_string_value(line)) : -ENOMEM;

	run_log(run, "target", line);
	while (!result) {
		if (meanwhile && meanwhile(run, context))
			return NULL;
		result = wire_wait(run, run->target.socket, deadline);
		if (result > 0)
			result = target_receive(&run->target, &reply);
		else if (!result && clock_now() >= deadline)
			result = FAIL(ETIMEDOUT, "expected the agent's answer, seen none");
	}
	if (!reply)
		return NULL;
	run_log(run, "answer", reply);
	if (has(keys, "name"))
		put_text(reply, OBJECT_NAME, get_text(keys, "name"));
	return reply;
}

int ask_require_ok(struct run *run, const json_t *reply)
{
	const char *result = get_text(reply, "result");

	if (!strcmp(result, "error"))
		return FAIL(EPROTO, "expected the target to do it, seen %s: %s",
			    get_text(reply, "errno"), get_text(reply, "message"));
	run->skipping = !strcmp(result, "unsupported");
	return run->skipping ? FAIL(EOPNOTSUPP, "unsupported: %s", get_text(reply, "message")) : 0;
}

int run_target(struct run *run, const struct statement *statement)
{
	json_auto_t *reply = ask(run, statement, NULL, NULL);

	if (!reply || ask_require_ok(run, reply))
		return -EPROTO;
	return run_give(run, statement, "reply", reply);
}

int run_try(struct run *run, const struct statement *statement)
{
	json_auto_t *reply = ask(run, statement, NULL, NULL);

	if (!reply)
		return -EPROTO;
	/* A line that is wrong must not pass for the refusal that a case hopes for. */
	if (!strcmp(get_text(reply, "errno"), "EBADMSG"))
		return ask_require_ok(run, reply);
	return run_give(run, statement, "reply", reply);
}
