#include "nfs/state/holdings.h"

#include <xxhash.h>

#include "nfs/state/shares.h"

/* The bits in which the inode numbers of one holding differ. */
static const uint64_t spans[SCOPES] = {
	[SCOPE_1K_INODES] = (1 << 10) - 1,
	[SCOPE_1M_INODES] = (1 << 20) - 1,
	[SCOPE_EVERYTHING] = UINT64_MAX,
};

unsigned int held_against_lock(bool exclusive)
{
	return HELD_LOCKS | (exclusive ? HELD_DELEGATIONS : HELD_WRITE_DELEGATION);
}

unsigned int held_against_open(uint32_t access, uint32_t deny)
{
	return HELD_SHARES |
	       (access & SHARE_WRITE || deny ? HELD_DELEGATIONS : HELD_WRITE_DELEGATION);
}

unsigned int held_behind_lock(bool exclusive)
{
	return HELD_LOCKS | (exclusive ? HELD_WRITE_DELEGATION : HELD_DELEGATIONS);
}

uint64_t held_hash(struct slice bytes, uint64_t salt)
{
	static _Atomic uint64_t seed;

	if (unlikely(!seed))
		seed = fs_stable_hash(slice_from_string("held"), slice_from_string(""));
	return XXH3_64bits_withSeed(bytes.data, bytes.len, seed + salt);
}

uint64_t held_digest(const struct fs_node *node, uint64_t owner, uint64_t first, uint64_t last)
{
	const uint64_t parts[] = { fs_info(node)->fsid, fs_info(node)->id.ino, owner, first, last };

	return held_hash(slice_make(parts, sizeof(parts)), 0) ?: 1;
}

struct holding holding_of(const struct fs_node *node, enum held_kind kind, uint64_t digest)
{
	if (!node)
		return (struct holding){ .kind = kind, .scope = SCOPE_EVERYTHING };
	return (struct holding){ kind, SCOPE_FILE, fs_info(node)->volume, fs_info(node)->id.ino,
				 digest };
}

struct holding holding_widen(struct holding holding, enum held_scope scope)
{
	holding.scope = MAX(holding.scope, scope);
	holding.first &= ~spans[holding.scope];
	if (holding.scope == SCOPE_EVERYTHING)
		holding.volume = 0;
	return holding;
}

uint64_t holding_last(const struct holding *holding)
{
	return holding->first | spans[holding->scope];
}

bool holding_covers(const struct holding *wide, const struct holding *narrow)
{
	return wide->first == (narrow->first & ~spans[wide->scope]) &&
	       wide->scope >= narrow->scope && (!wide->volume || wide->volume == narrow->volume);
}

void holding_put(struct xdr_out *out, const struct holding *holding)
{
	xdr_put_u32(out, holding->kind);
	xdr_put_u32(out, holding->scope);
	xdr_put_u32(out, holding->volume);
	xdr_put_u64(out, holding->first);
	xdr_put_u64(out, holding->digest);
}

struct holding holding_get(struct xdr_in *in)
{
	struct holding holding;

	holding.kind = xdr_get_bounded(in, HELD_WRITE_DELEGATION);
	holding.scope = xdr_get_bounded(in, SCOPE_EVERYTHING);
	holding.volume = xdr_get_u32(in);
	holding.first = xdr_get_u64(in);
	holding.digest = xdr_get_u64(in);
	if (__builtin_popcount(holding.kind) != 1)
		xdr_fail(in);
	return holding_widen(holding, holding.scope);
}

void holdings_add(struct holdings *holdings, const struct fs_node *node, enum held_kind kind,
		  uint64_t digest)
{
	if (holdings->count == holdings->capacity) {
		size_t capacity = 2 * holdings->capacity + 16;
		struct holding *items = reallocarray(holdings->items, capacity, sizeof(*items));

		if (!items) {
			holdings->incomplete = true;
			return;
		}
		holdings->items = items;
		holdings->capacity = capacity;
	}
	holdings->items[holdings->count++] = holding_of(node, kind, digest);
}

static int compare(const void *left, const void *right)
{
	const struct holding *a = left, *b = right;

	if (a->kind != b->kind)
		return a->kind < b->kind ? -1 : 1;
	if (a->volume != b->volume)
		return a->volume < b->volume ? -1 : 1;
	return (a->first > b->first) - (a->first < b->first);
}

/* Widens @count sorted holdings of one kind, and returns how many are left once merged. */
static size_t merge(struct holding *items, size_t count, enum held_scope scope)
{
	size_t merged = 0;

	for (size_t i = 0; i < count; i++) {
		struct holding item = holding_widen(items[i], scope);
		struct holding *last = merged ? &items[merged - 1] : NULL;

		if (last && last->scope == item.scope && compare(last, &item) == 0)
			last->digest = last->digest && item.digest ? last->digest + item.digest : 0;
		else
			items[merged++] = item;
	}
	return merged;
}

void holdings_condense(struct holdings *holdings)
{
	struct holding *items = holdings->items;
	size_t kept = 0;

	if (!items)
		return;
	qsort(items, holdings->count, sizeof(*items), compare);
	for (size_t start = 0, end = 0; start < holdings->count; start = end) {
		enum held_scope scope = SCOPE_FILE;
		size_t count;

		while (end < holdings->count && items[end].kind == items[start].kind)
			end++;
		count = end - start;
		do
			count = merge(items + start, count, scope++);
		while (count > MAX_HOLDINGS_OF_KIND);
		memmove(items + kept, items + start, count * sizeof(*items));
		kept += count;
	}
	holdings->count = kept;
}

bool holdings_match(const struct holdings *holdings, const struct holding *recorded)
{
	uint64_t digest = 0;

	for (size_t i = 0; i < holdings->count; i++) {
		const struct holding *item = &holdings->items[i];

		if (item->kind == recorded->kind && holding_covers(recorded, item))
			digest += item->digest;
	}
	return digest && digest == recorded->digest;
}
