#include "nfs/exports/check.h"

#include <dirent.h>
#include <fnmatch.h>
#include <netdb.h>
#include <stdlib.h>

#include "nfs/exports/draft.h"
#include "rpc/util/text.h"

/* A pattern with no wildcard but * covers each pattern whose text it matches. */
static bool pattern_covers(const char *wide, const char *narrow)
{
	return !strpbrk(wide, "?[") && !strchr(narrow, '[') &&
	       fnmatch(wide, narrow, FNM_CASEFOLD) == 0;
}

/* Only an entry of the same kind can be both tried first and wider. */
static const struct export_entry *find_shadow(const struct export_config *exp,
					      const struct export_entry *entry)
{
	if (entry->kind != EXPORT_SUBNET && entry->kind != EXPORT_WILDCARD)
		return NULL;
	for (const struct export_entry *each = exp->entries; each < entry; each++) {
		if (each->kind == entry->kind &&
		    (entry->kind == EXPORT_SUBNET ? entry_covers(each, entry)
						  : pattern_covers(each->client, entry->client)))
			return each;
	}
	return NULL;
}

void exports_check_shadows(const struct exports_table *table, const struct reporter *reporter)
{
	for (const struct export_config *exp = table->exports; exp < table->exports + table->count;
	     exp++) {
		for (unsigned int i = 0; i < exp->nentries; i++) {
			const struct export_entry *entry = &exp->entries[i];
			const struct export_entry *shadow = find_shadow(exp, entry);

			if (shadow && entry->line)
				report(reporter, LOG_WARNING,
				       "%s:%u: the entry for %s never applies, because %s comes "
				       "first (%s:%u) and covers it; write the narrower one first",
				       entry->file, entry->line, entry->client, shadow->client,
				       shadow->file, shadow->line);
		}
	}
}

void exports_check_unread(const char *dir, const struct reporter *reporter)
{
	struct dirent **names;
	int count = scandir(dir, &names, NULL, versionsort);

	if (count < 0)
		return;
	for (int i = 0; i < count; i++) {
		const char *name = names[i]->d_name;

		if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0 &&
		    !text_is_drop_in(names[i], EXPORTS_SUFFIX))
			report(reporter, LOG_WARNING,
			       "%s/%s is not read; only files named NAME" EXPORTS_SUFFIX " are",
			       dir, name);
		free(names[i]);
	}
	free(names);
}

/* exportfs gives a host one name in all exports, though the files may call it by several. */
static const struct export_entry *find_same_host(const struct export_config *exp,
						 const struct export_entry *like)
{
	const struct export_entry *entry;
	struct addrinfo *found;
	union net_addr addr;

	if (like->kind > EXPORT_NAME || getaddrinfo(like->client, NULL, NULL, &found))
		return NULL;
	addr = addr_from(found->ai_addr);
	freeaddrinfo(found);
	return exports_match_address(exp, &addr, &entry) == 0 && entry->kind <= EXPORT_NAME ? entry
											    : NULL;
}

/* Entries are mostly in the same order in both tables, so the search starts at @hint. */
static const struct export_entry *find_entry(const struct exports_table *table, const char *path,
					     const struct export_entry *like, unsigned int hint)
{
	const struct export_config *exp = exports_find(table, path);

	for (unsigned int i = 0; exp && i < exp->nentries; i++) {
		const struct export_entry *entry = &exp->entries[(hint + i) % exp->nentries];

		if (strcasecmp(entry->client, like->client) == 0)
			return entry;
	}
	return exp ? find_same_host(exp, like) : NULL;
}

/* The kernel server has its own handles without being told. */
static char *options_for_kernel(const struct export_entry *entry)
{
	struct export_entry copy = *entry;

	copy.kernel_handles = false;
	return exports_options_text(&copy);
}

/* Reports the entries of @table that @other lacks and, with @is_ours, those that it has otherwise.
 */
static unsigned int compare(const struct exports_table *table, const struct exports_table *other,
			    bool is_ours, const struct reporter *reporter)
{
	unsigned int differences = 0;

	for (const struct export_config *exp = table->exports; exp < table->exports + table->count;
	     exp++) {
		for (unsigned int i = 0; i < exp->nentries; i++) {
			const struct export_entry *entry = &exp->entries[i];
			const struct export_entry *twin = find_entry(other, exp->path, entry, i);
			char *here = options_for_kernel(entry);
			char *there = twin ? exports_options_text(twin) : NULL;

			if (!twin) {
				report(reporter, LOG_WARNING, "%s:%s is exported by %s",
				       entry->client, exp->path,
				       is_ours ? "rnfsd, but not by the kernel server"
					       : "the kernel server, but not by rnfsd");
				differences++;
			} else if (is_ours && here && there && strcmp(here, there) != 0) {
				report(reporter, LOG_WARNING,
				       "%s:%s has (%s) in rnfsd, but (%s) in the kernel server",
				       entry->client, exp->path, here, there);
				differences++;
			}
			free(here);
			free(there);
		}
	}
	return differences;
}

unsigned int exports_check_against_kernel(const struct exports_table *ours,
					  const struct exports_table *kernel,
					  const struct reporter *reporter)
{
	unsigned int differences = compare(ours, kernel, true, reporter);

	return differences + compare(kernel, ours, false, reporter);
}
