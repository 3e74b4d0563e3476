/* Expressions, by precedence climbing. */
#include <ctype.h>
#include <string.h>

#include "conform/run/evaluate.h"

#define NODES_MAX 1024 /* which also bounds how deep a chain of operators goes */

struct parser {
	struct library *library;
	const char *at;
	unsigned depth;
	unsigned nodes;
};

/* An operator comes before any that is its prefix. */
static const struct infix {
	const char *text;
	int precedence;
	enum expression_type type;
	enum comparison comparison;
} infixes[] = {
	{"||", 1, EXPRESSION_EITHER, 0},
	{"&&", 2, EXPRESSION_BOTH, 0},
	{"<<", 7, EXPRESSION_ARITHMETIC, 0},
	{">>", 7, EXPRESSION_ARITHMETIC, 0},
	{"==", 3, EXPRESSION_COMPARE, COMPARE_EQUAL},
	{"!=", 3, EXPRESSION_COMPARE, COMPARE_UNEQUAL},
	{"<=", 3, EXPRESSION_COMPARE, COMPARE_AT_MOST},
	{">=", 3, EXPRESSION_COMPARE, COMPARE_AT_LEAST},
	{"=", 3, EXPRESSION_COMPARE, COMPARE_EQUAL},
	{"<", 3, EXPRESSION_COMPARE, COMPARE_LESS},
	{">", 3, EXPRESSION_COMPARE, COMPARE_MORE},
	{"|", 4, EXPRESSION_UNION, 0},
	{"..", 5, EXPRESSION_RANGE, 0},
	{"&", 6, EXPRESSION_ARITHMETIC, 0},
	{"^", 6, EXPRESSION_ARITHMETIC, 0},
	{"+", 8, EXPRESSION_ARITHMETIC, 0},
	{"-", 8, EXPRESSION_ARITHMETIC, 0},
	{"*", 9, EXPRESSION_ARITHMETIC, 0},
	{"/", 9, EXPRESSION_ARITHMETIC, 0},
	{"%", 9, EXPRESSION_ARITHMETIC, 0},
};

static const struct infix *find_infix(const char *text)
{
	for (size_t i = 0; i < ARRAY_LENGTH(infixes); i++) {
		if (!strncmp(text, infixes[i].text, strlen(infixes[i].text)))
			return &infixes[i];
	}
	return NULL;
}

size_t name_length(const char *text)
{
	size_t length = 0;

	while (isalpha((unsigned char)text[length]) || text[length] == '_' ||
	       (length && isdigit((unsigned char)text[length])))
		length++;
	return length;
}

/* Just past the quotation or brackets that begin `text`, or NULL. */
static const char *skip_group(const char *text)
{
	int depth = 0;

	do {
		if (*text == '"')
			text = strchr(text + 1, '"');
		if (!text || !*text || depth > NESTING_MAX)
			return NULL;
		depth += !!strchr("([{", *text) - !!strchr(")]}", *text);
		text++;
	} while (depth);
	return text;
}

int next_word(struct library *library, const char **text, const char **word)
{
	const char *start = *text + strspn(*text, " \t");
	const char *at = start;

	while (at && *at && *at != ' ' && *at != '\t')
		at = strchr("\"([{", *at) ? skip_group(at) : at + 1;
	if (!at)
		return FAIL(EINVAL, "a bracket or quotation is left open, or nests too deeply");
	*word = library_copy(library, start, (size_t)(at - start));
	*text = at;
	return at != start;
}

void append_word(struct word **list, struct word *word)
{
	while (*list)
		list = &(*list)->next;
	*list = word;
}

static struct expression *expected(const struct parser *parser, const char *what)
{
	if (*parser->at)
		error_set("expected %s at '%.40s'", what, parser->at);
	else
		error_set("expected %s at the end of a word", what);
	return NULL;
}

static char peek(struct parser *parser)
{
	parser->at += strspn(parser->at, " \t");
	return *parser->at;
}

static bool take(struct parser *parser, char mark)
{
	if (peek(parser) != mark)
		return false;
	parser->at++;
	return true;
}

static const char *take_name(struct parser *parser)
{
	size_t length = name_length(parser->at);

	parser->at += length;
	return library_copy(parser->library, parser->at - length, length);
}

static struct expression *node(struct parser *parser, enum expression_type type,
			       struct expression *first, struct expression *second)
{
	struct expression *made = library_allocate(parser->library, sizeof(*made));

	made->type = type;
	made->operands = first;
	if (first && second)
		first->next = second;
	parser->nodes++;
	return made;
}

static struct expression *constant(struct parser *parser, json_t *value)
{
	struct expression *made = node(parser, EXPRESSION_CONSTANT, NULL, NULL);

	made->constant = library_keep(parser->library, value);
	return made;
}

static struct expression *read_choice(struct parser *parser);

/* Returns how many. */
static int read_operands(struct parser *parser, struct expression *parent, char closer)
{
	struct expression **tail = &parent->operands;
	int count = 0;

	for (; !take(parser, closer); count++) {
		if (count && !take(parser, ',')) {
			expected(parser, "a comma or a closing bracket");
			return -EINVAL;
		}
		*tail = read_choice(parser);
		if (!*tail)
			return -EINVAL;
		tail = &(*tail)->next;
	}
	return count;
}

static struct expression *read_named(struct parser *parser)
{
	struct expression *made = node(parser, EXPRESSION_NAME, NULL, NULL);

	made->name = take_name(parser);
	if (!take(parser, '('))
		return made;

	int count = read_operands(parser, made, ')');

	made->type = EXPRESSION_CALL;
	made->function = count < 0 ? NULL : function_find(made->name, (unsigned)count);
	return made->function ? made : NULL;
}

/* What is between the quotes or brackets. */
static const char *take_group(struct parser *parser)
{
	const char *start = parser->at;
	const char *end = skip_group(start);

	if (!end) {
		expected(parser, "a closed bracket or quotation");
		return NULL;
	}
	parser->at = end;
	return library_copy(parser->library, start + 1, (size_t)(end - start - 2));
}

static struct expression *read_primary(struct parser *parser)
{
	char first = peek(parser);
	struct expression *made;

	if (isdigit((unsigned char)first)) {
		const char *end;
		json_t *number = value_parse_number(parser->at, &end);

		if (!number)
			return expected(parser, "a number");
		parser->at = end;
		return constant(parser, number);
	}
	if (name_length(parser->at))
		return read_named(parser);
	if (first == '.') {
		parser->at += !name_length(parser->at + 1);
		return node(parser, EXPRESSION_SUBJECT, NULL, NULL);
	}
	if (first == '"') {
		const char *text = take_group(parser);

		return text ? parse_text(parser->library, text) : NULL;
	}
	if (take(parser, '[')) {
		made = node(parser, EXPRESSION_LIST, NULL, NULL);
		return read_operands(parser, made, ']') < 0 ? NULL : made;
	}
	if (!take(parser, '('))
		return expected(parser, "a value");
	made = read_choice(parser);
	return !made || take(parser, ')') ? made : expected(parser, "')'");
}

static struct expression *read_filter(struct parser *parser, struct expression *set)
{
	struct expression *made = node(parser, EXPRESSION_FILTER, set, NULL);
	const char *rest = take_group(parser);
	const char *text;
	int more = -EINVAL;

	while (rest && (more = next_word(parser->library, &rest, &text)) > 0) {
		struct word *condition = parse_condition(parser->library, text);

		if (!condition)
			return NULL;
		append_word(&made->conditions, condition);
	}
	return more ? NULL : made;
}

static struct expression *read_postfix(struct parser *parser)
{
	struct expression *made = read_primary(parser);

	while (made && parser->nodes < NODES_MAX) {
		if (*parser->at == '.' && name_length(parser->at + 1)) {
			parser->at++;
			made = node(parser, EXPRESSION_FIELD, made, NULL);
			made->name = take_name(parser);
		} else if (*parser->at == '{') {
			made = read_filter(parser, made);
		} else if (take(parser, '[')) {
			struct expression *index = read_choice(parser);

			if (!index || !take(parser, ']'))
				return index ? expected(parser, "']'") : NULL;
			made = node(parser, EXPRESSION_INDEX, made, index);
		} else {
			return made;
		}
	}
	return made ? expected(parser, "a shorter expression") : NULL;
}

static struct expression *read_unary(struct parser *parser)
{
	char sign = peek(parser);

	if (sign != '!' && sign != '-')
		return read_postfix(parser);
	if (++parser->nodes >= NODES_MAX)
		return expected(parser, "a shorter expression");
	parser->at++;

	struct expression *operand = read_unary(parser);

	if (!operand || sign == '!')
		return operand ? node(parser, EXPRESSION_NOT, operand, NULL) : NULL;

	struct expression *made =
		node(parser, EXPRESSION_ARITHMETIC, constant(parser, json_integer(0)), operand);

	made->name = "-";
	return made;
}

static struct expression *read_infix(struct parser *parser, int precedence)
{
	struct expression *left = read_unary(parser);

	while (left && peek(parser)) {
		const struct infix *infix = find_infix(parser->at);

		if (!infix || infix->precedence < precedence)
			break;
		parser->at += strlen(infix->text);

		struct expression *right = read_infix(parser, infix->precedence + 1);

		if (!right)
			return NULL;
		left = node(parser, infix->type, left, right);
		left->name = infix->text;
		left->comparison = infix->comparison;
	}
	return left;
}

static struct expression *read_branches(struct parser *parser, struct expression *test)
{
	struct expression *yes = read_choice(parser);

	if (!yes || !take(parser, ':'))
		return yes ? expected(parser, "':'") : NULL;
	yes->next = read_choice(parser);
	return yes->next ? node(parser, EXPRESSION_CHOICE, test, yes) : NULL;
}

static struct expression *read_choice(struct parser *parser)
{
	if (++parser->depth > NESTING_MAX)
		return expected(parser, "less nesting");

	struct expression *made = read_infix(parser, 1);

	if (made && take(parser, '?'))
		made = read_branches(parser, made);
	parser->depth--;
	return made;
}

struct expression *parse_expression(struct library *library, const char *text)
{
	struct parser parser = {.library = library, .at = text};
	struct expression *made = read_choice(&parser);

	return made && peek(&parser) ? expected(&parser, "an operator") : made;
}

static struct expression *read_text_part(struct parser *parser)
{
	size_t length = strcspn(parser->at, "{");

	if (length) {
		parser->at += length;
		return constant(parser, json_stringn(parser->at - length, length));
	}

	const char *inner = take_group(parser);

	return inner ? parse_expression(parser->library, inner) : NULL;
}

struct expression *parse_text(struct library *library, const char *text)
{
	struct parser parser = {.library = library, .at = text};
	struct expression *made = node(&parser, EXPRESSION_TEXT, NULL, NULL);

	for (struct expression **tail = &made->operands; *parser.at; tail = &(*tail)->next) {
		*tail = read_text_part(&parser);
		if (!*tail)
			return NULL;
	}
	return made;
}

struct word *parse_condition(struct library *library, const char *text)
{
	struct word *word = library_allocate(library, sizeof(*word));
	size_t length = name_length(text);
	const struct infix *infix = length ? find_infix(text + length) : NULL;

	word->text = text;
	if (are_kinds(text))
		return word;
	if (infix && infix->type == EXPRESSION_COMPARE) {
		word->key = library_copy(library, text, length);
		word->comparison = infix->comparison;
		text += length + strlen(infix->text);
	}
	word->value = parse_expression(library, text);
	return word->value ? word : NULL;
}
