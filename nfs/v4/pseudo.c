#include "nfs/v4/pseudo.h"

#include <stdio.h>

#include "nfs/common/kernel_handles.h"
#include "nfs/v4/referral.h"

/* As exports_match(), for a node that need not be exported. */
static int match(struct compound *c, const struct nfs_pseudo_node *pseudo,
		 const struct export_entry **entry)
{
	return pseudo->exp ? exports_match(pseudo->exp->config, c->req, entry) : -EACCES;
}

static int match_at_or_below(struct compound *c, const struct nfs_pseudo_node *pseudo);

/* 0 if an export below @pseudo admits the client. One whose name service is down hides no other. */
static int match_below(struct compound *c, const struct nfs_pseudo_node *pseudo)
{
	int failure = -EACCES;

	for (const struct nfs_pseudo_node *child = pseudo->first_child; child;
	     child = child->next_sibling) {
		int err = match_at_or_below(c, child);

		if (!err || err == -EPARKED)
			return err;
		if (err != -EACCES)
			failure = err;
	}
	return failure;
}

static int match_at_or_below(struct compound *c, const struct nfs_pseudo_node *pseudo)
{
	const struct export_entry *entry;
	int err = match(c, pseudo, &entry);

	return err == -EACCES ? match_below(c, pseudo) : err;
}

int nfs4_pseudo_match_any(struct compound *c)
{
	return match_at_or_below(c, nfs_export_set_of(c->req)->top);
}

/* Makes @file the directory @pseudo, or returns @if_hidden if it leads the client nowhere. */
static int become_pseudo(struct compound *c, const struct nfs_pseudo_node *pseudo,
			 struct nfs4_fh *file, int if_hidden)
{
	int err = pseudo->parent ? match_below(c, pseudo) : 0;

	if (err)
		return err == -EACCES ? if_hidden : err;
	file->kind = NFS4_FH_PSEUDO;
	file->pseudo = pseudo;
	return 0;
}

static int enter(struct compound *c, const struct nfs_pseudo_node *pseudo, enum fs_handle_form form,
		 struct nfs4_fh *file)
{
	const struct export_entry *entry;
	int err = match(c, pseudo, &entry);

	*file = (struct nfs4_fh){ .object.form = form };
	if (err)
		return err == -EACCES ? become_pseudo(c, pseudo, file, -ENOENT) : err;
	return nfs4_fh_classify(file, nfs_resolve_root(c->req, pseudo->exp, NFS_RULE_REFERRALS,
						       form, &file->object));
}

int nfs4_pseudo_enter(struct compound *c, const struct nfs_pseudo_node *pseudo,
		      struct nfs4_fh *file)
{
	return enter(c, pseudo, c->current.object.form, file);
}

int nfs4_pseudo_pass_through(struct compound *c, struct nfs4_fh *file, int err)
{
	struct nfs4_fh passage = { .object.form = file->object.form };
	int passage_err;

	if (file->object.form == FS_FORM_FIRST || err == -EPARKED)
		return err;
	passage_err = become_pseudo(c, file->object.covered_by, &passage, -ENOENT);
	if (passage_err == -ENOENT)
		return err;
	nfs4_fh_clear(file);
	*file = passage;
	return passage_err;
}

static int pseudo_root(struct compound *c, const struct nfs_pseudo_node **pseudo)
{
	const struct nfs_export_set *exports = nfs_export_set_of(c->req);
	const struct nfs_export *root;
	int err = nfs_choose_by_fsid(c->req, exports->v4_roots, &root);

	*pseudo = err ? exports->top : root->pseudo;
	return err == -EACCES ? 0 : err;
}

int nfs4_pseudo_root(struct compound *c, struct nfs4_fh *file)
{
	const struct nfs_pseudo_node *pseudo;

	return pseudo_root(c, &pseudo) ?: enter(c, pseudo, FS_FORM_USUAL, file);
}

int nfs4_pseudo_resolve(struct compound *c, struct slice handle, struct nfs4_fh *file)
{
	const struct nfs_pseudo_node *pseudo;
	int err = fs_handle_check(handle);

	if (err)
		return err;
	pseudo = nfs_pseudo_by_id(nfs_export_set_of(c->req), fs_handle_parse(handle).export_id);
	*file = (struct nfs4_fh){ .object.form = fs_handle_form(handle) };
	return pseudo ? become_pseudo(c, pseudo, file, -ESTALE) : -ESTALE;
}

int nfs4_pseudo_resolve_kernels(struct compound *c, struct slice handle, struct nfs4_fh *file)
{
	const struct nfs_pseudo_node *pseudo;
	int err = nfs_kernel_find_pseudo(c->req, handle, &pseudo);

	if (err || !pseudo)
		return err ?: -ENOENT;
	*file = (struct nfs4_fh){ .object.form = FS_FORM_KERNEL };
	return become_pseudo(c, pseudo, file, -ESTALE);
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

/* The export under which a client that walks down from its root finds a directory. */
struct holder {
	const struct nfs_pseudo_node *top; /* NULL for a directory of the pseudo file system */
	const struct export_entry *entry;
};

static int find_holder(struct compound *c, const struct nfs_pseudo_node *root,
		       const struct nfs_pseudo_node *pseudo, struct holder *holder)
{
	enum fs_handle_form form = c->current.object.form;
	const struct export_entry *entry;
	int err =
		pseudo != root && pseudo->parent ? find_holder(c, root, pseudo->parent, holder) : 0;
	bool mount_point;

	err = err ?: match(c, pseudo, &entry);
	if (err && err != -EACCES)
		return err;
	mount_point = holder->top && fs_is_mount_point(pseudo->path_text);
	if (!err && (!holder->top || mount_point ||
		     nfs_plain_directory_crosses(entry, holder->entry, form)))
		*holder = (struct holder){ pseudo, entry };
	else if (mount_point && (pseudo->exp || !holder->entry->crossmnt))
		holder->top = NULL;
	return 0;
}

/* The directory @pseudo, reached from the root of the export at @top. */
static int descend(struct compound *c, const struct nfs_pseudo_node *top,
		   const struct nfs_pseudo_node *pseudo, struct nfs4_fh *file)
{
	struct fs_node *root;
	int err = nfs4_pseudo_enter(c, top, file);

	if (err || pseudo == top || nfs4_is_pseudo(file))
		return err;
	root = file->object.node;
	file->object.node = NULL;
	err = fs_lookup_path(root, pseudo->path_text + top->path.len + 1,
			     file->object.entry->crossmnt, &file->object.node);
	fs_node_put(root);
	return err;
}

int nfs4_pseudo_parent(struct compound *c, const struct nfs_pseudo_node *pseudo,
		       struct nfs4_fh *file)
{
	const struct nfs_pseudo_node *root;
	struct holder holder = { 0 };
	int err = pseudo_root(c, &root);

	if (err || pseudo == root || !pseudo->parent)
		return err ?: -ENOENT;
	err = find_holder(c, root, pseudo->parent, &holder);
	return err ?: descend(c, holder.top ?: pseudo->parent, pseudo->parent, file);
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

/* The kernel's server shows the real directory, with an fsid of its own. */
static const struct kernel_id *as_kernels(const struct nfs4_fh *file)
{
	return file->object.form == FS_FORM_KERNEL ? file->pseudo->kernel_id : NULL;
}

uint64_t nfs4_pseudo_mounted_on(const struct nfs4_fh *file)
{
	const struct kernel_id *kernels = as_kernels(file);

	return kernels ? kernels->mounted_on : nfs4_pseudo_fileid(file->pseudo);
}

struct fs_fsid4 nfs4_pseudo_fsid(const struct nfs4_fh *file)
{
	const struct kernel_id *kernels = as_kernels(file);

	return kernels ? kernels->fsid4 : (struct fs_fsid4){ .minor = 1 };
}

void nfs4_pseudo_handle(const struct nfs4_fh *file, struct fs_handle *handle)
{
	const struct kernel_id *kernels = as_kernels(file);

	if (kernels) {
		*handle = kernels->root;
		return;
	}
	fs_handle_make(handle, &(struct fs_handle_fields){ .form = file->object.form,
							   .kind = FS_HANDLE_PSEUDO,
							   .export_id = file->pseudo->id });
}

/* Everything changes when the exports are reloaded. */
void nfs4_pseudo_getattr(struct compound *c, const struct nfs4_fh *file, struct fs_attr *attr)
{
	const struct kernel_id *kernels = as_kernels(file);
	struct timespec loaded = nfs_export_set_of(c->req)->loaded_at;
	struct statx_timestamp time = { .tv_sec = loaded.tv_sec,
					.tv_nsec = (uint32_t)loaded.tv_nsec };

	attr->stx = (struct statx){
		.stx_mode = S_IFDIR | 0555,
		.stx_nlink = 2,
		.stx_size = 4 * KiB,
		.stx_ino = kernels ? kernels->ino : nfs4_pseudo_fileid(file->pseudo),
		.stx_atime = time,
		.stx_mtime = time,
		.stx_ctime = time,
	};
	attr->change = (uint64_t)loaded.tv_sec * 1000000000 + time.tv_nsec;
}
