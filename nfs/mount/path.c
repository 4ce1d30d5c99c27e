/*
 * A path is resolved first, and then checked against the exports.
 *
 * Most paths have no symbolic link, and are opened beneath their export's root. Following links can
 * lead to any file system, for any caller, so that has an I/O limiter of its own. A path that
 * cannot be followed is refused like one that is not exported, so a client learns nothing of the
 * rest.
 */
#include "nfs/mount/path.h"

#include "rpc/sched/req.h"

static struct io_limiter following;

void mount_paths_start(void)
{
	io_limiter_init(&following);
}

bool mount_path_make(struct rpc_req *req, struct slice bytes, struct mount_path *path)
{
	char asked[MOUNT_PATH_MAX + 1];

	if (bytes.len > MOUNT_PATH_MAX || memchr(bytes.data, 0, bytes.len))
		return false;
	*(char *)mempcpy(asked, bytes.data, bytes.len) = '\0';
	exports_locate(nfs_export_set_of(req)->table, asked, path->text);
	return true;
}

static const struct nfs_export *deepest_export(const struct nfs_export_set *exports,
					       const char *path)
{
	const struct nfs_pseudo_node *pseudo;
	size_t len = strlen(path);

	while (!(pseudo = nfs_pseudo_by_path(exports, slice_make(path, len))))
		len = (size_t)((const char *)memrchr(path, '/', len) - path);
	return pseudo->exp ?: nfs_export_above(pseudo);
}

/*
 * Gives the deepest export around @path that admits this client, or that is closed to all. Failing
 * that, it returns -EACCES and gives the deepest of all, or NULL.
 */
static int choose_export(struct rpc_req *req, const char *path, const struct nfs_export **result)
{
	*result = deepest_export(nfs_export_set_of(req), path);
	for (const struct nfs_export *exp = *result; exp; exp = nfs_export_above(exp->pseudo)) {
		const struct export_entry *entry;
		int err = nfs_export_is_closed(exp) ? 0 : exports_match(exp->config, req, &entry);

		if (err != -EACCES) {
			*result = exp;
			return err;
		}
	}
	return -EACCES;
}

/* Returns -ELOOP, and logs nothing, if @path has a symbolic link below its export's root. */
static int open_literally(struct rpc_req *req, const char *path, enum nfs_rules rules,
			  enum fs_handle_form form, struct nfs_object *object)
{
	const struct nfs_export *exp;
	struct fs_node *root;
	const char *rest;
	int err = choose_export(req, path, &exp);

	if (!exp) {
		nfs_log_refusal(req, rules, path, NULL, "not exported");
		return -EACCES;
	}
	/* nfs_resolve_root() says why the client is not admitted. */
	if (!err || err == -EACCES)
		err = nfs_resolve_root(req, exp, rules, form, object);
	rest = path + exp->pseudo->path.len;
	if (err || !rest[0] || !rest[1])
		return err;

	root = object->node;
	object->node = NULL;
	err = fs_lookup_path(root, rest + 1, object->entry->crossmnt, &object->node);
	fs_node_put(root);
	if (err == -EXDEV)
		nfs_log_refusal(
			req, rules, path, object->entry,
			"it is on another file system than its export, which lacks \"crossmnt\"");
	else if (err && err != -ELOOP)
		nfs_log_refusal(req, rules, path, object->entry, strerror(-err));
	return err;
}

int mount_path_open(struct rpc_req *req, const struct mount_path *path, enum nfs_rules rules,
		    enum fs_handle_form form, struct nfs_object *object)
{
	const struct nfs_export *exp;
	char real[PATH_MAX];
	int err = choose_export(req, path->text, &exp);

	object->node = NULL;
	if (err != -EACCES) {
		err = err ?: open_literally(req, path->text, rules, form, object);
		if (err != -ELOOP)
			return err;
	}
	err = io_limiter_enter(&following, req);
	if (err)
		return err;
	err = open_literally(req, fs_real_path(path->text, real) ? path->text : real, rules, form,
			     object);
	if (err != -ELOOP)
		return err;
	nfs_log_refusal(req, rules, path->text, object->entry,
			"a symbolic link in it leads nowhere");
	return -EACCES;
}

int mount_resolve(struct rpc_req *req, struct slice bytes, enum nfs_rules rules,
		  struct nfs_object *object)
{
	struct mount_path path;

	object->node = NULL;
	if (!mount_path_make(req, bytes, &path))
		return -EINVAL;
	return mount_path_open(req, &path, rules, FS_FORM_USUAL, object);
}
