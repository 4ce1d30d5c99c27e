/* Listing directories. */
#include <dirent.h>

#include "nfs/fs/hidden.h"
#include "nfs/fs/private.h"
#include "nfs/fs/readdir_fh_cache.h"
#include "nfs/fs/readdir_sorted.h"

int fs_dir_open(struct fs_dir *dir, const struct fs_caller *caller, struct fs_node *node,
		uint64_t cookie)
{
	int err;

	if (node->info.type != S_IFDIR)
		return -ENOTDIR;
	dir->may_search = caller_is_known_to_have(caller, node, R_OK | X_OK);
	err = dir->may_search ? 0 : caller_assume(caller, node, R_OK);
	if (err)
		return err;
	/* The listing needs its own description, for the offset. Opening it checks permission. */
	dir->fd = dir->may_search ? open_resolving(node->fd, ".", O_RDONLY | O_DIRECTORY, 0)
				  : fd_reopen(node->fd, O_RDONLY | O_DIRECTORY);
	if (dir->fd < 0)
		return dir->fd;
	dir->caller = caller;
	dir->node = node;
	dir->opened_at = change_attr_now();
	dir->sorted = NULL;
	dir->used = dir->filled = 0;
	if (node->mnt->offsets_shift)
		err = sorted_dir_open(dir->fd, cookie, &dir->sorted);
	else if (cookie && lseek(dir->fd, (off_t)cookie, SEEK_SET) == -1)
		err = -EBADCOOKIE;
	if (err)
		close(dir->fd);
	return err;
}

static const struct dirent64 *record_at(const struct fs_dir *dir)
{
	return (const struct dirent64 *)(const void *)(dir->buffer + dir->used);
}

static int next_by_offset(struct fs_dir *dir, struct fs_dirent *entry)
{
	const struct dirent64 *record;

	if (dir->used == dir->filled) {
		int got = errno_unless(getdents64(dir->fd, dir->buffer, sizeof(dir->buffer)));

		if (got <= 0)
			return got;
		dir->used = 0;
		dir->filled = (size_t)got;
	}
	record = record_at(dir);
	dir->used += record->d_reclen;
	*entry = (struct fs_dirent){ record->d_name, record->d_ino, (uint64_t)record->d_off };
	if (dir->used < dir->filled)
		fh_cache_prefetch(dir->node->mnt, record_at(dir)->d_ino);
	return 1;
}

int fs_dir_next(struct fs_dir *dir, struct fs_dirent *entry)
{
	const struct fs_node_info *info = &dir->node->info;

	do {
		int got = unlikely(dir->sorted) ? sorted_dir_next(dir->sorted, entry)
						: next_by_offset(dir, entry);

		if (got <= 0)
			return got == -ENOENT ? -ESTALE : got;
		if (info->is_root && strcmp(entry->name, "..") == 0)
			entry->ino = info->id.ino;
	} while (
		unlikely(fs_is_hidden_directory((struct fs_inode_id){ info->id.dev, entry->ino })));
	return 1;
}

/* For a name that does not lead to the inode that was listed: one open file answers everything. */
static int describe_opened(const struct fs_caller *caller, struct fs_node *dir, const char *name,
			   struct fs_attr *attr, struct fs_handle *handle)
{
	struct fs_node *node;
	int err = lookup_open_child(dir, name, &node, &attr->stx);

	if (err)
		return err;
	if (handle)
		*handle = fs_client_handle(node);
	err = node->info.fsid == dir->info.fsid ? fs_getattr(caller, node, attr) : -EXDEV;
	fs_node_put(node);
	return err == -ESTALE ? -ENOENT : err;
}

/* The identity is taken between two readings of one inode number, so it is that inode's. */
static int stat_with_identity(struct fs_node *dir, const char *name, struct fs_inode_id id,
			      struct statx *stx, struct identity *identity)
{
	int64_t stamp;
	int err;

	if (fh_cache_recall(dir->mnt, id, identity, &stamp)) {
		err = lookup_stat_child(dir, name, stx);
		if (err || fh_cache_stamp(stx) == stamp)
			return err;
	}
	err = identity_of(dir->mnt, dir->fd, name, identity);
	err = lookup_stat_child(dir, name, stx) ?: err;
	if (!err && same_inode(id, fs_inode_id_of(stx)))
		fh_cache_remember(dir->mnt, stx, identity);
	return err;
}

static int stat_with_handle(struct fs_node *dir, const char *name, struct fs_inode_id id,
			    struct statx *stx, struct fs_handle *handle)
{
	struct identity identity;
	int err = stat_with_identity(dir, name, id, stx, &identity);

	if (!err)
		identity_sign(dir->mnt, fs_form(dir), id.ino, stx->stx_mode, identity, handle);
	return err;
}

int fs_dir_describe(struct fs_dir *dir, const struct fs_dirent *entry, struct fs_attr *attr,
		    struct fs_handle *handle)
{
	struct fs_node *parent = dir->node;
	struct fs_inode_id id = { parent->info.id.dev, entry->ino };
	int err = dir->may_search ? 0 : caller_assume(dir->caller, parent, X_OK);
	struct fs_inode *inode;

	if (dir->may_search)
		cred_override_modes();
	if (!err)
		err = handle ? stat_with_handle(parent, entry->name, id, &attr->stx, handle)
			     : lookup_stat_child(parent, entry->name, &attr->stx);
	if (err)
		return err;
	if (unlikely(fs_is_hidden(&attr->stx)))
		return -EACCES;
	if (unlikely(!same_inode(id, fs_inode_id_of(&attr->stx))))
		return describe_opened(dir->caller, parent, entry->name, attr, handle);
	if (handle)
		note_name(parent, entry->name, &attr->stx, handle);
	if (handle && unlikely(parent->mnt->is_kernel_form))
		kernel_form_translate(parent->mnt, id, handle);
	inode = inode_find_changed(id);
	change_attr_set(attr, dir->caller, parent->mnt, inode, dir->opened_at);
	fs_inode_put(inode);
	return 0;
}

void fs_dir_close(struct fs_dir *dir)
{
	sorted_dir_close(dir->sorted);
	close(dir->fd);
}
