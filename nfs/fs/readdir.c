/* Listing directories. */
#include <dirent.h>

#include "nfs/fs/hidden.h"
#include "nfs/fs/private.h"

int fs_dir_open(struct fs_dir *dir, const struct fs_caller *caller, struct fs_node *node,
		uint64_t cookie)
{
	int err = node->info.type == S_IFDIR ? cred_assume(&caller->cred) : -ENOTDIR;

	if (err)
		return err;
	/* A description of its own, for the position. Opening it is the permission check. */
	dir->fd = fd_reopen(node->fd, O_RDONLY | O_DIRECTORY);
	if (dir->fd < 0)
		return dir->fd;
	if (cookie && lseek(dir->fd, (off_t)cookie, SEEK_SET) == -1) {
		close(dir->fd);
		return -EBADCOOKIE;
	}
	dir->caller = caller;
	dir->node = node;
	dir->used = dir->filled = 0;
	return 0;
}

int fs_dir_next(struct fs_dir *dir, struct fs_dirent *entry)
{
	const struct dirent64 *record;

	if (dir->used == dir->filled) {
		int got = errno_unless(getdents64(dir->fd, dir->buffer, sizeof(dir->buffer)));

		if (got <= 0)
			return got == -ENOENT ? -ESTALE : got;
		dir->used = 0;
		dir->filled = (size_t)got;
	}
	record = (const struct dirent64 *)(const void *)(dir->buffer + dir->used);
	dir->used += record->d_reclen;
	*entry = (struct fs_dirent){ record->d_name, record->d_ino, (uint64_t)record->d_off };
	if (dir->node->info.is_root && strcmp(entry->name, "..") == 0)
		entry->ino = dir->node->info.id.ino;
	if (unlikely(fs_is_hidden_directory(
		    (struct fs_inode_id){ dir->node->info.id.dev, entry->ino })))
		return fs_dir_next(dir, entry);
	return 1;
}

/* For when the name has changed hands since it was listed: one open file answers everything. */
static int describe_opened(struct fs_node *dir, const char *name, struct fs_attr *attr,
			   struct fs_handle *handle)
{
	struct fs_node *node;
	uint32_t count;
	int err = open_child(dir, name, &node, &attr->stx);

	if (err)
		return err;
	if (handle)
		*handle = node->info.handle;
	count = change_count(node->info.id);
	err = stat_at(node->fd, "", &attr->stx);
	attr->change = change_value(&attr->stx, count);
	fs_node_put(node);
	return err;
}

/* The handle is taken between two sightings of one inode number, so it is that inode's. */
static int stat_with_new_handle(struct fs_node *dir, const char *name, struct fs_inode_id id,
				struct statx *stx, struct fs_handle *handle)
{
	struct fs_node *node = cache_find_inode(dir->mnt, id);
	int err = 0;

	if (node)
		*handle = node->info.handle;
	else
		err = mount_make_handle(dir->mnt, dir->fd, name, id.ino, handle);
	err = stat_child(dir, name, stx) ?: err;
	fs_node_put(node);
	if (!err && same_inode(id, fs_inode_id_of(stx)))
		known_remember(dir->mnt, stx, handle);
	return err;
}

static int stat_with_handle(struct fs_node *dir, const char *name, struct fs_inode_id id,
			    struct statx *stx, struct fs_handle *handle)
{
	int64_t ctime;

	if (known_recall(dir->mnt, id, handle, &ctime)) {
		int err = stat_child(dir, name, stx);

		if (err || timestamp_ns(stx->stx_ctime) == ctime)
			return err;
	}
	return stat_with_new_handle(dir, name, id, stx, handle);
}

int fs_dir_describe(struct fs_dir *dir, const struct fs_dirent *entry, struct fs_attr *attr,
		    struct fs_handle *handle)
{
	struct fs_node *parent = dir->node;
	struct fs_inode_id id = { parent->info.id.dev, entry->ino };
	uint32_t count = change_count(id);
	int err = cred_assume(&dir->caller->cred);

	if (!err)
		err = handle ? stat_with_handle(parent, entry->name, id, &attr->stx, handle)
			     : stat_child(parent, entry->name, &attr->stx);
	if (err)
		return err;
	if (unlikely(fs_is_hidden(&attr->stx)))
		return -EACCES;
	if (unlikely(!same_inode(id, fs_inode_id_of(&attr->stx))))
		return describe_opened(parent, entry->name, attr, handle);
	if (handle)
		note_name(parent, entry->name, &attr->stx, handle);
	attr->change = change_value(&attr->stx, count);
	return 0;
}

void fs_dir_close(struct fs_dir *dir)
{
	close(dir->fd);
}
