#include "nfs/v4/pseudo.h"

#include <stdio.h>

#include "nfs/v4/referral.h"

/* 1 if the client may use the export at @place, 0 if not or if there is none, or an error. */
static int admits(struct compound *c, const struct nfs_place *place)
{
	const struct export_entry *entry;
	int err = place->share ? exports_match(place->share->exp, c->req, &entry) : -EACCES;

	return err == -EACCES ? 0 : err ?: 1;
}

/* As that, for any export below @place. One whose name service is down does not hide another. */
static int admits_below(struct compound *c, const struct nfs_place *place)
{
	int result = 0;

	for (const struct nfs_place *child = place->first_child; child;
	     child = child->next_sibling) {
		int found = admits(c, child) ?: admits_below(c, child);

		if (found > 0 || found == -EINPROGRESS)
			return found;
		result = result ?: found;
	}
	return result;
}

int nfs4_pseudo_admits_anywhere(struct compound *c)
{
	const struct nfs_place *top = nfs_shares_of(c->req)->top;

	return admits(c, top) ?: admits_below(c, top);
}

int nfs4_pseudo_enter(struct compound *c, const struct nfs_place *place, struct nfs4_file *file)
{
	int found = admits(c, place);

	*file = (struct nfs4_file){ 0 };
	if (found > 0)
		return nfs4_accept_absent(file,
					  nfs_resolve_root(c->req, place->share, &file->object));
	if (found == 0)
		found = place->parent ? admits_below(c, place) : 1;
	if (found <= 0)
		return found ?: -ENOENT;
	file->pseudo = place;
	return 0;
}

static int root_place(struct compound *c, const struct nfs_place **place)
{
	const struct nfs_shares *shares = nfs_shares_of(c->req);
	int found = shares->v4_root ? admits(c, shares->v4_root->place) : 0;

	*place = found > 0 ? shares->v4_root->place : shares->top;
	return MIN(found, 0);
}

int nfs4_pseudo_root(struct compound *c, struct nfs4_file *file)
{
	const struct nfs_place *place;

	return root_place(c, &place) ?: nfs4_pseudo_enter(c, place, file);
}

int nfs4_pseudo_resolve(struct compound *c, struct slice handle, struct nfs4_file *file)
{
	const struct nfs_place *place;
	int found = fs_handle_check(handle);

	if (found)
		return found;
	place = nfs_place_by_id(nfs_shares_of(c->req), fs_handle_parse(handle).volume_id);
	if (!place)
		return -ESTALE;
	found = place->parent ? admits_below(c, place) : 1;
	*file = (struct nfs4_file){ .pseudo = place };
	return found > 0 ? 0 : found ?: -ESTALE;
}

int nfs4_pseudo_lookup(struct compound *c, const struct nfs_place *dir, const char *name,
		       struct nfs4_file *file)
{
	const struct nfs_place *place;
	char path[PATH_MAX + NAME_MAX + 2];
	int err;

	snprintf(path, sizeof(path), "%.*s/%s", (int)dir->path.len, (const char *)dir->path.data,
		 name);
	place = nfs_place_by_path(nfs_shares_of(c->req), slice_from_string(path));
	if (!place)
		return -ENOENT;
	err = nfs4_pseudo_enter(c, place, file);
	if (err == -ENOENT && !file->object.share)
		nfs_log_refusal(c->req, path, NULL, "unmatched host");
	return err;
}

/* The directory @place, reached from the root of the export @above. */
static int descend(struct compound *c, const struct nfs_share *above, const struct nfs_place *place,
		   struct nfs4_file *file)
{
	size_t skip = above->place->path.len + 1;
	char path[PATH_MAX];
	struct fs_node *root;
	int err = nfs4_pseudo_enter(c, above->place, file);

	if (err || place == above->place || file->pseudo)
		return err;
	snprintf(path, sizeof(path), "%.*s", (int)(place->path.len - skip),
		 (const char *)place->path.data + skip);
	root = file->object.node;
	file->object.node = NULL;
	err = fs_lookup_path(root, path, file->object.entry->crossmnt, &file->object.node);
	fs_node_put(root);
	return err;
}

int nfs4_pseudo_parent(struct compound *c, const struct nfs_place *place, struct nfs4_file *file)
{
	const struct nfs_place *root;
	int err = root_place(c, &root);

	if (err || place == root || !place->parent)
		return err ?: -ENOENT;
	for (const struct nfs_share *above = nfs_share_above(place); above;
	     above = nfs_share_above(above->place)) {
		int found = admits(c, above->place);

		if (found)
			return found < 0 ? found : descend(c, above, place->parent, file);
	}
	return nfs4_pseudo_enter(c, place->parent, file);
}

int nfs4_pseudo_path(struct compound *c, const struct nfs_place *place, struct slice *path)
{
	const struct nfs_place *root, *above = place;
	int err = root_place(c, &root);

	while (above != root && above->parent)
		above = above->parent;
	*path = slice_make(place->path.data + above->path.len, place->path.len - above->path.len);
	return err;
}

void nfs4_pseudo_handle(const struct nfs_place *place, struct fs_handle *handle)
{
	fs_handle_make(handle, &(struct fs_handle_fields){ .kind = FS_HANDLE_PSEUDO,
							   .volume_id = place->id });
}

/* Everything changes when the exports are reloaded. */
void nfs4_pseudo_getattr(struct compound *c, const struct nfs_place *place, struct fs_attr *attr)
{
	struct timespec loaded = nfs_shares_of(c->req)->loaded_at;
	struct statx_timestamp time = { .tv_sec = loaded.tv_sec,
					.tv_nsec = (uint32_t)loaded.tv_nsec };

	attr->stx = (struct statx){
		.stx_mode = S_IFDIR | 0555,
		.stx_nlink = 2,
		.stx_size = 4 * KiB,
		.stx_ino = nfs4_pseudo_fileid(place),
		.stx_atime = time,
		.stx_mtime = time,
		.stx_ctime = time,
	};
	attr->change = (uint64_t)loaded.tv_sec * 1000000000 + time.tv_nsec;
}
