#include "request.h"

#include <ctype.h>
#include <infiniband/verbs.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BLANKS " \t\r"
#define MESSAGE_BYTES 256
#define WRITABLE (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE)
#define ATOMIC (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_ATOMIC)
#define ALL_ACCESS (WRITABLE | ATOMIC | IBV_ACCESS_REMOTE_READ)

static const struct word errors[] = {
	{"E2BIG", E2BIG},
	{"EACCES", EACCES},
	{"EADDRNOTAVAIL", EADDRNOTAVAIL},
	{"EAFNOSUPPORT", EAFNOSUPPORT},
	{"EAGAIN", EAGAIN},
	{"EBADMSG", EBADMSG},
	{"EBUSY", EBUSY},
	{"ECONNREFUSED", ECONNREFUSED},
	{"EDQUOT", EDQUOT},
	{"EEXIST", EEXIST},
	{"EFAULT", EFAULT},
	{"EHOSTUNREACH", EHOSTUNREACH},
	{"EINVAL", EINVAL},
	{"EIO", EIO},
	{"EMFILE", EMFILE},
	{"EMSGSIZE", EMSGSIZE},
	{"ENETUNREACH", ENETUNREACH},
	{"ENODEV", ENODEV},
	{"ENOENT", ENOENT},
	{"ENOMEM", ENOMEM},
	{"ENOSPC", ENOSPC},
	{"ENOTCONN", ENOTCONN},
	{"EPERM", EPERM},
	{"EPIPE", EPIPE},
	{"ERANGE", ERANGE},
	{"ETIMEDOUT", ETIMEDOUT},
	{0},
};

const char *word_name(const struct word *words, int value)
{
	while (words->name && words->value != value)
		words++;
	return words->name ? words->name : "unknown";
}

void request_answer(struct request *request, const char *format, ...)
{
	size_t room = sizeof(request->answer) - request->answer_length;
	va_list arguments;

	if (request->has_failed)
		return;
	va_start(arguments, format);

	int length = vsnprintf(request->answer + request->answer_length, room, format, arguments);

	va_end(arguments);
	if (length < 0 || (size_t)length >= room)
		request_fail(request, OVER_LIMIT, "the answer is too long; ask for less");
	else
		request->answer_length += (size_t)length;
}

void request_fail(struct request *request, int error, const char *format, ...)
{
	char message[MESSAGE_BYTES];
	va_list arguments;
	int length;

	if (request->has_failed)
		return;
	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	if (error == EOPNOTSUPP || error == ENOSYS || error == EPROTONOSUPPORT)
		length = snprintf(request->answer, ANSWER_BYTES, "unsupported %s", message);
	else
		length = snprintf(request->answer, ANSWER_BYTES, "error errno=%s %s",
				  word_name(errors, error), message);
	request->answer_length = (size_t)length;
	request->has_failed = true;
}

/* Providers return an errno, its negative, or -1. */
bool request_check(struct request *request, const char *call, int result)
{
	if (!result)
		return true;

	int error = result == -1 ? errno : abs(result);

	request_fail(request, error, "%s: %s", call, strerror(error));
	return false;
}

static struct key *find_key(struct request *request, const char *name)
{
	for (size_t i = 0; i < request->key_count; i++) {
		if (!strcmp(request->keys[i].name, name))
			return &request->keys[i];
	}
	return NULL;
}

static void add_key(struct request *request, char *text)
{
	char *equals = strchr(text, '=');

	if (!equals || equals == text || !equals[1]) {
		request_fail(request, BAD_LINE, "'%.40s' is not KEY=VALUE", text);
		return;
	}
	*equals = '\0';
	if (find_key(request, text))
		request_fail(request, BAD_LINE, "%.40s is given twice", text);
	else if (request->key_count == MAX_KEYS)
		request_fail(request, OVER_LIMIT, "a line has at most %d keys", MAX_KEYS);
	else
		request->keys[request->key_count++] = (struct key){text, equals + 1, false};
}

static bool is_text(const char *line, size_t length)
{
	for (size_t i = 0; i < length; i++) {
		if (!isprint((unsigned char)line[i]) && line[i] != '\t' && line[i] != '\r')
			return false;
	}
	return true;
}

void request_parse(struct request *request, char *line, size_t length)
{
	char *rest;

	request->key_count = request->answer_length = 0;
	request->has_failed = false;
	request_answer(request, "ok");
	if (length > LINE_BYTES)
		request_fail(request, OVER_LIMIT, "a line has at most %d bytes", LINE_BYTES);
	else if (!is_text(line, length))
		request_fail(request, BAD_LINE, "the line is not ASCII text");
	if (request->has_failed)
		return;
	line[length] = '\0';
	request->verb = strtok_r(line, BLANKS, &rest);
	if (!request->verb)
		request_fail(request, BAD_LINE, "the line is empty");
	for (char *text; !request->has_failed && (text = strtok_r(NULL, BLANKS, &rest));)
		add_key(request, text);
}

bool request_has(struct request *request, const char *key)
{
	return find_key(request, key);
}

char *request_value(struct request *request, const char *key)
{
	struct key *found = find_key(request, key);

	if (!found)
		return NULL;
	found->was_read = true;
	return found->value;
}

const char *request_text(struct request *request, const char *key, const char *fallback)
{
	const char *value = request_value(request, key);

	return value ? value : fallback;
}

uint64_t request_parse_number(struct request *request, const char *key, const char *text,
			      uint64_t max)
{
	bool is_hex = !strncmp(text, "0x", 2);
	const char *digits = is_hex ? text + 2 : text;

	errno = 0;

	uint64_t value = strtoull(digits, NULL, is_hex ? 16 : 10);

	if (*digits && !digits[strspn(digits, is_hex ? "0123456789abcdefABCDEF" : "0123456789")] &&
	    !errno && value <= max)
		return value;
	request_fail(request, BAD_LINE, "%s takes a number from 0 to %" PRIu64 ", not '%.40s'", key,
		     max, text);
	return 0;
}

uint64_t request_number(struct request *request, const char *key, uint64_t fallback, uint64_t max)
{
	const char *text = request_value(request, key);

	return text ? request_parse_number(request, key, text, max) : fallback;
}

uint32_t request_amount(struct request *request, const char *key, uint32_t fallback, uint32_t limit)
{
	uint64_t value = request_number(request, key, fallback, UINT64_MAX);

	if (value <= limit)
		return (uint32_t)value;
	request_fail(request, OVER_LIMIT, "%s is at most %" PRIu32, key, limit);
	return 0;
}

bool request_switch(struct request *request, const char *key, bool fallback)
{
	return request_number(request, key, fallback, 1);
}

static int parse_word(struct request *request, const char *key, const char *text,
		      const struct word *words)
{
	char choices[MESSAGE_BYTES] = "";

	for (const struct word *word = words; word->name; word++) {
		size_t used = strlen(choices);

		if (!strcmp(word->name, text))
			return word->value;
		snprintf(choices + used, sizeof(choices) - used, " %s", word->name);
	}
	request_fail(request, BAD_LINE, "%s cannot be '%.40s'; it takes%s", key, text, choices);
	return words->value;
}

int request_word(struct request *request, const char *key, int fallback, const struct word *words)
{
	const char *text = request_value(request, key);

	return text ? parse_word(request, key, text, words) : fallback;
}

unsigned int request_access(struct request *request)
{
	static const struct word rights[] = {
		{"none", 0},
		{"all", ALL_ACCESS},
		{"local_write", IBV_ACCESS_LOCAL_WRITE},
		{"write", WRITABLE},
		{"read", IBV_ACCESS_REMOTE_READ},
		{"atomic", ATOMIC},
		{0},
	};
	char *list = request_value(request, "access");
	int access = list ? 0 : ALL_ACCESS;

	while (list)
		access |= parse_word(request, "access", strsep(&list, ","), rights);
	return (unsigned int)access;
}

bool request_is_sound(struct request *request)
{
	for (size_t i = 0; i < request->key_count; i++) {
		if (!request->keys[i].was_read)
			request_fail(request, BAD_LINE, "%s does not take %.40s here",
				     request->verb, request->keys[i].name);
	}
	return !request->has_failed;
}
