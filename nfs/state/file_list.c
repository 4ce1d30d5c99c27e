/* A list is stored as its holdings, one after another. */
#include "nfs/state/file_list.h"

#include "nfs/base/settings.h"
#include "nfs/state/records.h"

enum {
	MAX_IDLE_S = 10,       /* An entry outlasts its last use by half of this, or up to all. */
	ENTRIES_PER_SCOPE = 8, /* that are added between two sweeps, before they are made wider */
	MAX_USED = 128,	       /* Past this many entries in use, the next covers everything. */
	MAX_ENTRIES = 2048,    /* in a list that is loaded */
	PROMPT_REVIEWS = 64,   /* Any later reclaims are reviewed together, by the sweep. */
	NOT_AWAITED = UINT16_MAX,
};

struct entry {
	struct holding holding;
	uint16_t awaited_as; /* its index for grace_note_reclaimed() */
	bool stable;
	bool used;   /* since the last sweep */
	bool needed; /* A request has had to wait for it. */
};

struct file_list {
	struct entry *entries;
	size_t count;
	list_holdings_fn *list_holdings;
	void *owner;

	int64_t swept_at;
	unsigned int added; /* since then */
	bool settled;	    /* That sweep kept no entry merely because it had been used. */

	struct grace_client *awaited;
	bool has_opens;
	unsigned int reclaims, reviewed;

	struct record_list_name name;
};

#define ENTRY_FOREACH(entry, list)                                                                \
	for (struct entry * (entry) = (list)->entries; (entry) < (list)->entries + (list)->count; \
	     (entry)++)

static bool is_awaited(const struct entry *entry)
{
	return entry->awaited_as != NOT_AWAITED;
}

static bool make_room(struct file_list *list, size_t more)
{
	struct entry *entries =
		reallocarray(list->entries, list->count + more + 1, sizeof(*entries));

	if (entries)
		list->entries = entries;
	return entries;
}

static struct entry *append(struct file_list *list, struct holding holding)
{
	list->entries[list->count] = (struct entry){ holding, .awaited_as = NOT_AWAITED };
	return &list->entries[list->count++];
}

struct file_list *file_list_new(const char *record)
{
	struct file_list *list = calloc(1, sizeof(*list));

	if (!list || !make_room(list, 0)) {
		free(list);
		return NULL;
	}
	list->name = records_list_name(record);
	return list;
}

void file_list_set_owner(struct file_list *list, list_holdings_fn *list_holdings, void *owner)
{
	list->list_holdings = list_holdings;
	list->owner = owner;
}

void file_list_free(struct file_list *list)
{
	if (!list)
		return;
	records_remove(list->name.text, NULL);
	file_list_finish(list);
	free(list->entries);
	free(list);
}

/* Returns as records_put() does if it is to @commit, and otherwise as records_stage(). */
static int store(struct file_list *list, bool commit, struct waiter *waiter)
{
	size_t size = list->count * HOLDING_XDR_SIZE;
	struct xdr_out out = xdr_out_make(malloc(size + 1), size);
	int err;

	if (!out.base)
		return -ENOMEM;
	ENTRY_FOREACH(entry, list)
		holding_put(&out, &entry->holding);
	err = commit ? records_put(list->name.text, xdr_written(&out), waiter)
		     : records_stage(list->name.text, xdr_written(&out));
	free(out.base);
	if (err)
		return err;
	ENTRY_FOREACH(entry, list)
		entry->stable = true;
	return 0;
}

int file_list_stage(struct file_list *list)
{
	int err = store(list, false, NULL);

	return err == -EAGAIN ? 0 : err;
}

static bool is_about(const struct entry *entry, const struct holding *holding)
{
	return entry->holding.kind == holding->kind && holding_covers(&entry->holding, holding);
}

/* An entry with a digest admits only the one lock that it stands for. */
static bool admits(const struct entry *entry, const struct holding *holding)
{
	return is_about(entry, holding) &&
	       (!entry->holding.digest || entry->holding.digest == holding->digest);
}

static struct entry *find_narrowest(struct file_list *list, const struct holding *holding,
				    bool only_stable)
{
	struct entry *best = NULL;

	ENTRY_FOREACH(entry, list) {
		if (admits(entry, holding) && entry->stable >= only_stable &&
		    (!best || entry->holding.scope < best->holding.scope))
			best = entry;
	}
	return best;
}

/* An open does not wait for a delegation's entry, so that should serve the files to come too. */
static enum held_scope scope_for(const struct file_list *list, enum held_kind kind)
{
	return MIN(!!(kind & HELD_DELEGATIONS) + list->added / ENTRIES_PER_SCOPE, SCOPE_EVERYTHING);
}

/* Only an entry for a file's first lock can have a digest. NULL if memory is out. */
static struct entry *add_entry(struct file_list *list, struct holding holding)
{
	size_t used = 0;
	bool first = true;

	ENTRY_FOREACH(entry, list) {
		used += entry->used;
		first &= !is_about(entry, &holding);
	}
	holding = holding_widen(holding,
				used < MAX_USED ? scope_for(list, holding.kind) : SCOPE_EVERYTHING);
	if (!first || holding.scope != SCOPE_FILE)
		holding.digest = 0;
	list->added = used < MAX_USED ? list->added + 1 : SCOPES * ENTRIES_PER_SCOPE;
	return make_room(list, 1) ? append(list, holding) : NULL;
}

/*
 * Finds or adds the entry that should cover @holding, even if a wider one does for now: the wide
 * one then falls out of use. Returns the stable entry that covers it, or NULL.
 */
static struct entry *use_entries(struct file_list *list, const struct holding *holding)
{
	struct entry *entry = find_narrowest(list, holding, false);

	if (!entry || entry->holding.scope > scope_for(list, holding->kind)) {
		store(list, false, NULL); /* to learn what has become stable */
		entry = add_entry(list, *holding);
	}
	if (entry)
		entry->used = true;
	if (!entry || !entry->stable)
		entry = find_narrowest(list, holding, true);
	if (entry)
		entry->used = true;
	return entry;
}

bool file_list_has(struct file_list *list, struct holding holding)
{
	return list && find_narrowest(list, &holding, true) && use_entries(list, &holding);
}

void file_list_plan(struct file_list *list, struct holding holding)
{
	use_entries(list, &holding);
}

int file_list_add(struct file_list *list, struct holding holding, struct waiter *waiter)
{
	struct entry *entry;

	if (use_entries(list, &holding))
		return 0;
	entry = find_narrowest(list, &holding, false);
	if (!entry)
		return -ENOMEM;
	entry->needed = true;
	return store(list, true, waiter);
}

int file_list_queue(struct file_list *list, struct holding holding, struct waiter *waiter)
{
	ENTRY_FOREACH(entry, list) {
		if (entry->needed && !entry->stable && is_about(entry, &holding))
			return store(list, true, waiter) == -EPARKED ? -EPARKED : 0;
	}
	return 0;
}

/* State of a kind that has no entry can only have been reclaimed under a delegation. */
static struct holdings holdings_now(const struct file_list *list)
{
	struct holdings holdings = { 0 };

	ENTRY_FOREACH(entry, list)
		holdings.wanted |= entry->holding.kind;
	if (holdings.wanted & HELD_DELEGATIONS)
		holdings.wanted |= HELD_LOCKS | HELD_SHARES;
	if (list->owner)
		list->list_holdings(list->owner, &holdings);
	return holdings;
}

/* An entry that is awaited will cover the rest of what it stands for, too. */
static bool is_spoken_for(const struct file_list *list, const struct holding *holding)
{
	ENTRY_FOREACH(entry, list) {
		if (is_awaited(entry) ? is_about(entry, holding) : admits(entry, holding))
			return true;
	}
	return false;
}

static bool is_exactly_held(const struct holdings *held, const struct entry *entry)
{
	for (size_t i = 0; i < held->count; i++) {
		const struct holding *item = &held->items[i];

		if (item->scope == entry->holding.scope && item->digest == entry->holding.digest &&
		    is_about(entry, item))
			return true;
	}
	return false;
}

/* Replaces the idle entries by what is held. With @give_up, the awaited ones too. */
static int settle(struct file_list *list, bool give_up)
{
	struct holdings held = holdings_now(list);
	size_t kept = 0;

	holdings_condense(&held);
	if (held.incomplete || !make_room(list, held.count)) {
		free(held.items);
		return -ENOMEM;
	}
	list->settled = true;
	ENTRY_FOREACH(entry, list) {
		if (is_awaited(entry) ? give_up : !entry->used && !is_exactly_held(&held, entry))
			continue;
		list->settled &= !entry->used && !is_awaited(entry);
		entry->used = false;
		list->entries[kept++] = *entry;
	}
	list->count = kept;
	for (size_t i = 0; i < held.count; i++)
		if (!is_spoken_for(list, &held.items[i]))
			append(list, held.items[i]);
	free(held.items);
	list->added = 0;
	list->swept_at = clock_ms();
	return store(list, true, NULL);
}

static void review_reclaims(struct file_list *list)
{
	struct holdings held;
	bool all_back = true;

	if (!grace_allows_reclaim())
		return;
	held = holdings_now(list);
	ENTRY_FOREACH(entry, list) {
		if (is_awaited(entry) && holdings_match(&held, &entry->holding)) {
			grace_note_reclaimed(list->awaited, entry->awaited_as);
			entry->awaited_as = NOT_AWAITED;
		}
		all_back &= !is_awaited(entry);
	}
	free(held.items);
	list->reviewed = list->reclaims;
	if (all_back && !list->has_opens)
		file_list_finish(list);
}

static bool is_due(const struct file_list *list, int64_t active_at)
{
	int64_t period_ms = MIN(nfs_settings.lease_s, MAX_IDLE_S) * INT64_C(500);

	/* All lists are due in the same second, so that they share their commits. */
	if (clock_ms() / period_ms == list->swept_at / period_ms)
		return false;
	return !list->settled || active_at >= list->swept_at;
}

void file_list_sweep(struct file_list *list, int64_t active_at)
{
	if (!list)
		return;
	if (list->awaited && list->reviewed != list->reclaims)
		review_reclaims(list);
	if (list->count && is_due(list, active_at))
		settle(list, false);
}

bool file_list_is_awaited(const struct file_list *list)
{
	return list && list->awaited;
}

bool file_list_allows_reclaim(const struct file_list *list, const struct fs_node *node,
			      unsigned int kinds)
{
	struct holding file = holding_of(node, 0, 0);

	if (!file_list_is_awaited(list) || !grace_allows_reclaim())
		return false;
	ENTRY_FOREACH(entry, list) {
		if (is_awaited(entry) && entry->holding.kind & kinds &&
		    holding_covers(&entry->holding, &file))
			return true;
	}
	return false;
}

void file_list_note_reclaim(struct file_list *list)
{
	if (file_list_is_awaited(list) && ++list->reclaims <= PROMPT_REVIEWS)
		review_reclaims(list);
}

void file_list_note_return(struct file_list *list)
{
	if (list->awaited)
		grace_note_return(list->awaited);
}

void file_list_finish(struct file_list *list)
{
	if (!list->awaited)
		return;
	ENTRY_FOREACH(entry, list)
		entry->awaited_as = NOT_AWAITED;
	grace_release(list->awaited);
	list->awaited = NULL;
}

bool file_list_give_up(struct file_list *list)
{
	bool any = false;

	if (!list->awaited)
		return true;
	ENTRY_FOREACH(entry, list)
		any |= is_awaited(entry);
	if (any ? settle(list, true) : store(list, true, NULL))
		return false;
	file_list_finish(list);
	return true;
}

/* A list that is missing, or that only a later release can read, says nothing. */
static int read_entries(struct file_list *list)
{
	uint8_t *body = NULL;
	ssize_t len = records_get(list->name.text, &body);
	struct xdr_in in = xdr_in_make(slice_make(body ?: (uint8_t *)"", (size_t)MAX(len, 0)));

	if (len == -ENOMEM ||
	    !make_room(list, MIN(xdr_left(&in) / HOLDING_XDR_SIZE, MAX_ENTRIES) + 2)) {
		free(body);
		return -ENOMEM;
	}
	while (xdr_left(&in) > 0 && !in.bad && list->count < MAX_ENTRIES)
		append(list, holding_get(&in))->stable = true;
	if (len < 0 || in.bad || xdr_left(&in) > 0) {
		list->count = 0;
		append(list, holding_of(NULL, HELD_LOCKS, 0));
		append(list, holding_of(NULL, HELD_SHARES, 0));
	}
	free(body);
	return 0;
}

static int await_entries(struct file_list *list, const struct grace_identity *identity)
{
	struct holding *holdings = calloc(list->count + 1, sizeof(*holdings));

	if (!holdings)
		return -ENOMEM;
	for (size_t i = 0; i < list->count; i++) {
		holdings[i] = list->entries[i].holding;
		list->entries[i].awaited_as = (uint16_t)i;
	}
	list->awaited = grace_await(identity, holdings, list->count);
	free(holdings);
	return list->awaited ? 0 : -ENOMEM;
}

struct file_list *file_list_load(const char *record, const struct grace_identity *identity)
{
	struct file_list *list = file_list_new(record);
	int err = list ? read_entries(list) : -ENOMEM;

	if (!err) {
		list->has_opens = identity->protocol != GRACE_NLM;
		if (list->count || list->has_opens)
			err = await_entries(list, identity);
	}
	if (!err || !list)
		return list;
	free(list->entries);
	free(list);
	return NULL;
}

void file_list_save(struct snapshot_out *out, const struct file_list *list)
{
	xdr_put_bool(&out->xdr, list);
	if (!list)
		return;
	xdr_put_bool(&out->xdr, list->has_opens);
	xdr_put_bool(&out->xdr, list->awaited);
	if (list->awaited)
		grace_client_save(out, list->awaited);
	xdr_put_u32(&out->xdr, (uint32_t)list->count);
	ENTRY_FOREACH(entry, list) {
		holding_put(&out->xdr, &entry->holding);
		xdr_put_u32(&out->xdr, entry->awaited_as);
		xdr_put_bool(&out->xdr, entry->stable);
		xdr_put_bool(&out->xdr, entry->used);
	}
}

int file_list_restore(struct snapshot_in *in, const char *record, struct file_list **result)
{
	struct file_list *list;
	size_t count;

	if (!xdr_get_bool(&in->xdr))
		return 0;
	list = *result = file_list_new(record);
	if (!list)
		return -ENOMEM;
	list->has_opens = xdr_get_bool(&in->xdr);
	if (xdr_get_bool(&in->xdr) && !(list->awaited = grace_client_restore(in)))
		return -ENOMEM;
	count = xdr_get_bounded(&in->xdr, 2 * MAX_ENTRIES);
	if (!make_room(list, count))
		return -ENOMEM;
	while (list->count < count) {
		struct entry *entry = append(list, holding_get(&in->xdr));

		entry->awaited_as = (uint16_t)xdr_get_bounded(&in->xdr, NOT_AWAITED);
		entry->stable = xdr_get_bool(&in->xdr);
		entry->used = xdr_get_bool(&in->xdr);
	}
	list->swept_at = clock_ms();
	list->reclaims = 1; /* The last ones may not have been reviewed. */
	return 0;
}
