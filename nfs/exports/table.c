/*
 * From a draft to a table: the checks that need to see several lines at once, and the order of
 * precedence. Everything is done by sorting, so that large tables cost n log n.
 */
#include <search.h>
#include <stdlib.h>

#include "nfs/exports/draft.h"

/* The draft's entries for one path. */
struct group {
	struct draft_entry *begin, *end;
	bool refused, was_closed, published;
};

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

static int by_path_then_precedence(const void *left, const void *right)
{
	const struct draft_entry *a = left, *b = right;

	return strcmp(a->path.real, b->path.real)
		       ?: ORDER(client_rank(&a->entry), client_rank(&b->entry))
				  ?: ORDER(a->position, b->position);
}

static int by_string(const void *left, const void *right)
{
	return strcmp(*(char *const *)left, *(char *const *)right);
}

static void refuse(struct draft *draft, struct group *group)
{
	group->refused = true;
	draft->table->refused++;
}

/* A client that the bad subnet meant to restrict would fall through to any entry but a host's. */
static void judge_faults(struct draft *draft, struct group *group)
{
	bool bad_subnet = false, wide = false;

	for (const struct draft_entry *each = group->begin; each < group->end; each++) {
		group->refused |= each->state == DRAFT_REFUSED;
		group->was_closed |= each->state == DRAFT_CLOSED;
		bad_subnet |= each->state == DRAFT_BAD_SUBNET;
		wide |= each->state == DRAFT_GOOD && client_rank(&each->entry) != EXPORT_ADDRESS;
	}
	if (bad_subnet && wide)
		refuse(draft, group);
	else if (bad_subnet)
		draft->table->warnings++;
}

/* A client, in a form that is the same for every way to write it. */
struct identity {
	const struct export_entry *first;
	char key[];
};

static int by_key(const void *left, const void *right)
{
	return strcasecmp(((const struct identity *)left)->key,
			  ((const struct identity *)right)->key);
}

/* Returns the entry that had @key before @entry, or NULL. */
static const struct export_entry *claim(struct draft *draft, void **seen, const char *key,
					const struct export_entry *entry)
{
	size_t size = strlen(key) + 1;
	struct identity *identity = malloc(sizeof(*identity) + size), **found = NULL;

	if (identity) {
		identity->first = entry;
		memcpy(identity->key, key, size);
		found = tsearch(identity, seen, by_key);
	}
	if (found && *found == identity)
		return NULL;
	free(identity);
	draft->out_of_memory |= !found;
	return found && (*found)->first != entry ? (*found)->first : NULL;
}

/* Gives @entry its canonical name. It repeats another only if it adds no address. */
static const struct export_entry *claim_resolved(struct draft *draft, void **seen,
						 struct export_entry *entry)
{
	const struct export_entry *earlier = NULL;
	struct addrinfo *found;
	bool adds = false;

	if (draft_look_up(draft, entry->client, &found)) {
		draft_warn(draft, entry_origin(entry),
			   "cannot resolve %s; it admits nobody until it does", entry->client);
		return claim(draft, seen, entry->client, entry);
	}
	if (found->ai_canonname)
		entry->client = draft_keep(draft, found->ai_canonname);
	for (const struct addrinfo *each = found; each; each = each->ai_next) {
		union net_addr addr = addr_from(each->ai_addr);

		earlier = claim(draft, seen, addr_host(&addr).text, entry);
		adds |= !earlier;
	}
	freeaddrinfo(found);
	return adds ? NULL : earlier;
}

static const struct export_entry *claim_client(struct draft *draft, void **seen,
					       struct export_entry *entry)
{
	union net_addr addr;

	if (entry->kind == EXPORT_NAME && draft->resolve_hosts)
		return claim_resolved(draft, seen, entry);
	if (entry->kind == EXPORT_ADDRESS && addr_parse(entry->client, &addr))
		return claim(draft, seen, addr_host(&addr).text, entry);
	return claim(draft, seen, entry->client, entry);
}

static void drop_duplicates(struct draft *draft, struct group *group)
{
	void *seen = NULL;

	for (struct draft_entry *each = group->begin; each < group->end; each++) {
		const struct export_entry *first;

		if (each->state != DRAFT_GOOD)
			continue;
		first = claim_client(draft, &seen, &each->entry);
		if (first)
			each->state = DRAFT_DROPPED;
		if (!first || draft->merging)
			continue;
		draft_warn(draft, entry_origin(&each->entry),
			   "duplicate entry for %s on %s is ignored, and the one at %s:%u stays; "
			   "remove one",
			   each->entry.client, each->path.real, first->file, first->line);
		draft->table->warnings++;
	}
	tdestroy(seen, free);
}

/* An entry that has an fsid. */
struct fsid_use {
	struct group *group;
	const struct draft_entry *in;
};

static int by_fsid_then_order(const void *left, const void *right)
{
	const struct export_entry *a = &((const struct fsid_use *)left)->in->entry;
	const struct export_entry *b = &((const struct fsid_use *)right)->in->entry;

	return export_fsid_compare(&a->fsid, &b->fsid) ?: ORDER(a->order, b->order);
}

/* Whether the clients of @narrow come to @wide, and not to an entry of its path before it. */
static bool reaches(const struct fsid_use *narrow, const struct fsid_use *wide)
{
	if (!entry_covers(&wide->in->entry, &narrow->in->entry))
		return false;
	for (const struct draft_entry *each = wide->group->begin; each < wide->in; each++)
		if (each->state == DRAFT_GOOD && entry_covers(&each->entry, &narrow->in->entry))
			return false;
	return true;
}

/* The uses from @first up to @use have one fsid. */
static void check_fsid_use(struct draft *draft, const struct fsid_use *first,
			   const struct fsid_use *use)
{
	for (const struct fsid_use *owner = first; owner < use && !use->group->refused; owner++) {
		if (owner->group == use->group || !(reaches(owner, use) || reaches(use, owner)))
			continue;
		draft_error(draft, entry_origin(&use->in->entry),
			    "this fsid is taken by %s for %s, at %s:%u; give each of a client's "
			    "paths its own",
			    owner->in->path.real, owner->in->entry.client, owner->in->entry.file,
			    owner->in->entry.line);
		refuse(draft, use->group);
	}
}

/* An fsid belongs to a path for a client, so only one client's two paths can clash. */
static void refuse_fsid_clashes(struct draft *draft, struct group *groups, size_t ngroups)
{
	struct fsid_use *uses = calloc(draft->count, sizeof(*uses));
	bool on_two_paths = false;
	size_t count = 0;

	if (!uses) {
		draft->out_of_memory = true;
		return;
	}
	for (struct group *group = groups; group < groups + ngroups; group++)
		for (const struct draft_entry *each = group->begin; each < group->end; each++)
			if (each->state == DRAFT_GOOD && each->entry.fsid.len)
				uses[count++] = (struct fsid_use){ group, each };
	qsort(uses, count, sizeof(*uses), by_fsid_then_order);
	for (const struct fsid_use *first = uses, *use = uses; use < uses + count; use++) {
		if (export_fsid_compare(&first->in->entry.fsid, &use->in->entry.fsid) != 0) {
			first = use;
			on_two_paths = false;
		}
		on_two_paths |= use->group != first->group;
		if (on_two_paths)
			check_fsid_use(draft, first, use);
	}
	free(uses);
}

static struct export_fsid first_fsid(const struct export_config *exp)
{
	const struct export_entry *first = NULL;

	for (const struct export_entry *each = exp->entries; each < exp->entries + exp->nentries;
	     each++)
		if (each->fsid.len && (!first || each->order < first->order))
			first = each;
	return first ? first->fsid : (struct export_fsid){ 0 };
}

static void collect_aliases(struct draft *draft, const struct group *group,
			    struct export_config *exp)
{
	size_t count = 0;

	exp->aliases = draft_alloc(draft, (group->end - group->begin) * sizeof(*exp->aliases));
	if (!exp->aliases)
		return;
	for (const struct draft_entry *each = group->begin; each < group->end; each++)
		if (each->path.alias)
			exp->aliases[count++] = each->path.alias;
	qsort(exp->aliases, count, sizeof(*exp->aliases), by_string);
	for (size_t i = 0; i < count; i++)
		if (i == 0 || strcmp(exp->aliases[i], exp->aliases[exp->naliases - 1]) != 0)
			exp->aliases[exp->naliases++] = exp->aliases[i];
}

static int by_address(const void *left, const void *right)
{
	const struct export_entry *const *a = left, *const *b = right;

	return network_compare(&(*a)->network, &(*b)->network);
}

/* Duplicates are gone, so no two addresses are equal. */
static void build_index(struct draft *draft, struct export_config *exp)
{
	unsigned int count = 0;

	exp->index = draft_alloc(draft, exp->nentries * sizeof(*exp->index));
	if (!exp->index)
		return;
	for (unsigned int i = 0; i < exp->nentries; i++)
		if (exp->entries[i].kind == EXPORT_ADDRESS)
			exp->index[count++] = &exp->entries[i];
	exp->naddresses = count;
	qsort(exp->index, count, sizeof(*exp->index), by_address);
	for (unsigned int i = 0; i < exp->nentries; i++)
		if (exp->entries[i].kind != EXPORT_ADDRESS)
			exp->index[count++] = &exp->entries[i];
}

static void publish(struct draft *draft, struct group *group)
{
	static _Atomic uint64_t last_serial;
	struct export_config exp = {
		.path = group->begin->path.real,
		.serial = ++last_serial,
	};

	if (group->refused)
		return;
	collect_aliases(draft, group, &exp);
	exp.entries = draft_alloc(draft, (group->end - group->begin) * sizeof(*exp.entries));
	for (const struct draft_entry *each = group->begin; exp.entries && each < group->end;
	     each++)
		if (each->state == DRAFT_GOOD)
			exp.entries[exp.nentries++] = each->entry;
	build_index(draft, &exp);
	exp.first_fsid = first_fsid(&exp);
	group->published = exp.nentries > 0;
	if (group->published)
		draft->table->exports[draft->table->count++] = exp;
}

static void close_path(struct draft *draft, const struct group *group)
{
	struct export_config exp = { .path = group->begin->path.real };
	struct exports_table *table = draft->table;

	if (strlen(exp.path) > EXPORT_MAX_PATH)
		return;
	collect_aliases(draft, group, &exp);
	table->exports[table->count + table->closed++] = exp;
}

static size_t make_groups(struct draft *draft, struct group *groups)
{
	size_t count = 0;

	qsort(draft->entries, draft->count, sizeof(*draft->entries), by_path_then_precedence);
	for (struct draft_entry *each = draft->entries; each < draft->entries + draft->count;
	     each++) {
		if (count == 0 || strcmp(each->path.real, each[-1].path.real) != 0)
			groups[count++].begin = each;
		groups[count - 1].end = each + 1;
	}
	return count;
}

static void build(struct draft *draft, struct group *groups)
{
	size_t count = make_groups(draft, groups);

	for (size_t i = 0; i < count; i++) {
		judge_faults(draft, &groups[i]);
		if (!groups[i].refused)
			drop_duplicates(draft, &groups[i]);
	}
	refuse_fsid_clashes(draft, groups, count);

	draft->table->exports = draft_alloc(draft, count * sizeof(*draft->table->exports));
	for (size_t i = 0; draft->table->exports && i < count; i++)
		publish(draft, &groups[i]);
	for (size_t i = 0; draft->table->exports && i < count; i++)
		if (groups[i].refused || (groups[i].was_closed && !groups[i].published))
			close_path(draft, &groups[i]);
}

static int path_to_export(const void *path, const void *exp)
{
	return strcmp(path, ((const struct export_config *)exp)->path);
}

const struct export_config *exports_find(const struct exports_table *table, const char *path)
{
	if (table->count == 0)
		return NULL;
	return bsearch(path, table->exports, table->count, sizeof(*table->exports), path_to_export);
}

bool exports_closed(const struct exports_table *table, const char *path)
{
	return table->closed && bsearch(path, table->exports + table->count, table->closed,
					sizeof(*table->exports), path_to_export);
}

void exports_report_closed(const struct exports_table *table, const struct reporter *reporter)
{
	for (size_t i = table->count; i < table->count + table->closed; i++)
		report(reporter, LOG_ERR,
		       "%s: not exported to anyone while a line for it is refused",
		       table->exports[i].path);
}

struct exports_table *draft_finish(struct draft *draft)
{
	struct exports_table *table = NULL;

	if (draft->count && !draft->out_of_memory) {
		struct group *groups = calloc(draft->count, sizeof(*groups));

		if (groups)
			build(draft, groups);
		draft->out_of_memory |= !groups;
		free(groups);
	}
	if (draft->out_of_memory)
		draft_error(draft, (struct origin){ "exports", 0 }, "out of memory");
	else
		table = exports_hold(draft->table);
	draft_abandon(draft);
	return table;
}

bool export_is_audited(const struct export_config *config)
{
	for (unsigned int i = 0; i < config->nentries; i++) {
		if (config->entries[i].audit)
			return true;
	}
	return false;
}

bool exports_are_audited(const struct exports_table *table)
{
	for (size_t i = 0; i < table->count; i++) {
		if (export_is_audited(&table->exports[i]))
			return true;
	}
	return false;
}
