/*
 * Creating files, directories, symbolic links and special files.
 *
 * Once the name is made, the request could not be run again, so no later step may park it.
 */
#include <sys/xattr.h>

#include "nfs/fs/local_changes.h"
#include "nfs/fs/private.h"

/* File systems differ on times past 2038, so the verifier loses a bit of each half. */
#define VERIFIER_HALF_MASK 0x7fffffff

static mode_t creation_mode(const struct fs_node *dir, const struct fs_create *how)
{
	const struct fs_sattr *sattr = &how->sattr;

	if (!(sattr->valid & FS_SET_MODE))
		return how->type == S_IFDIR ? S_IRWXU : S_IRUSR | S_IWUSR;
	if (sattr->umask &&
	    getxattr(fd_path(dir->fd).text, "system.posix_acl_default", NULL, 0) > 0)
		return sattr->mode & ALLPERMS;
	return sattr->mode & ALLPERMS & ~sattr->umask;
}

static int make_symlink(const struct change *change, struct slice text)
{
	char target[PATH_MAX];

	if (text.len >= sizeof(target))
		return -ENAMETOOLONG;
	if (text.len == 0 || memchr(text.data, 0, text.len))
		return -EINVAL;
	memcpy(target, text.data, text.len);
	target[text.len] = '\0';
	return CHANGE_CALL(change, symlinkat(target, change->to.dir->fd, change->to.name));
}

/* "Try again" promises that nothing has changed, or the next try would find the name taken. */
static int unmake(const struct fs_caller *caller, const struct fs_node *dir, const char *name,
		  mode_t type, int err)
{
	const struct fs_caller blocking = fs_caller_without_waiter(caller);
	const struct change change = { .op = CHANGE_REMOVE,
				       .caller = &blocking,
				       .from = { dir, name } };
	struct statx stx;
	bool removed;

	if (!is_transient(err))
		return err;
	if (stat_at(dir->fd, name, &stx) || (stx.stx_mode & S_IFMT) != type ||
	    (type == S_IFREG && stx.stx_size > 0) || change_begin(&change))
		return -EIO;
	removed =
		!CHANGE_CALL(&change, unlinkat(dir->fd, name, type == S_IFDIR ? AT_REMOVEDIR : 0));
	change_end(&change, removed, removed ? 0 : -EIO);
	return removed ? err : -EIO;
}

/* Returns the descriptor of a regular file, 0 for any other type, or a negative errno. */
static int make_name(const struct change *change, const struct fs_create *how)
{
	mode_t mode = creation_mode(change->to.dir, how);
	const char *name = change->to.name;
	int dir_fd = change->to.dir->fd;

	switch (how->type) {
	case S_IFREG:
		return CHANGE_CALL(
			change, openat(dir_fd, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode));
	case S_IFDIR:
		return CHANGE_CALL(change, mkdirat(dir_fd, name, mode));
	case S_IFLNK:
		return make_symlink(change, how->link_text);
	default:
		return CHANGE_CALL(change, mknodat(dir_fd, name, how->type | mode, how->device));
	}
}

/* @fd is what make_name() returned. */
static int open_made(struct fs_node *dir, const char *name, mode_t type, int fd,
		     struct fs_node **node)
{
	struct statx stx;
	int err;

	if (type == S_IFREG) {
		err = node_from_fd(dir->mnt, fs_form(dir), fd, true, node, &stx);
		if (!err)
			note_name(dir, name, &stx, &(*node)->info.handle);
		return err;
	}
	err = lookup_open_child(dir, name, node, &stx);
	if (err || (*node)->info.type == type)
		return err;
	/* Another object has taken the name, and must not be given the new one's attributes. */
	fs_node_put(*node);
	return -EEXIST;
}

/* What creation itself did not set. As in the kernel's server, only root may choose the owner. */
static struct fs_sattr remaining_sattr(const struct fs_caller *caller, const struct fs_create *how)
{
	struct fs_sattr sattr = how->sattr;

	if (caller->cred.uid != 0)
		sattr.valid &= ~(FS_SET_UID | FS_SET_GID);
	/* A change of owner clears set-id bits, which then have to be set again. */
	if (!(sattr.valid & (FS_SET_UID | FS_SET_GID)) || how->type == S_IFDIR ||
	    !(sattr.mode & (S_ISUID | S_ISGID)))
		sattr.valid &= ~FS_SET_MODE;
	sattr.mode &= ~sattr.umask;
	if (how->type != S_IFREG || sattr.size == 0)
		sattr.valid &= ~FS_SET_SIZE;
	if (how->mode == FS_CREATE_EXCLUSIVE) {
		sattr.valid |= FS_SET_ATIME | FS_SET_MTIME;
		sattr.mtime =
			(struct timespec){ .tv_sec = how->verifier >> 32 & VERIFIER_HALF_MASK };
		sattr.atime = (struct timespec){ .tv_sec = how->verifier & VERIFIER_HALF_MASK };
	}
	return sattr;
}

/* Anyone can read a file's times, so a match counts only for the owner. */
static bool made_by(const struct fs_caller *caller, const struct fs_create *how,
		    const struct statx *stx)
{
	struct fs_sattr sattr = remaining_sattr(caller, how);

	return S_ISREG(stx->stx_mode) && stx->stx_mtime.tv_sec == sattr.mtime.tv_sec &&
	       stx->stx_atime.tv_sec == sattr.atime.tv_sec &&
	       (stx->stx_uid == caller->cred.uid || caller->cred.uid == 0);
}

static int commit_made(const struct fs_caller *caller, struct fs_node *dir, struct fs_node *node,
		       bool had_sattr)
{
	/* What cannot be opened is synced with its directory, unless it was changed afterwards. */
	if (node->info.type != S_IFREG && node->info.type != S_IFDIR && !had_sattr)
		return commit_if_asked(caller, dir);
	return commit_both_if_asked(caller, node, dir);
}

static int use_existing(const struct fs_caller *caller, struct fs_node *dir, const char *name,
			const struct fs_create *how, struct fs_node **node)
{
	struct fs_attr attr;
	int err = fs_lookup(caller, dir, name, node, &attr);

	if (err)
		return err == -EXDEV ? -EEXIST : err;
	/* The file may be the work of an earlier attempt, which ended before its sync. */
	if (how->mode == FS_CREATE_EXCLUSIVE && !made_by(caller, how, &attr.stx))
		err = -EEXIST;
	else if (how->mode == FS_CREATE_EXCLUSIVE ||
		 (S_ISREG(attr.stx.stx_mode) && attr.stx.stx_size == 0))
		err = commit_if_asked(caller, *node) ?: commit_if_asked(caller, dir);
	if (err)
		fs_node_put(*node);
	return err;
}

/* A name that is taken needs no change, so an export that allows none can still find it. */
static int find_existing(const struct fs_caller *caller, struct fs_node *dir, const char *name,
			 struct fs_node **node, int refusal)
{
	struct fs_attr attr;

	return fs_lookup(caller, dir, name, node, &attr) ? refusal : 0;
}

/* Sets the attributes that creation did not, and makes it all stable. A failure puts @node. */
static int finish_object(const struct fs_caller *caller, struct fs_node *dir, const char *name,
			 const struct fs_create *how, struct fs_node *node)
{
	const struct fs_caller blocking = fs_caller_without_waiter(caller);
	struct fs_sattr sattr = remaining_sattr(caller, how);
	int err = sattr.valid ? attr_apply(&blocking, node, &sattr, true) : 0;

	if (err)
		err = unmake(caller, dir, name, how->type, err);
	else
		err = commit_made(caller, dir, node, sattr.valid);
	if (err)
		fs_node_put(node);
	return err;
}

static int make_object(const struct fs_caller *caller, struct fs_node *dir, const char *name,
		       const struct fs_create *how, struct fs_node **node)
{
	struct change change = {
		.op = CHANGE_CREATE, .caller = caller, .to = { dir, name }, .how = how
	};
	int made, err = change_begin(&change);

	if (err)
		return err;
	made = make_name(&change, how);
	err = made < 0 ? made : open_made(dir, name, how->type, made, node);
	if (!err)
		change_set_node(&change, *node);
	/* Otherwise its first change attribute is provisional, and the client soon drops its cache.
	 */
	if (!err && how->type == S_IFDIR && !caller->exclusive && change_attr_is_coarse(dir->mnt))
		local_changes_watch(*node);
	change_end(&change, made >= 0, made);
	return err && made >= 0 ? unmake(caller, dir, name, how->type, err) : err;
}

static int create_once(const struct fs_caller *caller, struct fs_node *dir, const char *name,
		       const struct fs_create *how, struct fs_node **node, bool *created)
{
	int err = dir->info.type == S_IFDIR ? make_object(caller, dir, name, how, node) : -ENOTDIR;

	*created = !err || how->mode == FS_CREATE_EXCLUSIVE;
	if (!err)
		return finish_object(caller, dir, name, how, *node);
	if (err == -EEXIST && how->mode != FS_CREATE_GUARDED) {
		err = use_existing(caller, dir, name, how, node);
		return err == -ENOENT ? -EAGAIN : err;
	}
	if ((err == -EROFS || err == -EACCES) && how->mode == FS_CREATE_UNCHECKED)
		return find_existing(caller, dir, name, node, err);
	return err;
}

int fs_create(const struct fs_caller *caller, struct fs_node *dir, const char *name,
	      const struct fs_create *how, struct fs_node **result, bool *created)
{
	struct fs_node *node = NULL;
	int err = create_once(caller, dir, name, how, &node, created);

	/* The name was there, and then was not. */
	if (err == -EAGAIN)
		err = create_once(caller, dir, name, how, &node, created);
	if (!err)
		*result = node;
	return err;
}
