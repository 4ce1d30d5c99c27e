/*
 * Which entry admits a client.
 *
 * Entries are tried in order. If the name service cannot say whether one applies, no entry of a
 * wider kind is tried, since the undecided one may have been written to restrict this client.
 * Another single host may still match: a machine has only one such entry. A netgroup that has
 * never been found may just be a stale name, so it holds up only the entries that grant more.
 *
 * Addresses, subnets and "*" take no lock and no memory. Each name costs a visit to an upcall
 * cache, under its mutex, so each thread remembers its verdicts for a second. For the last of 21
 * names, that saves a third or more of the CPU time of a cached GETATTR.
 */
#include <fnmatch.h>
#include <stdlib.h>

#include "nfs/exports/draft.h"
#include "nfs/exports/netgroup.h"
#include "nfs/exports/resolver.h"

enum {
	MEMO_BITS = 7,
	MEMO_MS = 1000,
};

static_assert(EXPORT_MAX_CLIENT + sizeof(struct addr_text) + NAMES_MAX_BYTES <= UPCALL_MAX_KEY,
	      "a netgroup question fits in a key");

struct memo {
	uint64_t serial; /* of the export; no later export has the same */
	uint64_t address[2];
	int64_t expires;
	const struct export_entry *entry; /* NULL if none admits the address */
	sa_family_t family;
};

struct caller {
	const union net_addr *addr;
	struct rpc_req *req;		/* NULL to ask the name service directly */
	void *answers[NAMES_QUESTIONS]; /* the last of each kind that was asked directly */

	bool asked_names;
	int names_err;
	struct slice names;
};

static struct upcall_cache *caches[NAMES_QUESTIONS];
static _Thread_local struct memo memos[1 << MEMO_BITS];

int exports_match_init(void)
{
	for (size_t i = 0; i < NAMES_QUESTIONS; i++) {
		caches[i] = upcall_cache_new(&names_ops[i]);
		if (!caches[i])
			return -ENOMEM;
	}
	return 0;
}

void exports_prefetch(const struct exports_table *table)
{
	for (size_t i = 0; i < table->count; i++) {
		const struct export_config *exp = &table->exports[i];

		for (unsigned int j = 0; j < exp->nentries; j++)
			if (exp->entries[j].kind == EXPORT_NAME)
				upcall_prefetch(caches[NAMES_ADDRESSES],
						slice_from_string(exp->entries[j].client));
	}
}

/* Returns as upcall_get() does: 0 is yes, and -ENOENT is no. So does each test_*() function. */
static int ask(struct caller *caller, enum names_question question, struct slice key,
	       struct slice *value)
{
	ssize_t len;

	if (caller->req)
		return upcall_get(caches[question], caller->req, key, value);

	free(caller->answers[question]);
	caller->answers[question] = NULL;
	len = names_ops[question].resolve(key, &caller->answers[question]);
	if (len < 0)
		return upcall_is_no(len) ? (int)len : -EAGAIN;
	*value = slice_make(caller->answers[question], len);
	return 0;
}

static int ask_names(struct caller *caller)
{
	if (!caller->asked_names) {
		struct addr_text host = addr_host(caller->addr);

		caller->names_err =
			ask(caller, NAMES_OF_ADDRESS, slice_from_string(host.text), &caller->names);
		caller->asked_names = true;
	}
	return caller->names_err;
}

static int test_name(struct caller *caller, const char *name)
{
	struct slice addrs;
	int err = ask(caller, NAMES_ADDRESSES, slice_from_string(name), &addrs);

	if (err)
		return err;
	for (size_t at = 0; at < addrs.len; at += sizeof(union net_addr)) {
		union net_addr addr;

		memcpy(&addr, addrs.data + at, sizeof(addr));
		if (slice_equal(addr_bytes(&addr), addr_bytes(caller->addr)))
			return 0;
	}
	return -ENOENT;
}

static int test_wildcard(struct caller *caller, const char *pattern)
{
	int err = ask_names(caller);

	if (err)
		return err;
	for (size_t at = 0; at < caller->names.len;) {
		const char *name = (const char *)caller->names.data + at;

		if (fnmatch(pattern, name, FNM_CASEFOLD) == 0)
			return 0;
		at += strlen(name) + 1;
	}
	return -ENOENT;
}

/* A netgroup may list an address, so a client without a name is asked about too. */
static int test_netgroup(struct caller *caller, const char *group)
{
	char key[UPCALL_MAX_KEY], *end;
	struct slice yes;
	int err = ask_names(caller);

	if (err && err != -ENOENT)
		return err;
	end = stpcpy(key, group) + 1;
	end = stpcpy(end, addr_host(caller->addr).text) + 1;
	if (!err)
		end = mempcpy(end, caller->names.data, caller->names.len);
	return ask(caller, NAMES_IN_NETGROUP, slice_make(key, end - key), &yes);
}

static int test_entry(struct caller *caller, const struct export_entry *entry)
{
	switch (entry->kind) {
	case EXPORT_ADDRESS:
	case EXPORT_SUBNET:
		return network_contains(&entry->network, addr_bytes(caller->addr)) ? 0 : -ENOENT;
	case EXPORT_NAME:
		return test_name(caller, entry->client);
	case EXPORT_WILDCARD:
		return test_wildcard(caller, entry->client);
	case EXPORT_NETGROUP:
		return test_netgroup(caller, entry->client + 1);
	case EXPORT_ANYONE:
		return 0;
	case EXPORT_GSS:
		break;
	}
	return -ENOENT;
}

static int network_to_entry(const void *network, const void *slot)
{
	return network_compare(network, &(*(const struct export_entry *const *)slot)->network);
}

static const struct export_entry *find_address(const struct export_config *exp,
					       const union net_addr *addr)
{
	struct export_network host = network_of_host(addr);
	const struct export_entry *const *slot =
		bsearch(&host, exp->index, exp->naddresses, sizeof(*exp->index), network_to_entry);

	return slot ? *slot : NULL;
}

/* -EAGAIN if an unknown netgroup comes before the match at @index, and would grant less. */
static int check_unknown_groups(const struct export_config *exp, struct caller *caller,
				unsigned int index, const struct export_entry **found)
{
	for (unsigned int i = exp->naddresses; i < index; i++) {
		const struct export_entry *entry = exp->index[i];
		int err;

		if (entry->kind != EXPORT_NETGROUP ||
		    entry_grants_no_more(exp->index[index], entry))
			continue;
		err = test_entry(caller, entry);
		if (err != -ENOENT) {
			*found = entry;
			return !err || err == -EPARKED ? err : -EAGAIN;
		}
	}
	return 0;
}

static int search(const struct export_config *exp, struct caller *caller,
		  const struct export_entry **found)
{
	const struct export_entry *own = find_address(exp, caller->addr), *undecided = NULL;
	bool any_unknown = false;

	for (unsigned int i = exp->naddresses; i < exp->nentries; i++) {
		const struct export_entry *entry = exp->index[i];
		int err;

		if ((own && entry > own) || (undecided && entry->kind != EXPORT_NAME))
			break;
		err = test_entry(caller, entry);
		if (!err || err == -EPARKED) {
			*found = entry;
			return !err && any_unknown ? check_unknown_groups(exp, caller, i, found)
						   : err;
		}
		if (err == NETGROUP_UNKNOWN)
			any_unknown = true;
		else if (err != -ENOENT && !undecided)
			undecided = entry;
	}
	*found = own ?: undecided;
	if (own)
		return 0;
	return undecided ? -EAGAIN : -EACCES;
}

static struct memo memo_key(const struct export_config *exp, const union net_addr *addr)
{
	struct memo key = { .serial = exp->serial, .family = addr->sa.sa_family };

	if (key.family == AF_INET)
		key.address[0] = addr->in.sin_addr.s_addr;
	else
		memcpy(key.address, &addr->in6.sin6_addr, sizeof(key.address));
	return key;
}

/* Two keys may share a slot, which costs only a search. */
static struct memo *memo_slot(const struct memo *key)
{
	uint64_t mixed =
		(key->serial * HASH_GOLDEN ^ key->address[0] ^ key->address[1]) * HASH_GOLDEN;

	return &memos[mixed >> (64 - MEMO_BITS)];
}

static int match_remembering(const struct export_config *exp, struct rpc_req *req,
			     const struct export_entry **entry)
{
	struct memo key = memo_key(exp, &req->peer->addr), *memo = memo_slot(&key);
	int64_t now = clock_ms();

	if (memo->serial != key.serial || memo->family != key.family || now >= memo->expires ||
	    memcmp(memo->address, key.address, sizeof(key.address)) != 0) {
		struct caller caller = { .addr = &req->peer->addr, .req = req };
		int err = search(exp, &caller, &key.entry);

		if (err && err != -EACCES)
			return err;
		key.expires = now + MEMO_MS;
		*memo = key;
	}
	*entry = memo->entry;
	return *entry ? 0 : -EACCES;
}

int exports_match(const struct export_config *exp, struct rpc_req *req,
		  const struct export_entry **entry)
{
	if (exp->nentries == 0)
		return -EACCES;
	if (exp->entries[0].kind != EXPORT_ANYONE)
		return match_remembering(exp, req, entry);
	*entry = &exp->entries[0];
	return 0;
}

int exports_match_address(const struct export_config *exp, const union net_addr *addr,
			  const struct export_entry **entry)
{
	struct caller caller = { .addr = addr };
	int err = search(exp, &caller, entry);

	for (size_t i = 0; i < NAMES_QUESTIONS; i++)
		free(caller.answers[i]);
	return err;
}
