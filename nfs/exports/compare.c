/* How two entries compare: in the clients that they name, and in the options that they give. */
#include "nfs/exports/draft.h"

static bool has_network(const struct export_entry *entry)
{
	return entry->kind == EXPORT_ADDRESS || entry->kind == EXPORT_SUBNET;
}

static bool mask_is_within(const struct export_network *wide, const struct export_network *narrow)
{
	for (size_t i = 0; i < wide->len; i++) {
		if (wide->mask[i] & ~narrow->mask[i])
			return false;
	}
	return true;
}

bool entry_covers(const struct export_entry *wide, const struct export_entry *narrow)
{
	const struct export_network *inner = &narrow->network;

	if (has_network(wide) && has_network(narrow))
		return network_contains(&wide->network, slice_make(inner->address, inner->len)) &&
		       mask_is_within(&wide->network, inner);
	return wide->kind == EXPORT_ANYONE || strcasecmp(wide->client, narrow->client) == 0;
}

/* Both entries admit one client, so two subnets differ only in their masks. */
static bool is_as_narrow(const struct export_entry *entry, const struct export_entry *other)
{
	if (entry->kind == EXPORT_SUBNET && other->kind == EXPORT_SUBNET)
		return mask_is_within(&other->network, &entry->network);
	return client_rank(entry) <= client_rank(other);
}

const struct export_flavor *export_entry_flavor(const struct export_entry *entry, uint32_t flavor)
{
	for (unsigned int i = 0; i < entry->nflavors; i++) {
		if (entry->flavors[i].flavor == flavor)
			return &entry->flavors[i];
	}
	return NULL;
}

static bool flavor_is_within(const struct export_flavor *flavor, const struct export_entry *bound)
{
	const struct export_flavor *other = export_entry_flavor(bound, flavor->flavor);

	return other && flavor->read_only >= other->read_only && flavor->secure >= other->secure &&
	       flavor->root_squash >= other->root_squash && flavor->all_squash >= other->all_squash;
}

bool entry_grants_no_more(const struct export_entry *entry, const struct export_entry *bound)
{
	for (unsigned int i = 0; i < entry->nflavors; i++) {
		if (!flavor_is_within(&entry->flavors[i], bound))
			return false;
	}
	return entry->anonuid == bound->anonuid && entry->anongid == bound->anongid &&
	       !(entry->xprtsec & ~bound->xprtsec) && entry->crossmnt <= bound->crossmnt &&
	       entry->insecure_locks <= bound->insecure_locks &&
	       entry->subtree_check >= bound->subtree_check && entry->no_acl >= bound->no_acl;
}

/* fsid= and nohide say how an export is named and found, and not how it is served. */
static bool same_options(const struct export_entry *a, const struct export_entry *b)
{
	return entry_grants_no_more(a, b) && entry_grants_no_more(b, a) && a->async == b->async &&
	       a->audit == b->audit && a->exclusive == b->exclusive &&
	       a->direct_read == b->direct_read && a->nordirplus == b->nordirplus &&
	       limits_equal(&a->limits, &b->limits) && (!b->mountpoint || a->mountpoint) &&
	       strcmp(a->locations ?: "", b->locations ?: "") == 0;
}

bool export_entry_overrides(const struct export_entry *inner, const struct export_entry *outer)
{
	return inner->refer || (is_as_narrow(inner, outer) && !same_options(outer, inner));
}
