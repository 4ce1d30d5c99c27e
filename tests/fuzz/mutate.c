/*
 * Mutations that keep a script's words whole. A clause is a word that starts a message or an
 * operation, with the arguments that follow it.
 */
#include <ctype.h>
#include <inttypes.h>

#include "tests/fuzz/fuzz.h"

enum {
	TRIES = 16,
};

/* Bytes @from up to @to of some text. */
struct span {
	size_t from, to;
};

struct draft {
	uint8_t *data;
	size_t len, max;
};

static bool starts_word(struct slice text, size_t at)
{
	return at == 0 || text.data[at - 1] == ' ';
}

static bool starts_clause(struct slice text, size_t at)
{
	return at == 0 ||
	       (starts_word(text, at) && (isalpha(text.data[at]) || text.data[at] == '.'));
}

/* A word or a clause, with the space that follows it. */
static struct span pick(struct slice text, bool (*starts)(struct slice, size_t), uint64_t *seed)
{
	struct span span = { 0, 0 };

	if (!text.len)
		return span;
	span.from = random_below(seed, text.len);
	for (span.to = span.from + 1; span.to < text.len && !starts(text, span.to);)
		span.to++;
	while (!starts(text, span.from))
		span.from--;
	return span;
}

static struct slice part(struct slice text, struct span span)
{
	return slice_make(text.data + span.from, span.to - span.from);
}

/* @words may lie in the draft. */
static size_t replace(struct draft draft, struct span span, struct slice words)
{
	struct text copy;
	size_t len = words.len;

	if (len >= sizeof(copy.s))
		return draft.len;
	memcpy(copy.s, words.data, len);
	if (len && copy.s[len - 1] != ' ')
		copy.s[len++] = ' ';
	if (draft.len - (span.to - span.from) + len > draft.max)
		return draft.len;
	memmove(draft.data + span.from + len, draft.data + span.to, draft.len - span.to);
	memcpy(draft.data + span.from, copy.s, len);
	return draft.len - (span.to - span.from) + len;
}

static uint64_t other_number(uint64_t old, bool wide, uint64_t *seed)
{
	uint64_t bit = UINT64_C(1) << random_below(seed, wide ? 64 : 32);

	switch (random_below(seed, 8)) {
	case 0:
		return old ^ bit;
	case 1:
		return old + random_below(seed, 9) - 4;
	case 2:
		return bit + random_below(seed, 3) - 1;
	case 3:
		return (wide ? UINT64_MAX : UINT32_MAX) - random_below(seed, 5);
	case 4:
		return random_next(seed) % bit;
	case 5:
		return random_below(seed, 80);
	default:
		return random_below(seed, 5);
	}
}

/* In a word such as "7", "7L", "*7" or "uid=7". */
static size_t change_number(struct draft draft, uint64_t *seed)
{
	struct slice all = slice_make(draft.data, draft.len);

	for (int i = 0; i < TRIES; i++) {
		struct span span = pick(all, starts_word, seed);
		struct text word =
			text("%.*s", (int)MIN(span.to - span.from, 64), all.data + span.from);
		char *digits = strrchr(word.s, '='), *end;
		uint64_t value;

		digits = digits ? digits + 1 : word.s + (word.s[0] == '*');
		value = strtoumax(digits, &end, 0);
		if (end == digits)
			continue;
		value = other_number(value, *end == 'L', seed);
		word = text("%.*s%" PRIu64 "%s", (int)(digits - word.s), word.s,
			    *end == 'L' ? value : (uint32_t)value, end);
		return replace(draft, span, slice_from_string(word.s));
	}
	return draft.len;
}

static int kind_of(uint8_t first)
{
	return isalpha(first) ? 'a' : isdigit(first) ? '0' : first == '*' ? '"' : first;
}

/* Another handle for a handle, another string for a string. */
static size_t swap_word(struct draft draft, struct slice donor, uint64_t *seed)
{
	struct span span = pick(slice_make(draft.data, draft.len), starts_word, seed);
	struct slice word;
	int tries = TRIES;

	do
		word = part(donor, pick(donor, starts_word, seed));
	while (tries-- && word.len && kind_of(word.data[0]) != kind_of(draft.data[span.from]));
	return replace(draft, span, word);
}

size_t mutate_graft(uint8_t *data, size_t len, size_t max, struct slice donor, uint64_t *seed)
{
	struct span at = pick(slice_make(data, len), starts_clause, seed);
	struct span taken = pick(donor, starts_clause, seed),
		    more = pick(donor, starts_clause, seed);

	if (random_below(seed, 3) == 0)
		taken = (struct span){ MIN(taken.from, more.from), MAX(taken.to, more.to) };
	if (random_below(seed, 4))
		at.from = at.to = len && data[at.to - 1] == ' ' ? at.to : at.from;
	return replace((struct draft){ data, len, max }, at, part(donor, taken));
}

size_t mutate_words(uint8_t *data, size_t len, size_t max, struct slice donor, uint64_t *seed)
{
	struct slice all = slice_make(data, len), nothing = slice_make("", 0);
	struct span word = pick(all, starts_word, seed);
	struct draft draft = { data, len, max };

	switch (len ? random_below(seed, 16) : 0) {
	case 0 ... 2:
		return mutate_graft(data, len, max, donor, seed);
	case 3:
		return mutate_graft(data, len, max, all, seed);
	case 4 ... 5:
		return replace(draft, pick(all, starts_clause, seed), nothing);
	case 6:
		return replace(draft, word, nothing);
	case 7:
		return replace(draft, (struct span){ word.from, word.from },
			       part(donor, pick(donor, starts_word, seed)));
	case 8 ... 10:
		return swap_word(draft, donor, seed);
	default:
		return change_number(draft, seed);
	}
}
