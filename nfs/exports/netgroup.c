#include "nfs/exports/netgroup.h"

#include <stdlib.h>

#include "nfs/exports/resolver.h"
#include "rpc/util/log.h"
#include "rpc/util/mutex.h"
#include "rpc/util/table.h"

/* The C library has one cursor into netgroups. Whoever has taken it may use @found too. */
static struct {
	struct mutex mutex;
	pthread_cond_t freed;
	bool taken;
} cursor = { MUTEX_INIT(RANK_LEAF), PTHREAD_COND_INITIALIZER, false };

static struct table found; /* the groups that are known to have existed */
static const struct netgroup_records *records;

void netgroup_use_records(const struct netgroup_records *kept)
{
	records = kept;
}

static void cursor_take(void)
{
	mutex_lock(&cursor.mutex);
	while (cursor.taken)
		mutex_wait(&cursor.mutex, &cursor.freed);
	cursor.taken = true;
	mutex_unlock(&cursor.mutex);
}

static void cursor_give_back(void)
{
	mutex_lock(&cursor.mutex);
	cursor.taken = false;
	pthread_cond_signal(&cursor.freed);
	mutex_unlock(&cursor.mutex);
}

static bool is_on_record(struct slice group)
{
	return records && records->has(group);
}

static void note_found(struct slice group)
{
	struct table_node *node = malloc(sizeof(*node) + group.len);

	if (records && !records->has(group))
		records->add(group);
	if (node && !table_add(&found, node,
			       slice_make(memcpy(node + 1, group.data, group.len), group.len)))
		free(node);
}

/* Returns 0 if the cursor has members to read. */
static int open_netgroup(const char *group)
{
	struct slice name = slice_from_string(group);
	bool known = table_find(&found, name);

	if (setnetgrent(group)) {
		if (!known)
			note_found(name);
		return 0;
	}
	log_limited(LOG_WARNING,
		    "netgroup %s is not found, so clients that it might restrict must retry; "
		    "repair its source, or take it out of the exports",
		    group);
	return known || is_on_record(name) ? NETGROUP_VANISHED : NETGROUP_UNKNOWN;
}

/*
 * Whether netgroup member @member is the host with @identity: its address, then its names. A
 * member may leave out the domain, but then it must lead to the address, or a host of the same
 * name in any domain would do.
 */
static int is_member(const char *member, struct slice identity)
{
	const char *address = (const char *)identity.data, *end = address + identity.len;
	size_t len = strlen(member);
	bool abbreviates = false;
	union net_addr addr;

	for (const char *name = address; name < end; name += strlen(name) + 1) {
		if (strcasecmp(name, member) == 0)
			return 0;
		abbreviates |= strncasecmp(name, member, len) == 0 && name[len] == '.';
	}
	return abbreviates && addr_parse(address, &addr) ? names_confirm(member, &addr) : -ENOENT;
}

static int find_member(struct slice identity)
{
	char scratch[NAMES_SCRATCH], *host, *user, *domain;
	int result = -ENOENT;

	while (result && getnetgrent_r(&host, &user, &domain, scratch, sizeof(scratch))) {
		int err = host ? is_member(host, identity) : -ENOENT;

		if (err != -ENOENT)
			result = err;
	}
	return result;
}

/* innetgr() is not used: it takes an empty host for everyone, where exports(5) ignores it. */
ssize_t netgroup_resolve(struct slice key, void **value)
{
	const char *group = (const char *)key.data;
	size_t skip = strlen(group) + 1;
	int result;

	might_block();
	cursor_take();
	result = open_netgroup(group) ?: find_member(slice_make(key.data + skip, key.len - skip));
	endnetgrent();
	cursor_give_back();
	if (result)
		return result;
	*value = calloc(1, 1);
	return *value ? 1 : -ENOMEM;
}
