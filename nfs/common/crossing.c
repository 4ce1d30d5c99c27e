/* Look-ups, and where they cross into another export or onto a mounted file system. */
#include "nfs/common/access.h"
#include "nfs/fs/pause.h"

static bool is_inside(const struct nfs_pseudo_node *pseudo, const struct nfs_export *exp)
{
	while (pseudo && pseudo != exp->pseudo)
		pseudo = pseudo->parent;
	return pseudo != NULL;
}

/*
 * The node of the exports' tree that @name has just led to, if any. A directory that only lies on
 * the way to an export counts only if it is a @mount_point.
 */
static const struct nfs_pseudo_node *find_nested(struct rpc_req *req, const struct nfs_object *dir,
						 const char *name, const struct fs_attr *attr,
						 bool mount_point)
{
	const struct nfs_pseudo_node *pseudo =
		nfs_pseudo_named(nfs_export_set_of(req), slice_from_string(name));

	for (; pseudo; pseudo = pseudo->next_same_name) {
		if ((pseudo->exp || mount_point) && is_inside(pseudo->parent, dir->exp) &&
		    fs_path_is_at(pseudo->path_text, attr))
			return pseudo;
	}
	return NULL;
}

bool nfs_plain_directory_crosses(const struct export_entry *inner, const struct export_entry *outer,
				 enum fs_handle_form form)
{
	/* The kernel's server changes exports only at a mount point. */
	if (form == FS_FORM_KERNEL)
		return inner->refer;
	/* A first-form mount has the inner export's handles, and Linux compares handles. */
	return form == FS_FORM_FIRST || export_entry_overrides(inner, outer);
}

/*
 * Replaces @child with the root of @nested, if the look-up leads into that. @child has a node
 * unless it is a mount point, and is left alone if @nested is hidden or not for this client.
 */
static int cross(struct rpc_req *req, const struct nfs_object *dir, const struct nfs_export *nested,
		 enum nfs_crossing crossing, struct nfs_object *child)
{
	bool crosses = crossing == NFS_CROSS_ALL || dir->entry->crossmnt;
	const struct export_entry *entry;

	/* A closed export is entered only to be refused there. */
	if (!nfs_export_is_closed(nested)) {
		int err = exports_match(nested->config, req, &entry);

		if (err)
			return err == -EACCES ? 0 : err;
		crosses |= entry->nohide;
		if (child->node)
			crosses = nfs_plain_directory_crosses(entry, dir->entry, dir->form);
	}
	if (!crosses)
		return 0;
	nfs_object_put(child);
	return nfs_resolve_root(req, nested, dir->rules, dir->form, child);
}

static int enter_mount_point(const struct nfs_object *dir, const char *name,
			     const struct nfs_pseudo_node *nested, struct nfs_object *child)
{
	if (dir->entry->crossmnt && !(nested && nested->exp))
		return fs_lookup_mounted(dir->node, name, &child->node);
	child->covered_by = nested;
	return fs_lookup_covered(dir->node, name, &child->node);
}

/* A client that saw what lies under a paused disk would drop its mount of that disk. */
static bool leads_to_pause(struct rpc_req *req, const struct nfs_object *dir, const char *name,
			   const struct fs_attr *attr)
{
	const struct nfs_pseudo_node *nested = find_nested(req, dir, name, attr, true);

	return nested && (fs_path_is_paused(nested->path_text) ||
			  (nested->exp && fs_export_pause(nested->exp->fs)));
}

int nfs_lookup(struct rpc_req *req, const struct nfs_object *dir, const char *name,
	       enum nfs_crossing crossing, struct nfs_object *child, struct fs_attr *attr)
{
	const struct nfs_pseudo_node *nested = NULL;
	bool mount_point;
	int err;

	*child = *dir;
	child->node = NULL;
	child->covered_by = NULL;
	err = fs_lookup(&dir->caller, dir->node, name, &child->node, attr);
	mount_point = err == -EXDEV;
	if (unlikely(fs_any_paused()) && (mount_point || !err) &&
	    leads_to_pause(req, dir, name, attr)) {
		nfs_object_put(child);
		return -EAGAIN;
	}
	if (mount_point || (!err && crossing == NFS_CROSS_ALL && S_ISDIR(attr->stx.stx_mode)))
		nested = find_nested(req, dir, name, attr, mount_point);
	if (!nested && !mount_point)
		return err;

	err = nested && nested->exp ? cross(req, dir, nested->exp, crossing, child) : 0;
	if (!err && !child->node)
		err = enter_mount_point(dir, name, nested, child);
	err = err ?: fs_getattr(&child->caller, child->node, attr);
	if (err)
		nfs_object_put(child);
	return err;
}
