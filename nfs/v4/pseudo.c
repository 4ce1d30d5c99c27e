#include "nfs/v4/pseudo.h"

#include <stdio.h>

#include "nfs/v4/referral.h"

/* 1 if the client may use the export at @pseudo, 0 if not or if there is none, or an error. */
static int admits(struct compound *c, const struct nfs_pseudo_node *pseudo)
{
	const struct export_entry *entry;
	int err = pseudo->exp ? exports_match(pseudo->exp->config, c->req, &entry) : -EACCES;

	return err == -EACCES ? 0 : err ?: 1;
}

/* As that, for any export below @pseudo. One whose name service is down does not hide another. */
static int admits_below(struct compound *c, const struct nfs_pseudo_node *pseudo)
{
	int result = 0;

	for (const struct nfs_pseudo_node *child = pseudo->first_child; child;
	     child = child->next_sibling) {
		int found = admits(c, child) ?: admits_below(c, child);

		if (found > 0 || found == -EPARKED)
			return found;
		result = result ?: found;
	}
	return result;
}

int nfs4_pseudo_admits_anywhere(struct compound *c)
{
	const struct nfs_pseudo_node *top = nfs_export_set_of(c->req)->top;

	return admits(c, top) ?: admits_below(c, top);
}

static int enter(struct compound *c, const struct nfs_pseudo_node *pseudo, enum fs_handle_form form,
		 struct nfs4_fh *file)
{
	int found = admits(c, pseudo);

	*file = (struct nfs4_fh){ .object.form = form };
	if (found > 0)
		return nfs4_accept_absent(file,
					  nfs_resolve_root(c->req, pseudo->exp, NFS_RULE_REFERRALS,
							   form, &file->object));
	if (found == 0)
		found = pseudo->parent ? admits_below(c, pseudo) : 1;
	if (found <= 0)
		return found ?: -ENOENT;
	file->pseudo = pseudo;
	return 0;
}

int nfs4_pseudo_enter(struct compound *c, const struct nfs_pseudo_node *pseudo,
		      struct nfs4_fh *file)
{
	return enter(c, pseudo, c->current.object.form, file);
}

static int pseudo_root(struct compound *c, const struct nfs_pseudo_node **pseudo)
{
	const struct nfs_export_set *exports = nfs_export_set_of(c->req);
	int found = exports->v4_root ? admits(c, exports->v4_root->pseudo) : 0;

	*pseudo = found > 0 ? exports->v4_root->pseudo : exports->top;
	return MIN(found, 0);
}

int nfs4_pseudo_root(struct compound *c, struct nfs4_fh *file)
{
	const struct nfs_pseudo_node *pseudo;

	return pseudo_root(c, &pseudo) ?: enter(c, pseudo, FS_FORM_USUAL, file);
}

int nfs4_pseudo_resolve(struct compound *c, struct slice handle, struct nfs4_fh *file)
{
	const struct nfs_pseudo_node *pseudo;
	int found = fs_handle_check(handle);

	if (found)
		return found;
	pseudo = nfs_pseudo_by_id(nfs_export_set_of(c->req), fs_handle_parse(handle).export_id);
	if (!pseudo)
		return -ESTALE;
	found = pseudo->parent ? admits_below(c, pseudo) : 1;
	*file = (struct nfs4_fh){ .object.form = fs_handle_form(handle), .pseudo = pseudo };
	return found > 0 ? 0 : found ?: -ESTALE;
}

int nfs4_pseudo_lookup(struct compound *c, const struct nfs_pseudo_node *dir, const char *name,
		       struct nfs4_fh *file)
{
	const struct nfs_pseudo_node *pseudo;
	char path[PATH_MAX + NAME_MAX + 2];
	int err;

	snprintf(path, sizeof(path), "%.*s/%s", (int)dir->path.len, (const char *)dir->path.data,
		 name);
	pseudo = nfs_pseudo_by_path(nfs_export_set_of(c->req), slice_from_string(path));
	if (!pseudo)
		return -ENOENT;
	err = nfs4_pseudo_enter(c, pseudo, file);
	if (err == -ENOENT && !file->object.exp)
		nfs_log_refusal(c->req, NFS_RULE_REFERRALS, path, NULL, "unmatched host");
	return err;
}

/* The directory @pseudo, reached from the root of the export @above. */
static int descend(struct compound *c, const struct nfs_export *above,
		   const struct nfs_pseudo_node *pseudo, struct nfs4_fh *file)
{
	size_t skip = above->pseudo->path.len + 1;
	char path[PATH_MAX];
	struct fs_node *root;
	int err = nfs4_pseudo_enter(c, above->pseudo, file);

	if (err || pseudo == above->pseudo || file->pseudo)
		return err;
	snprintf(path, sizeof(path), "%.*s", (int)(pseudo->path.len - skip),
		 (const char *)pseudo->path.data + skip);
	root = file->object.node;
	file->object.node = NULL;
	err = fs_lookup_path(root, path, file->object.entry->crossmnt, &file->object.node);
	fs_node_put(root);
	return err;
}

int nfs4_pseudo_parent(struct compound *c, const struct nfs_pseudo_node *pseudo,
		       struct nfs4_fh *file)
{
	const struct nfs_pseudo_node *root;
	int err = pseudo_root(c, &root);

	if (err || pseudo == root || !pseudo->parent)
		return err ?: -ENOENT;
	for (const struct nfs_export *above = nfs_export_above(pseudo); above;
	     above = nfs_export_above(above->pseudo)) {
		int found = admits(c, above->pseudo);

		if (found)
			return found < 0 ? found : descend(c, above, pseudo->parent, file);
	}
	return nfs4_pseudo_enter(c, pseudo->parent, file);
}

int nfs4_pseudo_path(struct compound *c, const struct nfs_pseudo_node *pseudo, struct slice *path)
{
	const struct nfs_pseudo_node *root, *above = pseudo;
	int err = pseudo_root(c, &root);

	while (above != root && above->parent)
		above = above->parent;
	*path = slice_make(pseudo->path.data + above->path.len, pseudo->path.len - above->path.len);
	return err;
}

void nfs4_pseudo_handle(const struct nfs4_fh *file, struct fs_handle *handle)
{
	fs_handle_make(handle, &(struct fs_handle_fields){ .form = file->object.form,
							   .kind = FS_HANDLE_PSEUDO,
							   .export_id = file->pseudo->id });
}

/* Everything changes when the exports are reloaded. */
void nfs4_pseudo_getattr(struct compound *c, const struct nfs_pseudo_node *pseudo,
			 struct fs_attr *attr)
{
	struct timespec loaded = nfs_export_set_of(c->req)->loaded_at;
	struct statx_timestamp time = { .tv_sec = loaded.tv_sec,
					.tv_nsec = (uint32_t)loaded.tv_nsec };

	attr->stx = (struct statx){
		.stx_mode = S_IFDIR | 0555,
		.stx_nlink = 2,
		.stx_size = 4 * KiB,
		.stx_ino = nfs4_pseudo_fileid(pseudo),
		.stx_atime = time,
		.stx_mtime = time,
		.stx_ctime = time,
	};
	attr->change = (uint64_t)loaded.tv_sec * 1000000000 + time.tv_nsec;
}
