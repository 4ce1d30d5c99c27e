#include "nfs/common/audit.h"

#include <acl/libacl.h>

#include "nfs/audit/log.h"
#include "nfs/fs/change.h"
#include "nfs/fs/node.h"
#include "nfs/fs/path.h"
#include "rpc/proto/dispatch.h"

enum {
	STRANGERS_LINES_PER_S = 100,

	/* A read or write is the first if none like it is remembered from the same period. */
	FIRST_IO_PERIOD_MS = 10 * 60 * 1000,
	SEEN_SETS = 32768,
	SEEN_WAYS = 8,
};

static _Atomic uint64_t seen[SEEN_SETS][SEEN_WAYS];

static bool is_refusal(int err)
{
	return err == -EACCES || err == -EPERM || err == -EROFS;
}

static void begin(struct audit_line *line, const char *event, int err)
{
	audit_line_begin(line, event);
	audit_line_text(line, "result", err ? strerrorname_np(-err) ?: "EIO" : "ok");
}

static void put_claims(struct audit_line *line, const struct rpc_req *req)
{
	const struct rpc_cred *cred = &req->cred;

	audit_line_text(line, "client", addr_host(&req->peer->addr).text);
	audit_line_text(line, "protocol", req->program->name);
	if (cred->flavor == RPC_AUTH_SYS) {
		audit_line_number(line, "claimed_uid", cred->uid);
		audit_line_number(line, "claimed_gid", cred->gid);
	}
	if (cred->principal)
		audit_line_bytes(line, "principal", cred->principal->name);
	if (req->peer->certificate)
		audit_line_text(line, "certificate", req->peer->certificate);
}

/* Adds who did it, and logs the line. @node is any of the export's. */
static void finish(struct audit_line *line, const struct fs_caller *caller,
		   const struct fs_node *node)
{
	audit_line_text(line, "export", fs_export_path(fs_info(node)->exp));
	audit_line_number(line, "uid", caller->cred.uid);
	audit_line_number(line, "gid", caller->cred.gid);
	put_claims(line, caller->observer_arg);
	audit_log_add(line);
}

static void put_file(struct audit_line *line, const struct fs_node *node)
{
	char path[PATH_MAX];

	audit_line_text(line, "path", fs_node_live_path(node, path) ? path : NULL);
	audit_line_number(line, "inode", fs_info(node)->id.ino);
}

/* The keys under which one name of a change goes. The last two stand in for an unknown path. */
struct name_keys {
	const char *path, *directory, *name;
};

static void put_name(struct audit_line *line, const struct name_keys *keys, struct change_name name)
{
	char path[PATH_MAX + 1 + NAME_MAX];

	if (fs_node_live_path(name.dir, path)) {
		*(char *)mempcpy(stpcpy(strchr(path, '\0'), "/"), name.name,
				 strnlen(name.name, NAME_MAX)) = '\0';
		audit_line_text(line, keys->path, path);
	} else {
		audit_line_text(line, keys->path, NULL);
		audit_line_number(line, keys->directory, fs_info(name.dir)->id.ino);
		audit_line_text(line, keys->name, name.name);
	}
}

static void put_mode(struct audit_line *line, mode_t mode)
{
	char octal[sizeof("7777")];

	snprintf(octal, sizeof(octal), "%04o", mode & ALLPERMS);
	audit_line_text(line, "mode", octal);
}

static const char *type_name(mode_t type)
{
	switch (type) {
	case S_IFREG:
		return "file";
	case S_IFDIR:
		return "directory";
	case S_IFLNK:
		return "symlink";
	case S_IFIFO:
		return "fifo";
	case S_IFSOCK:
		return "socket";
	default:
		return "device";
	}
}

/* The mode and owner are read back, since the directory has a say in them. */
static void put_creation(struct audit_line *line, const struct change *change)
{
	struct statx made;

	audit_line_text(line, "type", type_name(change->how->type));
	if (change->how->type == S_IFLNK)
		audit_line_bytes(line, "target", change->how->link_text);
	if (!change->node || stat_at(change->node->fd, "", &made))
		return;
	put_mode(line, made.stx_mode);
	audit_line_number(line, "owner", made.stx_uid);
	audit_line_number(line, "group", made.stx_gid);
}

static void put_attributes(struct audit_line *line, const struct fs_sattr *sattr)
{
	if (sattr->valid & FS_SET_MODE)
		put_mode(line, sattr->mode);
	if (sattr->valid & FS_SET_UID)
		audit_line_number(line, "owner", sattr->uid);
	if (sattr->valid & FS_SET_GID)
		audit_line_number(line, "group", sattr->gid);
	if (sattr->valid & FS_SET_SIZE)
		audit_line_number(line, "size", sattr->size);
}

static void put_acl(struct audit_line *line, const char *key, acl_t acl)
{
	char *text =
		acl ? acl_to_any_text(acl, NULL, ',', TEXT_NUMERIC_IDS | TEXT_ABBREVIATE) : NULL;

	if (!text)
		return;
	audit_line_text(line, key, text);
	acl_free(text);
}

/* NULL for a change that is not logged. */
static const char *event_of(const struct change *change)
{
	const unsigned int logged = FS_SET_MODE | FS_SET_UID | FS_SET_GID | FS_SET_SIZE;

	switch (change->op) {
	case CHANGE_SETATTR:
		return change->sattr->valid & logged ? "setattr" : NULL;
	case CHANGE_SET_ACL:
		return "setacl";
	case CHANGE_CREATE:
		return "create";
	case CHANGE_LINK:
		return "link";
	case CHANGE_REMOVE:
		return "remove";
	case CHANGE_RENAME:
		return "rename";
	default:
		return NULL;
	}
}

static int await_room(const struct change *change)
{
	return event_of(change) ? audit_log_await_room(change->caller->waiter) : 0;
}

/* Whether a creation has failed only to go on with the file that is already there. */
static bool opens_existing(const struct change *change, int err)
{
	struct statx unused;

	if (change->op != CHANGE_CREATE || change->how->mode == FS_CREATE_GUARDED)
		return false;
	return err == -EEXIST || (is_refusal(err) && change->how->mode == FS_CREATE_UNCHECKED &&
				  stat_at(change->to.dir->fd, change->to.name, &unused) == 0);
}

static void record_change(const struct change *change, int err)
{
	static const struct name_keys first = { "path", "directory", "name" },
				      second = { "new_path", "new_directory", "new_name" };
	struct rpc_req *req = change->caller->observer_arg;
	const char *event = event_of(change);
	struct audit_line line;

	if (!event || is_transient(err) || opens_existing(change, err))
		return;
	req->refusal_audited |= is_refusal(err);
	/* A change that is refused outright has not waited for room. */
	if (is_refusal(err) && !audit_log_has_room())
		return;
	begin(&line, event, err);
	if (change->op == CHANGE_CREATE || change->from.dir) {
		put_name(&line, &first, change->from.dir ? change->from : change->to);
		if (change->inode)
			audit_line_number(&line, "inode", change->inode->id.ino);
	} else {
		put_file(&line, change->node);
	}
	if (change->op == CHANGE_CREATE)
		put_creation(&line, change);
	else if (change->to.dir)
		put_name(&line, &second, change->to);
	if (change->replaced)
		audit_line_number(&line, "replaced_inode", change->replaced->id.ino);
	if (change->sattr)
		put_attributes(&line, change->sattr);
	put_acl(&line, "acl", change->acl);
	put_acl(&line, "default_acl", change->default_acl);
	finish(&line, change->caller, change->node ?: change->from.dir ?: change->to.dir);
}

int audit_attach(struct rpc_req *req, struct nfs_object *object)
{
	static const struct change_observer observer = { await_room, record_change };

	object->caller.observer = &observer;
	object->caller.observer_arg = req;
	return object->entry->audit == EXPORT_AUDIT_ALL ? audit_log_await_room(&req->waiter) : 0;
}

static void put_operation(struct audit_line *line, const struct rpc_req *req)
{
	audit_line_text(line, "operation", req->activity.operation ?: req->proc->name);
}

void audit_record_refusal(const struct nfs_object *object, int err)
{
	struct rpc_req *req = object->caller.observer_arg;
	struct audit_line line;

	if (!is_refusal(err) || req->refusal_audited || !audit_log_has_room())
		return;
	begin(&line, "refused", err);
	put_file(&line, object->node);
	put_operation(&line, req);
	finish(&line, &object->caller, object->node);
}

static bool has_audited_entry(struct rpc_req *req, const char *path)
{
	const struct nfs_pseudo_node *pseudo =
		nfs_pseudo_by_path(nfs_export_set_of(req), slice_from_string(path));

	return pseudo && pseudo->exp && export_is_audited(pseudo->exp->config);
}

/* Anyone can provoke these lines, and must not be able to fill the disk with them quickly. */
static bool strangers_may_add_one(void)
{
	static _Atomic int64_t second;
	static atomic_uint added;
	int64_t now = clock_ms() / 1000;

	if (atomic_exchange(&second, now) != now)
		added = 0;
	if (added++ < STRANGERS_LINES_PER_S)
		return audit_log_has_room();
	audit_log_note_lost();
	return false;
}

void audit_export_refusal(struct rpc_req *req, const char *path, const struct export_entry *entry,
			  const char *reason)
{
	bool repeated = req->refusal_audited;
	struct audit_line line;

	req->refusal_audited = true;
	if (repeated || !(entry ? entry->audit : has_audited_entry(req, path)) ||
	    !strangers_may_add_one())
		return;
	begin(&line, "refused", -EACCES);
	audit_line_text(&line, "path", path);
	put_operation(&line, req);
	audit_line_text(&line, "reason", reason);
	put_claims(&line, req);
	audit_log_add(&line);
}

/* Threads that race here, or a full set, only make a line appear again. */
static bool is_first(const struct nfs_object *file, int access)
{
	const uint64_t facts[] = {
		table_hash(fs_handle_bytes(&fs_info(file->node)->handle)),
		table_hash(addr_bytes(&((struct rpc_req *)file->caller.observer_arg)->peer->addr)),
		(uint64_t)file->caller.cred.uid << 32 | (uint32_t)access,
		(uint64_t)(clock_ms() / FIRST_IO_PERIOD_MS),
	};
	uint64_t digest = table_hash(TABLE_KEY(facts));
	_Atomic uint64_t *set = seen[digest % SEEN_SETS];

	for (size_t way = 0; way < SEEN_WAYS; way++) {
		if (set[way] == digest)
			return false;
	}
	for (size_t way = SEEN_WAYS - 1; way > 0; way--)
		set[way] = set[way - 1];
	set[0] = digest;
	return true;
}

void audit_record_io(const struct nfs_object *file, int access)
{
	struct audit_line line;

	if (!file->caller.observer || !is_first(file, access))
		return;
	begin(&line, access == W_OK ? "write" : "read", 0);
	put_file(&line, file->node);
	finish(&line, &file->caller, file->node);
}

void audit_record_open(const struct nfs_object *file, bool reads, bool writes)
{
	struct audit_line line;

	begin(&line, "open", 0);
	put_file(&line, file->node);
	audit_line_text(&line, "access", !writes ? "read" : !reads ? "write" : "both");
	finish(&line, &file->caller, file->node);
}
