#include "nfs/idmap/kerberos.h"

#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "nfs/base/settings.h"
#include "nfs/idmap/groups.h"
#include "rpc/gss/gss.h"
#include "rpc/upcall/upcall.h"
#include "rpc/util/log.h"

struct user {
	uid_t uid;
	gid_t gid;
	gid_t groups[];
};

static struct upcall_cache *users;

static ssize_t describe_user(const struct passwd *entry, void **value)
{
	void *groups;
	ssize_t size = nfs_groups_list(entry, &groups);
	struct user *user;

	if (size < 0)
		return size;
	*value = user = malloc(sizeof(*user) + (size_t)size);
	if (user) {
		*user = (struct user){ entry->pw_uid, entry->pw_gid };
		memcpy(user->groups, groups, (size_t)size);
	}
	free(groups);
	return user ? (ssize_t)sizeof(*user) + size : -ENOMEM;
}

static ssize_t resolve_user(struct slice key, void **value)
{
	const char *principal = (const char *)key.data;
	char strings[PASSWD_ENTRY_MAX], name[LOGIN_NAME_MAX];
	struct passwd entry, *found;
	int err = rpcsec_local_name(principal, name, sizeof(name));

	if (err)
		return err;
	err = getpwnam_r(name, &entry, strings, sizeof(strings), &found);
	if (!found && !err)
		log_limited(LOG_NOTICE, "%s acts as the anonymous user: there is no user %s here",
			    principal, name);
	return found ? describe_user(&entry, value) : err ? -err : -ENOENT;
}

int nfs_kerberos_identify(struct rpc_req *req, struct fs_cred *cred)
{
	const struct user *user;
	struct slice answer;
	int err = upcall_get(users, req, req->cred.principal->name, &answer);

	if (err)
		return err == -ENOENT ? 0 : err;
	user = (const struct user *)(const void *)answer.data;
	cred->uid = user->uid;
	cred->gid = user->gid;
	cred->groups = user->groups;
	cred->ngroups = (answer.len - sizeof(*user)) / sizeof(gid_t);
	return 0;
}

bool nfs_entry_has_kerberos(const struct export_entry *entry)
{
	for (unsigned int i = 0; i < entry->nflavors; i++) {
		if (rpc_is_kerberos(entry->flavors[i].flavor))
			return true;
	}
	return false;
}

static bool is_wanted(const struct exports_table *table)
{
	for (size_t i = 0; i < table->count; i++) {
		for (unsigned int j = 0; j < table->exports[i].nentries; j++) {
			if (nfs_entry_has_kerberos(&table->exports[i].entries[j]))
				return true;
		}
	}
	return false;
}

static int start(void)
{
	static const struct upcall_ops ops = { "principals", 4, resolve_user };

	users = users ?: upcall_cache_new(&ops);
	return users ? rpcsec_start(nfs_settings.keytab, nfs_settings.max_gss_contexts) : -ENOMEM;
}

/* A keytab alone is reason enough: NFSv4 clients use it for their leases whatever they mount. */
int nfs_kerberos_prepare(const struct exports_table *table)
{
	bool wanted = is_wanted(table);
	struct rpcsec_complaint why_not;
	int err = 0;

	if (!rpcsec_is_started() && (wanted || access(nfs_settings.keytab, R_OK) == 0))
		err = start();
	if (!err && wanted && !rpcsec_check_keytab(nfs_settings.keytab, &why_not))
		log_warn("Kerberos admits nobody for now: %s", why_not.text);
	return err;
}
