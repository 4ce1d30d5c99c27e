#include "nfs/groups.h"

#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <stdlib.h>

#include "rpc/table.h"
#include "rpc/upcall.h"

enum {
	PASSWD_ENTRY_MAX = 16 * KiB
};

static struct upcall_cache *cache;

static ssize_t resolve_groups(struct slice key, void **value)
{
	char strings[PASSWD_ENTRY_MAX];
	struct passwd entry, *found;
	int count = NGROUPS_MAX, err;
	gid_t *groups;
	uid_t uid;

	memcpy(&uid, key.data, sizeof(uid));
	err = getpwuid_r(uid, &entry, strings, sizeof(strings), &found);
	if (!found)
		return err ? -err : -ENOENT;
	groups = calloc(NGROUPS_MAX, sizeof(*groups));
	if (!groups)
		return -ENOMEM;
	if (getgrouplist(entry.pw_name, entry.pw_gid, groups, &count) < 0)
		count = NGROUPS_MAX;
	*value = reallocarray(groups, (size_t)count, sizeof(*groups)) ?: groups;
	return count * (ssize_t)sizeof(gid_t);
}

int nfs_groups_start(void)
{
	static const struct upcall_ops ops = { "groups", 4, resolve_groups };

	cache = upcall_cache_new(&ops);
	return cache ? 0 : -ENOMEM;
}

int nfs_groups_replace(struct rpc_req *req, struct fs_cred *cred)
{
	struct slice groups;
	int err = upcall_get(cache, req, TABLE_KEY(cred->uid), &groups);

	if (err)
		return err == -ENOENT ? 0 : err;
	cred->groups = (const gid_t *)(const void *)groups.data;
	cred->ngroups = groups.len / sizeof(gid_t);
	return 0;
}
