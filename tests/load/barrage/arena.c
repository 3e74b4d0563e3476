#include <sys/mman.h>

#include "barrage.h"

#define ARENA_BYTES (96 * KIB)
/* No payload has a byte with the top bit set. */
#define GUARD 0xa5
#define ALL_RIGHTS \
	(MROCE_ACCESS_REMOTE_WRITE | MROCE_ACCESS_REMOTE_READ | MROCE_ACCESS_REMOTE_ATOMIC)

/* In the order of their addresses. */
enum span_name {
	READ_ONLY,
	FOREIGN,
	DEREGISTERED,
	FIRST_GRANTED,
	FRAIL = FIRST_GRANTED,
	TINY,
	ACROSS_PAGES,
	REMAPPED,
	LONG,
	ACROSS_ELEMENTS,
	FIRST_BUFFER,
	SPANS = FIRST_BUFFER + BUFFERS,
};

static const struct span {
	uint32_t offset;
	uint32_t length;
} spans[SPANS] = {
	[READ_ONLY] = {1001, 1500},
	[FOREIGN] = {3003, 1500},
	[DEREGISTERED] = {5000, 1500},
	[FRAIL] = {7001, 300},
	[TINY] = {7603, 37},
	[ACROSS_PAGES] = {8000, 1024},
	[REMAPPED] = {20003, 13000},
	[LONG] = {40000, 8192},
	[ACROSS_ELEMENTS] = {65536 - 1500, 3001},
	[FIRST_BUFFER] = {70000, 8},
	{70101, 33},
	{70400, 1024},
	{72003, 2501},
	{76000, 4096},
	{82001, 9001},
};

static const char *const kind_names[] = {"kernel-mapped", "ordinary"};

static struct arena {
	uint8_t *memory;
	uint32_t keys[SPANS];
	struct mroce_mr *frail;
	uint64_t writes;
} arenas[MEMORY_KINDS];

static struct mroce_context *owner;
static uint32_t excess_bytes;

static struct mroce_mr *grant(enum memory_kind kind, enum span_name name)
{
	struct mroce_mr_options options = {
		.size = sizeof(options),
		.access = name == READ_ONLY ? MROCE_ACCESS_REMOTE_READ : ALL_RIGHTS,
		.flags = name == REMAPPED && kind == ORDINARY ? MROCE_MR_REMAP : 0,
		.domain = name == FOREIGN,
	};
	struct mroce_mr *mr;

	options.access |= name == FRAIL ? MROCE_ACCESS_REMOTE_INVALIDATE : 0;
	must(mroce_mr_register(owner, arenas[kind].memory + spans[name].offset,
			       spans[name].length + excess_bytes, &options, &mr));
	arenas[kind].keys[name] = mroce_mr_key(mr);
	return mr;
}

static void fill(enum memory_kind kind)
{
	struct arena *arena = &arenas[kind];
	uint32_t start = spans[FIRST_BUFFER].offset;
	struct mroce_mr *mr;

	memset(arena->memory, GUARD, ARENA_BYTES);
	for (enum span_name name = 0; name < FIRST_BUFFER; name++) {
		mr = grant(kind, name);
		if (name == DEREGISTERED)
			must(mroce_mr_deregister(mr));
		else if (name == FRAIL)
			arena->frail = mr;
	}
	must(mroce_mr_register(owner, arena->memory + start, ARENA_BYTES - start, NULL, &mr));
	for (enum span_name name = FIRST_BUFFER; name < SPANS; name++)
		arena->keys[name] = mroce_mr_key(mr);
}

/* The context has no memory yet, so the mapped arena starts an element. */
void arenas_open(struct mroce_context *context, uint32_t excess)
{
	owner = context;
	excess_bytes = excess;
	must(mroce_memory_alloc(context, ARENA_BYTES, (void **)&arenas[MAPPED].memory));
	arenas[ORDINARY].memory =
		mmap(NULL, ARENA_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (arenas[ORDINARY].memory == MAP_FAILED)
		err(1, "cannot map memory");
	fill(MAPPED);
	fill(ORDINARY);
}

static struct mroce_buffer describe(enum memory_kind kind, uint32_t name)
{
	return (struct mroce_buffer){arenas[kind].memory + spans[name].offset, spans[name].length,
				     arenas[kind].keys[name]};
}

struct mroce_buffer arena_draw_range(enum memory_kind kind, bool is_granted)
{
	if (is_granted)
		return describe(kind, FIRST_GRANTED + draw(FIRST_BUFFER - FIRST_GRANTED));
	if (!one_in(4))
		return describe(kind, draw(FIRST_GRANTED));

	/* The guards after a buffer, whose region has no remote rights. */
	struct mroce_buffer buffer = arena_buffer(kind, draw(BUFFERS));

	buffer.address = (uint8_t *)buffer.address + buffer.length;
	buffer.length = 64;
	return buffer;
}

struct mroce_buffer arena_buffer(enum memory_kind kind, uint32_t number)
{
	return describe(kind, FIRST_BUFFER + number % BUFFERS);
}

uint32_t arena_frail_key(enum memory_kind kind)
{
	return arenas[kind].keys[FRAIL];
}

void arena_renew_frail_key(enum memory_kind kind)
{
	must(mroce_mr_deregister(arenas[kind].frail));
	arenas[kind].frail = grant(kind, FRAIL);
}

static bool is_all_guard(const uint8_t *bytes, size_t length)
{
	return bytes[0] == GUARD && !memcmp(bytes, bytes + 1, length - 1);
}

static void check_guards(enum memory_kind kind, uint32_t from, uint32_t to)
{
	const uint8_t *memory = arenas[kind].memory;
	uint32_t at = from;

	if (is_all_guard(memory + from, to - from))
		return;
	while (at < to - 1 && memory[at] == GUARD)
		at++;
	errx(1, "byte %u of the %s memory was written; the guards there are bytes %u to %u", at,
	     kind_names[kind], from, to - 1);
}

static void check(enum memory_kind kind)
{
	struct arena *arena = &arenas[kind];
	uint32_t end = 0;

	for (const struct span *span = &spans[FIRST_GRANTED]; span < spans + SPANS; span++) {
		check_guards(kind, end, span->offset);
		end = span->offset + span->length;
		if (is_all_guard(arena->memory + span->offset, span->length))
			continue;
		arena->writes++;
		memset(arena->memory + span->offset, GUARD, span->length);
	}
	check_guards(kind, end, ARENA_BYTES);
}

void arenas_check(void)
{
	check(MAPPED);
	check(ORDINARY);
}

uint64_t arena_writes(enum memory_kind kind)
{
	return arenas[kind].writes;
}
