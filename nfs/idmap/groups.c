#include "nfs/idmap/groups.h"

#include <grp.h>
#include <limits.h>
#include <stdlib.h>

#include "rpc/upcall/upcall.h"
#include "rpc/util/table.h"

static struct upcall_cache *cache;

ssize_t nfs_groups_list(const struct passwd *user, void **value)
{
	gid_t *groups = calloc(NGROUPS_MAX, sizeof(*groups));
	int count = NGROUPS_MAX;

	if (!groups)
		return -ENOMEM;
	if (getgrouplist(user->pw_name, user->pw_gid, groups, &count) < 0)
		count = NGROUPS_MAX;
	*value = reallocarray(groups, (size_t)count, sizeof(*groups)) ?: groups;
	return count * (ssize_t)sizeof(gid_t);
}

static ssize_t resolve_groups(struct slice key, void **value)
{
	char strings[PASSWD_ENTRY_MAX];
	struct passwd entry, *found;
	uid_t uid;
	int err;

	memcpy(&uid, key.data, sizeof(uid));
	err = getpwuid_r(uid, &entry, strings, sizeof(strings), &found);
	if (!found)
		return err ? -err : -ENOENT;
	return nfs_groups_list(&entry, value);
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
