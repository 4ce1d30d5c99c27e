#include "nfs/idmap/kerberos.h"

#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "nfs/base/settings.h"
#include "nfs/idmap/nss.h"
#include "rpc/gss/gss.h"
#include "rpc/upcall/upcall.h"
#include "rpc/util/log.h"

struct user {
	uid_t uid;
	gid_t gid;
	gid_t groups[];
};

static struct upcall_cache *users;

/*
 * Each security context has an answer of its own. Its key is the principal's name, a NUL, and the
 * context's number.
 */
static ssize_t describe_user(struct slice key, struct slice earlier_groups, void **value)
{
	char name[LOGIN_NAME_MAX];
	struct nss_user found;
	ssize_t size = rpcsec_local_name((const char *)key.data, name, sizeof(name));

	if (size < 0)
		return size;
	size = nss_user_by_name(name, &found);
	if (size == -ENOENT)
		log_limited(LOG_NOTICE, "%s has no account: there is no user %s here",
			    (const char *)key.data, name);
	if (size < 0)
		return size;
	size = nss_list_groups(&found, earlier_groups, sizeof(struct user), value);
	if (size >= 0)
		*(struct user *)*value = (struct user){ found.entry.pw_uid, found.entry.pw_gid };
	return size;
}

static ssize_t resolve_user(struct slice key, void **value)
{
	return describe_user(key, slice_make(NULL, 0), value);
}

/* A context that has had a user never becomes anonymous, since a source may only be down. */
static ssize_t refresh_user(struct slice key, struct slice last, void **value)
{
	struct slice groups =
		slice_make(last.data + sizeof(struct user), last.len - sizeof(struct user));
	ssize_t size = describe_user(key, groups, value);

	return size == -ENOENT ? upcall_repeat(last, value) : size;
}

static int look_up(struct rpc_req *req, struct slice *answer)
{
	const struct rpc_principal *principal = req->cred.principal;
	size_t name_size = principal->name.len + 1;
	uint8_t key[UPCALL_MAX_KEY];

	if (name_size + sizeof(principal->context) > sizeof(key))
		return -ENOENT;
	memcpy(mempcpy(key, principal->name.data, name_size), &principal->context,
	       sizeof(principal->context));
	return upcall_get(users, req, slice_make(key, name_size + sizeof(principal->context)),
			  answer);
}

int nfs_kerberos_identify(struct rpc_req *req, struct fs_cred *cred)
{
	const struct user *user;
	struct slice answer;
	int err = look_up(req, &answer);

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
	static const struct upcall_ops ops = { "principals", 4, resolve_user, refresh_user };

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
