#include "nfs/exports/difference.h"

#include <search.h>

#include "nfs/exports/draft.h"

struct visitor {
	void (*visit)(const struct entry_change *change, void *arg);
	void *arg;
};

static int compare_clients(const void *a, const void *b)
{
	return strcasecmp(((const struct export_entry *)a)->client,
			  ((const struct export_entry *)b)->client);
}

/* Without memory, two entries are taken to differ. */
static bool have_same_options(const struct export_entry *a, const struct export_entry *b)
{
	char *left = exports_options_text(a), *right = exports_options_text(b);
	bool same = left && right && strcmp(left, right) == 0;

	free(left);
	free(right);
	return same;
}

static void keep(void *entry)
{
}

/* Either export may be NULL. */
static void compare_exports(const struct export_config *old, const struct export_config *new,
			    const struct visitor *visitor)
{
	void *unmatched = NULL; /* a tree of the old entries */

	for (unsigned int i = 0; old && i < old->nentries; i++)
		tsearch(&old->entries[i], &unmatched, compare_clients);
	for (unsigned int i = 0; new &&i < new->nentries; i++) {
		const struct export_entry *entry = &new->entries[i];
		const struct export_entry **found = tfind(entry, &unmatched, compare_clients);
		const struct export_entry *earlier = found ? *found : NULL;

		tdelete(entry, &unmatched, compare_clients);
		if (!earlier || !have_same_options(earlier, entry))
			visitor->visit(&(struct entry_change){ old, new, earlier, entry },
				       visitor->arg);
	}
	for (unsigned int i = 0; old && i < old->nentries; i++)
		if (tfind(&old->entries[i], &unmatched, compare_clients))
			visitor->visit(&(struct entry_change){ old, new, &old->entries[i], NULL },
				       visitor->arg);
	tdestroy(unmatched, keep);
}

void exports_each_change(const struct exports_table *old, const struct exports_table *new,
			 void (*visit)(const struct entry_change *change, void *arg), void *arg)
{
	const struct visitor visitor = { visit, arg };
	size_t i = 0, j = 0;

	while (i < old->count || j < new->count) {
		int order = i == old->count   ? 1
			    : j == new->count ? -1
					      : strcmp(old->exports[i].path, new->exports[j].path);

		compare_exports(order <= 0 ? &old->exports[i] : NULL,
				order >= 0 ? &new->exports[j] : NULL, &visitor);
		i += order <= 0;
		j += order >= 0;
	}
}

static const char *flavor_loss(const struct export_flavor *had, const struct export_flavor *has)
{
	if (!has)
		return rpc_is_kerberos(had->flavor) ? "access under a Kerberos flavor"
						    : "access without Kerberos";
	if (has->read_only > had->read_only)
		return "the right to write";
	if (has->secure > had->secure)
		return "access from ports above 1023";
	if (has->all_squash > had->all_squash)
		return "the rights of its users";
	return has->root_squash > had->root_squash ? "the rights of root" : NULL;
}

const char *export_loss(const struct export_config *old, const struct export_config *new,
			const union net_addr *addr)
{
	const struct export_entry *had, *has;
	const char *loss = NULL;
	int err;

	if (exports_match_address(old, addr, &had) == -EACCES || had->refer)
		return NULL;
	err = new ? exports_match_address(new, addr, &has) : -EACCES;
	if (err)
		return err == -EACCES ? "access" : "access until the name service answers";
	if (has->refer)
		return "access";
	if (had->xprtsec & ~has->xprtsec)
		return export_entry_admits(had, XPRTSEC_NONE) &&
				       !export_entry_admits(has, XPRTSEC_NONE)
			       ? "access without TLS"
			       : "access under one mode of xprtsec";
	if (export_fsid_compare(&had->fsid, &has->fsid) != 0)
		return "its file handles, as the fsid changes";
	for (unsigned int i = 0; !loss && i < had->nflavors; i++)
		loss = flavor_loss(&had->flavors[i],
				   export_entry_flavor(has, had->flavors[i].flavor));
	return loss ?: had->crossmnt > has->crossmnt ? "the file systems mounted below" : NULL;
}
