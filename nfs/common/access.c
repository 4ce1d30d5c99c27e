#include "nfs/common/access.h"

#include "nfs/base/settings.h"
#include "nfs/idmap/groups.h"
#include "nfs/idmap/kerberos.h"
#include "rpc/proto/dispatch.h"
#include "rpc/util/log.h"

static _Atomic uint64_t refusals;

uint64_t nfs_refusal_count(void)
{
	return refusals;
}

void nfs_log_refusal(const struct rpc_req *req, enum nfs_rules rules, const char *path,
		     const struct export_entry *entry, const char *reason)
{
	const char *kind = rules & NFS_RULE_MOUNTING ? "mount" : req->program->name;

	refusals++;
	if (entry)
		log_limited(LOG_NOTICE, "refused %s request from %s for %s (%s at %s:%u): %s", kind,
			    addr_endpoint(&req->peer->addr).text, path, entry->client, entry->file,
			    entry->line, reason);
	else
		log_limited(LOG_NOTICE, "refused %s request from %s for %s: %s", kind,
			    addr_endpoint(&req->peer->addr).text, path, reason);
}

static int refuse(const struct rpc_req *req, const struct nfs_object *object, int err,
		  const char *reason)
{
	nfs_log_refusal(req, object->rules, object->exp->config->path, object->entry, reason);
	return err;
}

static int refuse_flavor(const struct rpc_req *req, const struct nfs_object *object)
{
	return refuse(req, object, -EWRONGSEC, "its security flavor is not in sec=");
}

static const struct export_flavor *find_flavor(const struct export_entry *entry, uint32_t flavor)
{
	for (unsigned int i = 0; i < entry->nflavors; i++) {
		if (entry->flavors[i].flavor == flavor)
			return &entry->flavors[i];
	}
	return NULL;
}

/* The flavor whose options apply to a caller whose own is not in sec=, or NULL. */
static const struct export_flavor *stand_in_flavor(const struct rpc_req *req,
						   struct nfs_object *object)
{
	static const struct export_flavor probe = { .read_only = true, .all_squash = true };
	const struct export_entry *entry = object->entry;

	if (object->rules & NFS_RULE_MOUNTING)
		return &entry->flavors[0];
	if (object->rules & NFS_RULE_LOCKING &&
	    (req->cred.flavor == RPC_AUTH_SYS || entry->insecure_locks))
		return &entry->flavors[0];
	object->root_only = object->rules & NFS_RULE_ROOT_PROBE && nfs_entry_has_kerberos(entry);
	return object->root_only ? &probe : NULL;
}

static int map_identity(struct rpc_req *req, const struct export_flavor *flavor,
			struct nfs_object *object)
{
	const struct export_entry *entry = object->entry;
	struct fs_cred *cred = &object->caller.cred;
	const struct rpc_cred *claimed = &req->cred;
	int err = 0;

	if (flavor->all_squash || flavor->flavor == RPC_AUTH_NONE ||
	    claimed->flavor == RPC_AUTH_NONE) {
		*cred = (struct fs_cred){ .uid = entry->anonuid, .gid = entry->anongid };
		return 0;
	}
	*cred = (struct fs_cred){
		.uid = claimed->uid,
		.gid = claimed->gid,
		.groups = claimed->groups,
		.ngroups = claimed->ngroups,
		.root_group_as = flavor->root_squash ? entry->anongid : 0,
	};
	if (claimed->principal)
		err = nfs_kerberos_identify(req, cred);
	else if (nfs_settings.manage_gids && !(object->rules & NFS_RULE_MOUNTING))
		err = nfs_groups_replace(req, cred);
	if (cred->uid == (uid_t)-1 || (cred->uid == 0 && flavor->root_squash))
		cred->uid = entry->anonuid;
	if (cred->gid == (gid_t)-1 || (cred->gid == 0 && flavor->root_squash))
		cred->gid = entry->anongid;
	return err;
}

static const char *why_unmatched(const struct nfs_export *exp)
{
	return nfs_export_is_closed(exp) ? "not exported while a line for it is refused"
					 : "unmatched host";
}

static int refer(const struct rpc_req *req, const struct nfs_object *object)
{
	if (object->rules & NFS_RULE_REFERRALS)
		return -EMOVED;
	return refuse(req, object, -EACCES, "it is a referral, which only NFSv4 can follow");
}

/* Fills in all of @object but its node, which is set to NULL. */
static int admit(struct rpc_req *req, const struct nfs_export *exp, enum nfs_rules rules,
		 struct nfs_object *object)
{
	const struct export_flavor *flavor;
	int err;

	req->subject = exp->id;
	object->exp = exp;
	object->entry = NULL;
	object->rules = rules;
	object->root_only = false;
	object->node = NULL;
	err = exports_match(exp->config, req, &object->entry);
	if (err)
		return err == -EACCES ? refuse(req, object, err, why_unmatched(exp)) : err;
	flavor = find_flavor(object->entry, req->cred.flavor) ?: stand_in_flavor(req, object);
	if (!flavor)
		return refuse_flavor(req, object);
	/* A port vouches for a claimed identity; a ticket needs no such help. */
	if (flavor->secure && !req->peer->reserved_port && !req->cred.principal &&
	    !(rules & NFS_RULE_ANY_PORT))
		return refuse(
			req, object, -EPERM,
			"illegal port; a client that cannot use one below 1024 needs \"insecure\"");
	if (unlikely(object->entry->refer))
		return refer(req, object);

	object->caller.read_only = flavor->read_only;
	object->caller.sync = !object->entry->async;
	object->caller.exclusive = object->entry->exclusive;
	return map_identity(req, flavor, object);
}

static int enter(struct rpc_req *req, const struct nfs_export *exp, enum nfs_rules rules,
		 struct nfs_object *object)
{
	return admit(req, exp, rules, object) ?: io_limiter_enter(fs_export_limiter(exp->fs), req);
}

int nfs_resolve_with(struct rpc_req *req, struct slice handle, enum nfs_rules rules,
		     struct nfs_object *object)
{
	const struct nfs_export *exp;
	struct fs_handle_fields fields;
	int err = fs_handle_check(handle);

	object->node = NULL;
	if (err)
		return err;
	fields = fs_handle_parse(handle);
	exp = nfs_export_by_id(nfs_export_set_of(req), fields.export_id);
	if (!exp || fields.kind != FS_HANDLE_FILE)
		return -ESTALE;
	object->form = fields.form;
	err = enter(req, exp, rules, object);
	err = err
		      ?: fs_resolve(exp->fs, handle, object->entry->crossmnt, &req->waiter,
				    &object->node);
	if (!err && object->root_only && !fs_info(object->node)->is_root) {
		nfs_object_put(object);
		return refuse_flavor(req, object);
	}
	if (!err && unlikely(object->entry->subtree_check)) {
		err = fs_check_subtree(&object->caller, object->node, &req->waiter);
		if (err)
			nfs_object_put(object);
	}
	return err;
}

int nfs_resolve_root(struct rpc_req *req, const struct nfs_export *exp, enum nfs_rules rules,
		     enum fs_handle_form form, struct nfs_object *object)
{
	int err = enter(req, exp, rules, object);

	object->form = form;
	if (err)
		return err;
	if (object->entry->mountpoint &&
	    !fs_is_mount_point(object->entry->mountpoint_path ?: exp->config->path))
		return refuse(req, object, -ENOENT,
			      "nothing is mounted there, as \"mountpoint\" demands");
	return fs_root(exp->fs, form, &object->node);
}

int nfs_resolve_wrongsec(struct rpc_req *req, struct slice handle, struct nfs_object *object)
{
	const struct export_entry *entry = object->entry;
	struct fs_export *fs = object->exp->fs;
	int err = entry->refer ? -EMOVED : io_limiter_enter(fs_export_limiter(fs), req);

	object->caller = (struct fs_caller){
		.cred = { .uid = entry->anonuid, .gid = entry->anongid },
		.read_only = true,
	};
	if (err)
		return err;
	return handle.len ? fs_resolve(fs, handle, entry->crossmnt, &req->waiter, &object->node)
			  : fs_root(fs, object->form, &object->node);
}

static bool is_inside(const struct nfs_pseudo_node *pseudo, const struct nfs_export *exp)
{
	while (pseudo && pseudo != exp->pseudo)
		pseudo = pseudo->parent;
	return pseudo != NULL;
}

/* The export whose root is the directory that @name has just led to. */
static const struct nfs_export *nested_export(struct rpc_req *req, const struct nfs_object *dir,
					      const char *name, const struct fs_attr *attr)
{
	const struct nfs_pseudo_node *pseudo =
		nfs_pseudo_named(nfs_export_set_of(req), slice_from_string(name));

	for (; pseudo; pseudo = pseudo->next_same_name) {
		if (pseudo->exp && is_inside(pseudo->parent, dir->exp) &&
		    fs_export_is_at(pseudo->exp->fs, attr))
			return pseudo->exp;
	}
	return NULL;
}

/* Returns 1 if the look-up leads into @nested; 0 if that is hidden, or not for this client. */
static int cross(struct rpc_req *req, const struct nfs_object *dir, const struct nfs_export *nested,
		 enum nfs_crossing crossing, struct nfs_object *child)
{
	const struct export_entry *entry;
	int err = exports_match(nested->config, req, &entry);

	if (nfs_export_is_closed(nested) && (crossing == NFS_CROSS_ALL || dir->entry->crossmnt))
		return admit(req, nested, dir->rules, child);
	if (err)
		return err == -EACCES ? 0 : err;
	if (crossing != NFS_CROSS_ALL && !entry->nohide && !dir->entry->crossmnt)
		return 0;
	return nfs_resolve_root(req, nested, dir->rules, dir->form, child) ?: 1;
}

int nfs_lookup(struct rpc_req *req, const struct nfs_object *dir, const char *name,
	       enum nfs_crossing crossing, struct nfs_object *child, struct fs_attr *attr)
{
	const struct nfs_export *nested = NULL;
	bool mount_point;
	int err;

	*child = *dir;
	child->node = NULL;
	err = fs_lookup(&dir->caller, dir->node, name, &child->node, attr);
	mount_point = err == -EXDEV;
	if (mount_point || (!err && crossing == NFS_CROSS_ALL && S_ISDIR(attr->stx.stx_mode)))
		nested = nested_export(req, dir, name, attr);
	if (!nested && !mount_point)
		return err;

	if (nested) {
		struct nfs_object root = { 0 };

		err = cross(req, dir, nested, crossing, &root);
		if (err) {
			nfs_object_put(child);
			*child = root;
		}
		if (err < 0)
			return err;
	}
	if (child->node)
		err = 0;
	else if (dir->entry->crossmnt && !nested)
		err = fs_lookup_mounted(dir->node, name, &child->node);
	else
		err = fs_lookup_covered(dir->node, name, &child->node);
	err = err ?: fs_getattr(&child->caller, child->node, attr);
	if (err)
		nfs_object_put(child);
	return err;
}
