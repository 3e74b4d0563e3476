/* Regions, and what is in them. */
#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "commands.h"
#include "objects.h"
#include "queues.h"

#define REGION_BYTES (1u << 20)
#define MAX_READ_BYTES 4096
/* A prime, so that bytes that are a few packets out of place never match. */
#define PATTERN_PERIOD 251

struct range {
	uint8_t *bytes;
	uint32_t offset;
	uint32_t length;
};

/* One period of it. */
struct pattern {
	uint8_t bytes[PATTERN_PERIOD];
};

struct mismatch {
	uint32_t count;
	uint32_t first;
	uint8_t seen;
};

static struct ibv_mr *map_and_register(struct object *object, struct ibv_pd *pd, bool has_iova,
				       unsigned int access)
{
	struct region *region = &object->region;
	void *bytes = mmap(NULL, object->charge, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (bytes == MAP_FAILED)
		return NULL;
	region->bytes = bytes;
	if (!has_iova)
		region->iova = (uintptr_t)bytes;
	return ibv_reg_mr_iova2(pd, bytes, region->length, region->iova, access);
}

void command_region(struct session *session, struct request *request)
{
	const char *name = request_text(request, "name", "region");
	uint32_t length = request_amount(request, "length", REGION_BYTES, MEMORY_LIMIT);
	uint64_t iova = request_number(request, "iova", 0, UINT64_MAX);
	unsigned int access = request_access(request);
	struct ibv_pd *pd = queues_find_pd(session);

	if (!request_is_sound(request))
		return;

	struct object *object = object_begin(session, name, KIND_REGION, length + REGION_SLACK);

	if (!object)
		return;
	object->region = (struct region){.iova = iova, .length = length};
	if (!object_finish(session, object, "ibv_reg_mr",
			   map_and_register(object, pd, request_has(request, "iova"), access)))
		return;
	object->region.lkey = object->mr->lkey;
	request_answer(request, " addr=0x%" PRIx64 " rkey=0x%x lkey=0x%x length=%u",
		       object->region.iova, object->mr->rkey, object->mr->lkey, length);
}

void command_deregister(struct session *session, struct request *request)
{
	struct object *object = object_named(session, KIND_REGION);

	if (!object || !request_is_sound(request))
		return;
	if (!object->mr)
		request_fail(request, BAD_LINE, "'%s' is deregistered already", object->name);
	else if (request_check(request, "ibv_dereg_mr", ibv_dereg_mr(object->mr)))
		object->mr = NULL;
}

/* `length` is NULL for the rest of the region. Returns whether the whole request is sound. */
static bool read_range(struct session *session, const uint32_t *length, struct range *range)
{
	struct request *request = &session->request;
	struct object *object = object_named(session, KIND_REGION);
	uint32_t offset = (uint32_t)request_number(request, "offset", 0, UINT32_MAX);

	if (!object)
		return false;

	uint32_t size = object->region.length;
	uint32_t rest = offset < size ? size - offset : 0;

	range->offset = offset;
	range->length =
		length ? *length : (uint32_t)request_number(request, "length", rest, UINT32_MAX);
	if ((uint64_t)offset + range->length > size + REGION_SLACK) {
		request_fail(request, BAD_LINE, "the range passes the end of '%s', at %u",
			     object->name, size);
		return false;
	}
	range->bytes = object->region.bytes + offset;
	return request_is_sound(request);
}

static struct pattern read_pattern(struct request *request)
{
	struct pattern pattern;

	if (request_has(request, "byte")) {
		memset(&pattern, (int)request_number(request, "byte", 0, UINT8_MAX),
		       sizeof(pattern));
		return pattern;
	}
	if (!request_has(request, "seed"))
		request_fail(request, BAD_LINE, "%s needs seed or byte", request->verb);

	uint64_t start = request_number(request, "seed", 0, UINT64_MAX) % PATTERN_PERIOD +
			 request_number(request, "from", 0, UINT64_MAX) % PATTERN_PERIOD;

	for (size_t i = 0; i < PATTERN_PERIOD; i++)
		pattern.bytes[i] = (uint8_t)(1 + (start + i) % PATTERN_PERIOD);
	return pattern;
}

static uint32_t period_at(const struct range *range, uint32_t start)
{
	return range->length - start < PATTERN_PERIOD ? range->length - start : PATTERN_PERIOD;
}

void command_fill(struct session *session, struct request *request)
{
	struct pattern pattern = read_pattern(request);
	struct range range;

	if (!read_range(session, NULL, &range))
		return;
	for (uint32_t start = 0; start < range.length; start += PATTERN_PERIOD)
		memcpy(range.bytes + start, pattern.bytes, period_at(&range, start));
}

static struct mismatch compare(const struct range *range, const struct pattern *pattern)
{
	struct mismatch mismatch = {0};

	for (uint32_t start = 0; start < range->length; start += PATTERN_PERIOD) {
		uint32_t length = period_at(range, start);

		if (!memcmp(range->bytes + start, pattern->bytes, length))
			continue;
		for (uint32_t i = 0; i < length; i++) {
			uint8_t seen = range->bytes[start + i];

			if (seen != pattern->bytes[i] && !mismatch.count++)
				mismatch = (struct mismatch){1, start + i, seen};
		}
	}
	return mismatch;
}

void command_check(struct session *session, struct request *request)
{
	struct pattern pattern = read_pattern(request);
	struct wait wait = wait_start(request, 0);
	struct mismatch mismatch;
	struct range range;

	if (!read_range(session, NULL, &range))
		return;
	do
		mismatch = compare(&range, &pattern);
	while (mismatch.count && wait_more(session, &wait));
	request_answer(request, " match=%d", !mismatch.count);
	if (mismatch.count)
		request_answer(request, " at=%u expected=%u seen=%u wrong=%u",
			       range.offset + mismatch.first,
			       pattern.bytes[mismatch.first % PATTERN_PERIOD], mismatch.seen,
			       mismatch.count);
}

/* In place. Returns how many bytes there are. */
static uint32_t decode_hex(struct request *request, char *text)
{
	uint32_t length = 0;

	for (const char *pair = text; *pair; pair += 2) {
		char digits[] = {pair[0], pair[1], '\0'};

		if (!isxdigit((unsigned char)pair[0]) || !isxdigit((unsigned char)pair[1])) {
			request_fail(request, BAD_LINE, "hex takes two digits for each byte");
			break;
		}
		text[length++] = (char)strtoul(digits, NULL, 16);
	}
	return length;
}

void command_write(struct session *session, struct request *request)
{
	char *hex = request_value(request, "hex");
	uint64_t word = request_number(request, "u64", 0, UINT64_MAX);
	uint32_t length = hex ? decode_hex(request, hex) : sizeof(word);
	struct range range;

	if (request_has(request, "u64") == (hex != NULL))
		request_fail(request, BAD_LINE, "write needs either hex or u64");
	if (read_range(session, &length, &range))
		memcpy(range.bytes, hex ? (void *)hex : &word, length);
}

void command_read(struct session *session, struct request *request)
{
	uint64_t word;
	uint32_t length = request_amount(request, "length", sizeof(word), MAX_READ_BYTES);
	struct range range;

	if (!read_range(session, &length, &range))
		return;
	for (uint32_t i = 0; i < length; i++)
		request_answer(request, "%s%02x", i ? "" : " hex=", range.bytes[i]);
	if (length != sizeof(word))
		return;
	memcpy(&word, range.bytes, sizeof(word));
	request_answer(request, " u64=%" PRIu64, word);
}
