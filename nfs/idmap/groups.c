#include "nfs/idmap/groups.h"

#include "nfs/idmap/nss.h"
#include "rpc/upcall/upcall.h"
#include "rpc/util/table.h"

static struct upcall_cache *cache;

static ssize_t list_groups(struct slice key, struct slice earlier, void **value)
{
	struct nss_user user;
	uid_t uid;

	memcpy(&uid, key.data, sizeof(uid));
	return nss_user_by_id(uid, &user) ? -ENOENT : nss_list_groups(&user, earlier, 0, value);
}

/* Even if a source is down, a uid that was never known has the groups that its calls carry. */
static ssize_t resolve_groups(struct slice key, void **value)
{
	return list_groups(key, slice_make(NULL, 0), value);
}

/* A user who cannot be found keeps its groups, as its processes on this machine would. */
static ssize_t refresh_groups(struct slice key, struct slice last, void **value)
{
	ssize_t size = list_groups(key, last, value);

	return size == -ENOENT ? upcall_repeat(last, value) : size;
}

int nfs_groups_start(void)
{
	static const struct upcall_ops ops = { "groups", 4, resolve_groups, refresh_groups };

	if (!cache)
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
