#include "nfs/common/access.h"

#include "nfs/base/settings.h"
#include "nfs/common/audit.h"
#include "nfs/common/awaited.h"
#include "nfs/common/kernel_handles.h"
#include "nfs/common/limits.h"
#include "nfs/fs/pause.h"
#include "nfs/idmap/groups.h"
#include "nfs/idmap/kerberos.h"
#include "rpc/proto/dispatch.h"
#include "rpc/sched/thread.h"
#include "rpc/util/log.h"

static _Atomic uint64_t refusals;

uint64_t nfs_refusal_count(void)
{
	return refusals;
}

void nfs_log_refusal(struct rpc_req *req, enum nfs_rules rules, const char *path,
		     const struct export_entry *entry, const char *reason)
{
	const char *kind = rules & NFS_RULE_MOUNTING ? "mount" : req->program->name;

	refusals++;
	audit_export_refusal(req, path, entry, reason);
	if (entry)
		log_limited(LOG_NOTICE, "refused %s request from %s for %s (%s at %s:%u): %s", kind,
			    addr_endpoint(&req->peer->addr).text, path, entry->client, entry->file,
			    entry->line, reason);
	else
		log_limited(LOG_NOTICE, "refused %s request from %s for %s: %s", kind,
			    addr_endpoint(&req->peer->addr).text, path, reason);
}

static int refuse(struct rpc_req *req, const struct nfs_object *object, int err, const char *reason)
{
	nfs_log_refusal(req, object->rules, object->exp->config->path, object->entry, reason);
	return err;
}

static int refuse_flavor(struct rpc_req *req, const struct nfs_object *object)
{
	if (object->rules & NFS_RULE_FLAVOR_EXCUSED)
		return -EWRONGSEC;
	return refuse(req, object, -EWRONGSEC, "its security flavor is not in sec=");
}

/* No client sends MOUNT or NLM under TLS, whatever it has mounted with. */
static int check_xprtsec(struct rpc_req *req, const struct nfs_object *object)
{
	static const char *const reasons[XPRTSEC_MODES] = {
		[XPRTSEC_NONE] = "it came in clear text, and xprtsec= demands TLS",
		[XPRTSEC_TLS] = "it uses TLS without a client certificate, and xprtsec= lacks tls",
		[XPRTSEC_MTLS] = "it uses TLS with a client certificate, and xprtsec= lacks mtls",
	};

	if (export_entry_admits(object->entry, req->peer->xprtsec) ||
	    object->rules & NFS_RULE_MOUNTING)
		return 0;
	if (!(object->rules & NFS_RULE_LOCKING))
		return refuse(req, object, -EWRONGSEC, reasons[req->peer->xprtsec]);
	if (object->entry->insecure_locks)
		return 0;
	return refuse(req, object, -EWRONGSEC,
		      "NFSv3 locks come in clear text, and xprtsec= demands TLS; mount with NFSv4, "
		      "or export with insecure_locks");
}

/* A digest of the caller's address, which is never 0. It need not resist forgery. */
static uint64_t client_of(const struct rpc_req *req)
{
	struct slice address = addr_bytes(&req->peer->addr);
	uint64_t digest = 0;

	for (size_t at = 0; at < address.len; at += XDR_UNIT)
		digest = (digest + load_be32(address.data + at)) * HASH_GOLDEN;
	return digest ?: 1;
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

static int refer(struct rpc_req *req, const struct nfs_object *object)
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

	ACTIVITY_NOTE(req, subject, exp->subject);
	object->exp = exp;
	object->entry = NULL;
	object->rules = rules;
	object->root_only = false;
	object->covered_by = NULL;
	object->node = NULL;
	err = exports_match(exp->config, req, &object->entry);
	if (err)
		return err == -EACCES ? refuse(req, object, err, why_unmatched(exp)) : err;
	err = check_xprtsec(req, object);
	if (err)
		return err;
	flavor = export_entry_flavor(object->entry, req->cred.flavor)
			 ?: stand_in_flavor(req, object);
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

	object->caller.client = client_of(req);
	object->caller.clientid = 0;
	object->caller.waiter = &req->waiter;
	object->caller.batch = rpc_batch_epoch();
	object->caller.read_only = flavor->read_only;
	object->caller.sync = !object->entry->async;
	object->caller.exclusive = object->entry->exclusive;
	object->caller.observer = NULL;
	err = map_identity(req, flavor, object);
	if (!err && unlikely(object->entry->audit))
		err = audit_attach(req, object);
	if (!err)
		ACTIVITY_NOTE(req, user, object->caller.cred.uid + UINT64_C(1));
	return err;
}

void nfs_note_file(struct rpc_req *req, const struct nfs_object *object)
{
	ACTIVITY_NOTE(req, subject, object->exp->subject);
	ACTIVITY_NOTE(req, device, fs_info(object->node)->id.dev);
	ACTIVITY_NOTE(req, inode, fs_info(object->node)->id.ino);
}

static int enter_limiter(struct rpc_req *req, const struct nfs_object *object)
{
	if (unlikely(fs_export_is_shut(object->exp->fs)))
		return -EAGAIN;
	return io_limiter_enter(fs_export_limiter(object->exp->fs), req);
}

int nfs_choose_by_fsid(struct rpc_req *req, const struct nfs_export *first,
		       const struct nfs_export **chosen)
{
	const struct export_entry *best = NULL, *entry;

	for (const struct nfs_export *exp = first; exp; exp = exp->next_same_id) {
		int err = exports_match(exp->config, req, &entry);

		/* A path that cannot be matched yet may be the one that comes first. */
		if (err == -EPARKED || err == -EAGAIN)
			return err;
		if (!err && export_fsid_compare(&entry->fsid, &exp->fsid) == 0 &&
		    (!best || entry->order < best->order)) {
			best = entry;
			*chosen = exp;
		}
	}
	return best ? 0 : -EACCES;
}

/* Several paths have the id of *@exp. A handle of the first form may have another client's fsid. */
static int choose_for_handle(struct rpc_req *req, const struct nfs_export **exp)
{
	int err = nfs_choose_by_fsid(req, *exp, exp);
	const struct export_entry *entry;

	for (const struct nfs_export *each = *exp; each && err == -EACCES;
	     each = each->next_same_id) {
		err = exports_match(each->config, req, &entry);
		if (!err)
			*exp = each;
	}
	return err == -EACCES ? 0 : err;
}

/* Whether the export's disk or directory has yet to come. If so, the log and status say so. */
static bool is_awaited(const struct nfs_object *object)
{
	const struct export_config *config = object->exp->config;
	const char *mount_point = export_entry_mount_point(config, object->entry);
	char real[PATH_MAX];

	if (mount_point && !fs_is_mount_point(mount_point))
		nfs_awaited_note(config->path, mount_point);
	else if (fs_real_path(config->path, real) == -ENOENT)
		nfs_awaited_note(config->path, NULL);
	else
		return false;
	return true;
}

static int find_node(struct rpc_req *req, struct slice handle, struct nfs_object *object)
{
	if (unlikely(fs_handle_is_kernels(handle)))
		return nfs_kernel_find_node(req, handle, object);
	return fs_resolve(object->exp->fs, handle, object->entry->crossmnt, &req->waiter,
			  &object->node);
}

/* A handle is not known to be stale until the export itself is there. */
static int find_node_or_wait(struct rpc_req *req, struct slice handle, struct nfs_object *object)
{
	int err = find_node(req, handle, object);

	if (err != -ESTALE)
		return err;
	if (is_awaited(object))
		return -EAGAIN;
	/* The disk may have been mounted between the two looks. */
	return nfs_awaited_ever() ? find_node(req, handle, object) : err;
}

/* Sets the export and form of @object. */
static int find_export(struct rpc_req *req, struct slice handle, struct nfs_object *object)
{
	struct fs_handle_fields fields;
	int err;

	if (unlikely(fs_handle_is_kernels(handle)))
		return nfs_kernel_find_export(req, handle, object);
	err = fs_handle_check(handle);
	if (err)
		return err;
	fields = fs_handle_parse(handle);
	if (fields.kind != FS_HANDLE_FILE)
		return -ESTALE;
	object->exp = nfs_export_by_id(nfs_export_set_of(req), fields.export_id);
	if (!object->exp)
		return -ESTALE;
	object->form = fields.form;
	return unlikely(object->exp->next_same_id) ? choose_for_handle(req, &object->exp) : 0;
}

int nfs_resolve_with(struct rpc_req *req, struct slice handle, enum nfs_rules rules,
		     struct nfs_object *object)
{
	int err;

	object->node = NULL;
	err = find_export(req, handle, object);
	err = err ?: admit(req, object->exp, rules, object);
	if (!err && !(rules & (NFS_RULE_COMPOUND | NFS_RULE_LOCKING)))
		err = nfs_limit_operation(req, object);
	err = err ?: enter_limiter(req, object);
	err = err ?: find_node_or_wait(req, handle, object);
	if (!err)
		nfs_note_file(req, object);
	if (!err && object->root_only && !fs_info(object->node)->is_root)
		err = refuse_flavor(req, object);
	if (!err && unlikely(object->entry->subtree_check))
		err = fs_check_subtree(&object->caller, object->node, &req->waiter);
	if (err)
		nfs_object_put(object);
	return err;
}

/* Loading the table cannot tell that a name and a subnet, say, have a client in common. */
static int check_fsid_is_own(struct rpc_req *req, const struct nfs_object *object)
{
	const struct nfs_export *first = nfs_export_by_id(nfs_export_set_of(req), object->exp->id);
	const struct nfs_export *owner = object->exp;
	int err = first->next_same_id ? nfs_choose_by_fsid(req, first, &owner) : 0;

	if (err == -EPARKED || err == -EAGAIN)
		return err;
	if (owner == object->exp)
		return 0;
	return refuse(req, object, -EACCES,
		      "an earlier entry gives this client the same fsid for another path");
}

int nfs_resolve_root(struct rpc_req *req, const struct nfs_export *exp, enum nfs_rules rules,
		     enum fs_handle_form form, struct nfs_object *object)
{
	int err = admit(req, exp->pseudo->exp, rules, object);
	const char *mount_point;

	if (form == FS_FORM_KERNEL && object->entry && !object->entry->kernel_handles)
		form = FS_FORM_USUAL;
	object->form = form;
	if (form != FS_FORM_FIRST && (!err || err == -EWRONGSEC))
		object->exp = nfs_export_for_entry(exp, object->entry);
	err = err ?: check_fsid_is_own(req, object) ?: enter_limiter(req, object);
	if (err)
		return err;
	mount_point = export_entry_mount_point(exp->config, object->entry);
	if (mount_point && !fs_is_mount_point(mount_point))
		return refuse(req, object, -ENOENT,
			      "nothing is mounted there, as \"mountpoint\" demands");
	return fs_root(object->exp->fs, form, &object->node);
}

int nfs_resolve_wrongsec(struct rpc_req *req, struct slice handle, struct nfs_object *object)
{
	const struct export_entry *entry = object->entry;
	int err = entry->refer ? -EMOVED : enter_limiter(req, object);

	object->caller = (struct fs_caller){
		.cred = { .uid = entry->anonuid, .gid = entry->anongid },
		.read_only = true,
	};
	if (err)
		return err;
	return handle.len ? find_node_or_wait(req, handle, object)
			  : fs_root(object->exp->fs, object->form, &object->node);
}
