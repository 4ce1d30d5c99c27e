/*
 * Finding a file by the name under which it was last seen, and failing that by a search.
 *
 * A name proves nothing. It is opened with O_PATH, beneath a directory of the mount and through no
 * link or mount, and what it leads to counts only if it has the handle's identity.
 */
#include "nfs/fs/handle/hints.h"
#include "nfs/fs/private.h"
#include "rpc/util/xdr.h"

enum {
	/* Each piece has PATH_MAX bytes. The limit also ends a loop of outdated hints. */
	MAX_PATH_PIECES = 32,
};

static int open_hinted(struct fs_mount *mnt, struct fs_inode_id id, unsigned int pieces);

static int open_below(struct fs_mount *mnt, struct fs_inode_id dir, const char *path,
		      unsigned int pieces)
{
	int dir_fd = open_hinted(mnt, dir, pieces), fd;

	if (dir_fd < 0)
		return dir_fd;
	fd = open_beneath(dir_fd, path);
	close(dir_fd);
	return fd;
}

/* The path is built backwards, as far as the nearest directory that is open. */
static int open_hinted(struct fs_mount *mnt, struct fs_inode_id id, unsigned int pieces)
{
	char path[PATH_MAX], *start = path + sizeof(path);

	if (same_inode(id, mnt->top))
		return open_beneath(mnt->fd, ".");
	for (char end = '\0'; start - path > NAME_MAX; end = '/') {
		struct fs_node *dir;
		struct fs_name name;
		struct hint hint;
		size_t len;

		if (!hint_of_inode(mnt->fs_id, id, &hint, &name))
			return -ENOENT;
		len = strlen(hint.name);
		*--start = end;
		start = memcpy(start - len, hint.name, len);
		id = hint.parent;
		if (same_inode(id, mnt->top))
			return open_beneath(mnt->fd, start);
		dir = fdcache_find_inode(mnt, id);
		if (dir) {
			int fd = open_beneath(dir->fd, start);

			fs_node_put(dir);
			return fd;
		}
	}
	return pieces < MAX_PATH_PIECES ? open_below(mnt, id, start, pieces + 1) : -ENOENT;
}

int locate_by_hints(struct fs_mount *mnt, struct fs_inode_id id)
{
	return open_hinted(mnt, id, 1);
}

/* A handle's tag is its MAC. */
static uint64_t tag_of(struct slice handle)
{
	return load_be64(handle.data + handle.len - sizeof(uint64_t));
}

static bool is_inode(int fd, struct fs_inode_id id)
{
	struct statx stx;

	return stat_at(fd, "", &stx) == 0 && same_inode(fs_inode_id_of(&stx), id);
}

/* -EEXIST if the inode is there but has become another file, and -ENOENT if it is not there. */
static int try_inode(struct fs_mount *mnt, struct fs_inode_id id, struct slice handle,
		     struct fs_node **node)
{
	int fd = locate_by_hints(mnt, id);
	struct identity identity;
	int err = fd < 0 ? fd : identity_of(mnt, fd, "", &identity);

	if (!err && identity_matches(mnt, &identity, handle))
		return node_from_handle(mnt, fd, handle, node);
	if (!err)
		err = is_inode(fd, id) ? -EEXIST : -ENOENT;
	if (fd >= 0)
		close(fd);
	return err == -EEXIST || err == -EACCES || is_transient(err) ? err : -ENOENT;
}

/* A handle has only part of an inode number, so an inode's fate counts only if the tag agrees. */
static int try_candidate(struct fs_mount *mnt, const struct hint_candidate *candidate,
			 struct slice handle, struct fs_node **node)
{
	bool is_ours = candidate->handle_tag == tag_of(handle);
	int err = try_inode(mnt, candidate->id, handle, node);

	if (!err && !is_ours)
		hint_set_tag(mnt->fs_id, candidate->id, tag_of(handle));
	if (err == -EEXIST)
		return is_ours ? -ESTALE : -ENOENT;
	return err == -ENOENT && is_ours && reconnect_saw_nothing_of(mnt, candidate->epoch)
		       ? -ESTALE
		       : err;
}

/*
 * -ESTALE if the file is known to be gone, -ENOENT if it may have moved, and -EACCES if it may be
 * where it was, but the way there is now closed to the server.
 */
static int follow_hints(struct fs_mount *mnt, struct slice handle, struct fs_node **node)
{
	struct hint_candidate candidate = { .id = mnt->top };
	uint32_t ino = fs_handle_parse(handle).ino;
	int err = -ENOENT;

	if (ino == (uint32_t)mnt->top.ino)
		err = try_candidate(mnt, &candidate, handle, node);
	for (unsigned int nth = 0; err && hint_candidate(mnt->fs_id, ino, nth, &candidate); nth++) {
		int result = try_candidate(mnt, &candidate, handle, node);

		if (result != -ENOENT)
			err = result;
	}
	return err;
}

/* Hints come before the record of what is gone: a file can leave the export and return. */
static int find(struct fs_mount *mnt, struct slice handle, struct waiter *waiter,
		struct fs_node **node)
{
	int err;

	might_block();
	CRED_RAISED_SCOPE();
	err = follow_hints(mnt, handle, node);
	if ((err == -ENOENT || err == -EACCES) && !hints_is_gone(handle))
		return reconnect_await(mnt, handle, waiter);
	return err == -ENOENT ? -ESTALE : err;
}

bool locate_by_name_confirms(const struct fs_node *node)
{
	const struct fs_mount *mnt = node->mnt;
	struct fs_node *dir = NULL;
	struct fs_name name;
	struct hint hint;
	struct statx stx;
	bool there;

	if (!hint_of_inode(mnt->fs_id, node->info.id, &hint, &name) ||
	    !(same_inode(hint.parent, mnt->top) || (dir = fdcache_find_inode(mnt, hint.parent))))
		return false;
	there = stat_at(dir ? dir->fd : mnt->fd, hint.name, &stx) == 0 &&
		same_inode(fs_inode_id_of(&stx), node->info.id);
	fs_node_put(dir);
	return there;
}

static void named(const struct fs_node *dir, const char *name, const struct statx *stx,
		  const struct fs_handle *handle)
{
	struct hint hint = {
		.id = fs_inode_id_of(stx),
		.parent = dir->info.id,
		.is_directory = S_ISDIR(stx->stx_mode),
		.name = name,
		.handle_tag = handle ? tag_of(fs_handle_bytes(handle)) : 0,
	};

	hint_note(dir->mnt->fs_id, &hint, HINT_NEEDED);
}

static void removed(const struct fs_mount *mnt, const struct fs_node_info *info)
{
	hint_drop(mnt->fs_id, info->id);
	hints_note_gone(&info->handle, INT64_MAX);
}

const struct fs_locator locate_by_name = { find, named, removed };
