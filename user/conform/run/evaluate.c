#include "conform/run/evaluate.h"

#include <math.h>
#include <string.h>

static json_t *real_arithmetic(char sign, double a, double b)
{
	double result;

	if (sign == '+' || sign == '-')
		result = sign == '+' ? a + b : a - b;
	else if (sign == '*' || sign == '/')
		result = sign == '*' ? a * b : a / b;
	else
		return NO_VALUE("'%c' needs integers", sign);
	return isfinite(result) ? json_real(result) : NO_VALUE("the result is too large");
}

/* Unsigned, so that it wraps. */
static uint64_t integer_arithmetic(char sign, uint64_t a, uint64_t b)
{
	switch (sign) {
	case '+':
		return a + b;
	case '-':
		return a - b;
	case '*':
		return a * b;
	case '/':
		return b == UINT64_MAX ? -a : (uint64_t)((int64_t)a / (int64_t)b);
	case '%':
		return b == UINT64_MAX ? 0 : (uint64_t)((int64_t)a % (int64_t)b);
	case '<':
		return b < 64 ? a << b : 0;
	case '>':
		return b < 64 ? a >> b : 0;
	case '&':
		return a & b;
	default:
		return a ^ b;
	}
}

json_t *arithmetic(char sign, const json_t *left, const json_t *right)
{
	if (!json_is_number(left) || !json_is_number(right))
		return NO_VALUE("'%s' is not a number, or is no variable",
				value_show(json_is_number(left) ? right : left).text);
	if ((sign == '/' || sign == '%') && json_number_value(right) == 0)
		return NO_VALUE("division by zero");
	if (json_is_real(left) || json_is_real(right))
		return real_arithmetic(sign, json_number_value(left), json_number_value(right));
	return json_integer((int64_t)integer_arithmetic(sign, (uint64_t)json_integer_value(left),
							(uint64_t)json_integer_value(right)));
}

static json_t *range(const json_t *from, const json_t *to)
{
	int64_t first;
	int64_t last;

	if (value_to_integer("a range's start", from, &first) ||
	    value_to_integer("a range's end", to, &last))
		return NULL;

	uint64_t span = (uint64_t)last - (uint64_t)first;

	if (first <= last && span >= LIST_MAX)
		return NO_VALUE("a range has at most %d members; use >= and <=", LIST_MAX);

	json_t *list = json_array();

	for (uint64_t i = 0; first <= last && i <= span; i++)
		json_array_append_new(list, json_integer(first + (int64_t)i));
	return list;
}

static json_t *unite(json_t *left, json_t *right)
{
	json_auto_t *first = value_as_list(left);
	json_auto_t *second = value_as_list(right);

	if (json_array_size(first) + json_array_size(second) > LIST_MAX)
		return NO_VALUE("a list has at most %d members", LIST_MAX);

	json_t *list = json_copy(first);

	json_array_extend(list, second);
	return list;
}

static json_t *member_at(json_t *value, const json_t *index)
{
	json_auto_t *list = value_as_list(value);
	json_auto_t *members = json_array();
	int64_t count = (int64_t)json_array_size(list);
	int64_t at;

	if (json_is_array(index)) {
		for (size_t i = 0; i < json_array_size(index); i++) {
			if (json_array_append_new(members,
						  member_at(list, json_array_get(index, i))))
				return NULL;
		}
		return json_incref(members);
	}
	if (value_to_integer("an index", index, &at))
		return NULL;
	if (at >= count || at < -count)
		return NO_VALUE("expected a member %jd, seen only %jd", at, count);
	return json_incref(json_array_get(list, (size_t)(at < 0 ? at + count : at)));
}

static json_t *field_of(const json_t *value, const char *field)
{
	json_auto_t *list = json_array();

	if (has(value, field))
		return json_incref(json_object_get(value, field));
	if (!json_is_array(value))
		return NO_VALUE("expected a field '%s', seen %s", field, value_show(value).text);
	for (size_t i = 0; i < json_array_size(value); i++) {
		if (json_array_append_new(list, field_of(json_array_get(value, i), field)))
			return NULL;
	}
	return json_incref(list);
}

static json_t *filter(const struct scope *scope, json_t *value, const struct word *conditions)
{
	json_auto_t *set = value_as_list(value);
	json_auto_t *chosen = json_array();
	json_t *member;
	size_t i;

	if (json_is_string(value))
		return NO_VALUE("there is no variable '%s'", json_string_value(value));
	json_array_foreach(set, i, member) {
		int holds = conditions_hold(scope, conditions, member);

		if (holds < 0)
			return NULL;
		if (holds)
			json_array_append(chosen, member);
	}
	return json_incref(chosen);
}

static json_t *join(const json_t *parts)
{
	json_t *text = json_string("");
	const json_t *part;
	size_t i;

	json_array_foreach(parts, i, part) {
		struct value_text shown = value_show(part);
		json_t *longer =
			json_sprintf("%s%s", json_string_value(text),
				     json_is_string(part) ? json_string_value(part) : shown.text);

		json_decref(text);
		text = longer;
		if (!text || json_string_length(text) > LIST_MAX) {
			json_decref(text);
			return NO_VALUE("the text is too long");
		}
	}
	return text;
}

static json_t *call(const struct scope *scope, const struct function *function, json_t *arguments)
{
	if (function->of_subject && json_array_size(arguments) < function->most) {
		if (!scope->subject)
			return NO_VALUE("outside a condition, %s needs a packet", function->name);
		json_array_insert(arguments, 0, scope->subject);
	}
	return function->call(scope, arguments);
}

static json_t *truth(int result)
{
	return result < 0 ? NULL : json_integer(result);
}

static json_t *apply(const struct scope *scope, const struct expression *expression,
		     json_t *operands)
{
	json_t *first = json_array_get(operands, 0);
	json_t *second = json_array_get(operands, 1);

	switch (expression->type) {
	case EXPRESSION_TEXT:
		return join(operands);
	case EXPRESSION_CALL:
		return call(scope, expression->function, operands);
	case EXPRESSION_FIELD:
		return field_of(first, expression->name);
	case EXPRESSION_INDEX:
		return member_at(first, second);
	case EXPRESSION_FILTER:
		return filter(scope, first, expression->conditions);
	case EXPRESSION_COMPARE:
		return truth(value_compare(first, expression->comparison, second));
	case EXPRESSION_UNION:
		return unite(first, second);
	case EXPRESSION_RANGE:
		return range(first, second);
	case EXPRESSION_ARITHMETIC:
		return arithmetic(expression->name[0], first, second);
	default:
		return json_incref(operands);
	}
}

/* The operators that need not evaluate all of their operands. */
static json_t *decide(const struct scope *scope, const struct expression *expression)
{
	const struct expression *second = expression->operands->next;
	int first = evaluate_truth(scope, expression->operands);

	if (first < 0)
		return NULL;
	if (expression->type == EXPRESSION_NOT)
		return json_integer(!first);
	if (expression->type == EXPRESSION_CHOICE)
		return evaluate(scope, first ? second : second->next);
	if (first == (expression->type == EXPRESSION_EITHER))
		return json_integer(first);
	return truth(evaluate_truth(scope, second));
}

static json_t *look_up(const struct scope *scope, const char *name)
{
	json_t *value =
		json_object_get(has(scope->keys, name) ? scope->keys : scope->variables, name);

	return value ? json_incref(value) : json_string(name);
}

json_t *evaluate(const struct scope *scope, const struct expression *expression)
{
	switch (expression->type) {
	case EXPRESSION_CONSTANT:
		return json_incref(expression->constant);
	case EXPRESSION_NAME:
		return look_up(scope, expression->name);
	case EXPRESSION_SUBJECT:
		return scope->subject ? json_incref(scope->subject)
				      : NO_VALUE("'.' has a meaning only in a condition");
	case EXPRESSION_NOT:
	case EXPRESSION_CHOICE:
	case EXPRESSION_EITHER:
	case EXPRESSION_BOTH:
		return decide(scope, expression);
	default:
		break;
	}

	json_auto_t *operands = json_array();

	for (const struct expression *e = expression->operands; e; e = e->next) {
		if (json_array_append_new(operands, evaluate(scope, e)))
			return NULL;
	}
	return apply(scope, expression, operands);
}

int evaluate_truth(const struct scope *scope, const struct expression *expression)
{
	json_auto_t *value = evaluate(scope, expression);

	return value ? value_is_true(value) : -EINVAL;
}

json_t *evaluate_keys(const struct scope *scope, const struct word *words)
{
	json_auto_t *record = json_object();

	for (; words; words = words->next) {
		if (json_object_set_new(record, words->key, evaluate(scope, words->value)))
			return NULL;
	}
	return json_incref(record);
}
