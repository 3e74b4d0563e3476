/* Tests conditions, and says why one does not hold. */
#include <stdio.h>
#include <string.h>

#include "conform/run/evaluate.h"
#include "conform/run/packet.h"

/* With no packet, whether all of them are kinds; otherwise whether it is of any. */
static bool scan_kinds(const char *text, const json_t *packet)
{
	for (const char *at = text + (*text == '!');; at++) {
		size_t length = strcspn(at, "|");
		char kind[32];

		snprintf(kind, sizeof(kind), "%.*s", (int)length, at);
		if (packet ? packet_is(packet, kind) : !is_kind(kind))
			return packet != NULL;
		at += length;
		if (!*at)
			return !packet;
	}
}

bool are_kinds(const char *text)
{
	return scan_kinds(text, NULL);
}

static int condition_holds(const struct scope *scope, const struct word *condition)
{
	if (!condition->value)
		return scan_kinds(condition->text, scope->subject) != (*condition->text == '!');
	if (!condition->key)
		return evaluate_truth(scope, condition->value);

	const json_t *seen = json_object_get(scope->subject, condition->key);
	json_auto_t *wanted = evaluate(scope, condition->value);

	if (!wanted)
		return -EINVAL;
	if (!seen && has(scope->subject, "opcode") && !is_packet_field(condition->key))
		return FAIL(EINVAL, "packets have no field '%s'", condition->key);
	return seen ? value_compare(seen, condition->comparison, wanted) : 0;
}

int conditions_hold(const struct scope *scope, const struct word *conditions, json_t *subject)
{
	struct scope inner = *scope;
	int result = 1;

	inner.subject = subject;
	for (; conditions && result > 0; conditions = conditions->next)
		result = condition_holds(&inner, conditions);
	return result;
}

static int explain_field(const struct scope *scope, const struct word *condition)
{
	static const char *const signs[] = {"=", "!=", "<", "<=", ">", ">="};
	const json_t *seen = json_object_get(scope->subject, condition->key);
	json_auto_t *wanted = evaluate(scope, condition->value);

	return FAIL(EPROTO, "expected %s%s%s, seen %s=%s", condition->key,
		    signs[condition->comparison], value_show(wanted).text, condition->key,
		    value_show(seen).text);
}

static int explain_expression(const struct scope *scope, const char *text,
			      const struct expression *expression)
{
	const struct expression *first = expression->operands;

	if (expression->type == EXPRESSION_BOTH)
		return explain_expression(scope, text,
					  evaluate_truth(scope, first) ? first->next : first);
	if (expression->type != EXPRESSION_COMPARE)
		return FAIL(EPROTO, "expected %s, seen that it is false", text);

	json_auto_t *left = evaluate(scope, first);
	json_auto_t *right = evaluate(scope, first->next);

	return FAIL(EPROTO, "expected %s, seen %s against %s", text, value_show(left).text,
		    value_show(right).text);
}

int condition_assert(const struct scope *scope, const struct word *condition, json_t *subject)
{
	struct scope inner = *scope;

	inner.subject = subject;

	int result = condition_holds(&inner, condition);

	if (result)
		return result < 0 ? result : 0;
	if (!condition->value)
		return FAIL(EPROTO, "expected %s, seen %s", condition->text,
			    get_text(subject, "kind"));
	return condition->key ? explain_field(&inner, condition)
			      : explain_expression(&inner, condition->text, condition->value);
}
