#include "atomics.h"

#include <inttypes.h>

#include "draw.h"
#include "model.h"
#include "scratch.h"

#define MARK_BITS 2

static uint64_t value_of(const struct word *word)
{
	return *(const uint64_t *)word->buffer->bytes;
}

static struct word *create_word(struct app *app)
{
	struct word *word = scratch_alloc(sizeof(*word));

	word->buffer = buffer_create(&app->client.memory, MRC_ATOMIC_BYTES, 1);
	word->seen = word->initial = draw_bits() << MARK_BITS * WORD_MAX_ATOMICS;
	buffer_fill(word->buffer, (const uint8_t *)&word->initial);
	return word;
}

struct buffer *atomics_assign(struct operation *atomic, struct app *app)
{
	if (!app->word || app->word->count == WORD_MAX_ATOMICS)
		app->word = create_word(app);

	struct word *word = atomic->fault == FAULT_REMOTE ? create_word(app) : app->word;

	atomic->word = word;
	atomic->mark = (uint64_t)1 << MARK_BITS * word->count;
	if (atomic->opcode == MROCE_OP_COMPARE_SWAP)
		atomic->compare = value_of(word);
	word->atomics[word->count++] = atomic;
	if (!word->open++)
		LIST_INSERT_HEAD(&app->open_words, word, link);
	return word->buffer;
}

static void observe(struct word *word)
{
	uint64_t value = value_of(word);
	uint64_t changes = value ^ word->seen;

	for (uint32_t i = 0; i < word->count && changes; i++) {
		struct operation *atomic = word->atomics[i];

		if (!(changes & atomic->mark))
			continue;
		EXPECT(atomic, value & atomic->mark, "was executed twice, or undone");
		EXPECT(atomic, !atomic->is_complete || atomic->status,
		       "was executed after its completion");
		model_expect_turn(atomic);
		changes &= ~atomic->mark;
	}
	CHECK(!changes, "a word went from %#" PRIx64 " to %#" PRIx64 ", as no atomic has it",
	      word->seen, value);
	word->seen = value;
}

void atomics_observe(struct app *app)
{
	struct word *word;

	LIST_FOREACH(word, &app->open_words, link)
		observe(word);
}

bool atomics_may_have_run(const struct operation *atomic)
{
	uint64_t value = value_of(atomic->word);

	return value & atomic->mark ||
	       (atomic->opcode == MROCE_OP_COMPARE_SWAP && value != atomic->compare);
}

/* The values that a word takes only ever gain marks, so of any two, one has all of the other's. */
static void check_history(const struct operation *atomic, bool has_changed)
{
	const struct word *word = atomic->word;
	uint64_t before = atomic->original;
	uint64_t after = has_changed ? before | atomic->mark : before;

	for (uint32_t i = 0; i < word->count; i++) {
		const struct operation *other = word->atomics[i];

		if (!other->is_complete || other->status)
			continue;
		EXPECT(atomic, !(other->original & ~before) || !(after & ~other->original),
		       "returned a value that fits no order of the word's atomics");
		EXPECT(atomic,
		       other->original != before || !has_changed || !(word->seen & other->mark),
		       "changed the same value as another atomic");
	}
}

void atomics_check_result(struct operation *atomic)
{
	struct word *word = atomic->word;

	buffer_read(atomic->local, (uint8_t *)&atomic->original);

	uint64_t original = atomic->original;
	bool has_changed = atomic->opcode == MROCE_OP_FETCH_ADD || original == atomic->compare;

	model_expect_turn(atomic);
	EXPECT(atomic,
	       !(original & (~word->seen | atomic->mark)) && !(word->initial & ~original) &&
		       !(atomic->compare & ~original),
	       "returned a value that it cannot have found");
	EXPECT(atomic, has_changed == ((word->seen & atomic->mark) != 0),
	       "did not do to the word what its result says");
	check_history(atomic, has_changed);
	totals->swaps += has_changed && atomic->opcode == MROCE_OP_COMPARE_SWAP;
	if (!--word->open)
		LIST_REMOVE(word, link);
}

void atomics_check_word(const struct operation *atomic)
{
	observe(atomic->word);
}
