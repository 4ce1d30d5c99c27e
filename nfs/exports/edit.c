#include "nfs/exports/edit.h"

#include <limits.h>

#include "nfs/exports/draft.h"
#include "nfs/exports/resolver.h"

static const struct origin command = { "command line", 0 };

/* Makes @entry independent of the table that it came from. */
static void keep_strings(struct draft *draft, struct export_entry *entry)
{
	entry->client = draft_keep(draft, entry->client);
	entry->file = draft_keep(draft, entry->file);
	if (entry->mountpoint_path)
		entry->mountpoint_path = draft_keep(draft, entry->mountpoint_path);
	if (entry->locations)
		entry->locations = draft_keep(draft, entry->locations);
	if (entry->fsid_uuid)
		entry->fsid_uuid = draft_keep(draft, entry->fsid_uuid);
}

static void copy_table(struct draft *draft, const struct exports_table *table)
{
	for (size_t i = 0; table && i < table->count + table->closed; i++) {
		const struct export_config *exp = &table->exports[i];
		struct draft_path path = { .real = draft_keep(draft, exp->path) };

		if (exp->nentries == 0)
			draft_add(draft, path, &(struct export_entry){ 0 }, DRAFT_CLOSED);
		for (unsigned int j = 0; j < exp->nentries; j++) {
			struct export_entry entry = exp->entries[j];

			keep_strings(draft, &entry);
			draft_add(draft, path, &entry, DRAFT_GOOD);
		}
		for (unsigned int j = 0; j < exp->naliases; j++) {
			path.alias = draft_keep(draft, exp->aliases[j]);
			draft_add(draft, path, &(struct export_entry){ 0 }, DRAFT_DROPPED);
		}
	}
}

static struct exports_table *finish_whole(struct draft *draft)
{
	struct exports_table *table = draft_finish(draft);

	if (!table || !table->refused)
		return table;
	exports_free(table);
	return NULL;
}

struct exports_table *exports_merge(const struct exports_table *first,
				    const struct exports_table *second,
				    const struct reporter *reporter)
{
	struct draft draft;

	if (!draft_init(&draft, reporter))
		return NULL;
	draft.merging = true;
	copy_table(&draft, first);
	copy_table(&draft, second);
	return finish_whole(&draft);
}

struct exports_table *exports_canonical(const struct exports_table *table)
{
	struct draft draft;

	if (!draft_init(&draft, &report_to_nobody))
		return NULL;
	draft.resolve_hosts = true;
	copy_table(&draft, table);
	return draft_finish(&draft);
}

/* One address of a single host. */
static bool address_of(struct draft *draft, const struct export_entry *host, union net_addr *addr)
{
	struct addrinfo *found;

	if (host->kind == EXPORT_ADDRESS)
		return addr_parse(host->client, addr);
	if (host->kind != EXPORT_NAME || draft_look_up(draft, host->client, &found))
		return false;
	*addr = addr_from(found->ai_addr);
	freeaddrinfo(found);
	return true;
}

static bool has_address(struct draft *draft, const struct export_entry *host,
			const union net_addr *addr)
{
	struct addrinfo *found;
	bool has;

	if (host->kind == EXPORT_ADDRESS)
		return network_contains(&host->network, addr_bytes(addr));
	if (host->kind != EXPORT_NAME || draft_look_up(draft, host->client, &found))
		return false;
	has = names_include(found, addr);
	freeaddrinfo(found);
	return has;
}

/* A target, parsed. */
struct wanted {
	struct draft_path path;
	struct export_entry entry;
	union net_addr addr;
	bool has_addr;
};

static bool parse_target(struct draft *draft, struct export_target target, struct wanted *wanted)
{
	wanted->path = path_resolve(draft, target.path);
	wanted->entry = options_default();
	wanted->entry.file = command.file;
	if (!*target.client)
		return draft_error(
			draft, command,
			"no client is named; put one, or * for everyone, before the colon");
	if (!path_fits(draft, command, wanted->path.real) ||
	    client_parse(draft, target.client, &wanted->entry) != DRAFT_GOOD)
		return false;
	wanted->has_addr = address_of(draft, &wanted->entry, &wanted->addr);
	return true;
}

/* A host is the same under any of its names and addresses. With no client, @wanted is all. */
static bool same_client(struct draft *draft, const struct export_entry *entry,
			const struct wanted *wanted)
{
	return !wanted->entry.client || strcasecmp(entry->client, wanted->entry.client) == 0 ||
	       (wanted->has_addr && has_address(draft, entry, &wanted->addr));
}

/* Drops the entries for @wanted, and returns the first, or NULL. */
static struct draft_entry *drop(struct draft *draft, const struct wanted *wanted)
{
	struct draft_entry *first = NULL;

	for (size_t i = 0; i < draft->count; i++) {
		struct draft_entry *each = &draft->entries[i];

		if (each->state == DRAFT_GOOD && strcmp(each->path.real, wanted->path.real) == 0 &&
		    same_client(draft, &each->entry, wanted)) {
			each->state = DRAFT_DROPPED;
			first = first ?: each;
		}
	}
	return first;
}

/* A single host starts from whichever entry admits it; any other client, from its own. */
static bool inherit(struct draft *draft, const struct exports_table *files, struct wanted *wanted)
{
	const struct export_config *exp = exports_find(files, wanted->path.real);
	const struct export_entry *base = NULL;
	struct export_entry own = wanted->entry;

	for (unsigned int i = 0; exp && !base && i < exp->nentries; i++)
		if (strcasecmp(exp->entries[i].client, own.client) == 0)
			base = &exp->entries[i];
	if (exp && !base && wanted->has_addr &&
	    exports_match_address(exp, &wanted->addr, &base) == -EAGAIN)
		return draft_error(
			draft, entry_origin(base),
			"the name service cannot say whether %s covers %s; try again, or "
			"give all the options and -i",
			base->client, own.client);
	if (!base)
		return true;

	wanted->entry = *base;
	keep_strings(draft, &wanted->entry);
	wanted->entry.client = own.client;
	wanted->entry.kind = own.kind;
	wanted->entry.network = own.network;
	wanted->entry.file = own.file;
	wanted->entry.line = own.line;
	wanted->entry.order = own.order;
	return true;
}

static bool add(struct draft *draft, const struct exports_table *files, struct export_target target,
		const char *options)
{
	struct draft_entry *replaced;
	struct wanted wanted;

	if (!parse_target(draft, target, &wanted) || (files && !inherit(draft, files, &wanted)) ||
	    !options_parse(draft, draft_keep(draft, options), &wanted.entry) ||
	    !confine_check(draft, &wanted.entry))
		return false;
	path_check(draft, command, wanted.path);

	/* Its position decides its precedence among subnets, so a replacement keeps it. */
	replaced = drop(draft, &wanted);
	if (replaced) {
		wanted.entry.order = replaced->entry.order;
		replaced->entry = wanted.entry;
		replaced->state = DRAFT_GOOD;
	}
	draft_add(draft, wanted.path, &wanted.entry, replaced ? DRAFT_DROPPED : DRAFT_GOOD);
	return true;
}

struct exports_table *exports_add(const struct exports_table *table,
				  const struct exports_table *files,
				  const struct export_target *targets, size_t count,
				  const char *options, const struct reporter *reporter)
{
	struct draft draft;

	if (!draft_init(&draft, reporter))
		return NULL;
	copy_table(&draft, table);
	for (size_t i = 0; i < count; i++) {
		if (!add(&draft, files, targets[i], options)) {
			draft_abandon(&draft);
			return NULL;
		}
	}
	return finish_whole(&draft);
}

struct exports_table *exports_remove(const struct exports_table *table,
				     const struct export_target *targets, size_t count,
				     const struct reporter *reporter)
{
	char message[2 * PATH_MAX];
	struct wanted wanted;
	struct draft draft;

	if (!draft_init(&draft, reporter))
		return NULL;
	copy_table(&draft, table);
	for (size_t i = 0; i < count; i++) {
		bool all = strcmp(targets[i].client, EXPORT_ALL_CLIENTS) == 0;

		if (all)
			wanted = (struct wanted){ .path = path_resolve(&draft, targets[i].path) };
		if ((all || parse_target(&draft, targets[i], &wanted)) && drop(&draft, &wanted))
			continue;
		/* Scripts look for the stock tool's words. */
		snprintf(message, sizeof(message), "Could not find '%s:%s' to unexport.",
			 targets[i].client, targets[i].path);
		reporter->report(reporter->context, LOG_ERR, message);
		draft.table->warnings++;
	}
	return finish_whole(&draft);
}
