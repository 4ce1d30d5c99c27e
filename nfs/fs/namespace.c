/* Changes to directories. */
#include <stdio.h>
#include <sys/xattr.h>

#include "nfs/fs/hidden.h"
#include "nfs/fs/private.h"

/* File systems differ on times past 2038, so the verifier loses a bit of each half. */
#define VERIFIER_HALF_MASK 0x7fffffff

static int begin_modifying_dir(const struct fs_caller *caller, const struct fs_node *dir)
{
	return dir->info.type == S_IFDIR ? begin_modifying(caller) : -ENOTDIR;
}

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

static int make_symlink(const struct fs_node *dir, const char *name, struct slice text)
{
	char target[PATH_MAX];

	if (text.len >= sizeof(target))
		return -ENAMETOOLONG;
	if (text.len == 0 || memchr(text.data, 0, text.len))
		return -EINVAL;
	memcpy(target, text.data, text.len);
	target[text.len] = '\0';
	return errno_unless(symlinkat(target, dir->fd, name));
}

/* "Try again" promises that nothing has changed, or the next try would find the name taken. */
static int unmake(const struct fs_node *dir, const char *name, mode_t type, int err)
{
	struct statx stx;
	bool removed;

	if (!is_transient(err))
		return err;
	if (stat_at(dir->fd, name, &stx) || (stx.stx_mode & S_IFMT) != type ||
	    (type == S_IFREG && stx.stx_size > 0))
		return -EIO;
	change_begin(dir->info.id);
	removed = unlinkat(dir->fd, name, type == S_IFDIR ? AT_REMOVEDIR : 0) == 0;
	change_end_if(dir->info.id, removed);
	return removed ? err : -EIO;
}

static int make_object(struct fs_node *dir, const char *name, const struct fs_create *how,
		       struct fs_node **node)
{
	mode_t mode = creation_mode(dir, how);
	struct statx stx;
	int result;

	change_begin(dir->info.id);
	if (how->type == S_IFREG)
		result = errno_unless(
			openat(dir->fd, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode));
	else if (how->type == S_IFDIR)
		result = errno_unless(mkdirat(dir->fd, name, mode));
	else if (how->type == S_IFLNK)
		result = make_symlink(dir, name, how->link_text);
	else
		result = errno_unless(mknodat(dir->fd, name, how->type | mode, how->device));
	change_end_if(dir->info.id, result >= 0);
	if (result < 0)
		return result;

	if (how->type == S_IFREG) {
		result = node_from_fd(dir->mnt, fs_form(dir), result, true, node, &stx);
		if (!result)
			note_name(dir, name, &stx, &(*node)->info.handle);
		return unmake(dir, name, S_IFREG, result);
	}
	result = open_child(dir, name, node, &stx);
	if (!result && (*node)->info.type != how->type) {
		/* Something has taken its place, and must not be given its attributes. */
		fs_node_put(*node);
		return -EEXIST;
	}
	return unmake(dir, name, how->type, result);
}

/* What creation itself did not set. As in the kernel's server, only root's choice of owner counts.
 */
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

static int sync_creation(const struct fs_caller *caller, struct fs_node *dir, struct fs_node *node,
			 bool had_sattr)
{
	/* What cannot be opened is synced with its directory, unless it was changed afterwards. */
	bool own_sync = node->info.type == S_IFREG || node->info.type == S_IFDIR || had_sattr;

	return (own_sync ? sync_if_asked(caller, node) : 0) ?: sync_if_asked(caller, dir);
}

static int use_existing(const struct fs_caller *caller, struct fs_node *dir, const char *name,
			const struct fs_create *how, struct fs_node **node)
{
	struct fs_attr attr;
	int err = fs_lookup(caller, dir, name, node, &attr);

	if (err)
		return err == -EXDEV ? -EEXIST : err;
	/* It may be the work of an earlier attempt, which ended before its sync. */
	if (how->mode == FS_CREATE_EXCLUSIVE && !made_by(caller, how, &attr.stx))
		err = -EEXIST;
	else if (how->mode == FS_CREATE_EXCLUSIVE ||
		 (S_ISREG(attr.stx.stx_mode) && attr.stx.stx_size == 0))
		err = sync_creation(caller, dir, *node, true);
	if (err)
		fs_node_put(*node);
	return err ?: how->mode == FS_CREATE_EXCLUSIVE;
}

/* A name that is taken needs no change, so an export that allows none can still find it. */
static int find_existing(const struct fs_caller *caller, struct fs_node *dir, const char *name,
			 struct fs_node **node, int refusal)
{
	struct fs_attr attr;

	return fs_lookup(caller, dir, name, node, &attr) ? refusal : 0;
}

static int create_once(const struct fs_caller *caller, struct fs_node *dir, const char *name,
		       const struct fs_create *how, struct fs_node **node)
{
	struct fs_sattr sattr = remaining_sattr(caller, how);
	int err = begin_modifying_dir(caller, dir) ?: make_object(dir, name, how, node);

	if (err == -EEXIST && how->mode != FS_CREATE_GUARDED) {
		err = use_existing(caller, dir, name, how, node);
		return err == -ENOENT ? -EAGAIN : err;
	}
	if ((err == -EROFS || err == -EACCES) && how->mode == FS_CREATE_UNCHECKED)
		return find_existing(caller, dir, name, node, err);
	if (err)
		return err;
	if (sattr.valid)
		err = unmake(dir, name, how->type, apply_sattr(caller, *node, &sattr, true));
	if (!err)
		err = sync_creation(caller, dir, *node, sattr.valid);
	if (err)
		fs_node_put(*node);
	return err ?: 1;
}

int fs_create(const struct fs_caller *caller, struct fs_node *dir, const char *name,
	      const struct fs_create *how, struct fs_node **result)
{
	struct fs_node *node = NULL;
	int made = create_once(caller, dir, name, how, &node);

	/* The name was there, and then was not. */
	if (made == -EAGAIN)
		made = create_once(caller, dir, name, how, &node);
	if (made >= 0)
		*result = node;
	return made;
}

/* What a name led to just before it is changed. */
struct named {
	bool exists;
	struct statx stx;
	struct fs_node *doomed; /* its node, if it is about to lose its last name */
};

static void begin_name_change(const struct fs_node *dir, const char *name, struct named *named)
{
	named->doomed = NULL;
	named->exists = stat_at(dir->fd, name, &named->stx) == 0;
	change_begin(dir->info.id);
	if (named->exists)
		change_begin(fs_inode_id_of(&named->stx));
}

/* A locator that hears of removals is spared a search, so for it the file is opened if need be. */
static void begin_name_removal(struct fs_node *dir, const char *name, struct named *named)
{
	struct statx stx;

	begin_name_change(dir, name, named);
	if (!named->exists || (named->stx.stx_nlink > 1 && !S_ISDIR(named->stx.stx_mode)) ||
	    fs_name_is_dots(name))
		return;
	named->doomed = cache_find_inode(dir->mnt, fs_inode_id_of(&named->stx));
	if (dir->mnt->locator->removed) {
		if (!named->doomed)
			open_child(dir, name, &named->doomed, &stx);
	} else if (named->doomed && cache_forget_unused(named->doomed)) {
		/* The kernel remembers that a name is gone only if the file was not open. */
		fs_node_put(named->doomed);
		named->doomed = NULL;
	}
}

/* A removed file's descriptors are closed, so that its space is freed now. */
static void end_name_change(const struct fs_node *dir, const struct named *named, bool changed)
{
	change_end_if(dir->info.id, changed);
	if (named->exists)
		change_end_if(fs_inode_id_of(&named->stx), changed);
	if (changed && named->doomed)
		node_check_removed(named->doomed);
	fs_node_put(named->doomed);
}

static bool leads_to_hidden(const struct named *named)
{
	return named->exists && fs_leads_to_hidden(fs_inode_id_of(&named->stx));
}

int fs_remove(const struct fs_caller *caller, struct fs_node *dir, const char *name,
	      enum fs_remove_kind kind)
{
	int err = begin_modifying_dir(caller, dir);
	struct named victim;

	if (err)
		return err;
	begin_name_removal(dir, name, &victim);
	if (kind == FS_REMOVE_ANY && victim.exists && S_ISDIR(victim.stx.stx_mode))
		kind = FS_REMOVE_DIR;
	if (leads_to_hidden(&victim))
		err = -EACCES;
	else
		err = errno_unless(
			unlinkat(dir->fd, name, kind == FS_REMOVE_DIR ? AT_REMOVEDIR : 0));
	end_name_change(dir, &victim, !err);
	return err ?: sync_if_asked(caller, dir);
}

int fs_rename(const struct fs_caller *caller, struct fs_node *from_dir, const char *from,
	      struct fs_node *to_dir, const char *to)
{
	int err = begin_modifying_dir(caller, from_dir) ?: begin_modifying_dir(caller, to_dir);
	struct named moved, replaced;
	bool changed;

	if (err)
		return err;
	if (from_dir->info.exp != to_dir->info.exp)
		return -EXDEV;
	if (fs_name_is_dots(from) || fs_name_is_dots(to))
		return -EINVAL;
	begin_name_change(from_dir, from, &moved);
	begin_name_removal(to_dir, to, &replaced);
	if (leads_to_hidden(&moved) || leads_to_hidden(&replaced))
		err = -EACCES;
	else
		err = errno_unless(renameat(from_dir->fd, from, to_dir->fd, to));

	/* Between two names of one file, nothing happens. */
	changed = !err && !(moved.exists && replaced.exists &&
			    same_inode(fs_inode_id_of(&moved.stx), fs_inode_id_of(&replaced.stx)));
	if (changed && moved.exists)
		note_name(to_dir, to, &moved.stx, NULL);
	end_name_change(from_dir, &moved, changed);
	end_name_change(to_dir, &replaced, changed);
	if (!changed)
		return err;
	return sync_if_asked(caller, to_dir)
		       ?: from_dir == to_dir ? 0
					     : sync_if_asked(caller, from_dir);
}

int fs_link(const struct fs_caller *caller, struct fs_node *node, struct fs_node *dir,
	    const char *name)
{
	int err = begin_modifying_dir(caller, dir);
	struct statx stx;

	if (err)
		return err;
	if (node->info.exp != dir->info.exp)
		return -EXDEV;
	if (node->info.type == S_IFDIR)
		return -EISDIR;
	change_begin(node->info.id);
	change_begin(dir->info.id);
	err = errno_unless(
		linkat(AT_FDCWD, fd_path(node->fd).text, dir->fd, name, AT_SYMLINK_FOLLOW));
	change_end_if(node->info.id, !err);
	change_end_if(dir->info.id, !err);
	if (err)
		return err == -ENOENT ? -ESTALE : err;
	/* The usual next step is to remove the old name. */
	if (is_found_by_name(dir) && stat_at(node->fd, "", &stx) == 0)
		note_name(dir, name, &stx, &node->info.handle);
	return sync_creation(caller, dir, node, false);
}
