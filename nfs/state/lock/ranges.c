#include "nfs/state/lock/ranges.h"

#include <stdlib.h>

/* The index of the first range that ends at or after @offset. */
static size_t first_reaching(const struct ranges *ranges, uint64_t offset)
{
	size_t low = 0, high = ranges->count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (ranges->items[middle].last < offset)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

const struct lock_range *ranges_conflict(const struct ranges *ranges,
					 const struct lock_range *wanted)
{
	for (size_t i = first_reaching(ranges, wanted->first);
	     i < ranges->count && ranges->items[i].first <= wanted->last; i++) {
		if (wanted->exclusive || ranges->items[i].exclusive)
			return &ranges->items[i];
	}
	return NULL;
}

/* The index after the last range, from @at on, that starts at or before @offset. */
static size_t end_by(const struct ranges *ranges, size_t at, uint64_t offset)
{
	while (at < ranges->count && ranges->items[at].first <= offset)
		at++;
	return at;
}

int ranges_copy(const struct ranges *ranges, const struct lock_range *within,
		struct lock_range **copy, size_t *count)
{
	size_t at = first_reaching(ranges, within->first);

	*count = end_by(ranges, at, within->last) - at;
	*copy = *count ? calloc(*count, sizeof(**copy)) : NULL;
	if (*count && !*copy)
		return -ENOMEM;
	for (size_t i = 0; i < *count; i++) {
		const struct lock_range *item = &ranges->items[at + i];

		(*copy)[i] = (struct lock_range){ MAX(item->first, within->first),
						  MIN(item->last, within->last), item->exclusive };
	}
	return 0;
}

static void append(struct ranges_edit *edit, uint64_t first, uint64_t last, bool exclusive)
{
	struct lock_range *previous = edit->added ? &edit->items[edit->added - 1] : NULL;

	if (previous && previous->exclusive == exclusive && previous->last + 1 == first)
		previous->last = last;
	else
		edit->items[edit->added++] = (struct lock_range){ first, last, exclusive };
}

static int reserve(struct ranges *ranges, size_t count)
{
	struct lock_range *items;

	if (count <= ranges->capacity)
		return 0;
	items = reallocarray(ranges->items, 2 * count, sizeof(*items));
	if (!items)
		return -ENOMEM;
	ranges->items = items;
	ranges->capacity = 2 * count;
	return 0;
}

int ranges_plan(struct ranges *ranges, const struct lock_range *range, bool held,
		struct ranges_edit *edit)
{
	/* Neighbors that only touch @range are rewritten too, so that they can merge with it. */
	uint64_t before = range->first - (range->first > 0);
	uint64_t after = range->last + (range->last < UINT64_MAX);
	size_t at = first_reaching(ranges, before), end = end_by(ranges, at, after);
	const struct lock_range *items = ranges->items;

	*edit = (struct ranges_edit){ .at = at, .removed = end - at };

	if (end > at && items[at].first < range->first)
		append(edit, items[at].first, before, items[at].exclusive);
	if (held)
		append(edit, range->first, range->last, range->exclusive);
	if (end > at && items[end - 1].last > range->last)
		append(edit, after, items[end - 1].last, items[end - 1].exclusive);
	return reserve(ranges, ranges->count - edit->removed + edit->added);
}

void ranges_apply(struct ranges *ranges, const struct ranges_edit *edit)
{
	struct lock_range *at;

	if (!edit->removed && !edit->added)
		return;
	at = ranges->items + edit->at;
	memmove(at + edit->added, at + edit->removed,
		(ranges->count - edit->at - edit->removed) * sizeof(*at));
	memcpy(at, edit->items, edit->added * sizeof(*at));
	ranges->count = ranges->count - edit->removed + edit->added;
}

void ranges_clear(struct ranges *ranges)
{
	free(ranges->items);
	*ranges = (struct ranges){ 0 };
}
